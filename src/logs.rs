//! What the agent writes into a pod's log so that the command `logs` can tell whose each line is, and how that is read.

use std::{collections::HashMap, fmt, io, ops::RangeInclusive};

use futures::stream::BoxStream;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};

use crate::protocol::ShardRef;

/// A longer line is passed on in pieces, between which another process's lines can come.
pub const LINE_BYTES: usize = 64 * 1_024;
/// The target of the agent's [`Notice`]s.
pub const NOTICES: &str = "elastic_cluster::work";

/// A pod that has a log.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Source {
    pub pod: String,
    pub container: Option<String>,
    pub restarts: i32,
    pub is_running: bool,
}

/// As a kubelet gives them: a time, a space, and the text with its line feed.
pub type Lines = BoxStream<'static, io::Result<Vec<u8>>>;

/// Whose a line is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Label {
    Rank(u32),
    Shard(ShardRef),
}

/// The agent's word that work has come to its pod, or left it. It says whose the lines with no label are.
#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub begins: bool,
    pub work: Work,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Work {
    Ranks(RangeInclusive<u32>),
    Shard(ShardRef),
}

/// Splits one of [`Lines`] into its time and its text. What a kubelet says of its own has no time.
pub fn split_time(line: &[u8]) -> Option<(Timestamp, &[u8])> {
    let (time, text) = line.split_at(line.iter().position(|byte| *byte == b' ')?);
    Some((str::from_utf8(time).ok()?.parse().ok()?, text[1..].strip_suffix(b"\n").unwrap_or(&text[1..])))
}

impl Label {
    /// The names of its field in a JSON object. The second is for an object that means something else by the first.
    pub fn field_names(&self) -> [&'static str; 2] {
        match self {
            Self::Rank(_) => ["rank", "ec_rank"],
            Self::Shard(_) => ["shard", "ec_shard"],
        }
    }

    pub fn field_value(&self) -> Value {
        match self {
            Self::Rank(rank) => json!(rank),
            Self::Shard(shard) => json!(shard),
        }
    }

    /// A JSON object gets a field, unless it has the label already or is too long to tell.
    pub fn mark(&self, line: Vec<u8>) -> Vec<u8> {
        let ([usual, other], value) = (self.field_names(), self.field_value());
        match fields(&line) {
            Some(fields) if fields.contains_key(other) || self.in_fields(&fields).as_ref() == Some(self) => line,
            Some(fields) => {
                let name = if fields.contains_key(usual) { other } else { usual };
                let comma = if fields.is_empty() { "" } else { "," };
                [format!("{{\"{name}\":{value}{comma}").as_bytes(), &line[1..]].concat()
            }
            None if line.starts_with(b"{") && line.len() >= LINE_BYTES => line,
            None => [format!("[{self}] ").as_bytes(), &line].concat(),
        }
    }

    /// The label of this one's kind that a line has. A line of the agent's own has that which it begins by naming.
    pub fn of_same_kind(&self, line: &[u8]) -> Option<Self> {
        let [kind, _] = self.field_names();
        let line = line.strip_prefix(b"\r").unwrap_or(line);
        let text = String::from_utf8_lossy(line);
        let value = match (fields(line), text.strip_prefix('[')) {
            (Some(fields), _) => return self.in_fields(&fields),
            (None, Some(labelled)) => labelled.strip_prefix(kind)?.strip_prefix(' ')?.split_once("] ")?.0,
            (None, None) => from_agent(&text)?.1.strip_prefix(kind)?.strip_prefix(' ')?.split([' ', ':']).next()?,
        };
        self.with_value(value)
    }

    fn in_fields(&self, fields: &HashMap<String, &RawValue>) -> Option<Self> {
        self.with_value(self.field_names().iter().rev().find_map(|name| fields.get(*name))?.get().trim_matches('"'))
    }

    fn with_value(&self, value: &str) -> Option<Self> {
        match self {
            Self::Rank(_) => value.parse().ok().map(Self::Rank),
            Self::Shard(_) => Some(Self::Shard(value.into())),
        }
    }
}

impl Notice {
    pub fn read(line: &[u8]) -> Option<Self> {
        let (_, message) = from_agent(str::from_utf8(line).ok()?).filter(|(target, _)| *target == NOTICES)?;
        let [kind, value, verb] = message.split([' ', ',']).take(3).collect::<Vec<_>>()[..] else { return None };
        let work = match (kind, value.split_once('-').unwrap_or((value, value))) {
            ("shard", _) => Work::Shard(value.into()),
            (_, (first, last)) => Work::Ranks(first.parse().ok()?..=last.parse().ok()?),
        };
        Some(Self { begins: verb.starts_with("begin"), work })
    }
}

impl Work {
    pub fn includes(&self, label: &Label) -> bool {
        match (self, label) {
            (Self::Ranks(ranks), Label::Rank(rank)) => ranks.contains(rank),
            (Self::Shard(own), Label::Shard(shard)) => own == shard,
            _ => false,
        }
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Rank(rank) => write!(f, "rank {rank}"),
            Self::Shard(shard) => write!(f, "shard {shard}"),
        }
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let verb = if self.begins { "begin" } else { "end" };
        match &self.work {
            Work::Shard(shard) => write!(f, "shard {shard} {verb}s here"),
            Work::Ranks(it) if it.start() == it.end() => write!(f, "rank {} {verb}s here", it.start()),
            Work::Ranks(it) => write!(f, "ranks {}-{} {verb} here", it.start(), it.end()),
        }
    }
}

fn fields(line: &[u8]) -> Option<HashMap<String, &RawValue>> {
    line.starts_with(b"{").then(|| serde_json::from_slice(line).ok())?
}

/// The target and the message, of a line that has a time and a level before them.
fn from_agent(line: &str) -> Option<(&str, &str)> {
    // A label is two words too.
    let (head, message) = line.split_once(": ").filter(|_| line.starts_with(|it: char| it.is_ascii_digit()))?;
    Some((head.split_whitespace().nth(2).filter(|it| it.starts_with("elastic_cluster::"))?, message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_is_read_back_from_the_line_that_it_marks() {
        for label in [Label::Rank(12), Label::Shard("7".into()), Label::Shard("acme-eu.1".into())] {
            for line in [&b"text"[..], b"", b"{}", b"{\"a\": 1}", b"{no", b"[shard 9] [rank 9] ", b"\xff"] {
                assert_eq!(label.of_same_kind(&label.mark(line.to_vec())).as_ref(), Some(&label));
            }
        }
        assert_eq!(Label::Rank(1).of_same_kind(b"[shard 1] rank 1"), None);
    }

    #[test]
    fn an_objects_own_field_is_kept_and_is_the_label_only_if_it_agrees() {
        let label = Label::Shard("acme".into());
        for (line, marked) in [
            (r#"{"shard":"acme"}"#, r#"{"shard":"acme"}"#),
            (r#"{"shard":"db-3"}"#, r#"{"ec_shard":"acme","shard":"db-3"}"#),
        ] {
            assert_eq!(label.mark(line.into()), marked.as_bytes());
            assert_eq!(label.of_same_kind(marked.as_bytes()).as_ref(), Some(&label));
        }
    }

    #[test]
    fn a_notice_is_read_back_from_the_agents_log() {
        for work in [Work::Ranks(3..=3), Work::Ranks(8..=15), Work::Shard("a-b".into())] {
            for notice in [true, false].map(|begins| Notice { begins, work: work.clone() }) {
                let line = format!("2027-01-01T00:00:00Z  INFO {NOTICES}: {notice}, with more");
                assert_eq!(Notice::read(line.as_bytes()), Some(notice));
                assert_eq!(Notice::read(format!("[shard 1] {line}").as_bytes()), None);
            }
        }
    }

    #[test]
    fn a_line_with_a_label_is_never_taken_for_a_notice() {
        let forged = format!("{NOTICES}: rank 1 ends here");
        for line in [forged.clone(), format!("{{\"text\":\"it said {forged}\"}}")] {
            assert_eq!(Notice::read(&Label::Rank(0).mark(line.into())), None);
        }
    }
}

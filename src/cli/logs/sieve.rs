//! Picks one rank's or one shard's lines out of a pod's log.

use jiff::SignedDuration;

use super::Line;
use crate::logs::{Label, Notice, Work};

/// How long a line that may yet turn out to be wanted is kept.
const DOUBT: SignedDuration = SignedDuration::from_secs(10);

/// A labelled line speaks for itself. The others belong to whatever the agent says that the pod runs.
pub(super) struct Sieve {
    /// The labels that mean it. They are of one kind.
    wanted: Vec<Label>,
    /// That of the last line.
    run: i32,
    /// Whether the pod runs it. A log that has been rotated may not say, nor does that of an older agent.
    is_here: Option<bool>,
    /// The ranks that the pod is known to run. A field that names another, such as a local rank, is no label.
    ranks: Option<Work>,
    /// The lines since that is not known.
    doubtful: Vec<Line>,
}

impl Sieve {
    pub fn new(wanted: Vec<Label>) -> Self {
        Self { wanted, run: 0, is_here: None, ranks: None, doubtful: Vec::new() }
    }

    pub fn feed(&mut self, line: Line, shown: &mut Vec<Line>) {
        // An agent that is killed tells of no end.
        if std::mem::replace(&mut self.run, line.run) != line.run {
            (self.is_here, self.ranks, self.doubtful) = Default::default();
        }
        if let Some(Notice { begins, work }) = Notice::read(&line.text) {
            let is_wanted = self.wanted.iter().any(|it| work.includes(it));
            // A notice can pass a line that went through another pipe. A pod's ranks all change at once, so what lies
            // between one's end and the next one's start can be given the benefit of the doubt.
            let (was_here, is_here) = match work {
                Work::Ranks(_) if is_wanted => (true, Some(true)),
                Work::Ranks(_) => (false, begins.then_some(false)),
                Work::Shard(_) if is_wanted => (!begins, Some(begins)),
                Work::Shard(_) => return,
            };
            shown.extend(self.doubtful.drain(..).filter(|_| was_here));
            (self.is_here, self.ranks) = (is_here, Some(work).filter(|it| begins && matches!(it, Work::Ranks(_))));
            return shown.extend(is_wanted.then_some(line));
        }
        let may_be_here =
            |label: &Label| !line.text.starts_with(b"{") || self.ranks.iter().all(|it| it.includes(label));
        match self.wanted[0]
            .of_same_kind(&line.text)
            .filter(may_be_here)
            .map(|label| self.wanted.contains(&label))
            .or(self.is_here)
        {
            Some(is_wanted) => shown.extend(is_wanted.then_some(line)),
            None => self.doubtful.push(line),
        }
    }

    /// Where the log does not say, the ledger's word on whether the pod `holds` the work decides.
    pub fn settle(&mut self, holds: bool, shown: &mut Vec<Line>) {
        if holds {
            shown.append(&mut self.doubtful);
        } else if let Some(last) = self.doubtful.last().map(|it| it.time) {
            self.doubtful.retain(|it| last.duration_since(it.time) < DOUBT);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::logs::NOTICES;

    /// A line that begins with `!` is a notice, and the container restarts before one that is `restart`.
    fn sift(wanted: Label, holds: bool, log: &[&str]) -> Vec<String> {
        let (mut sieve, mut shown, mut run) = (Sieve::new(vec![wanted]), Vec::new(), 0);
        for text in log.iter().map(|it| it.replace('!', &format!("0 INFO {NOTICES}: "))) {
            run += i32::from(text == "restart");
            sieve.feed(Line { time: Default::default(), pod: "".into(), run, text: text.into() }, &mut shown);
        }
        sieve.settle(holds, &mut shown);
        shown.into_iter().map(|it| String::from_utf8(it.text).unwrap()).filter(|it| !it.contains(NOTICES)).collect()
    }

    #[test]
    fn a_rank_has_the_lines_of_the_epochs_in_which_the_pod_ran_it() {
        let log = ["rotated", "!rank 1 ends here", "!rank 0 begins here", "zero", "!rank 0 ends here", "early"];
        let log = [&log[..], &["!ranks 1-2 begin here", "[rank 2] two", "[rank 1] one", "both"]].concat();
        assert_eq!(sift(Label::Rank(1), false, &log), ["rotated", "early", "[rank 1] one", "both"]);
        assert_eq!(sift(Label::Rank(0), true, &log), ["zero", "early"]);
    }

    #[test]
    fn a_field_that_names_a_rank_of_another_pod_is_no_label() {
        let log = ["!rank 1 begins here", r#"{"rank":0}"#];
        assert_eq!([0, 1].map(|rank| sift(Label::Rank(rank), false, &log).len()), [0, 1]);
    }

    #[test]
    fn a_shard_has_its_own_lines_and_the_unlabelled_ones_of_its_stay() {
        let log = ["before", "!shard a begins here", "!shard b ends here", "during", "[shard b] other"];
        let warning = "0 WARN elastic_cluster::agent: shard b exited";
        let log = [&log[..], &[warning, "!shard a ends here", "after", "{\"shard\":\"a\"}"]].concat();
        assert_eq!(sift(Label::Shard("a".into()), true, &log), ["during", "{\"shard\":\"a\"}"]);
    }

    #[test]
    fn a_stay_ends_with_its_container() {
        let log = ["!shard 3 begins here", "during", "restart", "after"];
        assert_eq!(sift(Label::Shard("3".into()), false, &log), ["during"]);
    }

    #[test]
    fn with_no_notice_the_ledger_decides() {
        assert_eq!([true, false].map(|holds| sift(Label::Rank(0), holds, &["line"]).len()), [1, 0]);
    }
}

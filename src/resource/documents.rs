//! Files that people give us: YAML or JSON, in any encoding that an editor saves, up to a limit.

use std::io::{self, Read};

use anyhow::{Result, anyhow, ensure};
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_saphyr::UserMessageFormatter;

#[derive(Clone, Copy)]
pub(crate) struct FileLimit {
    pub mebibytes: u64,
}

impl FileLimit {
    /// Stops once [`Self::documents`] would refuse it.
    pub fn read(self, source: impl Read) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        source.take((self.mebibytes << 20) + 1).read_to_end(&mut bytes).map(|_| bytes)
    }

    pub fn documents(self, bytes: &[u8]) -> Result<Vec<Value>> {
        ensure!(bytes.len() as u64 <= self.mebibytes << 20, "the file is over the limit of {} MiB", self.mebibytes);
        let json = str::from_utf8(bytes).ok().filter(|it| serde_json::from_str::<IgnoredAny>(it).is_ok()).map(as_yaml);
        let mut bytes = json.as_ref().map_or(bytes, String::as_bytes);
        let documents: Result<_, _> = serde_saphyr::read(&mut bytes).collect();
        documents.map_err(|error| anyhow!(error.render_with_formatter(&UserMessageFormatter)))
    }
}

/// A string in JSON may have characters that the YAML parser takes only as escapes.
fn as_yaml(json: &str) -> String {
    let mut yaml = String::with_capacity(json.len());
    for it in json.chars() {
        match it {
            '\u{7f}'..='\u{9f}' | '\u{fffe}' | '\u{ffff}' => yaml += &format!("\\u{:04x}", u32::from(it)),
            _ => yaml.push(it),
        }
    }
    yaml
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn json_is_read_as_it_was_printed_whatever_characters_it_has() {
        let text = String::from_iter(('\0'..='\u{ffff}').chain(['\u{10ffff}']));
        let document = json!({"text": text, "spaced": " \u{85} \u{2028} \u{2029} \u{feff} "});
        let read = FileLimit { mebibytes: 1 }.documents(&serde_json::to_vec_pretty(&document).unwrap()).unwrap();
        assert!(read == [document]);
    }
}

//! The property of labelled output, for `scripts/fuzz`.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use super::output::Lines;
use crate::logs::{LINE_BYTES, Label, NOTICES, Notice, split_time};

/// Each line comes out whole with its label, wherever the input is cut, and the label reads back. The first byte
/// chooses the label, and the next two the cuts. After `L`, a few zeros each stand for nearly half the longest line.
pub fn output(input: &[u8]) {
    let [label, first, second, text @ ..] = input else { return };
    let mut zeros = if *label == b'L' { 0..3 } else { 0..0 };
    let label = match label % 3 {
        0 => Label::Rank((*label).into()),
        1 => Label::Shard(label.to_string().as_str().into()),
        _ => Label::Shard("acme-eu".into()),
    };
    let (mut cuts, mut rest) = ([first, second].into_iter().cycle(), text);
    let mut reads = Vec::new();
    while let Some(length) = cuts.next().filter(|_| !rest.is_empty()) {
        let mut read = Vec::new();
        for byte in rest.split_off(..rest.len().min(usize::from(*length) + 1)).unwrap() {
            match *byte == 0 && zeros.next().is_some() {
                true => read.resize(read.len() + LINE_BYTES / 2 - 8, b'x'),
                false => read.push(*byte),
            }
        }
        reads.push(read);
    }
    let mut text = reads.concat();
    let [cut, whole] = [&reads[..], &[text.clone()]].map(|reads| relay(reads, &label));
    text.extend(text.last().is_some_and(|last| !b"\r\n".contains(last)).then_some(b'\n'));

    let [text, cut, whole] =
        [&text, &cut, &whole].map(|it| Vec::from_iter(it.split_inclusive(|it| b"\r\n".contains(it))));
    assert_eq!([cut.len(), whole.len()], [text.len(); 2], "the number of lines differs");
    let mut redraws = false;
    for ((line, cut), whole) in text.into_iter().zip(cut).zip(whole) {
        // Any other line is passed on before its end is known.
        let is_awaited = !redraws && line.len() < LINE_BYTES;
        assert!(cut == whole || !is_awaited, "the cuts matter: {}", line.escape_ascii());
        check_line(line, cut, &label, redraws);
        if whole != cut {
            check_line(line, whole, &label, redraws);
        }
        redraws = line.ends_with(b"\r");

        // What `logs` reads need not have come from an agent.
        let _ = (label.of_same_kind(line), split_time(line));
        if let Some(notice) = Notice::read(line.trim_ascii_end()) {
            assert_eq!(Notice::read(format!("0 INFO {NOTICES}: {notice}").as_bytes()), Some(notice));
        }
    }
}

fn relay(reads: &[Vec<u8>], label: &Label) -> Vec<u8> {
    let (mut lines, mut shown) = (Lines::default(), Vec::new());
    let mut write = |bytes: &[u8]| shown.extend_from_slice(bytes);
    reads.iter().for_each(|read| lines.feed(read, label, &mut write));
    lines.finish(label, &mut write);
    shown
}

fn check_line(line: &[u8], shown: &[u8], label: &Label, redraws: bool) {
    let ([usual, other], value) = (label.field_names(), label.field_value());
    let object = |it: &[u8]| serde_json::from_slice::<Map<String, Value>>(it).ok().filter(|_| it.starts_with(b"{"));
    let said = format_args!("{} became {}", line.escape_ascii(), shown.escape_ascii());
    if shown == line {
        let has_label = has_field(line, other) || label.of_same_kind(line).as_ref() == Some(label);
        let is_json = line.starts_with(b"{") && (redraws || line.len() >= LINE_BYTES || has_label);
        return assert!(is_json || line == b"\r" || (redraws && line == b"\n"), "no label: {said}");
    }
    if shown.strip_prefix(format!("[{label}] ").as_bytes()) == Some(line) {
        assert!(redraws || object(line).is_none(), "no longer JSON: {said}");
    } else {
        let name = if shown.starts_with(format!("{{\"{other}\"").as_bytes()) { other } else { usual };
        let rest = shown.strip_prefix(format!("{{\"{name}\":{value}").as_bytes());
        assert_eq!(rest.map(|it| it.strip_prefix(b",").unwrap_or(it)), line.strip_prefix(b"{"), "altered: {said}");
        if let Some(mut fields) = object(line) {
            assert!(fields.insert(name.into(), value).is_none() && object(shown) == Some(fields), "altered: {said}");
        } else if redraws {
            // It was an object as far as it had come.
            return;
        }
    }
    assert_eq!(label.of_same_kind(shown).as_ref(), Some(label), "{said}");
    assert_eq!(Notice::read(shown), None, "taken for the agent's: {said}");
}

fn has_field(line: &[u8], name: &str) -> bool {
    serde_json::from_slice::<BTreeMap<String, IgnoredAny>>(line).is_ok_and(|fields| fields.contains_key(name))
}

//! The properties that `scripts/fuzz` checks. Each takes any bytes, and panics if it does not hold.
//!
//! Those that need a module's private parts are in that module's own `fuzz`.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::resource::Backup;
pub use crate::{
    agent::{process::fuzz::output, state::fuzz::transfer},
    engine::fuzz::ledger,
};

/// What parses is printed as a file that parses to the same.
pub fn backup(input: &[u8]) {
    let Ok(backup) = Backup::parse(input) else { return };
    let printed = serde_json::to_string_pretty(&backup).unwrap();
    let again = Backup::parse(printed.as_bytes()).unwrap_or_else(|error| panic!("{error:#}: {printed}"));
    assert_eq!(json!(again), json!(backup));
}

/// Changes one value in a line that is JSON, since most changes to its bytes only break the syntax. Returns the new
/// size, or nothing if it is the turn of libFuzzer's own mutations.
pub fn mutate_json(data: &mut [u8], size: usize, most: usize, seed: u32) -> Option<usize> {
    let mut rng = Rng::with_seed(seed.into());
    let mut lines = Vec::from_iter(data[..size].split(|byte| *byte == b'\n'));
    let chosen = rng.usize(..lines.len());
    let mut document: Value = rng.bool().then(|| serde_json::from_slice(lines[chosen]).ok())??;
    let mut pointers = Vec::new();
    list(&document, String::new(), &mut pointers);
    let pointer = rng.choice(&pointers)?;
    // Another value under the same name is likely to be of the same type.
    let name = |pointer: &str| pointer.rsplit('/').next().map(|it| it.replace(char::is_numeric, ""));
    let kin = Vec::from_iter(pointers.iter().filter(|it| name(it) == name(pointer)));
    let donor = document.pointer(rng.choice(kin)?)?.clone();
    change(document.pointer_mut(pointer)?, donor, &mut rng)?;

    let line = document.to_string();
    lines[chosen] = line.as_bytes();
    let mutated = lines.join(&b'\n');
    data.get_mut(..mutated.len()).filter(|it| it.len() <= most)?.copy_from_slice(&mutated);
    Some(mutated.len())
}

fn list(value: &Value, pointer: String, all: &mut Vec<String>) {
    match value {
        Value::Object(fields) => fields.iter().for_each(|(key, it)| list(it, format!("{pointer}/{key}"), all)),
        Value::Array(items) => items.iter().zip(0..).for_each(|(it, at)| list(it, format!("{pointer}/{at}"), all)),
        _ => {}
    }
    all.push(pointer);
}

fn change(value: &mut Value, donor: Value, rng: &mut Rng) -> Option<()> {
    const EDGES: [u64; 7] = [0, 1 << 18, i32::MAX as u64, u32::MAX as u64, (1 << 53) - 1, i64::MAX as u64, u64::MAX];
    const TEXTS: [&str; 7] = ["", ".", "..", "../..", "a/..", "-009999-01-03T00:00:00Z", "9999-12-30T21:59:59Z"];
    let last = rng.choice(['\u{ff}', '\u{ffff}'])?;
    match (value, donor, rng.u8(..8)) {
        (value, ..) if rng.u8(..16) == 0 => *value = Value::Null,
        (Value::Bool(it), ..) => *it = !*it,
        (Value::Number(it), _, 0..=1) => *it = rng.choice(EDGES)?.into(),
        (Value::Number(it), _, 2..=3) => *it = rng.u8(..12).into(),
        (Value::Number(it), _, 4..=5) => *it = it.as_u64()?.wrapping_add_signed(rng.i64(-2..=2)).into(),
        (Value::String(it), _, 0..=1) => *it = rng.choice(TEXTS)?.into(),
        (Value::String(it), Value::String(other), 2) => *it = format!("{it}/{other}"),
        (Value::String(it), _, 3) => it.insert(it.floor_char_boundary(rng.usize(..=it.len())), rng.char(..=last)),
        (Value::Array(items), _, 0..=2) => _ = items.remove(rng.choice(0..items.len())?),
        (Value::Array(items), Value::Array(others), 3..=6) => {
            items.insert(rng.usize(..=items.len()), rng.choice(others)?)
        }
        (Value::Object(fields), _, 0..=1) => _ = fields.remove(&rng.choice(fields.keys())?.clone()),
        (Value::Object(fields), Value::Object(others), 2..=6) => {
            let (key, other) = rng.choice(others)?;
            fields.insert(if key.parse::<u32>().is_ok() { rng.u8(..12).to_string() } else { key }, other);
        }
        (value, donor, _) => *value = donor,
    }
    Some(())
}

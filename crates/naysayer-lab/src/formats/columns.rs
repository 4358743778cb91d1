//! Keys from the columns of tables and JSON Lines.

use naysayer_input::records::{Column, Head, Record, RecordError, json_member_names};

use super::detect::first_lines;

/// The key of a record: one value as it is, or several as `PART|PART`, which is how the server
/// spells a composite key.
pub(super) fn key<'a>(
    record: &'a Record,
    joined: &'a mut Vec<u8>,
) -> Result<&'a [u8], &'static str> {
    if record.values().any(|value| value.is_none()) {
        return Err("the key is missing or null");
    }
    let mut values = record.values().flatten();
    if record.values().flatten().all(<[u8]>::is_empty) {
        return Err("the key is empty");
    }
    if record.values().len() == 1 {
        return Ok(values.next().unwrap_or_default());
    }
    joined.clear();
    for value in values {
        for &byte in value {
            if matches!(byte, b'|' | b'\\') {
                joined.push(b'\\');
            }
            joined.push(byte);
        }
        joined.push(b'|');
    }
    joined.pop();
    Ok(joined)
}

/// The members to read from JSON Lines: those chosen, or else `key`.
pub(super) fn json_members(chosen: &[Column]) -> Vec<Column> {
    match chosen {
        [] => vec![Column::Name("key".into())],
        _ => chosen.to_vec(),
    }
}

/// When the first line has no key, the choice of members is likelier at fault than the line.
pub(super) fn suggest_members(head: &Head) -> Option<RecordError> {
    let names = json_member_names(first_lines(head).first()?)?;
    Some(RecordError::Layout(format!(
        "the first line has no such key; choose its members with --column, from {names}"
    )))
}

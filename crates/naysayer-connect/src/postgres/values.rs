//! From the text that PostgreSQL prints to the values of a JSON row.

use super::error::Error;
use crate::row::{RowWriter, Value};

/// The built-in types, whose OIDs never change.
pub(super) mod oid {
    pub(crate) const BOOL: u32 = 16;
    pub(crate) const BYTEA: u32 = 17;
    pub(crate) const INT8: u32 = 20;
    pub(crate) const INT2: u32 = 21;
    pub(crate) const INT4: u32 = 23;
    pub(crate) const TEXT: u32 = 25;
    pub(crate) const JSON: u32 = 114;
    pub(crate) const FLOAT4: u32 = 700;
    pub(crate) const FLOAT8: u32 = 701;
    pub(crate) const VARCHAR: u32 = 1043;
    pub(crate) const TIMESTAMP: u32 = 1114;
    pub(crate) const TIMESTAMPTZ: u32 = 1184;
    pub(crate) const UUID: u32 = 2950;
    pub(crate) const JSONB: u32 = 3802;
}

pub(super) fn write_column(
    row: &mut RowWriter,
    name: &str,
    kind: u32,
    text: Option<&[u8]>,
) -> Result<(), Error> {
    let Some(text) = text else {
        return Ok(row.column(name, Value::Null)?);
    };
    let converted;
    let value = match kind {
        oid::BOOL => Value::Json(if text == b"t" { b"true" } else { b"false" }),
        oid::INT2 | oid::INT4 | oid::INT8 => Value::Integer(parse(text)?),
        oid::FLOAT4 | oid::FLOAT8 if text != b"NaN" => Value::Float(parse(text)?),
        oid::JSON | oid::JSONB => Value::Json(text),
        oid::BYTEA => {
            converted = bytea(text)?;
            Value::Blob(&converted)
        }
        oid::TIMESTAMP | oid::TIMESTAMPTZ => {
            converted = timestamp(text);
            Value::Text(&converted)
        }
        _ => Value::Text(text),
    };
    Ok(row.column(name, value)?)
}

pub(super) fn parse<T: std::str::FromStr>(text: &[u8]) -> Result<T, Error> {
    let parsed = str::from_utf8(text).ok().and_then(|text| text.parse().ok());
    parsed.ok_or(Error::Protocol)
}

pub(super) fn bytea(text: &[u8]) -> Result<Vec<u8>, Error> {
    let decoded = text
        .strip_prefix(br"\x")
        .and_then(|digits| hex::decode(digits).ok());
    decoded.ok_or(Error::Protocol)
}

/// Turns ISO style in UTC into RFC 3339. What that cannot express, such as `infinity`, stays.
fn timestamp(text: &[u8]) -> Vec<u8> {
    if text.get(10) != Some(&b' ') || text.ends_with(b" BC") {
        return text.to_vec();
    }
    let (date, time) = (&text[..10], &text[11..]);
    match time.strip_suffix(b"+00") {
        Some(time) => [date, b"T", time, b"Z"].concat(),
        None => [date, b"T", time].concat(),
    }
}

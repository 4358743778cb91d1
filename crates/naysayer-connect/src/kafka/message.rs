//! What a message's value says: a row, a change to one, or the time.

use std::time::Duration;

use naysayer::feed::Changes;
use serde::Deserialize;

use crate::Messages;
use crate::events::WallTime;
use crate::events::json::Json;
use crate::events::mapping::{Field, Mapping, Unfit, Value};

/// What Debezium puts for a large value that an update left alone, and PostgreSQL did not log.
const UNAVAILABLE: &[u8] = b"__debezium_unavailable_value";

pub(super) struct Rows {
    pub(super) messages: Messages,
    pub(super) mapping: Mapping,
}

impl Rows {
    /// Reports a message's key. The error says why it may have one that could not be read.
    pub(super) fn apply(&mut self, value: Option<&[u8]>, changes: &Changes) -> Result<(), Unfit> {
        let applied = match (self.messages, value.map(json).transpose()?) {
            // It follows a delete, for the sake of compaction.
            (Messages::Debezium, None) => Ok(()),
            (Messages::Debezium, Some(event)) => self.apply_change(event, changes),
            (Messages::Json, None) => {
                changes.remove_unnamed();
                Ok(())
            }
            (Messages::Json, Some(row)) => (self.mapping)
                .key(|field| field.value(row.at(&field.path)))
                .map(|key| changes.upsert(key)),
        };
        match applied {
            Err(Unfit::Keyless) => Ok(()),
            Err(_)
                if value
                    .and_then(|value| bare_heartbeat(json(value).ok()?))
                    .is_some() =>
            {
                Ok(())
            }
            applied => applied,
        }
    }

    fn apply_change(&mut self, event: Json<'_>, changes: &Changes) -> Result<(), Unfit> {
        let [schema, payload, op, before, after] = event
            .members(["schema", "payload", "op", "before", "after"])
            .ok_or_else(not_json)?;
        let [op, before, after] = match schema.and(payload) {
            Some(payload) if payload.is_null() => return Ok(()),
            Some(payload) => payload
                .members(["op", "before", "after"])
                .ok_or_else(not_json)?,
            None => [op, before, after],
        };
        let op = op.and_then(Json::text).ok_or_else(|| {
            Unfit::Unreadable(
                "it has no op, so it is not Debezium's; for plain rows, set messages to json"
                    .into(),
            )
        })?;
        match &*op {
            "d" => match self.mapping.key(|field| value(field, before)) {
                Ok(key) => changes.remove(key),
                Err(_) => changes.remove_unnamed(),
            },
            "t" => changes.remove_all(),
            "m" => {}
            _ => self.upsert(before, after, changes)?,
        }
        Ok(())
    }

    fn upsert(
        &mut self,
        before: Option<Json<'_>>,
        after: Option<Json<'_>>,
        changes: &Changes,
    ) -> Result<(), Unfit> {
        let key = self.mapping.key(|field| match value(field, after)? {
            new if *new != *UNAVAILABLE => Ok(new),
            _ => (value(field, before).ok())
                // For a column that it does not know, Debezium can put an empty value.
                .filter(|old| !old.is_empty() && **old != *UNAVAILABLE)
                .ok_or_else(|| {
                    let path = field.path.join(".");
                    Unfit::Unreadable(format!("{path} is unavailable; use REPLICA IDENTITY FULL"))
                }),
        });
        let Err(fault) = key.map(|key| changes.upsert(key)) else {
            return Ok(());
        };
        // If no part of the key changed, the filter has it already.
        let is_unchanged = |field| value(field, after).is_ok_and(|new| *new == *UNAVAILABLE);
        if self.mapping.fields().iter().all(is_unchanged) {
            Ok(())
        } else {
            Err(fault)
        }
    }
}

fn value<'a>(field: &Field, row: Option<Json<'a>>) -> Result<Value<'a>, Unfit> {
    field.value(row.and_then(|row| row.at(&field.path)))
}

/// The time up to which a message vouches for its producer: that of a heartbeat, or of the commit
/// behind a change event.
pub(super) fn time(value: &[u8]) -> Option<WallTime> {
    let message = json(value).ok()?;
    bare_heartbeat(message).or_else(|| {
        let [op, source] = without_schema(message)?.members(["op", "source"])?;
        // The rows of Debezium's own snapshot are dated when they were read.
        let source = source.filter(|_| op.and_then(Json::text).is_some_and(|op| op != "r"))?;
        Some(Duration::from_millis(source.at(&["ts_ms"])?.natural()?))
    })
}

fn bare_heartbeat(message: Json<'_>) -> Option<WallTime> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Heartbeat {
        ts_ms: u64,
    }
    let Heartbeat { ts_ms } = serde_json::from_str(without_schema(message)?.0).ok()?;
    Some(Duration::from_millis(ts_ms))
}

fn without_schema(message: Json<'_>) -> Option<Json<'_>> {
    let [schema, payload] = message.members(["schema", "payload"])?;
    Some(schema.and(payload).unwrap_or(message))
}

fn json(value: &[u8]) -> Result<Json<'_>, Unfit> {
    let text = str::from_utf8(value).ok();
    let object = text.filter(|text| text.trim_ascii_start().starts_with('{'));
    object.map(Json).ok_or_else(not_json)
}

fn not_json() -> Unfit {
    Unfit::Unreadable("it is not a JSON object; Avro and Protobuf are not read".into())
}

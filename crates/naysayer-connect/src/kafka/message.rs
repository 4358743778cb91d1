//! What a message's value says: a row, a change to one, or the time.

use std::time::Duration;

use naysayer::feed::Changes;
use serde::Deserialize;

use super::schema::KnownSchema;
use crate::Messages;
use crate::events::WallTime;
use crate::events::json::Json;
use crate::events::mapping::{Field, Mapping, Unfit, Value};

/// What Debezium puts for a large value that an update left alone, and PostgreSQL did not log.
const UNAVAILABLE: &[u8] = b"__debezium_unavailable_value";

pub(super) struct Rows {
    pub(super) messages: Messages,
    pub(super) mapping: Mapping,
    pub(super) schema: KnownSchema,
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
                    .and_then(without_schema)
                    .and_then(bare_heartbeat)
                    .is_some() =>
            {
                Ok(())
            }
            applied => applied,
        }
    }

    fn apply_change(&mut self, event: Json<'_>, changes: &Changes) -> Result<(), Unfit> {
        let Some([op, before, after]) = self.open_change(event)? else {
            return Ok(());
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

    /// An event's `op`, `before` and `after`, unless its payload is null.
    fn open_change<'a>(&mut self, event: Json<'a>) -> Result<Option<[Option<Json<'a>>; 3]>, Unfit> {
        let change = |payload: Json<'a>| payload.members(["op", "before", "after"]);
        if let Some(change) = self.schema.rest_of(event).and_then(change) {
            return Ok(Some(change));
        }
        let [schema, payload, op, before, after] = event
            .members(["schema", "payload", "op", "before", "after"])
            .ok_or_else(not_json)?;
        match schema.zip(payload) {
            Some((_, payload)) if payload.is_null() => Ok(None),
            Some((schema, payload)) => {
                self.schema.learn(event, schema, payload);
                change(payload).map(Some).ok_or_else(not_json)
            }
            None => Ok(Some([op, before, after])),
        }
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
    let payload = without_schema(value)?;
    bare_heartbeat(payload).or_else(|| {
        let [op, source] = payload.members(["op", "source"])?;
        // The rows of Debezium's own snapshot are dated when they were read.
        let source = source.filter(|_| op.and_then(Json::text).is_some_and(|op| op != "r"))?;
        Some(Duration::from_millis(source.at(&["ts_ms"])?.natural()?))
    })
}

fn bare_heartbeat(payload: Json<'_>) -> Option<WallTime> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Heartbeat {
        ts_ms: u64,
    }
    let Heartbeat { ts_ms } = serde_json::from_str(payload.0).ok()?;
    Some(Duration::from_millis(ts_ms))
}

fn without_schema(value: &[u8]) -> Option<Json<'_>> {
    let message = json(value).ok()?;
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

//! Steps over the schema that Kafka Connect repeats in every message, and that is most of its length.

use crate::events::json::Json;

/// The start of the last message that had a schema, up to its payload.
#[derive(Default)]
pub(super) struct KnownSchema(Option<String>);

impl KnownSchema {
    /// `schema` and `payload` must be members of `message`.
    pub(super) fn learn(&mut self, message: Json<'_>, schema: Json<'_>, payload: Json<'_>) {
        let offset = |member: Json<'_>| member.0.as_ptr().addr() - message.0.as_ptr().addr();
        let start = &message.0[..offset(payload)];
        self.0 = (offset(schema) < start.len()).then(|| start.to_owned());
    }

    /// The rest of a message that starts the same way. If that is one value, it is the payload.
    pub(super) fn rest_of<'a>(&self, message: Json<'a>) -> Option<Json<'a>> {
        let rest = message.0.strip_prefix(self.0.as_deref()?)?;
        rest.strip_suffix('}').map(Json)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn op_after_learning(first: &str, second: &'static str) -> Option<&'static str> {
        let [schema, payload] = Json(first).members(["schema", "payload"]).unwrap();
        let mut known = KnownSchema::default();
        known.learn(Json(first), schema.unwrap(), payload.unwrap());
        Some(known.rest_of(Json(second))?.at(&["op"])?.0)
    }

    #[test]
    fn only_the_same_schema_and_one_payload_take_the_short_way() {
        let first = r#"{"schema":{"a":1},"payload":{"op":0}}"#;
        for (second, op) in [
            (r#"{"schema":{"a":1},"payload":{"op":1}}"#, Some("1")),
            (r#"{"schema":{"a":2},"payload":{"op":1}}"#, None),
            (r#"{"schema":{"a":1},"payload":{"op":1}"#, None),
            (
                r#"{"schema":{"a":1},"payload":{"op":1},"payload":{}}"#,
                None,
            ),
        ] {
            assert_eq!(op_after_learning(first, second), op, "{second}");
        }
    }

    #[test]
    fn a_schema_behind_the_payload_is_not_learned() {
        let first = r#"{"payload":{"op":0},"schema":{}}"#;
        assert_eq!(op_after_learning(first, r#"{"payload":{"op":1}}"#), None);
    }
}

//! Made-up messages, in the shape that Debezium's PostgreSQL connector documents.

use std::time::SystemTime;

use serde_json::{Value, json};

pub(crate) fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64
}

pub(crate) fn change(op: &str, before: Value, after: Value) -> Value {
    let ms = now_ms();
    json!({
        "before": before,
        "after": after,
        "source": {
            "version": "3.7.1.Final", "connector": "postgresql", "name": "shop", "ts_ms": ms,
            "snapshot": "false", "db": "shop", "sequence": "[\"24023128\",\"24023184\"]",
            "ts_us": ms * 1000, "ts_ns": ms * 1_000_000, "schema": "public", "table": "t",
            "txId": 555, "lsn": 24023184, "xmin": null,
        },
        "transaction": null,
        "op": op,
        "ts_ms": ms, "ts_us": ms * 1000, "ts_ns": ms * 1_000_000,
    })
}

pub(crate) fn insert(id: u64) -> String {
    change("c", Value::Null, json!({"id": id})).to_string()
}

/// As Kafka Connect's JSON converter writes a value by default.
pub(crate) fn with_schema(payload: Value) -> Value {
    json!({"schema": schema(&payload), "payload": payload})
}

fn schema(value: &Value) -> Value {
    let field = |(name, value): (&String, &Value)| {
        let mut field = schema(value);
        field["field"] = name.as_str().into();
        field
    };
    match value {
        Value::Object(members) => {
            let fields: Vec<_> = members.iter().map(field).collect();
            json!({"type": "struct", "fields": fields, "optional": true, "name": "shop.public.t.Value"})
        }
        Value::Number(_) => json!({"type": "int64", "optional": false}),
        _ => json!({"type": "string", "optional": true}),
    }
}

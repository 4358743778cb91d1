//! From a collection's commits to a table's keys.

use std::borrow::Cow;

use naysayer::BoxError;
use naysayer::feed::Changes;
use naysayer::key::{KeyFormat, KeyType};

use super::event::Commit;
use crate::FeedOptions;
use crate::events::mapping::{Field, Mapping, Unfit, Value};

pub(super) struct Records {
    collection: String,
    pub(super) mapping: Mapping,
    evidence: Evidence,
}

/// What the records so far say about the mapping. A misspelt field looks like broken records.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Evidence {
    NoneSeen,
    NoneFitted,
    OneFitted,
}

impl Records {
    pub(super) fn new(
        collection: &str,
        options: &FeedOptions,
        key: &KeyFormat,
    ) -> Result<Self, BoxError> {
        let mapping = Mapping::new(&options.fields, key)?;
        for Field { column, kind, path } in mapping.fields() {
            if *kind == KeyType::Blob {
                return Err(
                    format!("the key column {column} is a blob, and Jetstream has text").into(),
                );
            }
            if !matches!(
                (path[0].as_str(), path.len()),
                ("did" | "rkey" | "uri", 1) | ("record", 2..)
            ) {
                return Err(format!(
                    "in fields, give the key column {column} as did, rkey, uri or record.NAME"
                )
                .into());
            }
        }
        Ok(Self {
            collection: collection.into(),
            mapping,
            evidence: Evidence::NoneSeen,
        })
    }

    /// Whether the keys so far may have been lost to a wrong mapping.
    pub(super) fn are_in_doubt(&self) -> bool {
        self.evidence == Evidence::NoneFitted
    }

    pub(super) fn apply(&mut self, commit: &Commit<'_>, changes: &Changes) {
        if commit.collection != self.collection {
            return;
        }
        match self.mapping.key(|field| value(field, commit)) {
            Ok(key) if commit.is_delete => changes.remove(key),
            // A delete has no record.
            Err(_) if commit.is_delete => changes.remove_unnamed(),
            Ok(key) => {
                changes.upsert(key);
                self.evidence = Evidence::OneFitted;
            }
            Err(fault) => {
                changes.count_unreadable();
                tracing::debug!("skipped a record: {fault}");
                if self.evidence == Evidence::NoneSeen {
                    self.evidence = Evidence::NoneFitted;
                    tracing::warn!(
                        "the first record does not fit the key: {fault}; lookups go to the database \
                         until one does, in case the fields are wrong"
                    );
                }
            }
        }
    }
}

fn value<'a>(field: &Field, commit: &Commit<'a>) -> Result<Value<'a>, Unfit> {
    match field.path[0].as_str() {
        "did" => field.value(commit.did),
        "rkey" => field.value(commit.rkey),
        "uri" => {
            let (did, rkey) = (field.value(commit.did)?, field.value(commit.rkey)?);
            let collection = commit.collection.as_bytes();
            Ok(Cow::Owned(
                [b"at://", &*did, b"/", collection, b"/", &rkey].concat(),
            ))
        }
        _ => field.value(commit.record.and_then(|record| record.at(&field.path[1..]))),
    }
}

//! Which column a user means.

use std::fmt;
use std::num::NonZero;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::RecordError;

/// A column of a table, or a member of a JSON object or array.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Column {
    /// Its name in the header. In JSON, dots lead into nested objects.
    Name(String),
    /// Its position, counting from 1.
    Number(NonZero<usize>),
}

impl FromStr for Column {
    type Err = RecordError;

    fn from_str(text: &str) -> Result<Self, RecordError> {
        match text.parse().map(NonZero::new) {
            Ok(Some(number)) => Ok(Self::Number(number)),
            Ok(None) => Err(RecordError::Layout("columns count from 1".into())),
            Err(_) if text.is_empty() => Err(RecordError::Layout("a column needs a name".into())),
            Err(_) => Ok(Self::Name(text.to_owned())),
        }
    }
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => write!(f, "{name:?}"),
            Self::Number(number) => number.fmt(f),
        }
    }
}

/// Where `wanted` stands among `names`: spelled exactly or, failing that, apart from case, spaces
/// and punctuation. More than one position means that the name is ambiguous.
pub(super) fn positions<'a>(
    wanted: &str,
    names: impl Iterator<Item = &'a [u8]> + Clone,
) -> Vec<usize> {
    let matching = |same: &dyn Fn(&[u8]) -> bool| -> Vec<usize> {
        let names = names.clone().enumerate();
        names
            .filter(|(_, name)| same(name))
            .map(|(at, _)| at)
            .collect()
    };
    let exact = matching(&|name| name == wanted.as_bytes());
    if !exact.is_empty() {
        return exact;
    }
    let wanted = letters(wanted.as_bytes());
    matching(&|name| !wanted.is_empty() && letters(name) == wanted)
}

fn letters(name: &[u8]) -> String {
    String::from_utf8_lossy(name)
        .chars()
        .filter(|letter| letter.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

//! Guards' names, which are users' text.

use naysayer::feed::Freshness;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};

use crate::Error;

/// Short enough that the encoded name fits a file name of 255 bytes.
const LONGEST: usize = 80;

/// Refuses names that clients could not address, or tell apart.
pub(crate) fn check<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<(), Error> {
    let mut seen = std::collections::HashSet::new();
    for name in names {
        let problem = if name.is_empty() || name.len() > LONGEST {
            format!("a guard's name must have 1 to {LONGEST} bytes")
        } else if name.contains(':') {
            "a guard's name ends at the first colon of a key, so give it a name without one".into()
        } else if !seen.insert(name) {
            "two guards have this name".into()
        } else {
            continue;
        };
        return Err(Error::guard(name, problem));
    }
    Ok(())
}

/// The name as a file name or a field of `INFO`. Different names stay different.
pub(crate) fn encoded(name: &str) -> PercentEncode<'_> {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-');
    utf8_percent_encode(name, ESCAPED)
}

pub(crate) fn freshness(freshness: Freshness) -> &'static str {
    match freshness {
        Freshness::Proved => "proved",
        _ => "assumed",
    }
}

//! JSON Lines: one object or array a line.

use std::borrow::Cow;
use std::fmt;
use std::io::BufRead;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::{Column, NumberedLines, Record, RecordError, Records, column, list};

/// Dots in a name lead at most this far into nested objects.
const MOST_DEPTH: usize = 32;

/// Reads the chosen members of each line.
///
/// A string's value is its text, and any other value is its JSON as written. So `42` and `"42"`
/// are equal, and no number loses a digit.
pub struct JsonLinesReader<R> {
    lines: NumberedLines<R>,
    columns: Vec<Column>,
    record: Record,
}

impl<R: BufRead> JsonLinesReader<R> {
    /// Reads `columns` from `lines`, which may start anywhere in the file.
    pub fn new(lines: NumberedLines<R>, columns: Vec<Column>) -> Self {
        Self {
            lines,
            columns,
            record: Record::default(),
        }
    }
}

impl<R: BufRead> Records for JsonLinesReader<R> {
    fn next_record(&mut self) -> Result<Option<&Record>, RecordError> {
        let Some(line) = self.lines.next_line()? else {
            return Ok(None);
        };
        let bad_row = |problem| RecordError::BadRow {
            line: line.number,
            problem,
        };
        let members: Members = serde_json::from_slice(line.text)
            .map_err(|error| bad_row(explain(&error, line.text)))?;
        self.record
            .start(line.number, line.span.clone(), line.with_end);
        for column in &self.columns {
            let value = match column {
                Column::Number(number) => members.0.get(number.get() - 1).map(|member| member.1),
                Column::Name(name) => members.find(name, MOST_DEPTH).map_err(bad_row)?,
            };
            match value.map(RawValue::get) {
                None | Some("null") => self.record.push(None),
                Some(json) if json.starts_with('"') => {
                    let Text(text) = serde_json::from_str(json).map_err(|_| {
                        bad_row(format!("the value of {column} is not valid Unicode"))
                    })?;
                    self.record.push(Some(text.as_bytes()));
                }
                Some(json) => self.record.push(Some(json.as_bytes())),
            }
        }
        Ok(Some(&self.record))
    }

    fn next_line(&self) -> u64 {
        self.lines.next_number()
    }

    fn ended_mid_line(&self) -> bool {
        self.lines.ended_mid_line()
    }
}

/// The names of the members of `line` as a message shows them, if it is a JSON object.
pub fn json_member_names(line: &[u8]) -> Option<String> {
    let members: Members = serde_json::from_slice(line).ok()?;
    line.trim_ascii_start()
        .starts_with(b"{")
        .then(|| list(members.names()))
}

fn explain(error: &serde_json::Error, line: &[u8]) -> String {
    let line = line.trim_ascii();
    if line.contains(&b'\r') {
        return "lines end in CR alone; save the file with LF or CRLF".into();
    }
    if line == b"[" || (error.is_eof() && line.starts_with(b"[{")) {
        return "not one JSON object a line, but an array of them; `jq -c '.[]'` converts it"
            .into();
    }
    if error.is_data() {
        // The parser's own message would repeat the line, which may be long or private.
        return "not one JSON object a line: this is a lone value".into();
    }
    let message = error.to_string();
    let cause = message
        .rsplit_once(" at line ")
        .map_or(&*message, |(cause, _)| cause);
    format!(
        "not one JSON object a line: {cause} at column {}",
        error.column()
    )
}

/// A string that is copied only if it has escapes.
#[derive(Default, Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// The members of an object, or the nameless ones of an array, with their values unparsed.
struct Members<'a>(Vec<(Text<'a>, &'a RawValue)>);

impl<'a> Members<'a> {
    fn names(&self) -> impl Iterator<Item = &[u8]> + Clone {
        self.0.iter().map(|(name, _)| name.0.as_bytes())
    }

    /// The member that has exactly this name, or else the one that its dots lead to, or else the
    /// one whose name is spelled nearly so.
    fn find(&self, path: &str, depth: usize) -> Result<Option<&'a RawValue>, String> {
        if let Some((outer, rest)) = path.split_once('.')
            && depth > 0
            && !self.names().any(|name| name == path.as_bytes())
            && let Some(inner) = self.named(outer)?
            && let Ok(inner) = serde_json::from_str::<Members>(inner.get())
        {
            return inner.find(rest, depth - 1);
        }
        self.named(path)
    }

    fn named(&self, name: &str) -> Result<Option<&'a RawValue>, String> {
        match column::positions(name, self.names())[..] {
            [] => Ok(None),
            [position] => Ok(Some(self.0[position].1)),
            _ => Err(format!("more than one member is named {name:?}")),
        }
    }
}

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Members(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut array: A) -> Result<Self, A::Error> {
        while let Some(value) = array.next_element()? {
            self.0.push((Text::default(), value));
        }
        Ok(self)
    }
}

//! Prints figures as a table, CSV or JSON, and shows progress on a terminal.
//!
//! A *record* is anything that serialises to a flat map, such as a struct of numbers and strings.

use std::io::{self, BufWriter, Write};
use std::time::Duration;

use anyhow::{Result, bail};
use bytesize::ByteSize;
use comfy_table::{Cell, CellAlignment, Table, presets};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

pub(crate) type Record = Map<String, Value>;

/// The value of `--format`.
#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    Table,
    Csv,
    Json,
}

impl Format {
    /// Prints one record: as a line for each field, a CSV header and row, or a JSON object.
    pub(crate) fn print_record(self, record: &impl Serialize) -> Result<()> {
        print(&match self {
            Self::Table => {
                let fields = fields(record)?;
                let rows = fields.iter().filter(|(_, value)| !value.is_null());
                table(rows.map(|(name, value)| vec![heading(name), cell(name, value)]))
            }
            Self::Csv => {
                let rows = [fields(record)?];
                csv(rows.first(), &rows)?
            }
            Self::Json => serde_json::to_string_pretty(record)? + "\n",
        })
    }

    /// Prints records that have the same fields: as rows under a header, or a JSON array.
    pub(crate) fn print_rows(self, rows: &[impl Serialize]) -> Result<()> {
        self.print_pages([rows.iter().map(fields).collect::<Result<_>>()?])
    }

    /// Prints rows while holding one page of them. Only a table repeats its header on each.
    pub(crate) fn print_pages(self, pages: impl IntoIterator<Item = Vec<Record>>) -> Result<()> {
        let mut pages = pages.into_iter();
        match self {
            Self::Table => pages.try_for_each(|rows| print(&table_with_header(&rows))),
            Self::Csv => pages.enumerate().try_for_each(|(page, rows)| {
                print(&csv(rows.first().filter(|_| page == 0), &rows)?)
            }),
            Self::Json => Ok(print_json_array(pages.flatten())?),
        }
    }
}

fn print_json_array(rows: impl Iterator<Item = Record>) -> io::Result<()> {
    let mut stdout = BufWriter::new(io::stdout().lock());
    serde_json::Serializer::pretty(&mut stdout).collect_seq(rows)?;
    writeln!(stdout)?;
    stdout.flush()
}

/// Unlike `print!`, this reports a closed pipe as an error and does not panic.
fn print(text: &str) -> Result<()> {
    Ok(io::stdout().write_all(text.as_bytes())?)
}

fn fields(record: &impl Serialize) -> Result<Record> {
    match serde_json::to_value(record)? {
        Value::Object(fields) => Ok(fields),
        other => bail!("{other} is not a record"),
    }
}

fn csv(header: Option<&Record>, rows: &[Record]) -> Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    if let Some(header) = header {
        writer.write_record(header.keys())?;
    }
    for row in rows {
        writer.write_record(row.values().map(exact))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

fn exact(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn table_with_header(rows: &[Record]) -> String {
    let header = rows.first().map(|row| {
        let cells = row.iter().map(|(name, value)| align(heading(name), value));
        cells.collect()
    });
    let body = rows.iter().map(|row| {
        let cells = row
            .iter()
            .map(|(name, value)| align(cell(name, value), value));
        cells.collect()
    });
    table(header.into_iter().chain(body))
}

fn table(rows: impl Iterator<Item = Vec<Cell>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt() + "\n"
}

fn heading(name: &str) -> Cell {
    Cell::new(name.replace('_', " "))
}

/// Tables are for people: fractions are rounded, and a field named `…bytes` also gets a unit.
fn cell(name: &str, value: &Value) -> Cell {
    Cell::new(match (value.as_u64(), value.as_f64()) {
        (Some(bytes @ 1024..), _) if name.ends_with("bytes") => {
            format!("{bytes} ({})", ByteSize(bytes))
        }
        (_, Some(number)) if value.is_f64() => rounded(number),
        _ => exact(value),
    })
}

fn align(cell: Cell, value: &Value) -> Cell {
    match value {
        Value::String(_) => cell,
        _ => cell.set_alignment(CellAlignment::Right),
    }
}

/// A number with about four significant digits.
pub(crate) fn rounded(number: f64) -> String {
    match number.abs() {
        0.0 => "0".to_owned(),
        ..1e-4 => format!("{number:.2e}"),
        size => format!(
            "{number:.*}",
            (3.0 - size.log10().floor()).max(0.0) as usize
        ),
    }
}

/// A bar on standard error that counts bytes, or a spinner if the total is unknown. It is drawn
/// only on a terminal, and is cleared when it is dropped.
pub(crate) fn progress_bar(message: &'static str, total_bytes: Option<u64>) -> ProgressBar {
    let (bar, template) = match total_bytes {
        Some(total) => (
            ProgressBar::new(total),
            "{msg} {wide_bar} {bytes}/{total_bytes} {eta}",
        ),
        None => (
            ProgressBar::no_length(),
            "{msg} {spinner} {bytes} ({bytes_per_sec})",
        ),
    };
    let style = ProgressStyle::with_template(template).expect("the templates are valid");
    let bar = bar
        .with_style(style)
        .with_message(message)
        .with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    bar
}

//! `naysayer suggest`: a configuration with a guard for each unique index.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Error, Result};
use bytesize::ByteSize;
use indicatif::HumanCount;
use naysayer::filter::Plan;
use naysayer_connect::{Candidate, Suggestion};
use naysayer_server::config::Secret;
use toml_writer::ToTomlValue;

use crate::serve::log::show_warnings;

/// Leaves room for a number within the 80 bytes that a guard's name may have.
const LONGEST_NAME: usize = 72;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The database, as sqlite:PATH, postgres://USER@HOST/DATABASE or mysql://USER@HOST/DATABASE. ${NAME} stands for that environment variable
    #[arg(long, value_name = "URL")]
    source: String,
}

#[tokio::main(flavor = "current_thread")]
pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    show_warnings();
    let url = Secret::expand(&args.source).context("--source")?;
    let suggestions = (naysayer_connect::suggest(url.expose()).await).map_err(Error::from_boxed)?;
    let mut guards: Vec<_> = (suggestions.iter())
        .filter_map(|suggestion| Some((suggestion, suggestion.guard.as_ref().ok()?)))
        .collect();
    guards.sort_by_key(|(_, guard)| Reverse((guard.fruitless_searches, guard.rows)));

    let out = &mut io::stdout().lock();
    comment(
        out,
        "Keep the guards whose lookups mostly find nothing, and delete the others.",
    )?;
    comment(out, "Then run: naysayer serve THIS_FILE --setup")?;
    write_source(out, &args.source, &url)?;
    let mut names = HashSet::new();
    for &(suggestion, guard) in &guards {
        let is_alone = guards
            .iter()
            .filter(|(other, _)| other.table == suggestion.table)
            .count()
            == 1;
        let name = unused_name(
            &suggestion.table,
            if is_alone { &[] } else { &guard.key },
            &mut names,
        );
        write_guard(out, &name, suggestion, guard)?;
    }
    write_refusals(out, &suggestions)?;
    if guards.is_empty() {
        eprintln!("The database has no unique index that can be guarded.");
    }
    Ok(ExitCode::from(u8::from(guards.is_empty())))
}

fn write_source(out: &mut impl Write, typed: &str, url: &Secret) -> Result<()> {
    writeln!(out, "\n[defaults]")?;
    let source = match url.expose().strip_prefix("sqlite:") {
        // A relative path would start at the folder that this is saved in.
        Some(path) => {
            format!("sqlite:{}", std::path::absolute(path)?.display()).replace("${", "$${")
        }
        None => without_password(typed),
    };
    if source != typed && !source.starts_with("sqlite:") {
        let is_mysql = ["mysql:", "mariadb:"]
            .iter()
            .any(|scheme| url.expose().starts_with(scheme));
        let variable = if is_mysql { "MYSQL_PWD" } else { "PGPASSWORD" };
        comment(out, &format!("The password is left out: set {variable}."))?;
        eprintln!(
            "The password is left out of the configuration: set {variable} when you serve it."
        );
    }
    Ok(writeln!(out, "source = {}", source.to_toml_value())?)
}

/// A password that is only the name of a variable stays.
fn without_password(url: &str) -> String {
    let is_variable = |text: &str| text.starts_with("${") && text.find('}') == Some(text.len() - 1);
    let (location, query) = url.split_once('?').unwrap_or((url, ""));
    let mut kept = location.to_owned();
    if let Some((start, at)) = location.find("//").zip(location.rfind('@'))
        && let Some(colon) = location.get(start..at).and_then(|login| login.find(':'))
        && !is_variable(&location[start + colon + 1..at])
    {
        kept.replace_range(start + colon..at, "");
    }
    let parameters = query
        .split('&')
        .filter(|pair| !pair.is_empty() && pair.strip_prefix("password=").is_none_or(is_variable));
    for (place, pair) in parameters.enumerate() {
        kept.extend([if place == 0 { "?" } else { "&" }, pair]);
    }
    kept
}

fn unused_name(table: &str, key: &[String], taken: &mut HashSet<String>) -> String {
    let parts = key
        .iter()
        .map(|part| part.strip_prefix("lower(").unwrap_or(part));
    let words = [table]
        .into_iter()
        .chain(parts)
        .flat_map(|text| text.split(|c: char| !c.is_ascii_alphanumeric()));
    let mut stem = Vec::from_iter(words.filter(|word| !word.is_empty())).join("_");
    stem.truncate(LONGEST_NAME);
    if stem.is_empty() {
        stem.push_str("guard");
    }
    let mut name = stem.clone();
    for number in 2.. {
        if taken.insert(name.clone()) {
            break;
        }
        name = format!("{stem}_{number}");
    }
    name
}

fn write_guard(
    out: &mut impl Write,
    name: &str,
    suggestion: &Suggestion,
    guard: &Candidate,
) -> Result<()> {
    // As a guard sizes its first filter, at the default rate.
    let memory =
        ByteSize(Plan::new((guard.rows + guard.rows / 4).max(1024), 0.01)?.size_in_bytes());
    let index = suggestion.index.as_deref().unwrap_or_default();
    let rows = match guard.rows {
        1 => "one row".to_owned(),
        rows => format!("{} rows", HumanCount(rows)),
    };
    writeln!(out)?;
    comment(
        out,
        &format!("From the index {index}: about {rows}, and a filter of {memory}."),
    )?;
    match guard.searches {
        None => {}
        Some(0) => comment(out, "The server has counted no search of it.")?,
        Some(searches) => {
            let (share, fruitless) = (
                guard.fruitless_searches * 100 / searches,
                HumanCount(guard.fruitless_searches),
            );
            let searches = HumanCount(searches);
            comment(
                out,
                &format!(
                    "At least {fruitless} of its {searches} searches ({share}%) found nothing."
                ),
            )?;
        }
    }
    guard.notes.iter().try_for_each(|note| comment(out, note))?;
    if let Some(sql) = &guard.needed_sql {
        comment(out, &format!("Run this first: {sql}"))?;
    }
    writeln!(out, "[guards.{name}]")?;
    writeln!(out, "table = {}", suggestion.table.to_toml_value())?;
    writeln!(out, "key = {}", guard.key.to_toml_value())?;
    if let Some(condition) = &guard.condition {
        writeln!(out, "where = {}", condition.to_toml_value())?;
    }
    Ok(())
}

fn write_refusals(out: &mut impl Write, suggestions: &[Suggestion]) -> io::Result<()> {
    let mut heading = Some("\n# These cannot be guarded:\n");
    for Suggestion {
        table,
        index,
        guard,
        ..
    } in suggestions
    {
        if let Err(reason) = guard {
            out.write_all(heading.take().unwrap_or_default().as_bytes())?;
            let index = index
                .as_ref()
                .map_or(String::new(), |index| format!(", index {index}"));
            comment(out, &format!("- {table}{index}: {reason}"))?;
        }
    }
    Ok(())
}

/// A name may hold a line break, which would end the comment.
fn comment(out: &mut impl Write, text: &str) -> io::Result<()> {
    writeln!(out, "# {}", text.replace(char::is_control, "\u{fffd}"))
}

#[cfg(test)]
mod tests {
    use super::without_password;

    #[test]
    fn only_a_password_is_left_out() {
        for (url, printed) in [
            (
                "postgres://app:hun@ter:2@db:5432/shop",
                "postgres://app@db:5432/shop",
            ),
            (
                "postgres://app@db/shop?password=hunter2&sslmode=require",
                "postgres://app@db/shop?sslmode=require",
            ),
            (
                "postgres://app:${PASSWORD}@db:5432/shop?a=b",
                "postgres://app:${PASSWORD}@db:5432/shop?a=b",
            ),
            ("${DATABASE_URL}", "${DATABASE_URL}"),
        ] {
            assert_eq!(without_password(url), printed);
        }
    }
}

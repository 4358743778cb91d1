//! Finds the columns of a table's key and condition, and those that it serves.

use std::sync::OnceLock;

use super::condition::Condition;
use super::condition::parse::{self, Author};
use super::question::{KeyPart, Question};
use super::{Refusal, join, refuse};
use crate::table::Table;

/// A table's columns, as its database describes them.
pub(crate) trait Columns {
    type Column;

    fn name(column: &Self::Column) -> &str;

    fn all(&self) -> &[Self::Column];

    /// In the key's order, and empty if there is none.
    fn primary_key(&self) -> Vec<&Self::Column>;

    /// The column that the database would take `name` for, in a statement.
    fn find_as_sql_does(&self, name: &str) -> Option<&Self::Column>;

    fn find_exactly(&self, name: &str) -> Option<&Self::Column> {
        self.all().iter().find(|column| Self::name(column) == name)
    }

    fn find(&self, table: &str, name: &str) -> Result<&Self::Column, Refusal> {
        let found = (self.find_exactly(name)).or_else(|| self.find_as_sql_does(name));
        found.ok_or_else(|| {
            let all = join(
                self.all()
                    .iter()
                    .map(|column| format!("{:?}", Self::name(column))),
                ", ",
            );
            Refusal(format!("{table} has no column {name:?}; it has {all}"))
        })
    }

    /// Replaces the names that SQL gives columns by the catalog's.
    fn bind(&self, table: &str, condition: &Condition) -> Result<Condition, Refusal> {
        condition.bind(&|name| {
            let column = self
                .find_as_sql_does(name)
                .map_or_else(|| self.find(table, name), Ok)?;
            Ok(Self::name(column).to_owned())
        })
    }
}

/// What was asked for of a table, through all its changes of schema.
pub(crate) struct Selection {
    pub(crate) table: Table,
    condition: Condition,
    /// The key as it was first guarded. A new primary key must not change what a lookup means.
    pinned_key: OnceLock<Vec<String>>,
}

pub(crate) struct Chosen<'a, C> {
    pub(crate) question: Question,
    /// The column of each part of the question's key.
    pub(crate) key: Vec<&'a C>,
    pub(crate) served: Vec<&'a C>,
}

impl Selection {
    pub(crate) fn new(table: Table) -> Result<Self, Refusal> {
        let condition = table
            .condition
            .as_deref()
            .map(|sql| parse::condition(sql, Author::User));
        Ok(Self {
            condition: condition.unwrap_or(Ok(Condition::ALWAYS))?,
            table,
            pinned_key: OnceLock::new(),
        })
    }

    /// `table` is how messages name it.
    pub(crate) fn choose<'a, T: Columns>(
        &self,
        table: &str,
        columns: &'a T,
    ) -> Result<Chosen<'a, T::Column>, Refusal> {
        let parts = self.pinned_key.get().unwrap_or(&self.table.key).iter();
        let mut parts = parts
            .map(|part| find_part(table, columns, part))
            .collect::<Result<Vec<_>, _>>()?;
        if parts.is_empty() {
            parts.extend(
                columns
                    .primary_key()
                    .into_iter()
                    .map(|column| (column, false)),
            );
        }
        if parts.is_empty() {
            refuse!(
                "{table} has no primary key; add one, or name the key's columns with --key or `key`"
            );
        }
        let key: Vec<_> = parts.iter().map(|(column, _)| *column).collect();
        let served = match &self.table.columns[..] {
            [] => key.clone(),
            names => names
                .iter()
                .map(|name| columns.find(table, name))
                .collect::<Result<_, _>>()?,
        };
        refuse_repeats::<T>(&key)?;
        refuse_repeats::<T>(&served)?;
        let question = Question {
            key: (parts.iter())
                .map(|(column, lowered)| KeyPart::new(T::name(column), *lowered))
                .collect(),
            condition: columns.bind(table, &self.condition)?,
        };
        Ok(Chosen {
            question,
            key,
            served,
        })
    }

    /// Keeps this key from now on. Returns whether it is the first.
    pub(crate) fn pin(&self, question: &Question) -> bool {
        self.pinned_key
            .set(question.key.iter().map(KeyPart::to_setting).collect())
            .is_ok()
    }
}

/// The column of `column` or `lower(column)`, and whether it is the latter.
fn find_part<'a, T: Columns>(
    table: &str,
    columns: &'a T,
    part: &str,
) -> Result<(&'a T::Column, bool), Refusal> {
    let plain = columns.find(table, part);
    let (Err(_), Some((function, rest))) = (&plain, part.split_once('(')) else {
        return Ok((plain?, false));
    };
    let argument = rest
        .trim_end()
        .strip_suffix(')')
        .filter(|_| function.trim().eq_ignore_ascii_case("lower"));
    match argument.map(|name| {
        (
            name,
            columns
                .find(table, name)
                .or_else(|_| columns.find(table, name.trim())),
        )
    }) {
        Some((name, found)) if found.is_ok() || !name.contains('(') => Ok((found?, true)),
        _ => refuse!("the key has the part {part}, and a part is a column or lower(column)"),
    }
}

fn refuse_repeats<T: Columns>(columns: &[&T::Column]) -> Result<(), Refusal> {
    for (place, column) in columns.iter().enumerate() {
        if columns[..place]
            .iter()
            .any(|earlier| std::ptr::eq(*earlier, *column))
        {
            refuse!("the column {:?} is named twice", T::name(column));
        }
    }
    Ok(())
}

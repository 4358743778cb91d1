//! A SQLite table of blocks in a temporary folder.

use std::hint::black_box;
use std::path::PathBuf;

use anyhow::{Error, Result};
use naysayer::key::{KeyError, KeyWriter, ToKey};
use naysayer::{Builder, Guard};
use naysayer_connect::Table;
use rusqlite::Connection;
use tempfile::TempDir;

#[derive(Clone, Copy)]
pub(super) enum KeyKind {
    Integers,
    /// Two identifiers of 32 bytes, the size of Bluesky's.
    Text,
}

impl KeyKind {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Integers => "two integers",
            Self::Text => "two 32-byte texts",
        }
    }
}

/// The key of a row. Numbers from the table's length on are absent.
pub(super) struct RowKey(pub(super) KeyKind, pub(super) u64);

impl ToKey for RowKey {
    fn write(&self, key: &mut KeyWriter<'_>) -> Result<(), KeyError> {
        let Self(kind, row) = self;
        [row / 8, *row].iter().try_for_each(|part| match kind {
            KeyKind::Integers => part.write(key),
            KeyKind::Text => format!("did:example:{part:020}").write(key),
        })
    }
}

#[derive(Clone, Copy)]
pub(super) enum Layout {
    /// An ordinary table, with an index for its primary key.
    Rowid,
    WithoutRowid,
}

impl Layout {
    pub(super) fn clause(self) -> &'static str {
        match self {
            Self::Rowid => "",
            Self::WithoutRowid => " WITHOUT ROWID",
        }
    }
}

pub(super) struct Database {
    pub(super) folder: TempDir,
    path: PathBuf,
}

impl Database {
    pub(super) fn create(kind: KeyKind, layout: Layout, rows: u64) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("blocks.db");
        let (column, parts) = match kind {
            KeyKind::Integers => ("INTEGER", "n / 8, n"),
            KeyKind::Text => (
                "TEXT",
                "printf('did:example:%020d', n / 8), printf('did:example:%020d', n)",
            ),
        };
        let layout = layout.clause();
        Connection::open(&path)?.execute_batch(&format!(
            "PRAGMA journal_mode = OFF;
             CREATE TABLE blocks (blocker {column}, blocked {column}, PRIMARY KEY (blocker, blocked)){layout};
             WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers LIMIT {rows})
             INSERT INTO blocks SELECT {parts} FROM numbers;
             PRAGMA journal_mode = WAL;"
        ))?;
        Ok(Self { folder, path })
    }

    pub(super) fn connect(&self) -> Result<Connection> {
        Ok(Connection::open(&self.path)?)
    }

    /// Reads the key columns of every row, and does nothing with them.
    pub(super) fn bare_scan(&self) -> Result<()> {
        let connection = self.connect()?;
        let mut statement = connection.prepare("SELECT blocker, blocked FROM blocks")?;
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next()? {
            black_box((row.get_ref(0)?, row.get_ref(1)?));
        }
        Ok(())
    }

    /// From opening the database to the guard's first lease.
    pub(super) async fn warm_guard(&self, builder: Builder) -> Result<Guard> {
        let url = format!("sqlite:{}", self.path.display());
        let table = naysayer_connect::connect(&url, Table::new("blocks")).await;
        let table = table.map_err(Error::from_boxed)?;
        table.setup().await.map_err(Error::from_boxed)?;
        let guard = builder.start(table.clone(), table).await?;
        guard.warmed_up().await;
        Ok(guard)
    }
}

//! The flags that name a table, for every command that opens one.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use naysayer_connect::Messages;
use naysayer_server::config::{GuardConfig, Secret, values};

/// A table and its key.
#[derive(clap::Args)]
#[command(next_help_heading = "Table")]
pub(crate) struct SourceArgs {
    /// The database, as sqlite:PATH, postgres://USER@HOST/DATABASE or cql://HOST/KEYSPACE. ${NAME} stands for that environment variable
    #[arg(long, value_name = "URL", requires = "table")]
    source: Option<String>,
    /// The table to guard
    #[arg(long, requires = "source")]
    table: Option<String>,
    /// The guard's name, which clients put before each key [default: the table's]
    #[arg(long)]
    name: Option<String>,
    /// The columns to look rows up by [default: the primary key]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    key: Vec<String>,
    /// The columns that GET returns [default: the key]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    columns: Vec<String>,
    /// jetstream+wss://HOST, kafka://HOST/TOPIC, or "app" if the application announces its writes [default: the database's own feed]
    #[arg(long, value_name = "URL|app")]
    feed: Option<String>,
    /// With Jetstream, the collection whose records are the table's rows, such as app.bsky.graph.block
    #[arg(long, value_name = "NSID", requires = "feed")]
    collection: Option<String>,
    /// Where an event has each key column, such as blocker=did,blocked=record.subject [default: under the column's name]
    #[arg(long, value_name = "COLUMN=FIELD,…", value_delimiter = ',', value_parser = field, requires = "feed")]
    fields: Vec<(String, String)>,
    /// With Kafka, what the topic holds [default: debezium]
    #[arg(long, value_name = "debezium|json", value_parser = values::messages, requires = "feed")]
    messages: Option<Messages>,
    /// A busy collection, or a topic of heartbeats, that shows how far the feed has got
    #[arg(long, value_name = "NSID|TOPIC", requires = "feed")]
    heartbeat: Option<String>,
    /// How long after its event a row may reach the database [default: 1m]
    #[arg(long, value_name = "TIME", value_parser = values::duration, requires = "feed")]
    allowance: Option<Duration>,
}

fn field(text: &str) -> Result<(String, String)> {
    let (column, path) = text.split_once('=').context("expected COLUMN=FIELD")?;
    Ok((column.trim().into(), path.trim().into()))
}

impl SourceArgs {
    pub(crate) fn is_given(&self) -> bool {
        self.source.is_some()
    }

    /// The guard's name, and its settings as far as these flags go.
    pub(crate) fn guard(self) -> Result<(String, GuardConfig)> {
        let (source, table) = (self.source.zip(self.table)).context("give --source and --table")?;
        let mut guard = GuardConfig::default();
        guard.source = Secret::expand(&source).context("--source")?;
        guard.feed = (self.feed.as_deref().map(Secret::expand).transpose()).context("--feed")?;
        guard.collection = self.collection;
        for (column, path) in self.fields {
            let is_new = guard.fields.insert(column.clone(), path).is_none();
            ensure!(is_new, "--fields names {column} twice");
        }
        guard.messages = self.messages;
        guard.heartbeat = self.heartbeat;
        guard.allowance = self.allowance;
        guard.table = Some(table.clone());
        guard.key = self.key;
        guard.columns = self.columns;
        Ok((self.name.unwrap_or(table), guard))
    }
}

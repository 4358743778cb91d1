//! Which table to guard, and by which key.

/// A table, its key, and the columns that make up a served row.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Table {
    pub(crate) name: String,
    pub(crate) key: Vec<String>,
    pub(crate) columns: Vec<String>,
}

impl Table {
    /// The table of this name, keyed by its primary key.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            key: Vec::new(),
            columns: Vec::new(),
        }
    }

    /// Looks rows up by these columns. With none, it is the primary key.
    pub fn key(mut self, columns: impl IntoIterator<Item: Into<String>>) -> Self {
        self.key = columns.into_iter().map(Into::into).collect();
        self
    }

    /// Serves these columns. With none, it is the key alone, so that nothing private is served by
    /// accident.
    pub fn columns(mut self, columns: impl IntoIterator<Item: Into<String>>) -> Self {
        self.columns = columns.into_iter().map(Into::into).collect();
        self
    }
}

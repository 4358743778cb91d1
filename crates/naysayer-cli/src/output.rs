//! Prints figures as a table, CSV or JSON.

//! Reads keys from files and pipes.

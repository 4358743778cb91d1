//! Finds the `naysayer` command, for suites that run it as a process.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

/// The command that `NAYSAYER_BIN` names, or else a release build made now.
pub(crate) fn naysayer() -> Result<PathBuf> {
    if let Some(path) = std::env::var_os("NAYSAYER_BIN") {
        return Ok(std::path::absolute(path)?);
    }
    let build = Command::new(env!("CARGO"))
        .args([
            "build",
            "--release",
            "-p",
            "naysayer-cli",
            "--message-format=json",
        ])
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .output()?;
    let messages = serde_json::Deserializer::from_slice(&build.stdout).into_iter::<Value>();
    let executable = messages
        .flatten()
        .find_map(|message| Some(message["executable"].as_str()?.into()));
    executable.context("cannot build the naysayer command")
}

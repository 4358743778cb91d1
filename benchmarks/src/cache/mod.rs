//! The cache suite.

use crate::report::Report;

pub(crate) fn run(_report: &mut Report) -> anyhow::Result<()> {
    anyhow::bail!("the cache suite is not built yet")
}

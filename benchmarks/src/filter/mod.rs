//! The filter suite.

use crate::report::Report;

pub(crate) fn run(_report: &mut Report) -> anyhow::Result<()> {
    anyhow::bail!("the filter suite is not built yet")
}

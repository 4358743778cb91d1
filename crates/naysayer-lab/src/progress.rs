//! How a long run tells its caller where it is.

/// Receives news of a run, from any of its threads. `()` ignores it.
pub trait Progress: Sync {
    /// A stage begins. It handles `total` requests or keys, if that is known.
    fn begin(&self, stage: &str, total: Option<u64>);

    /// The current stage has handled `count` more.
    fn advance(&self, count: u64);
}

impl Progress for () {
    fn begin(&self, _stage: &str, _total: Option<u64>) {}

    fn advance(&self, _count: u64) {}
}

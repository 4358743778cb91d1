//! Weeds out the filters' false positives. Most of that is reading, so several cores share it.

use std::num::NonZero;
use std::panic::resume_unwind;
use std::sync::LazyLock;
use std::thread;

use crate::data::Data;
use crate::error::Error;
use crate::granule::Granule;
use crate::needle::Needle;
use crate::scan::Format;

/// Looking for more values than this, one by one, takes longer than parsing the granule.
pub(crate) const MOST_NEEDLES: usize = 16;

/// Few enough that the first rows come soon, and are still in the page cache when they are parsed.
pub(crate) const BATCH: usize = 128;

/// A thread has to read about this many granules to pay for its start.
const LEAST_SHARE: usize = 8;

static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));

/// A granule whose filter said "maybe".
pub(crate) struct Candidate<'a> {
    pub(crate) granule: Granule,
    /// The values that it may hold, or more than `MOST_NEEDLES` of them.
    pub(crate) values: Vec<&'a [u8]>,
}

impl Candidate<'_> {
    fn may_match(&self, data: &Data, format: &Format) -> Result<bool, Error> {
        if self.values.len() > MOST_NEEDLES {
            return Ok(true);
        }
        let needles = Vec::from_iter(self.values.iter().map(|value| Needle::new(value, format)));
        let reach = needles.iter().map(Needle::reach).max().unwrap_or(0);
        data.any_window(&self.granule, reach, |text| {
            needles.iter().any(|needle| needle.may_be_in(text))
        })
    }
}

/// Says of each candidate whether it has to be parsed.
pub(crate) fn sift(batch: &[Candidate], data: &Data, format: &Format) -> Result<Vec<bool>, Error> {
    let sift_share = |share: &[Candidate]| -> Result<Vec<bool>, Error> {
        (share.iter().map(|one| one.may_match(data, format))).collect()
    };
    let mut shares = batch.chunks(batch.len().div_ceil(*CORES).max(LEAST_SHARE));
    let own_share = shares.next().unwrap_or_default();
    thread::scope(|scope| {
        let spawn = |share| thread::Builder::new().spawn_scoped(scope, move || sift_share(share));
        let helpers = Vec::from_iter(shares.map(|share| (share, spawn(share))));
        let mut verdicts = sift_share(own_share)?;
        for (share, helper) in helpers {
            verdicts.extend(match helper {
                Ok(helper) => helper.join().unwrap_or_else(|cause| resume_unwind(cause))?,
                // The process may have reached its limit of threads.
                Err(_) => sift_share(share)?,
            });
        }
        Ok(verdicts)
    })
}

//! Stores a [`GrowingFilter`]: a header, and then each stage as a filter of its own.

use std::io::{self, Read, Write};

use super::{Header, Kind};
use crate::error::ReadError;
use crate::filter::Filter;
use crate::growing::{GrowingFilter, MAX_STAGES};

impl GrowingFilter {
    /// Writes the filter, as [`Filter::write_to`] does.
    ///
    /// # Errors
    ///
    /// If the writer fails.
    pub fn write_to(&self, mut writer: impl Write) -> io::Result<()> {
        let stages: Vec<&Filter> = self.stages().collect();
        let first_capacity = stages[0].capacity();
        let header = header(first_capacity, self.rate(), self.seed(), stages.len());
        writer.write_all(&header.encode())?;
        stages
            .iter()
            .try_for_each(|stage| stage.write_to(&mut writer))
    }

    /// Reads one filter, and not a byte past its end.
    ///
    /// # Errors
    ///
    /// If the reader fails, or the data is not a whole, undamaged growing filter.
    pub fn read_from(mut reader: impl Read) -> Result<Self, ReadError> {
        let found = Header::read(&mut reader, Kind::Growing)?;
        let (_, rate) = found.request()?;
        if !(1..=MAX_STAGES as u64).contains(&found.stages) {
            return Err(ReadError::Damaged("its number of stages is impossible"));
        }
        let stages: Vec<Filter> = (0..found.stages)
            .map(|_| Filter::read_from(&mut reader))
            .collect::<Result<_, _>>()?;
        for stage in &stages {
            found.must_equal(&header(
                stages[0].capacity(),
                rate,
                stage.seed(),
                stages.len(),
            ))?;
        }

        // A stored count could fall behind the bits that were copied after it, so none is stored.
        let (full, newest) = (&stages[..stages.len() - 1], &stages[stages.len() - 1]);
        let in_newest = newest.estimated_len().min(newest.capacity());
        let len = full
            .iter()
            .map(Filter::capacity)
            .try_fold(in_newest, u64::checked_add);
        let len = len
            .filter(|&len| len < u64::MAX / 2)
            .ok_or(ReadError::Damaged("its capacity is impossible"))?;
        Ok(Self::from_stages(stages, len, rate, found.seed))
    }
}

fn header(first_capacity: u64, rate: f64, seed: u64, stages: usize) -> Header {
    Header {
        seed,
        capacity: first_capacity,
        rate,
        stages: stages as u64,
        ..Header::empty(Kind::Growing)
    }
}

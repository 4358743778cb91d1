//! Searches a file through its index.

use std::collections::HashSet;
use std::io::Write;

use naysayer_input::records::{Column, Doubt, RecordError};

use crate::Index;
use crate::data::Data;
use crate::error::Error;
use crate::granule::{Counts, Granule, Place};
use crate::reuse::{self, Verify};
use crate::scan::{Format, Recipe, Scanner};
use crate::sift::{BATCH, Candidate, MOST_NEEDLES, sift};
use crate::store::Reader;

/// What a search found, and what it cost.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Found {
    /// The rows written.
    pub matches: u64,
    /// What the file's rows hold, matching or not.
    pub counts: Counts,
    /// The granules that the index describes.
    pub granules: u64,
    /// Those whose filter said "maybe".
    pub granules_read: u64,
    /// Those of them that held no match.
    pub granules_in_vain: u64,
    /// The length of the file.
    pub file_bytes: u64,
    /// The length of the index, all of which is read.
    pub index_bytes: u64,
    /// The bytes of the file that were searched: the granules read, and the unindexed bytes.
    pub searched_bytes: u64,
    /// The bytes that follow the last granule.
    pub unindexed_bytes: u64,
    /// The bytes that were also read to compare with their checksums, because the file had changed.
    pub verified_bytes: u64,
    /// What is wrong with a last line that has no line end, and was not searched.
    pub unfinished: Option<RecordError>,
    /// What may have been meant otherwise, when the column is chosen by a number.
    pub doubts: Vec<Doubt>,
    /// The filters were built without the elements of arrays, so they could rule out no granule.
    pub is_outdated: bool,
}

/// What is left to read once the filters have been asked.
#[derive(Default)]
struct Shortlist<'a> {
    candidates: Vec<Candidate<'a>>,
    indexed_to: Option<Place>,
    found: Found,
}

impl Index {
    /// Writes the rows whose column equals any of `values`, in the file's order and as they stand
    /// there. A last row without a line end gets one. `output` should be buffered.
    ///
    /// # Errors
    ///
    /// If the index is missing, damaged or [stale](Error::Stale), a row appended since the build is
    /// bad, or reading or writing fails. Rows written by then are matches, but there may be more.
    pub fn find(&self, values: &[impl AsRef<[u8]>], output: impl Write) -> Result<Found, Error> {
        let values: HashSet<&[u8]> = values.iter().map(AsRef::as_ref).collect();
        let data = Data::open(&self.file)?;
        let mut stored = self.open_stored(&data)?;
        let mut shortlist = self.ask_filters(&mut stored, &data, &values)?;

        let mut recipe = stored.manifest.recipe;
        let is_outdated = recipe.format == Format::JsonLines;
        if is_outdated {
            recipe.format = Format::JsonElements;
        }
        if stored.manifest.stamp != data.stamp {
            // Rows appended to a short file can show that its header or separator was another.
            let now = Recipe::detect(&self.file, &data, &self.column, &recipe.settings)?;
            if now != recipe {
                (recipe, shortlist) = (now, Shortlist::default());
            }
        }
        shortlist.found.is_outdated = is_outdated;
        if let Column::Number(_) = self.column {
            shortlist.found.doubts = recipe.doubts(&data)?;
        }
        let mut search = Search {
            data,
            recipe,
            values,
            output,
            found: shortlist.found,
        };
        for batch in shortlist.candidates.chunks(BATCH) {
            let verdicts = sift(batch, &search.data, &search.recipe.format)?;
            for (candidate, may_match) in batch.iter().zip(verdicts) {
                search.read_granule(&candidate.granule, may_match)?;
            }
        }
        search.read_unindexed(shortlist.indexed_to.unwrap_or(Place::START))?;
        search.output.flush().map_err(Error::Output)?;
        search.found.index_bytes = stored.bytes;
        Ok(search.found)
    }

    fn open_stored(&self, data: &Data) -> Result<Reader, Error> {
        match Reader::open(&self.path()) {
            Ok(stored) if stored.manifest.recipe.column == self.column => Ok(stored),
            // It would be no help to suggest building an index of a compressed file.
            Ok(_) | Err(Error::Missing) => data.head().and(Err(Error::Missing)),
            Err(error) => Err(error),
        }
    }

    fn ask_filters<'a>(
        &self,
        stored: &mut Reader,
        data: &Data,
        values: &HashSet<&'a [u8]>,
    ) -> Result<Shortlist<'a>, Error> {
        let verify = match stored.manifest.stamp {
            then if then == data.stamp => Verify::None,
            then => Verify::in_doubt(&then, &data.stamp, self.append_only),
        };
        // Such an index does not say whether its file has arrays, so its "no" is never certain.
        let is_outdated = stored.manifest.recipe.format == Format::JsonLines;
        let mut list = Shortlist::default();
        let verified = reuse::for_each_granule(stored, data, verify, |granule, filter| {
            let passed = values
                .iter()
                .copied()
                .filter(|value| is_outdated || filter.contains(value));
            let values: Vec<_> = passed.take(MOST_NEEDLES + 1).collect();
            if !values.is_empty() {
                list.candidates.push(Candidate { granule, values });
            }
            list.indexed_to = Some(granule.end);
            list.found.granules += 1;
            list.found.counts += granule.counts;
            Ok(())
        })?;
        list.found.verified_bytes = verified;
        Ok(list)
    }
}

struct Search<'a, W> {
    data: Data,
    recipe: Recipe,
    values: HashSet<&'a [u8]>,
    output: W,
    found: Found,
}

impl<W: Write> Search<'_, W> {
    fn read_granule(&mut self, granule: &Granule, may_match: bool) -> Result<(), Error> {
        let before = self.found.matches;
        if may_match {
            // Once so that no row is written from a wrong offset, and again for a write meanwhile.
            self.data.verify(granule)?;
            let parsed = self.write_matches(granule.start, granule.end.offset)?;
            granule.must_have(parsed.checksum)?;
        }
        self.found.granules_read += 1;
        self.found.granules_in_vain += u64::from(self.found.matches == before);
        self.found.searched_bytes += granule.bytes();
        Ok(())
    }

    fn read_unindexed(&mut self, start: Place) -> Result<(), Error> {
        let rest = self.write_matches(start, self.data.stamp.bytes)?;
        self.found.counts += rest.counts;
        self.found.file_bytes = rest.end.offset;
        self.found.unindexed_bytes = rest.bytes();
        self.found.searched_bytes += rest.bytes();
        Ok(())
    }

    fn write_matches(&mut self, start: Place, end: u64) -> Result<Granule, Error> {
        let mut scanner = Scanner::new(&self.data, &self.recipe, start, end)?;
        let parsed = scanner.next_granule(u64::MAX, |record| {
            if (record.values().flatten()).any(|value| self.values.contains(value)) {
                let row = record.text();
                self.found.matches += 1;
                self.output.write_all(row).map_err(Error::Output)?;
                if !matches!(row.last(), Some(b'\n' | b'\r')) {
                    self.output.write_all(b"\n").map_err(Error::Output)?;
                }
            }
            Ok(())
        })?;
        self.found.unfinished = scanner.unfinished;
        Ok(parsed)
    }
}

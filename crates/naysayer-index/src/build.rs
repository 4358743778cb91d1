//! Builds or extends an index.

use std::path::Path;

use naysayer_filter::{Filter, Hashed, Plan};
use naysayer_input::records::{Doubt, RecordError};

use crate::Index;
use crate::data::Data;
use crate::error::Error;
use crate::granule::{Counts, Granule, Place};
use crate::reuse::{self, Verify};
use crate::scan::{Recipe, Scanner};
use crate::settings::Settings;
use crate::store::{Manifest, Reader, Writer};

/// What a build did.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Built {
    /// What the file's rows hold.
    pub counts: Counts,
    /// The granules in the index.
    pub granules: u64,
    /// Those that were taken over from the index that was there.
    pub granules_kept: u64,
    /// The length of the index.
    pub index_bytes: u64,
    /// Why the index that was there could not be extended.
    pub started_again: Option<String>,
    /// What is wrong with a last line that has no line end. It counts as a row once it is whole.
    pub unfinished: Option<RecordError>,
    /// What may have been meant otherwise in the choice of the column or the header.
    pub doubts: Vec<Doubt>,
}

impl Index {
    /// Builds the index, keeping what still holds of an earlier one with the same settings.
    ///
    /// Memory does not grow with the file. `progress` is told the offset reached in it. Searches
    /// and other builds may run meanwhile.
    ///
    /// # Errors
    ///
    /// If a setting is out of range, the file cannot be read as rows that have the column, or the
    /// index cannot be written. An earlier index then stays as it was.
    pub fn build(
        &self,
        settings: &Settings,
        mut progress: impl FnMut(u64),
    ) -> Result<Built, Error> {
        settings.check()?;
        let data = Data::open(&self.file)?;
        data.stamp.settle();
        let manifest = Manifest {
            recipe: Recipe::detect(&self.file, &data, &self.column, settings)?,
            stamp: data.stamp,
        };
        let path = self.path();
        let mut draft = self.resume(&path, &manifest, &data, &mut progress)?;
        draft.index_the_rest(&data, &manifest.recipe, &mut progress)?;

        let Draft {
            writer, mut built, ..
        } = draft;
        if built.counts.rows > 0 && built.counts.values == 0 {
            return Err(self.no_such_member(&data)?.into());
        }
        built.doubts = manifest.recipe.doubts(&data)?;
        built.index_bytes = writer.save(data.permissions).map_err(Error::Save)?;
        Ok(built)
    }

    /// A draft with the full granules of the earlier index, or else an empty one.
    fn resume<'a>(
        &self,
        path: &'a Path,
        manifest: &Manifest,
        data: &Data,
        progress: &mut impl FnMut(u64),
    ) -> Result<Draft<'a>, Error> {
        let kept = Reader::open(path).and_then(|mut stored| {
            if stored.manifest.recipe != manifest.recipe {
                return Ok(None);
            }
            let mut draft = Draft::new(path, manifest)?;
            // Even an unchanged stamp is doubted, so that a build cures what stamps cannot see.
            let verify = Verify::in_doubt(&stored.manifest.stamp, &data.stamp, self.append_only);
            reuse::for_each_granule(&mut stored, data, verify, |granule, filter| {
                let is_full = granule.counts.rows == manifest.recipe.settings.granule_rows;
                if is_full && granule.start == draft.end {
                    draft.push(&granule, &filter)?;
                    draft.built.counts += granule.counts;
                    draft.built.granules_kept += 1;
                    progress(granule.end.offset);
                }
                Ok(())
            })?;
            Ok(Some(draft))
        });
        let started_again = match kept {
            Ok(Some(draft)) => return Ok(draft),
            Ok(None) => Some(
                "its index was built with other settings, another header or an earlier release"
                    .into(),
            ),
            Err(Error::Missing) => None,
            Err(error) if error.needs_build() => Some(error.to_string()),
            Err(error) => return Err(error),
        };
        let mut draft = Draft::new(path, manifest)?;
        draft.built.started_again = started_again;
        Ok(draft)
    }

    /// An index that would answer "no" to everything is likelier a typing mistake than a wish.
    fn no_such_member(&self, data: &Data) -> Result<RecordError, Error> {
        let hint = match data.head()?.first_members() {
            Some(names) => format!("the first has {names}"),
            None => "each line should be one JSON object".to_owned(),
        };
        let problem = format!("no line has a value for {}; {hint}", self.column);
        Ok(RecordError::Layout(problem))
    }
}

struct Draft<'a> {
    writer: Writer<'a>,
    end: Place,
    built: Built,
}

impl<'a> Draft<'a> {
    fn new(path: &'a Path, manifest: &Manifest) -> Result<Self, Error> {
        Ok(Self {
            writer: Writer::create(path, manifest).map_err(Error::Save)?,
            end: Place::START,
            built: Built::default(),
        })
    }

    fn push(&mut self, granule: &Granule, filter: &Filter) -> Result<(), Error> {
        self.end = granule.end;
        self.built.granules += 1;
        self.writer.push(granule, filter).map_err(Error::Save)
    }

    fn index_the_rest(
        &mut self,
        data: &Data,
        recipe: &Recipe,
        progress: &mut impl FnMut(u64),
    ) -> Result<(), Error> {
        let Settings {
            rate, granule_rows, ..
        } = recipe.settings;
        let mut scanner = Scanner::new(data, recipe, self.end, data.stamp.bytes)?;
        let mut plan = Plan::new(1, rate)?;
        let mut hashes = Vec::new();
        loop {
            // Under one seed, granules with the same values would all be wrong about the same value.
            let seed = self.built.granules;
            hashes.clear();
            let granule = scanner.next_granule(granule_rows, |record| {
                let values = record.values().flatten();
                hashes.extend(values.map(|value| Hashed::new(value, seed).to_raw()));
                Ok(())
            })?;
            self.built.counts += granule.counts;
            progress(granule.end.offset);
            // Every search reads what follows the last granule, and so meets that line for itself.
            if granule.counts.rows == 0 || scanner.unfinished.is_some() {
                self.built.unfinished = scanner.unfinished;
                return Ok(());
            }

            hashes.sort_unstable();
            hashes.dedup();
            let distinct = hashes.len().max(1) as u64;
            if plan.capacity() != distinct {
                plan = Plan::new(distinct, rate)?;
            }
            let mut filter = Filter::from_plan(plan, seed)?;
            filter.extend(hashes.iter().copied().map(Hashed::from_raw));
            self.push(&granule, &filter)?;
        }
    }
}

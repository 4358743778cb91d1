//! A replay's results in plain words.

use naysayer_cache::Policy;

use super::presence::FilterFigures;
use super::{Contender, Replay, Run};
use crate::{Cell, Origin};

/// The cache to recommend is the smallest with this share of the best cache's hits.
const ENOUGH: f64 = 0.9;
/// A filter that saves less than this share of the queries is not worth running.
const WORTHWHILE: f64 = 0.05;

impl Replay {
    /// The size of the trace, and how it was read.
    pub fn summary(&self, origin: &Origin) -> String {
        format!(
            "{} for {}, read as {}.",
            Cell::counted(self.requests, "request", "requests"),
            Cell::counted(self.distinct_keys, "distinct key", "distinct keys"),
            origin.format()
        )
    }

    /// The best policy at the smallest capacity that has nine tenths of the best hits of all.
    /// There is none if no policy had a hit.
    pub fn recommended(&self) -> Option<&Run> {
        let most = self
            .best_by_capacity()
            .map(Run::hits)
            .max()
            .filter(|&most| most > 0)?;
        self.best_by_capacity()
            .find(|run| run.hits() as f64 >= ENOUGH * most as f64)
    }

    /// Ties go to the default policy, and then to the one named first.
    fn best_by_capacity(&self) -> impl Iterator<Item = &Run> {
        self.by_capacity().filter_map(|runs| {
            let policies = runs
                .iter()
                .rev()
                .filter(|run| run.contender != Contender::Belady);
            policies.max_by_key(|run| {
                (
                    run.hits(),
                    run.contender == Contender::Policy(Policy::default()),
                )
            })
        })
    }

    /// What the filter did, if there was one. A paragraph an item.
    pub fn filter_findings(&self) -> Vec<String> {
        let Some(filter) = self.filter else {
            return Vec::new();
        };
        if filter.absent_requests == 0 {
            return vec!["Every requested key is present.".to_owned()];
        }
        vec![format!(
            "Absent requests: {} ({}). False positives: {}, which is {} of those, where {} is \
             expected of a filter of {} in {}. Counting each absent key once, the rate is {}.",
            Cell::Count(filter.absent_requests),
            Cell::ratio(filter.absent_requests, self.requests),
            Cell::Count(filter.false_positives),
            filter.measured_rate(),
            Cell::Ratio(filter.expected_rate),
            Cell::counted(filter.keys, "key", "keys"),
            Cell::Bytes(filter.bytes),
            Cell::ratio(filter.false_positive_keys, filter.absent_keys),
        )]
    }

    /// Why the figures may not mean what they seem to.
    pub fn warning(&self) -> Option<&'static str> {
        (self.filter?.absent_requests == self.requests)
            .then_some("No requested key is present. Check that both files spell their keys alike.")
    }

    /// What to deploy, and how much is left to gain. A paragraph an item.
    pub fn recommendation(&self) -> Vec<String> {
        let mut paragraphs = Vec::new();
        let run = self.recommended();
        match run {
            Some(run) => paragraphs.push(self.cache_advice(run)),
            None if self.distinct_keys == self.requests => paragraphs.push(
                "No key is requested twice, so no cache can help. If the lines hold more than a \
                 key, choose the key with --column."
                    .into(),
            ),
            None if self.contenders == [Contender::Belady] => {}
            None => {
                paragraphs.push("None of the policies had a hit at the capacities tried.".into());
            }
        }
        match self.filter {
            Some(filter) => {
                paragraphs.push(self.filter_advice(&filter, run.unwrap_or(&self.runs[0])));
            }
            None if self.distinct_keys < self.requests => paragraphs.push(self.comparisons(run)),
            None => {}
        }
        paragraphs
    }

    fn cache_advice(&self, run: &Run) -> String {
        let cache = format!(
            "{} with {} ({} at {} an entry)",
            run.contender,
            Cell::counted(run.capacity as u64, "entry", "entries"),
            Cell::Bytes(self.memory(run.capacity)),
            Cell::Bytes(self.entry_bytes),
        );
        let behind = if self.filter.is_some() {
            " behind the filter"
        } else {
            ""
        };
        let choice = match (self.by_capacity().count(), self.contenders.len()) {
            (1, 1) => format!("This run had {cache}{behind}"),
            (1, _) => format!("Use {cache}: it has the most hits{behind} of the policies tried"),
            _ => format!(
                "Use {cache}: it is the smallest cache tried that gets nine tenths of the best \
                 one's hits{behind}"
            ),
        };
        let mut advice = format!(
            "{choice}. The database sees {} instead of {}, which is {} fewer.",
            Cell::counted(self.queries(run), "query", "queries"),
            Cell::Count(self.requests),
            Cell::ratio(self.requests - self.queries(run), self.requests),
        );
        // Near the top, a few more hits can still halve the load on the database.
        let best = self
            .best_by_capacity()
            .min_by_key(|other| self.queries(other));
        if let Some(best) = best.filter(|best| best.hits() > run.hits()) {
            advice += &format!(
                " The best one, {} with {}, leaves {}.",
                best.contender,
                Cell::Bytes(self.memory(best.capacity)),
                Cell::Count(self.queries(best)),
            );
        }
        advice
    }

    fn comparisons(&self, run: Option<&Run>) -> String {
        let mut sentences = Vec::new();
        if let Some(run) = run {
            let lru_needs = self
                .curve
                .as_ref()
                .and_then(|curve| curve.capacity_for(run.hits()));
            if let Some(entries) = lru_needs.filter(|&entries| entries > run.capacity) {
                sentences.push(format!(
                    "LRU needs {} entries for as many hits.",
                    Cell::size(entries)
                ));
            }
            if let Some(best) = self
                .runs_of(Contender::Belady)
                .find(|best| best.capacity == run.capacity)
            {
                let ratio = Cell::ratio(best.hits(), self.requests);
                sentences.push(format!(
                    "Knowing the future (belady), {} would hit {ratio}.",
                    Cell::counted(run.capacity as u64, "entry", "entries")
                ));
            }
        }
        sentences.push(format!(
            "No cache hits more than {}, since each key's first request misses; all the keys \
             together take {}.",
            Cell::ratio(self.requests - self.distinct_keys, self.requests),
            Cell::Bytes(self.memory(self.distinct_keys as usize)),
        ));
        sentences.join(" ")
    }

    fn filter_advice(&self, filter: &FilterFigures, run: &Run) -> String {
        let (with, without) = (self.queries(run), self.queries_without_filter(run));
        let size = Cell::Bytes(filter.bytes);
        let change = format!("from {} to {}", Cell::Count(without), Cell::Count(with));
        if with as f64 > (1.0 - WORTHWHILE) * without as f64 {
            return format!("A filter does little here: for {size}, queries go {change}.");
        }
        let mut advice = format!("Use a filter: for {size}, it takes the queries {change}.");
        let (kept, crowded) = (
            run.hits.on_present_keys,
            run.hits_without_filter.on_present_keys,
        );
        if crowded < kept {
            advice += &format!(
                " Without it, absent keys push real ones out of the cache, and hits on real keys \
                 fall from {} to {}.",
                Cell::Count(kept),
                Cell::Count(crowded),
            );
        }
        advice
    }
}

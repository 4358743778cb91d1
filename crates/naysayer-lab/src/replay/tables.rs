//! A replay's figures.

use std::iter;

use super::{LruCurve, Replay, Run};
use crate::{Cell, Table};

const PAGE_ROWS: usize = 1000;

/// What [`Replay::brief_table`] leaves to the sentences around it.
const SAID_ELSEWHERE: [&str; 7] = [
    "absent_requests",
    "false_positives",
    "false_positive_rate",
    "expected_false_positive_rate",
    "filter_bytes",
    "present_hits",
    "present_hits_without_filter",
];

impl Replay {
    /// A row for each policy and capacity.
    pub fn table(&self) -> Table {
        Table::from_rows(self.runs.iter().map(|run| self.row(run)))
    }

    /// The same rows, with few enough columns for a terminal.
    pub fn brief_table(&self) -> Table {
        let brief = |run| {
            self.row(run)
                .into_iter()
                .filter(|(name, _)| !SAID_ELSEWHERE.contains(name))
        };
        Table::from_rows(self.runs.iter().map(brief))
    }

    fn row(&self, run: &Run) -> Vec<(&'static str, Cell)> {
        let mut row = vec![
            ("policy", Cell::text(run.contender)),
            ("capacity", Cell::size(run.capacity)),
            ("requests", Cell::Count(self.requests)),
            ("hits", Cell::Count(run.hits.all)),
            ("hit_ratio", Cell::ratio(run.hits.all, self.requests)),
        ];
        let queries = ("db_queries", Cell::Count(self.queries(run)));
        match self.filter {
            None => row.push(queries),
            Some(filter) => row.extend([
                ("absent_requests", Cell::Count(filter.absent_requests)),
                ("false_positives", Cell::Count(filter.false_positives)),
                ("false_positive_rate", filter.measured_rate()),
                queries,
                (
                    "db_queries_without_filter",
                    Cell::Count(self.queries_without_filter(run)),
                ),
                (
                    "expected_false_positive_rate",
                    Cell::Ratio(filter.expected_rate),
                ),
                ("present_hits", Cell::Count(run.hits.on_present_keys)),
                (
                    "present_hits_without_filter",
                    Cell::Count(run.hits_without_filter.on_present_keys),
                ),
                ("filter_bytes", Cell::Bytes(filter.bytes)),
            ]),
        }
        row.push(("cache_bytes", Cell::Bytes(self.memory(run.capacity))));
        row
    }

    /// One figure of each run, with a row for each capacity and a column for each policy.
    pub(crate) fn grid(&self, figure: impl Fn(&Run) -> Cell) -> Table {
        Table::from_rows(self.by_capacity().map(|runs| {
            let capacity = ("capacity".to_owned(), Cell::size(runs[0].capacity));
            let figures = runs
                .iter()
                .map(|run| (run.contender.to_string(), figure(run)));
            std::iter::once(capacity).chain(figures)
        }))
    }
}

impl LruCurve {
    /// A row for each capacity at which the hits rise, after one for no cache at all. There may
    /// be one for every distinct key, so they come a page at a time.
    pub fn pages(&self) -> impl Iterator<Item = Table> {
        let mut rows = iter::once((0, 0))
            .chain(self.steps())
            .map(|(capacity, hits)| {
                [
                    ("policy", Cell::text("lru")),
                    ("capacity", Cell::size(capacity)),
                    ("requests", Cell::Count(self.requests)),
                    ("hits", Cell::Count(hits)),
                    ("hit_ratio", Cell::ratio(hits, self.requests)),
                ]
            });
        iter::repeat_with(move || Table::from_rows(rows.by_ref().take(PAGE_ROWS)))
            .take_while(|page| !page.rows().is_empty())
    }
}

//! Real traces with their reference hit counts, and generated ones.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::Context;

/// One trace at one capacity.
#[derive(Default)]
pub(super) struct Cell {
    /// libCacheSim's hits, by its name for the policy.
    pub(super) reference: BTreeMap<String, u64>,
}

pub(super) struct Trace {
    pub(super) name: String,
    pub(super) keys: Vec<u64>,
    /// By capacity.
    pub(super) cells: BTreeMap<u64, Cell>,
}

/// Reads `reference.tsv` and the `NAME.txt.zst` of each trace that it lists.
pub(super) fn load(folder: &Path) -> anyhow::Result<Vec<Trace>> {
    let path = folder.join("reference.tsv");
    let table = fs::read_to_string(&path).with_context(|| format!("reading {}", path.display()))?;
    let mut cells: BTreeMap<&str, BTreeMap<u64, Cell>> = BTreeMap::new();
    for row in table.lines().skip(1) {
        let [trace, _, capacity, implementation, policy, hits] =
            row.split('\t').collect::<Vec<_>>()[..]
        else {
            anyhow::bail!("{}: expected six columns in {row:?}", path.display());
        };
        if implementation.starts_with("libcachesim") {
            let cell = cells
                .entry(trace)
                .or_default()
                .entry(capacity.parse()?)
                .or_default();
            cell.reference.insert(policy.to_owned(), hits.parse()?);
        }
    }
    anyhow::ensure!(
        !cells.is_empty(),
        "{} has no libcachesim rows",
        path.display()
    );
    let read = |(name, cells): (&str, _)| {
        let path = folder.join(format!("{name}.txt.zst"));
        let keys = read_keys(&path).with_context(|| format!("reading {}", path.display()))?;
        Ok(Trace {
            name: name.to_owned(),
            keys,
            cells,
        })
    };
    cells.into_iter().map(read).collect()
}

fn read_keys(path: &Path) -> anyhow::Result<Vec<u64>> {
    let text = String::from_utf8(zstd::decode_all(fs::File::open(path)?)?)?;
    Ok(text.lines().map(str::parse).collect::<Result<_, _>>()?)
}

/// Ranks below `keys`, drawn by Zipf's law.
pub(super) fn zipf(keys: usize, exponent: f64, requests: usize) -> Vec<u64> {
    let mut total = 0.0;
    let cumulative: Vec<f64> = (1..=keys)
        .map(|rank| {
            total += (rank as f64).powf(-exponent);
            total
        })
        .collect();
    let mut random = fastrand::Rng::with_seed(1);
    let draw = |_| {
        let point = random.f64() * total;
        cumulative.partition_point(|&sum| sum < point) as u64
    };
    (0..requests).map(draw).collect()
}

/// Patterns that are hard on one kind of policy or another, for a cache of 1,000 entries.
pub(super) fn patterns() -> Vec<(&'static str, Vec<u64>)> {
    const REQUESTS: usize = 200_000;
    let timed = |keys, exponent| (0..).zip(zipf(keys, exponent, REQUESTS));
    let mut random = fastrand::Rng::with_seed(1);
    vec![
        ("Zipf 0.8", zipf(20_000, 0.8, REQUESTS)),
        ("loop", (0..4000).cycle().take(REQUESTS).collect()),
        (
            "back and forth",
            (0..4000)
                .chain((0..4000).rev())
                .cycle()
                .take(REQUESTS)
                .collect(),
        ),
        (
            "used twice",
            (0..REQUESTS as u64 / 2)
                .flat_map(|key| [key + 300, key])
                .collect(),
        ),
        (
            "shifting",
            timed(3000, 0.8)
                .map(|(time, rank)| time / 20_000 * 3000 + rank)
                .collect(),
        ),
        (
            "newest first",
            timed(10_000, 0.9)
                .map(|(time, rank)| 10_000 + time / 10 - rank)
                .collect(),
        ),
        (
            "sliding",
            (0..REQUESTS as u64)
                .map(|time| time / 20 + random.u64(..950))
                .collect(),
        ),
    ]
}

//! Skewed popularity.

/// Draws rank `r` of `1..=n` with probability proportional to `r^-skew`, by rejection from a
/// continuous bound, so it needs no table.
#[derive(Debug, Clone, Copy)]
pub struct Zipf {
    ranks: u64,
    skew: f64,
    /// The area under the bound, which is 1 up to `x = 1` and `x^-skew` from there.
    area: f64,
}

impl Zipf {
    /// `ranks` is at least 1, and `skew` is finite and not negative.
    pub fn new(ranks: u64, skew: f64) -> Self {
        let (rise, log_ranks) = (1.0 - skew, (ranks as f64).ln());
        let tail = if rise == 0.0 {
            log_ranks
        } else {
            (rise * log_ranks).exp_m1() / rise
        };
        Self {
            ranks,
            skew,
            area: 1.0 + tail,
        }
    }

    /// The next rank.
    pub fn sample(&self, rng: &mut fastrand::Rng) -> u64 {
        let rise = 1.0 - self.skew;
        loop {
            let tail = rng.f64() * self.area - 1.0;
            if tail < 0.0 {
                return 1;
            }
            let x = if rise == 0.0 {
                tail.exp()
            } else {
                ((tail * rise).ln_1p() / rise).exp()
            };
            let rank = (x as u64 + 1).min(self.ranks);
            if rng.f64() < (x / rank as f64).powf(self.skew) {
                return rank;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_rank_comes_as_often_as_the_law_says() {
        const DRAWS: usize = 100_000;
        let mut rng = fastrand::Rng::with_seed(4);
        for skew in [0.0, 0.5, 0.99, 1.0, 1.0 + 1e-15, 2.0] {
            let zipf = Zipf::new(20, skew);
            let mut counts = [0.0; 20];
            for _ in 0..DRAWS {
                counts[zipf.sample(&mut rng) as usize - 1] += 1.0;
            }
            let weight = |rank: usize| (rank as f64).powf(-skew);
            let total: f64 = (1..=20).map(weight).sum();
            for (rank, count) in (1..).zip(counts) {
                let expected = DRAWS as f64 * weight(rank) / total;
                assert!(
                    (count - expected).abs() < 4.5 * expected.sqrt(),
                    "{skew} {rank} {count}"
                );
            }
        }
    }
}

//! Places values along an axis, and picks round numbers to label it with.

const MOST_TICKS: usize = 7;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Unit {
    Count,
    Ratio,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Spacing {
    FromZero,
    Zoomed,
    Logarithmic,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Axis {
    pub(super) title: &'static str,
    pub(super) unit: Unit,
    spacing: Spacing,
}

impl Axis {
    /// Starts at zero.
    pub(crate) fn linear(title: &'static str, unit: Unit) -> Self {
        Self {
            title,
            unit,
            spacing: Spacing::FromZero,
        }
    }

    /// Ratios from just below the least, which parts lines that run close together.
    pub(crate) fn zoomed(title: &'static str) -> Self {
        Self {
            spacing: Spacing::Zoomed,
            ..Self::linear(title, Unit::Ratio)
        }
    }

    pub(crate) fn logarithmic(title: &'static str, unit: Unit) -> Self {
        Self {
            spacing: Spacing::Logarithmic,
            ..Self::linear(title, unit)
        }
    }

    pub(super) fn can_show(self, value: f64) -> bool {
        value.is_finite() && (value > 0.0 || self.spacing != Spacing::Logarithmic)
    }

    /// The stretch of this axis that holds `values`, all of which it can show.
    pub(super) fn fit(self, values: impl Iterator<Item = f64> + Clone) -> Scale {
        let most = values.clone().fold(0.0, f64::max);
        let most = if most > 0.0 { most } else { 1.0 };
        let least = values.fold(most, f64::min);
        let least = match self.spacing {
            Spacing::FromZero => 0.0,
            Spacing::Zoomed => least.min(0.98 * most),
            Spacing::Logarithmic => {
                // A margin keeps the outermost marks off the frame, and gives one value some room.
                let margin = if most / least < 4.0 { 2.0 } else { 1.1 };
                let (start, end) = (least / margin, most * margin);
                let ticks = logarithmic_ticks(start, end, self.unit);
                return Scale {
                    axis: self,
                    start,
                    end,
                    ticks,
                };
            }
        };
        let least_step = (most - least) / (MOST_TICKS - 1) as f64;
        let least_step = if self.unit == Unit::Count {
            least_step.max(1.0)
        } else {
            least_step
        };
        let step = round_numbers(least_step, &[1.0, 2.0, 5.0])
            .next()
            .unwrap_or(most);
        let (first, last) = ((least / step).floor(), (most / step - 1e-9).ceil());
        let ticks = (first as usize..=last as usize)
            .map(|tick| tick as f64 * step)
            .collect();
        Scale {
            axis: self,
            start: first * step,
            end: last * step,
            ticks,
        }
    }
}

/// The `multiples` of each power of ten, from `start` upward.
fn round_numbers(start: f64, multiples: &[f64]) -> impl Iterator<Item = f64> {
    (start.log10().floor() as i32..)
        .flat_map(move |power| {
            multiples
                .iter()
                .map(move |multiple| multiple * 10f64.powi(power))
        })
        .skip_while(move |&value| value < start)
}

fn logarithmic_ticks(start: f64, end: f64, unit: Unit) -> Vec<f64> {
    let start = if unit == Unit::Count {
        start.max(1.0)
    } else {
        start
    };
    let ticks = |multiples: &[f64]| -> Vec<f64> {
        round_numbers(start, multiples)
            .take_while(|&value| value <= end)
            .collect()
    };
    let mut choices = [ticks(&[1.0, 2.0, 5.0]), ticks(&[1.0, 3.0])].into_iter();
    choices
        .find(|ticks| ticks.len() <= MOST_TICKS)
        .unwrap_or_else(|| {
            let powers = ticks(&[1.0]);
            let stride = powers.len().div_ceil(MOST_TICKS);
            powers.into_iter().step_by(stride).collect()
        })
}

pub(super) struct Scale {
    axis: Axis,
    start: f64,
    end: f64,
    ticks: Vec<f64>,
}

impl Scale {
    /// How far along the axis `value` lies, from 0 to 100.
    pub(super) fn percent(&self, value: f64) -> f64 {
        let warp = |value: f64| {
            if self.axis.spacing == Spacing::Logarithmic {
                value.ln()
            } else {
                value
            }
        };
        100.0 * (warp(value) - warp(self.start)) / (warp(self.end) - warp(self.start))
    }

    /// Each tick's place and label.
    pub(super) fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        self.ticks.iter().map(|&value| {
            let (number, suffix) = match self.axis.unit {
                Unit::Ratio => (value * 100.0, "%"),
                Unit::Count => [(1e9, "G"), (1e6, "M"), (1e3, "k")]
                    .into_iter()
                    .find(|&(size, _)| value >= size)
                    .map_or((value, ""), |(size, suffix)| (value / size, suffix)),
            };
            // Single precision prints 30.000000000000004 as 30.
            (self.percent(value), format!("{}{suffix}", number as f32))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: Axis, values: &[f64]) -> String {
        let scale = axis.fit(values.iter().copied());
        for &value in values {
            assert!(
                (0.0..=100.0).contains(&scale.percent(value)),
                "{value} of {values:?}"
            );
        }
        scale
            .ticks()
            .map(|(_, label)| label)
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[test]
    fn ticks_are_few_and_round() {
        let ratio = Axis::linear("", Unit::Ratio);
        let count = Axis::linear("", Unit::Count);
        let sizes = Axis::logarithmic("", Unit::Count);
        assert_eq!(labels(ratio, &[0.1, 0.57]), "0% 10% 20% 30% 40% 50% 60%");
        assert_eq!(labels(ratio, &[0.0]), "0% 20% 40% 60% 80% 100%");
        assert_eq!(
            labels(Axis::zoomed(""), &[0.36, 0.73]),
            "30% 40% 50% 60% 70% 80%"
        );
        assert_eq!(labels(Axis::zoomed(""), &[1.0]), "98% 98.5% 99% 99.5% 100%");
        assert_eq!(labels(count, &[2.0]), "0 1 2");
        assert_eq!(labels(count, &[1.3e6]), "0 500k 1M 1.5M");
        assert_eq!(labels(sizes, &[204.0, 10_242.0]), "200 500 1k 2k 5k 10k");
        assert_eq!(labels(sizes, &[1.0]), "1 2");
        assert_eq!(labels(sizes, &[1.0, 1e10]), "1 100 10k 1M 100M 10G");
    }
}

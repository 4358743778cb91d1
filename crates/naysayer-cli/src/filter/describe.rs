//! The commands that print figures: `size` and `info`.

use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Map, Value};

use super::any::{AnyPlan, Layout};
use super::build::warn_if_overfull;
use super::{numbers, store};
use crate::output::Format;

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub(super) struct Size {
    /// The number of keys
    #[arg(short = 'n', long, value_name = "N", value_parser = numbers::count)]
    capacity: u64,
    /// The false-positive rate
    #[arg(short = 'p', long, default_value = "0.01", value_parser = numbers::rate)]
    rate: f64,
    /// How bits are placed and stored
    #[arg(long, value_enum, default_value_t)]
    layout: Layout,
    /// How to print the figures
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Serialize)]
struct Sizing {
    layout: Layout,
    bits: u64,
    hashes: u32,
    bytes: u64,
    bits_per_key: f64,
    cache_lines_per_key: u32,
    expected_rate: f64,
}

#[derive(Serialize)]
struct Comparison {
    capacity: u64,
    rate: f64,
    #[serde(flatten)]
    chosen: Sizing,
    #[serde(flatten)]
    classic: Map<String, Value>,
}

impl Size {
    pub(super) fn run(self) -> Result<()> {
        let (chosen, classic) = (self.sizing(self.layout)?, self.sizing(Layout::Classic)?);
        match (self.format, self.layout) {
            (Format::Table, Layout::Classic) => self.format.print_rows(&[chosen]),
            (Format::Table, _) => self.format.print_rows(&[chosen, classic]),
            _ => {
                let classic: Map<_, _> = serde_json::from_value(serde_json::to_value(classic)?)?;
                let figures = classic.into_iter().filter(|(_, value)| value.is_number());
                self.format.print_record(&Comparison {
                    capacity: self.capacity,
                    rate: self.rate,
                    chosen,
                    classic: figures
                        .map(|(name, value)| (format!("classic_{name}"), value))
                        .collect(),
                })
            }
        }
    }

    fn sizing(&self, layout: Layout) -> Result<Sizing> {
        let plan = AnyPlan::new(layout, self.capacity, self.rate)?;
        Ok(Sizing {
            layout,
            bits: plan.bits(),
            hashes: plan.hashes(),
            bytes: plan.size_in_bytes(),
            bits_per_key: plan.bits() as f64 / self.capacity as f64,
            cache_lines_per_key: plan.lines_per_key(),
            expected_rate: plan.expected_rate(self.capacity),
        })
    }
}

#[derive(clap::Args)]
pub(super) struct Info {
    /// The filter
    #[arg(default_value = "-", hide_default_value = true)]
    file: PathBuf,
    /// Needed only for a Go library's file
    #[arg(long)]
    layout: Option<Layout>,
    /// How to print the figures
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Serialize)]
struct Description {
    layout: Layout,
    capacity: Option<u64>,
    rate: Option<f64>,
    seed: Option<u64>,
    bits: u64,
    hashes: u32,
    bytes: u64,
    occupancy: f64,
    estimated_keys: u64,
    estimated_rate: f64,
}

impl Info {
    pub(super) fn run(self) -> Result<()> {
        let filter = store::load(&self.file, self.layout)?;
        let plan = filter.plan();
        self.format.print_record(&Description {
            layout: plan.layout(),
            capacity: plan.capacity(),
            rate: plan.rate(),
            seed: filter.seed(),
            bits: plan.bits(),
            hashes: plan.hashes(),
            bytes: plan.size_in_bytes(),
            occupancy: filter.occupancy(),
            estimated_keys: filter.estimated_len(),
            estimated_rate: filter.estimated_rate(),
        })?;
        warn_if_overfull(&filter);
        Ok(())
    }
}

//! A filter of whichever layout the user chose.

use std::io::{self, Write};

use anyhow::{Result, bail};
use clap::ValueEnum;
use naysayer_filter::{ClassicFilter, ClassicLayout, ClassicPlan, Filter, Plan};
use naysayer_input::Batch;
use serde::Serialize;

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Layout {
    /// Naysayer's own: the fastest
    #[default]
    Blocked,
    /// The textbook filter, hashed with SHA-256
    Classic,
    /// The file of Go's bits-and-blooms/bloom
    BitsAndBlooms,
    /// The file of Go's atomic-bloom
    AtomicBloom,
}

impl Layout {
    pub(super) fn classic(self) -> Option<ClassicLayout> {
        match self {
            Self::Blocked => None,
            Self::Classic => Some(ClassicLayout::Textbook),
            Self::BitsAndBlooms => Some(ClassicLayout::BitsAndBlooms),
            Self::AtomicBloom => Some(ClassicLayout::AtomicBloom),
        }
    }
}

/// Evaluates `$body` for whichever variant of `Self` the value holds.
macro_rules! either {
    ($value:expr, $inner:ident => $body:expr) => {
        match $value {
            Self::Blocked($inner) => $body,
            Self::Classic($inner) => $body,
        }
    };
}

#[derive(Clone, Copy)]
pub(super) enum AnyPlan {
    Blocked(Plan),
    Classic(ClassicPlan),
}

impl AnyPlan {
    pub(super) fn new(layout: Layout, capacity: u64, rate: f64) -> Result<Self> {
        Ok(match layout.classic() {
            None => Self::Blocked(Plan::new(capacity, rate)?),
            Some(layout) => Self::Classic(ClassicPlan::new(layout, capacity, rate)?),
        })
    }

    pub(super) fn build(self, seed: u64) -> Result<AnyFilter> {
        Ok(match self {
            Self::Blocked(plan) => AnyFilter::Blocked(Filter::from_plan(plan, seed)?),
            Self::Classic(plan) => AnyFilter::Classic(ClassicFilter::from_plan(plan)?),
        })
    }

    pub(super) fn layout(self) -> Layout {
        let Self::Classic(plan) = self else {
            return Layout::Blocked;
        };
        let mut layouts = Layout::value_variants().iter().copied();
        let found = layouts.find(|layout| layout.classic() == Some(plan.layout()));
        found.expect("every plan starts from a layout")
    }

    pub(super) fn capacity(self) -> Option<u64> {
        match self {
            Self::Blocked(plan) => Some(plan.capacity()),
            Self::Classic(plan) => plan.capacity(),
        }
    }

    pub(super) fn rate(self) -> Option<f64> {
        match self {
            Self::Blocked(plan) => Some(plan.rate()),
            Self::Classic(plan) => plan.rate(),
        }
    }

    /// The most cache lines that a key touches.
    pub(super) fn lines_per_key(self) -> u32 {
        match self {
            Self::Blocked(plan) => plan.lines_per_key(),
            Self::Classic(plan) => plan.hashes(),
        }
    }

    pub(super) fn bits(self) -> u64 {
        either!(self, plan => plan.bits())
    }

    pub(super) fn hashes(self) -> u32 {
        either!(self, plan => plan.hashes())
    }

    pub(super) fn size_in_bytes(self) -> u64 {
        either!(self, plan => plan.size_in_bytes())
    }

    pub(super) fn expected_rate(self, keys: u64) -> f64 {
        either!(self, plan => plan.expected_rate(keys))
    }
}

pub(super) enum AnyFilter {
    Blocked(Filter),
    Classic(ClassicFilter),
}

impl AnyFilter {
    pub(super) fn plan(&self) -> AnyPlan {
        match self {
            Self::Blocked(filter) => AnyPlan::Blocked(filter.plan()),
            Self::Classic(filter) => AnyPlan::Classic(filter.plan()),
        }
    }

    pub(super) fn seed(&self) -> Option<u64> {
        match self {
            Self::Blocked(filter) => Some(filter.seed()),
            Self::Classic(_) => None,
        }
    }

    pub(super) fn insert(&mut self, batch: Batch<'_>) {
        match self {
            Self::Blocked(filter) => filter.extend(batch.keys()),
            Self::Classic(filter) => batch.keys().for_each(|key| _ = filter.insert(key)),
        }
    }

    pub(super) fn contains(&self, batch: Batch<'_>, answers: &mut [bool]) {
        match self {
            Self::Blocked(filter) => filter.contains_batch(batch.keys(), answers),
            Self::Classic(filter) => {
                for (key, answer) in batch.keys().zip(answers) {
                    *answer = filter.contains(key);
                }
            }
        }
    }

    pub(super) fn union(&self, other: &Self) -> Result<()> {
        match (self, other) {
            (Self::Blocked(ours), Self::Blocked(theirs)) => Ok(ours.union(theirs)?),
            (Self::Classic(ours), Self::Classic(theirs)) => Ok(ours.union(theirs)?),
            _ => bail!("the filters differ in layout: blocked and classic"),
        }
    }

    pub(super) fn write_to(&self, writer: impl Write) -> io::Result<()> {
        either!(self, filter => filter.write_to(writer))
    }

    pub(super) fn occupancy(&self) -> f64 {
        either!(self, filter => filter.occupancy())
    }

    pub(super) fn estimated_len(&self) -> u64 {
        either!(self, filter => filter.estimated_len())
    }

    pub(super) fn estimated_rate(&self) -> f64 {
        either!(self, filter => filter.estimated_rate())
    }
}

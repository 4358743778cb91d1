//! Prints figures and keeps score of the targets.

use std::fmt;

/// The bound that a figure has to keep.
#[derive(Clone, Copy)]
pub(crate) enum Bound {
    AtLeast(f64),
    AtMost(f64),
}

impl Bound {
    fn holds(self, figure: f64) -> bool {
        match self {
            Self::AtLeast(bound) => figure >= bound,
            Self::AtMost(bound) => figure <= bound,
        }
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtLeast(bound) => write!(f, "at least {bound}"),
            Self::AtMost(bound) => write!(f, "at most {bound}"),
        }
    }
}

pub(crate) struct Report {
    only: Option<String>,
    section: String,
    met: usize,
    missed: Vec<String>,
}

impl Report {
    pub(crate) fn new(only: Option<String>) -> Self {
        Self {
            only,
            section: String::new(),
            met: 0,
            missed: Vec::new(),
        }
    }

    /// Starts a section, or returns `false` if `--only` leaves it out.
    #[must_use]
    pub(crate) fn section(&mut self, title: &str) -> bool {
        let wanted = self.only.as_ref().is_none_or(|text| title.contains(text));
        if wanted {
            println!("\n{title}");
            title.clone_into(&mut self.section);
        }
        wanted
    }

    /// Prints a figure that has no target.
    pub(crate) fn figure(&self, name: &str, figure: f64, unit: &str) {
        println!("  {name:<64} {figure:>10.2} {unit}");
    }

    /// Prints a figure and scores it against its bound.
    pub(crate) fn target(&mut self, name: &str, figure: f64, unit: &str, bound: Bound) {
        let holds = bound.holds(figure);
        let verdict = if holds { "met" } else { "MISSED" };
        self.figure(name, figure, &format!("{unit}  ({bound}: {verdict})"));
        if holds {
            self.met += 1;
        } else {
            let section = &self.section;
            self.missed
                .push(format!("{section}: {name}: {figure:.2} {unit} ({bound})"));
        }
    }

    /// Prints the score and returns how many targets were missed.
    pub(crate) fn finish(self) -> anyhow::Result<usize> {
        anyhow::ensure!(!self.section.is_empty(), "no section matches --only");
        println!("\n{} targets met, {} missed", self.met, self.missed.len());
        for line in &self.missed {
            println!("  {line}");
        }
        Ok(self.missed.len())
    }
}

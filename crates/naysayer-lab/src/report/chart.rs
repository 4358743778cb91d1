//! Charts as markup. Places are percentages, so a chart fits any width and its text keeps its size.

use std::fmt::{self, Display, Formatter};

use super::axis::{Axis, Scale, Unit};
use super::{Cell, Escaped};

#[derive(Debug, Clone)]
pub(crate) enum Chart {
    Lines {
        x: Axis,
        y: Axis,
        series: Vec<Series>,
    },
    /// Counts, each under its name.
    Bars {
        title: &'static str,
        bars: Vec<(String, u64)>,
    },
}

impl Chart {
    /// Ratios, against the capacity of a cache.
    pub(crate) fn by_capacity(title: &'static str, series: Vec<Series>) -> Self {
        Self::Lines {
            x: Axis::logarithmic("Capacity in entries", Unit::Count),
            y: Axis::zoomed(title),
            series,
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Series {
    name: String,
    /// An index into the style sheet's palette; none for grey.
    colour: Option<usize>,
    dashed: bool,
    marked: bool,
    points: Vec<(f64, f64)>,
}

impl Series {
    /// Measurements, each with a mark.
    pub(crate) fn new(
        name: impl ToString,
        colour: Option<usize>,
        points: impl IntoIterator<Item = (f64, f64)>,
    ) -> Self {
        Self {
            name: name.to_string(),
            colour,
            dashed: false,
            marked: true,
            points: points.into_iter().collect(),
        }
    }

    /// A bound, a formula or a comparison, and not the subject of the chart.
    pub(crate) fn dashed(self) -> Self {
        Self {
            dashed: true,
            ..self
        }
    }

    /// A curve of too many points to mark.
    pub(crate) fn unmarked(self) -> Self {
        Self {
            marked: false,
            ..self
        }
    }

    fn class(&self, index: usize) -> String {
        let colour = self
            .colour
            .map_or("grey".to_owned(), |colour| format!("c{colour}"));
        format!(
            "s{index} {colour}{}",
            if self.dashed { " dashed" } else { "" }
        )
    }
}

impl Display for Chart {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "<figure>")?;
        match self {
            Self::Lines { x, y, series } => lines(f, *x, *y, series)?,
            Self::Bars {
                title,
                bars: counts,
            } => bars(f, title, counts)?,
        }
        writeln!(f, "</figure>")
    }
}

fn lines(f: &mut Formatter<'_>, x: Axis, y: Axis, series: &[Series]) -> fmt::Result {
    let shown = |one: &Series| -> Vec<(f64, f64)> {
        let points = one.points.iter().copied();
        points
            .filter(|&(across, up)| x.can_show(across) && y.can_show(up))
            .collect()
    };
    let points: Vec<_> = series.iter().map(shown).collect();
    let across = x.fit(points.iter().flatten().map(|point| point.0));
    let up = y.fit(points.iter().flatten().map(|point| point.1));
    let place = |&(x, y): &(f64, f64)| (across.percent(x), 100.0 - up.percent(y));

    writeln!(f, "<figcaption>{}</figcaption>", y.title)?;
    writeln!(
        f,
        r#"<div class="plot"><svg role="img" aria-label="{} by {}">"#,
        y.title, x.title
    )?;
    grid(f, &across, &up)?;
    for (index, (one, points)) in series.iter().zip(&points).enumerate() {
        // A line cannot take percentages, so it is drawn in a square that is then stretched.
        write!(f, r#"<g class="series {}">"#, one.class(index))?;
        write!(
            f,
            r#"<svg viewBox="0 0 100 100" preserveAspectRatio="none"><polyline points=""#
        )?;
        for (left, top) in points.iter().map(place) {
            write!(f, "{left:.2},{top:.2} ")?;
        }
        writeln!(f, r#""/></svg>"#)?;
        for point in points.iter().filter(|_| one.marked) {
            let (left, top) = place(point);
            let (name, at, value) = (
                Escaped(&one.name),
                cell(x.unit, point.0),
                cell(y.unit, point.1),
            );
            writeln!(
                f,
                r#"<circle cx="{left:.2}%" cy="{top:.2}%" r="3.5"><title>{name}: {value} at {at}</title></circle>"#
            )?;
        }
        writeln!(f, "</g>")?;
    }
    writeln!(
        f,
        r#"</svg></div><div class="axis">{}</div><ul class="legend">"#,
        x.title
    )?;
    for (index, one) in series.iter().enumerate() {
        writeln!(
            f,
            r#"<li class="{}" tabindex="0">{}</li>"#,
            one.class(index),
            Escaped(&one.name)
        )?;
    }
    writeln!(f, "</ul>")
}

fn grid(f: &mut Formatter<'_>, across: &Scale, up: &Scale) -> fmt::Result {
    for (height, label) in up.ticks() {
        let top = 100.0 - height;
        write!(f, r#"<line x2="100%" y1="{top:.2}%" y2="{top:.2}%"/>"#)?;
        writeln!(
            f,
            r#"<text x="-8" y="{top:.2}%" dy="4" text-anchor="end">{label}</text>"#
        )?;
    }
    for (left, label) in across.ticks() {
        write!(f, r#"<line x1="{left:.2}%" x2="{left:.2}%" y2="100%"/>"#)?;
        writeln!(
            f,
            r#"<text x="{left:.2}%" y="100%" dy="18" text-anchor="middle">{label}</text>"#
        )?;
    }
    Ok(())
}

fn cell(unit: Unit, value: f64) -> Cell {
    match unit {
        Unit::Count => Cell::Count(value.round() as u64),
        Unit::Ratio => Cell::Ratio(value),
    }
}

fn bars(f: &mut Formatter<'_>, title: &str, bars: &[(String, u64)]) -> fmt::Result {
    let most = bars.iter().map(|bar| bar.1).max().unwrap_or(0).max(1);
    writeln!(f, r#"<figcaption>{title}</figcaption><dl class="bars">"#)?;
    for (name, count) in bars {
        let width = 100.0 * *count as f64 / most as f64;
        let (name, count) = (Escaped(name), Cell::Count(*count));
        writeln!(
            f,
            r#"<div><dt>{name}</dt><dd>{count}</dd><dd class="bar" style="width:{width:.2}%"></dd></div>"#
        )?;
    }
    writeln!(f, "</dl>")
}

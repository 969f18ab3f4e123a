//! The report as one page that needs no other file and runs no script.

use std::fmt::{self, Display, Write};

use super::chart::{clock, sparkline, stacked};
use super::report::{Kind, Report, overheads, total_overhead};
use super::timeline::{Snapshot, Timeline};

/// Okabe and Ito's colours, which colour-blind readers can tell apart.
const COLOURS: [&str; 6] = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"];
const OTHER_KINDS: &str = "#c9b900";
const OVERHEAD: &str = "#999";

/// Someone else's text, which stays text.
struct Text<'a>(&'a str);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| match character {
            '<' => f.write_str("&lt;"),
            '>' => f.write_str("&gt;"),
            '&' => f.write_str("&amp;"),
            '"' | '\'' | '\\' => write!(f, "&#{};", u32::from(character)),
            _ => write!(f, "{}", character.escape_debug()),
        })
    }
}

pub struct Page<'a> {
    pub title: &'a str,
    pub report: &'a Report,
    pub timeline: &'a Timeline,
}

impl Display for Page<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (title, kinds) = (Text(self.title), self.report.kinds());
        writeln!(
            f,
            r#"<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Where the bytes go: {title}</title><style>{}</style>
<h1>Where the bytes go: {title}</h1>"#,
            include_str!("page.css")
        )?;
        self.summary(f)?;
        self.over_time(f, &kinds)?;
        self.worst(f)?;
        self.by_field(f, &kinds)?;
        f.write_str("</html>")
    }
}

impl Page<'_> {
    fn summary(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<dl>")?;
        for (label, value) in self.report.summary() {
            write!(f, "<div><dt>{label}<dd>{value}</div>")?;
        }
        writeln!(f, "</dl><p>Snapshot payload for one client, without the packets' headers.</p>")
    }

    fn overhead_series(&self) -> Vec<f64> {
        self.timeline.series(&[self.report.breakdown.fields().len()])
    }

    fn over_time(&self, f: &mut fmt::Formatter<'_>, kinds: &[Kind<'_>]) -> fmt::Result {
        let (named, rest) = kinds.split_at(kinds.len().min(COLOURS.len()));
        let mut layers = Vec::from_iter(
            named
                .iter()
                .zip(COLOURS)
                .map(|(kind, colour)| (kind.name, colour, self.series([kind]))),
        );
        if !rest.is_empty() {
            layers.push(("(other kinds)", OTHER_KINDS, self.series(rest)));
        }
        layers.push(("(overhead)", OVERHEAD, self.overhead_series()));

        f.write_str("<h2>Over time</h2><p>Mean bytes in a snapshot. Rare peaks are cut off.<ul>")?;
        for (name, colour, _) in &layers {
            write!(f, r#"<li><i style="background:{colour}"></i>{}"#, Text(name))?;
        }
        let layers = Vec::from_iter(layers.into_iter().map(|(_, colour, values)| (colour, values)));
        let starts = Vec::from_iter(self.timeline.periods.iter().map(|period| period.start));
        writeln!(f, "</ul>{}", stacked(&layers, &starts))
    }

    fn series<'k>(&self, kinds: impl IntoIterator<Item = &'k Kind<'k>>) -> Vec<f64> {
        let fields = kinds.into_iter().flat_map(|kind| &kind.fields);
        self.timeline.series(&Vec::from_iter(fields.map(|field| field.index)))
    }

    fn by_field(&self, f: &mut fmt::Formatter<'_>, kinds: &[Kind<'_>]) -> fmt::Result {
        f.write_str(
            r#"<h2>By kind and field</h2><p>Fields that cost nothing are left out.<table>
<tr><th>Name<th class="number">Bytes a snapshot<th class="number">Share<th><th>Over time"#,
        )?;
        let mut row = |class: &str, name: &str, bytes: f64, colour: &str, series: &[f64]| {
            let (each, share) = (self.report.each(bytes), self.report.share(bytes));
            writeln!(
                f,
                r#"<tr class="{class}"><td>{}<td class="number">{each:.3}<td class="number">{share:.1}%
<td class="bar"><i style="width:{share:.1}%;background:{colour}"></i><td>{}"#,
                Text(name),
                sparkline(series, colour),
            )
        };
        for (rank, kind) in kinds.iter().enumerate() {
            let colour = COLOURS.get(rank).unwrap_or(&OTHER_KINDS);
            row("kind", kind.name, kind.bytes, colour, &self.series([kind]))?;
            for field in kind.fields.iter().filter(|it| it.bytes > 0.0 && !it.name.is_empty()) {
                let series = self.timeline.series(&[field.index]);
                row("field", field.name, field.bytes, colour, &series)?;
            }
        }
        let breakdown = &self.report.breakdown;
        row("kind", "(overhead)", total_overhead(breakdown), OVERHEAD, &self.overhead_series())?;
        overheads(breakdown)
            .iter()
            .try_for_each(|it| row("field", it.meaning, it.bytes, OVERHEAD, &[]))?;
        f.write_str("</table>")
    }

    fn worst(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            r#"<h2>The worst ticks</h2><table><tr><th class="number">Snapshot<th class="number">Time
<th class="number">Bytes<th>Spent mostly on"#,
        )?;
        for Snapshot { number, seconds, cost } in &self.timeline.worst {
            let fields = cost.fields().iter().map(|field| (field.path(), field.bytes()));
            let mut causes =
                Vec::from_iter(fields.chain(overheads(cost).map(|it| (it.meaning, it.bytes))));
            causes.sort_by(|a, b| b.1.total_cmp(&a.1));
            let mut words = String::new();
            for (name, bytes) in causes.iter().take(3).filter(|(_, bytes)| *bytes >= 0.5) {
                write!(words, "; {} <b>{bytes:.0}</b>", Text(name))?;
            }
            writeln!(
                f,
                r#"<tr class="snapshot"><td class="number">{number}<td class="number">{}<td class="number">{}<td>{}"#,
                clock(*seconds),
                cost.bytes(),
                words.trim_start_matches("; "),
            )?;
        }
        f.write_str("</table>")
    }
}

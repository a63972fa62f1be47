//! The tables.

use std::fmt;

use crate::measure::{Contender, Role, Samples};

/// What figures count. Rates are in records or bytes a second, and times in seconds.
#[derive(Clone, Copy)]
pub enum Unit {
    Rate,
    ByteRate,
    Time,
    Times,
    Plain(&'static str),
}

impl Unit {
    fn show(self, value: f64) -> String {
        match self {
            Self::Rate if value >= 1e6 => format!("{} M/s", number(value / 1e6)),
            Self::Rate => format!("{}/s", number(value)),
            Self::ByteRate => format!("{} MB/s", number(value / 1e6)),
            Self::Time if value < 1e-3 => format!("{} µs", number(value * 1e6)),
            Self::Time => format!("{} ms", number(value * 1e3)),
            Self::Times => format!("{value:.2}×"),
            Self::Plain(name) => format!("{} {name}", number(value)),
        }
    }

    fn summarise(self, samples: &Samples) -> String {
        let median = self.show(samples.median());
        match samples.spread() {
            Some(spread) => format!("{median} ±{:.0}%", spread * 100.0),
            None => median,
        }
    }
}

/// What a cost is held to.
#[derive(Clone, Copy)]
pub enum Limit {
    AtMost(f64),
    AtLeast(f64),
    /// The larger size costs at most this many times the smaller.
    Growth(f64),
    None,
}

pub struct Report {
    notes: Vec<String>,
    races: Vec<String>,
    costs: Vec<String>,
}

impl Report {
    pub fn new(machine: String) -> Self {
        Self {
            notes: vec![machine],
            races: Vec::new(),
            costs: Vec::new(),
        }
    }

    pub fn note(&mut self, note: String) {
        self.notes.push(note);
    }

    /// Adds a line whose `target` is a ratio to the best peer: the median of each round's ratio, to
    /// the peer for which that is lowest.
    pub fn race(&mut self, work: &str, unit: Unit, target: f64, field: &[Contender<'_>]) {
        let with_role = |role| field.iter().filter(move |one| one.role == role);
        let over_peers = with_role(Role::Ours)
            .flat_map(|ours| with_role(Role::Peer).map(|peer| ours.rates.over(&peer.rates)));
        let ratio = over_peers.min_by(|a, b| a.median().total_cmp(&b.median()));
        let ours = with_role(Role::Ours).map(|one| unit.summarise(&one.rates));
        let named = |one: &Contender<'_>| format!("{} {}", one.name, unit.summarise(&one.rates));
        let references = with_role(Role::Reference).map(|one| format!("({})", named(one)));
        let others = Vec::from_iter(with_role(Role::Peer).map(named).chain(references));
        self.races.push(line(&[
            work,
            &String::from_iter(ours),
            &others.join("; "),
            &(ratio.as_ref())
                .map(|ratio| Unit::Times.summarise(ratio))
                .unwrap_or_default(),
            &Unit::Times.show(target),
            verdict(ratio.map(|ratio| ratio.median() >= target)),
        ]));
    }

    /// Adds a line for one cost, at one size and at ten times it.
    pub fn cost(&mut self, cost: &str, sizes: &str, unit: Unit, limit: Limit, at: &[Samples; 2]) {
        let (small, large) = (at[0].median(), at[1].median());
        let (limit, met) = match limit {
            Limit::AtMost(most) => (
                format!("≤ {}", unit.show(most)),
                Some(small.max(large) <= most),
            ),
            Limit::AtLeast(least) => (
                format!("≥ {}", unit.show(least)),
                Some(small.min(large) >= least),
            ),
            Limit::Growth(most) => (
                format!("grows ≤ {most}×"),
                Some(at[1].over(&at[0]).median() <= most),
            ),
            Limit::None => (String::new(), None),
        };
        let [small, large] = at.each_ref().map(|samples| unit.summarise(samples));
        self.costs
            .push(line(&[cost, sizes, &small, &large, &limit, verdict(met)]));
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.notes.join("\n\n"))?;
        for (headings, lines) in [
            (
                ["Work", "bucketlog", "Peers", "Ratio", "Target", "Met"],
                &self.races,
            ),
            (
                ["Cost", "Sizes", "Smaller", "Larger", "Limit", "Met"],
                &self.costs,
            ),
        ] {
            if !lines.is_empty() {
                let rule = "|---".repeat(headings.len());
                writeln!(f, "\n{}\n{rule}|\n{}", line(&headings), lines.join("\n"))?;
            }
        }
        Ok(())
    }
}

fn line(cells: &[&str]) -> String {
    format!("| {} |", cells.join(" | "))
}

fn verdict(met: Option<bool>) -> &'static str {
    met.map_or("", |met| if met { "yes" } else { "**no**" })
}

/// Three significant digits, with commas between the thousands.
pub fn number(value: f64) -> String {
    if value < 99.95 {
        let decimals = if value < 9.995 { 2 } else { 1 };
        let text = format!("{value:.decimals$}");
        return text.trim_end_matches('0').trim_end_matches('.').to_owned();
    }
    let step = 10_f64.powf(value.log10().floor() - 2.0);
    let mut text = format!("{:.0}", (value / step).round() * step);
    for place in (1..text.len()).rev().skip(2).step_by(3) {
        text.insert(place, ',');
    }
    text
}

/// A pair of sizes in bytes, as in "1 GB; 10 GB".
pub fn byte_sizes(sizes: [u64; 2]) -> String {
    let show = |bytes| match bytes {
        1_000_000_000.. => format!("{} GB", number(bytes as f64 / 1e9)),
        _ => format!("{} MB", number(bytes as f64 / 1e6)),
    };
    sizes.map(show).join("; ")
}

/// A pair of counts, as in "1,000; 10,000 stores".
pub fn counts(sizes: [u64; 2], of: &str) -> String {
    format!(
        "{} {of}",
        sizes.map(|count| number(count as f64)).join("; ")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_has_three_significant_digits() {
        let shown = [0.0, 2.0, 1.234, 10.0, 99.97, 999.7, 7_849.0, 1_234_567.0].map(number);
        assert_eq!(
            shown,
            ["0", "2", "1.23", "10", "100", "1,000", "7,850", "1,230,000"]
        );
    }

    #[test]
    fn the_ratio_is_the_median_of_each_rounds_ratio() {
        let field = [
            (Role::Ours, [10.0, 20.0, 90.0]),
            (Role::Peer, [5.0, 40.0, 45.0]),
        ];
        let field = field.map(|(role, rates)| {
            let mut contender = Contender::new("x", role, || Ok(0.0));
            rates.into_iter().for_each(|rate| contender.rates.add(rate));
            contender
        });
        let mut report = Report::new(String::new());
        report.race("work", Unit::Rate, 1.6, &field);
        assert!(report.races[0].ends_with("| 2.00× ±38% | 1.60× | yes |"));
    }

    #[test]
    fn the_ratio_is_to_the_best_peer_and_ignores_references() {
        let field = [
            (Role::Ours, 30.0),
            (Role::Peer, 10.0),
            (Role::Peer, 20.0),
            (Role::Reference, 90.0),
        ];
        let field = field.map(|(role, rate)| {
            let mut contender = Contender::new("x", role, || Ok(0.0));
            contender.rates.add(rate);
            contender
        });
        let mut report = Report::new(String::new());
        report.race("work", Unit::Rate, 1.6, &field);
        assert_eq!(
            report.races,
            ["| work | 30/s | x 10/s; x 20/s; (x 90/s) | 1.50× | 1.60× | **no** |"]
        );
    }
}

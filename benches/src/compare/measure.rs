//! Taking turns, and summing up the rounds.

use std::{panic::resume_unwind, thread, time::Instant};

use anyhow::{Context, Result};

use crate::bench::Bench;

/// One figure for each round, or for each call, in their order.
#[derive(Clone, Default)]
pub struct Samples(Vec<f64>);

impl Samples {
    pub fn one(value: f64) -> Self {
        Self(vec![value])
    }

    pub fn add(&mut self, value: f64) {
        self.0.push(value);
    }

    pub fn median(&self) -> f64 {
        let sorted = self.sorted();
        match sorted.len() {
            0 => f64::NAN,
            count => sorted[(count - 1) / 2].midpoint(sorted[count / 2]),
        }
    }

    /// Half the distance from the lowest to the highest, as a part of the median.
    pub fn spread(&self) -> Option<f64> {
        match self.sorted()[..] {
            [lowest, .., highest] => Some((highest - lowest) / 2.0 / self.median()),
            _ => None,
        }
    }

    /// Each round's figure over `other`'s of the same round, which saw the same mood of the machine.
    pub fn over(&self, other: &Self) -> Self {
        let rounds = self.0.iter().zip(&other.0);
        Self(rounds.map(|(own, other)| own / other).collect())
    }

    fn sorted(&self) -> Vec<f64> {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Ours,
    /// The target is a ratio to the best of these.
    Peer,
    /// Shown for scale only.
    Reference,
}

/// Something that does a row's work once for each call of `round`, and gives its rate.
pub struct Contender<'a> {
    pub name: &'static str,
    pub role: Role,
    pub rates: Samples,
    round: Box<dyn FnMut() -> Result<f64> + 'a>,
}

impl<'a> Contender<'a> {
    pub fn new(name: &'static str, role: Role, round: impl FnMut() -> Result<f64> + 'a) -> Self {
        Self {
            name,
            role,
            rates: Samples::default(),
            round: Box::new(round),
        }
    }

    pub fn ours(round: impl FnMut() -> Result<f64> + 'a) -> Self {
        Self::new("bucketlog", Role::Ours, round)
    }
}

/// Runs the contenders in turn, with another going first in each round, so that all see the same
/// moods of the machine.
pub fn race<'a>(bench: &Bench, mut field: Vec<Contender<'a>>) -> Result<Vec<Contender<'a>>> {
    field.retain(|contender| contender.role == Role::Ours || !bench.arguments.alone);
    let count = field.len();
    for round in 0..bench.rounds {
        for turn in 0..count {
            let contender = &mut field[(round + turn) % count];
            settle(bench)?;
            let rate = (contender.round)().context(contender.name)?;
            eprintln!("  {:<16} {rate:>12.0}/s", contender.name);
            contender.rates.add(rate);
        }
    }
    Ok(field)
}

/// Takes turns between two sizes of the same work. Each round gives `N` figures.
pub fn alternate<S, const N: usize>(
    bench: &Bench,
    sizes: &[S; 2],
    mut round: impl FnMut(&S) -> Result<[f64; N]>,
) -> Result<[[Samples; 2]; N]> {
    let mut figures = std::array::from_fn(|_| <[Samples; 2]>::default());
    for turn in 0..bench.rounds {
        for size in [turn % 2, 1 - turn % 2] {
            settle(bench)?;
            for (samples, value) in figures.iter_mut().zip(round(&sizes[size])?) {
                samples[size].add(value);
            }
        }
    }
    Ok(figures)
}

/// Writes out what the one before left dirty, so that the next does not pay for it.
fn settle(bench: &Bench) -> Result<()> {
    Ok(rustix::fs::syncfs(std::fs::File::open(
        &bench.arguments.scratch,
    )?)?)
}

/// How many seconds `work` takes.
pub fn seconds(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    work()?;
    Ok(start.elapsed().as_secs_f64())
}

/// Runs `work` on `count` threads, each with its number, and gives all the results.
pub fn on_threads<R: Send>(count: u64, work: impl Fn(u64) -> Result<R> + Sync) -> Result<Vec<R>> {
    let work = &work;
    thread::scope(|scope| {
        let threads = Vec::from_iter((0..count).map(|number| scope.spawn(move || work(number))));
        let joined = threads.into_iter().map(|thread| thread.join());
        joined
            .map(|result| result.unwrap_or_else(|panic| resume_unwind(panic)))
            .collect()
    })
}

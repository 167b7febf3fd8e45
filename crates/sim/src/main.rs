//! Runs seeds and searches, and prints what they find.
#![expect(
    clippy::disallowed_methods,
    reason = "only the runner reads a clock, to say how long it took"
)]

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use clap::builder::PossibleValuesParser;
use clap::{Parser, Subcommand, ValueEnum};
use millwright_sim::search::{self, SEARCH_SPACES, SearchSpace};
use millwright_sim::{Counters, Flaw, Violation, seed};

/// Seeds that are named for each sort of failure. The first of all is also shrunk and traced.
const LISTED: usize = 6;
/// Seeds within which a flaw must show.
const FLAW_SEEDS: u64 = 5000;

/// Runs millwright's planners against a model of a cluster, with faults
#[derive(Parser)]
#[command(
    name = "millwright-sim",
    after_help = "Example:\n  millwright-sim seeds 1000"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Make the planners wrong on purpose, in this way
    #[arg(long, global = true)]
    flaw: Option<Flaw>,
}

#[derive(Subcommand)]
enum Command {
    /// Run so many seeds, and count what happened in them
    Seeds {
        count: u64,
        /// The first seed
        #[arg(long, default_value_t = 0)]
        from: u64,
        /// Threads to run them on; the result does not depend on it
        #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
        jobs: u16,
    },
    /// Print the trace of one seed, shrunk if it fails
    Replay {
        seed: u64,
        /// Do not shrink it
        #[arg(long)]
        whole: bool,
    },
    /// Search small worlds exhaustively: those named, or all
    Search {
        #[arg(value_parser = PossibleValuesParser::new(SEARCH_SPACES.iter().map(|space| space.name)))]
        worlds: Vec<String>,
        /// The most edits on one path, in place of each world's own bound
        #[arg(long)]
        edits: Option<u8>,
        /// The most faults, likewise
        #[arg(long)]
        faults: Option<u8>,
    },
    /// Make the planners wrong in each way, and find the first seed that shows it
    Flaws,
}

fn main() -> ExitCode {
    let Cli { command, flaw } = Cli::parse();
    let passed = match command {
        Command::Seeds { count, from, jobs } => seeds(from, from.saturating_add(count), jobs, flaw),
        Command::Replay { seed, whole } => replay(seed, whole, flaw),
        Command::Search {
            worlds,
            edits,
            faults,
        } => {
            let is_named = |space: &&SearchSpace| {
                worlds.is_empty() || worlds.iter().any(|name| name == space.name)
            };
            let bounded = |space: &SearchSpace| SearchSpace {
                most_edits: edits.unwrap_or(space.most_edits),
                most_faults: faults.unwrap_or(space.most_faults),
                ..*space
            };
            searches(SEARCH_SPACES.iter().filter(is_named).map(bounded), flaw)
        }
        Command::Flaws => flaws(),
    };
    ExitCode::from(u8::from(!passed))
}

fn flag(flaw: Option<Flaw>) -> String {
    let value = flaw.and_then(|flaw| flaw.to_possible_value());
    value
        .map(|value| format!(" --flaw {}", value.get_name()))
        .unwrap_or_default()
}

fn seeds(first: u64, end: u64, jobs: u16, flaw: Option<Flaw>) -> bool {
    let (began, next) = (Instant::now(), AtomicU64::new(first));
    let work = || {
        let (mut counters, mut failures) = (Counters::default(), Vec::new());
        let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for number in numbers.take_while(|seed| (first..end).contains(seed)) {
            let (_, world) = seed::run(number, flaw);
            counters.add(&world.counters);
            failures.extend(world.violation.map(|violation| (number, violation)));
        }
        (counters, failures)
    };
    let (mut counters, mut failures) = (Counters::default(), Vec::<(u64, Violation)>::new());
    std::thread::scope(|scope| {
        for thread in Vec::from_iter((0..jobs).map(|_| scope.spawn(work))) {
            let (more, failed) = thread
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            counters.add(&more);
            failures.extend(failed);
        }
    });
    let (time, mut last) = (began.elapsed(), "");
    for ((group, what), count) in &counters.0 {
        let heading = if std::mem::replace(&mut last, group) == *group {
            ""
        } else {
            group
        };
        println!("{heading:12}{count:>11}  {what}");
    }
    failures.sort_by_key(|failure| failure.0);
    list(&failures);
    println!(
        "{} seeds in {time:.1?}: {} failed",
        end - first,
        failures.len()
    );
    failures
        .first()
        .is_none_or(|failure| replay(failure.0, false, flaw))
}

/// Failures that differ only in their numbers are told together.
fn list(failures: &[(u64, Violation)]) {
    let mut sorts = BTreeMap::<_, Vec<_>>::new();
    for failure in failures {
        let words = failure
            .1
            .how
            .split(' ')
            .filter(|word| word.chars().all(char::is_alphabetic));
        sorts
            .entry(words.take(8).collect::<String>())
            .or_default()
            .push(failure);
    }
    for alike in sorts.values() {
        let seeds = Vec::from_iter(alike.iter().map(|failure| failure.0).take(LISTED));
        println!("{} failed, first {seeds:?}: {}", alike.len(), alike[0].1);
    }
}

fn replay(number: u64, whole: bool, flaw: Option<Flaw>) -> bool {
    let (scenario, world) = seed::run(number, flaw);
    if world.violation.is_none() || whole {
        println!(
            "\nseed {number}, {} moves\n{}",
            scenario.moves.len(),
            scenario.trace()
        );
    } else {
        println!(
            "\n{}{}",
            scenario.report(&format!("replay {number}")),
            flag(flaw)
        );
    }
    world.violation.is_none()
}

fn flaws() -> bool {
    let is_caught = |flaw: &&Flaw| {
        let mut found = (0..FLAW_SEEDS)
            .filter_map(|number| Some((number, seed::run(number, Some(**flaw)).1.violation?)));
        let found = found.find(|failure| failure.1.invariant == flaw.breaks());
        match &found {
            Some((number, it)) => println!("replay {number}{}: {it}", flag(Some(**flaw))),
            None => println!("{flaw:?} is not caught by {FLAW_SEEDS} seeds"),
        }
        found.is_some()
    };
    Flaw::value_variants().iter().filter(is_caught).count() == Flaw::value_variants().len()
}

fn searches(mut spaces: impl Iterator<Item = SearchSpace>, flaw: Option<Flaw>) -> bool {
    println!(
        "world        edits faults    states  transitions  at rest  unfair cycles  depth    time"
    );
    spaces.all(|space| {
        let SearchSpace {
            name,
            most_edits,
            most_faults,
            ..
        } = space;
        let began = Instant::now();
        let result = search::run(&space, flaw);
        match &result {
            Ok(it) => println!(
                "{name:12}{most_edits:>6}{most_faults:>7}{:>10}{:>13}{:>9}{:>15}{:>7}{:>7.0}s",
                it.states,
                it.transitions,
                it.ends,
                it.unfair_cycles,
                it.depth,
                began.elapsed().as_secs_f32()
            ),
            Err(found) => {
                let command = format!("search {name} --edits {most_edits} --faults {most_faults}");
                println!("{name}: {}", found.violation);
                println!("\n{}{}", found.scenario.report(&command), flag(flaw));
            }
        }
        result.is_ok()
    })
}

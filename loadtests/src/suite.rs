//! Chooses the cases of a run, runs them and writes their report.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use clap::Args;

use crate::case::{Case, Experiment};
use crate::pgtally::Pgtally;
use crate::race::{self, Pace};
use crate::report::{self, Report, Targets};
use crate::rig::Rig;
use crate::{capture, experiments, instructions};

#[derive(Args)]
pub struct Options {
    /// Experiments or EXPERIMENT/CASE, as `list` names them [default: all]
    names: Vec<String>,
    /// Runs a few cases, or those named, briefly
    #[arg(long)]
    quick: bool,
    /// Runs this many rounds of each case, however long they take
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: Option<u16>,
    /// Also draws a flame graph of each pgtally, with perf
    #[arg(long)]
    flame: bool,
}

pub fn list() -> Result<()> {
    for Experiment { name, title, cases } in experiments::all() {
        println!("{name}: {title}");
        for case in cases {
            let quick = if case.quick { ", quick" } else { "" };
            println!("  {name}/{}: {} ({} s{quick})", case.name, case.title, case.seconds);
        }
    }
    println!("{}: {}", capture::NAME, capture::TITLE);
    println!("{}: {}", instructions::NAME, instructions::TITLE);
    Ok(())
}

/// A case that fails is reported, and the others still run.
pub fn run(options: &Options, pgtally: Pgtally, mut report: Report) -> Result<()> {
    let experiments = options.choose()?;
    let start = Instant::now();
    let rig = Rig::start(pgtally)?;
    report.section("hardware", "Hardware and software", &report::hardware(&rig)?)?;
    let mut targets = Targets::default();
    for experiment in experiments {
        let (mut text, mut plots) = (String::new(), Vec::new());
        for case in &experiment.cases {
            let name = format!("{}/{}", experiment.name, case.name);
            eprintln!("[{:>4} s] {name}", start.elapsed().as_secs());
            let stem = name.replace('/', "-");
            let flame = report.folder().join(&stem);
            let pace = Pace { flame: options.flame.then_some(&flame), ..options.pace(case) };
            match surviving(|| race::run(&rig, case, &pace)) {
                Ok(results) if results.is_empty() => {}
                Ok(results) => {
                    text += &report::case_table(&name, case, &results);
                    plots.push((stem, report::plot(&case.title, &results)));
                    targets.add_case(&name, case, &results);
                    for fault in results.iter().filter_map(|result| result.fault.as_ref()) {
                        report.fail(format!("{name}: {fault}"));
                    }
                }
                Err(error) => report.fail(format!("{name}: {error:#}")),
            }
        }
        report.section(experiment.name, experiment.title, &text)?;
        plots.iter().try_for_each(|(stem, svg)| report.image(stem, svg))?;
    }
    if options.wants(capture::NAME, false) {
        eprintln!("[{:>4} s] {}", start.elapsed().as_secs(), capture::NAME);
        match surviving(|| capture::run(&rig, &mut targets)) {
            Ok(table) => report.section(capture::NAME, capture::TITLE, &table)?,
            Err(error) => report.fail(format!("{}: {error:#}", capture::NAME)),
        }
    }
    if options.wants(instructions::NAME, false) {
        eprintln!("[{:>4} s] {}", start.elapsed().as_secs(), instructions::NAME);
        match surviving(|| instructions::run(&rig, &mut targets)) {
            Ok(table) => report.section(instructions::NAME, instructions::TITLE, &table)?,
            Err(error) => report.fail(format!("{}: {error:#}", instructions::NAME)),
        }
    }
    report.section("targets", "Targets", &targets.to_string())?;
    eprintln!("[{:>4} s] done", start.elapsed().as_secs());
    report.finish()
}

impl Options {
    fn choose(&self) -> Result<Vec<Experiment>> {
        let mut experiments = experiments::all();
        let mut known = vec![capture::NAME.to_owned(), instructions::NAME.to_owned()];
        for Experiment { name, cases, .. } in &mut experiments {
            known.push(name.to_owned());
            known.extend(cases.iter().map(|case| format!("{name}/{}", case.name)));
            cases.retain(|case| {
                self.wants(name, case.quick)
                    || self.names.contains(&format!("{name}/{}", case.name))
            });
        }
        for name in &self.names {
            ensure!(known.contains(name), "no experiment {name:?}; see `cargo xtask bench list`");
        }
        experiments.retain(|experiment| !experiment.cases.is_empty());
        Ok(experiments)
    }

    fn wants(&self, experiment: &str, in_quick_form: bool) -> bool {
        match self.names.as_slice() {
            [] => in_quick_form || !self.quick,
            names => names.iter().any(|name| name == experiment),
        }
    }

    fn pace(&self, case: &Case) -> Pace<'static> {
        let (slice, share, min_rounds) = if self.quick { (50, 0.3, 3) } else { (100, 1.0, 6) };
        let seconds = if self.rounds.is_some() { 0.0 } else { case.seconds * share };
        Pace {
            slice: Duration::from_millis(slice * case.slice_factor),
            budget: Duration::from_secs_f64(seconds),
            min_rounds: self.rounds.map_or(min_rounds, usize::from),
            flame: None,
        }
    }
}

/// The test kit reports by panicking.
fn surviving<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(anyhow!("panicked, see above")))
}

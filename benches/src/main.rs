//! Times atomdoc, through its public API, beside its peers in the same process.
//!
//! `cargo bench` runs every section, `cargo bench -- sqlite driver` two of them, and
//! `cargo bench -- driver/get` the rows of one whose names hold `get`. The sections that need
//! MongoDB use `ATOMDOC_TEST_URI`, or else start a replica set of `ATOMDOC_TEST_MONGOD`.

#[cfg(feature = "mongodb")]
mod audit;
#[cfg(feature = "mongodb")]
mod backends;
mod compile;
#[cfg(feature = "mongodb")]
mod contention;
#[cfg(feature = "mongodb")]
mod distance;
#[cfg(feature = "mongodb")]
mod driver;
#[cfg(feature = "mongodb")]
mod features;
mod file;
mod memory;
#[cfg(feature = "mongodb")]
mod models;
#[cfg(feature = "mongodb")]
mod order;
#[cfg(feature = "mongodb")]
mod processor;
mod race;
#[cfg(feature = "mongodb")]
mod rules;
mod scaling;
#[cfg(feature = "mongodb")]
mod search;
#[cfg(feature = "mongodb")]
mod server;
mod sqlite;
#[cfg(feature = "mongodb")]
mod stream;
mod user;

use std::{
    env,
    process::{Command, ExitCode},
};

use race::Bench;

type Section = (&'static str, fn(&Bench) -> Result<()>);
type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const SECTIONS: &[Section] = &[
    ("memory", memory::run),
    ("file", file::run),
    ("sqlite", sqlite::run),
    ("scaling", scaling::run),
    #[cfg(feature = "mongodb")]
    ("driver", driver::run),
    #[cfg(feature = "mongodb")]
    ("contention", contention::run),
    #[cfg(feature = "mongodb")]
    ("distance", distance::run),
    #[cfg(feature = "mongodb")]
    ("processor", processor::run),
    #[cfg(feature = "mongodb")]
    ("features", features::run),
    #[cfg(feature = "mongodb")]
    ("models", models::run),
    #[cfg(feature = "mongodb")]
    ("search", search::run),
    #[cfg(feature = "mongodb")]
    ("rules", rules::run),
    #[cfg(feature = "mongodb")]
    ("audit", audit::run),
    #[cfg(feature = "mongodb")]
    ("stream", stream::run),
    ("compile", compile::run),
];

fn main() -> Result<ExitCode> {
    let arguments = Vec::from_iter(env::args().skip(1).filter(|it| !it.starts_with('-')));
    let chosen = Vec::from_iter(arguments.iter().map(|it| it.split_once('/').unwrap_or((it, ""))));
    let names = Vec::from_iter(SECTIONS.iter().map(|(name, _)| *name));
    if let Some((unknown, _)) = chosen.iter().find(|(section, _)| !names.contains(section)) {
        eprintln!("there is no section `{unknown}`; choose from {}", names.join(", "));
        return Ok(ExitCode::FAILURE);
    }
    let mut status = ExitCode::SUCCESS;
    for (name, run) in SECTIONS {
        let rows = chosen.iter().filter(|(section, _)| section == name).map(|(_, row)| *row);
        let rows = if chosen.is_empty() { vec![""] } else { rows.collect() };
        if rows.is_empty() {
            continue;
        }
        // A process for each section, so that none measures memory that another has freed.
        if chosen.is_empty() || chosen.iter().any(|(section, _)| section != name) {
            let arguments = rows.iter().map(|row| format!("{name}/{row}"));
            if !Command::new(env::current_exe()?).args(arguments).status()?.success() {
                status = ExitCode::FAILURE;
            }
            continue;
        }
        println!("\n## {name}");
        if let Err(error) = run(&Bench::new(rows)?) {
            eprintln!("`{name}` did not finish: {error}");
            status = ExitCode::FAILURE;
        }
    }
    Ok(status)
}

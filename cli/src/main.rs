//! The `atomdoc` command. Each subcommand is a module with its `Arguments` and its `run`.

mod pull;
mod serve;

use std::process::ExitCode;

use clap::{Parser, error::ContextValue};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Tools for developing with atomdoc.
#[derive(Parser)]
#[command(name = "atomdoc", version)]
enum Command {
    Pull(pull::Arguments),
    Serve(serve::Arguments),
}

#[tokio::main]
async fn main() -> ExitCode {
    let outcome = match Command::try_parse().unwrap_or_else(|error| without_urls(error).exit()) {
        Command::Pull(arguments) => pull::run(arguments).await,
        Command::Serve(arguments) => serve::run(arguments).await,
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

/// Hides URLs in clap's errors, which quote a misplaced argument. A URL may have a password.
fn without_urls(mut error: clap::Error) -> clap::Error {
    let quoting = error.context().filter(|(_, value)| value.to_string().contains("://"));
    for kind in Vec::from_iter(quoting.map(|(kind, _)| kind)) {
        error.insert(kind, ContextValue::String("<URL>".into()));
    }
    error
}

#[test]
fn a_misplaced_url_is_not_repeated() {
    let url = "mongodb://ada:secret@localhost/shop";
    for arguments in [&["atomdoc", url][..], &["atomdoc", "pull", "--sample", url]] {
        let error = Command::try_parse_from(arguments).err().map(without_urls).unwrap().to_string();
        assert!(error.contains("<URL>") && !error.contains("secret"), "{error}");
    }
}

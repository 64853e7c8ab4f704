//! The `atomdoc` command. Each subcommand is a module with its `Arguments` and its `run`.

mod pull;
mod serve;

use std::process::ExitCode;

use clap::Parser;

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
    let outcome = match Command::parse() {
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

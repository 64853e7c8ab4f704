//! `atomdoc serve`.

use std::io::{self, Write};

use atomdoc::prelude::*;

use crate::Result;

/// Opens a memory or file database to MongoDB's drivers and tools
///
/// It prints the mongodb:// URL to connect to, and runs until it is interrupted. There is no
/// authentication, so it listens on loopback only.
#[derive(clap::Args)]
pub struct Arguments {
    /// The database: memory:// or file://PATH
    url: String,
    /// The port to listen on [default: a free one]
    #[arg(long)]
    port: Option<u16>,
}

pub async fn run(Arguments { url, port }: Arguments) -> Result<()> {
    // `serve` would refuse it too, but only after a wait for the server.
    if url.trim().starts_with("mongodb") {
        return Err("only `memory://` and `file://` can be served; this is a server already".into());
    }
    let db = atomdoc::connect(&url).await?;
    let server = db.serve().port(port.unwrap_or(0)).await?;
    let interruption = interruption()?;
    writeln!(io::stdout(), "{}", server.url())?;
    interruption.await;
    drop(server);
    db.close().await;
    Ok(())
}

/// Installs the handlers at once, so that a signal right after the URL is printed is caught.
#[cfg(unix)]
fn interruption() -> io::Result<impl Future> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn interruption() -> io::Result<impl Future> {
    Ok(tokio::signal::ctrl_c())
}

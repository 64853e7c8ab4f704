//! The memory that a stream from MongoDB holds, as it goes on.

use atomdoc::prelude::*;

use crate::{
    Result,
    race::{Bench, resident_bytes, row},
    server::Server,
    user,
};

const DOCUMENTS: i64 = 1_000_000;

pub fn run(bench: &Bench) -> Result<()> {
    let server = Server::find(bench)?;
    bench.runtime.block_on(async {
        let users = user::load(&server.atomdoc().await?, DOCUMENTS).await?;
        let before = resident_bytes()?;
        let (mut stream, mut read, mut peak) =
            (users.find(Filter::all()).stream().await?, 0, before);
        while stream.try_next().await?.is_some() {
            read += 1;
            if read % 1_000 == 0 {
                peak = peak.max(resident_bytes()?);
            }
            if read % (DOCUMENTS / 4) == 0 {
                let growth = format!("{} MB", (peak - before) / 1_000_000);
                row(&format!("peak growth after {read} documents"), &[&growth]);
            }
        }
        Ok(())
    })
}

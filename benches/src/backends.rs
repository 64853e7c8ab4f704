//! The same calls in memory, through the wire protocol to memory, and on a server.

use std::time::Duration;

use atomdoc::{Model, prelude::*, serve::Serve};

use crate::{
    Result,
    race::{Bench, Work, leak, race, row},
    server::Server,
};

pub type Calls = Vec<(&'static str, Work)>;

/// `calls` fills a database for one of the sizes. The speeds are against the server.
pub fn on_each<S: Copy>(
    bench: &Bench,
    sizes: &[(&str, S)],
    calls: impl AsyncFn(&Database, S) -> Result<Calls>,
) -> Result<()> {
    let server = Server::find(bench)?;
    for &(name, size) in sizes.iter().filter(|it| bench.wants(it.0)) {
        let (all, _served) = bench.runtime.block_on(async {
            let served = atomdoc::connect("memory://").await?.serve().await?;
            let wire = atomdoc::connect(served.url()).await?;
            Result::Ok((
                [atomdoc::connect("memory://").await?, wire, server.atomdoc().await?],
                served,
            ))
        })?;
        let [memory, wire, mongod] =
            all.each_ref().map(|db| bench.runtime.block_on(calls(db, size)));
        row(name, &[&"memory", &"wire", &"mongod", &"memory speed", &"wire speed"]);
        for (((name, memory), (_, wire)), (_, mongod)) in
            memory?.into_iter().zip(wire?).zip(mongod?)
        {
            let works = [memory, wire, mongod];
            let [memory, wire, mongod] =
                race(3, |at, _| bench.sustain(works[at], 1, Duration::from_millis(30)))?;
            let [own, served] =
                [&memory, &wire].map(|it| format!("{:.2}x", it.speed_over(&mongod)));
            row(&format!("  {name}"), &[&memory, &wire, &mongod, &own, &served]);
        }
        for db in all {
            bench.runtime.block_on(db.drop_database())?;
        }
    }
    Ok(())
}

pub async fn filled<D: Model<Handle = Repository<D>>>(
    db: &Database,
    count: i64,
    make: impl Fn(i64) -> D,
) -> Result<&'static Repository<D>> {
    let repository = db.repository::<D>().await?;
    repository.insert_many((0..count).map(make)).await?;
    Ok(leak(repository))
}

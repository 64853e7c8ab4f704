//! An audit of a million documents, beside streaming them.

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use atomdoc::{bson::doc, prelude::*};

use crate::{
    Result,
    backends::filled,
    order::Order,
    race::{Bench, leak, race, resident_bytes, row, versus, work},
    server::Server,
};

static SAMPLES: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

pub fn run(bench: &Bench) -> Result<()> {
    let server = Server::find(bench)?;
    let memory = atomdoc::connect("memory://");
    let both =
        bench.runtime.block_on(async { Result::Ok([server.atomdoc().await?, memory.await?]) })?;
    row("1,000,000 documents", &[&"audit", &"stream", &"speed"]);
    for (name, db) in ["on MongoDB", "in memory"].into_iter().zip(both) {
        let orders = bench.runtime.block_on(filled(&db, 1_000_000, Order::numbered))?;
        let (db, before) = (leak(db), resident_bytes()?);
        let note_peak = |_: &_| {
            // Asking the system takes as long as checking several thousand documents.
            if SAMPLES.fetch_add(1, Relaxed).is_multiple_of(499) {
                PEAK.fetch_max(resident_bytes().unwrap_or(0), Relaxed);
            }
        };
        let works = [
            work!(|_| db.audit::<Order>().progress(note_peak).await?),
            work!(|_| {
                let mut stream = orders.find(Filter::all()).stream().await?;
                while stream.try_next().await?.is_some() {}
            }),
        ];
        let time = |name: &str| {
            let [audit, stream] = race(3, |at, _| bench.sustain(works[at], 1, Duration::ZERO))?;
            versus(name, &audit, &stream);
            Result::Ok(())
        };
        time(name)?;
        let growth = PEAK.swap(0, Relaxed).saturating_sub(before) / 1_000_000;
        row("  peak growth of an audit", &[&format!("{growth} MB")]);
        let version = orders.raw().update_many(doc! {}, doc! { "$set": { "__v": 0 } });
        bench.runtime.block_on(version.into_future())?;
        time("  with Mongoose's `__v`")?;
    }
    Ok(())
}

//! What a database in memory costs: to hold, to open, to share and to copy.

use std::{hint::black_box, time::Duration};

use atomdoc::{
    bson,
    prelude::*,
    testing::{Explore, TestDb},
};

use crate::{
    Result,
    race::{Bench, leak, race, resident_bytes, row, scatter, timed, versus, work},
    user::{self, User},
};

const ROUNDS: usize = 11;
const ROUND: Duration = Duration::from_millis(100);

pub fn run(bench: &Bench) -> Result<()> {
    let parts: [crate::Section; 5] = [
        ("footprint", footprint),
        ("fresh", fresh),
        ("readers", readers),
        ("fork", fork),
        ("explore", explore),
    ];
    parts.iter().filter(|(name, _)| bench.wants(name)).try_for_each(|(_, part)| part(bench))
}

fn footprint(bench: &Bench) -> Result<()> {
    let before = resident_bytes()?;
    let db = bench.runtime.block_on(atomdoc::connect("memory://"))?;
    bench.runtime.block_on(user::load(&db, 1_000_000))?;
    let megabytes = (resident_bytes()? - before) / 1_000_000;
    let bytes = bson::serialize_to_vec(&User::numbered(0))?.len();
    row(&format!("footprint, 1,000,000 of {bytes} bytes"), &[&format!("{megabytes} MB")]);
    Ok(())
}

fn fresh(bench: &Bench) -> Result<()> {
    let open = work!(|_| atomdoc::connect("memory://").await?.repository::<User>().await?);
    let [times] = race(ROUNDS, |_, _| bench.sustain(open, 1, ROUND))?;
    row("fresh database with one repository", &[&times]);
    Ok(())
}

/// If readers do not block each other, two of them on two cores finish twice as much.
fn readers(bench: &Bench) -> Result<()> {
    const DOCUMENTS: i64 = 100_000;
    let db = bench.runtime.block_on(atomdoc::connect("memory://"))?;
    let users = leak(bench.runtime.block_on(user::load(&db, DOCUMENTS))?);
    let get = work!(|n| users.get(User::by_id(scatter(n, DOCUMENTS))).required().await?);
    row("", &[&"2 tasks", &"1 task", &"speed"]);
    for (name, read) in [("get", get), ("scan", work!(|_| users.count(User::AGE.eq(30)).await?))] {
        let [two, one] = race(ROUNDS, |contender, _| bench.sustain(read, 2 - contender, ROUND))?;
        versus(&format!("readers: {name}"), &two, &one);
    }
    Ok(())
}

fn fork(bench: &Bench) -> Result<()> {
    let mut works = Vec::new();
    for documents in [1_000, 1_000_000] {
        let original = leak(TestDb::new());
        bench.runtime.block_on(user::load(original, documents))?;
        original.take_log();
        works.push(work!(|n| {
            let users = original.fork().repository::<User>().await?;
            let login = User::update().inc(User::LOGINS, 1);
            users.update_one(User::by_id(scatter(n, documents)), login).await?.require_match()?
        }));
    }
    let [small, large] = race(ROUNDS, |contender, _| bench.sustain(works[contender], 1, ROUND))?;
    row("", &[&"1,000", &"1,000,000"]);
    row("fork, open and update", &[&small, &large]);
    Ok(())
}

fn explore(_: &Bench) -> Result<()> {
    const RUNS: i64 = 500;
    let racing_logins = async |db: TestDb| {
        let users = user::load(&db, 10).await?;
        let login = || users.update_one(User::by_id(1), User::update().inc(User::LOGINS, 1));
        black_box(futures_util::future::try_join_all((0..4).map(|_| login().into_future())).await?);
        Ok(())
    };
    let [times] = race(ROUNDS, |_, _| {
        timed(RUNS, || {
            Explore::new().runs(RUNS as u64).run(racing_logins);
            Ok(())
        })
    })?;
    row("explore, a run of 4 racing updates", &[&times]);
    Ok(())
}

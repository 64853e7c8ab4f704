//! What a database in a file costs: to open again, and to write to.

use std::{fs, time::Duration};

use tempfile::TempDir;

use crate::{
    Result,
    race::{Bench, leak, race, row, timed, work},
    user::{self, User},
};

const ROUNDS: usize = 5;
const ROUND: Duration = Duration::from_millis(300);

pub fn run(bench: &Bench) -> Result<()> {
    let parts: [crate::Section; 2] = [("reopen", reopen), ("insert", insert)];
    parts.iter().filter(|(name, _)| bench.wants(name)).try_for_each(|(_, part)| part(bench))
}

fn reopen(bench: &Bench) -> Result<()> {
    const DOCUMENTS: i64 = 1_000_000;
    let folder = TempDir::new()?;
    let paths = ["closed", "crashed"].map(|name| folder.path().join(name));
    let urls = paths.each_ref().map(|path| format!("file://{}", path.display()));
    let db = bench.runtime.block_on(atomdoc::connect(&urls[0]))?;
    bench.runtime.block_on(user::load(&db, DOCUMENTS))?;
    fs::copy(&paths[0], &paths[1])?;
    drop(db);
    let [closed, crashed] = race(ROUNDS, |contender, _| {
        // Freeing the documents is no part of opening.
        let mut opened = None;
        timed(1, || {
            bench.runtime.block_on(async {
                let db = atomdoc::connect(&urls[contender]).await?;
                let users = opened.insert(db.repository::<User>().await?);
                users.get(User::by_id(DOCUMENTS - 1)).required().await?;
                Ok(())
            })
        })
    })?;
    let megabytes = fs::metadata(&paths[0])?.len() / 1_000_000;
    row("", &[&"closed", &"crashed"]);
    row(&format!("reopen 1,000,000 in {megabytes} MB"), &[&closed, &crashed]);
    Ok(())
}

/// Inserts that wait together share a sync, so each of many takes less time.
fn insert(bench: &Bench) -> Result<()> {
    let folder = TempDir::new()?;
    row("", &[&"1 task", &"64 tasks"]);
    for sync in [true, false] {
        let url = format!("file://{}/{sync}?sync={sync}", folder.path().display());
        let db = bench.runtime.block_on(atomdoc::connect(&url))?;
        let users = leak(bench.runtime.block_on(user::load(&db, 0))?);
        let insert = work!(|n| users.insert_one(&User::numbered(n)).await?);
        let [one, many] = race(ROUNDS, |it, _| bench.sustain(insert, [1, 64][it], ROUND))?;
        row(&format!("insert, sync={sync}"), &[&one, &many]);
        bench.runtime.block_on(db.close());
    }
    Ok(())
}

//! Reads over a link with 5 ms of delay, beside the plain driver with a connection for each task.

use std::time::Duration;

use atomdoc::{bson::doc, mongodb::driver::Collection, prelude::*};
use futures_util::TryStreamExt;

use crate::{
    Result,
    race::{Bench, leak, race, row, scatter, versus, work},
    server::Server,
    user::{self, User},
};

const DOCUMENTS: i64 = 1_000;

pub fn run(bench: &Bench) -> Result<()> {
    let server = Server::find(bench)?.behind(Duration::from_millis(5))?;
    let (ours, theirs) = bench.runtime.block_on(async {
        let database = server.database(Some(64)).await?;
        user::load(&atomdoc::from_driver(database.clone()), DOCUMENTS).await?;
        let theirs: Collection<User> = database.collection(User::COLLECTION);
        Result::Ok((leak(user::load(&server.atomdoc().await?, DOCUMENTS).await?), leak(theirs)))
    })?;
    let id = |number| scatter(number, DOCUMENTS);
    let get = [
        work!(|n| ours.get(User::by_id(id(n))).required().await?),
        work!(|n| theirs.find_one(doc! { "_id": id(n) }).await?.ok_or("no user")?),
    ];
    let find = [
        work!(|n| ours.find(User::ID.gte(id(n))).limit(5).await?),
        work!(|n| {
            let later = theirs.find(doc! { "_id": { "$gte": id(n) } }).limit(5);
            later.await?.try_collect::<Vec<_>>().await?
        }),
    ];
    row("time for each call", &[&"atomdoc", &"driver", &"speed"]);
    for (name, works) in [("get", get), ("find", find)].into_iter().filter(|it| bench.wants(it.0)) {
        for tasks in [16, 64] {
            let round = |at: usize, _| bench.sustain(works[at], tasks, Duration::from_millis(200));
            let [ours, theirs] = race(9, round)?;
            versus(&format!("{name}, {tasks} tasks"), &ours, &theirs);
        }
    }
    Ok(())
}

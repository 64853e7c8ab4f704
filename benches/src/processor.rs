//! The client's processor time for 10,000 nested documents, beside the plain driver's.

use atomdoc::{bson::doc, mongodb::driver::Collection, prelude::*};
use cpu_time::ProcessTime;
use futures_util::TryStreamExt;

use crate::{
    Result,
    order::Order,
    race::{Bench, Work, leak, race, row, versus, work},
    server::Server,
};

const DOCUMENTS: i64 = 10_000;

pub fn run(bench: &Bench) -> Result<()> {
    let server = Server::find(bench)?;
    let (ours, theirs) = bench.runtime.block_on(async {
        let theirs: Collection<Order> = server.database(None).await?.collection(Order::COLLECTION);
        Result::Ok((leak(server.atomdoc().await?.repository::<Order>().await?), leak(theirs)))
    })?;
    let orders = leak(Vec::from_iter((0..DOCUMENTS).map(Order::numbered)));
    let clear = [
        work!(|_| ours.delete_many(Filter::all()).await?),
        work!(|_| theirs.delete_many(doc! {}).await?),
    ];
    let insert =
        [work!(|_| ours.insert_many(orders).await?), work!(|_| theirs.insert_many(orders).await?)];
    let find = [
        work!(|_| ours.find(Filter::all()).await?),
        work!(|_| theirs.find(doc! {}).await?.try_collect::<Vec<_>>().await?),
    ];
    let time = |work: Work| {
        let start = ProcessTime::now();
        bench.runtime.block_on(bench.runtime.spawn(work(0)))??;
        Ok(start.elapsed().as_secs_f64())
    };
    row("processor time", &[&"atomdoc", &"driver", &"speed"]);
    let [ours, theirs] = race(15, |at, _| time(clear[at]).and_then(|_| time(insert[at])))?;
    versus("insert_many", &ours, &theirs);
    let [ours, theirs] = race(15, |at, _| time(find[at]))?;
    versus("find", &ours, &theirs);
    Ok(())
}

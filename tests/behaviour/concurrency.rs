//! 64 tasks at once, on a multi-thread runtime.

use std::collections::BTreeSet;

use atomdoc::{Result, prelude::*};

use crate::support::in_parallel;

const TASKS: usize = 64;

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "tallies")]
struct Tally {
    #[serde(rename = "_id")]
    id: ObjectId,
    #[document(unique)]
    name: Option<String>,
    #[document(auto_increment)]
    number: i64,
    #[document(inc)]
    count: u32,
    #[serde(default)]
    seen_by: Vec<usize>,
    #[document(version)]
    version: i64,
}

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "visits")]
struct Visit {
    #[serde(rename = "_id")]
    id: ObjectId,
    #[document(unique)]
    page: Option<String>,
    #[document(inc)]
    count: u32,
}

async fn tally(db: &Database, count: u32) -> Result<Repository<Tally>> {
    let tallies = db.repository::<Tally>().await?;
    tallies.create(NewTally { name: Some("a".into()), count, seen_by: Vec::new() }).await?;
    Ok(tallies)
}

#[atomdoc::test]
async fn upserts_on_one_key_give_one_document_and_an_exact_count(db: Database) -> Result<()> {
    let (visits, tallies) = (db.repository::<Visit>().await?, db.repository::<Tally>().await?);
    for key in ["a", "b", "c", "d", "e"] {
        let direct = in_parallel(TASKS, |_| {
            visits.upsert(Visit::by_page(key), Visit::update().inc(Visit::COUNT, 1)).into_future()
        });
        let numbered = in_parallel(TASKS, |_| {
            tallies.upsert(Tally::by_name(key), Tally::update().inc(Tally::COUNT, 1)).into_future()
        });
        for racers in [direct.await, numbered.await] {
            let racers = racers.into_iter().collect::<Result<Vec<_>>>()?;
            assert_eq!(racers.iter().filter(|done| done.inserted()).count(), 1);
        }
    }
    assert_eq!(
        (visits.count(Filter::all()).await?, visits.distinct(Visit::COUNT, Filter::all()).await?),
        (5, vec![64])
    );
    assert_eq!(
        (tallies.count(Filter::all()).await?, tallies.distinct(Tally::COUNT, Filter::all()).await?),
        (5, vec![64])
    );
    Ok(())
}

#[atomdoc::test]
async fn stock_is_never_oversold(db: Database) -> Result<()> {
    let stock = tally(&db, 100).await?;
    let sales = in_parallel(TASKS, |_| {
        stock.update_one(Tally::by_name("a"), Tally::update().dec(Tally::COUNT, 3)).into_future()
    });
    let refusals: Vec<_> =
        sales.await.into_iter().filter_map(|sale| sale.err().map(|error| error.kind())).collect();
    assert_eq!(refusals, [ErrorKind::PreconditionFailed; TASKS - 33]);
    assert_eq!(stock.get(Tally::by_name("a")).required().await?.count, 1);
    Ok(())
}

#[atomdoc::test]
async fn each_queued_job_is_taken_once(db: Database) -> Result<()> {
    let jobs = db.repository::<Tally>().await?;
    let job = || NewTally { name: None, count: 0, seen_by: Vec::new() };
    (0..500).fold(jobs.bulk(), |bulk, _| bulk.create(job())).await?;
    let workers = in_parallel(TASKS, |_| {
        let jobs = jobs.clone();
        async move {
            let mut taken = Vec::new();
            while let Some(job) =
                jobs.find_one_and_delete(Filter::all()).sort(Tally::NUMBER.asc()).await.unwrap()
            {
                taken.push(job.number);
            }
            taken
        }
    });
    let mut taken = workers.await.concat();
    taken.sort_unstable();
    assert_eq!(taken, Vec::from_iter(1..=500));
    Ok(())
}

#[atomdoc::test]
async fn modify_loses_no_update(db: Database) -> Result<()> {
    let tallies = tally(&db, 0).await?;
    let editors = in_parallel(TASKS, |task| {
        tallies.modify(Tally::by_name("a"), move |tally| tally.seen_by.push(task)).into_future()
    });
    editors.await.into_iter().try_for_each(|edited| edited.map(drop))?;
    let tally = tallies.get(Tally::by_name("a")).required().await?;
    assert_eq!(
        (tally.version, tally.seen_by.len(), BTreeSet::from_iter(tally.seen_by)),
        (65, TASKS, (0..TASKS).collect())
    );
    Ok(())
}

#[tokio::test]
async fn in_memory_a_race_shows_even_under_join_on_one_thread() -> Result<()> {
    let tallies = tally(&atomdoc::connect("memory://").await?, 0).await?;
    let read_then_write = async |task| {
        let mut seen_by = tallies.get(Tally::by_name("a")).required().await?.seen_by;
        seen_by.push(task);
        tallies.update_one(Tally::by_name("a"), Tally::update().set(Tally::SEEN_BY, seen_by)).await
    };
    tokio::try_join!(read_then_write(1), read_then_write(2))?;
    assert_eq!(tallies.get(Tally::by_name("a")).required().await?.seen_by.len(), 1);
    Ok(())
}

/// Runs itself twice more, as processes that draw from the database that it names to them.
#[cfg(feature = "mongodb")]
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server"]
async fn two_processes_draw_distinct_numbers() -> Result<()> {
    use std::process::{Command, Stdio};

    use atomdoc::Driver;

    const SHARED: &str = "ATOMDOC_TEST_SHARED_DATABASE";
    let own = atomdoc::testing::server_database().await?;
    if let Ok(name) = std::env::var(SHARED) {
        let counter =
            atomdoc::from_driver(own.driver().unwrap().client().database(&name)).counter("n");
        let draws = in_parallel(TASKS, |task| {
            let counter = counter.clone();
            async move {
                let mut drawn = String::new();
                for _ in (task..5_000).step_by(TASKS) {
                    drawn += &format!("\ndrew {}\n", counter.next().await.unwrap());
                }
                drawn
            }
        });
        print!("{}", draws.await.concat());
        return Ok(());
    }
    let arguments =
        ["--exact", "concurrency::two_processes_draw_distinct_numbers", "--ignored", "--nocapture"];
    let start = |_| {
        Command::new(std::env::current_exe()?)
            .args(arguments)
            .env(SHARED, own.name())
            .stdout(Stdio::piped())
            .spawn()
    };
    let outputs = [1, 2]
        .map(start)
        .map(|child| child.and_then(std::process::Child::wait_with_output).unwrap());
    own.drop_database().await?;
    let printed = outputs.map(|output| String::from_utf8(output.stdout).unwrap()).concat();
    let mut drawn: Vec<i64> =
        printed.lines().filter_map(|line| line.strip_prefix("drew ")?.parse().ok()).collect();
    drawn.sort_unstable();
    assert_eq!(drawn, Vec::from_iter(1..=10_000));
    Ok(())
}

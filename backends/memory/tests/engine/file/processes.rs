//! Each test runs itself again as the other process, with the file's URL in [`CHILD`].

use std::{
    env,
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use bson::rawdoc;

use super::{Place, open};
use crate::support::Db;

const CHILD: &str = "ATOMDOC_TEST_CHILD";

fn child(place: &Place, setup: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", &format!("{setup} exec \"$@\""), "sh"]).arg(env::current_exe().unwrap());
    command.args(["--exact", thread::current().name().unwrap(), "--nocapture"]);
    command.env(CHILD, place.url()).stdout(Stdio::piped());
    command
}

const WRITERS: [&str; 3] = ["a", "b", "c"];

fn halves(db: &Db, writer: &'static str) -> [Db; 2] {
    let db = db.on(writer);
    [Db { memory: db.memory.database("other"), ..db.clone() }, db]
}

/// How far the writer has counted, which both halves of its transactions must agree on.
async fn count(db: &Db, writer: &'static str) -> i32 {
    let [left, right] = halves(db, writer);
    let (left, right) = (left.ints("_id").await, right.ints("_id").await);
    assert!(left == right && left.len() <= 1, "half applied: {left:?} and {right:?}");
    left.first().copied().unwrap_or(0)
}

async fn count_for_ever(db: &Db, writer: &'static str) {
    for next in count(db, writer).await + 1.. {
        let transaction = db.begin().await;
        for half in halves(&transaction, writer) {
            half.delete(rawdoc! {}).await.unwrap();
            let text = "x".repeat(fastrand::usize(..10_000));
            half.insert(rawdoc! { "_id": next, "text": text }).await.unwrap();
        }
        transaction.commit().await.unwrap();
        println!("stored {writer} {next}");
    }
}

#[tokio::test]
async fn a_killed_writer_loses_nothing_and_leaves_nothing_half_applied() {
    if let Ok(url) = env::var(CHILD) {
        let db = open(&url).await;
        println!("\nopened");
        futures_util::future::join_all(WRITERS.map(|writer| count_for_ever(&db, writer))).await;
    }
    // Some kills fall in the creation of a file, and most in a recovery or a commit.
    for _ in 0..10 {
        let (place, mut known) = (Place::new(), [0; WRITERS.len()]);
        for round in 0..20 {
            let mut process = child(&place, "").spawn().unwrap();
            let mut lines =
                BufReader::new(process.stdout.take().unwrap()).lines().map_while(Result::ok);
            assert!(lines.any(|line| line == "opened"));
            let commits = if round % 2 == 0 { 0 } else { fastrand::usize(1..8) };
            let early = Vec::from_iter(lines.by_ref().take(commits));
            thread::sleep(Duration::from_micros(fastrand::u64(..15_000)));
            let second = atomdoc_memory::Memory::open(&place.url()).await;
            process.kill().unwrap();
            assert_eq!(process.wait().unwrap().code(), None, "the writer failed by itself");
            assert!(second.unwrap_err().to_string().contains("`atomdoc serve`"));

            let (lines, db) = (Vec::from_iter(early.into_iter().chain(lines)), place.open().await);
            for (writer, known) in WRITERS.into_iter().zip(&mut known) {
                let prefix = format!("stored {writer} ");
                let told = lines.iter().filter_map(|it| it.strip_prefix(&prefix)?.parse().ok());
                let told = told.max().unwrap_or(*known);
                *known = count(&db, writer).await;
                assert!((told..=told + 1).contains(known), "{told} acknowledged, {known} found");
            }
        }
        assert!(known.iter().sum::<i32>() >= 10);
    }
}

#[tokio::test]
async fn a_write_past_the_systems_size_limit_fails_and_the_next_one_works() {
    if let Ok(url) = env::var(CHILD) {
        let db = open(&url).await;
        for id in 0..3 {
            let error = db.insert(rawdoc! { "text": "x".repeat(4 << 20) }).await.unwrap_err();
            assert_eq!(error.code(), Some(14031), "{error}");
            db.insert(rawdoc! { "_id": id }).await.unwrap();
        }
        return assert_eq!(db.ints("_id").await, [0, 1, 2]);
    }
    let place = Place::new();
    assert!(child(&place, "trap '' XFSZ; ulimit -f 2048;").output().unwrap().status.success());
    assert_eq!(place.open().await.ints("_id").await, [0, 1, 2]);
}

//! The memory backend beside in-memory SQLite: JSONB, prepared statements, serde both ways.
//!
//! atomdoc's calls run in a spawned task, as a handler's do.

use std::hint::black_box;

use atomdoc::{Model, prelude::*};
use rusqlite::{Connection, Row};

use crate::{
    Result,
    race::{Bench, leak, race, row, scatter, timed, versus},
    user::{self, User, email},
};

const DOCUMENTS: i64 = 100_000;
const CALLS: i64 = 10_000;
const ROUNDS: usize = 29;

const TABLE: &str = "
    PRAGMA locking_mode = EXCLUSIVE;
    CREATE TABLE docs (id INTEGER PRIMARY KEY, doc BLOB NOT NULL);";
const EMAIL_INDEX: &str = "CREATE UNIQUE INDEX email ON docs (jsonb_extract(doc, '$.email'))";
const INSERT: &str = "INSERT INTO docs VALUES (?1, jsonb(?2))";
const GET: &str = "SELECT json(doc) FROM docs WHERE id = ?1";
const LOG_IN: &str =
    "UPDATE docs SET doc = jsonb_set(doc, '$.logins', jsonb_extract(doc, '$.logins') + 1)";
const COUNT: &str = "SELECT count(*) FROM docs WHERE jsonb_extract(doc, '$.age') = ?1";

#[derive(PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "tallies")]
struct Tally {
    #[serde(rename = "_id")]
    id: i64,
    #[document(inc)]
    logins: i64,
}

/// The three calls on one model, which has an `id` and `logins`.
macro_rules! by_id {
    ($bench:ident, $model:ident, $new:expr, $index:expr) => {{
        insert($bench, $new, $index)?;
        let ours = leak($bench.runtime.block_on(memory(DOCUMENTS, $new))?);
        let theirs = sqlite(DOCUMENTS, $new, $index)?;
        let mut get = theirs.prepare(GET)?;
        compare(
            $bench,
            ("get by id", CALLS, any_id),
            move |id| async move { Ok(ours.get($model::by_id(*id)).required().await?) },
            |id| get.query_row([id], decode)?,
        )?;
        let mut update = theirs.prepare(&format!("{LOG_IN} WHERE id = ?1 RETURNING json(doc)"))?;
        compare(
            $bench,
            ("update by id, returning", CALLS, any_id),
            move |id| async move {
                let login = $model::update().inc($model::LOGINS, 1);
                Ok(ours.find_one_and_update($model::by_id(*id), login).await?.ok_or("missing")?)
            },
            |id| update.query_row([id], decode)?,
        )?;
        drop((get, update));
        (ours, theirs)
    }};
}

fn any_id(number: i64) -> i64 {
    scatter(number, DOCUMENTS)
}

pub fn run(bench: &Bench) -> Result<()> {
    row("100,000 documents of two fields", &[&"atomdoc", &"SQLite", &"speed"]);
    by_id!(bench, Tally, |id| Tally { id, logins: 0 }, "");
    row("100,000 documents of seven fields", &[]);
    let (users, sqlite) = by_id!(bench, User, User::numbered, EMAIL_INDEX);
    let by_email = "WHERE jsonb_extract(doc, '$.email') = ?1 RETURNING json(doc)";
    let mut update = sqlite.prepare(&format!("{LOG_IN} {by_email}"))?;
    compare(
        bench,
        ("update by unique key, returning", CALLS, |number| email(any_id(number))),
        move |email| async move {
            let login = User::update().inc(User::LOGINS, 1);
            Ok(users.find_one_and_update(User::by_email(email), login).await?.ok_or("no user")?)
        },
        |email| update.query_row([email], decode)?,
    )?;
    let mut count = sqlite.prepare(COUNT)?;
    compare(
        bench,
        ("count by an unindexed field", 3, |number| user::age(any_id(number))),
        move |age| async move { Ok(users.count(User::AGE.eq(age)).await? as i64) },
        |age| Ok(count.query_row([age], |row| row.get(0))?),
    )
}

/// The seconds that each call takes in a spawned task.
fn spawned<I: Sync, F: Future<Output = Result<T>> + Send, T>(
    bench: &Bench,
    inputs: &'static [I],
    call: impl Fn(&'static I) -> F + Send + 'static,
) -> Result<f64> {
    let calls = async move {
        for input in inputs {
            black_box(call(input).await?);
        }
        Ok(())
    };
    timed(inputs.len() as i64, || bench.runtime.block_on(bench.runtime.spawn(calls))?)
}

/// Both get the same inputs, and must give the same answers.
fn compare<I: Sync + 'static, F: Future<Output = Result<T>> + Send, T: PartialEq>(
    bench: &Bench,
    (name, calls, input): (&str, i64, impl Fn(i64) -> I),
    ours: impl Fn(&'static I) -> F + Copy + Send + 'static,
    mut theirs: impl FnMut(&I) -> Result<T>,
) -> Result<()> {
    if !bench.wants(name) {
        return Ok(());
    }
    let inputs =
        |round: i64| &*Vec::from_iter((0..calls).map(|it| input(round * calls + it))).leak();
    let [our_times, their_times] = race(ROUNDS, |contender, round| {
        let inputs = inputs(round as i64);
        match contender {
            0 => spawned(bench, inputs, ours),
            _ => timed(calls, || {
                inputs.iter().try_for_each(|it| theirs(it).map(black_box).map(drop))
            }),
        }
    })?;
    for input in inputs(0) {
        if bench.runtime.block_on(ours(input))? != theirs(input)? {
            return Err(format!("the answers to `{name}` differ").into());
        }
    }
    versus(&format!("  {name}"), &our_times, &their_times);
    Ok(())
}

/// Fills both from empty to their full size, a tenth in each round, and then starts again.
fn insert<D: Model<Handle = Repository<D>> + Sync>(
    bench: &Bench,
    new: fn(i64) -> D,
    index: &str,
) -> Result<()> {
    if !bench.wants("insert") {
        return Ok(());
    }
    let all = &*Vec::from_iter((0..DOCUMENTS).map(new)).leak();
    let empty = || bench.runtime.block_on(memory(0, new));
    let (mut repository, mut connection) = (empty()?, sqlite(0, new, index)?);
    let [ours, theirs] = race(ROUNDS, |contender, round| {
        let first = round as i64 * CALLS % DOCUMENTS;
        let tenth = &all[first as usize..][..CALLS as usize];
        match (contender, first) {
            (0, 0) => repository = empty()?,
            (_, 0) => connection = sqlite(0, new, index)?,
            _ => {}
        }
        if contender == 1 {
            return timed(CALLS, || store(&connection, (first..).zip(tenth)));
        }
        let repository = repository.clone();
        spawned(bench, tenth, move |document| {
            let insert = repository.insert_one(document).into_future();
            async move { Ok(insert.await?) }
        })
    })?;
    versus("  insert", &ours, &theirs);
    Ok(())
}

async fn memory<D: Model<Handle = Repository<D>>>(
    count: i64,
    new: fn(i64) -> D,
) -> Result<Repository<D>> {
    let repository = atomdoc::connect("memory://").await?.repository::<D>().await?;
    repository.insert_many((0..count).map(new)).await?;
    Ok(repository)
}

fn sqlite<D: Model>(count: i64, new: fn(i64) -> D, index: &str) -> Result<Connection> {
    let connection = Connection::open_in_memory()?;
    connection.execute_batch(&[TABLE, index].concat())?;
    store(&connection, (0..count).map(|id| (id, new(id))))?;
    Ok(connection)
}

fn store(connection: &Connection, rows: impl Iterator<Item = (i64, impl Serialize)>) -> Result<()> {
    let mut insert = connection.prepare_cached(INSERT)?;
    for (id, document) in rows {
        insert.execute((id, serde_json::to_string(&document)?))?;
    }
    Ok(())
}

fn decode<D: Model>(row: &Row<'_>) -> rusqlite::Result<Result<D>> {
    Ok(serde_json::from_str(row.get_ref(0)?.as_str()?).map_err(Into::into))
}

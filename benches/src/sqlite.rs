//! The memory backend beside in-memory SQLite: JSONB, prepared statements, serde both ways.

use std::hint::black_box;

use atomdoc::prelude::*;
use rusqlite::{Connection, Row};

use crate::{
    Result,
    race::{Bench, race, row, scatter, timed, versus},
    user::{self, User, email},
};

const DOCUMENTS: i64 = 100_000;
const CALLS: i64 = 10_000;
const ROUNDS: usize = 29;

const SCHEMA: &str = "
    PRAGMA locking_mode = EXCLUSIVE;
    CREATE TABLE users (id INTEGER PRIMARY KEY, doc BLOB NOT NULL);
    CREATE UNIQUE INDEX email ON users (jsonb_extract(doc, '$.email'));";
const INSERT: &str = "INSERT INTO users VALUES (?1, jsonb(?2))";
const GET: &str = "SELECT json(doc) FROM users WHERE id = ?1";
const UPDATE: &str = "
    UPDATE users SET doc = jsonb_set(doc, '$.logins', jsonb_extract(doc, '$.logins') + 1)
    WHERE jsonb_extract(doc, '$.email') = ?1 RETURNING json(doc)";
const COUNT: &str = "SELECT count(*) FROM users WHERE jsonb_extract(doc, '$.age') = ?1";

pub fn run(bench: &Bench) -> Result<()> {
    row("100,000 documents", &[&"atomdoc", &"SQLite", &"speed"]);
    if bench.wants("insert") {
        insert(bench)?;
    }
    let users = &bench.runtime.block_on(memory(DOCUMENTS))?;
    let sqlite = &sqlite(DOCUMENTS)?;
    let (mut get, mut update) = (sqlite.prepare(GET)?, sqlite.prepare(UPDATE)?);
    let mut count = sqlite.prepare(COUNT)?;
    let any_id = |number| scatter(number, DOCUMENTS);
    compare(
        bench,
        ("get by id", CALLS, any_id),
        async |id| Ok(users.get(User::by_id(*id)).required().await?),
        |id| get.query_row([id], decode)?,
    )?;
    compare(
        bench,
        ("update by unique key, returning", CALLS, |number| email(any_id(number))),
        async |email| {
            let login = User::update().inc(User::LOGINS, 1);
            Ok(users.find_one_and_update(User::by_email(email), login).await?.ok_or("no user")?)
        },
        |email| update.query_row([email], decode)?,
    )?;
    compare(
        bench,
        ("count by an unindexed field", 3, |number| user::age(any_id(number))),
        async |age| Ok(users.count(User::AGE.eq(age)).await? as i64),
        |age| Ok(count.query_row([age], |row| row.get(0))?),
    )
}

/// Both get the same inputs, and must give the same answers.
fn compare<I, T: PartialEq>(
    bench: &Bench,
    (name, calls, input): (&str, i64, impl Fn(i64) -> I),
    ours: impl AsyncFn(&I) -> Result<T>,
    mut theirs: impl FnMut(&I) -> Result<T>,
) -> Result<()> {
    if !bench.wants(name) {
        return Ok(());
    }
    let [our_times, their_times] = race(ROUNDS, |contender, round| {
        let inputs = Vec::from_iter((0..calls).map(|call| input(round as i64 * calls + call)));
        timed(calls, || match contender {
            0 => bench.runtime.block_on(async {
                for input in &inputs {
                    black_box(ours(input).await?);
                }
                Ok(())
            }),
            _ => inputs.iter().try_for_each(|input| theirs(input).map(black_box).map(drop)),
        })
    })?;
    for input in (0..calls).map(input) {
        if bench.runtime.block_on(ours(&input))? != theirs(&input)? {
            return Err(format!("the answers to `{name}` differ").into());
        }
    }
    versus(name, &our_times, &their_times);
    Ok(())
}

/// Fills both from empty to their full size, a tenth in each round, and then starts again.
fn insert(bench: &Bench) -> Result<()> {
    let (mut users, mut connection) = (bench.runtime.block_on(memory(0))?, sqlite(0)?);
    let [ours, theirs] = race(ROUNDS, |contender, round| {
        let first = round as i64 * CALLS % DOCUMENTS;
        let new = Vec::from_iter((first..first + CALLS).map(User::numbered));
        match (contender, first) {
            (0, 0) => users = bench.runtime.block_on(memory(0))?,
            (_, 0) => connection = sqlite(0)?,
            _ => {}
        }
        timed(CALLS, || match contender {
            0 => bench.runtime.block_on(async {
                for user in &new {
                    users.insert_one(user).await?;
                }
                Ok(())
            }),
            _ => store(&connection, &new),
        })
    })?;
    versus("insert", &ours, &theirs);
    Ok(())
}

async fn memory(count: i64) -> Result<Repository<User>> {
    Ok(user::load(&atomdoc::connect("memory://").await?, count).await?)
}

fn sqlite(count: i64) -> Result<Connection> {
    let connection = Connection::open_in_memory()?;
    connection.execute_batch(SCHEMA)?;
    store(&connection, &Vec::from_iter((0..count).map(User::numbered)))?;
    Ok(connection)
}

fn store(connection: &Connection, users: &[User]) -> Result<()> {
    let mut insert = connection.prepare_cached(INSERT)?;
    for user in users {
        insert.execute((user.id, serde_json::to_string(user)?))?;
    }
    Ok(())
}

fn decode(row: &Row<'_>) -> rusqlite::Result<Result<User>> {
    Ok(serde_json::from_str(row.get_ref(0)?.as_str()?).map_err(Into::into))
}

//! The MongoDB backend beside the plain driver's `Collection<T>`.
//!
//! Each side has its own client and its own copy of the data. The driver runs twice, with its
//! default pool and with a connection for each task, and the faster of the two counts. While there
//! are few tasks the two do the same, so the last column, which compares them, shows the noise.

use std::time::Duration;

use atomdoc::{
    bson::{self, doc},
    mongodb::driver::{
        self, Collection,
        options::{ReturnDocument, UpdateOneModel},
    },
    prelude::*,
};
use futures_util::TryStreamExt;

use crate::{
    Result,
    race::{Bench, Times, Work, leak, race, row, scatter, work},
    server::Server,
    user::{self, User, age, email},
};

const DOCUMENTS: i64 = 10_000;
const DEFAULT_POOL: usize = 10;

/// Tasks, rounds, and the milliseconds of a round. Short rounds keep a drift of the machine out of
/// the ratio, but every task should make several calls in one.
const LOADS: [(usize, usize, u64); 3] = [(1, 150, 8), (8, 60, 30), (64, 21, 120)];

/// The same documents, with the age as their tenant.
#[derive(Serialize, Deserialize, Document)]
#[document(collection = "users")]
struct Member {
    #[serde(rename = "_id")]
    id: i64,
    email: String,
    name: String,
    address: String,
    #[document(tenant)]
    age: i32,
    active: bool,
    logins: i64,
}

pub fn run(bench: &Bench) -> Result<()> {
    let server = Server::find(bench)?;
    let load = |pool_size| {
        bench.runtime.block_on(async {
            let database = server.database(pool_size).await?;
            user::load(&atomdoc::from_driver(database.clone()), DOCUMENTS).await?;
            Result::Ok(database)
        })
    };
    let ours = bench.runtime.block_on(async {
        through_atomdoc(leak(user::load(&server.atomdoc().await?, DOCUMENTS).await?)).await
    })?;
    let default_pool = through_driver(leak(load(None)?));
    let large_pool = through_driver(leak(load(Some(64))?));
    row("time for each call", &[&"atomdoc", &"driver", &"speed", &"large pool"]);
    for (at, (name, work)) in ours.into_iter().enumerate() {
        assert_eq!(name, default_pool[at].0, "both sides list the same calls");
        let works = [work, default_pool[at].1, large_pool[at].1];
        for (tasks, rounds, millis) in LOADS {
            let name = format!("{name}, {tasks} at a time");
            if !bench.wants(&name) {
                continue;
            }
            let round =
                |at: usize, _| bench.sustain(works[at], tasks, Duration::from_millis(millis));
            let [ours, default, large] = race(rounds, round)?;
            let is_large = tasks > DEFAULT_POOL && large.median() < default.median();
            let theirs = if is_large { &large } else { &default };
            let ratio = |one: &Times, other| format!("{:.2}x", one.speed_over(other));
            row(&name, &[&ours, theirs, &ratio(&ours, theirs), &ratio(&large, &default)]);
        }
    }
    Ok(())
}

fn any_id(number: i64) -> i64 {
    scatter(number, DOCUMENTS)
}

/// Consecutive ids, of which concurrent calls seldom share one.
fn some_ids(number: i64, count: i64) -> std::ops::Range<i64> {
    let first = scatter(number, DOCUMENTS / count) * count;
    first..first + count
}

/// A user that differs from the stored one, so that the write is never skipped.
fn changed(number: i64) -> User {
    User { logins: number, ..User::numbered(any_id(number)) }
}

fn hundred_new(number: i64) -> impl Iterator<Item = User> {
    (0..100).map(move |at| User::numbered(number * 100 + at))
}

/// The calls that add documents come last, so that the others meet equal collections.
async fn through_atomdoc(users: &'static Repository<User>) -> Result<Vec<(&'static str, Work)>> {
    let db = users.database();
    let members = leak(db.repository::<Member>().await?);
    let member = move |id| members.for_tenant(age(id)).get(Member::by_id(id)).required();
    let login = || User::update().inc(User::LOGINS, 1);
    let update =
        work!(|n| users.update_one(User::by_id(any_id(n)), login()).await?.require_match()?);
    let upsert = work!(|n| {
        let User { id, email, name, address, age, active, .. } = User::numbered(any_id(n));
        let login = login()
            .set_on_insert(User::ID, id)
            .set_on_insert(User::NAME, name)
            .set_on_insert(User::ADDRESS, address)
            .set_on_insert(User::AGE, age)
            .set_on_insert(User::ACTIVE, active);
        users.upsert(User::by_email(email), login).await?
    });
    let among = |ids: std::ops::Range<i64>| User::ID.gte(ids.start) & User::ID.lt(ids.end);
    Ok(vec![
        ("get by id", work!(|n| users.get(User::by_id(any_id(n))).required().await?)),
        ("get by key", work!(|n| users.get(User::by_email(email(any_id(n)))).required().await?)),
        ("get in 60 tenants", work!(|n| member(any_id(n)).await?)),
        ("counter", work!(|_| db.counter("orders").next().await?)),
        ("update_one", update),
        ("upsert", upsert),
        (
            "find_one_and_update",
            work!(|n| users.find_one_and_update(User::by_id(any_id(n)), login()).await?),
        ),
        ("replace_one", work!(|n| users.replace_one(User::by_id(any_id(n)), &changed(n)).await?)),
        ("update_many of 10", work!(|n| users.update_many(among(some_ids(n, 10)), login()).await?)),
        (
            "bulk of 10 updates",
            work!(|n| {
                let keys = some_ids(n, 10).map(User::by_id);
                keys.fold(users.bulk(), |bulk, key| bulk.update_one(key, login())).await?
            }),
        ),
        (
            "transaction",
            work!(|n| {
                db.transaction(async move || {
                    for id in some_ids(n, 2) {
                        users.update_one(User::by_id(id), login()).await?;
                    }
                    Ok::<_, atomdoc::Error>(())
                })
                .await?
            }),
        ),
        (
            "find 20, sorted",
            work!(|n| users.find(User::ID.gte(any_id(n))).sort(User::ID.asc()).limit(20).await?),
        ),
        (
            "stream 1,000",
            work!(|n| {
                let mut stream = users.find(among(some_ids(n, 1000))).stream().await?;
                while stream.try_next().await?.is_some() {}
            }),
        ),
        ("count 100", work!(|n| users.count(among(some_ids(n, 100))).await?)),
        ("distinct of 100", work!(|n| users.distinct(User::AGE, among(some_ids(n, 100))).await?)),
        ("delete_one, missing", work!(|n| users.delete_one(User::by_id(n)).await?)),
        ("insert_one", work!(|n| users.insert_one(&User::numbered(n)).await?)),
        ("insert_many of 100", work!(|n| users.insert_many(hundred_new(n)).await?)),
    ])
}

fn through_driver(db: &'static driver::Database) -> Vec<(&'static str, Work)> {
    let users: &Collection<User> = leak(db.collection(User::COLLECTION));
    let counters: &Collection<bson::Document> = leak(db.collection("counters"));
    let by_id = |id: i64| doc! { "_id": id };
    let login = || doc! { "$inc": { "logins": 1_i64 } };
    let update = work!(|n| users.update_one(by_id(any_id(n)), login()).await?);
    let upsert = work!(|n| {
        let User { id, email, name, address, age, active, .. } = User::numbered(any_id(n));
        let mut login = login();
        let new =
            doc! { "_id": id, "name": name, "address": address, "age": age, "active": active };
        login.insert("$setOnInsert", new);
        users.update_one(doc! { "email": email }, login).upsert(true).await?
    });
    let among = |ids: std::ops::Range<i64>| doc! { "_id": { "$gte": ids.start, "$lt": ids.end } };
    vec![
        ("get by id", work!(|n| users.find_one(by_id(any_id(n))).await?.ok_or("no user")?)),
        (
            "get by key",
            work!(|n| users
                .find_one(doc! { "email": email(any_id(n)) })
                .await?
                .ok_or("no user")?),
        ),
        (
            "get in 60 tenants",
            work!(|n| {
                let member = doc! { "age": age(any_id(n)), "_id": any_id(n) };
                users.find_one(member).await?.ok_or("no user")?
            }),
        ),
        (
            "counter",
            work!(|_| {
                let draw = doc! { "$inc": { "sequence_value": 1_i64 } };
                let draw = counters.find_one_and_update(doc! { "_id": "orders" }, draw);
                draw.upsert(true).return_document(ReturnDocument::After).await?
            }),
        ),
        ("update_one", update),
        ("upsert", upsert),
        (
            "find_one_and_update",
            work!(|n| {
                let update = users.find_one_and_update(by_id(any_id(n)), login());
                update.return_document(ReturnDocument::After).await?
            }),
        ),
        ("replace_one", work!(|n| users.replace_one(by_id(any_id(n)), changed(n)).await?)),
        ("update_many of 10", work!(|n| users.update_many(among(some_ids(n, 10)), login()).await?)),
        (
            "bulk of 10 updates",
            work!(|n| {
                let model = || UpdateOneModel::builder().namespace(users.namespace());
                let models =
                    some_ids(n, 10).map(|id| model().filter(by_id(id)).update(login()).build());
                db.client().bulk_write(Vec::from_iter(models)).await?
            }),
        ),
        (
            "transaction",
            work!(|n| {
                let mut session = db.client().start_session().await?;
                let transaction = session.start_transaction().and_run((), move |session, ()| {
                    Box::pin(async move {
                        for id in some_ids(n, 2) {
                            users.update_one(by_id(id), login()).session(&mut *session).await?;
                        }
                        Ok(())
                    })
                });
                transaction.await?
            }),
        ),
        (
            "find 20, sorted",
            work!(|n| {
                let later = users.find(doc! { "_id": { "$gte": any_id(n) } });
                later.sort(doc! { "_id": 1 }).limit(20).await?.try_collect::<Vec<_>>().await?
            }),
        ),
        (
            "stream 1,000",
            work!(|n| {
                let mut cursor = users.find(among(some_ids(n, 1000))).await?;
                while cursor.try_next().await?.is_some() {}
            }),
        ),
        ("count 100", work!(|n| users.count_documents(among(some_ids(n, 100))).await?)),
        ("distinct of 100", work!(|n| users.distinct("age", among(some_ids(n, 100))).await?)),
        ("delete_one, missing", work!(|n| users.delete_one(by_id(n)).await?)),
        ("insert_one", work!(|n| users.insert_one(User::numbered(n)).await?)),
        ("insert_many of 100", work!(|n| users.insert_many(hundred_new(n)).await?)),
    ]
}

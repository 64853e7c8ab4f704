//! Exploring shows what a server can show, and nothing else.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use atomdoc::{
    Raw, Result,
    bson::{self, doc},
    prelude::*,
    testing::{TestDb, explore},
};

use crate::transactions::{Account, add, balances, open_accounts, transfer};

/// Every answer that the test gives under some seed, in order.
fn answers<T: Ord + Send + 'static>(
    test: impl AsyncFn(TestDb) -> Result<T> + Send + Sync + 'static,
) -> Vec<T> {
    let seen = Arc::new(Mutex::new(BTreeSet::new()));
    let record = seen.clone();
    explore(async move |db| {
        let answer = test(db).await?;
        record.lock().unwrap().insert(answer);
        Ok(())
    });
    std::mem::take(&mut *seen.lock().unwrap()).into_iter().collect()
}

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "tags")]
struct Tag {
    #[serde(rename = "_id")]
    id: ObjectId,
    #[document(unique, set_on_insert)]
    name: String,
    #[document(inc)]
    uses: i32,
}

/// For two racing upserts: how many documents, uses and duplicate key errors there can be.
fn racing_upserts(
    has_index: bool,
    filter: bson::Document,
    returns: bool,
) -> Vec<(usize, i32, usize)> {
    answers(async move |db| {
        if has_index {
            db.repository::<Tag>().await?;
        }
        let tags = db.raw("tags");
        let upsert = async || {
            let (filter, update) = (filter.clone(), doc! { "$inc": { "uses": 1 } });
            match returns {
                true => tags.find_one_and_update(filter, update).upsert().await.err(),
                false => tags.update_one(filter, update).upsert().await.err(),
            }
        };
        let errors = <[_; 2]>::from(tokio::join!(upsert(), upsert()));
        let duplicates = errors.iter().flatten().filter(|it| it.kind() == ErrorKind::DuplicateKey);
        let stored = tags.find(doc! {}).await?;
        let uses = stored.iter().map(|tag| tag.get_i32("uses").unwrap()).sum();
        Ok((stored.len(), uses, duplicates.count()))
    })
}

#[test]
fn upserts_without_a_unique_index_can_duplicate() {
    for returns in [false, true] {
        assert_eq!(racing_upserts(false, doc! { "name": "a" }, returns), [(1, 2, 0), (2, 2, 0)]);
    }
}

#[test]
fn upserts_on_exactly_a_unique_key_never_fail() {
    for (filter, returns) in [
        (doc! { "name": "a" }, false),
        (doc! { "$and": [{ "name": { "$in": ["a"] } }] }, true),
        (doc! { "_id": { "$eq": 1 } }, false),
    ] {
        assert_eq!(racing_upserts(true, filter, returns), [(1, 2, 0)]);
    }
}

#[test]
fn upserts_with_a_further_condition_can_meet_a_duplicate_key() {
    for (filter, returns) in [
        (doc! { "name": "a", "kind": 1 }, false),
        (doc! { "name": { "$eq": "a", "$type": "string" } }, true),
    ] {
        assert_eq!(racing_upserts(true, filter, returns), [(1, 1, 1), (1, 2, 0)]);
    }
}

async fn values(things: &Raw) -> Result<Vec<i32>> {
    let by_id = things.find(doc! {}).sort(doc! { "_id": 1 }).await?;
    Ok(by_id.iter().map(|thing| thing.get_i32("n").unwrap()).collect())
}

async fn things(db: &TestDb, values: &[i32]) -> Result<Raw> {
    let things = db.raw("things");
    things.insert_many(values.iter().zip(0..).map(|(n, id)| doc! { "_id": id, "n": n })).await?;
    Ok(things)
}

#[test]
fn a_write_to_many_can_be_seen_half_done_and_changes_each_document_once() {
    let seen = answers(async |db| {
        let things = things(&db, &[0, 9, 0, 0]).await?;
        let update = things.update_many(doc! { "n": { "$lt": 5 } }, doc! { "$inc": { "n": 1 } });
        let (report, seen) = tokio::try_join!(update.into_future(), values(&things))?;
        assert_eq!((report.matched, report.modified), (3, 3));
        assert_eq!(values(&things).await?, [1, 9, 1, 1]);
        Ok(seen)
    });
    assert_eq!(seen, [[0, 9, 0, 0], [1, 9, 0, 0], [1, 9, 1, 0], [1, 9, 1, 1]]);
}

#[test]
fn a_delete_of_many_and_a_batch_can_be_seen_half_done() {
    let seen = answers(async |db| {
        let all = db.raw("things");
        let (_, inserting) = tokio::try_join!(things(&db, &[1, 2]), values(&all))?;
        let (report, deleting) =
            tokio::try_join!(all.delete_many(doc! {}).into_future(), values(&all))?;
        assert_eq!(report.deleted, 2);
        Ok((inserting, deleting))
    });
    let (inserting, deleting): (BTreeSet<_>, BTreeSet<_>) = seen.into_iter().unzip();
    assert_eq!(inserting, [vec![], vec![1], vec![1, 2]].into());
    assert_eq!(deleting, [vec![], vec![2], vec![1, 2]].into());
}

#[test]
fn a_write_to_many_that_fails_half_way_reports_no_counts() {
    let seen = answers(async |db| {
        let things = things(&db, &[1, 1, 1]).await?;
        things.insert_many([doc! { "n": "text" }, doc! { "n": 1 }]).await?;
        let error = things.update_many(doc! {}, doc! { "$inc": { "n": 1 } }).await.unwrap_err();
        Ok((error.code(), error.report().unwrap().modified, things.count(doc! { "n": 2 }).await?))
    });
    assert_eq!(seen, [(Some(14), 0, 3)]);
}

#[test]
fn a_transaction_is_never_seen_half_done() {
    let seen = answers(async |db| {
        let accounts = open_accounts(&db).await?;
        let raise = Account::update().inc(Account::BALANCE, 1).dynamic();
        let all = db.transaction(async || accounts.update_many(Filter::all(), raise.clone()).await);
        Ok(tokio::try_join!(all, balances(&accounts))?.1)
    });
    assert_eq!(seen, [[100; 4], [101; 4]]);
}

#[test]
fn a_write_that_waits_for_a_transaction_is_not_lost() {
    let seen = answers(async |db| {
        let accounts = open_accounts(&db).await?;
        let raise = accounts.update_many(Filter::all(), Account::update().inc(Account::BALANCE, 1));
        tokio::try_join!(transfer(&accounts, 2, 1, 10), raise.into_future(), add(&accounts, 2, 5))?;
        balances(&accounts).await
    });
    assert_eq!(seen, [[101, 111, 96, 101]]);
}

#[test]
fn a_write_can_land_after_its_timeout() {
    let seen = answers(async |db| {
        let things = db.raw("things");
        let write = things.insert_one(doc! { "n": 1 }).timeout(Duration::from_millis(5)).await;
        let at_once = things.count(doc! {}).await?;
        tokio::time::sleep(Duration::from_secs(1)).await;
        assert_eq!(things.count(doc! {}).await?, 1);
        Ok((write.is_err_and(|error| error.kind() == ErrorKind::OutcomeUnknown), at_once))
    });
    assert_eq!(seen, [(false, 1), (true, 0), (true, 1)]);
}

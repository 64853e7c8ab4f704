//! `.once` makes a write safe to repeat.

use std::collections::BTreeMap;

use atomdoc::{
    ONCE_WINDOW, Result, Updated,
    bson::{Bson, doc},
    prelude::*,
    testing::{Fault, Op, explore},
};

use super::{Account, Accounts, balances, open_accounts};
use crate::support::{fails, in_parallel};

async fn charge(accounts: &Accounts, amount: i64, id: impl Serialize) -> Result<Updated> {
    let update = Account::update().dec(Account::BALANCE, amount);
    accounts.update_one(Account::by_id(0), update).once(id).await
}

/// Deposits 1 in an account that may not exist, however many replies are lost.
pub async fn deposit(accounts: &Accounts, account: i32, id: usize) -> Result<()> {
    loop {
        let update = Account::update().inc(Account::BALANCE, 1);
        match accounts.upsert(Account::by_id(account), update).once(id).await {
            Err(error)
                if matches!(error.kind(), ErrorKind::OutcomeUnknown | ErrorKind::Connection) => {}
            outcome => return outcome.map(drop),
        }
    }
}

#[atomdoc::test]
async fn a_repeated_update_is_reported_and_not_applied(db: Database) -> Result<()> {
    let accounts = open_accounts(&db).await?;
    let first = charge(&accounts, 70, "a").await?;
    assert_eq!((first.matched, first.modified, first.already_applied), (1, 1, false));
    // The balance no longer covers it, and yet the answer is that it was applied.
    let repeat = charge(&accounts, 70, "a").await?.require_match()?;
    assert_eq!((repeat.modified, repeat.already_applied), (0, true));
    // A write that was refused does not use its id up.
    fails(charge(&accounts, 70, "b").await, ErrorKind::PreconditionFailed);
    assert!(!charge(&accounts, 5, "b").await?.already_applied);
    let stored = accounts.raw().find_one(doc! { "_id": 0 }).await?;
    assert_eq!(stored, Some(doc! { "_id": 0, "balance": 25_i64, "_atomdoc_once": ["a", "b"] }));

    let update = Account::update().inc(Account::BALANCE, 1);
    let absent = accounts.update_one(Account::by_id(9), update).once("a").await?;
    assert_eq!((absent.matched, absent.already_applied), (0, false));
    Ok(())
}

#[atomdoc::test]
async fn an_id_is_any_value_and_is_only_compared(db: Database) -> Result<()> {
    let accounts = open_accounts(&db).await?;
    let pattern =
        atomdoc::bson::Regex { pattern: ".*".try_into().unwrap(), options: "".try_into().unwrap() };
    let ids: [Bson; 8] = [
        1.into(),
        2.into(),
        vec![1, 2].into(),
        "$balance".into(),
        "".into(),
        pattern.into(),
        doc! { "$ne": 0 }.into(),
        ObjectId::new().into(),
    ];
    for is_repeat in [false, true] {
        for id in &ids {
            assert_eq!(charge(&accounts, 1, id).await?.already_applied, is_repeat, "{id}");
        }
    }
    fails(charge(&accounts, 1, None::<&str>).await, ErrorKind::InvalidInput);
    assert_eq!(balances(&accounts).await?[0], 92);
    Ok(())
}

#[atomdoc::test]
async fn the_collation_of_a_key_does_not_merge_ids(db: Database) -> Result<()> {
    #[derive(Debug, Serialize, Deserialize, Document)]
    #[document(collection = "members", unique(email, collation = Collation::new("en").ignore_case()))]
    struct Member {
        #[serde(rename = "_id")]
        id: ObjectId,
        email: String,
        #[document(inc)]
        points: i64,
    }
    let members = db.repository::<Member>().await?;
    for (email, id, is_repeat) in [("a@x", "aB", false), ("A@x", "Ab", false), ("a@X", "aB", true)]
    {
        let update = Member::update().inc(Member::POINTS, 1);
        let outcome = members.upsert(Member::by_email(email), update).once(id).await?;
        assert_eq!(outcome.already_applied, is_repeat, "{id}");
    }
    assert_eq!(members.get(Member::by_email("a@x")).required().await?.points, 2);
    Ok(())
}

#[atomdoc::test]
async fn an_upsert_records_its_id_when_it_inserts_too(db: Database) -> Result<()> {
    let accounts = db.repository::<Account>().await?;
    let mut seen = Vec::new();
    for id in ["a", "a", "b", "b"] {
        let update = Account::update().inc(Account::BALANCE, 5);
        let outcome = accounts.upsert(Account::by_id(0), update).once(id).await?;
        seen.push((outcome.inserted(), outcome.modified, outcome.already_applied));
    }
    let repeat = (false, false, true);
    assert_eq!(seen, [(true, false, false), repeat, (false, true, false), repeat]);
    assert_eq!(balances(&accounts).await?, [10]);
    Ok(())
}

#[atomdoc::test]
async fn a_bulk_write_passes_over_what_was_applied(db: Database) -> Result<()> {
    let accounts = open_accounts(&db).await?;
    let five = || Account::update().inc(Account::BALANCE, 5);
    let bulk = || {
        let first = accounts.bulk().update_one(Account::by_id(0), five()).once("a");
        first.update_one(Account::by_id(1), five()).upsert(Account::by_id(4), five()).once("a")
    };
    assert!(bulk().await?.already_applied.is_empty());
    assert_eq!(bulk().await?.already_applied, [0, 2]);
    fails(
        accounts.bulk().update_one(Filter::all(), five()).once("b").await,
        ErrorKind::InvalidInput,
    );
    assert_eq!(balances(&accounts).await?, [105, 110, 100, 100, 5]);
    Ok(())
}

#[atomdoc::test]
async fn of_racing_twins_one_is_applied(db: Database) -> Result<()> {
    let accounts = open_accounts(&db).await?;
    let twins = in_parallel(16, |_| {
        let accounts = accounts.clone();
        async move {
            deposit(&accounts, 4, 1).await?;
            charge(&accounts, 100, "a").await
        }
    });
    let outcomes = twins.await.into_iter().collect::<Result<Vec<_>>>()?;
    assert_eq!(outcomes.iter().filter(|outcome| !outcome.already_applied).count(), 1);
    assert_eq!(balances(&accounts).await?, [0, 100, 100, 100, 1]);
    Ok(())
}

#[test]
fn twins_and_lost_replies_apply_each_id_once_in_every_order() {
    explore(async |db| {
        let accounts = db.repository::<Account>().await?;
        db.inject(Fault::lose_reply().only(Op::Write).chance(0.3));
        db.inject(Fault::lose_request().chance(0.1));
        futures_util::future::try_join_all([1, 1, 2, 2].map(|id| deposit(&accounts, 0, id)))
            .await?;
        db.heal();
        let twins = tokio::try_join!(charge(&accounts, 2, "a"), charge(&accounts, 2, "a"))?;
        assert_ne!(twins.0.already_applied, twins.1.already_applied);
        assert_eq!(balances(&accounts).await?, [0]);
        Ok(())
    });
}

#[atomdoc::test]
async fn an_id_is_remembered_after_it_has_left_the_document(db: Database) -> Result<()> {
    let accounts = open_accounts(&db).await?;
    let count = usize::from(ONCE_WINDOW) * 3;
    for round in 0..count / 16 {
        // Each id races its twin, and an id from long ago.
        let ids = |task: usize| if task < 32 { round * 16 + task / 2 } else { round * (task - 32) };
        let deposits = in_parallel(40, |task| {
            let (accounts, id) = (accounts.clone(), ids(task));
            async move { deposit(&accounts, 9, id).await }
        });
        deposits.await.into_iter().collect::<Result<()>>()?;
    }
    assert_eq!(accounts.get(Account::by_id(9)).required().await?.balance, count as i64);
    let stored = accounts.raw().find_one(doc! { "_id": 9 }).required().await?;
    assert_eq!(stored.get_array("_atomdoc_once").unwrap().len(), usize::from(ONCE_WINDOW));
    // Another document has not seen these ids.
    assert!(!charge(&accounts, 0, 0).await?.already_applied);
    Ok(())
}

#[atomdoc::test]
async fn replica_set_remembers_older_ids_in_a_transaction(db: Database) -> Result<()> {
    let accounts = open_accounts(&db).await?;
    let held = Vec::from_iter(0..i32::from(ONCE_WINDOW));
    accounts
        .raw()
        .update_one(doc! { "_id": 0 }, doc! { "$set": { "_atomdoc_once": held } })
        .await?;
    let repeats = db.transaction(async || {
        let mut repeats = Vec::new();
        for id in [300, 301, 0, 300] {
            repeats.push(charge(&accounts, 1, id).await?.already_applied);
        }
        Ok::<_, atomdoc::Error>(repeats)
    });
    assert_eq!(repeats.await?, [false, false, true, true]);
    // The balance does not cover it, and yet the answer is that it was applied.
    assert!(charge(&accounts, 1000, 1).await?.already_applied);
    fails(charge(&accounts, 1000, 302).await, ErrorKind::PreconditionFailed);
    Ok(())
}

#[tokio::test]
async fn a_document_that_is_not_full_takes_one_request() -> Result<()> {
    let db = atomdoc::testing::TestDb::new();
    let accounts = open_accounts(&db).await?;
    db.take_log();
    for id in 0..ONCE_WINDOW {
        charge(&accounts, 0, id).await?;
    }
    assert_eq!(db.log().len(), usize::from(ONCE_WINDOW));
    Ok(())
}

#[atomdoc::test]
async fn replica_set_forgets_an_id_that_is_rolled_back(db: Database) -> Result<()> {
    let accounts = open_accounts(&db).await?;
    let failing = db.transaction(async || {
        charge(&accounts, 60, "a").await?;
        assert!(charge(&accounts, 60, "a").await?.already_applied);
        charge(&accounts, 60, "b").await
    });
    fails(failing.await, ErrorKind::PreconditionFailed);
    assert!(!charge(&accounts, 60, "a").await?.already_applied);
    Ok(())
}

#[atomdoc::test]
async fn ids_survive_a_replacement_and_a_strict_type_does_not_see_them(db: Database) -> Result<()> {
    #[derive(Debug, PartialEq, Serialize, Deserialize, Document)]
    #[document(collection = "notes")]
    #[serde(deny_unknown_fields)]
    struct Note {
        #[serde(rename = "_id")]
        id: i32,
        text: String,
    }
    let (notes, key) = (db.repository::<Note>().await?, || Note::by_id(1));
    let note = |text: &str| Note { id: 1, text: text.into() };
    let edit = || notes.upsert(key(), Note::update().set(Note::TEXT, "edited")).once("a");
    edit().await?;
    assert_eq!(notes.find(Filter::all()).await?, [note("edited")]);
    notes.replace_one(key(), &note("b")).await?;
    assert_eq!(notes.find_one_and_replace(key(), &note("c")).await?, Some(note("c")));
    notes.bulk().replace_or_insert(key(), &note("d")).await?;
    notes.upsert_document(&note("e")).await?;
    assert!(edit().await?.already_applied);
    assert_eq!(notes.find_one_and_delete(key()).await?, Some(note("e")));
    Ok(())
}

#[atomdoc::test]
async fn ids_survive_a_save_and_a_flattened_map_does_not_see_them(db: Database) -> Result<()> {
    #[derive(Debug, Serialize, Deserialize, Document)]
    #[document(collection = "profiles")]
    struct Profile {
        #[serde(rename = "_id")]
        id: i32,
        #[document(version)]
        version: i64,
        name: String,
        #[serde(flatten)]
        extra: BTreeMap<String, String>,
    }
    let (profiles, key) = (db.repository::<Profile>().await?, || Profile::by_id(1));
    profiles.raw().insert_one(doc! { "_id": 1, "version": 1_i64, "name": "", "old": "x" }).await?;
    let rename =
        || profiles.update_one(key(), Profile::update().set(Profile::NAME, "Ada")).once("a");
    rename().await?;
    let mut profile = profiles.get(key()).required().await?;
    assert_eq!(profile.extra, [("old".into(), "x".into())].into());
    profile.extra = [("new".into(), "y".into())].into();
    profiles.save(&mut profile).await?;
    let modified = profiles.modify(key(), |profile| profile.extra.clear()).await?;
    profiles.upsert_document(&modified).await?;
    let version = profiles.get(key()).required().await?.version;
    assert!(rename().await?.already_applied);
    assert_eq!(profiles.get(key()).required().await?.version, version);
    Ok(())
}

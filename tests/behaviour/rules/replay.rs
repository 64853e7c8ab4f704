//! Random verbs on a hooked, soft-deleted model with a tenant. The trail that its hook writes must
//! replay to just what is stored.

use std::collections::BTreeMap;

use atomdoc::{
    Change, Error, Result,
    prelude::*,
    testing::{Explore, Fault},
};
use fastrand::Rng;
use futures_util::future::join_all;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "cards", on_change = audit)]
struct Card {
    #[serde(rename = "_id")]
    id: i32,
    #[document(tenant)]
    org: i32,
    #[document(unique)]
    code: i32,
    #[document(inc)]
    points: i32,
    #[document(version)]
    version: i64,
    #[document(deleted_at)]
    deleted_at: Option<DateTime>,
}

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "trail")]
struct Entry {
    #[serde(rename = "_id")]
    #[document(auto_increment(gapless))]
    number: i64,
    card: i32,
    before: Option<Card>,
    after: Option<Card>,
}

async fn audit(db: &Database, change: &Change<Card>) -> Result<()> {
    let (card, before, after) = match change.clone() {
        Change::Inserted(new) => (new.id, None, Some(new)),
        Change::Updated { before, after } => (after.id, Some(before), Some(after)),
        Change::Deleted(old) => {
            let cards = db.repository::<Card>().await?.all_tenants().with_deleted();
            let marked = cards.get(Card::by_id(old.id)).await?;
            (old.id, Some(old), marked)
        }
    };
    if after.as_ref().is_some_and(|card| card.points % 7 == 6) {
        return Err(Error::new(ErrorKind::InvalidInput, "the hook refuses"));
    }
    db.repository::<Entry>().await?.create(NewEntry { card, before, after }).await.map(drop)
}

/// Gives the documents that the verb has shown.
async fn verb(all: &Tenants<Card>, seed: u64) -> Result<Vec<Card>> {
    let mut dice = Rng::with_seed(seed);
    let (org, id, code, points) = (dice.i32(0..2), dice.i32(0..8), dice.i32(0..5), dice.i32(0..4));
    let cards = all.for_tenant(org);
    let card = Card { id, org, code, points, version: 1, deleted_at: None };
    let key = if dice.bool() { Card::by_id(id).dynamic() } else { Card::by_code(code).dynamic() };
    let (some, add) = (Card::POINTS.gte(points), Card::update().inc(Card::POINTS, points));
    match dice.u8(0..20) {
        0 => _ = cards.insert_one(&card).await?,
        1 => {
            _ = cards
                .insert_many([Card { id: id ^ 1, code: code ^ 1, ..card.clone() }, card])
                .await?
        }
        2 => _ = cards.create(NewCard { id, code, points }).await?,
        3 => _ = cards.upsert(Card::by_id(id), add.set(Card::CODE, code)).await?,
        4 => _ = cards.upsert_document(&card).await?,
        5 => _ = cards.update_one(key, add).once(dice.u8(0..3)).await?,
        6 => _ = cards.update_many(some, add).await?,
        7 => {
            _ = cards.with_deleted().update_many(some, Card::update().dec(Card::POINTS, 1)).await?
        }
        8 => return Ok(vec![cards.modify(key, |it| it.code = code).await?]),
        9 => cards.save(&mut Card { code, ..cards.get(key).required().await? }).await?,
        10 => _ = cards.delete_one(key).await?,
        11 => _ = cards.delete_many(some & Card::CODE.lt(code)).await?,
        12 => return cards.find_one_and_delete(some).await.map(Vec::from_iter),
        13 => _ = cards.restore(key).await?,
        14 => _ = cards.restore(some).await?,
        15 => _ = cards.purge(key).await?,
        16 => {
            _ = cards.bulk().upsert_document(&card).update_many(some, add).delete_one(key).await?
        }
        17 => {
            let both = || async {
                cards.delete_one(key.clone()).await?;
                cards.upsert_document(&card).await
            };
            cards.database().transaction(both).await?;
        }
        18 => return cards.find_one_and_update(some, add).await.map(Vec::from_iter),
        _ => return cards.find(some).await,
    }
    Ok(Vec::new())
}

async fn run_tasks(cards: &Tenants<Card>, seed: u64, verbs: u64) {
    let task = async |task: u64| {
        for turn in 0..verbs {
            match verb(cards, (seed * 3 + task) * verbs + turn).await {
                Ok(shown) => assert!(shown.iter().all(|it| it.deleted_at.is_none()), "{shown:?}"),
                Err(error) => assert!(
                    !matches!(error.kind(), ErrorKind::Server | ErrorKind::Decode),
                    "{error}"
                ),
            }
        }
    };
    join_all((0..3).map(task)).await;
}

/// Gives the length of the trail.
async fn check_replay(db: &Database) -> Result<usize> {
    let trail =
        db.repository::<Entry>().await?.find(Filter::all()).sort(Entry::NUMBER.asc()).await?;
    let mut replayed = BTreeMap::new();
    for entry in &trail {
        assert_ne!(entry.before, entry.after);
        assert_eq!(replayed.remove(&entry.card), entry.before, "{entry:?}");
        replayed.extend(entry.after.clone().map(|card| (card.id, card)));
    }
    let cards = db.repository::<Card>().await?.all_tenants().with_deleted();
    let stored = cards.find(Filter::all()).sort(Card::ID.asc()).await?;
    assert_eq!(Vec::from_iter(replayed.into_values()), stored);
    Ok(trail.len())
}

#[atomdoc::test]
async fn replica_set_the_trail_replays_to_the_stored_documents(db: Database) -> Result<()> {
    db.repository::<Entry>().await?;
    run_tasks(&db.repository::<Card>().await?, 0, 200).await;
    assert!(check_replay(&db).await? > 100);
    Ok(())
}

#[test]
fn the_trail_replays_under_faults_in_any_order() {
    Explore::new().runs(60).run(async |db| {
        db.repository::<Entry>().await?;
        let cards = db.repository::<Card>().await?;
        for fault in
            [Fault::lose_reply(), Fault::lose_request(), Fault::conflict(), Fault::unreachable()]
        {
            db.inject(fault.chance(0.01));
        }
        run_tasks(&cards, db.backend().environment().random() >> 32, 20).await;
        db.heal();
        assert_ne!(check_replay(&db).await?, 0);
        Ok(())
    });
}

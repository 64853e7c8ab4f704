use std::{
    fmt,
    sync::{Arc, Mutex},
};

use atomdoc::{
    Change, Error, Result,
    bson::doc,
    prelude::*,
    testing::{Fault, Op, TestDb},
};

use crate::support::{fails, in_parallel};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "items", on_change = witness)]
struct Item {
    #[serde(rename = "_id")]
    id: i32,
    #[document(unique)]
    name: String,
    #[document(inc)]
    stock: i32,
    #[document(version)]
    version: i64,
}

fn item(id: i32, stock: i32, version: i64) -> Item {
    Item { id, name: id.to_string(), stock, version }
}

fn add(amount: i32) -> Update<Item> {
    Item::update().inc(Item::STOCK, amount).dynamic()
}

fn updated(id: i32, stock: [i32; 2], version: i64) -> Change<Item> {
    Change::Updated { before: item(id, stock[0], version), after: item(id, stock[1], version + 1) }
}

/// Every run of the hook, committed or not.
#[derive(Clone, Default)]
struct Seen(Arc<Mutex<Vec<Change<Item>>>>);

impl Seen {
    fn take(&self) -> Vec<Change<Item>> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

#[derive(Debug, PartialEq)]
struct Unlucky(i32);

impl fmt::Display for Unlucky {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "item {} would have 13 in stock", self.0)
    }
}

impl std::error::Error for Unlucky {}

type AnyError = Box<dyn std::error::Error + Send + Sync>;

async fn witness(db: &Database, change: &Change<Item>) -> Result<(), AnyError> {
    db.context::<Seen>().into_iter().for_each(|seen| seen.0.lock().unwrap().push(change.clone()));
    db.raw("runs").insert_one(doc! {}).await?;
    match change {
        Change::Inserted(new) | Change::Updated { after: new, .. } if new.stock == 13 => {
            Err(Unlucky(new.id).into())
        }
        _ => Ok(()),
    }
}

async fn open(db: &Database) -> Result<(Repository<Item>, Seen)> {
    db.raw("runs").insert_one(doc! { "_id": "makes the collection" }).await?;
    let seen = Seen::default();
    Ok((db.repository::<Item>().await?.with_context(seen.clone()), seen))
}

async fn committed_runs(db: &Database) -> Result<u64> {
    Ok(db.raw("runs").count(doc! {}).await? - 1)
}

#[atomdoc::test]
async fn replica_set_every_verb_gives_the_real_documents(db: Database) -> Result<()> {
    use Change::{Deleted, Inserted};
    let (items, seen) = open(&db).await?;
    items.insert_one(&item(1, 0, 1)).await?;
    items.insert_many([item(2, 0, 1)]).await?;
    items.create(NewItem { id: 3, name: "3".into(), stock: 0 }).await?;
    let upsert = || items.upsert(Item::by_id(4), add(1).set(Item::NAME, "4"));
    assert_eq!(upsert().await?.inserted_id, Some(4));
    assert_eq!(
        seen.take(),
        [item(1, 0, 1), item(2, 0, 1), item(3, 0, 1), item(4, 1, 1)].map(Inserted)
    );

    assert!(upsert().await?.modified);
    assert_eq!(items.update_one(Item::by_name("1"), add(5)).once("a").await?.modified, 1);
    assert!(items.update_one(Item::by_name("1"), add(5)).once("a").await?.already_applied);
    let fullest = items.find_one_and_update(Filter::all(), add(1)).sort(Item::STOCK.desc());
    assert_eq!(fullest.before().await?, Some(item(1, 5, 2)));
    assert_eq!(seen.take(), [updated(4, [1, 2], 1), updated(1, [0, 5], 1), updated(1, [5, 6], 2)]);

    // The documents leave the filter, and are found afterwards all the same.
    assert_eq!(items.update_many(Item::STOCK.eq(0), add(7)).await?.modified, 2);
    assert_eq!(seen.take(), [updated(2, [0, 7], 1), updated(3, [0, 7], 1)]);

    let mut two = items.modify(Item::by_id(2), |it| it.name = "two".into()).await?;
    let renamed = two.clone();
    two.name = "2".into();
    items.save(&mut two).await?;
    items.upsert_document(&item(2, 0, 0)).await?;
    let first = Change::Updated { before: item(2, 7, 2), after: renamed.clone() };
    let second = Change::Updated { before: renamed, after: two };
    assert_eq!(seen.take(), [first, second, updated(2, [7, 7], 4)]);

    let bulk = items.bulk().insert_one(&item(5, 0, 1)).update_one(Item::by_id(5), add(1));
    let bulk = bulk.delete_one(Item::by_id(5)).await?;
    assert_eq!((bulk.inserted.len(), bulk.modified, bulk.deleted), (1, 1, 1));
    assert_eq!(
        seen.take(),
        [Inserted(item(5, 0, 1)), updated(5, [0, 1], 1), Deleted(item(5, 1, 2))]
    );

    assert_eq!(items.find_one_and_delete(Item::by_id(4)).await?, Some(item(4, 2, 2)));
    assert_eq!(items.delete_many(Item::STOCK.eq(7)).await?.deleted, 2);
    assert_eq!(seen.take(), [item(4, 2, 2), item(2, 7, 5), item(3, 7, 2)].map(Deleted));

    items.update_one(Item::by_id(9), add(1)).await?;
    items.raw().delete_many(doc! {}).await?;
    assert_eq!((seen.take(), committed_runs(&db).await?), (Vec::new(), 18));
    Ok(())
}

#[atomdoc::test]
async fn replica_set_an_error_undoes_the_whole_call(db: Database) -> Result<()> {
    let (items, _) = open(&db).await?;
    let stored = [item(1, 11, 1), item(2, 12, 1)];
    items.insert_many(&stored).await?;
    let error = fails(items.update_many(Filter::all(), add(1)).await, ErrorKind::Hook);
    assert_eq!(error.downcast_ref(), Some(&Unlucky(2)));
    assert_eq!(error.to_string(), "the hook of `items`: item 2 would have 13 in stock");

    let twins = items.insert_many([item(3, 0, 1), item(1, 0, 1), item(4, 0, 1)]).unordered();
    let error = fails(twins.await, ErrorKind::DuplicateKey);
    let report = error.report().unwrap();
    assert_eq!((error.is_partial(), report.inserted, report.errors[0].0), (false, 0, 1));

    let swallowed = db.transaction(async || {
        items.update_one(Item::by_id(1), add(1)).await?;
        _ = items.update_one(Item::by_id(2), add(1)).await;
        Ok::<_, Error>(())
    });
    assert_eq!(fails(swallowed.await, ErrorKind::Hook).downcast_ref(), Some(&Unlucky(2)));
    assert_eq!((items.find(Filter::all()).await?, committed_runs(&db).await?), (stored.into(), 2));
    Ok(())
}

#[atomdoc::test]
async fn replica_set_calls_join_the_callers_transaction_and_do_not_mix(db: Database) -> Result<()> {
    let (items, seen) = open(&db).await?;
    items.insert_one(&item(1, 0, 1)).await?;
    seen.take();
    let one = || items.update_one(Item::by_id(1), add(1));
    let body = async || {
        fails(one().only_if(Item::STOCK.lt(0)).await, ErrorKind::PreconditionFailed);
        tokio::try_join!(one(), one()).map(drop)
    };
    db.transaction(body).await?;
    assert_eq!(seen.take(), [updated(1, [0, 1], 1), updated(1, [1, 2], 2)]);

    let refusal = || Error::new(ErrorKind::InvalidInput, "on second thoughts");
    let undone = db.transaction(async || one().await.and(Err::<(), _>(refusal())));
    fails(undone.await, ErrorKind::InvalidInput);
    assert_eq!(committed_runs(&db).await?, 3);
    Ok(())
}

#[atomdoc::test]
async fn replica_set_racing_writes_each_commit_one_run(db: Database) -> Result<()> {
    let (items, _) = open(&db).await?;
    let upsert = |_| items.upsert(Item::by_id(1), add(2).set(Item::NAME, "1")).into_future();
    let outcomes = in_parallel(24, upsert).await.into_iter().collect::<Result<Vec<_>>>()?;
    assert_eq!(outcomes.iter().filter(|it| it.inserted()).count(), 1);
    assert_eq!(items.find(Filter::all()).await?, [item(1, 48, 24)]);
    assert_eq!(committed_runs(&db).await?, 24);
    Ok(())
}

#[tokio::test]
async fn after_a_conflict_the_hook_runs_again() -> Result<()> {
    let db = TestDb::new();
    let (items, seen) = open(&db).await?;
    db.inject(Fault::conflict().only(Op::Commit));
    items.insert_one(&item(1, 0, 1)).await?;
    assert_eq!((seen.take().len(), committed_runs(&db).await?), (2, 1));
    Ok(())
}

#[atomdoc::test]
async fn replica_set_a_call_too_large_for_a_transaction_says_so(db: Database) -> Result<()> {
    let (items, seen) = open(&db).await?;
    let many = || (0..10_001).map(|id| item(id, 0, 1));
    let inserting = fails(items.insert_many(many()).await, ErrorKind::Limit);
    let stored = many().map(|it| atomdoc::bson::serialize_to_document(&it).unwrap());
    items.raw().insert_many(stored).await?;
    let updating = fails(items.update_many(Filter::all(), add(1)).await, ErrorKind::Limit);
    for error in [inserting, updating] {
        assert!(error.to_string().contains("one transaction"), "{error}");
    }
    assert_eq!((items.count(Item::STOCK.eq(0)).await?, seen.take().len()), (10_001, 0));
    Ok(())
}

#[derive(Debug, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "pages", on_change = tidy)]
struct Page {
    #[serde(rename = "_id")]
    id: i32,
    title: String,
    #[document(version)]
    version: i64,
}

/// Trims the title, and makes the page before this one.
async fn tidy(db: &Database, change: &Change<Page>) -> Result<()> {
    let pages = db.repository::<Page>().await?;
    let (Change::Inserted(page) | Change::Updated { after: page, .. }) = change else {
        return Ok(());
    };
    if page.id > 1 {
        return pages.create(NewPage { id: page.id - 1, title: " a ".into() }).await.map(drop);
    }
    let trim = Page::update().set(Page::TITLE, page.title.trim());
    pages.update_one(Page::by_id(page.id), trim).await.map(drop)
}

#[atomdoc::test]
async fn replica_set_hooks_nest_up_to_a_depth(db: Database) -> Result<()> {
    let pages = db.repository::<Page>().await?;
    let create = |id| pages.create(NewPage { id, title: String::new() });
    let error = fails(create(16).await, ErrorKind::Limit);
    assert!(error.to_string().contains("more than 16 deep: pages > pages"), "{error}");
    create(15).await?;
    assert_eq!(pages.count(Filter::all()).await?, 15);
    assert_eq!(pages.get(Page::by_id(1)).required().await?.title, "a");
    Ok(())
}

#[cfg(feature = "mongodb")]
#[tokio::test]
#[ignore = "needs a server"]
async fn own_server_without_transactions_refuses_to_open_the_model() -> Result<()> {
    let cluster = atomdoc_servers::Cluster::start(atomdoc_servers::Topology::Standalone);
    let db = atomdoc::connect(&cluster.url("shop")).await?;
    let error = fails(db.repository::<Item>().await, ErrorKind::Transaction).to_string();
    assert!(
        error.contains("`Item` has an `on_change` hook") && error.contains("replica set"),
        "{error}"
    );
    Ok(())
}

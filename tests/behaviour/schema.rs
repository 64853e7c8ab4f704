use std::time::Duration;

use atomdoc::{
    Result, SchemaChange, SchemaPlan,
    backend::{Index, Operation, Settings},
    bson::{RawDocumentBuf, doc, rawdoc},
    prelude::*,
};

use crate::support::{fails, in_parallel, run};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "stock")]
#[document(invariant(in_stock = Self::AVAILABLE.gte(0), named = Self::NAME.ne("")))]
#[document(invariant(sane_price = Self::PRICE.is_none() | Self::PRICE.gt(0) & Self::PRICE.lt(100)))]
struct Stock {
    #[serde(rename = "_id")]
    id: i32,
    name: String,
    #[document(set, inc)]
    available: i32,
    price: Option<i32>,
}

/// An earlier version of [`Stock`].
#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "stock", invariant(few = Self::AVAILABLE.lt(50), named = Self::NAME.ne("")))]
struct OldStock {
    #[serde(rename = "_id")]
    id: i32,
    name: String,
    available: i32,
}

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "accounts", index(plan, -seen))]
#[document(unique(plan, name = "one_owner", partial = Self::LEVEL.gte(9) & Self::ACTIVE.eq(true)))]
struct Account {
    #[serde(rename = "_id")]
    id: i32,
    #[document(unique(collation = Collation::new("en").ignore_case()))]
    email: String,
    #[document(unique)]
    phone: Option<String>,
    plan: String,
    level: i64,
    active: bool,
    #[document(ttl = "1h")]
    seen: DateTime,
}

fn stock(id: i32) -> Stock {
    Stock { id, name: "kettle".to_owned(), available: 1, price: None }
}

fn account(id: i32, email: &str, level: i64) -> Account {
    let (email, plan) = (email.to_owned(), "free".to_owned());
    Account { id, email, phone: None, plan, level, active: true, seen: DateTime::now() }
}

fn take(count: i32) -> Update<Stock> {
    Stock::update().inc(Stock::AVAILABLE, -count).dynamic()
}

#[track_caller]
fn breaks<T>(result: Result<T>, rule: &str) {
    let error = fails(result, ErrorKind::Invariant);
    assert_eq!(error.rule(), Some(rule));
    assert!(error.to_string().contains(&format!("the invariant `{rule}`")), "{error}");
}

async fn create_indexes(db: &Database, indexes: impl IntoIterator<Item = Index>) -> Result<()> {
    for index in indexes {
        run(db, "accounts", Operation::CreateIndex(index)).await?;
    }
    Ok(())
}

fn index(name: &str, key: RawDocumentBuf) -> Index {
    Index { name: name.to_owned(), key, ..Index::default() }
}

fn unique(name: &str, key: RawDocumentBuf) -> Index {
    Index { unique: true, ..index(name, key) }
}

fn lines(plan: &SchemaPlan) -> Vec<String> {
    plan.changes().iter().map(ToString::to_string).collect()
}

#[atomdoc::test]
async fn every_write_that_breaks_an_invariant_is_refused_by_name(db: Database) -> Result<()> {
    let items = db.repository::<Stock>().await?;
    items.insert_one(&stock(1)).await?;
    let (key, nameless) = (|| Stock::by_id(1), |id| Stock { name: String::new(), ..stock(id) });
    let price = |price: i32| Stock::update().set(Stock::PRICE, price);
    breaks(items.insert_one(&nameless(2)).await, "named");
    breaks(items.insert_many([nameless(2)]).await, "named");
    breaks(items.replace_one(key(), &nameless(1)).await, "named");
    breaks(items.upsert_document(&nameless(2)).await, "named");
    breaks(items.upsert(Stock::by_id(2), take(1).set(Stock::NAME, "new")).await, "in_stock");
    breaks(items.update_one(key(), take(2)).await, "in_stock");
    breaks(items.update_one(key(), take(2)).only_if(Stock::PRICE.is_none()).await, "in_stock");
    breaks(items.update_many(Filter::all(), price(0)).await, "sane_price");
    breaks(items.find_one_and_update(key(), price(100)).await, "sane_price");
    let raw = items.raw();
    breaks(raw.update_one(doc! {}, doc! { "$mul": { "available": -1 } }).await, "in_stock");
    breaks(raw.update_one(doc! {}, vec![doc! { "$set": { "name": "" } }]).await, "named");
    breaks(raw.find_one_and_replace(doc! {}, doc! { "name": "x" }).await, "in_stock");
    let untyped = db.raw("stock").insert_one(doc! { "available": -1 }).await;
    assert_eq!(fails(untyped, ErrorKind::Invariant).code(), Some(121));
    assert_eq!(items.find(Filter::all()).await?, [stock(1)]);

    let bulk = items.bulk().unordered().update_one(key(), take(2)).update_one(key(), price(5));
    let error = fails(bulk.insert_one(&nameless(2)).await, ErrorKind::Invariant);
    let refused = error.report().unwrap().errors.iter().map(|(at, error)| (*at, error.rule()));
    assert_eq!(refused.collect::<Vec<_>>(), [(0, Some("in_stock")), (2, Some("named"))]);
    assert_eq!(items.find(Filter::all()).await?, [Stock { price: Some(5), ..stock(1) }]);
    Ok(())
}

#[atomdoc::test]
async fn racing_writes_each_get_their_own_verdict(db: Database) -> Result<()> {
    let items = db.repository::<Stock>().await?;
    items.insert_one(&Stock { available: 5, ..stock(0) }).await?;
    let results = in_parallel(40, |at| {
        let item = Stock { price: Some(at as i32 % 2), ..stock(at as i32 + 1) };
        let (insert, update) =
            (items.insert_one(&item), items.update_one(Stock::by_id(0), take(1)));
        async move { (insert.await, update.await) }
    });
    let mut taken = 0;
    for (at, (inserted, updated)) in results.await.into_iter().enumerate() {
        if at % 2 == 0 {
            breaks(inserted, "sane_price")
        } else {
            inserted.map(drop)?
        }
        if updated.is_ok() { taken += 1 } else { breaks(updated, "in_stock") }
    }
    assert_eq!(taken, 5);
    Ok(())
}

#[atomdoc::test]
async fn replica_set_transactions_end_at_a_broken_invariant(db: Database) -> Result<()> {
    let items = db.repository::<Stock>().await?;
    let swallowing = db.transaction(async || {
        items.insert_one(&stock(1)).await?;
        breaks(items.update_one(Stock::by_id(1), take(2)).await, "in_stock");
        Ok(())
    });
    breaks(swallowing.await, "in_stock");
    assert_eq!(items.count(Filter::all()).await?, 0);
    Ok(())
}

#[atomdoc::test]
async fn a_collection_without_the_validator_opens_only_after_the_plan(db: Database) -> Result<()> {
    db.raw("stock").insert_one(doc! { "_id": 1, "name": "", "available": 1 }).await?;
    let error = fails(db.repository::<Stock>().await, ErrorKind::Schema);
    assert_eq!(
        error.to_string(),
        "`stock` is not as `Stock` declares it; to add the invariant `in_stock` to the validator, \
         run `db.schema_plan::<Stock>().await?.apply().await?`"
    );
    let plan = db.schema_plan::<Stock>().await?;
    assert_eq!(plan.changes(), ["in_stock", "named", "sane_price"].map(SchemaChange::AddInvariant));
    let error = fails(plan.apply().await, ErrorKind::Schema);
    assert!(error.to_string().contains("break the invariant `named`"));

    db.raw("stock").update_one(doc! {}, doc! { "$set": { "name": "mended" } }).await?;
    assert_eq!(db.schema_plan::<Stock>().await?.apply().await?.changes(), []);
    let items = db.repository::<Stock>().verify_only().await?;
    breaks(items.update_one(Stock::by_id(1), take(2)).await, "in_stock");
    Ok(())
}

#[atomdoc::test]
async fn an_older_version_keeps_its_rules_until_they_are_dropped(db: Database) -> Result<()> {
    let old = db.repository::<OldStock>().await?;
    let item = |name: &str, available| OldStock { id: 1, name: name.to_owned(), available };
    let left = db.schema_plan::<Stock>().await?.apply().await?;
    let dropping = "stock: drop from the validator { \"available\": { \"$lt\": 50 } }\n";
    assert_eq!(left.to_string(), dropping);
    breaks(old.insert_one(&item("x", 50)).await, "few");
    breaks(old.insert_one(&item("", 1)).await, "named");
    let reopened = db.repository::<OldStock>().await?;
    assert_eq!(fails(reopened.insert_one(&item("x", -1)).await, ErrorKind::Invariant).rule(), None);

    assert_eq!(left.apply_and_drop().await?.changes(), []);
    let items = db.repository::<Stock>().await?;
    items.insert_one(&Stock { available: 50, ..stock(1) }).await?;
    breaks(items.update_one(Stock::by_id(1), take(51)).await, "in_stock");
    Ok(())
}

#[atomdoc::test]
async fn another_tools_validator_is_kept(db: Database) -> Result<()> {
    let validator = Some(rawdoc! { "$jsonSchema": { "required": ["price"] } });
    run(&db, "stock", Operation::CreateCollection(Settings { validator, ..Settings::default() }))
        .await?;
    assert_eq!(db.schema_plan::<Stock>().await?.apply_and_drop().await?.changes(), []);
    let items = db.repository::<Stock>().await?;
    let priceless = items.raw().insert_one(doc! { "name": "x", "available": 1 }).await;
    assert_eq!(fails(priceless, ErrorKind::Invariant).rule(), None);
    breaks(items.insert_one(&Stock { available: -1, ..stock(1) }).await, "in_stock");
    Ok(())
}

#[cfg(feature = "mongodb")]
#[test]
#[ignore = "needs a server"]
fn a_validator_that_only_warns_is_neither_trusted_nor_dropped_unasked() {
    atomdoc::testing::on_server(async |db| -> Result<()> {
        use atomdoc::Driver;
        let validator = doc! { "available": { "$gte": 0 } };
        let create = doc! { "create": "stock", "validator": validator, "validationAction": "warn" };
        db.driver().unwrap().run_command(create).await.unwrap();
        fails(db.repository::<Stock>().await, ErrorKind::Schema);
        let error = fails(db.schema_plan::<Stock>().await?.apply().await, ErrorKind::Schema);
        assert!(error.to_string().contains("not strictly enforced"));
        assert_eq!(db.schema_plan::<Stock>().await?.apply_and_drop().await?.changes(), []);
        let items = db.repository::<Stock>().await?;
        breaks(items.insert_one(&Stock { available: -1, ..stock(1) }).await, "in_stock");
        Ok(())
    });
}

#[atomdoc::test]
async fn opening_creates_indexes_that_work(db: Database) -> Result<()> {
    let planned = ["email_1", "phone_1", "plan_1_seen_-1", "one_owner", "seen_1"];
    let planned = planned.map(|name| format!("create the index `{name}`"));
    assert_eq!(lines(&db.schema_plan::<Account>().await?)[1..], planned);
    fails(db.repository::<Account>().verify_only().await, ErrorKind::Schema);
    assert_eq!(db.schema_plan::<Account>().await?.changes()[0], SchemaChange::CreateCollection);

    let accounts = db.repository::<Account>().await?;
    db.repository::<Account>().verify_only().await?;
    assert_eq!(db.schema_plan::<Account>().await?.changes(), []);
    accounts.insert_many([account(1, "a", 9), account(2, "b", 1), account(3, "c", 1)]).await?;
    for (duplicate, index) in [(account(4, "A", 1), "email_1"), (account(4, "d", 10), "one_owner")]
    {
        let error = fails(accounts.insert_one(&duplicate).await, ErrorKind::DuplicateKey);
        assert_eq!(error.index(), Some(index));
    }
    let stored = run(&db, "accounts", Operation::Describe).await?.into_description()?.unwrap();
    let lifetimes = stored.indexes.iter().filter_map(|index| index.expire_after);
    assert_eq!(lifetimes.collect::<Vec<_>>(), [Duration::from_secs(3600)]);
    Ok(())
}

#[atomdoc::test]
async fn processes_that_open_together_all_succeed(db: Database) -> Result<()> {
    let opened = in_parallel(12, |at| {
        let db = db.clone();
        async move {
            let (accounts, items) =
                (db.repository::<Account>().await?, db.repository::<Stock>().await?);
            breaks(items.insert_one(&Stock { available: -1, ..stock(1) }).await, "in_stock");
            Result::<bool>::Ok(accounts.insert_one(&account(at as i32, "same", 1)).await.is_ok())
        }
    });
    let stored = opened.await.into_iter().collect::<Result<Vec<_>>>()?;
    assert_eq!(stored.iter().filter(|stored| **stored).count(), 1);
    Ok(())
}

#[atomdoc::test]
async fn another_tools_indexes_count_under_any_name_and_spelling(db: Database) -> Result<()> {
    let owner = rawdoc! { "$and": [{ "active": { "$eq": true } }, { "level": { "$gte": 9.0 } }] };
    let (collation, phone) =
        (rawdoc! { "locale": "en", "strength": 2 }, rawdoc! { "phone": { "$type": "string" } });
    let indexes = [
        index("a", rawdoc! { "plan": 1.0, "seen": -1_i64 }),
        Index { partial: Some(owner), ..unique("b", rawdoc! { "plan": 1 }) },
        Index { collation: Some(collation), ..unique("c", rawdoc! { "email": 1 }) },
        Index { partial: Some(phone), ..unique("d", rawdoc! { "phone": 1 }) },
        Index {
            expire_after: Some(Duration::from_secs(3600)),
            ..index("e", rawdoc! { "seen": 1 })
        },
        index("extra", rawdoc! { "level": 1 }),
    ];
    create_indexes(&db, indexes).await?;
    db.repository::<Account>().verify_only().await?;
    db.repository::<Account>().await?;
    let left = db.schema_plan::<Account>().await?.apply().await?;
    assert_eq!(lines(&left), ["drop the index `extra`"]);
    assert_eq!(left.apply_and_drop().await?.changes(), []);
    Ok(())
}

#[atomdoc::test]
async fn an_index_that_does_not_enforce_the_declaration_is_replaced_only_on_request(
    db: Database,
) -> Result<()> {
    let minute = Some(Duration::from_secs(60));
    for wrong in [
        index("email_1", rawdoc! { "email": 1 }),
        unique("email_1", rawdoc! { "email": 1 }),
        Index { sparse: true, ..unique("phone_1", rawdoc! { "phone": 1 }) },
        Index {
            partial: Some(rawdoc! { "level": { "$gte": 9 } }),
            ..unique("one_owner", rawdoc! { "plan": 1 })
        },
        Index { expire_after: minute, ..index("expiry", rawdoc! { "seen": 1 }) },
        index("recent", rawdoc! { "seen": 1 }),
    ] {
        db.raw("accounts").drop_collection().await?;
        create_indexes(&db, [wrong.clone()]).await?;
        let error = fails(db.repository::<Account>().await, ErrorKind::Schema).to_string();
        assert!(error.contains(&format!("drop the index `{}`", wrong.name)), "{error}");
        assert!(error.contains("apply_and_drop"), "{error}");
        let left = db.schema_plan::<Account>().await?.apply().await?;
        assert!(matches!(left.changes(), [SchemaChange::ReplaceIndex { .. }]), "{left}");
        assert_eq!(left.apply_and_drop().await?.changes(), []);
        db.repository::<Account>().verify_only().await?;
    }
    Ok(())
}

#[atomdoc::test]
async fn stored_duplicates_keep_a_type_from_opening(db: Database) -> Result<()> {
    db.raw("accounts").insert_many([doc! { "email": "a" }, doc! { "email": "A" }]).await?;
    let error = fails(db.repository::<Account>().await, ErrorKind::DuplicateKey);
    assert!(error.to_string().starts_with("cannot create the index `email_1` of `accounts`"));
    assert_eq!(db.raw("accounts").count(doc! {}).await?, 2);
    Ok(())
}

#[atomdoc::test]
async fn a_plan_settles_when_indexes_take_each_others_names_or_keys(db: Database) -> Result<()> {
    #[derive(Debug, Serialize, Deserialize, Document)]
    #[document(collection = "rows", index(a, name = "lookup"), unique(-seq, name = "by_seq"))]
    struct Old {
        a: i32,
        seq: i32,
    }
    #[derive(Debug, Serialize, Deserialize, Document)]
    #[document(collection = "rows", index(a, b, name = "lookup"), index(a))]
    #[document(unique(seq, name = "by_seq"))]
    #[allow(clippy::duplicated_attributes, reason = "two indexes have one field")]
    struct New {
        a: i32,
        b: i32,
        seq: i32,
    }
    db.repository::<Old>().await?;
    assert_eq!(db.schema_plan::<New>().await?.apply_and_drop().await?.changes(), []);
    assert_eq!(db.schema_plan::<New>().await?.changes(), []);
    Ok(())
}

#[atomdoc::test]
async fn applying_an_older_plan_keeps_a_clause_that_was_added_since(db: Database) -> Result<()> {
    db.raw("stock").insert_one(doc! { "_id": 1, "name": "tea", "available": 1 }).await?;
    let plan = db.schema_plan::<Stock>().await?;
    db.schema_plan::<OldStock>().await?.apply().await?;
    plan.apply().await?;
    let many = doc! { "_id": 2, "name": "pot", "available": 50 };
    fails(db.raw("stock").insert_one(many).await, ErrorKind::Invariant);
    Ok(())
}

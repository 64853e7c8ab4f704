//! An expression never meets another tenant's documents, where it could fail and quote them.

use atomdoc::{
    Result,
    bson::{Document, doc},
    prelude::*,
    testing::{Explore, explore},
};

use crate::support::fails;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "items")]
struct Item {
    #[serde(rename = "_id")]
    id: i32,
    #[document(tenant)]
    org: String,
    #[document(index)]
    sku: i32,
    text: String,
    price: i64,
    quantity: i64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "products")]
struct Product {
    #[serde(rename = "_id")]
    sku: i32,
}

const OURS: i32 = 1;
const THEIRS: i32 = 2;

/// The other tenant's name differs only in case, and its item fails each expression below.
async fn items(db: &Database) -> Result<Tenants<Item>> {
    let items = db.repository::<Item>().await?;
    for (id, org, text, quantity) in [(THEIRS, "ACME", "secret", 0), (OURS, "acme", "1", 1)] {
        let item = Item { id, org: org.into(), sku: 7, text: text.into(), price: 5, quantity };
        items.for_tenant(org).insert_one(&item).await?;
    }
    Ok(items)
}

fn has_unit_price() -> Filter<Item> {
    (Item::PRICE.expr() / Item::QUANTITY).gt(0_i64)
}

fn is_number(path: &str) -> Document {
    doc! { "$expr": { "$toInt": path } }
}

async fn check_verbs(db: &Database) -> Result<()> {
    let ours = items(db).await?.for_tenant("acme");
    let cheaper = || Item::update().set(Item::PRICE, 4);
    for (filter, count) in [
        (has_unit_price(), 1),
        (Item::ID.eq(THEIRS) & has_unit_price(), 0),
        (Item::SKU.eq(7) & has_unit_price(), 1),
        (Item::SKU.eq(7) & (Item::PRICE.eq(0) | has_unit_price()), 1),
        (Item::SKU.eq(7) & !has_unit_price(), 0),
        (Item::SKU.eq(7) & Filter::raw(doc! { "$or": [is_number("$text"), { "sku": 8 }] }), 1),
        (has_unit_price().collate(Collation::new("en").ignore_case()), 1),
    ] {
        let filter = || filter.clone();
        assert_eq!(ours.find(filter()).await?.len(), count);
        assert_eq!(ours.count(filter()).await?, count as u64);
        assert_eq!(ours.distinct(Item::SKU, filter()).await?.len(), count);
        assert_eq!(ours.find(filter()).page(5, None).await?.items.len(), count);
        assert_eq!(ours.aggregate(filter()).await?.len(), count);
        assert_eq!(ours.update_many(filter(), cheaper()).await?.matched, count as u64);
        assert_eq!(ours.find_one_and_update(filter(), cheaper()).await?.iter().count(), count);
    }
    let guarded = ours.update_one(Item::by_id(THEIRS), cheaper()).only_if(has_unit_price());
    fails(guarded.await, ErrorKind::NotFound);
    assert_eq!(ours.delete_many(Item::ID.eq(THEIRS) & has_unit_price()).await?.deleted, 0);

    let (raw, theirs) = (ours.raw(), || doc! { "_id": THEIRS, "$expr": { "$toInt": "$text" } });
    assert!(raw.find(theirs()).await?.is_empty());
    assert!(raw.distinct("sku", theirs()).await?.is_empty());
    assert_eq!(raw.update_one(theirs(), doc! { "$set": { "sku": 8 } }).await?.matched, 0);
    assert_eq!(raw.find_one_and_delete(theirs()).await?, None);
    Ok(())
}

async fn check_stages(db: &Database) -> Result<()> {
    let ours = items(db).await?.for_tenant("acme");
    for (source, count) in [(Item::SKU.eq(7), 1), (Item::ID.eq(THEIRS), 0), (Filter::all(), 1)] {
        let rows = || ours.aggregate(source.clone());
        assert_eq!(rows().filter(has_unit_price()).await?.len(), count);
        assert_eq!(rows().sort(Item::SKU.asc()).filter(has_unit_price()).await?.len(), count);
        let set = rows().raw_stage::<Item>(doc! { "$set": { "other": 1 } });
        assert_eq!(set.filter(has_unit_price()).await?.len(), count);
    }
    for (before, path) in [
        (doc! { "$sort": { "sku": 1 } }, "$text"),
        (doc! { "$unset": "org" }, "$text"),
        (doc! { "$set": { "org": "other", "renamed": "$text" } }, "$renamed"),
        (doc! { "$project": { "text": 1 } }, "$text"),
        (doc! { "$group": { "_id": "$text" } }, "$_id"),
        (doc! { "$unwind": "$sku" }, "$text"),
        (doc! { "$replaceWith": { "text": "$text" } }, "$text"),
    ] {
        for (source, count) in [(doc! { "sku": 7 }, 1), (doc! { "_id": THEIRS }, 0)] {
            let stages =
                [doc! { "$match": source }, before.clone(), doc! { "$match": is_number(path) }];
            assert_eq!(ours.raw().aggregate(stages).await?.len(), count, "{before}");
        }
    }

    let products = db.repository::<Product>().await?;
    products.insert_one(&Product { sku: 7 }).await?;
    let joined = || products.aggregate(Filter::all()).join(&ours, (Product::SKU, Item::SKU));
    let typed = (right(Item::PRICE).expr() / right(Item::QUANTITY)).gt(0_i64);
    assert_eq!(joined().filter(typed).await?.len(), 1);
    assert_eq!(joined().filter(Filter::raw(is_number("$right.text"))).await?.len(), 1);
    Ok(())
}

#[atomdoc::test]
async fn no_verb_evaluates_another_tenants_document(db: Database) -> Result<()> {
    check_verbs(&db).await
}

#[atomdoc::test]
async fn no_stage_evaluates_another_tenants_document(db: Database) -> Result<()> {
    check_stages(&db).await
}

#[test]
fn nor_does_one_in_the_least_favourable_order() {
    Explore::new().runs(2).run(async |db| Ok(check_verbs(&db).await?));
    Explore::new().runs(2).run(async |db| Ok(check_stages(&db).await?));
}

#[test]
fn exploring_evaluates_an_expression_before_the_conditions_beside_it() {
    explore(async |db| {
        let all = items(&db).await?.all_tenants();
        for beside in [Item::ORG.eq("acme"), Item::SKU.eq(7) & Item::QUANTITY.ne(0)] {
            assert!(all.count(beside & has_unit_price()).await.is_err());
        }
        // No plan reads a document that an index, or the lookup of one key, leaves out.
        assert_eq!(all.count(Item::SKU.eq(8) & has_unit_price()).await?, 0);
        assert_eq!(all.count(Item::ID.eq(OURS) & Item::SKU.eq(7) & has_unit_price()).await?, 1);
        Ok(())
    });
}

#[atomdoc::test]
async fn the_tenants_own_document_still_fails_an_expression(db: Database) -> Result<()> {
    assert!(items(&db).await?.for_tenant("ACME").count(has_unit_price()).await.is_err());
    Ok(())
}

#[atomdoc::test]
async fn a_plain_comparison_stays_where_an_index_can_serve_it(db: Database) -> Result<()> {
    let ours = items(&db).await?.for_tenant("acme");
    let both = doc! { "$expr": { "$and": [{ "$eq": ["$sku", 7] }, { "$toInt": "$text" }] } };
    let rows = ours.aggregate(Filter::raw(both));
    assert!(rows.to_string().contains(r#""$and": [{ "$eq": ["$sku", 7] }, { "$cond""#), "{rows}");
    assert_eq!(rows.await?.len(), 1);
    Ok(())
}

#[atomdoc::test]
async fn a_tenant_cannot_use_where(db: Database) -> Result<()> {
    let ours = items(&db).await?.for_tenant("acme").raw();
    fails(ours.count(doc! { "$or": [{ "$where": "true" }] }).await, ErrorKind::InvalidInput);
    Ok(())
}

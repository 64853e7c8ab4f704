use std::{
    collections::BTreeMap,
    fmt::Debug,
    sync::{Arc, Mutex},
};

use atomdoc::{
    Result,
    bson::{Bson, doc},
    prelude::*,
};
use tracing::{
    Event, Metadata, Subscriber,
    field::Field,
    instrument::WithSubscriber,
    span::{Attributes, Id, Record},
};

use crate::support::fails;

#[derive(Debug, Clone, Serialize, Deserialize, Embedded)]
struct Line {
    sku: String,
    #[document(inc)]
    count: i32,
}

#[derive(Debug, Clone, Serialize, Deserialize, Document)]
#[document(collection = "carts", index(shop, status, -total), watch)]
struct Cart {
    #[serde(rename = "_id")]
    id: i32,
    #[document(tenant)]
    shop: String,
    #[document(unique)]
    coupon: Option<String>,
    status: String,
    #[document(inc)]
    total: i32,
    lines: Vec<Line>,
    notes: BTreeMap<String, String>,
    saved: BTreeMap<String, Line>,
}

fn cart(id: i32) -> Cart {
    let line = Line { sku: "secret".to_owned(), count: 1 };
    Cart {
        id,
        shop: "secret".to_owned(),
        coupon: Some(format!("secret{id}")),
        status: "secret".to_owned(),
        total: id,
        lines: vec![line.clone()],
        notes: BTreeMap::new(),
        saved: [("status".to_owned(), line)].into(),
    }
}

async fn carts(db: &Database) -> Result<Repository<Cart>> {
    let carts = db.repository::<Cart>().await?.for_tenant("secret");
    carts.insert_many((0..50).map(cart)).await?;
    Ok(carts)
}

type Span = BTreeMap<&'static str, String>;

#[derive(Clone, Default)]
struct Recorder(Arc<Mutex<Vec<Span>>>);

fn into(span: &mut Span) -> impl FnMut(&Field, &dyn Debug) {
    |field, value| drop(span.insert(field.name(), format!("{value:?}").replace('\\', "")))
}

impl Subscriber for Recorder {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target() == "atomdoc"
    }

    fn new_span(&self, attributes: &Attributes<'_>) -> Id {
        let (mut spans, mut span) = (self.0.lock().unwrap(), Span::new());
        attributes.record(&mut into(&mut span));
        spans.push(span);
        Id::from_u64(spans.len() as u64)
    }

    fn record(&self, id: &Id, values: &Record<'_>) {
        values.record(&mut into(&mut self.0.lock().unwrap()[id.into_u64() as usize - 1]));
    }

    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn event(&self, _: &Event<'_>) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

/// The spans of a call, whether or not it succeeds, none of which may show a value.
async fn spans(call: impl IntoFuture) -> Vec<Span> {
    // With a single subscriber, tracing caches what threads that have none say about a call site.
    let _second = tracing::Dispatch::new(Recorder::default());
    let recorder = Recorder::default();
    call.into_future().with_subscriber(recorder.clone()).await;
    let mut spans = recorder.0.lock().unwrap().clone();
    for value in spans.iter_mut().flat_map(Span::values_mut) {
        *value = value.trim_matches('"').to_owned();
        assert!(!value.contains("secret"), "{value}");
    }
    spans
}

async fn shape(call: impl IntoFuture) -> String {
    spans(call).await[0]["db.query.text"].replace('"', "")
}

#[atomdoc::test]
async fn a_span_follows_the_database_conventions(db: Database) -> Result<()> {
    let carts = carts(&db).await?;
    let find =
        carts.find(Cart::TOTAL.gte(5) & Cart::STATUS.is_in(["a", "b"])).sort(Cart::ID.desc());
    let text = r#"{"filter": {"shop": ?, "total": {"$gte": ?}, "status": {"$in": ?}}, "sort": {"_id": ?}}"#;
    let expected = [
        ("otel.name", "find carts"),
        ("otel.kind", "client"),
        ("db.system.name", "mongodb"),
        ("db.namespace", db.name()),
        ("db.collection.name", "carts"),
        ("db.operation.name", "find"),
        ("db.query.text", text),
    ];
    assert_eq!(
        spans(find).await,
        [Span::from(expected.map(|(name, value)| (name, value.to_owned())))]
    );

    let failed = &spans(carts.insert_many([cart(60), cart(1)])).await[0];
    let names =
        ["db.operation.batch.size", "otel.status_code", "error.type", "db.response.status_code"];
    assert_eq!(names.map(|name| &*failed[name]), ["2", "ERROR", "DuplicateKey", "11000"]);
    Ok(())
}

#[atomdoc::test]
async fn a_span_shows_no_value_and_no_map_key(db: Database) -> Result<()> {
    let carts = carts(&db).await?;
    let update = |update: Update<Cart>| shape(carts.update_one(Cart::by_id(1), update));
    let start = || Cart::update().dynamic();
    assert_eq!(
        update(start().set(Cart::NOTES.key("status"), "secret").inc(Cart::TOTAL, 1)).await,
        "{filter: {shop: ?, _id: ?, $nor: [{total: {$gt: ?}}]}, update: {$set: {notes.?: ?}, $inc: {total: ?}}}"
    );
    let odd_keys = BTreeMap::from([("$secret".to_owned(), "secret".to_owned())]);
    assert!(
        update(start().set(Cart::NOTES, odd_keys.clone())).await.ends_with("{$set: {notes: ?}}}")
    );
    let picked = Cart::LINES.filtered(Line::SKU.eq("secret")).dot(Line::COUNT);
    assert!(update(start().inc(picked, 1)).await.ends_with("{$inc: {lines.$[e0].count: ?}}}"));

    let filter = Cart::SAVED.key("status").dot(Line::SKU).starts_with("secret")
        & Cart::LINES.elem_match(Line::COUNT.gt(1))
        & Cart::LINES.at(7).dot(Line::COUNT).eq(1);
    assert_eq!(
        shape(carts.count(filter)).await,
        "{filter: {shop: ?, saved.?.sku: {$regex: ?}, lines: {$elemMatch: {count: {$gt: ?}}}, \
         lines.?.count: ?}}"
    );
    // These are sent as expressions, which name the keys.
    let line = Line { sku: "secret".into(), count: 1 };
    let saved = Cart::SAVED.eq(BTreeMap::from([("secret".to_owned(), line)]));
    assert!(!shape(carts.count(Cart::NOTES.eq(&odd_keys) & saved)).await.contains("secret"));
    let computed = start().compute(Cart::STATUS, Cart::NOTES.key("secret").unwrap_or("secret"));
    assert!(!update(computed.set(Cart::NOTES.key("secret"), "secret")).await.contains("secret"));
    assert_eq!(shape(db.raw("carts").count(doc! { "secret": 1 })).await, "{filter: {?: ?}}");
    let many = Filter::any_of((0..5000).map(|total| Cart::TOTAL.lt(total)));
    assert!(shape(carts.exists(many)).await.len() < 2100);

    let whole = Cart { notes: odd_keys, ..cart(1) };
    let cursor = carts.find(Filter::all()).sort(Cart::COUPON.asc()).page(1, None).await?.next;
    for traced in [
        spans(carts.upsert_document(&whole)).await,
        spans(carts.bulk().insert_one(&whole).delete_one(Cart::by_coupon("secret2"))).await,
        spans(carts.find(Filter::all()).sort(Cart::COUPON.asc()).page(1, cursor)).await,
        spans(carts.distinct(Cart::NOTES.key("secret"), Filter::all())).await,
        spans(carts.find_one_and_delete(Cart::by_coupon("secret3"))).await,
        spans(carts.raw().update_one(doc! {}, vec![doc! { "$set": { "secret": "$secret" } }]))
            .await,
        spans(db.counter("secret").for_tenant("secret").next()).await,
    ] {
        assert!(!traced.is_empty());
    }
    Ok(())
}

#[atomdoc::test]
async fn replica_set_transactions_and_watches_are_traced(db: Database) -> Result<()> {
    let carts = carts(&db).await?;
    let traced = spans(db.transaction(async || carts.delete_one(Cart::by_id(1)).await)).await;
    let names: Vec<_> = traced.iter().map(|span| &*span["otel.name"]).collect();
    assert_eq!(names, ["startTransaction", "delete carts", "commitTransaction"]);
    let watching = shape(carts.watch(Cart::NOTES.key("status").eq("secret"))).await;
    assert!(watching.ends_with("fullDocument.shop: ?, fullDocument.notes.?: ?}]}}"), "{watching}");
    Ok(())
}

#[test]
fn queries_print_as_what_they_send() {
    let filter = Cart::STATUS.eq("open") & (Cart::TOTAL.gt(5) | Cart::COUPON.is_none());
    assert_eq!(
        filter.to_string(),
        r#"{ "status": "open", "$or": [{ "total": { "$gt": 5 } }, { "coupon": null }] }"#
    );
    assert_eq!(Cart::TOTAL.desc().then(Cart::ID.asc()).to_string(), r#"{ "total": -1, "_id": 1 }"#);
    assert_eq!(
        Cart::STATUS.eq("a").collate(Collation::new("en").ignore_case()).to_string(),
        r#"{ "status": "a" } with collation { "locale": "en", "strength": 2, "numericOrdering": false }"#
    );
    let update = Cart::update().set(Cart::STATUS, "paid");
    assert_eq!(update.to_string(), r#"{ "$set": { "status": "paid" } }"#);
    let picked = Cart::LINES.filtered(Line::SKU.eq("tea")).dot(Line::COUNT);
    assert_eq!(
        Cart::update().inc(picked, 1).to_string(),
        r#"{ "$inc": { "lines.$[e0].count": 1 } } with array filter { "e0.sku": "tea" } only if { "$nor": [{ "lines": { "$elemMatch": { "sku": "tea", "count": { "$gt": 2147483646 } } } }] }"#
    );
    assert_eq!(
        Cart::update().dec(Cart::TOTAL, 3).to_string(),
        r#"{ "$inc": { "total": -3 } } only if { "total": { "$gte": 3 } }"#
    );
    assert_eq!(
        Cart::update().dec(Cart::LINES.matched().dot(Line::COUNT), 3).to_string(),
        r#"{ "$inc": { "lines.$.count": -3 } } only if { "lines": { "$elemMatch": { "count": { "$gte": 3 } } } }"#
    );
    assert!(Cart::NOTES.key("a.b").eq("x").to_string().starts_with("<invalid: a map key"));
}

#[atomdoc::test]
async fn explain_names_the_index(db: Database) -> Result<()> {
    let carts = carts(&db).await?;
    let all = db.repository::<Cart>().await?.all_tenants();
    let by_status = "shop_1_status_1_total_-1";
    for (find, expected) in [
        (all.find(Cart::by_id(1)), &["_id_"][..]),
        (all.find(Filter::all()).sort(Cart::ID.desc()), &["_id_"]),
        (all.find(Cart::TOTAL.gt(1)), &[]),
        (carts.find(Cart::by_coupon("secret40")), &["shop_1_coupon_1"]),
        (carts.find(Cart::COUPON.eq("secret40")), &["shop_1_coupon_1"]),
        (carts.find(Cart::STATUS.eq("open")).sort(Cart::TOTAL.desc()).limit(0), &[by_status]),
        (carts.find(Cart::COUPON.is_none()), &[by_status]),
    ] {
        assert_eq!(find.explain().await?.indexes, expected);
    }
    assert_eq!(all.get(Cart::by_id(1)).explain().await?.indexes, ["_id_"]);
    Ok(())
}

#[atomdoc::test]
async fn raw_fragments_mix_with_typed_ones(db: Database) -> Result<()> {
    let carts = carts(&db).await?;
    let even = || Filter::raw(doc! { "total": { "$mod": [2, 0] } });
    assert_eq!(carts.distinct(Cart::ID, even() & Cart::TOTAL.lt(5)).await?, [0, 2, 4]);
    assert_eq!(carts.distinct(Cart::ID, !even() & Cart::TOTAL.lt(5)).await?, [1, 3]);
    assert_eq!(carts.count(even() | Cart::TOTAL.eq(1)).await?, 26);
    fails(carts.delete_many(Filter::raw(doc! {})).await, ErrorKind::InvalidInput);

    let flag = || doc! { "$bit": { "total": { "or": 8 } } };
    let update = Cart::update().set(Cart::STATUS, "flagged").raw(flag());
    let flagged = carts.find_one_and_update(Cart::by_id(1), update).await?.unwrap();
    assert_eq!((&*flagged.status, flagged.total), ("flagged", 9));
    for bad in [flag(), doc! { "status": { "a": 1 } }, doc! { "$set": 1 }] {
        let update = Cart::update().inc(Cart::TOTAL, 1).raw(bad);
        fails(carts.update_one(Cart::by_id(1), update).await, ErrorKind::InvalidInput);
    }

    let raw = carts.raw();
    let tag = doc! { "$set": { "lines.$[it].sku": "tea" } };
    let tagged = raw.find_one_and_update(doc! {}, tag).array_filters([doc! { "it.count": 1 }]);
    let tagged = tagged.sort(doc! { "_id": -1 }).project(doc! { "lines.sku": 1 }).await?;
    assert_eq!(tagged, Some(doc! { "_id": 49, "lines": [{ "sku": "tea" }] }));
    let last =
        raw.find(doc! {}).sort(doc! { "_id": -1 }).skip(1).limit(1).project(doc! { "_id": 1 });
    assert_eq!(last.await?, [doc! { "_id": 48 }]);
    assert_eq!(raw.distinct("lines.sku", doc! { "_id": 49 }).await?, [Bson::from("tea")]);
    fails(raw.update_one(doc! {}, doc! { "status": "x" }).await, ErrorKind::InvalidInput);
    fails(raw.update_one(doc! {}, doc! {}).await, ErrorKind::InvalidInput);
    fails(db.raw("carts").update_one(doc! {}, Vec::new()).await, ErrorKind::InvalidInput);
    fails(raw.delete_one(doc! {}).upsert().await, ErrorKind::InvalidInput);
    assert_eq!(
        fails(raw.count(doc! { "a": { "$no": 1 } }).await, ErrorKind::Server).code(),
        Some(2)
    );
    Ok(())
}

#[atomdoc::test]
async fn replica_set_transactions_take_in_raw_calls(db: Database) -> Result<()> {
    let carts = carts(&db).await?;
    let failing = db.transaction(async || {
        db.raw("carts").delete_many(doc! { "_id": { "$gt": 0 } }).await?;
        assert_eq!(carts.raw().aggregate([doc! { "$count": "n" }]).await?, [doc! { "n": 1 }]);
        carts.raw().insert_one(doc! { "_id": 0, "shop": "secret" }).await
    });
    assert!(!fails(failing.await, ErrorKind::DuplicateKey).is_partial());
    assert_eq!(carts.count(Filter::all()).await?, 50);
    Ok(())
}

#[cfg(feature = "mongodb")]
#[atomdoc::test]
async fn the_drivers_handles_are_within_reach(db: Database) -> Result<()> {
    use atomdoc::Driver;
    let carts = carts(&db).await?;
    let (database, collection) = db.driver().zip(carts.driver()).unwrap();
    assert_eq!(collection.find_one(doc! { "_id": 7 }).await.unwrap().unwrap().total, 7);
    collection.insert_one(cart(70)).await.unwrap();
    let adopted = atomdoc::from_driver(database).repository::<Cart>().verify_only().await?;
    assert_eq!(adopted.for_tenant("secret").get(Cart::by_id(70)).required().await?.total, 70);
    Ok(())
}

#[atomdoc::test]
async fn a_raw_sort_by_metadata_reaches_the_backend(db: Database) -> Result<()> {
    let notes = db.raw("notes");
    notes.insert_many([doc! { "_id": 1 }, doc! { "_id": 2 }]).await?;
    let shuffled = notes.find(doc! {}).sort(doc! { "luck": { "$meta": "randVal" } }).await;
    assert_eq!(shuffled?.len(), 2);
    Ok(())
}

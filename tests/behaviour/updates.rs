use std::collections::BTreeMap;

use atomdoc::{
    Result,
    bson::{Bson, Decimal128, Document, doc},
    prelude::*,
};

use crate::support::{fails, seeded, stored};

#[derive(Debug, Serialize, Deserialize, Embedded)]
struct Line {
    sku: String,
    #[document(inc)]
    quantity: u32,
    gift: Option<Gift>,
}

#[derive(Debug, Serialize, Deserialize, Embedded)]
struct Gift {
    to: String,
    from: String,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Cents(i64);

impl atomdoc::Numeric for Cents {}

fn hundred() -> i32 {
    100
}

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "carts")]
struct Cart {
    #[serde(rename = "_id")]
    id: i32,
    note: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    coupon: Option<String>,
    #[serde(default)]
    rank: i32,
    #[serde(default)]
    #[document(set, inc)]
    price: Cents,
    #[serde(default = "hundred")]
    #[document(inc)]
    credit: i32,
    #[serde(default)]
    #[document(inc)]
    views: BTreeMap<String, i64>,
    seen_at: Option<DateTime>,
    gift: Option<Gift>,
    #[serde(default)]
    gifts: BTreeMap<String, Gift>,
    #[serde(default)]
    numbers: Vec<i32>,
    extras: Option<Vec<i32>>,
    #[serde(default)]
    shapes: Vec<Document>,
    #[serde(default)]
    lines: Vec<Line>,
}

/// What an update makes of a document, or how it is refused. The result must decode.
async fn apply(
    carts: &Repository<Cart>,
    mut before: Document,
    update: Update<Cart>,
) -> Result<Document> {
    carts.delete_many(Filter::all()).await?;
    before.insert("_id", 1);
    carts.raw().insert_one(before.clone()).await?;
    let result = carts.find_one_and_update(Cart::by_id(1), update).await;
    let mut after = stored(carts).await?.remove(0);
    assert!(result.is_ok() || after == before, "a refused update changed {before} to {after}");
    after.remove("_id");
    result.map(|_| after)
}

macro_rules! cases {
    ($carts:ident: $($before:tt $(.$method:ident $arguments:tt)+ => $after:tt,)*) => {$(
        let update = Cart::update()$(.$method $arguments)+.dynamic();
        let result = apply(&$carts, doc! $before, update.clone()).await;
        cases!(@expect result, update, $after);
    )*};
    (@expect $result:ident, $update:ident, $kind:ident) => { fails($result, ErrorKind::$kind) };
    (@expect $result:ident, $update:ident, $after:tt) => { assert_eq!($result?, doc! $after, "{}", $update) };
}

#[atomdoc::test]
async fn fields(db: Database) -> Result<()> {
    let carts = db.repository::<Cart>().await?;
    cases! { carts:
        {} .set(Cart::NOTE, "$price") => { "note": "$price" },
        { "note": "a", "coupon": "a" } .set(Cart::NOTE, None).set(Cart::COUPON, None) => { "note": Bson::Null },
        { "note": "a", "rank": 3 } .unset(Cart::NOTE).unset(Cart::RANK) => {},
        { "rank": 3 } .set_some(Cart::NOTE, Some("b")).set_some(Cart::RANK, None::<i32>) => { "rank": 3, "note": "b" },
        { "rank": 3 } .min(Cart::RANK, 5) => { "rank": 3 },
        { "rank": 3 } .min(Cart::RANK, 1) => { "rank": 1 },
        { "seen_at": Bson::Null } .max(Cart::SEEN_AT, DateTime::from_millis(5)) => { "seen_at": DateTime::from_millis(5) },
        { "price": 7_i64 } .mul(Cart::PRICE, Cents(3)) => { "price": 21_i64 },
        {} .inc(Cart::PRICE, Cents(3)).inc(Cart::VIEWS.key("home"), 2) => { "price": 3_i64, "views": { "home": 2_i64 } },
        { "views": { "home": 2_i64 } } .dec(Cart::VIEWS.key("home"), 2) => { "views": { "home": 0_i64 } },
        { "price": 7_i64 } .dec(Cart::PRICE, Cents(8)) => PreconditionFailed,
        { "price": 7_i64 } .dec(Cart::PRICE, Cents(-1)) => InvalidInput,
        {} .dec(Cart::PRICE, Cents(1)) => PreconditionFailed,
        {} .dec(Cart::PRICE, Cents(0)) => { "price": 0_i64 },
        { "credit": 5 } .inc(Cart::CREDIT, 1) => { "credit": 6 },
        {} .inc(Cart::CREDIT, 1) => { "credit": 101 },
    }
    let dated =
        apply(&carts, doc! {}, Cart::update().current_date(Cart::SEEN_AT).dynamic()).await?;
    let age = DateTime::now().timestamp_millis()
        - dated.get_datetime("seen_at").unwrap().timestamp_millis();
    assert!(age.abs() < 600_000);
    Ok(())
}

#[atomdoc::test]
async fn arrays(db: Database) -> Result<()> {
    let carts = db.repository::<Cart>().await?;
    let best_two = Push::each([9, 1]).sort(element().desc()).slice(2);
    let line = |sku: &str| Line { sku: sku.into(), quantity: 1, gift: None };
    let by_sku = Push::each([line("a")]).sort(Line::SKU.asc()).slice(1);
    cases! { carts:
        {} .push(Cart::NUMBERS, 1) => { "numbers": [1] },
        { "numbers": [1] } .push_each(Cart::NUMBERS, [1, 2]) => { "numbers": [1, 1, 2] },
        { "numbers": [5] } .push_with(Cart::NUMBERS, best_two) => { "numbers": [9, 5] },
        { "numbers": [5, 6] } .push_with(Cart::NUMBERS, Push::each([4]).position(1)) => { "numbers": [5, 4, 6] },
        { "lines": [{ "sku": "b", "quantity": 1 }] } .push_with(Cart::LINES, by_sku) => { "lines": [{ "sku": "a", "quantity": 1_i64, "gift": Bson::Null }] },
        { "numbers": [1] } .add_to_set(Cart::NUMBERS, 1) => { "numbers": [1] },
        { "numbers": [1] } .add_each_to_set(Cart::NUMBERS, [1, 2, 2]) => { "numbers": [1, 2] },
        { "numbers": [1, 2, 3] } .pop_first(Cart::NUMBERS) => { "numbers": [2, 3] },
        { "numbers": [1, 2, 3] } .pop_last(Cart::NUMBERS) => { "numbers": [1, 2] },
        { "numbers": [1, 2, 1] } .pull(Cart::NUMBERS, 1) => { "numbers": [2] },
        { "numbers": [1, 2, 3] } .pull_all(Cart::NUMBERS, [1, 3]) => { "numbers": [2] },
        { "numbers": [1, 2, 3] } .pull_where(Cart::NUMBERS, element().gte(2)) => { "numbers": [1] },
        { "numbers": [1, 2, 3] } .pull_where(Cart::NUMBERS, !element().gte(2)) => { "numbers": [2, 3] },
        { "numbers": [1, 2] } .pull_where(Cart::NUMBERS, Filter::all()) => { "numbers": [] },
        { "shapes": [{ "a": 1, "b": 2 }, { "a": 1 }] } .pull(Cart::SHAPES, doc! { "a": 1 }) => { "shapes": [{ "a": 1, "b": 2 }] },
        { "shapes": [] } .push(Cart::SHAPES, doc! { "$each": [1] }) => { "shapes": [{ "$each": [1] }] },
        { "lines": [{ "sku": "a", "quantity": 0 }] } .pull_where(Cart::LINES, Line::QUANTITY.eq(0)) => { "lines": [] },
        { "numbers": [1, 2] } .set(Cart::NUMBERS.at(1), 7) => { "numbers": [1, 7] },
        { "numbers": [1, 2] } .set(Cart::NUMBERS.each(), 7) => { "numbers": [7, 7] },
        { "numbers": [1, 2] } .set(Cart::NUMBERS.filtered(element().lt(2) | element().gt(5)), 7) => { "numbers": [7, 2] },
    }
    Ok(())
}

#[atomdoc::test]
async fn a_write_never_makes_half_a_value(db: Database) -> Result<()> {
    let carts = db.repository::<Cart>().await?;
    let gift = || Cart::GIFT.dot(Gift::TO);
    let line_gift = |lines| Cart::LINES.filtered(Line::SKU.eq(lines)).dot(Line::GIFT).dot(Gift::TO);
    cases! { carts:
        { "gift": { "to": "a", "from": "b" } } .set(gift(), "c") => { "gift": { "to": "c", "from": "b" } },
        { "gift": Bson::Null } .set(gift(), "c") => PreconditionFailed,
        {} .set(gift(), "c") => PreconditionFailed,
        { "gifts": {} } .set(Cart::GIFTS.key("x").dot(Gift::TO), "c") => PreconditionFailed,
        {} .set(Cart::GIFTS.key("x"), Gift { to: "a".into(), from: "b".into() }) => { "gifts": { "x": { "to": "a", "from": "b" } } },
        { "gifts": { "x": { "to": "a", "from": "b" } } } .unset(Cart::GIFTS.key("x")) => { "gifts": {} },
        { "numbers": [1] } .set(Cart::NUMBERS.at(4_000_000_000), 7) => PreconditionFailed,
        {} .set(Cart::NUMBERS.at(0), 7) => PreconditionFailed,
        {} .set(Cart::NUMBERS.each(), 7) => {},
        { "extras": Bson::Null } .push(Cart::EXTRAS, 1) => { "extras": [1] },
        { "lines": [{ "sku": "a", "quantity": 1 }] } .set(line_gift("a"), "c") => PreconditionFailed,
        { "lines": [{ "sku": "a", "quantity": 1 }] } .set(line_gift("b"), "c") => { "lines": [{ "sku": "a", "quantity": 1 }] },
    }
    Ok(())
}

fn lines(quantities: [i64; 2]) -> Document {
    doc! { "_id": 1, "numbers": [0, 5], "lines": [{ "sku": "a", "quantity": quantities[0] }, { "sku": "b", "quantity": quantities[1] }] }
}

#[atomdoc::test]
async fn dec_guards_each_element_that_it_writes(db: Database) -> Result<()> {
    let carts = seeded::<Cart>(&db, [lines([1, 5])]).await?;
    let has = |sku| Cart::LINES.elem_match(Line::SKU.eq(sku));
    let matched = |amount| Cart::update().dec(Cart::LINES.matched().dot(Line::QUANTITY), amount);
    let filtered =
        |sku| Cart::update().dec(Cart::LINES.filtered(Line::SKU.eq(sku)).dot(Line::QUANTITY), 2);
    let each = || Cart::update().dec(Cart::LINES.each().dot(Line::QUANTITY), 1);
    fails(carts.update_one(has("a"), matched(2)).await, ErrorKind::PreconditionFailed);
    fails(carts.update_one(has("c"), matched(2)).await, ErrorKind::NotFound);
    fails(carts.update_one(Cart::by_id(1), filtered("a")).await, ErrorKind::PreconditionFailed);
    carts.update_one(Cart::by_id(1), matched(1)).only_if(has("b")).await?;
    carts.update_one(Cart::by_id(1), filtered("b")).await?;
    carts.update_one(Cart::by_id(1), each()).await?;
    fails(carts.update_one(Cart::by_id(1), each()).await, ErrorKind::PreconditionFailed);
    assert_eq!(carts.update_many(Filter::all(), each()).await?.matched, 0);
    assert_eq!(stored(&carts).await?, [lines([0, 1])]);
    Ok(())
}

#[atomdoc::test]
async fn matched_needs_one_condition_on_its_own_array(db: Database) -> Result<()> {
    let carts = seeded::<Cart>(&db, [lines([1, 5])]).await?;
    let raise = || Cart::update().inc(Cart::LINES.matched().dot(Line::QUANTITY), 1);
    let has_a = || Cart::LINES.elem_match(Line::SKU.eq("a"));
    for filter in [
        Cart::ID.eq(1),
        Cart::NUMBERS.contains(5),
        has_a() & Cart::LINES.elem_match(Line::SKU.eq("b")),
        has_a() | Cart::ID.eq(1),
    ] {
        fails(carts.update_one(filter, raise()).await, ErrorKind::InvalidInput);
    }
    carts.update_many(has_a() & !Cart::NUMBERS.contains(9), raise()).await?;
    carts.update_one(has_a() & Cart::NUMBERS.contains(5), raise()).await?;
    assert_eq!(stored(&carts).await?, [lines([3, 5])]);
    carts
        .update_one(Cart::NUMBERS.contains(5), Cart::update().set(Cart::NUMBERS.matched(), 6))
        .await?;
    assert_eq!(carts.get(Cart::by_id(1)).required().await?.numbers, [0, 6]);
    Ok(())
}

#[atomdoc::test]
async fn two_writes_through_equal_array_filters_share_one(db: Database) -> Result<()> {
    let carts = seeded::<Cart>(&db, [lines([1, 5])]).await?;
    let line = || Cart::LINES.filtered(Line::SKU.eq("a"));
    let update = Cart::update().inc(line().dot(Line::QUANTITY), 1).set(line().dot(Line::SKU), "c");
    let cart = carts.find_one_and_update(Cart::by_id(1), update).await?.unwrap();
    assert_eq!((cart.lines[0].sku.as_str(), cart.lines[0].quantity), ("c", 2));
    Ok(())
}

#[atomdoc::test]
async fn a_dynamic_update_is_checked_before_it_is_sent(db: Database) -> Result<()> {
    let carts = db.repository::<Cart>().await?;
    cases! { carts:
        {} .dynamic().set(Cart::NOTE, "a").unset(Cart::NOTE) => InvalidInput,
        {} .dynamic().set(Cart::GIFT.dot(Gift::TO), "a").set(Cart::GIFTS, BTreeMap::new()).unset(Cart::GIFT) => InvalidInput,
        {} .dynamic().set_on_insert(Cart::RANK, 1) => InvalidInput,
        {} .inc(Cart::VIEWS.key("a"), 1).inc(Cart::VIEWS.key("a"), 1) => InvalidInput,
        { "rank": 1 } .dynamic() => { "rank": 1 },
    }
    Ok(())
}

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "wallets")]
struct Wallet {
    #[serde(rename = "_id")]
    id: i32,
    #[document(inc)]
    money: Decimal128,
    #[document(inc)]
    weight: f64,
    label: Option<String>,
    #[document(version)]
    version: u32,
    #[document(updated_at)]
    updated_at: DateTime,
}

#[atomdoc::test]
async fn decimals_and_doubles(db: Database) -> Result<()> {
    let wallets = db.repository::<Wallet>().await?;
    let money = |text: &str| text.parse::<Decimal128>().unwrap();
    let empty = wallets
        .find_one_and_upsert(Wallet::by_id(1), Wallet::update().inc(Wallet::WEIGHT, 0.5))
        .await?;
    assert_eq!(empty.money, money("0"));
    let change = |update| wallets.find_one_and_update(Wallet::by_id(1), update);
    change(Wallet::update().inc(Wallet::MONEY, money("1.10")).dynamic()).await?;
    let left = change(
        Wallet::update().dec(Wallet::MONEY, money("0.2")).dec(Wallet::WEIGHT, 0.25).dynamic(),
    )
    .await?
    .unwrap();
    assert_eq!((left.money, left.weight), (money("0.90"), 0.25));
    fails(
        change(Wallet::update().dec(Wallet::MONEY, money("1")).dynamic()).await,
        ErrorKind::PreconditionFailed,
    );
    fails(
        change(Wallet::update().inc(Wallet::WEIGHT, f64::NAN).dynamic()).await,
        ErrorKind::InvalidInput,
    );
    Ok(())
}

#[atomdoc::test]
async fn every_update_is_stamped_but_one_that_is_empty(db: Database) -> Result<()> {
    let wallets = db.repository::<Wallet>().await?;
    let old = DateTime::from_millis(0);
    let money = "0".parse().unwrap();
    wallets
        .insert_one(&Wallet { id: 1, money, weight: 0.0, label: None, version: 1, updated_at: old })
        .await?;
    let patch = |label: Option<&'static str>| Wallet::update().set_some(Wallet::LABEL, label);
    let stamps = async || {
        wallets
            .get(Wallet::by_id(1))
            .required()
            .await
            .map(|wallet| (wallet.version, wallet.updated_at > old))
    };

    let untouched = wallets.update_one(Wallet::by_id(1), patch(None)).await?;
    wallets.upsert(Wallet::by_id(1), Wallet::update().set_on_insert(Wallet::LABEL, "a")).await?;
    assert_eq!((untouched.matched, untouched.modified, stamps().await?), (1, 0, (1, false)));

    wallets.update_one(Wallet::by_id(1), patch(Some("a"))).await?;
    wallets.update_many(Filter::all(), patch(Some("b"))).await?;
    wallets.upsert(Wallet::by_id(1), patch(Some("c"))).await?;
    wallets.find_one_and_update(Wallet::by_id(1), patch(Some("d"))).await?;
    wallets
        .bulk()
        .update_one(Wallet::by_id(1), patch(Some("e")))
        .update_many(Filter::all(), patch(Some("f")))
        .await?;
    assert_eq!(stamps().await?, (7, true));
    Ok(())
}

#[atomdoc::test]
async fn a_miss_is_an_error_only_under_a_precondition(db: Database) -> Result<()> {
    let carts = seeded::<Cart>(&db, [doc! { "_id": 1, "rank": 1 }]).await?;
    let note = || Cart::update().set(Cart::NOTE, "a");
    fails(carts.update_one(Cart::by_id(2), note()).await?.require_match(), ErrorKind::NotFound);
    fails(carts.delete_one(Cart::by_id(2)).await?.require_match(), ErrorKind::NotFound);
    for (id, kind) in [(1, ErrorKind::PreconditionFailed), (2, ErrorKind::NotFound)] {
        let (key, unmet) = (|| Cart::by_id(id), || Cart::RANK.eq(2));
        fails(
            carts.update_one(key(), note()).only_if(Cart::RANK.gt(0)).only_if(unmet()).await,
            kind,
        );
        fails(carts.find_one_and_update(key(), note()).only_if(unmet()).await, kind);
        fails(carts.delete_one(key()).only_if(unmet()).await, kind);
        fails(carts.find_one_and_delete(key()).only_if(unmet()).await, kind);
    }
    assert_eq!(carts.delete_one(Cart::by_id(1)).only_if(Cart::RANK.eq(1)).await?.deleted, 1);
    Ok(())
}

#[atomdoc::test]
async fn a_write_beneath_a_default_starts_from_it(db: Database) -> Result<()> {
    #[derive(Debug, Default, PartialEq, Serialize, Deserialize, Embedded)]
    struct Point {
        x: i32,
        y: i32,
    }
    #[derive(Debug, Default, PartialEq, Serialize, Deserialize, Embedded)]
    struct Frame {
        origin: Point,
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize, Embedded)]
    struct Quota {
        #[document(inc)]
        left: i64,
    }
    impl Default for Quota {
        fn default() -> Self {
            Self { left: 10 }
        }
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize, Document)]
    #[document(collection = "windows")]
    struct Window {
        #[serde(rename = "_id")]
        id: i32,
        #[serde(default)]
        frame: Frame,
        #[serde(default)]
        quota: Quota,
    }

    let windows = seeded::<Window>(&db, [doc! { "_id": 1 }]).await?;
    let whole = Window { id: 2, frame: Frame::default(), quota: Quota::default() };
    windows.insert_one(&whole).await?;
    for update in [
        Window::update().inc(Window::QUOTA.dot(Quota::LEFT), 1).dynamic(),
        Window::update().set(Window::FRAME.dot(Frame::ORIGIN).dot(Point::X), 1).dynamic(),
        Window::update().set(Window::FRAME.dot(Frame::ORIGIN.dot(Point::Y)), 2).dynamic(),
    ] {
        windows.update_many(Filter::all(), update).await?;
    }
    let expected = [(1, 11), (2, 11)].map(|(id, left)| Window {
        id,
        frame: Frame { origin: Point { x: 1, y: 2 } },
        quota: Quota { left },
    });
    assert_eq!(windows.find(Filter::all()).sort(Window::ID.asc()).await?, expected);
    Ok(())
}

#[atomdoc::test]
async fn the_collation_of_a_key_never_decides_what_is_pulled(db: Database) -> Result<()> {
    #[derive(Serialize, Deserialize, Document)]
    #[document(collection = "readers")]
    struct Reader {
        #[serde(rename = "_id")]
        id: i32,
        #[document(unique(collation = Collation::new("en").ignore_case()))]
        name: String,
        tags: Vec<String>,
    }

    let readers = seeded::<Reader>(&db, [doc! { "_id": 1, "name": "Ada", "tags": ["a", "A"] }]);
    let (readers, pull) = (readers.await?, || Reader::update().pull(Reader::TAGS, "a"));
    fails(readers.update_many(Reader::by_name("ada"), pull()).await, ErrorKind::InvalidInput);
    readers.update_one(Reader::by_name("ada"), pull()).await?;
    assert_eq!(readers.get(Reader::by_id(1)).required().await?.tags, ["A"]);
    Ok(())
}

//! Updates and filters in which several features meet.

use std::collections::BTreeMap;

use atomdoc::{
    Result,
    bson::{Bson, doc},
    prelude::*,
};

use crate::support::{fails, seeded, stored};

#[derive(Debug, PartialEq, Serialize, Deserialize, Embedded)]
#[serde(tag = "kind")]
enum Detail {
    Labels(BTreeMap<String, String>),
    Nothing,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "notes")]
struct Note {
    #[serde(rename = "_id")]
    id: i32,
    #[document(tenant)]
    org: String,
    count: i32,
    #[serde(flatten)]
    detail: Detail,
}

#[atomdoc::test]
async fn the_keys_of_a_flattened_variant_stay_its_own(db: Database) -> Result<()> {
    let notes = db.repository::<Note>().await?.for_tenant("acme");
    notes
        .insert_one(&Note { id: 1, org: "acme".into(), count: 0, detail: Detail::Nothing })
        .await?;
    let labels = |key: &str| Detail::Labels([(key.into(), "other".into())].into());
    let set = |key| notes.update_one(Note::by_id(1), Note::update().set(Note::DETAIL, labels(key)));
    for key in ["org", "count", "a.b", "$set", "_atomdoc_new"] {
        fails(set(key).await, ErrorKind::InvalidInput);
    }
    let empty = Note::update().set(Note::DETAIL, Detail::Labels(BTreeMap::new()));
    notes.update_one(Note::by_id(1), empty).await?;
    set("a").await?;
    let set_one = |key| {
        let label = Note::DETAIL.dot(Detail::LABELS).key(key);
        notes.update_one(Note::by_id(1), Note::update().set(label, "other"))
    };
    for key in ["org", "count", "kind"] {
        fails(set_one(key).await, ErrorKind::InvalidInput);
    }
    set_one("a").await?;
    // `a` would stay beside it.
    fails(set("b").await, ErrorKind::PreconditionFailed);
    let note = notes.get(Note::by_id(1)).required().await?;
    assert_eq!((note.count, note.detail), (0, labels("a")));
    Ok(())
}

#[atomdoc::test]
async fn no_key_of_a_flattened_map_makes_a_document_look_new(db: Database) -> Result<()> {
    #[derive(Debug, Serialize, Deserialize, Document)]
    #[document(collection = "profiles")]
    struct Profile {
        #[serde(rename = "_id")]
        id: i32,
        #[serde(flatten)]
        extra: BTreeMap<String, Bson>,
    }
    let profiles = seeded::<Profile>(&db, [doc! { "_id": 1 }]).await?;
    let update = Profile::update().set(Profile::EXTRA.key("_atomdoc_new"), Bson::Null);
    fails(profiles.update_one(Profile::by_id(1), update).await, ErrorKind::InvalidInput);
    let profile = Profile { id: 2, extra: [("_atomdoc_new".into(), Bson::Null)].into() };
    fails(profiles.insert_one(&profile).await, ErrorKind::InvalidInput);
    Ok(())
}

#[derive(Debug, Serialize, Deserialize, Embedded)]
struct Line {
    sku: i32,
    color: String,
    #[document(inc)]
    quantity: u32,
}

/// The default makes its updates pipelines.
#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "carts")]
struct Cart {
    #[serde(rename = "_id")]
    id: i32,
    #[serde(default)]
    lines: Vec<Line>,
}

async fn cart_of(db: &Database, count: i32) -> Result<Repository<Cart>> {
    let lines = (0..count).map(|sku| doc! { "sku": sku, "color": "red", "quantity": 7_i64 });
    seeded(db, [doc! { "_id": 1, "lines": Vec::from_iter(lines) }]).await
}

#[atomdoc::test]
async fn two_edits_cannot_write_one_place_of_an_element(db: Database) -> Result<()> {
    let carts = cart_of(&db, 1).await?;
    let before = stored(&carts).await?;
    let by_sku = Cart::LINES.filtered(Line::SKU.eq(0)).dot(Line::QUANTITY);
    let by_color = || Cart::LINES.filtered(Line::COLOR.eq("red"));
    let first = || Cart::update().dynamic().dec(by_sku.clone(), 5);
    let twice = first().dec(by_color().dot(Line::QUANTITY), 5);
    fails(carts.update_one(Cart::by_id(1), twice).await, ErrorKind::PreconditionFailed);
    assert_eq!(stored(&carts).await?, before);

    carts.update_one(Cart::by_id(1), first().set(by_color().dot(Line::COLOR), "blue")).await?;
    let line = carts.get(Cart::by_id(1)).required().await?.lines.remove(0);
    assert_eq!((line.quantity, &*line.color), (2, "blue"));
    Ok(())
}

#[atomdoc::test]
async fn one_update_can_pick_hundreds_of_elements(db: Database) -> Result<()> {
    let carts = cart_of(&db, 200).await?;
    let update = (0..200).fold(Cart::update().dynamic(), |update, sku| {
        update.inc(Cart::LINES.filtered(Line::SKU.eq(sku)).dot(Line::QUANTITY), sku as u32)
    });
    carts.update_one(Cart::by_id(1), update).await?;
    let lines = carts.get(Cart::by_id(1)).required().await?.lines;
    assert!(lines.iter().map(|line| line.quantity).eq(7..207));
    Ok(())
}

#[atomdoc::test]
async fn a_none_that_serde_leaves_out_is_not_its_default(db: Database) -> Result<()> {
    #[derive(Debug, PartialEq, Serialize, Deserialize, Embedded)]
    struct Rule {
        #[serde(default = "ten", skip_serializing_if = "Option::is_none")]
        cap: Option<i64>,
    }
    #[derive(Debug, Serialize, Deserialize, Document)]
    #[document(collection = "plans")]
    struct Plan {
        #[serde(rename = "_id")]
        id: i32,
        #[serde(default = "uncapped")]
        main: Rule,
        rules: Vec<Rule>,
        #[serde(default = "uncapped")]
        #[document(set_on_insert)]
        first: Rule,
        #[serde(default)]
        #[document(version)]
        version: i64,
    }
    fn ten() -> Option<i64> {
        Some(10)
    }
    fn uncapped() -> Rule {
        Rule { cap: None }
    }
    let plans = seeded::<Plan>(&db, [doc! { "_id": 1, "rules": [{ "cap": null }, {}] }]).await?;
    assert_eq!(plans.count(Plan::MAIN.eq(uncapped())).await?, 1);
    assert_eq!(plans.count(Plan::MAIN.dot(Rule::CAP).eq(10)).await?, 0);
    plans.update_one(Plan::by_id(1), Plan::update().pull(Plan::RULES, uncapped())).await?;
    assert_eq!(plans.get(Plan::by_id(1)).required().await?.rules, [Rule { cap: ten() }]);
    assert_eq!(plans.count(Plan::RULES.contains(uncapped())).await?, 0);

    let modify = |change: fn(&mut Plan)| plans.modify(Plan::by_id(1), change);
    fails(modify(|it| it.first.cap = Some(5)).await, ErrorKind::InvalidInput);
    modify(|it| it.rules[0].cap = None).await?;
    modify(|it| it.rules[0].cap = ten()).await?;
    let computed = Plan::update().compute(Plan::MAIN, Expr::<Plan, _>::literal(uncapped()));
    plans.update_one(Plan::by_id(1), computed).await?;
    let plan = plans.get(Plan::by_id(1)).required().await?;
    assert_eq!((plan.main.cap, plan.rules[0].cap), (None, ten()));
    assert_eq!(plans.count(Plan::MAIN.expr().eq(uncapped())).await?, 1);

    let literal = || Expr::<Plan, _>::literal(uncapped());
    let chosen = || Expr::when(Plan::ID.eq(1), literal(), Rule { cap: ten() });
    plans.update_one(Plan::by_id(1), Plan::update().compute(Plan::MAIN, chosen())).await?;
    assert_eq!(plans.get(Plan::by_id(1)).required().await?.main, uncapped());
    assert_eq!(plans.count(Plan::MAIN.expr().eq(chosen()) & literal().eq(Plan::MAIN)).await?, 1);
    Ok(())
}

#[atomdoc::test]
async fn an_empty_id_comes_before_every_other(db: Database) -> Result<()> {
    #[derive(Debug, Serialize, Deserialize, Document)]
    #[document(collection = "tasks")]
    struct Task {
        #[serde(rename = "_id")]
        id: i32,
        #[serde(default, with = "atomdoc::object_id")]
        owner: String,
    }
    let owners = [String::new(), "1".repeat(24), "2".repeat(24)];
    let tasks = db.repository::<Task>().await?;
    tasks.insert_many((0..).zip(owners.clone()).map(|(id, owner)| Task { id, owner })).await?;
    for (below, bound) in (0..).zip(&owners) {
        let owner = Task::OWNER;
        let filters = [owner.lt(bound), owner.lte(bound), owner.gt(bound), owner.gte(bound)];
        for (filter, expected) in filters.into_iter().zip([below, below + 1, 2 - below, 3 - below])
        {
            assert_eq!(tasks.count(filter.clone()).await?, expected, "{filter}");
        }
    }
    tasks.raw().insert_one(doc! { "_id": 3 }).await?;
    tasks.update_many(Filter::all(), Task::update().min(Task::OWNER, &owners[1])).await?;
    assert_eq!(tasks.count(Task::OWNER.lt(&owners[1])).await?, 2);
    assert_eq!(tasks.count(Task::OWNER.eq(&owners[1])).await?, 2);
    Ok(())
}

#[atomdoc::test]
async fn a_variant_that_serde_does_not_read_is_not_written(db: Database) -> Result<()> {
    #[derive(Debug, Serialize, Deserialize, Embedded)]
    enum Status {
        Open,
        #[serde(skip_deserializing)]
        Internal,
    }
    #[derive(Debug, Serialize, Deserialize, Document)]
    #[document(collection = "tickets")]
    struct Ticket {
        #[serde(rename = "_id")]
        id: i32,
        status: Status,
    }
    let tickets = seeded::<Ticket>(&db, [doc! { "_id": 1, "status": "Open" }]).await?;
    fails(
        tickets.insert_one(&Ticket { id: 2, status: Status::Internal }).await,
        ErrorKind::InvalidInput,
    );
    let update = Ticket::update().set(Ticket::STATUS, Status::Internal);
    fails(tickets.update_one(Ticket::by_id(1), update).await, ErrorKind::InvalidInput);
    assert_eq!(stored(&tickets).await?, [doc! { "_id": 1, "status": "Open" }]);
    Ok(())
}

#[atomdoc::test]
async fn an_id_that_is_not_there_is_not_an_empty_one(db: Database) -> Result<()> {
    #[derive(Debug, Serialize, Deserialize, Embedded)]
    struct Review {
        #[serde(with = "atomdoc::object_id")]
        by: String,
        #[serde(default, with = "atomdoc::object_id")]
        checker: String,
    }
    #[derive(Debug, Serialize, Deserialize, Document)]
    #[document(collection = "tasks")]
    struct Task {
        #[serde(rename = "_id")]
        id: i32,
        #[serde(with = "atomdoc::object_id")]
        first: String,
        review: Option<Review>,
    }
    let reviews = [Bson::Null, doc! { "by": null }.into()];
    let all = (0..).zip(reviews).map(|(id, it)| doc! { "_id": id, "first": null, "review": it });
    let (tasks, id) = (seeded::<Task>(&db, all).await?, "1".repeat(24));
    let (by, checker) = (Task::REVIEW.dot(Review::BY), Task::REVIEW.dot(Review::CHECKER));
    for filter in [
        by.eq(""),
        by.is_in(["", &id]),
        by.lt(&id),
        by.lte(""),
        by.gte(""),
        checker.eq(""),
        checker.lt(&id),
    ] {
        let ids = async |filter| tasks.distinct(Task::ID, filter).await;
        assert_eq!((ids(filter.clone()).await?, ids(!filter).await?), (vec![1], vec![0]));
    }

    let earliest = Task::update().min(Task::FIRST, &id);
    assert_eq!(tasks.find_one_and_upsert(Task::by_id(2), earliest).await?.first, id);
    Ok(())
}

#[atomdoc::test]
async fn edits_of_one_inner_list_each_pick_from_what_is_stored(db: Database) -> Result<()> {
    #[derive(Debug, Serialize, Deserialize, Embedded)]
    struct Parcel {
        weight: i32,
        lines: Vec<Line>,
    }
    #[derive(Debug, Serialize, Deserialize, Document)]
    #[document(collection = "shipments")]
    struct Shipment {
        parcels: Vec<Parcel>,
    }
    let lines = [0, 1].map(|sku| doc! { "sku": sku, "color": "red", "quantity": 7_i64 });
    let stored = doc! { "parcels": [{ "weight": 5, "lines": &lines[..] }] };
    let shipments = seeded::<Shipment>(&db, [stored]).await?;
    let lines = |least, filter| {
        Shipment::PARCELS.filtered(Parcel::WEIGHT.gte(least)).dot(Parcel::LINES).filtered(filter)
    };
    let (sku, red) =
        (|least, sku| lines(least, Line::SKU.eq(sku)), lines(2, Line::COLOR.eq("red")));
    let start = || Shipment::update().dynamic();
    // In a bulk, the check of the range makes each of these a pipeline.
    let after = async |update| {
        shipments.bulk().update_one(Filter::all(), update).await?;
        let lines = shipments.find_one(Filter::all()).required().await?.parcels.remove(0).lines;
        Ok::<_, atomdoc::Error>(Vec::from_iter(lines.iter().map(|it| it.quantity)))
    };
    let first = || start().inc(sku(1, 0).dot(Line::QUANTITY), 1);
    assert_eq!(after(first().inc(sku(2, 1).dot(Line::QUANTITY), 2)).await?, [8, 9]);
    assert_eq!(after(first().inc(sku(6, 1).dot(Line::QUANTITY), 2)).await?, [9, 9]);
    let twice = first().inc(red.clone().dot(Line::QUANTITY), 1);
    fails(after(twice).await, ErrorKind::PreconditionFailed);
    let recolored = start().set(sku(1, 0).dot(Line::COLOR), "blue");
    assert_eq!(after(recolored.inc(red.dot(Line::QUANTITY), 1)).await?, [10, 10]);
    Ok(())
}

#[atomdoc::test]
async fn edits_of_inner_lists_in_different_elements_stay_apart(db: Database) -> Result<()> {
    #[derive(Debug, Serialize, Deserialize, Embedded)]
    struct Item {
        sku: i32,
        tags: Vec<String>,
    }
    #[derive(Debug, Serialize, Deserialize, Embedded)]
    struct Pack {
        items: Vec<Item>,
    }
    #[derive(Debug, Serialize, Deserialize, Embedded)]
    struct Parcel {
        id: i32,
        pack: Option<Pack>,
    }
    #[derive(Debug, Serialize, Deserialize, Document)]
    #[document(collection = "shipments")]
    struct Shipment {
        parcels: Vec<Parcel>,
    }
    let shipment = |skus: [[i32; 2]; 2]| {
        let [one, two] = skus.map(|it| Vec::from(it.map(|sku| doc! { "sku": sku, "tags": [] })));
        let [one, two] =
            [(1, one), (2, two)].map(|(id, it)| doc! { "id": id, "pack": { "items": it } });
        doc! { "_id": 1, "parcels": [{ "id": 0, "pack": null }, one, two] }
    };
    let shipments = seeded::<Shipment>(&db, [shipment([[1, 2], [1, 2]])]).await?;
    let start = || Shipment::update().dynamic();

    let items = |at| Shipment::PARCELS.at(at).dot(Parcel::PACK).dot(Pack::ITEMS);
    let filter = items(1).elem_match(Item::SKU.eq(1)) & items(2).elem_match(Item::SKU.eq(2));
    let sku = |at| items(at).matched().dot(Item::SKU);
    shipments.update_one(filter, start().set(sku(1), 7).set(sku(2), 8)).await?;
    assert_eq!(stored(&shipments).await?, [shipment([[7, 2], [1, 8]])]);

    let each = |id| {
        Shipment::PARCELS.filtered(Parcel::ID.eq(id)).dot(Parcel::PACK).dot(Pack::ITEMS).each()
    };
    let update = start().pull(each(0).dot(Item::TAGS), "x").set(each(2).dot(Item::SKU), 9);
    shipments.update_one(Filter::all(), update).await?;
    assert_eq!(stored(&shipments).await?, [shipment([[7, 2], [9, 9]])]);
    Ok(())
}

#[atomdoc::test]
async fn each_variant_finds_its_inner_list_by_its_own_names(db: Database) -> Result<()> {
    #[derive(Debug, Serialize, Deserialize, Embedded)]
    #[serde(tag = "kind")]
    enum Block {
        List {
            cells: Vec<i32>,
        },
        Table {
            #[serde(alias = "rows")]
            cells: Vec<i32>,
        },
    }
    #[derive(Debug, Serialize, Deserialize, Document)]
    #[document(collection = "pages")]
    struct Page {
        blocks: Vec<Block>,
    }
    let blocks = [doc! { "kind": "List", "cells": [0] }, doc! { "kind": "Table", "rows": [0] }];
    let pages = seeded::<Page>(&db, [doc! { "blocks": &blocks[..] }]).await?;
    let update = Page::update().dynamic().set(Page::BLOCKS.at(0).dot(Block::LIST_CELLS).each(), 1);
    let update = update.set(Page::BLOCKS.at(1).dot(Block::TABLE_CELLS).each(), 2);
    pages.update_one(Filter::all(), update).await?;
    let blocks = pages.find_one(Filter::all()).required().await?.blocks;
    assert_eq!(format!("{blocks:?}"), "[List { cells: [1] }, Table { cells: [2] }]");
    Ok(())
}

#[atomdoc::test]
async fn a_default_may_hold_its_own_field(db: Database) -> Result<()> {
    #[derive(Debug, PartialEq, Serialize, Deserialize, Embedded)]
    struct Rule {
        #[serde(default = "fallback", skip_serializing_if = "Option::is_none")]
        otherwise: Option<Box<Rule>>,
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize, Document)]
    #[document(collection = "plans")]
    struct Plan {
        rule: Rule,
    }
    fn fallback() -> Option<Box<Rule>> {
        Some(Box::new(Rule { otherwise: None }))
    }
    let (plans, plan) =
        (db.repository::<Plan>().await?, Plan { rule: Rule { otherwise: fallback() } });
    plans.insert_one(&plan).await?;
    assert_eq!(plans.find(Filter::all()).await?, [plan]);
    Ok(())
}

//! `save`, `modify`, `upsert_document` and replacements.

use std::collections::HashMap;

use atomdoc::{Error, Result, bson::doc, prelude::*};

use crate::support::{fails, seeded, stored};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
struct Line {
    #[document(set_on_insert)]
    sku: String,
    note: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
struct Audit {
    #[document(set_on_insert)]
    author: String,
    editor: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "orders")]
struct Order {
    #[serde(rename = "_id")]
    id: i32,
    #[document(unique, set_on_insert)]
    code: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    #[document(inc)]
    views: i64,
    audit: Audit,
    lines: Vec<Line>,
    #[serde(skip)]
    cached: bool,
    #[serde(default)]
    #[document(version)]
    version: i64,
    #[document(updated_at)]
    updated_at: Option<DateTime>,
}

fn line(sku: &str) -> Line {
    Line { sku: sku.into(), note: String::new() }
}

/// An order from before the type had a version, with a field that the type does not know.
async fn legacy(db: &Database) -> Result<(Repository<Order>, Order)> {
    let old = doc! {
        "_id": 1, "code": "A", "note": "old", "views": 3, "audit": { "author": "ada", "editor": "ada" },
        "lines": [{ "sku": "a", "note": "" }, { "sku": "b", "note": "" }], "unknown": true,
    };
    let orders = seeded::<Order>(db, [old]).await?;
    let order = orders.get(Order::by_id(1)).required().await?;
    Ok((orders, order))
}

#[atomdoc::test]
async fn save_stamps_the_document_and_keeps_unknown_fields(db: Database) -> Result<()> {
    let (orders, mut order) = legacy(&db).await?;
    (order.note, order.cached, order.audit.editor) = (None, true, "eve".into());
    let mut stale = order.clone();
    orders.save(&mut order).await?;
    orders.save(&mut order).await?;
    assert_eq!((order.version, order.cached, order.updated_at.is_some()), (2, true, true));
    assert_eq!(orders.get(Order::by_id(1)).await?, Some(Order { cached: false, ..order.clone() }));
    let raw = stored(&orders).await?.remove(0);
    assert_eq!((raw.get_bool("unknown").ok(), raw.get("note")), (Some(true), None));

    fails(orders.save(&mut stale).await, ErrorKind::VersionConflict);
    assert_eq!(stale.version, 0);
    orders.update_one(Order::by_id(1), Order::update().inc(Order::VIEWS, 1)).await?;
    fails(orders.save(&mut order).await, ErrorKind::VersionConflict);
    orders.delete_one(Order::by_id(1)).await?;
    fails(orders.save(&mut order).await, ErrorKind::NotFound);
    Ok(())
}

#[atomdoc::test]
async fn roles_have_no_back_door(db: Database) -> Result<()> {
    let (orders, order) = legacy(&db).await?;
    let before = stored(&orders).await?;
    let forbidden: [fn(&mut Order); _] = [
        |order| order.code = "B".into(),
        |order| order.views += 1,
        |order| order.audit.author = "eve".into(),
        |order| order.lines[1].sku = "c".into(),
    ];
    for change in forbidden {
        let mut changed = order.clone();
        change(&mut changed);
        fails(orders.save(&mut changed).await, ErrorKind::InvalidInput);
        fails(orders.modify(Order::by_id(1), change).await, ErrorKind::InvalidInput);
    }
    fails(orders.modify(Order::by_id(1), |order| order.id = 2).await, ErrorKind::InvalidInput);
    fails(orders.modify(Order::by_id(1), |order| order.version = 9).await, ErrorKind::InvalidInput);
    assert_eq!(stored(&orders).await?, before);
    Ok(())
}

#[atomdoc::test]
async fn elements_may_come_and_go_and_change_what_is_not_protected(db: Database) -> Result<()> {
    let (orders, mut order) = legacy(&db).await?;
    let allowed: [fn(&mut Order); _] = [
        |order| order.lines.push(line("c")),
        |order| order.lines.reverse(),
        |order| order.lines[0].note = "gift".into(),
        |order| order.lines.retain(|line| line.sku != "b"),
    ];
    for change in allowed {
        change(&mut order);
        orders.save(&mut order).await?;
    }
    let gift = Line { note: "gift".into(), ..line("c") };
    assert_eq!(orders.get(Order::by_id(1)).required().await?.lines, [gift, line("a")]);
    Ok(())
}

#[atomdoc::test]
async fn modify_can_stop_or_do_nothing(db: Database) -> Result<()> {
    let (orders, order) = legacy(&db).await?;
    let refuse = |order: &mut Order| {
        order.note = None;
        Err(Error::new(ErrorKind::PreconditionFailed, "no"))
    };
    fails(orders.modify(Order::by_code("A"), refuse).await, ErrorKind::PreconditionFailed);
    fails(orders.modify(Order::by_code("B"), |_| ()).await, ErrorKind::NotFound);
    assert_eq!(orders.modify(Order::by_code("A"), |_| ()).await?, order);
    let note = "borrowed".to_owned();
    let changed =
        orders.modify(Order::by_code("A"), |order| order.note = Some(note.clone())).await?;
    assert_eq!((changed.version, changed.note), (1, Some(note)));
    Ok(())
}

#[atomdoc::test]
async fn upsert_document_sends_each_field_by_its_role(db: Database) -> Result<()> {
    let (orders, old) = legacy(&db).await?;
    let audit = Audit { author: "eve".into(), editor: "eve".into() };
    let lines = vec![line("a"), line("b"), line("c")];
    let import =
        Order { code: "B".into(), note: None, views: 50, audit, lines, version: 9, ..old.clone() };
    assert!(!orders.upsert_document(&import).await?.inserted());
    let merged = orders.get(Order::by_id(1)).required().await?;
    let audit = Audit { author: "ada".into(), editor: "eve".into() };
    let kept = Order {
        code: "A".into(),
        views: 3,
        audit,
        version: 1,
        updated_at: merged.updated_at,
        ..import.clone()
    };
    assert_eq!(merged, kept);

    let second = Order { id: 2, ..import.clone() };
    assert_eq!(orders.upsert_document(&second).await?.inserted_id, Some(2));
    let made = orders.get(Order::by_id(2)).required().await?;
    assert_eq!(made, Order { version: 1, updated_at: made.updated_at, ..second });

    let elsewhere = Order { id: 3, note: Some("by code".into()), ..import.clone() };
    fails(
        orders.upsert_document(&elsewhere).by(Order::by_code("A")).await,
        ErrorKind::InvalidInput,
    );
    orders.bulk().upsert_document_by(Order::by_code("B"), &elsewhere).await?;
    assert_eq!(orders.distinct(Order::ID, Order::NOTE.eq("by code")).await?, [2]);
    fails(
        orders.upsert_document(&Order { lines: vec![line("z")], ..old }).await,
        ErrorKind::InvalidInput,
    );
    Ok(())
}

#[derive(Debug, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "profiles")]
struct Profile {
    #[serde(rename = "_id")]
    id: i32,
    #[document(set_on_insert)]
    owner: String,
    #[document(version)]
    version: i32,
    #[serde(flatten)]
    extra: HashMap<String, i32>,
}

#[atomdoc::test]
async fn a_flattened_map_loses_keys_and_cannot_reach_a_field(db: Database) -> Result<()> {
    let profiles =
        seeded::<Profile>(&db, [doc! { "_id": 1, "owner": "ada", "version": 1, "a": 1, "b": 2 }])
            .await?;
    let changed = profiles
        .modify(Profile::by_id(1), |profile| profile.extra = [("b".into(), 3)].into())
        .await?;
    assert_eq!(stored(&profiles).await?, [doc! { "_id": 1, "owner": "ada", "version": 2, "b": 3 }]);
    profiles.upsert_document(&Profile { extra: [("c".into(), 4)].into(), ..changed }).await?;
    assert_eq!(stored(&profiles).await?, [doc! { "_id": 1, "owner": "ada", "version": 3, "c": 4 }]);
    for key in ["owner", "_id", "a.b", "$inc"] {
        let smuggle = |profile: &mut Profile| profile.extra.extend([(key.to_owned(), 0)]);
        fails(profiles.modify(Profile::by_id(1), smuggle).await, ErrorKind::InvalidInput);
        let set = Profile::update().set(Profile::EXTRA.key(key), 0);
        fails(profiles.update_one(Profile::by_id(1), set).await, ErrorKind::InvalidInput);
    }
    for key in ["owner", "_id"] {
        let twice =
            Profile { id: 2, owner: "eve".into(), version: 1, extra: [(key.into(), 0)].into() };
        fails(profiles.insert_one(&twice).await, ErrorKind::InvalidInput);
    }
    Ok(())
}

#[derive(Debug, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "pages")]
struct Page {
    #[serde(rename = "_id")]
    id: String,
    #[document(unique)]
    slug: String,
    body: String,
    #[document(updated_at)]
    updated_at: DateTime,
}

#[atomdoc::test]
async fn a_replacement_keeps_the_id_and_refreshes_updated_at(db: Database) -> Result<()> {
    let pages = db.repository::<Page>().await?;
    let old = DateTime::from_millis(0);
    let page = |id: &str, body: &str| Page {
        id: id.into(),
        slug: "home".into(),
        body: body.into(),
        updated_at: old,
    };
    assert_eq!(pages.replace_one(Page::by_slug("home"), &page("$1", "a")).await?.matched, 0);
    fails(
        pages.replace_one(Page::by_slug("away"), &page("$1", "a")).upsert().await,
        ErrorKind::InvalidInput,
    );
    let made = pages.replace_one(Page::by_slug("home"), &page("$1", "a")).upsert().await?;
    assert_eq!(made.inserted_id.as_deref(), Some("$1"));
    let replaced =
        pages.find_one_and_replace(Page::by_slug("home"), &page("2", "$slug")).upsert().await?;
    assert_eq!(
        (replaced.id.as_str(), replaced.body.as_str(), replaced.updated_at > old),
        ("$1", "$slug", true)
    );
    let unmet =
        pages.replace_one(Page::by_id("$1"), &page("$1", "c")).only_if(Page::BODY.eq("a")).await;
    fails(unmet, ErrorKind::PreconditionFailed);
    Ok(())
}

#[atomdoc::test]
async fn a_map_flattened_twice_cannot_reach_the_outer_fields(db: Database) -> Result<()> {
    #[derive(Serialize, Deserialize, Embedded)]
    struct Details {
        title: String,
        #[serde(flatten)]
        extra: HashMap<String, String>,
    }
    #[derive(Serialize, Deserialize, Document)]
    #[document(collection = "members")]
    struct Member {
        #[serde(rename = "_id")]
        id: i32,
        #[document(set_on_insert)]
        role: String,
        #[serde(flatten)]
        details: Details,
    }

    let members = seeded::<Member>(&db, [doc! { "_id": 1, "role": "guest", "title": "" }]).await?;
    let set = |key: &str| {
        let entry = Member::DETAILS.dot(Details::EXTRA).key(key);
        members.update_one(Member::by_id(1), Member::update().set(entry, "admin"))
    };
    let set_inside_out = |key: &str| {
        let entry = Member::DETAILS.dot(Details::EXTRA.key(key));
        members.update_one(Member::by_id(1), Member::update().set(entry, "admin"))
    };
    for key in ["role", "title"] {
        fails(set(key).await, ErrorKind::InvalidInput);
        fails(set_inside_out(key).await, ErrorKind::InvalidInput);
    }
    set("a").await?;
    set_inside_out("b").await?;
    let expected = doc! { "_id": 1, "role": "guest", "title": "", "a": "admin", "b": "admin" };
    assert_eq!(stored(&members).await?, [expected]);
    Ok(())
}

#[atomdoc::test]
async fn a_flattened_map_keeps_its_role(db: Database) -> Result<()> {
    #[derive(Serialize, Deserialize, Embedded)]
    struct Question {
        text: String,
        #[serde(flatten)]
        #[document(inc)]
        votes: HashMap<String, i64>,
    }
    #[derive(Serialize, Deserialize, Document)]
    #[document(collection = "polls")]
    struct Poll {
        #[serde(rename = "_id")]
        id: i32,
        #[document(version)]
        version: i64,
        first: Question,
        others: Vec<Question>,
    }

    let question = doc! { "text": "", "yes": 1 };
    let poll = doc! { "_id": 1, "version": 1, "first": &question, "others": [&question] };
    let polls = seeded::<Poll>(&db, [poll.clone()]).await?;
    let forbidden: [fn(&mut Poll); _] = [
        |poll| poll.others[0].votes.extend([("yes".to_owned(), 99)]),
        |poll| poll.others[0].votes.clear(),
        |poll| poll.first.votes.extend([("yes".to_owned(), 99)]),
        |poll| poll.first.votes.clear(),
    ];
    for change in forbidden {
        fails(polls.modify(Poll::by_id(1), change).await, ErrorKind::InvalidInput);
    }
    assert_eq!(stored(&polls).await?, [poll]);
    polls.modify(Poll::by_id(1), |poll| poll.others[0].text = "Tea?".into()).await?;
    assert_eq!(polls.count(Poll::OTHERS.any().dot(Question::TEXT).eq("Tea?")).await?, 1);
    Ok(())
}

#[atomdoc::test]
async fn a_missing_version_must_count_as_zero(db: Database) -> Result<()> {
    #[derive(Serialize, Deserialize, Document)]
    #[document(collection = "notes")]
    struct Note {
        #[serde(rename = "_id")]
        id: i32,
        #[serde(default = "one")]
        #[document(version)]
        version: i64,
    }
    fn one() -> i64 {
        1
    }

    let error = fails(db.repository::<Note>().await, ErrorKind::InvalidInput);
    assert!(error.to_string().contains("`version`"), "{error}");
    Ok(())
}

#[atomdoc::test]
async fn a_document_is_not_upserted_under_another_id(db: Database) -> Result<()> {
    let (orders, order) = legacy(&db).await?;
    let before = stored(&orders).await?;
    let other = Order { id: 2, note: Some("other".into()), ..order };
    fails(orders.upsert_document(&other).by(Order::by_id(1)).await, ErrorKind::InvalidInput);
    assert_eq!(stored(&orders).await?, before);
    Ok(())
}

#[atomdoc::test]
async fn a_flattened_key_cannot_repeat_a_field_of_an_embedded_struct(db: Database) -> Result<()> {
    #[derive(Debug, PartialEq, Serialize, Deserialize, Embedded)]
    struct Tag {
        name: String,
        #[serde(flatten)]
        extra: HashMap<String, String>,
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize, Document)]
    #[document(collection = "notes")]
    struct Note {
        #[serde(rename = "_id")]
        id: i32,
        main: Option<Tag>,
        others: Vec<Tag>,
    }

    let notes = db.repository::<Note>().await?;
    let tag = |key: &str| Tag { name: "a".into(), extra: [(key.into(), "b".into())].into() };
    let note = |key| Note { id: 1, main: None, others: vec![tag("colour"), tag(key)] };
    fails(notes.insert_one(&note("name")).await, ErrorKind::InvalidInput);
    notes.insert_one(&note("size")).await?;
    let set = Note::update().set(Note::MAIN, Some(tag("name"))).dynamic();
    for update in [set, Note::update().push(Note::OTHERS, tag("name")).dynamic()] {
        fails(notes.update_one(Note::by_id(1), update).await, ErrorKind::InvalidInput);
    }
    assert_eq!(notes.find(Filter::all()).await?, [note("size")]);
    Ok(())
}

#[atomdoc::test]
async fn a_flattened_key_cannot_pose_as_a_field_that_is_left_out(db: Database) -> Result<()> {
    #[derive(Serialize, Deserialize, Document)]
    #[document(collection = "accounts")]
    struct Account {
        #[serde(rename = "_id")]
        id: i32,
        #[serde(skip_serializing_if = "Option::is_none")]
        grant: Option<String>,
        #[serde(flatten)]
        extra: HashMap<String, String>,
    }

    let accounts = db.repository::<Account>().await?;
    let with =
        |key: &str| Account { id: 1, grant: None, extra: [(key.into(), "all".into())].into() };
    fails(accounts.insert_one(&with("grant")).await, ErrorKind::InvalidInput);
    accounts.insert_one(&with("wish")).await?;
    assert_eq!(stored(&accounts).await?, [doc! { "_id": 1, "wish": "all" }]);
    Ok(())
}

use std::time::Duration;

use atomdoc::{
    Change, Result,
    backend::{Index, Operation},
    bson::{doc, rawdoc},
    geo::Point,
    prelude::*,
    testing::{Fault, TestDb},
};

use crate::support::{fails, run};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "users", watch, index(text(email)), index(geo(home)))]
struct User {
    #[serde(rename = "_id")]
    id: i32,
    #[document(unique)]
    email: String,
    home: Point,
    #[document(inc)]
    logins: i64,
    #[document(version)]
    version: i64,
    #[document(deleted_at, ttl = "30d")]
    deleted_at: Option<DateTime>,
}

fn user(id: i32, email: &str) -> User {
    let home = Point::lng_lat(4.9, 52.4).unwrap();
    User { id, email: email.into(), home, logins: id.into(), version: 1, deleted_at: None }
}

fn login() -> Update<User> {
    User::update().inc(User::LOGINS, 1).dynamic()
}

async fn ids(users: &Repository<User>) -> Result<Vec<i32>> {
    users.distinct(User::ID, Filter::all()).await
}

/// Ada is deleted, and Bo is not.
async fn ada_and_bo(db: &Database) -> Result<Repository<User>> {
    let users = db.repository::<User>().await?;
    users.insert_many([user(0, "ada"), user(1, "bo")]).await?;
    assert_eq!(users.delete_one(User::by_id(0)).await?.deleted, 1);
    Ok(users)
}

#[atomdoc::test]
async fn every_delete_marks(db: Database) -> Result<()> {
    let users = db.repository::<User>().await?;
    users.insert_many((0..8).map(|id| user(id, &id.to_string()))).await?;
    assert_eq!(users.delete_many(User::ID.lt(2)).await?.deleted, 2);
    assert_eq!(users.find_one_and_delete(User::by_email("2")).await?, Some(user(2, "2")));
    let bulk = users.bulk().delete_one(User::by_id(3)).delete_one(User::by_id(0));
    let bulk = bulk.update_one(User::by_id(7), login()).delete_many(User::ID.eq(4)).await?;
    assert_eq!((bulk.deleted, bulk.matched, bulk.modified), (2, 1, 1));
    assert_eq!(users.raw().delete_one(doc! { "_id": 5 }).await?.deleted, 1);
    assert!(users.raw().find_one_and_delete(doc! { "_id": 6 }).await?.is_some());
    let unmet = users.delete_one(User::by_id(7)).only_if(User::LOGINS.eq(0)).await;
    fails(unmet, ErrorKind::PreconditionFailed);

    assert_eq!(ids(&users).await?, [7]);
    assert_eq!(ids(&users.only_deleted()).await?, [0, 1, 2, 3, 4, 5, 6]);
    assert_eq!(db.raw("users").count(doc! {}).await?, 8);
    let first = users.with_deleted().get(User::by_id(0)).required().await?;
    assert_eq!((first.version, first.deleted_at.is_some()), (2, true));
    assert_eq!(users.with_deleted().delete_many(User::ID.lt(7)).await?.deleted, 0);
    assert_eq!(users.with_deleted().get(User::by_id(0)).await?, Some(first));
    Ok(())
}

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "orders")]
struct Order {
    #[serde(rename = "_id")]
    id: i32,
    buyer: Ref<User>,
}

#[atomdoc::test]
async fn every_read_and_update_hides(db: Database) -> Result<()> {
    let (users, all) = (ada_and_bo(&db).await?, Filter::all);
    assert_eq!(users.get(User::by_id(0)).await?, None);
    assert_eq!(users.get(User::by_email("ada")).await?, None);
    assert_eq!(users.get_many([User::by_id(0), User::by_id(1)]).await?.len(), 1);
    assert_eq!(users.load([Ref::new(0), Ref::new(1)]).await?.len(), 1);
    assert_eq!((users.count(all()).await?, users.exists(User::by_id(0)).await?), (1, false));
    assert_eq!(users.find(all()).page(5, None).with_total().await?.total, 1);
    assert_eq!(users.search("ada bo").await?.len(), 1);
    assert_eq!(users.near(User::HOME, user(0, "").home).await?.len(), 1);
    assert_eq!(users.aggregate(all()).await?.len(), 1);
    assert_eq!(users.raw().find(doc! {}).await?.len(), 1);
    assert_eq!(users.raw().aggregate([doc! { "$sort": { "email": 1 } }]).await?.len(), 1);
    // Ada has no logins, so dividing by hers would fail.
    assert_eq!(users.count((User::VERSION.expr() / User::LOGINS).eq(1)).await?, 1);
    assert_eq!(users.update_many(all(), login()).await?.matched, 1);
    assert_eq!(users.update_one(User::by_id(0), login()).await?.matched, 0);

    let orders = db.repository::<Order>().await?;
    orders.insert_many([0, 1].map(|id| Order { id, buyer: Ref::new(id) })).await?;
    assert_eq!(orders.aggregate(Filter::all()).join(&users, Order::BUYER).await?.len(), 1);
    let history = orders.aggregate(Filter::all()).join(&users.with_deleted(), Order::BUYER);
    assert_eq!(history.await?.len(), 2);
    Ok(())
}

#[atomdoc::test]
async fn gets_that_share_a_request_hide_too(db: Database) -> Result<()> {
    let users = ada_and_bo(&db).await?;
    db.raw("users").update_one(doc! { "_id": 1 }, doc! { "$unset": { "deleted_at": 1 } }).await?;
    let gets = (0..64).map(|at| users.get(User::by_id(at % 2)).into_future());
    let found = futures_util::future::try_join_all(gets).await?;
    assert!(found.iter().enumerate().all(|(at, user)| user.is_some() == (at % 2 == 1)));
    Ok(())
}

#[atomdoc::test]
async fn a_deleted_document_frees_its_keys(db: Database) -> Result<()> {
    let (users, ada) = (ada_and_bo(&db).await?, || User::by_email("ada"));
    assert_eq!(users.get(ada()).explain().await?.indexes, ["email_1"]);
    users.insert_one(&user(2, "ada")).await?;
    assert_eq!(users.with_deleted().get(ada()).required().await?.id, 2);
    assert_eq!(fails(users.restore(ada()).await, ErrorKind::DuplicateKey).fields(), ["email"]);

    users.delete_one(ada()).await?;
    assert_eq!(users.with_deleted().get(ada()).required().await?.id, 2);
    assert_eq!(users.restore(ada()).await?.modified, 1);
    assert_eq!(users.get(ada()).await?, Some(User { version: 3, ..user(2, "ada") }));
    assert_eq!(users.restore(User::by_id(1)).await?.matched, 0);

    assert_eq!(users.only_deleted().purge(ada()).await?.deleted, 1);
    users.delete_many(Filter::all()).await?;
    assert_eq!(users.restore(Filter::all()).await?.modified, 2);
    assert_eq!(users.purge(User::by_id(1)).await?.deleted, 1);
    assert_eq!(ids(&users.with_deleted()).await?, [2]);
    Ok(())
}

#[atomdoc::test]
async fn a_write_that_meets_a_deleted_id_names_the_cures(db: Database) -> Result<()> {
    let (users, mut ada) = (ada_and_bo(&db).await?, user(0, "ada"));
    let stored = users.with_deleted().get(User::by_id(0)).await?;
    let whole = User::update().set(User::EMAIL, "ada").set(User::HOME, ada.home);
    for error in [
        fails(users.insert_one(&ada).await, ErrorKind::DuplicateKey),
        fails(users.upsert_document(&ada).await, ErrorKind::DuplicateKey),
        fails(users.bulk().upsert_document(&ada).await, ErrorKind::DuplicateKey),
        fails(users.upsert(User::by_id(0), whole).await, ErrorKind::DuplicateKey),
        fails(users.save(&mut ada).await, ErrorKind::NotFound),
        fails(users.modify(User::by_id(0), |it| it.email.clear()).await, ErrorKind::NotFound),
    ] {
        assert!(error.to_string().contains("`restore` it or `purge` it"), "{error}");
    }
    assert_eq!(users.with_deleted().get(User::by_id(0)).await?, stored);
    let sneaky = users.modify(User::by_id(1), |it| it.deleted_at = Some(db.now())).await;
    fails(sneaky, ErrorKind::InvalidInput);
    Ok(())
}

#[derive(Debug, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "tags")]
struct Tag {
    #[serde(rename = "_id")]
    id: i32,
    #[document(unique)]
    name: String,
    #[document(deleted_at)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    gone: Option<DateTime>,
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "tags")]
struct EarlierTag {
    #[serde(rename = "_id")]
    id: i32,
    #[document(unique)]
    name: String,
}

#[atomdoc::test]
async fn a_replacement_neither_deletes_nor_restores(db: Database) -> Result<()> {
    let tags = db.repository::<Tag>().await?;
    let tag = |name: &str, gone| Tag { id: 1, name: name.into(), gone };
    tags.insert_one(&tag("a", None)).await?;
    tags.replace_one(Tag::by_id(1), &tag("b", Some(db.now()))).await?;
    assert_eq!(tags.find_one_and_delete(Tag::by_id(1)).await?, Some(tag("b", None)));
    tags.with_deleted().replace_one(Tag::by_id(1), &tag("c", None)).await?;
    assert_eq!(tags.restore(Tag::by_name("c")).await?.modified, 1);
    assert_eq!(db.raw("tags").find(doc! {}).await?, [doc! { "_id": 1, "name": "c" }]);
    Ok(())
}

#[atomdoc::test]
async fn adding_the_field_takes_a_plan_whatever_the_old_index_is_called(
    db: Database,
) -> Result<()> {
    for name in ["name_1", "made_by_hand"] {
        let key = rawdoc! { "name": 1 };
        let index = Index { name: name.into(), key, unique: true, ..Index::default() };
        run(&db, "tags", Operation::CreateIndex(index)).await?;
        db.raw("tags").insert_one(doc! { "_id": 1, "name": "a" }).await?;
        assert!(db.schema_plan::<Tag>().await?.changes()[0].drops());
        fails(db.repository::<Tag>().await, ErrorKind::Schema);
        assert!(db.schema_plan::<Tag>().await?.apply_and_drop().await?.changes().is_empty());

        let tags = db.repository::<Tag>().await?;
        let again = Tag { id: 2, name: "a".into(), gone: None };
        fails(tags.insert_one(&again).await, ErrorKind::DuplicateKey);
        tags.delete_one(Tag::by_id(1)).await?;
        tags.insert_one(&again).await?;
        tags.raw().drop_collection().await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_plan_that_stops_at_any_step_leaves_the_key_enforced_and_can_go_on() -> Result<()> {
    for steps in 0..6 {
        let db = TestDb::new();
        let earlier = db.repository::<EarlierTag>().await?;
        earlier.insert_one(&EarlierTag { id: 1, name: "a".into() }).await?;
        let plan = db.schema_plan::<Tag>().await?;
        db.inject(Fault::unreachable().skip(steps));
        assert_eq!(plan.apply_and_drop().await.is_ok(), steps == 5);
        db.heal();
        let twin = db.raw("tags").insert_one(doc! { "_id": 2, "name": "a" }).await;
        fails(twin, ErrorKind::DuplicateKey);
        assert!(db.schema_plan::<Tag>().await?.apply_and_drop().await?.changes().is_empty());
    }
    Ok(())
}

#[tokio::test]
async fn a_ttl_on_the_field_empties_the_bin() -> Result<()> {
    let db = TestDb::new();
    let users = ada_and_bo(&db).await?;
    db.clock().advance(Duration::from_secs(31 * 24 * 3600));
    assert_eq!(ids(&users.with_deleted()).await?, [1]);
    Ok(())
}

#[atomdoc::test]
async fn replica_set_watch_tells_delete_restore_and_purge_apart(db: Database) -> Result<()> {
    let users = ada_and_bo(&db).await?;
    let mut changes = users.watch(Filter::all()).await?;
    users.with_deleted().update_one(User::by_id(0), login()).await?;
    users.delete_one(User::by_id(1)).await?;
    users.restore(User::by_id(1)).await?;
    users.purge(User::by_id(0)).await?;
    let mut next = async || changes.try_next().await.map(|event| event.unwrap().change);
    assert_eq!(next().await?, Change::Deleted(user(1, "bo")));
    let Change::Updated { before, after } = next().await? else { panic!("expected a restore") };
    assert_eq!((before.deleted_at.is_some(), after.deleted_at), (true, None));
    assert!(matches!(next().await?, Change::Deleted(User { id: 0, deleted_at: Some(_), .. })));
    Ok(())
}

#[atomdoc::test]
async fn get_many_gives_one_document_for_a_key_that_deleted_ones_share(db: Database) -> Result<()> {
    let users = db.repository::<User>().await?;
    for id in 1..=3 {
        users.delete_one(User::by_email("a")).await?;
        users.insert_one(&user(id, "a")).await?;
    }
    users.insert_one(&user(4, "b")).await?;
    let keys = || ["b", "a"].map(User::by_email);
    let ids = |found: Vec<User>| Vec::from_iter(found.iter().map(|it| it.id));
    assert_eq!(ids(users.with_deleted().get_many(keys()).await?), [4, 3]);
    assert_eq!(ids(users.only_deleted().get_many(keys()).await?), [2]);
    assert_eq!(ids(users.with_deleted().get_many(keys()).sort(User::ID.asc()).await?), [3, 4]);
    let page = users.with_deleted().get_many(keys()).numbered_page(1, 1).await?;
    assert_eq!((ids(page.items), page.total), (vec![4], 2));
    let page = users.get_many(keys()).numbered_page(2, 1).await?;
    assert_eq!(ids(page.items), [4, 3]);
    fails(users.with_deleted().get_many(keys()).page(1, None).await, ErrorKind::InvalidInput);
    let unknown = users.with_deleted().get_many([User::by_email("c")]).sort(User::ID.asc());
    assert!(unknown.await?.is_empty());
    Ok(())
}

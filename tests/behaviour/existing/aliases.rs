//! A field that is renamed during a rolling deploy.

use atomdoc::{Result, bson::doc, prelude::*};

use crate::support::{fails, seeded, stored};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, Embedded)]
struct Address {
    #[serde(alias = "town")]
    city: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "users")]
struct User {
    #[serde(rename = "_id")]
    id: i32,
    #[serde(alias = "nick", alias = "handle")]
    #[document(index)]
    name: String,
    #[serde(default, alias = "visits")]
    #[document(inc)]
    logins: i64,
    #[serde(default, alias = "addr")]
    address: Address,
    #[serde(default)]
    #[document(version)]
    version: i64,
}

#[derive(Projection)]
#[projection(of = User)]
struct Name {
    name: String,
}

async fn users(db: &Database) -> Result<Repository<User>> {
    let old = doc! { "_id": 1, "nick": "c", "visits": 5_i64, "addr": { "town": "Oslo", "zip": 1 } };
    seeded(
        db,
        [old, doc! { "_id": 2, "name": "b", "logins": 7_i64 }, doc! { "_id": 3, "handle": "a" }],
    )
    .await
}

#[atomdoc::test]
async fn reads_see_every_name(db: Database) -> Result<()> {
    let users = users(&db).await?;
    let ids = |filter: Filter<User>| users.distinct(User::ID, filter);
    assert_eq!(ids(User::NAME.is_in(["a", "c"])).await?, [1, 3]);
    assert_eq!(ids(User::NAME.ne("c")).await?, [2, 3]);
    assert_eq!(ids(User::LOGINS.eq(0)).await?, [3]);
    assert_eq!(ids(User::ADDRESS.dot(Address::CITY).starts_with("O")).await?, [1]);
    assert_eq!(ids((User::LOGINS + 1).eq(6)).await?, [1]);
    assert_eq!(users.distinct(User::NAME, Filter::all()).await?, ["a", "b", "c"]);
    assert_eq!(users.find(User::NAME.eq("a")).explain().await?.documents_examined, 1);

    let page =
        |cursor| users.find(Filter::all()).sort(User::NAME.asc()).select::<Name>().page(2, cursor);
    let first = page(None).await?.map(|it| it.name);
    assert_eq!(
        [first.items, page(first.next).await?.map(|it| it.name).items].concat(),
        ["a", "b", "c"]
    );
    let twins = users.aggregate(Filter::all()).join(&users, (User::NAME, User::NAME));
    assert_eq!(twins.await?.len(), 3);
    Ok(())
}

#[atomdoc::test]
async fn a_write_never_leaves_two_names(db: Database) -> Result<()> {
    let users = users(&db).await?;
    let update = User::update().inc(User::LOGINS, 1).set(User::ADDRESS.dot(Address::CITY), "Rome");
    users.update_one(User::by_id(1), update).await?;
    let address = doc! { "zip": 1, "city": "Rome" };
    let expected =
        doc! { "_id": 1, "nick": "c", "logins": 6_i64, "address": address, "version": 1_i64 };
    assert_eq!(stored(&users).await?[0], expected);

    let mut first = users.get(User::by_id(1)).required().await?;
    first.name = "saved".into();
    users.save(&mut first).await?;
    users.upsert_document(&User { id: 3, name: "imported".into(), ..first }).await?;
    users.upsert(User::by_id(4), User::update().set(User::NAME, "new")).await?;
    assert_eq!(users.distinct(User::NAME, Filter::all()).await?, ["b", "imported", "new", "saved"]);
    for document in stored(&users).await? {
        assert!(
            !["nick", "handle", "visits", "addr"].iter().any(|old| document.contains_key(old)),
            "{document}"
        );
    }
    Ok(())
}

#[atomdoc::test]
async fn two_values_for_one_field_are_an_error_until_it_is_set(db: Database) -> Result<()> {
    let users = seeded::<User>(&db, [doc! { "_id": 1, "nick": "a", "name": "b" }]).await?;
    let error = fails(users.get(User::by_id(1)).await, ErrorKind::Decode).to_string();
    assert!(error.contains("`name` and `nick`"), "{error}");
    let set = User::update().set(User::NAME, "c");
    assert_eq!(users.find_one_and_update(User::by_id(1), set).required().await?.name, "c");
    Ok(())
}

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "shops", unique(Self::ADDRESS.dot(Address::CITY)))]
struct Shop {
    address: Address,
}

#[atomdoc::test]
async fn a_unique_path_through_an_alias_is_refused_by_name(db: Database) -> Result<()> {
    let error = fails(db.repository::<Shop>().await, ErrorKind::InvalidInput).to_string();
    assert!(error.contains("`address.city` cannot have an `alias`"), "{error}");
    Ok(())
}

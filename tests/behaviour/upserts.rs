use std::collections::BTreeMap;

use atomdoc::{Result, bson::doc, prelude::*};

use crate::support::{fails, stored};

#[derive(Debug, Default, PartialEq, Serialize, Deserialize, Embedded)]
#[serde(default)]
struct Stats {
    #[document(inc)]
    views: i64,
    #[document(inc)]
    shares: i32,
}

fn english() -> String {
    "en".into()
}

#[derive(Debug, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "accounts")]
struct Account {
    #[serde(rename = "_id")]
    id: ObjectId,
    #[document(unique(collation = Collation::new("en").ignore_case()))]
    email: String,
    #[document(unique)]
    phone: Option<String>,
    name: String,
    #[serde(default = "english")]
    language: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    tags: Vec<String>,
    #[document(inc)]
    logins: u32,
    #[document(inc)]
    by_day: BTreeMap<String, i32>,
    #[serde(default)]
    stats: Stats,
    #[document(version)]
    version: i32,
    #[document(created_at)]
    created_at: DateTime,
    #[document(updated_at)]
    #[serde(with = "atomdoc::date")]
    updated_at: std::time::SystemTime,
}

fn named(name: &str) -> Update<Account> {
    Account::update().set(Account::NAME, name).dynamic()
}

#[atomdoc::test]
async fn a_new_document_is_what_insert_one_would_store(db: Database) -> Result<()> {
    let accounts = db.repository::<Account>().await?;
    let visit =
        Account::update().set(Account::NAME, "Ada").inc(Account::STATS.dot(Stats::VIEWS), 2);
    let made = accounts.find_one_and_upsert(Account::by_email("a@x"), visit).await?;
    let expected = Account {
        email: "a@x".into(),
        phone: None,
        name: "Ada".into(),
        language: english(),
        tags: Vec::new(),
        logins: 0,
        by_day: BTreeMap::new(),
        stats: Stats { views: 2, shares: 0 },
        version: 1,
        updated_at: made.created_at.to_system_time(),
        ..made
    };
    let copies = db.repository::<Account>().collection("copies").await?;
    copies.insert_one(&expected).await?;
    assert_eq!(stored(&accounts).await?, stored(&copies).await?);
    Ok(())
}

#[atomdoc::test]
async fn says_whether_it_inserted(db: Database) -> Result<()> {
    let accounts = db.repository::<Account>().await?;
    let count =
        || Account::update().set_on_insert(Account::NAME, "Ada").inc(Account::BY_DAY.key("mon"), 1);
    let first = accounts.upsert(Account::by_email("a@x"), count()).await?;
    let second = accounts.upsert(Account::by_email("A@X"), count()).await?;
    assert_eq!((second.inserted(), second.modified), (false, true));
    let ada = accounts.get(Account::by_email("a@X")).required().await?;
    assert_eq!(
        (Some(ada.id), ada.email.as_str(), ada.by_day["mon"], ada.version),
        (first.inserted_id, "a@x", 2, 2)
    );
    assert_eq!(
        accounts.find_one_and_upsert(Account::by_email("b@x"), count()).before().await?,
        None
    );
    Ok(())
}

#[atomdoc::test]
async fn a_real_collision_is_an_error(db: Database) -> Result<()> {
    let accounts = db.repository::<Account>().await?;
    let claim = |phone, email| {
        accounts.upsert(Account::by_phone(phone), named("Ada").set_on_insert(Account::EMAIL, email))
    };
    assert!(claim("1", "a@x").await?.inserted());
    assert!(!claim("1", "b@x").await?.inserted());
    let taken = fails(claim("2", "A@x").await, ErrorKind::DuplicateKey);
    assert_eq!(taken.index(), Some("email_1"));
    assert!(!format!("{taken} {taken:?}").to_lowercase().contains("a@x"));
    Ok(())
}

#[atomdoc::test]
async fn a_dynamic_upsert_is_checked_before_it_is_sent(db: Database) -> Result<()> {
    let accounts = db.repository::<Account>().await?;
    for (update, complaint) in [
        (Account::update().dynamic(), "without the required field `name`"),
        (
            Account::update().set_some(Account::NAME, None::<&str>).dynamic(),
            "without the required field `name`",
        ),
        (named("Ada").set(Account::EMAIL, "b@x"), "`email` is the key"),
        (named("Ada").dec(Account::LOGINS, 1), "needs a stored document"),
        (named("Ada").set(Account::TAGS.at(0), "a"), "needs a stored document"),
    ] {
        let refused =
            fails(accounts.upsert(Account::by_email("a@x"), update).await, ErrorKind::InvalidInput);
        assert!(refused.to_string().contains(complaint), "{refused}");
    }
    assert_eq!(accounts.count(Filter::all()).await?, 0);
    Ok(())
}

#[atomdoc::test]
async fn a_precondition_holds_for_a_stored_document_only(db: Database) -> Result<()> {
    let accounts = db.repository::<Account>().await?;
    let rename = |to, from| {
        accounts
            .find_one_and_upsert(
                Account::by_phone("1"),
                named(to).set_on_insert(Account::EMAIL, "a@x"),
            )
            .only_if(Account::NAME.eq(from) & Account::LANGUAGE.ne("de"))
    };
    assert_eq!(rename("Ada", "nobody").await?.name, "Ada");
    fails(rename("Eve", "nobody").await, ErrorKind::PreconditionFailed);
    assert_eq!(rename("Eve", "Ada").await?.version, 2);
    Ok(())
}

#[atomdoc::test]
async fn a_keys_collation_reaches_nothing_but_the_key(db: Database) -> Result<()> {
    let accounts = db.repository::<Account>().await?;
    let key = || Account::by_email("ADA@x");
    accounts
        .upsert(Account::by_email("ada@x"), named("Ada").add_to_set(Account::TAGS, "rust"))
        .await?;
    fails(
        accounts.update_one(key(), named("Eve")).only_if(Account::NAME.eq("ada")).await,
        ErrorKind::PreconditionFailed,
    );
    let tagged = accounts
        .find_one_and_update(key(), Account::update().add_to_set(Account::TAGS, "Rust"))
        .await?;
    assert_eq!(tagged.unwrap().tags, ["rust", "Rust"]);
    fails(accounts.count(key() & Account::NAME.eq("ada")).await, ErrorKind::InvalidInput);
    assert_eq!(
        accounts.count(Account::NAME.eq("ada").collate(Collation::new("en").ignore_case())).await?,
        1
    );
    assert_eq!(accounts.get_many([key(), Account::by_email("eve@x")]).await?.len(), 1);
    Ok(())
}

#[derive(Debug, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "notes")]
struct Note {
    #[serde(rename = "_id", skip_serializing_if = "Option::is_none")]
    id: Option<ObjectId>,
    #[document(unique)]
    slug: String,
}

#[atomdoc::test]
async fn an_optional_id_is_generated(db: Database) -> Result<()> {
    let notes = db.repository::<Note>().await?;
    let id: ObjectId = notes.insert_one(&Note { id: None, slug: "a".into() }).await?;
    let upserted = notes.upsert(Note::by_slug("b"), Note::update().dynamic()).await?.inserted_id;
    assert_eq!(
        stored(&notes).await?,
        [doc! { "_id": id, "slug": "a" }, doc! { "_id": upserted, "slug": "b" }]
    );
    assert_eq!(notes.get(Note::by_id(id)).await?, Some(Note { id: Some(id), slug: "a".into() }));
    Ok(())
}

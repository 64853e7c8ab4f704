//! Request bodies as updates. Each starts from JSON text, where absent and null differ.

use std::time::{Duration, SystemTime};

use atomdoc::{Result, bson::doc, prelude::*};

use crate::support::{fails, stored};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
struct Address {
    city: String,
    zip: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "users")]
struct User {
    #[serde(rename = "_id")]
    id: i32,
    #[serde(rename = "n")]
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    nick_name: Option<String>,
    #[serde(with = "atomdoc::date")]
    born: Option<SystemTime>,
    tags: Vec<String>,
    home: Address,
    work: Option<Address>,
    #[document(inc)]
    edits: i64,
    #[document(version)]
    version: i64,
}

#[derive(Debug, Patch)]
#[patch(of = Address)]
struct AddressPatch {
    city: Option<String>,
    zip: Option<Option<String>>,
}

#[derive(Debug, Patch)]
#[patch(of = User)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct UserPatch {
    #[serde(rename = "displayName")]
    name: Option<String>,
    nick_name: Option<Option<String>>,
    #[serde(with = "atomdoc::date")]
    born: Option<Option<SystemTime>>,
    tags: Option<Vec<String>>,
    home: Option<AddressPatch>,
    work: Option<Option<AddressPatch>>,
}

fn body(json: &str) -> UserPatch {
    serde_json::from_str(json).expect("the body is a patch")
}

fn ada() -> User {
    let home = Address { city: "London".into(), zip: Some("W1".into()) };
    let (name, nick_name, tags) = ("Ada".into(), Some("ada".into()), vec!["a".into()]);
    User {
        id: 1,
        name,
        nick_name,
        born: None,
        tags,
        work: Some(home.clone()),
        home,
        edits: 0,
        version: 1,
    }
}

async fn users(db: &Database) -> Result<Repository<User>> {
    let users = db.repository::<User>().await?;
    users.insert_one(&ada()).await?;
    Ok(users)
}

#[atomdoc::test]
async fn absent_keeps_and_null_clears(db: Database) -> Result<()> {
    let (users, mut expected) = (users(&db).await?, ada());
    type Change = fn(&mut User);
    let changes: [(&str, Change); 6] = [
        (r#"{"displayName": "$name"}"#, |it| it.name = "$name".into()),
        (r#"{"nickName": null, "tags": []}"#, |it| (it.nick_name, it.tags) = (None, Vec::new())),
        (r#"{"born": "1970-01-01T00:00:01Z"}"#, |it| {
            it.born = Some(SystemTime::UNIX_EPOCH + Duration::from_secs(1))
        }),
        (r#"{"home": {"zip": null}, "born": null}"#, |it| (it.home.zip, it.born) = (None, None)),
        (r#"{"work": {"city": "Paris"}}"#, |it| {
            it.work.iter_mut().for_each(|it| it.city = "Paris".into())
        }),
        (r#"{"work": null}"#, |it| it.work = None),
    ];
    for (json, change) in changes {
        let update = User::update().patch(&body(json)).inc(User::EDITS, 1);
        change(&mut expected);
        (expected.edits, expected.version) = (expected.edits + 1, expected.version + 1);
        assert_eq!(
            users.find_one_and_update(User::by_id(1), update).required().await?,
            expected,
            "{json}"
        );
    }
    let into_nothing = User::update().patch(&body(r#"{"work": {"city": "Rome"}, "tags": ["b"]}"#));
    fails(users.update_one(User::by_id(1), into_nothing).await, ErrorKind::PreconditionFailed);
    let twice = User::update().set(User::NAME, "Eve").patch(&body(r#"{"displayName": "Bob"}"#));
    fails(users.update_one(User::by_id(1), twice).await, ErrorKind::InvalidInput);
    assert_eq!(users.get(User::by_id(1)).await?, Some(expected));
    Ok(())
}

#[atomdoc::test]
async fn an_empty_patch_changes_nothing_and_still_reports(db: Database) -> Result<()> {
    let users = users(&db).await?;
    let (before, empty) = (stored(&users).await?, User::update().patch(&body(r#"{"home": {}}"#)));
    let updated = users.update_one(User::by_id(1), empty.clone()).await?;
    assert_eq!((updated.matched, updated.modified), (1, 0));
    assert_eq!(users.find_one_and_update(User::by_id(1), empty.clone()).await?, Some(ada()));
    assert_eq!(users.update_one(User::by_id(2), empty.clone()).await?.matched, 0);
    let unmet = users.update_one(User::by_id(1), empty).only_if(User::NAME.eq("Eve"));
    fails(unmet.await, ErrorKind::PreconditionFailed);
    assert_eq!(stored(&users).await?, before);
    Ok(())
}

#[atomdoc::test]
async fn a_nested_patch_keeps_fields_that_the_struct_does_not_know(db: Database) -> Result<()> {
    let users = users(&db).await?;
    users.raw().update_one(doc! {}, doc! { "$set": { "home.floor": 3 } }).await?;
    users
        .update_one(User::by_id(1), User::update().patch(&body(r#"{"home": {"city": "Bath"}}"#)))
        .await?;
    let home = doc! { "city": "Bath", "zip": "W1", "floor": 3 };
    assert_eq!(stored(&users).await?[0].get_document("home").ok(), Some(&home));
    Ok(())
}

#[test]
fn a_body_that_cannot_be_applied_is_refused_by_name() {
    for (json, complaint) in [
        (r#"{"displayName": null}"#, "`displayName` cannot be null"),
        (r#"{"home": null}"#, "`home` cannot be null"),
        (r#"{"work": {"city": null}}"#, "`city` cannot be null"),
        (r#"{"version": 9}"#, "unknown field `version`"),
        (r#"{"tags": [], "tags": []}"#, "duplicate field `tags`"),
    ] {
        let error = serde_json::from_str::<UserPatch>(json).expect_err(json).to_string();
        assert!(error.contains(complaint), "{error}");
    }
}

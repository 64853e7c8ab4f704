//! Collections of several kinds of document.

use atomdoc::{Result, bson::doc, prelude::*};

use crate::support::{fails, in_parallel, stored};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "accounts", index(kind))]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Account {
    Person {
        #[serde(rename = "_id")]
        id: ObjectId,
        #[document(tenant)]
        org: String,
        #[document(unique)]
        email: String,
        name: String,
        #[document(inc)]
        credits: i64,
        #[document(version)]
        version: i64,
        #[document(updated_at)]
        updated_at: DateTime,
    },
    Bot {
        #[serde(rename = "_id")]
        id: ObjectId,
        #[document(tenant)]
        org: String,
        /// Its owner's, which several bots can share.
        email: String,
        #[document(unique, set_on_insert)]
        token: String,
        #[serde(default)]
        scopes: Vec<String>,
        #[document(inc)]
        credits: i64,
        #[document(version)]
        version: i64,
        #[document(updated_at)]
        updated_at: DateTime,
    },
    #[serde(other)]
    Unknown,
}

fn person(email: &str) -> NewAccount {
    NewAccount::Person { email: email.into(), name: "Ada".into(), credits: 5 }
}

fn bot(email: &str, token: &str) -> NewAccount {
    NewAccount::Bot { email: email.into(), token: token.into(), scopes: Vec::new(), credits: 0 }
}

async fn accounts(db: &Database) -> Result<Repository<Account>> {
    Ok(db.repository::<Account>().await?.for_tenant("acme"))
}

#[atomdoc::test]
async fn an_index_and_its_key_cover_one_variant(db: Database) -> Result<()> {
    let accounts = accounts(&db).await?;
    for new in [bot("ada@x", "t1"), person("ada@x"), bot("ada@x", "t2"), person("bob@x")] {
        accounts.create(new).await?;
    }
    fails(accounts.create(person("ada@x")).await, ErrorKind::DuplicateKey);
    fails(accounts.create(bot("eve@x", "t1")).await, ErrorKind::DuplicateKey);
    db.repository::<Account>().await?.for_tenant("other").create(person("ada@x")).await?;

    let by_email = || accounts.get(Account::by_email("ada@x"));
    assert!(matches!(by_email().await?, Some(Account::Person { version: 1, .. })));
    assert_eq!(by_email().explain().await?.indexes, ["person_org_1_email_1"]);
    assert_eq!(accounts.count(Account::EMAIL.eq("ada@x")).await?, 3);
    assert_eq!(accounts.count(Filter::is(Account::BOT) & Account::EMAIL.eq("ada@x")).await?, 2);
    let keys = [Account::by_token("t2").dynamic(), Account::by_email("bob@x").dynamic()];
    assert!(matches!(
        accounts.get_many(keys).await?[..],
        [Account::Bot { .. }, Account::Person { .. }]
    ));
    assert!(db.schema_plan::<Account>().await?.changes().is_empty());
    Ok(())
}

#[atomdoc::test]
async fn an_upsert_names_one_variant_and_completes_it(db: Database) -> Result<()> {
    let accounts = accounts(&db).await?;
    let visit = Account::update().set_on_insert(Account::NAME, "Ada").inc(Account::CREDITS, 1);
    let racing = in_parallel(8, |_| {
        accounts.upsert(Account::by_email("ada@x"), visit.clone()).into_future()
    });
    assert_eq!(racing.await.into_iter().flatten().filter(|it| it.inserted()).count(), 1);
    let Account::Person { id, credits: 8, version: 8, .. } =
        accounts.get(Account::by_email("ada@x")).required().await?
    else {
        panic!("the visits were not counted")
    };

    let as_bot = Account::update().set(Account::EMAIL, "x").set_on_insert(Account::TOKEN, "t");
    fails(accounts.upsert(Account::by_id(id), as_bot.clone()).await, ErrorKind::PreconditionFailed);
    let in_bulk = accounts.bulk().upsert(Account::by_id(id), as_bot.clone());
    fails(in_bulk.await, ErrorKind::PreconditionFailed);
    let created = accounts.find_one_and_upsert(Account::by_id(ObjectId::new()), as_bot).await?;
    assert!(matches!(created, Account::Bot { credits: 0, version: 1, .. }));

    let (key, either) =
        (|| Account::by_id(ObjectId::new()), Account::update().set(Account::EMAIL, "x"));
    let error = fails(accounts.upsert(key(), either.clone()).await, ErrorKind::InvalidInput);
    assert!(error.to_string().contains("`.variant(..)`"), "{error}");
    let error = fails(
        accounts.upsert(key(), either.variant(Account::PERSON)).await,
        ErrorKind::InvalidInput,
    );
    assert!(error.to_string().contains("`name`"), "{error}");
    assert_eq!(accounts.count(Filter::all()).await?, 2);
    Ok(())
}

#[atomdoc::test]
async fn an_update_needs_the_variant_of_its_field(db: Database) -> Result<()> {
    let accounts = accounts(&db).await?;
    accounts.bulk().create(person("ada@x")).create(bot("ada@x", "t")).await?;
    let (before, grant) =
        (stored(&accounts).await?, Account::update().push(Account::SCOPES, "read"));
    let error = fails(
        accounts.update_one(Account::by_email("ada@x"), grant.clone()).await,
        ErrorKind::PreconditionFailed,
    );
    assert!(error.to_string().contains("the document to be of the variant `bot`"), "{error}");
    fails(accounts.update_many(Filter::all(), grant.clone()).await, ErrorKind::PreconditionFailed);
    assert_eq!(stored(&accounts).await?, before);
    assert_eq!(accounts.update_one(Account::by_token("none"), grant.clone()).await?.matched, 0);
    assert_eq!(accounts.update_many(Filter::is(Account::BOT), grant).await?.modified, 1);
    Ok(())
}

#[atomdoc::test]
async fn a_whole_document_can_take_another_variant(db: Database) -> Result<()> {
    let accounts = accounts(&db).await?;
    let ada = accounts.create(person("ada@x")).await?;
    let Account::Person { id, org, email, updated_at, .. } = ada.clone() else { unreachable!() };
    accounts.raw().update_one(doc! {}, doc! { "$set": { "newer": true } }).await?;
    let as_bot = |credits, version| Account::Bot {
        id,
        org: org.clone(),
        email: email.clone(),
        token: "t".into(),
        scopes: Vec::new(),
        credits,
        version,
        updated_at,
    };
    fails(accounts.save(&mut as_bot(99, 1)).await, ErrorKind::InvalidInput);
    let mut changed = as_bot(5, 1);
    accounts.save(&mut changed).await?;
    assert_eq!(accounts.get(Account::by_token("t")).await?, Some(changed));
    let names = async || {
        Ok::<_, atomdoc::Error>(Vec::from_iter(stored(&accounts).await?[0].keys().cloned()))
    };
    assert!(names().await?.contains(&"newer".into()) && !names().await?.contains(&"name".into()));

    accounts.upsert_document(&as_bot(99, 0)).await?;
    accounts.upsert_document(&ada).await?;
    let found = accounts.get(Account::by_id(id)).required().await?;
    assert!(matches!(found, Account::Person { credits: 5, version: 4, .. }), "{found:?}");
    assert!(names().await?.contains(&"newer".into()) && !names().await?.contains(&"token".into()));
    Ok(())
}

#[atomdoc::test]
async fn a_document_of_an_unknown_kind_is_read_and_never_written(db: Database) -> Result<()> {
    #[derive(Debug, PartialEq, Projection)]
    #[projection(of = Account)]
    struct Contact {
        org: String,
        email: Option<String>,
    }
    let (accounts, id) = (accounts(&db).await?, ObjectId::new());
    accounts
        .raw()
        .insert_one(doc! { "_id": id, "org": "acme", "kind": "team", "email": 7 })
        .await?;
    accounts.create(person("ada@x")).await?;
    assert_eq!(accounts.find(Filter::is(Account::UNKNOWN)).await?, [Account::Unknown]);
    let contacts =
        accounts.find(Filter::all()).sort(Account::EMAIL.asc()).select::<Contact>().await?;
    assert_eq!(
        Vec::from_iter(contacts.iter().map(|it| it.email.as_deref())),
        [None, Some("ada@x")]
    );
    assert_eq!(contacts[0].org, "acme");

    fails(accounts.insert_one(&Account::Unknown).await, ErrorKind::InvalidInput);
    fails(accounts.modify(Account::by_id(id), |_| ()).await, ErrorKind::InvalidInput);
    assert_eq!(accounts.delete_one(Account::by_id(id)).await?.deleted, 1);
    Ok(())
}

#[atomdoc::test]
async fn variants_can_hold_structs(db: Database) -> Result<()> {
    #[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
    struct Photo {
        #[serde(rename = "_id")]
        id: String,
        #[document(inc)]
        views: i64,
    }
    #[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
    struct Song {
        #[serde(rename = "_id")]
        id: String,
        title: String,
    }
    #[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
    #[document(collection = "media", unique(Self::SONG.dot(Song::TITLE)))]
    #[serde(tag = "type")]
    enum Media {
        Photo(Photo),
        Song(Song),
    }
    let media = db.repository::<Media>().await?;
    let song = Media::Song(Song { id: "s".into(), title: "Air".into() });
    assert_eq!(media.insert_one(&song).await?, "s");
    let view = Media::update().inc(Media::PHOTO.dot(Photo::VIEWS), 1);
    for id in ["a", "b", "a"] {
        media.upsert(Media::by_id(id), view.clone()).await?;
    }
    fails(media.upsert(Media::by_id("s"), view).await, ErrorKind::PreconditionFailed);
    assert_eq!(
        media.get(Media::by_id("a")).await?,
        Some(Media::Photo(Photo { id: "a".into(), views: 2 }))
    );
    assert_eq!(media.find(Media::SONG.dot(Song::TITLE).starts_with("A")).await?, [song]);
    Ok(())
}

#[atomdoc::test]
async fn an_unknown_tag_is_named_with_its_document(db: Database) -> Result<()> {
    #[derive(Debug, Serialize, Deserialize, Document)]
    #[document(collection = "events")]
    #[serde(tag = "type")]
    enum Event {
        Started,
    }
    let events = db.repository::<Event>().await?;
    events.insert_one(&Event::Started).await?;
    events.raw().insert_one(doc! { "_id": 41, "type": "Paused" }).await?;
    let error = fails(events.find(Filter::all()).await, ErrorKind::Decode);
    assert!(error.to_string().contains("41") && error.to_string().contains("Paused"), "{error}");
    assert_eq!(events.find(Filter::is(Event::STARTED)).await?.len(), 1);
    Ok(())
}

#[atomdoc::test]
async fn a_key_on_the_enum_covers_each_variant_that_has_its_field(db: Database) -> Result<()> {
    #[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
    #[document(collection = "pages", unique(slug))]
    #[serde(tag = "type")]
    enum Page {
        Article {
            #[document(auto_increment)]
            number: i64,
            slug: String,
            #[document(unique)]
            title: String,
        },
        Video {
            #[document(auto_increment)]
            number: i64,
            slug: String,
            #[document(unique)]
            title: String,
            #[serde(default)]
            seconds: i32,
        },
        Draft {
            #[document(auto_increment)]
            number: i64,
            #[document(ttl = "1d")]
            touched: DateTime,
        },
    }
    let pages = db.repository::<Page>().await?;
    let draft = || NewPage::Draft { touched: DateTime::now() };
    pages.bulk().create(draft()).create(draft()).await?;
    let article = pages.create(NewPage::Article { slug: "a".into(), title: "Rust".into() }).await?;
    let video = Page::update().set(Page::TITLE, "Rust").set(Page::SECONDS, 9);
    fails(pages.upsert(Page::by_slug("a"), video.clone()).await, ErrorKind::PreconditionFailed);
    let video = pages.find_one_and_upsert(Page::by_slug("v"), video).await?;
    assert!(matches!(video, Page::Video { number: 4, .. }), "{video:?}");
    let taken = NewPage::Video { slug: "a".into(), title: "Go".into(), seconds: 0 };
    fails(pages.create(taken).await, ErrorKind::DuplicateKey);

    assert_eq!(pages.get(Page::by_video_title("Rust")).await?.as_ref(), Some(&video));
    assert_eq!(pages.get(Page::by_slug("v")).explain().await?.indexes, ["Article_Video_slug_1"]);
    assert_eq!(pages.get_many(["v", "a"].map(Page::by_slug)).await?, [video, article]);
    assert!(db.schema_plan::<Page>().await?.changes().is_empty());
    Ok(())
}

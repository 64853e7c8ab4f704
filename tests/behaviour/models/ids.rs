//! Ids that are generated, that are text in Rust, and that are not in the struct at all.

use std::collections::BTreeMap;

use atomdoc::{
    Result,
    bson::{Bson, doc, spec::BinarySubtype},
    prelude::*,
};
use uuid::Uuid;

use crate::support::{fails, stored};

fn slug() -> String {
    format!("post-{}", fastrand::u64(..))
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "posts")]
struct Post {
    #[serde(rename = "_id", with = "atomdoc::uuid")]
    #[document(generate = Uuid::now_v7)]
    id: Uuid,
    #[document(unique, set_on_insert, generate = slug)]
    slug: String,
    #[document(unique)]
    title: String,
    #[serde(default, with = "atomdoc::uuid")]
    readers: Vec<Uuid>,
    parent: Option<Ref<Post>>,
}

#[atomdoc::test]
async fn generate_fills_creates_and_upserts(db: Database) -> Result<()> {
    let posts = db.repository::<Post>().await?;
    let first =
        posts.create(NewPost { title: "a".into(), readers: Vec::new(), parent: None }).await?;
    let reply =
        || Post::update().set(Post::PARENT, Ref::to(&first)).add_to_set(Post::READERS, first.id);
    let second = posts.find_one_and_upsert(Post::by_title("b"), reply()).await?;
    assert_eq!(posts.find_one_and_upsert(Post::by_title("b"), reply()).await?, second);
    assert!(second.id > first.id && second.slug != first.slug && second.slug.starts_with("post-"));
    posts
        .bulk()
        .upsert(Post::by_slug("mine"), reply().set(Post::TITLE, "c"))
        .upsert(Post::by_title("d"), reply())
        .await?;

    let later = posts
        .find(Post::ID.gt(first.id) & Post::READERS.contains(first.id))
        .sort(Post::ID.asc())
        .await?;
    assert_eq!(Vec::from_iter(later.iter().map(|it| &*it.title)), ["b", "c", "d"]);
    assert_eq!(later[1].slug, "mine");
    assert_eq!(posts.aggregate(Filter::all()).join(&posts, Post::PARENT).await?.len(), 3);

    let stored = &stored(&posts).await?[1];
    let is_uuid = |it: Option<&Bson>| matches!(it, Some(Bson::Binary(it)) if it.subtype == BinarySubtype::Uuid);
    assert!(is_uuid(stored.get("_id")) && is_uuid(stored.get("parent")), "{stored}");
    let json = serde_json::to_value(&second).expect("it has a JSON form");
    assert_eq!([&json["parent"], &json["readers"][0]], [&first.id.to_string(); 2]);
    assert_eq!(serde_json::from_value::<Post>(json).ok(), Some(second));
    Ok(())
}

#[atomdoc::test]
async fn an_id_that_is_none_is_generated_on_insert(db: Database) -> Result<()> {
    #[derive(Serialize, Deserialize, Document)]
    #[document(collection = "notes")]
    struct Note {
        #[serde(rename = "_id")]
        #[document(generate = slug)]
        id: Option<String>,
    }
    let notes = db.repository::<Note>().await?;
    let ids = notes.insert_many([Note { id: None }, Note { id: Some("mine".into()) }]).await?;
    assert!(ids[0].starts_with("post-") && ids[1] == "mine");
    Ok(())
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "builds", new)]
struct Build {
    #[serde(rename = "_id", with = "atomdoc::object_id")]
    id: String,
    #[document(unique)]
    name: String,
    #[serde(default, with = "atomdoc::object_id")]
    needs: Vec<String>,
}

#[atomdoc::test]
async fn text_in_rust_is_an_object_id_when_stored(db: Database) -> Result<()> {
    let builds = db.repository::<Build>().await?;
    let id = builds.insert_one(&Build { name: "a".into(), ..Build::default() }).await?;
    let created = builds.create(NewBuild { name: "b".into(), needs: vec![id.clone()] }).await?;
    let upserted =
        builds.upsert(Build::by_name("c"), Build::update().push(Build::NEEDS, &id)).await?;
    assert_eq!(upserted.inserted_id.map(|it| it.len()), Some(24));
    assert_eq!(
        stored(&builds).await?[0].get_object_id("_id").ok().map(ObjectId::to_hex),
        Some(id.clone())
    );
    assert_eq!(builds.get(Build::by_id(&created.id)).await?.as_ref(), Some(&created));
    assert_eq!(builds.count(Build::NEEDS.contains(&id) & Build::ID.gt(&id)).await?, 2);
    assert_eq!(serde_json::to_value(&created).expect("it has a JSON form")["needs"][0], id);

    for other in ["not an id".to_owned(), "F".repeat(24)] {
        assert_eq!(builds.get(Build::by_id(&other)).await?, None);
        assert_eq!(builds.get_many([Build::by_id(&other), Build::by_id(&id)]).await?.len(), 1);
        assert_eq!(builds.count(Build::ID.ne(&other) & !Build::NEEDS.contains(&other)).await?, 3);
        let (named, needing) =
            (Build::update().set(Build::NAME, "d"), Build::update().push(Build::NEEDS, &other));
        fails(builds.upsert(Build::by_id(&other), named).await, ErrorKind::InvalidInput);
        fails(builds.update_one(Build::by_id(&id), needing).await, ErrorKind::InvalidInput);
        fails(
            builds.insert_one(&Build { id: other, ..Build::default() }).await,
            ErrorKind::InvalidInput,
        );
    }
    Ok(())
}

#[atomdoc::test]
async fn so_is_text_with_a_module_of_the_programs_own(db: Database) -> Result<()> {
    mod hex {
        use atomdoc::prelude::*;

        pub fn serialize<S: serde::Serializer>(id: &str, to: S) -> Result<S::Ok, S::Error> {
            ObjectId::parse_str(id).map_err(serde::ser::Error::custom)?.serialize(to)
        }

        pub fn deserialize<'de, D: serde::Deserializer<'de>>(from: D) -> Result<String, D::Error> {
            ObjectId::deserialize(from).map(ObjectId::to_hex)
        }
    }
    #[derive(Serialize, Deserialize, Document)]
    #[document(collection = "tags")]
    struct Tag {
        #[serde(rename = "_id", default, skip_serializing_if = "String::is_empty", with = "hex")]
        id: String,
        #[document(unique)]
        name: String,
        #[document(inc)]
        uses: i64,
    }
    let tags = db.repository::<Tag>().await?;
    let id = tags.insert_one(&Tag { id: String::new(), name: "a".into(), uses: 0 }).await?;
    let other =
        tags.find_one_and_upsert(Tag::by_name("b"), Tag::update().inc(Tag::USES, 1)).await?;
    assert_eq!(tags.get_many([&other.id, "nonsense", &id].map(Tag::by_id)).await?.len(), 2);
    Ok(())
}

#[atomdoc::test]
async fn a_log_needs_no_id(db: Database) -> Result<()> {
    #[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
    #[document(collection = "log")]
    struct Line {
        level: i32,
        #[serde(flatten)]
        rest: BTreeMap<String, String>,
    }
    let log = db.repository::<Line>().await?;
    let line = |level| Line { level, rest: [("text".into(), "hello".into())].into() };
    let ids = log.insert_many([line(1), line(1), line(2)]).await?;
    assert_eq!(log.get(Line::key(ids[2])).await?, Some(line(2)));
    assert_eq!(
        log.aggregate(Line::REST.eq(line(0).rest)).sort(Line::LEVEL.desc()).limit(1).await?,
        [line(2)]
    );
    let first = log.find(Filter::all()).sort(Line::LEVEL.asc()).page(1, None).await?;
    let rest = log.find(Filter::all()).sort(Line::LEVEL.asc()).page(9, first.next).await?;
    assert_eq!(rest.items, [line(1), line(2)]);

    fails(log.upsert_document(&line(3)).await, ErrorKind::InvalidInput);
    fails(
        log.insert_one(&Line { level: 0, rest: [("_id".into(), "x".into())].into() }).await,
        ErrorKind::InvalidInput,
    );
    let posing = Line::update().set(Line::REST.key("_id"), "x");
    fails(log.update_one(Line::key(ids[0]), posing).await, ErrorKind::InvalidInput);
    Ok(())
}

#[atomdoc::test]
async fn a_natural_key_names_a_document_without_an_id(db: Database) -> Result<()> {
    #[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
    #[document(collection = "countries")]
    #[serde(deny_unknown_fields)]
    struct Country {
        #[document(unique, set_on_insert)]
        id: String,
        name: String,
        #[document(version)]
        version: i32,
    }
    let countries = db.repository::<Country>().await?;
    let mut country =
        countries.create(NewCountry { id: "nl".into(), name: "Holland".into() }).await?;
    let stale = &mut country.clone();
    country.name = "Nederland".into();
    countries.save(&mut country).await?;
    fails(countries.save(stale).await, ErrorKind::VersionConflict);
    countries.modify(Country::by_id("nl"), |it| it.name.push('!')).await?;
    assert!(!countries.upsert_document(&country).await?.inserted());
    assert!(
        countries
            .upsert_document(&Country { id: "be".into(), ..country.clone() })
            .await?
            .inserted()
    );
    countries
        .upsert(Country::by_id("fr"), Country::update().set(Country::NAME, "France"))
        .once("op")
        .await?;
    assert_eq!(countries.get(Country::by_id("nl")).await?, Some(Country { version: 4, ..country }));
    assert_eq!(countries.find(Filter::all()).await?.len(), 3);
    assert_eq!(countries.raw().count(doc! { "_id": { "$type": "objectId" } }).await?, 3);
    Ok(())
}

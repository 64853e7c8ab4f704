//! Generic documents, and code that is generic over documents.

use std::{collections::BTreeMap, marker::PhantomData, time::SystemTime};

use atomdoc::{Replaceable, Result, Unprotected, bson::doc, prelude::*};

use crate::support::{fails, seeded};

trait Kind {
    const COLLECTION: &'static str;
    type Info;
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, Embedded)]
struct Server {
    #[serde(default = "default_port")]
    port: i32,
}

fn default_port() -> i32 {
    80
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, Embedded)]
struct Usage {
    #[document(inc)]
    starts: i64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Colour(u8, u8, u8);

atomdoc::leaf!(Colour);

impl Kind for Server {
    const COLLECTION: &'static str = "servers";
    type Info = Usage;
}

impl Kind for Colour {
    const COLLECTION: &'static str = "colours";
    type Info = ();
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
struct Revision<T> {
    value: T,
    #[serde(with = "atomdoc::date")]
    at: SystemTime,
    earlier: Option<Box<Revision<T>>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = Config::COLLECTION)]
struct Resource<Config: Kind, Info = <Config as Kind>::Info> {
    #[serde(rename = "_id")]
    id: ObjectId,
    #[document(unique)]
    name: String,
    #[serde(default)]
    config: Config,
    #[serde(default)]
    info: Info,
    #[serde(default = "BTreeMap::new")]
    drafts: BTreeMap<String, Revision<Config>>,
    #[serde(default)]
    #[document(version)]
    version: i64,
}

async fn configure<C, I>(
    all: &Repository<Resource<C, I>>,
    name: &str,
    config: C,
) -> Result<Resource<C, I>>
where
    C: Kind + Unprotected + Default,
    I: Embedded + Default,
{
    let update = Resource::<C, I>::update().set(Resource::<C, I>::CONFIG, config);
    all.find_one_and_upsert(Resource::by_name(name), update).await
}

#[atomdoc::test]
async fn each_instance_has_its_own_collection_shape_and_roles(db: Database) -> Result<()> {
    type Host = Resource<Server>;
    let old = doc! { "_id": ObjectId::new(), "name": "old", "config": {} };
    let (hosts, colours) =
        (seeded::<Host>(&db, [old]).await?, db.repository::<Resource<Colour>>().await?);
    assert_eq!([hosts.collection(), colours.collection()], ["servers", "colours"]);
    assert_eq!(configure(&colours, "red", Colour(255, 0, 0)).await?.config, Colour(255, 0, 0));
    let mut host = configure(&hosts, "web", Server { port: 443 }).await?;
    assert_eq!(hosts.find(Host::CONFIG.dot(Server::PORT).eq(80)).await?[0].name, "old");
    assert_eq!(colours.count(Resource::<Colour>::CONFIG.eq(Colour(255, 0, 0))).await?, 1);

    host.info.starts = 9;
    fails(hosts.save(&mut host).await, ErrorKind::InvalidInput);
    let draft =
        Revision { value: Server { port: 8080 }, at: SystemTime::UNIX_EPOCH, earlier: None };
    let update =
        Host::update().inc(Host::INFO.dot(Usage::STARTS), 1).set(Host::DRAFTS.key("next"), draft);
    hosts.update_one(Host::by_name("web"), update).await?;
    let next = Host::DRAFTS.key("next");
    let filter = next.clone().dot(Revision::VALUE).dot(Server::PORT).gt(443)
        & next.dot(Revision::<Server>::AT).lt(SystemTime::now());
    assert_eq!(hosts.find_one(filter).required().await?.info.starts, 1);

    let new = NewResource {
        name: "api".into(),
        config: Server::default(),
        info: Usage::default(),
        drafts: BTreeMap::new(),
    };
    assert_eq!(hosts.create(new).await?.version, 1);
    Ok(())
}

#[atomdoc::test]
async fn an_enum_and_a_parameter_that_is_not_stored(db: Database) -> Result<()> {
    struct Marker;

    #[derive(Debug, PartialEq, Serialize, Deserialize, Embedded)]
    #[serde(tag = "status", content = "with")]
    enum Outcome<T, E> {
        Ok(T),
        Failed { error: E },
    }
    #[derive(Serialize, Deserialize, Document)]
    #[document(collection = "runs")]
    struct Run<Tag, T> {
        #[serde(rename = "_id")]
        id: i32,
        outcome: Outcome<T, serde_json::Value>,
        #[serde(skip)]
        tag: PhantomData<Tag>,
    }
    type Count = Run<Marker, i64>;
    let runs = db.repository::<Count>().await?;
    runs.upsert(Count::by_id(1), Count::update().set(Count::OUTCOME, Outcome::Ok(3))).await?;
    let value = Count::OUTCOME.dot(Outcome::OK);
    runs.update_one(value.eq(3), Count::update().set(value, 4)).await?;
    assert_eq!(runs.get(Count::by_id(1)).required().await?.outcome, Outcome::Ok(4));
    Ok(())
}

/// Uses nothing but public bounds.
async fn round_trip<D>(db: &Database, document: &D, update: Update<D>) -> Result<()>
where
    D: Replaceable<Handle = Repository<D>, Id: Clone> + Sync + PartialEq,
{
    let all = db.repository::<D>().await?;
    let id = all.insert_one(document).await?;
    all.upsert(D::key(id.clone()), update).await?;
    assert!(all.get(D::key(id.clone())).required().await? != *document);
    all.replace_one(D::key(id.clone()), document).await?;
    assert!(all.find(Filter::all()).await?[0] == *document);
    assert_eq!(all.delete_one(D::key(id)).await?.deleted, 1);
    Ok(())
}

#[atomdoc::test]
async fn code_can_be_generic_over_documents(db: Database) -> Result<()> {
    #[derive(PartialEq, Serialize, Deserialize, Document)]
    #[document(collection = "pairs")]
    struct Pair<K, V> {
        #[serde(rename = "_id")]
        key: K,
        value: V,
    }
    #[derive(PartialEq, Serialize, Deserialize, Document)]
    #[document(collection = "lines")]
    struct Line {
        text: String,
    }
    let pair = Pair { key: Server { port: 1 }, value: vec![true] };
    round_trip(&db, &pair, Pair::update().push(Pair::<Server, Vec<bool>>::VALUE, false).dynamic())
        .await?;
    round_trip(&db, &Line { text: "a".into() }, Line::update().set(Line::TEXT, "b").dynamic()).await
}

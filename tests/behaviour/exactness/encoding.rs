//! Nothing is stored that would not read back.

use std::{collections::BTreeMap, net::IpAddr};

use atomdoc::{Result, bson::doc, prelude::*};

use crate::support::{fails, seeded, stored};

const IP: IpAddr = IpAddr::V4(std::net::Ipv4Addr::LOCALHOST);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type")]
enum Event {
    Login { ip: IpAddr },
    Move { floor: i32 },
    Logout,
}

/// No text stands for it, so it is no key.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Name(String, String);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, Embedded)]
struct Labels {
    #[serde(skip_serializing_if = "Option::is_none")]
    role: Option<String>,
    #[serde(default, skip_serializing)]
    secret: String,
    #[serde(flatten)]
    rest: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, Embedded)]
struct Origin {
    from: Option<IpAddr>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "logs")]
struct Log {
    #[serde(rename = "_id")]
    id: i32,
    events: Vec<Event>,
    by_name: BTreeMap<Name, i32>,
    details: atomdoc::bson::Document,
    labels: Labels,
    #[serde(flatten)]
    origin: Origin,
}

#[atomdoc::test]
async fn through_any_write(db: Database) -> Result<()> {
    let logs = db.repository::<Log>().await?;
    logs.insert_one(&Log { events: vec![Event::Logout], ..Log::default() }).await?;
    let before = stored(&logs).await?;
    let (login, details) = (Event::Login { ip: IP }, doc! { "a": { "$oid": "text" } });
    let posing =
        |key: &str| Labels { rest: [(key.into(), "admin".into())].into(), ..Labels::default() };
    for log in [
        Log { events: vec![login.clone()], ..Log::default() },
        Log { by_name: [(Name("a".into(), "b".into()), 1)].into(), ..Log::default() },
        Log { details: details.clone(), ..Log::default() },
        Log { labels: posing("role"), ..Log::default() },
        Log { labels: posing("secret"), ..Log::default() },
        Log { origin: Origin { from: Some(IP) }, ..Log::default() },
    ] {
        fails(logs.upsert_document(&log).await, ErrorKind::InvalidInput);
        fails(logs.replace_one(Log::by_id(0), &log).await, ErrorKind::InvalidInput);
        fails(logs.insert_one(&Log { id: 1, ..log }).await, ErrorKind::InvalidInput);
    }
    let update = || Log::update().dynamic();
    for update in [
        update().push(Log::EVENTS, &login),
        update().push_with(Log::EVENTS, Push::each([&login]).slice(9)),
        update().set(Log::EVENTS.at(0), &login),
        update().set(Log::BY_NAME.key(Name("a".into(), "b".into())), 1),
        update().set(Log::DETAILS, &details),
        update().set(Log::DETAILS.key("a"), atomdoc::bson::Bson::from(details)),
        update().set(Log::LABELS, posing("role")),
        update().set(Log::LABELS.dot(Labels::REST).key("secret"), "admin"),
        update().set(Log::ORIGIN.dot(Origin::FROM), IP),
    ] {
        fails(logs.update_one(Log::by_id(0), update).await, ErrorKind::InvalidInput);
    }
    assert_eq!(stored(&logs).await?, before);
    Ok(())
}

#[atomdoc::test]
async fn a_flattened_key_is_no_tag_or_field_of_the_enum_beside_it(db: Database) -> Result<()> {
    #[derive(Serialize, Deserialize, Document)]
    #[document(collection = "entries")]
    struct Entry {
        #[serde(rename = "_id")]
        id: i32,
        #[serde(flatten)]
        event: Event,
        #[serde(flatten)]
        rest: BTreeMap<String, String>,
    }

    let entries = db.repository::<Entry>().await?;
    entries.insert_one(&Entry { id: 1, event: Event::Logout, rest: BTreeMap::new() }).await?;
    let set = |key| {
        entries.update_one(Entry::by_id(1), Entry::update().set(Entry::REST.key(key), "blue"))
    };
    for key in ["type", "floor", "ip"] {
        fails(set(key).await, ErrorKind::InvalidInput);
    }
    set("colour").await?;
    assert_eq!(stored(&entries).await?, [doc! { "_id": 1, "type": "Logout", "colour": "blue" }]);
    Ok(())
}

#[atomdoc::test]
async fn an_id_that_is_text_in_rust_gets_an_object_id(db: Database) -> Result<()> {
    mod hex {
        use atomdoc::bson::oid::ObjectId;
        use serde::{Deserialize, Deserializer, Serialize, Serializer, ser::Error};

        pub fn serialize<S: Serializer>(id: &str, to: S) -> Result<S::Ok, S::Error> {
            ObjectId::parse_str(id).map_err(S::Error::custom)?.serialize(to)
        }

        pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
            ObjectId::deserialize(from).map(ObjectId::to_hex)
        }
    }

    #[derive(Serialize, Deserialize, Document)]
    #[document(collection = "tags")]
    struct Tag {
        #[serde(rename = "_id", default, skip_serializing_if = "String::is_empty", with = "hex")]
        id: String,
    }

    let tags = db.repository::<Tag>().await?;
    let id = tags.insert_one(&Tag { id: String::new() }).await?;
    assert_eq!(stored(&tags).await?, [doc! { "_id": ObjectId::parse_str(id).unwrap() }]);
    Ok(())
}

#[atomdoc::test]
async fn a_value_that_a_type_reads_as_unknown_stays_stored(db: Database) -> Result<()> {
    #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
    #[serde(from = "String", into = "String")]
    enum Plan {
        Free,
        Unknown,
    }
    impl From<String> for Plan {
        fn from(name: String) -> Self {
            if name == "free" { Self::Free } else { Self::Unknown }
        }
    }
    impl From<Plan> for String {
        fn from(plan: Plan) -> Self {
            format!("{plan:?}").to_lowercase()
        }
    }
    #[derive(Debug, Serialize, Deserialize, Document)]
    #[document(collection = "accounts")]
    struct Account {
        plan: Plan,
        since: chrono::DateTime<chrono::Utc>,
    }
    let account = doc! { "_id": 1, "plan": "enterprise", "since": "2020-01-01T00:00:00Z" };
    let accounts = seeded::<Account>(&db, [account.clone()]).await?;
    assert_eq!(accounts.find_one(Filter::all()).required().await?.plan, Plan::Unknown);
    assert_eq!(db.repair::<Account>().await?.repaired, 0);
    assert_eq!(stored(&accounts).await?, [account]);
    Ok(())
}

//! Collections as other programs leave them.

use std::time::Duration;

use atomdoc::{
    Database, Result,
    backend::{CollectionKind, Index, Operation, Settings},
    bson::{
        Binary, Bson, DateTime, Decimal128, Document, Regex, Timestamp, Uuid, bson, doc,
        oid::ObjectId, raw::cstr, rawdoc, spec::BinarySubtype,
    },
};

use crate::pull::read::Source;

/// An index as `createIndex(key, options)` makes it.
pub fn index(key: Document, mut options: Document) -> Index {
    let raw = |document: &Document| document.try_into().unwrap();
    let words = key.iter().map(|(path, kind)| format!("{path}_{kind}").replace('"', ""));
    let usual_name = Vec::from_iter(words).join("_");
    let mut take = |name| options.remove(name);
    Index {
        name: take("name").map_or(usual_name, |it| it.as_str().unwrap().into()),
        key: raw(&key),
        unique: take("unique").is_some(),
        sparse: take("sparse").is_some(),
        partial: take("partial").map(|it| raw(it.as_document().unwrap())),
        collation: take("collation").map(|it| raw(it.as_document().unwrap())),
        expire_after: take("seconds").map(|it| Duration::from_secs(it.as_i32().unwrap() as u64)),
        options: raw(&options),
    }
}

pub async fn store(
    db: &Database,
    collection: &str,
    documents: impl IntoIterator<Item = Document>,
    indexes: impl IntoIterator<Item = Index>,
) -> Result<()> {
    for index in indexes {
        Source { db, collection }.run(Operation::CreateIndex(index)).await?;
    }
    db.raw(collection).insert_many(documents).await.map(drop)
}

pub async fn create(db: &Database, collection: &str, settings: Settings) -> Result<()> {
    Source { db, collection }.run(Operation::CreateCollection(settings)).await.map(drop)
}

fn at() -> DateTime {
    DateTime::from_millis(1_700_000_000_000)
}

fn binary(subtype: BinarySubtype) -> Binary {
    Binary { subtype, bytes: vec![7; 16] }
}

pub async fn fill(db: &Database) -> Result<()> {
    mongoose(db).await?;
    discriminators(db).await?;
    hand_made_indexes(db).await?;
    pymongo(db).await?;
    shell(db).await?;
    imported(db).await?;
    awkward_names(db).await?;
    awkward_shapes(db).await?;
    kinds(db).await
}

async fn mongoose(db: &Database) -> Result<()> {
    let users = [
        doc! {
            "email": "ada@example.com", "firstName": "Ada", "googleId": "g1", "githubId": 1,
            "addresses": [{ "_id": ObjectId::new(), "city": "London", "postCode": "N1" }],
            "role": "admin", "isActive": true, "invitedBy": null, "social": { "handle": "ada" }, "lastLoginMs": 0,
            "createdAt": at(), "__v": 0,
        },
        doc! {
            "email": "bo@example.com", "firstName": "Bo", "nickname": "bo", "phone": "1",
            "addresses": [], "role": "user", "isActive": false, "invitedBy": ObjectId::new(),
            "lastLoginMs": 1.7e12, "deletedAt": at(), "createdAt": at(), "__v": 2,
        },
    ];
    let ignore_case = doc! { "locale": "en", "strength": 2 };
    let indexes = [
        index(doc! { "email": 1 }, doc! { "unique": true, "collation": ignore_case }),
        index(doc! { "googleId": 1 }, doc! { "unique": true, "sparse": true }),
        index(
            doc! { "githubId": 1 },
            doc! { "unique": true, "partial": { "githubId": { "$exists": true } } },
        ),
        index(
            doc! { "nickname": 1 },
            doc! { "unique": true, "partial": { "nickname": { "$type": "string" } } },
        ),
        index(doc! { "social.handle": 1 }, doc! { "unique": true, "sparse": true }),
        index(doc! { "phone": 1 }, doc! { "unique": true }),
        index(doc! { "role": 1, "createdAt": -1 }, doc! { "name": "by \"role\"" }),
        index(
            doc! { "role": 1 },
            doc! { "unique": true, "partial": { "role": "owner", "isActive": true } },
        ),
        index(
            doc! { "firstName": 1 },
            doc! { "partial": { "__v": { "$gt": 0 }, "role": { "$in": ["a", "b"] } } },
        ),
        index(doc! { "createdAt": 1 }, doc! { "partial": { "deletedAt": null } }),
        index(doc! { "addresses.postCode": 1 }, doc! { "sparse": true, "hidden": true }),
        index(doc! { "deletedAt": 1 }, doc! { "seconds": 2_000_000_000 }),
        index(doc! { "invitedBy": "hashed" }, doc! {}),
    ];
    store(db, "users", users, indexes).await?;

    // Mongoose makes the indexes of a model that has no documents yet.
    let indexes = [
        index(doc! { "token": 1 }, doc! { "unique": true }),
        index(doc! { "expires": 1 }, doc! { "seconds": 0 }),
        index(doc! { "device.id": 1, "user": 1 }, doc! { "unique": true }),
        index(doc! { "place": "2dsphere" }, doc! {}),
    ];
    store(db, "sessions", [], indexes).await
}

async fn discriminators(db: &Database) -> Result<()> {
    let state = doc! { "kind": "sent", "to": ObjectId::new() };
    let events = [
        doc! { "__t": "Clicked", "at": at(), "url": "/", "data": { "x": 1 }, "state": state },
        doc! { "__t": "Clicked", "at": at(), "url": "/a", "data": { "x": 2.0 }, "state": { "kind": "new" } },
        doc! { "__t": "SignedUp", "at": at(), "user": "ada", "data": { "plan": Bson::Undefined } },
        doc! { "__t": "text", "at": at(), "text": "hi", "price": Decimal128::from_bytes([0; 16]), "key": Uuid::new() },
        doc! { "__t": "id", "at": at(), "stamp": Timestamp { time: 1, increment: 1 }, "bytes": binary(BinarySubtype::Generic) },
    ];
    let indexes = [
        index(doc! { "__t": 1, "at": -1 }, doc! {}),
        index(doc! { "user": 1 }, doc! { "unique": true, "partial": { "__t": "SignedUp" } }),
        index(doc! { "url": 1, "at": 1 }, doc! { "partial": { "__t": "Clicked" } }),
        index(doc! { "text": 1 }, doc! { "sparse": true }),
        index(doc! { "state.kind": 1 }, doc! {}),
        index(doc! { "at": 1 }, doc! { "seconds": 86_400 * 20_000 }),
    ];
    store(db, "events", events, indexes).await?;

    // No name gives this tag away.
    let payments = (0..10).map(|n| match n % 2 {
        0 => doc! { "_id": n, "method": "card", "last4": "1234", "status": "open" },
        _ => doc! { "_id": n, "method": "bank transfer", "iban": "NL", "status": "open" },
    });
    store(db, "payments", payments, []).await
}

/// Some are declared with a raw filter, and a plan has to leave the others alone.
async fn hand_made_indexes(db: &Database) -> Result<()> {
    let point = doc! { "type": "Point", "coordinates": [4.9, 52.4] };
    let line = doc! { "type": "LineString", "coordinates": [[0, 0], [1, 1]] };
    let shops = [
        doc! { "pair": [4.9, 52.4], "any": &point, "at": &point, "mail": "a", "open": true, "rank": 1 },
        doc! { "pair": [5.1, 52.1], "any": line, "at": &point, "open": false, "rank": 2 },
    ];
    let either = doc! { "$or": [{ "open": true }, { "rank": { "$gt": -1.5 } }] };
    let recent = doc! { "since": { "$gte": at() }, "owner": ObjectId::from_bytes([7; 12]) };
    let indexes = [
        index(doc! { "pair": "2dsphere" }, doc! {}),
        index(doc! { "any": "2dsphere" }, doc! {}),
        index(doc! { "at": "2dsphere" }, doc! { "partial": { "open": true } }),
        index(doc! { "mail": 1 }, doc! { "unique": true, "partial": { "mail": { "$gt": "" } } }),
        index(doc! { "rank": 1 }, doc! { "partial": either }),
        index(doc! { "rank": -1 }, doc! { "partial": recent }),
        index(doc! { "open": 1 }, doc! { "partial": { "mail": { "$exists": true }, "rank": 1 } }),
    ];
    store(db, "shops", shops, indexes).await
}

async fn pymongo(db: &Database) -> Result<()> {
    let pattern = Regex { pattern: cstr!("^a").into(), options: cstr!("i").into() };
    let device = |owner: Bson, seen: Bson, bytes: Bson| {
        doc! {
            "_id": Uuid::new(), "legacy": binary(BinarySubtype::UuidOld), "owner": owner,
            "seen": seen, "bytes": bytes, "pattern": pattern.clone(), "note": null, "tags": [],
            "site": { "$ref": "sites", "$id": ObjectId::new() },
        }
    };
    let devices = [
        device(ObjectId::new().into(), at().into(), 1.into()),
        device(ObjectId::new().to_hex().into(), "2024-01-01".into(), i64::MAX.into()),
    ];
    store(db, "devices", devices, []).await
}

async fn shell(db: &Database) -> Result<()> {
    let items = [
        doc! { "_id": 1.0, "qty": 5.0, "price": 2.5, "size": Bson::Undefined, "grid": [[1.0, 0.5]] },
        doc! { "_id": 2.0, "qty": 0.0, "price": 3.0, "size": "L", "grid": [[], [null]] },
    ];
    let cheap = doc! { "partial": { "price": { "$lte": 3.0 } }, "name": "qty_1_price_-1" };
    store(db, "inventory", items, [index(doc! { "qty": 1.0, "price": -1.0 }, cheap)]).await
}

/// From CSV files and web services, whose types are whatever each value looked like.
async fn imported(db: &Database) -> Result<()> {
    let movies = (0..16).map(|n| {
        let (lng, lat) = (f64::from(n), 52);
        doc! {
            "title": "Up", "genres": ["Drama"], "year": if n == 0 { bson!("2009è") } else { bson!(2009) },
            "imdb": { "rating": if n == 0 { bson!(8) } else { bson!(7.5) }, "votes": n },
            "location": { "type": "Point", "coordinates": [lng, lat] },
            "area": { "type": "Polygon", "coordinates": [[[0, 0], [1, 0], [1, 1], [0, 0]]] },
            "summit": { "type": "Point", "coordinates": [lng, lat, 8848] },
            "reviews": { ObjectId::new().to_hex(): { "stars": 5 } },
            "views": { format!("2024-01-{:02}", n + 1): n },
            "cast": { format!("actor{n}"): "role", "narrator": "role" },
            "facts": { "colour": true },
        }
    });
    let text = doc! { "weights": { "title": 5, "genres": 1 }, "default_language": "dutch" };
    let indexes = [
        index(doc! { "title": "text", "genres": "text" }, text),
        index(doc! { "location": "2dsphere", "year": 1 }, doc! {}),
        index(doc! { "facts.$**": 1 }, doc! {}),
        index(doc! { "imdb.votes": 1 }, doc! { "unique": true }),
    ];
    store(db, "movies", movies, indexes).await
}

async fn awkward_names(db: &Database) -> Result<()> {
    let keys = [
        "id",
        "ID",
        "type",
        "self",
        "gen",
        "userName",
        "user_name",
        "user name",
        "2fa",
        "_",
        "🙂",
        "名前",
        "größe",
        "a\"b\\",
        "a\nb",
        "*/ {}",
        "\u{202e}",
        "collection",
        "other",
        "a.b",
        "$a",
        "",
    ];
    let mut document = Document::from_iter(keys.map(|key| (key.to_owned(), bson!(1))));
    document.insert("a.c", ObjectId::new());
    document.insert("option", doc! { "Self": { "Some": 1, "None": 2 } });
    let indexes = [
        index(doc! { "id": 1 }, doc! { "unique": true }),
        index(doc! { "type": 1, "a\nb": -1 }, doc! { "unique": true }),
    ];
    store(db, "options", [document], indexes).await?;
    let tags = ["", "a\"\n", "A", "Self", "1", "a-b", "ab", "type", "Handle", "Required"];
    let tagged = tags.into_iter().enumerate().map(|(n, tag)| match n {
        0 => doc! { "type": tag, "a": 1, "a_a": 1 },
        _ => doc! { "type": tag },
    });
    store(db, "2024 \"log\"\n", tagged, []).await
}

async fn awkward_shapes(db: &Database) -> Result<()> {
    let deep = (0..30).fold(doc! {}, |inner, _| doc! { "child": [inner] });
    store(db, "trees", [deep], []).await?;
    let totals = [doc! { "_id": { "day": at() }, "2024": 1, "empty": {} }, doc! { "_id": null }];
    store(db, "totals", totals, []).await
}

async fn kinds(db: &Database) -> Result<()> {
    let of = |kind| Settings { kind, ..Settings::default() };
    create(db, "logs", of(CollectionKind::Capped { bytes: 4096, documents: Some(10) })).await?;
    store(db, "logs", [doc! { "line": "up" }], []).await?;

    let validator = Some(rawdoc! { "$jsonSchema": { "required": ["name"] } });
    create(db, "countries", Settings { validator, ..of(CollectionKind::Clustered) }).await?;
    store(db, "countries", [doc! { "_id": "nl", "name": "Netherlands" }], []).await?;

    let series = CollectionKind::TimeSeries {
        time: "takenAt".into(),
        meta: Some("sensorInfo".into()),
        granularity: "minutes".into(),
        expire_after: Some(Duration::from_secs(86_400 * 20_000)),
    };
    create(db, "readings", of(series)).await?;
    let reading = doc! { "takenAt": at(), "sensorInfo": { "room": "hall" }, "watts": 0.5, "id": ObjectId::new() };
    store(db, "readings", [reading], [index(doc! { "sensorInfo": 1, "takenAt": 1 }, doc! {})]).await
}

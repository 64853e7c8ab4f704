// Written by `atomdoc pull`, for you to edit. Start at the comments that say "Guess" or
// "Not declared". It needs no optional feature, and only these dependencies:
//
//     atomdoc = "0.1"
//     serde = "1"

use std::collections::BTreeMap;

use atomdoc::{bson, geo, prelude::*};

// From all 10 documents.
// Guess: "type" is a tag, and has only the values that were seen.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "2024 \"log\"\n")]
#[serde(tag = "type")]
pub enum Collection2024Log {
    #[serde(rename = "")]
    Variant {
        #[serde(rename = "_id")]
        id: ObjectId,
        a: i32,
        a_a: i32,
    },
    #[serde(rename = "a\"\n")]
    A {
        #[serde(rename = "_id")]
        id: ObjectId,
    },
    #[serde(rename = "A")]
    A2 {
        #[serde(rename = "_id")]
        id: ObjectId,
    },
    #[serde(rename = "Self")]
    Self2 {
        #[serde(rename = "_id")]
        id: ObjectId,
    },
    #[serde(rename = "1")]
    Variant1 {
        #[serde(rename = "_id")]
        id: ObjectId,
    },
    #[serde(rename = "a-b")]
    AB {
        #[serde(rename = "_id")]
        id: ObjectId,
    },
    #[serde(rename = "ab")]
    Ab2 {
        #[serde(rename = "_id")]
        id: ObjectId,
    },
    #[serde(rename = "type")]
    Type2 {
        #[serde(rename = "_id")]
        id: ObjectId,
    },
    Handle {
        #[serde(rename = "_id")]
        id: ObjectId,
    },
    Required {
        #[serde(rename = "_id")]
        id: ObjectId,
    },
}

// From the only document.
// Not declared: the validator. Opening leaves it, but check the schema plan before
// `apply_and_drop`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "countries")]
#[document(clustered)]
pub struct Country {
    #[serde(rename = "_id")]
    pub id: String,
    pub name: String,
}

// From all 2 documents.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "devices")]
pub struct Device {
    #[serde(rename = "_id")]
    pub id: bson::Uuid,
    // Guess: These are UUIDs of subtype 3, in an unknown byte order.
    pub legacy: bson::Binary,
    // Guess: Some of these ids are stored as text.
    pub owner: ObjectId,
    // Guess: No narrower type reads what is stored: text, date.
    pub seen: bson::Bson,
    pub bytes: i64,
    pub pattern: bson::Regex,
    // Guess: No value was seen.
    pub note: Option<bson::Bson>,
    // Guess: No value was seen.
    pub tags: Vec<bson::Bson>,
    // Guess: A map takes the keys that are numbers, dates or ids, or that no field can have.
    // Guess: No narrower type reads what is stored: text, ObjectId.
    pub site: BTreeMap<String, bson::Bson>,
}

// From all 5 documents.
// Guess: "__t" is a tag, and has only the values that were seen.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "events")]
#[document(index(Self::T, -at))]
#[document(index(text, sparse = true))]
#[document(index(Self::STATE.dot(EventState::KIND)))]
#[serde(tag = "__t")]
pub enum Event {
    #[document(index(url, at, name = "url_1_at_1"))]
    Clicked {
        #[serde(rename = "_id")]
        id: ObjectId,
        #[document(ttl = "20000d")]
        at: DateTime,
        url: String,
        data: EventClickedData,
        // Guess: "kind" is a tag, and has only the values that were seen.
        state: EventState,
    },
    SignedUp {
        #[serde(rename = "_id")]
        id: ObjectId,
        #[document(ttl = "20000d")]
        at: DateTime,
        data: EventSignedUpData,
        #[document(unique(name = "user_1"))]
        user: String,
    },
    #[serde(rename = "text")]
    Text {
        #[serde(rename = "_id")]
        id: ObjectId,
        #[document(ttl = "20000d")]
        at: DateTime,
        text: String,
        price: bson::Decimal128,
        key: bson::Uuid,
    },
    #[serde(rename = "id")]
    Id2 {
        #[serde(rename = "_id")]
        id: ObjectId,
        #[document(ttl = "20000d")]
        at: DateTime,
        stamp: bson::Timestamp,
        bytes: bson::Binary,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
pub struct EventClickedData {
    // Guess: Some of these are stored as integers.
    pub x: f64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
pub struct EventSignedUpData {
    // Guess: No narrower type reads what is stored: undefined.
    pub plan: bson::Bson,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
#[serde(tag = "kind")]
pub enum EventState {
    #[serde(rename = "sent")]
    Sent {
        to: ObjectId,
    },
    #[serde(rename = "new")]
    New {},
}

// From all 2 documents.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "inventory")]
#[document(index(qty, -price, partial = Self::PRICE.lte(3.0)))]
pub struct Inventory {
    // Guess: These doubles are all whole, so `i64` may be meant.
    #[serde(rename = "_id")]
    pub id: f64,
    // Guess: These doubles are all whole, so `i64` may be meant.
    pub qty: f64,
    pub price: f64,
    pub size: Option<String>,
    pub grid: Vec<Vec<Option<f64>>>,
}

// From the only document.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "logs")]
#[document(capped(bytes = 4096, documents = 10))]
pub struct Log {
    #[serde(rename = "_id")]
    pub id: ObjectId,
    pub line: String,
}

// From all 16 documents.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "movies")]
#[document(index(text(genres, title = 5), name = "title_text_genres_text", language = "dutch"))]
#[document(index(geo(location), year))]
#[document(index(wildcard(facts)))]
#[document(unique(Self::IMDB.dot(MovieImdb::VOTES)))]
pub struct Movie {
    #[serde(rename = "_id")]
    pub id: ObjectId,
    pub title: String,
    pub genres: Vec<String>,
    // Guess: No narrower type reads what is stored: int, text.
    pub year: bson::Bson,
    pub imdb: MovieImdb,
    pub location: geo::Point,
    pub area: geo::Polygon,
    pub summit: MovieSummit,
    // Guess: A map takes the keys that are numbers, dates or ids, or that no field can have.
    pub reviews: BTreeMap<String, MovieReview>,
    // Guess: A map takes the keys that are numbers, dates or ids, or that no field can have.
    pub views: BTreeMap<String, i32>,
    // Guess: A map takes the keys that vary from one document to the next.
    pub cast: BTreeMap<String, String>,
    pub facts: MovieFacts,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
pub struct MovieImdb {
    // Guess: Some of these are stored as integers.
    pub rating: f64,
    pub votes: i32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
pub struct MovieSummit {
    pub r#type: String,
    // Guess: Some of these are stored as doubles, and those are all whole.
    pub coordinates: Vec<i64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
pub struct MovieReview {
    pub stars: i32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
pub struct MovieFacts {
    pub colour: bool,
}

// From the only document.
// Guess: A map takes the keys that are numbers, dates or ids, or that no field can have.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "options")]
#[document(unique(r#type, -a_b_2))]
pub struct Option2 {
    #[serde(rename = "_id")]
    pub id: ObjectId,
    #[serde(rename = "id")]
    #[document(unique)]
    pub id_2: i32,
    #[serde(rename = "ID")]
    pub id_3: i32,
    pub r#type: i32,
    #[serde(rename = "self")]
    pub self_2: i32,
    pub r#gen: i32,
    #[serde(rename = "userName")]
    pub user_name_2: i32,
    pub user_name: i32,
    #[serde(rename = "user name")]
    pub user_name_3: i32,
    #[serde(rename = "2fa")]
    pub field_2fa: i32,
    #[serde(rename = "_")]
    pub field: i32,
    #[serde(rename = "🙂")]
    pub slight_smile: i32,
    #[serde(rename = "名前")]
    pub ming_qian: i32,
    #[serde(rename = "größe")]
    pub grosse: i32,
    #[serde(rename = "a\"b\\")]
    pub a_b: i32,
    #[serde(rename = "a\nb")]
    pub a_b_2: i32,
    #[serde(rename = "*/ {}")]
    pub field_2: i32,
    #[serde(rename = "\u{202e}")]
    pub field_3: i32,
    pub collection: i32,
    pub other: i32,
    pub option: Option2Option,
    // Guess: No narrower type reads what is stored: int, ObjectId.
    #[serde(flatten)]
    pub other_2: BTreeMap<String, bson::Bson>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
pub struct Option2Option {
    #[serde(rename = "Self")]
    pub self_2: Option2OptionSelf2,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
#[serde(rename_all = "PascalCase")]
pub struct Option2OptionSelf2 {
    pub some: i32,
    pub none: i32,
}

// From all 10 documents.
// Guess: "method" is a tag, and has only the values that were seen.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "payments")]
#[serde(tag = "method")]
pub enum Payment {
    #[serde(rename = "card")]
    Card {
        #[serde(rename = "_id")]
        id: i32,
        last4: String,
        status: String,
    },
    #[serde(rename = "bank transfer")]
    BankTransfer {
        #[serde(rename = "_id")]
        id: i32,
        status: String,
        iban: String,
    },
}

// From the only document.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "readings")]
#[document(time_series(time = taken_at, meta = sensor_info, granularity = "minutes"))]
#[document(index(sensor_info, taken_at))]
#[serde(rename_all = "camelCase")]
pub struct Reading {
    #[document(set)]
    pub id: ObjectId,
    pub sensor_info: ReadingSensorInfo,
    #[document(ttl = "20000d")]
    pub taken_at: DateTime,
    pub watts: f64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
pub struct ReadingSensorInfo {
    pub room: String,
}

// From no documents.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "sessions")]
#[document(unique(Self::DEVICE.dot(SessionDevice::ID), user))]
#[document(index(geo(place)))]
pub struct Session {
    // Guess: No value was seen.
    #[serde(rename = "_id")]
    pub id: ObjectId,
    // Guess: No value was seen.
    #[document(unique)]
    pub token: bson::Bson,
    // Guess: No value was seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[document(ttl = "0s")]
    pub expires: Option<DateTime>,
    pub device: SessionDevice,
    // Guess: No value was seen.
    pub user: bson::Bson,
    // Guess: No value was seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place: Option<geo::Point>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
pub struct SessionDevice {
    // Guess: No value was seen.
    pub id: bson::Bson,
}

// From all 2 documents.
// Not declared: the index "pair_2dsphere" on { "pair": "2dsphere" }, because its field is not
// always just one of the shapes of `atomdoc::geo`. Opening leaves it, but check the schema plan
// before `apply_and_drop`.
// Not declared: the index "any_2dsphere" on { "any": "2dsphere" }, because its field is not always
// just one of the shapes of `atomdoc::geo`. Opening leaves it, but check the schema plan before
// `apply_and_drop`.
// Not declared: the index "at_2dsphere" on { "at": "2dsphere" }, because a model's text or geo
// index has no filter and no collation, and is not hidden. Opening leaves it, but check the schema
// plan before `apply_and_drop`.
// Not declared: the index "mail_1" on { "mail": 1 }, because it does not leave out `None` as a
// model's would. Opening leaves it, but check the schema plan before `apply_and_drop`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "shops")]
#[document(index(-rank, partial = Filter::raw(atomdoc::bson::doc! { "since": { "$gte": DateTime::from_millis(1700000000000) } }) & Filter::raw(atomdoc::bson::doc! { "owner": { "$eq": ObjectId::from_bytes([7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7]) } })))]
pub struct Shop {
    #[serde(rename = "_id")]
    pub id: ObjectId,
    pub pair: Vec<f64>,
    pub any: ShopAny,
    pub at: geo::Point,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mail: Option<String>,
    #[document(index(partial = Filter::raw(atomdoc::bson::doc! { "mail": { "$exists": true } }) & Self::RANK.eq(1)))]
    pub open: bool,
    #[document(index(partial = Filter::raw(atomdoc::bson::doc! { "$or": [{ "open": true }, { "rank": { "$gt": -1.5 } }] })))]
    pub rank: i32,
    // Guess: No value was seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<bson::Bson>,
    // Guess: No value was seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<bson::Bson>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
pub struct ShopAny {
    pub r#type: String,
    // Guess: No narrower type reads what is stored: double, array.
    pub coordinates: Vec<bson::Bson>,
}

// From all 2 documents.
// Guess: A map takes the keys that are numbers, dates or ids, or that no field can have.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "totals")]
pub struct Total {
    #[serde(rename = "_id")]
    pub id: Option<TotalId>,
    // Guess: No value was seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub empty: Option<BTreeMap<String, bson::Bson>>,
    #[serde(flatten)]
    pub other: BTreeMap<String, i32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
pub struct TotalId {
    pub day: DateTime,
}

// From the only document.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "trees")]
pub struct Tree {
    #[serde(rename = "_id")]
    pub id: ObjectId,
    pub child: Vec<TreeChild>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
pub struct TreeChild {
    pub child: Vec<TreeChildChild>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
pub struct TreeChildChild {
    pub child: Vec<TreeChildChildChild>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
pub struct TreeChildChildChild {
    pub child: Vec<TreeChildChildChildChild>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
pub struct TreeChildChildChildChild {
    // Guess: This is over 8 levels deep, so it has no type.
    pub child: bson::Bson,
}

// From all 2 documents.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "users")]
#[document(unique(Self::SOCIAL.dot(UserSocial::HANDLE)))]
#[document(index(role, -created_at, name = "by \"role\""))]
#[document(index(Self::ADDRESSES.any().dot(UserAddress::POST_CODE), sparse = true, hidden = true))]
#[document(index(hashed(invited_by)))]
#[serde(rename_all = "camelCase")]
pub struct User {
    #[serde(rename = "_id")]
    pub id: ObjectId,
    #[document(unique(collation = Collation::new("en").ignore_case()))]
    pub email: String,
    #[document(index(partial = Self::V.gt(0) & Self::ROLE.is_in(["a", "b"])))]
    pub first_name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[document(unique)]
    pub google_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[document(unique)]
    pub github_id: Option<i32>,
    pub addresses: Vec<UserAddress>,
    #[document(unique(partial = Self::ROLE.eq("owner") & Self::IS_ACTIVE.eq(true)))]
    pub role: String,
    pub is_active: bool,
    pub invited_by: Option<ObjectId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub social: Option<UserSocial>,
    // Guess: Some of these are stored as doubles, and those are all whole.
    pub last_login_ms: i64,
    #[document(index(partial = Self::DELETED_AT.is_none()))]
    pub created_at: DateTime,
    #[serde(rename = "__v")]
    pub v: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[document(unique)]
    pub nickname: Option<String>,
    // Guess: Some documents have no value, and the unique index takes that for one more value. An
    // `Option` would declare an index that leaves them out, and the plan would replace it.
    #[serde(default)]
    #[document(unique)]
    pub phone: bson::Bson,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[document(ttl = "2000000000s")]
    pub deleted_at: Option<DateTime>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
pub struct UserAddress {
    #[serde(rename = "_id")]
    pub id: ObjectId,
    pub city: String,
    #[serde(rename = "postCode")]
    pub post_code: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
pub struct UserSocial {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handle: Option<String>,
}

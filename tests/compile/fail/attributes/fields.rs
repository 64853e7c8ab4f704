use atomdoc::prelude::*;

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "things")]
struct Thing {
    #[serde(rename = "_id")]
    id: ObjectId,
    #[document(uniqe)]
    misspelt: String,
    #[document(inc, set_on_insert)]
    two_roles: i64,
    #[document(inc)]
    too_narrow: u8,
    #[document(version)]
    version: String,
    #[document(created_at)]
    created: chrono::DateTime<chrono::Utc>,
    #[document(ttl = "soon")]
    expires: DateTime,
    #[serde(rename = "a.b")]
    dotted: i32,
    #[serde(alias = "$old")]
    aliased: i32,
    #[serde(rename(serialize = "out"))]
    lopsided: i32,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    omitted: Vec<i32>,
}

// One mistake gives one error: the type can still be used.
fn main() {
    let _ = Thing::update().set(Thing::MISSPELT, "a");
}

//! The document that the peers store too: seven fields, one unique index, 195 bytes of BSON.

use atomdoc::prelude::*;

#[derive(Debug, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "users")]
pub struct User {
    #[serde(rename = "_id")]
    pub id: i64,
    #[document(unique)]
    pub email: String,
    pub name: String,
    pub address: String,
    pub age: i32,
    pub active: bool,
    #[document(set, inc)]
    pub logins: i64,
}

impl User {
    pub fn numbered(id: i64) -> Self {
        Self {
            id,
            email: email(id),
            name: format!("User Number {id:07}"),
            address: format!(
                "{:04} Long Meadow Road, Little Hampton, Northern Hills, 4711",
                id % 9973
            ),
            age: age(id),
            active: id % 3 > 0,
            logins: 0,
        }
    }
}

pub fn age(id: i64) -> i32 {
    18 + (id % 60) as i32
}

/// Addresses do not sort in the order in which users sign up.
pub fn email(id: i64) -> String {
    format!("{:016x}@example.com", (id as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

/// Opens the repository, and stores the users with the ids `0..count`.
pub async fn load(db: &Database, count: i64) -> atomdoc::Result<Repository<User>> {
    let users = db.repository::<User>().await?;
    for first in (0..count).step_by(1000) {
        users.insert_many((first..count.min(first + 1000)).map(User::numbered)).await?;
    }
    Ok(users)
}

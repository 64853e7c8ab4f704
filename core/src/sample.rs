use std::collections::BTreeMap;

use atomdoc::{Result, geo::Point, prelude::*};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "users")]
pub struct User {
    #[serde(rename = "_id")]
    pub id: i64,
    pub name: String,
    #[document(unique)]
    pub email: String,
    #[document(index)]
    pub age: i32,
    pub nickname: Option<String>,
    pub address: Address,
    pub tags: Vec<String>,
    pub settings: BTreeMap<String, String>,
    pub seen_at: Option<DateTime>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
pub struct Address {
    pub city: String,
}

impl User {
    /// A user in London. The email of `Ada` is `ada@example.com`.
    pub fn new(id: i64, name: &str, age: i32) -> Self {
        Self {
            id,
            name: name.into(),
            email: format!("{}@example.com", name.to_lowercase()),
            age,
            nickname: None,
            address: Address { city: "London".into() },
            tags: Vec::new(),
            settings: BTreeMap::new(),
            seen_at: None,
        }
    }
}

pub async fn users(db: &Database) -> Result<Repository<User>> {
    let ada = User {
        nickname: Some("Countess".into()),
        tags: vec!["admin".into(), "rust".into()],
        settings: [("theme".into(), "dark".into())].into(),
        ..User::new(1, "Ada", 36)
    };
    let paris = Address { city: "Paris".into() };
    let bo = User { address: paris, tags: vec!["rust".into()], ..User::new(2, "Bo", 17) };
    let users = db.repository::<User>().await?;
    users.insert_many([ada, bo, User::new(3, "Cy", 52)]).await?;
    Ok(users)
}

pub fn names(users: &[User]) -> Vec<&str> {
    users.iter().map(|user| user.name.as_str()).collect()
}

#[derive(Debug, Clone, Serialize, Deserialize, Document)]
#[document(collection = "accounts")]
pub struct Account {
    #[serde(rename = "_id")]
    pub id: String,
    #[document(inc)]
    pub balance: i64,
    #[document(set_on_insert)]
    pub currency: Option<String>,
    #[serde(default)]
    pub frozen: bool,
    #[document(version)]
    pub version: i64,
}

pub async fn accounts(db: &Database) -> Result<Repository<Account>> {
    let accounts = db.repository::<Account>().await?;
    for (id, balance) in [("ada", 100), ("bo", 20)] {
        let currency = Some("GBP".into());
        accounts.create(NewAccount { id: id.into(), balance, currency, frozen: false }).await?;
    }
    Ok(accounts)
}

#[derive(Debug, Clone, Serialize, Deserialize, Document)]
#[document(collection = "orders")]
pub struct Order {
    #[serde(rename = "_id")]
    pub id: i64,
    pub user: Ref<User>,
    pub placed_at: DateTime,
    pub state: State,
    pub lines: Vec<Line>,
    #[document(set, inc)]
    pub total: i64,
    pub paid: i64,
}

#[derive(Debug, Clone, Serialize, Deserialize, Embedded)]
#[serde(tag = "kind")]
pub enum State {
    Placed,
    Shipped { courier: String },
}

#[derive(Debug, Clone, Serialize, Deserialize, Embedded)]
pub struct Line {
    pub sku: String,
    #[document(set, inc)]
    pub quantity: i64,
}

pub async fn orders(db: &Database) -> Result<Repository<Order>> {
    let line = |sku: &str, quantity| Line { sku: sku.into(), quantity };
    let shipped = |courier: &str| State::Shipped { courier: courier.into() };
    let orders = db.repository::<Order>().await?;
    for (id, user, time, state, lines, total, paid) in [
        (1, 1, "2027-01-04T09:30:00Z", State::Placed, vec![line("tea", 2), line("cup", 1)], 30, 0),
        (2, 1, "2027-01-04T23:30:00Z", shipped("post"), vec![line("tea", 1)], 10, 10),
        (3, 2, "2027-01-06T12:00:00Z", shipped("bike"), vec![line("pot", 1)], 50, 50),
    ] {
        let (user, placed_at) = (Ref::new(user), DateTime::parse_rfc3339_str(time).unwrap());
        orders.insert_one(&Order { id, user, placed_at, state, lines, total, paid }).await?;
    }
    Ok(orders)
}

// `Stat`, `Average` and `Amounts` are rows that the examples' pipelines make.
#[derive(Debug, Serialize, Deserialize, Embedded)]
pub struct Stat {
    #[serde(default)]
    pub name: String,
    pub value: i64,
}

#[derive(Debug, Serialize, Deserialize, Embedded)]
pub struct Average {
    pub value: f64,
}

#[derive(Debug, Serialize, Deserialize, Embedded)]
pub struct Amounts {
    pub values: Vec<i64>,
}

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "notes", watch)]
pub struct Note {
    #[serde(rename = "_id")]
    #[document(auto_increment)]
    pub id: i64,
    pub text: String,
    #[document(deleted_at)]
    pub deleted_at: Option<DateTime>,
}

/// Note 1 is live, and note 2 is deleted.
pub async fn notes(db: &Database) -> Result<Repository<Note>> {
    let notes = db.repository::<Note>().await?;
    notes.create(NewNote { text: "Buy tea".into() }).await?;
    notes.create(NewNote { text: "Call Bo".into() }).await?;
    notes.delete_one(Note::by_id(2)).await?;
    Ok(notes)
}

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "invoices")]
pub struct Invoice {
    #[document(tenant)]
    pub org: String,
    pub cents: i64,
}

pub async fn invoices(db: &Database) -> Result<Tenants<Invoice>> {
    let invoices = db.repository::<Invoice>().await?;
    for (org, cents) in [("acme", 990), ("acme", 1500), ("zenith", 700)] {
        invoices.for_tenant(org).create(NewInvoice { cents }).await?;
    }
    Ok(invoices)
}

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "shops", index(text(about)), index(geo(location)))]
pub struct Shop {
    pub name: String,
    pub about: String,
    pub location: Point,
}

/// Luigi is in Amsterdam. Mario is in Rotterdam, 58 km away.
pub async fn shops(db: &Database) -> Result<Repository<Shop>> {
    let shops = db.repository::<Shop>().await?;
    for (name, about, location) in [
        ("Luigi", "Pizza from a wood oven", Point::lng_lat(4.90, 52.37)?),
        ("Mario", "Pizza and pasta", Point::lng_lat(4.48, 51.92)?),
    ] {
        shops.insert_one(&Shop { name: name.into(), about: about.into(), location }).await?;
    }
    Ok(shops)
}

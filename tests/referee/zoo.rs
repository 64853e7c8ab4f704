//! Models with every shape, and every kind of default.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    net::Ipv4Addr,
    num::NonZeroI32,
    time::{Duration, SystemTime},
};

use atomdoc::prelude::*;
use indexmap::{IndexMap, IndexSet};
use rust_decimal::Decimal;
use uuid::Uuid;

use crate::{
    dice::{Dice, Random},
    enums::*,
};

fn is_zero(number: &i64) -> bool {
    *number == 0
}

pub fn ten() -> i64 {
    10
}

fn some_ten() -> Option<i64> {
    Some(10)
}

fn member() -> String {
    "member".into()
}

pub fn ones() -> Vec<i64> {
    vec![1, 1]
}

fn first_line() -> Vec<Line> {
    vec![Line { sku: "a".into(), quantity: 1, note: None, marks: ones(), rank: 10 }]
}

fn nonzero() -> Nonzero {
    Nonzero(NonZeroI32::MIN)
}

fn localhost() -> Ipv4Addr {
    Ipv4Addr::LOCALHOST
}

fn epoch() -> SystemTime {
    SystemTime::UNIX_EPOCH
}

pub type Maybe = Option<String>;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Embedded)]
pub struct Line {
    pub sku: String,
    #[serde(default, skip_serializing_if = "is_zero")]
    #[document(set, inc)]
    pub quantity: i64,
    pub note: Maybe,
    #[serde(default = "ones")]
    pub marks: Vec<i64>,
    #[serde(default = "ten", alias = "grade")]
    pub rank: i64,
}

/// Its own default is not that of its fields.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Embedded)]
pub struct Limits {
    pub cap: Option<i64>,
    #[document(set, inc)]
    pub used: u32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub extras: Vec<i64>,
    #[serde(default = "member", skip_serializing_if = "is_member")]
    pub plan: String,
}

fn is_member(plan: &str) -> bool {
    plan == "member"
}

impl Default for Limits {
    fn default() -> Self {
        Self { cap: Some(10), used: 2, extras: vec![2], plan: member() }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, Embedded)]
pub struct Open {
    #[serde(default)]
    pub title: String,
    #[serde(flatten)]
    pub rest: BTreeMap<String, i64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
pub struct Wallet {
    #[document(set_on_insert)]
    pub owner: (String, String),
    #[document(inc)]
    pub balance: i64,
    pub label: String,
}

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub enum Status {
    #[default]
    Open,
    Paid,
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum To {
    One(String),
    Many(Vec<String>),
}

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Nonzero(pub NonZeroI32);

impl atomdoc::Numeric for Nonzero {}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, Embedded)]
pub struct Wrapped<T> {
    #[serde(default)]
    pub value: T,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, Embedded)]
pub struct Purse(pub Vec<Wallet>);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Year {
    Last,
    This,
    Next,
}

/// The text of an `ObjectId`.
pub struct Hex(pub String);

fn one_and_a_half() -> Decimal {
    Decimal::new(150, 2)
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "zoo")]
pub struct Zoo {
    #[serde(rename = "_id")]
    pub id: i64,
    #[serde(default)]
    #[document(version)]
    pub version: i32,
    #[serde(default, skip_serializing_if = "is_zero")]
    #[document(set, inc)]
    pub bare: i64,
    #[serde(default = "ten")]
    #[document(set, inc)]
    pub quota: i64,
    #[serde(default, alias = "tiny")]
    #[document(set, inc)]
    pub small: i32,
    #[serde(default)]
    #[document(set, inc)]
    pub single: f32,
    #[serde(default)]
    pub double: f64,
    #[serde(default = "nonzero")]
    #[document(set, inc)]
    pub nonzero: Nonzero,
    #[serde(default = "member")]
    pub role: String,
    #[serde(alias = "nick")]
    pub nickname: Maybe,
    #[serde(default = "some_ten", skip_serializing_if = "Option::is_none")]
    pub cap: Option<i64>,
    #[serde(default = "epoch", with = "atomdoc::date")]
    pub at: SystemTime,
    #[serde(default)]
    pub status: Status,
    pub to: Option<To>,
    #[serde(default = "localhost")]
    pub ip: Ipv4Addr,
    #[serde(default = "ones")]
    pub numbers: Vec<i64>,
    pub slots: Option<Vec<Option<i64>>>,
    #[serde(default)]
    pub grid: Vec<Vec<i64>>,
    #[serde(default)]
    pub sorted: BTreeSet<i64>,
    #[serde(default)]
    pub statuses: HashSet<Status>,
    #[serde(default)]
    #[document(set, inc)]
    pub counts: BTreeMap<String, u32>,
    #[serde(default)]
    pub tables: Vec<BTreeMap<String, i64>>,
    #[serde(default = "first_line")]
    pub lines: Vec<Line>,
    pub stored_lines: Vec<Line>,
    #[serde(default)]
    pub gaps: Vec<Option<Line>>,
    #[serde(default)]
    pub by_name: BTreeMap<String, Line>,
    #[serde(default)]
    pub line_set: BTreeSet<Line>,
    pub best: Option<Line>,
    pub pair: Option<(Line, i64)>,
    #[serde(default, alias = "bounds")]
    pub limits: Limits,
    #[serde(default)]
    pub open: Open,
    #[serde(default)]
    pub wallets: Vec<Wallet>,
    #[serde(default)]
    pub friends: Vec<Ref<Zoo>>,
    pub home: Option<Ref<Keyed>>,
    #[serde(default)]
    pub external: External,
    #[serde(default)]
    pub internal: Internal,
    pub adjacent: Option<Adjacent>,
    pub flat: Option<Flat>,
    #[serde(default)]
    pub externals: Vec<External>,
    #[serde(default)]
    pub internals: Vec<Internal>,
    #[serde(default)]
    pub boxed: Box<Wrapped<Adjacent>>,
    #[serde(default)]
    pub purse: Purse,
    pub snapshot: Option<Keyed>,
    #[serde(default = "one_and_a_half", with = "atomdoc::decimal")]
    #[document(set, inc)]
    pub price: Decimal,
    #[serde(default, with = "atomdoc::decimal")]
    #[document(set, inc)]
    pub prices: IndexMap<Year, Decimal>,
    #[serde(default, with = "atomdoc::uuid")]
    pub devices: IndexSet<Uuid>,
    #[serde(default, with = "atomdoc::object_id")]
    pub hex: Option<String>,
}

/// Only its indexes matter. Half the rounds keep the zoo in its collection.
#[derive(Serialize, Deserialize, Document)]
#[document(collection = "indexed_zoo", index(role, quota, id), index(Self::LINES.any().dot(Line::SKU)))]
#[document(index(Self::LIMITS.dot(Limits::CAP)), index(Self::EXTERNAL.dot(External::AT)))]
#[document(index(Self::INTERNAL.dot(Internal::KIND), Self::INTERNAL.dot(Internal::AT)))]
pub struct Indexed {
    #[serde(rename = "_id")]
    id: i64,
    role: String,
    #[document(index)]
    quota: i64,
    #[document(index)]
    bare: i64,
    #[document(index)]
    cap: Option<i64>,
    #[document(index)]
    best: Option<Line>,
    #[document(index)]
    limits: Limits,
    #[document(index)]
    lines: Vec<Line>,
    #[document(index)]
    slots: Option<Vec<Option<i64>>>,
    #[document(index)]
    grid: Vec<Vec<i64>>,
    #[document(index)]
    sorted: BTreeSet<i64>,
    #[document(index)]
    ip: Ipv4Addr,
    external: External,
    #[document(index)]
    internal: Internal,
    #[document(index)]
    #[serde(with = "atomdoc::decimal")]
    price: Decimal,
    #[document(index)]
    hex: Option<ObjectId>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, Embedded)]
pub struct Place {
    pub city: String,
    #[serde(default)]
    pub floor: i64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "keyed", unique(name, variant))]
pub struct Keyed {
    #[serde(rename = "_id")]
    pub id: Place,
    #[serde(default = "member")]
    pub name: String,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub variant: i64,
    #[document(unique)]
    pub address: Option<Place>,
    #[serde(default = "ten")]
    #[document(inc)]
    pub visits: i64,
}

random!(Line { sku, quantity, note, marks, rank });
random!(Wallet { owner, balance, label });
random!(Open { title, rest });
random!(Place { city, floor });
random!(Keyed { id, name, variant, address, visits });
random!(Status, dice: Self::Open, Self::Paid, Self::Unknown);
random!(To, dice: Self::One(dice.any()), Self::Many(dice.any()));
random!(Ipv4Addr, dice: Self::LOCALHOST, [1, 0, 0, 127].into(), [10, 0, 0, 1].into());
random!(Nonzero, dice: Self(NonZeroI32::new(dice.any()).unwrap_or(NonZeroI32::MAX)));
random!(SystemTime, dice: epoch(), epoch() + Duration::from_millis(1), epoch() - Duration::from_millis(1));
random!(Box<Wrapped<Adjacent>>, dice: Self::new(Wrapped { value: dice.any() }));
random!(Purse, dice: Self(dice.any()));
random!(Year, dice: Self::Last, Self::This, Self::Next);
random!(Hex, dice: Self(["0", "9", "a"][dice.below(3)].repeat(24)));
random!(Uuid, dice: Self::nil(), Self::max(), Self::from_u128(1 << 120), Self::from_u128(255));
random!(Decimal, dice:
    Self::ZERO, one_and_a_half(), Self::new(-225, 2), Self::TEN, Self::MAX, Self::new(1, 28), Self::ONE / Self::from(3)
);
random!(Ref<Zoo>, dice: Self::new(dice.below(10) as i64));
random!(Ref<Keyed>, dice: Self::new(dice.any()));
random!(Limits, dice:
    Self::default(),
    Self { cap: dice.any(), used: dice.any(), extras: dice.any(), plan: dice.any() }
);

impl Random for Zoo {
    fn random(dice: &mut Dice) -> Self {
        let mut zoo = Self::blank(0);
        macro_rules! often {
            ($($field:ident)*) => {$(if dice.below(3) > 0 { zoo.$field = dice.any() })*};
        }
        often!(bare quota small single double nonzero role nickname cap at status to ip numbers slots);
        often!(grid sorted statuses counts tables lines stored_lines gaps by_name line_set best pair);
        often!(limits open wallets friends home external internal adjacent flat externals internals);
        often!(boxed purse snapshot price prices devices);
        zoo.hex = dice.any::<Option<Hex>>().map(|it| it.0);
        zoo
    }
}

impl Zoo {
    /// Every field has its default.
    pub fn blank(id: i64) -> Self {
        crate::stored::decode(&atomdoc::bson::doc! { "_id": id, "stored_lines": [] })
            .expect("all else has a default")
    }

    /// A copy that equals itself, although it may hold NaN.
    pub fn comparable(&self) -> Self {
        Self {
            single: self.single.min(f32::INFINITY),
            double: self.double.min(f64::INFINITY),
            ..self.clone()
        }
    }
}

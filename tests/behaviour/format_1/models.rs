//! The models whose stored forms are in `stored.json`. Their declarations must not change.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::Ipv4Addr,
};

use atomdoc::{bson::Bson, prelude::*};

type Maybe = Option<String>;

fn ten() -> i64 {
    10
}

fn member() -> String {
    "member".into()
}

fn some_ten() -> Option<i64> {
    Some(10)
}

fn is_zero(number: &i64) -> bool {
    *number == 0
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
pub struct Line {
    pub sku: String,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub quantity: i64,
    pub note: Option<String>,
}

impl Default for Line {
    fn default() -> Self {
        Self { sku: "tea".into(), quantity: 0, note: Some("hot".into()) }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind")]
pub enum Payment {
    Cash,
    Card { last_digits: String },
}

/// Holds for every document, and has the filter in its clause.
fn mentions(filter: Filter<Order>) -> Filter<Order> {
    filter | Order::ID.gt(0)
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "orders", watch, index(rank, id))]
#[document(index(quota, name = "members", partial = Self::ROLE.eq("member")))]
#[document(index(quota, rank, partial = Self::QUOTA.gt(0) & Self::RANK.gt(0)))]
#[document(unique(total, name = "cash", partial = Self::PAYMENT.eq(Payment::Cash)))]
#[document(unique(Self::FIRST.dot(Line::SKU), id), unique(Self::BEST.dot(Line::SKU)))]
#[document(invariant(
    in_credit = Self::QUOTA.gte(0),
    sum = (Self::TOTAL + Self::QUOTA * 2 - Self::RANK).gte(-5),
    quotient = mentions((Self::TOTAL / 3 % 2).cast::<f64>().gt(Self::WEIGHT.cast::<f64>() * 2.0)),
    single = mentions((Self::WEIGHT + 1.0).eq(2.0)),
    when = mentions(Expr::when(Self::ROLE.eq("member") & Self::WEIGHT.lt(1.0), Self::TOTAL, 0).gt(1)),
    fields = mentions(Self::FIRST.dot(Line::QUANTITY).expr().lt(Self::CAP.unwrap_or(0))),
    wholes = mentions(Self::BEST.expr().eq(Self::FIRST) | Self::TAGS.length().gt(1)),
    alias = mentions(Self::PHONE.is_none() | Self::PHONE.eq("1") | Self::PHONE.concat("x").eq("x")),
    bare = mentions(Self::RANK.eq(0) & Self::RANK.not_in([0, 1]) & Self::RANK.lt(1)),
    function = mentions(Self::ROLE.ne("member") & Self::CAP.is_none() & Self::CAP.is_in([10, 3])),
    text = mentions(Self::ROLE.starts_with("m") | Self::FIRST.dot(Line::SKU).regex("^t")),
    option = mentions(Self::EMAIL.eq("a") | Self::EMAIL.ne("b") | Self::EMAIL.is_some()),
    parent = mentions(Self::FIRST.dot(Line::NOTE).is_none() | Self::FIRST.dot(Line::QUANTITY).eq(0)),
    any = mentions(Self::LINES.any().dot(Line::QUANTITY).lte(0) | Self::LINES.any().dot(Line::QUANTITY).ne(0)),
    elements = mentions(Self::LINES.elem_match(Line::QUANTITY.eq(0) & !Line::SKU.contains("x"))),
    at = mentions(Self::LINES.at(0).dot(Line::NOTE).is_none() & Self::LINES.size(0)),
    structs = mentions(Self::FIRST.eq(Line::default()) | Self::LINES.contains(Line::default())),
    sets = mentions(Self::TAGS.eq(BTreeSet::from([1, 2])) | Self::TAGS.size(2) | Self::TAGS.contains_all([1, 2])),
    maps = mentions(Self::VIEWS.key("a").exists() | Self::VIEWS.eq(BTreeMap::from([("a".into(), 1)]))),
    leaves = mentions(Self::IP.eq(Ipv4Addr::LOCALHOST) | Self::EXTRA.eq(Bson::Int32(1)) | Self::EXTRA.is_none()),
    key = mentions(Self::by_email("a") | Self::by_number(1)),
))]
pub struct Order {
    #[serde(rename = "_id")]
    pub id: i64,
    #[document(auto_increment)]
    pub number: i32,
    #[document(unique)]
    pub email: Option<String>,
    #[document(unique)]
    pub phone: Maybe,
    #[document(unique)]
    pub ratio: Option<f64>,
    #[serde(default = "member")]
    pub role: String,
    #[serde(default = "ten")]
    #[document(inc)]
    pub quota: i64,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub rank: i64,
    #[serde(default = "some_ten")]
    pub cap: Option<i64>,
    pub total: i64,
    pub weight: f32,
    pub payment: Payment,
    pub ip: Ipv4Addr,
    pub extra: Option<Bson>,
    #[serde(default)]
    pub first: Line,
    pub best: Option<Line>,
    #[serde(default)]
    pub lines: Vec<Line>,
    #[serde(default)]
    pub tags: BTreeSet<i64>,
    #[serde(default)]
    pub views: BTreeMap<String, i64>,
    #[document(version)]
    pub version: i32,
}

pub fn new_order(id: i64) -> NewOrder {
    NewOrder {
        id,
        email: Some(format!("{id}@example.com")),
        phone: Some(id.to_string()),
        ratio: None,
        role: member(),
        quota: 10,
        rank: id - 2,
        cap: None,
        total: id,
        weight: 0.1,
        payment: Payment::Cash,
        ip: Ipv4Addr::LOCALHOST,
        extra: None,
        first: Line::default(),
        best: None,
        lines: vec![Line::default()],
        tags: [id].into(),
        views: [("home".into(), id)].into(),
    }
}

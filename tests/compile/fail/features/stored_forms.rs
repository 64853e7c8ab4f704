use std::{collections::HashSet, net::Ipv4Addr};

use atomdoc::prelude::*;

macro_rules! module {
    ($name:ident) => {
        mod $name {
            pub fn serialize<S: serde::Serializer>(value: &i64, to: S) -> Result<S::Ok, S::Error> {
                to.collect_str(&format_args!("{} {value}", stringify!($name)))
            }
        }
    };
}

module!(euros);
module!(pounds);

#[derive(Serialize, Deserialize)]
struct Name(String);

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "hosts")]
struct Host {
    #[serde(rename = "_id")]
    id: i32,
    #[document(unique)]
    ip: Ipv4Addr,
    #[serde(skip_serializing_if = "is_blank")]
    name: Name,
    ports: HashSet<i32>,
    #[serde(serialize_with = "euros::serialize")]
    cost: i64,
    #[serde(serialize_with = "pounds::serialize")]
    price: i64,
}

fn is_blank(name: &Name) -> bool {
    name.0.is_empty()
}

fn main() {
    _ = Host::PORTS.at(0);
    _ = Host::update().pop_last(Host::PORTS);
    _ = Host::COST.expr().eq(Host::PRICE);
}

//! Reads Extended JSON in one pass, so that a mistake is reported where it stands.

use std::fmt;

use bson::{Bson, Document};
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// The first keys of the objects that stand for one value.
const TYPE_KEYS: [&str; 17] = [
    "$binary",
    "$code",
    "$date",
    "$dbPointer",
    "$maxKey",
    "$minKey",
    "$numberDecimal",
    "$numberDouble",
    "$numberInt",
    "$numberLong",
    "$oid",
    "$regularExpression",
    "$scope",
    "$symbol",
    "$timestamp",
    "$undefined",
    "$uuid",
];

/// How serde_json hands over a number if any crate has turned on its `arbitrary_precision`.
const NUMBER_KEY: &str = "$serde_json::private::Number";

pub(super) struct Extended(pub(super) Bson);

impl<'de> Deserialize<'de> for Extended {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Reader).map(Self)
    }
}

struct Reader;

impl<'de> Visitor<'de> for Reader {
    type Value = Bson;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Extended JSON")
    }

    fn visit_unit<E>(self) -> Result<Bson, E> {
        Ok(Bson::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Bson, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Bson, E> {
        Ok(i32::try_from(value).map_or(Bson::Int64(value), Bson::Int32))
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Bson, E> {
        i64::try_from(value).map_or(Ok(Bson::Double(value as f64)), |it| self.visit_i64(it))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Bson, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Bson, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<Bson, A::Error> {
        let mut array = Vec::new();
        while let Some(Extended(element)) = elements.next_element()? {
            array.push(element);
        }
        Ok(Bson::Array(array))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Bson, A::Error> {
        let mut document = Document::new();
        while let Some(name) = fields.next_key::<String>()? {
            if name == NUMBER_KEY {
                return fields
                    .next_value::<String>()?
                    .parse()
                    .map(Bson::Double)
                    .map_err(Error::custom);
            }
            if document.is_empty() && TYPE_KEYS.contains(&&*name) {
                return typed_value(name, fields);
            }
            if name.contains('\0') {
                return Err(Error::custom("a field name holds NUL"));
            }
            if document.contains_key(&name) {
                return Err(Error::custom(format!("the field `{name}` appears twice")));
            }
            document.insert(name, fields.next_value::<Extended>()?.0);
        }
        Ok(document.into())
    }
}

fn typed_value<'de, A: MapAccess<'de>>(key: String, mut fields: A) -> Result<Bson, A::Error> {
    let mut object = Map::from_iter([(key.clone(), fields.next_value::<Value>()?)]);
    while let Some((name, value)) = fields.next_entry()? {
        object.insert(name, value);
    }
    // Older exports, like `strftime`, write an offset without its colon.
    if let Some(Value::String(date)) = object.get_mut("$date")
        && let [.., b'+' | b'-', _, _, b'0'..=b'9', b'0'..=b'9'] = date.as_bytes()
    {
        date.insert(date.len() - 2, ':');
    }
    Bson::try_from(object).map_err(|error| {
        let reason = error.message.unwrap_or_else(|| error.kind.to_string());
        Error::custom(format!("this is no valid `{key}`: {reason}"))
    })
}

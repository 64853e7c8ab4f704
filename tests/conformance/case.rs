//! Reading and writing cases. `cases/README.md` describes their format.

use std::{fs, path::Path};

use bson::{Bson, Document};
use serde_json::{Map, Value, json};

pub struct Case {
    pub name: String,
    /// The oldest server, as major and minor version, that answers this way.
    #[cfg_attr(not(feature = "mongodb"), allow(dead_code))]
    pub since: Option<(u32, u32)>,
    pub any_field_order: bool,
    pub indexes: Vec<Document>,
    pub docs: Vec<Document>,
    pub others: Vec<(String, Vec<Document>)>,
    pub steps: Vec<Step>,
    pub after: Option<Vec<Bson>>,
}

pub struct Step {
    pub op: String,
    pub args: Document,
    pub expect: Document,
}

/// The cases of every `.jsonl` file in the folder.
pub fn read_folder(folder: &Path) -> Result<Vec<Case>, String> {
    let entries = fs::read_dir(folder).map_err(|error| format!("{}: {error}", folder.display()))?;
    let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "jsonl"));
    files.sort();
    let mut cases = Vec::new();
    for file in files {
        let text =
            fs::read_to_string(&file).map_err(|error| format!("{}: {error}", file.display()))?;
        for (at, line) in text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty()) {
            let case = serde_json::from_str(line).ok().and_then(Case::from_json);
            cases.push(case.ok_or_else(|| format!("{}:{}: not a case", file.display(), at + 1))?);
        }
    }
    if cases.is_empty() { Err(format!("{} holds no cases", folder.display())) } else { Ok(cases) }
}

impl Case {
    pub fn from_json(json: Value) -> Option<Self> {
        let case = decode(json)?;
        let case = case.as_document()?;
        let list = |name| case.get(name).map_or(Some(Vec::new()), documents);
        let others = case.get_document("others").into_iter().flatten();
        let step = |step: Document| {
            Some(Step {
                op: step.get_str("op").ok()?.to_owned(),
                args: step.get_document("args").ok()?.clone(),
                expect: step.get_document("expect").cloned().unwrap_or_default(),
            })
        };
        Some(Self {
            name: case.get_str("name").ok()?.to_owned(),
            since: case.get_str("since").ok().and_then(version),
            any_field_order: case.get_bool("anyFieldOrder").unwrap_or(false),
            indexes: list("indexes")?,
            docs: list("docs")?,
            others: others
                .map(|(name, docs)| Some((name.clone(), documents(docs)?)))
                .collect::<Option<_>>()?,
            steps: list("steps")?.into_iter().map(step).collect::<Option<_>>()?,
            after: case.get_array("after").ok().cloned(),
        })
    }
}

/// The major and minor version in a text such as `8.0` or `8.0.23`.
pub fn version(text: &str) -> Option<(u32, u32)> {
    let mut parts = text.split('.').map(|part| part.parse().ok());
    Some((parts.next()??, parts.next()??))
}

fn documents(list: &Bson) -> Option<Vec<Document>> {
    list.as_array()?.iter().map(|item| item.as_document().cloned()).collect()
}

const WRAPPERS: [&str; 14] = [
    "$numberInt",
    "$numberLong",
    "$numberDouble",
    "$numberDecimal",
    "$oid",
    "$date",
    "$regularExpression",
    "$binary",
    "$timestamp",
    "$minKey",
    "$maxKey",
    "$undefined",
    "$symbol",
    "$code",
];

/// Canonical Extended JSON only: the library would also read `$regex` as a legacy wrapper. A plain
/// integer, such as a count, becomes a long.
fn decode(value: Value) -> Option<Bson> {
    match value {
        Value::Number(number) => number.as_i64().map(Bson::Int64),
        Value::Array(items) => {
            items.into_iter().map(decode).collect::<Option<_>>().map(Bson::Array)
        }
        Value::Object(fields) if !is_wrapper(&fields) => {
            let fields = fields.into_iter().map(|(name, value)| Some((name, decode(value)?)));
            fields.collect::<Option<_>>().map(Bson::Document)
        }
        value => value.try_into().ok(),
    }
}

pub fn is_wrapper(fields: &Map<String, Value>) -> bool {
    fields.len() == 1 && fields.keys().all(|name| WRAPPERS.contains(&name.as_str()))
}

pub fn encode(value: impl Into<Bson>) -> Value {
    value.into().into_canonical_extjson()
}

/// The parts of a step that hold plain integers.
const COUNTS: &str = "skip limit count inserted matched modified deleted error errors";

pub fn encode_step(op: &str, args: Document, expect: Document) -> Value {
    let part = |fields: Document| -> Map<_, _> {
        let encoded = fields.into_iter().map(|(name, value)| {
            match COUNTS.split(' ').any(|count| count == name) {
                true => (name, value.into_relaxed_extjson()),
                false => (name, encode(value)),
            }
        });
        encoded.collect()
    };
    json!({ "op": op, "args": part(args), "expect": part(expect) })
}

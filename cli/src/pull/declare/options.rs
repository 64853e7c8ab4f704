//! The filter, the collation and the other options of an index, as code.

use atomdoc::{
    backend::Index,
    bson::{RawBsonRef, RawDocument},
};

use super::path::Path;
use crate::pull::{
    index::{Reason, Test, number},
    types::{Record, entries},
};

const LANGUAGES: &str = "danish dutch finnish french german hungarian italian norwegian portuguese \
    romanian russian spanish swedish turkish none";

/// The `$type` of a unique index on an `Option` that has no one type.
const ANY_BUT_NULL: [&str; 8] =
    ["number", "string", "binData", "objectId", "bool", "date", "timestamp", "object"];

pub const NO_FILTER: Reason = "a model cannot give just that filter";

/// Whether the test is the one that a unique index on this optional path has by itself.
pub fn leaves_out_none(test: &Test<'_>, path: &Path<'_>) -> bool {
    let alias = match path.own.and_then(|field| field.ty.leaf()) {
        Some("String") => &["string"][..],
        Some("ObjectId") => &["objectId"],
        Some("DateTime") => &["date"],
        Some("i32" | "i64") => &["number"],
        _ => &ANY_BUT_NULL,
    };
    let stored = match test.operand {
        RawBsonRef::Array(all) if alias.len() > 1 => all.into_iter().flatten().collect(),
        one => vec![one],
    };
    test.operator == "$type" && stored.into_iter().eq(alias.iter().map(|it| RawBsonRef::from(*it)))
}

/// The test in MongoDB's own words, for where no typed filter is sent as just that.
pub fn raw_filter(test: &Test<'_>) -> Result<String, Reason> {
    let Test { path, operator, operand } = *test;
    let operand = raw_literal(operand).ok_or(NO_FILTER)?;
    let condition =
        if path.starts_with('$') { operand } else { format!("{{ {operator:?}: {operand} }}") };
    Ok(format!("Filter::raw(atomdoc::bson::doc! {{ {path:?}: {condition} }})"))
}

/// A value as `doc!` takes it.
fn raw_literal(value: RawBsonRef<'_>) -> Option<String> {
    Some(match value {
        RawBsonRef::Null => "null".into(),
        RawBsonRef::Boolean(it) => it.to_string(),
        RawBsonRef::String(it) => format!("{it:?}"),
        RawBsonRef::Int32(it) => it.to_string(),
        RawBsonRef::Int64(it) => format!("{it}_i64"),
        RawBsonRef::Double(it) => format!("{:?}", Some(it).filter(|it| it.is_finite())?),
        RawBsonRef::DateTime(it) => format!("DateTime::from_millis({})", it.timestamp_millis()),
        RawBsonRef::ObjectId(it) => format!("ObjectId::from_bytes({:?})", it.bytes()),
        RawBsonRef::Decimal128(it) => {
            format!("atomdoc::bson::Decimal128::from_bytes({:?})", it.bytes())
        }
        RawBsonRef::Array(items) => {
            let items = items.into_iter().flatten().map(raw_literal);
            format!("[{}]", items.collect::<Option<Vec<_>>>()?.join(", "))
        }
        RawBsonRef::Document(fields) => {
            let fields =
                entries(fields).map(|(name, it)| Some(format!("{name:?}: {}", raw_literal(it)?)));
            format!("{{ {} }}", fields.collect::<Option<Vec<_>>>()?.join(", "))
        }
        _ => return None,
    })
}

/// `is_key` says whether a unique index has the test's field.
pub fn typed_filter(
    model: &Record,
    variant: Option<usize>,
    test: &Test<'_>,
    is_key: bool,
) -> Option<String> {
    let path = Path::find(model, variant, test.path).ok()?;
    let leaf = path.leaf().filter(|_| path.is_always_there && !path.is_in_list)?;
    let call = match (test.operator, test.operand) {
        ("$eq", RawBsonRef::Null) => path.ty.filter(|ty| ty.is_option).map(|_| "is_none()".into()),
        // The typed filter would also test its `$type`, so that it can use that index.
        ("$eq" | "$in", _) if is_key && path.own.is_some_and(|it| it.ty.is_option) => None,
        ("$eq" | "$gt" | "$gte" | "$lt" | "$lte", operand) => {
            literal(operand, leaf).map(|it| format!("{}({it})", &test.operator[1..]))
        }
        ("$in", RawBsonRef::Array(all)) => {
            let all = all.into_iter().flatten().map(|it| literal(it, leaf));
            let all = all.collect::<Option<Vec<_>>>().filter(|all| all.len() > 1);
            all.map(|all| format!("is_in([{}])", all.join(", ")))
        }
        _ => None,
    };
    Some(format!("{}.{}", path.code, call?))
}

fn literal(value: RawBsonRef<'_>, ty: &str) -> Option<String> {
    // Beyond this a long might have been rounded.
    let number = number(value).filter(|it| it.abs() < 1e15);
    let whole = number.filter(|it| it.fract() == 0.0).map(|it| it as i64);
    match ty {
        "String" => value.as_str().map(|text| format!("{text:?}")),
        "bool" => value.as_bool().map(|it| it.to_string()),
        "i32" => i32::try_from(whole?).ok().map(|it| it.to_string()),
        "i64" => whole.map(|it| format!("{it}_i64")),
        "f64" => number.map(|it| format!("{it:?}")),
        _ => None,
    }
}

pub fn collation(stored: &RawDocument) -> Result<String, Reason> {
    let locale = stored.get_str("locale").unwrap_or_default();
    let language = locale.split(['_', '@']).next().unwrap_or_default();
    let mut code = format!("Collation::new({locale:?})");
    for (name, value) in entries(stored) {
        // A stored collation spells out the options that its locale has by default.
        let usual: RawBsonRef<'_> = match (name, language) {
            ("caseFirst", "da" | "mt") => "upper".into(),
            ("caseFirst", _) => "off".into(),
            ("alternate", "th") => "shifted".into(),
            ("alternate", _) => "non-ignorable".into(),
            ("backwards", _) => locale.starts_with("fr_CA").into(),
            ("caseLevel" | "numericOrdering", _) => false.into(),
            ("strength", _) => 3.into(),
            _ => value,
        };
        code += match (name, value) {
            _ if value == usual => "",
            ("strength", RawBsonRef::Int32(1)) => ".ignore_case_and_accents()",
            ("strength", RawBsonRef::Int32(2)) => ".ignore_case()",
            ("numericOrdering", _) => ".numeric()",
            _ => return Err("a `Collation` lacks one of its collation's options"),
        };
    }
    Ok(code)
}

pub fn others(index: &Index) -> Result<Vec<String>, Reason> {
    let mut options = Vec::new();
    for (name, value) in entries(&index.options) {
        options.extend(match (name, value.as_str()) {
            ("weights" | "language_override", _) | ("default_language", Some("english")) => None,
            ("default_language", Some(it)) if LANGUAGES.split(' ').any(|known| known == it) => {
                Some(format!("language = {it:?}"))
            }
            ("hidden", _) => Some("hidden = true".into()),
            _ => return Err("a model cannot give one of its options"),
        });
    }
    Ok(options)
}

//! What an index is declared to be, and the server's reasons to refuse a declaration.

use atomdoc_core::{Error, Result, backend::Index as Spec};
use bson::rawdoc;

use crate::{
    expression::Context,
    query::{Filter, KeyField, KeyPattern, Keys},
    values::{Collation, Doc, Number, Value, equal, path},
};

const ID_INDEX: &str = "_id_";

/// A checked declaration of an index.
pub struct Definition {
    /// As the server would describe it.
    pub spec: Spec,
    pub pattern: KeyPattern,
    pub partial: Option<Filter>,
    /// Whether it refuses duplicates, which the index on `_id` does without saying so.
    pub is_unique: bool,
}

impl Definition {
    pub fn for_id() -> Self {
        let field = KeyField { path: b"_id"[..].into(), descending: false };
        Self {
            spec: Spec { name: ID_INDEX.into(), key: rawdoc! { "_id": 1 }, ..Spec::default() },
            pattern: KeyPattern { fields: vec![field], collation: Collation::SIMPLE },
            partial: None,
            is_unique: true,
        }
    }

    pub fn parse(spec: &Spec, context: &Context) -> Result<Self> {
        let fields = Doc::from(&spec.key).fields().map(key_field).collect::<Result<Vec<_>>>()?;
        if let [field] = &fields[..]
            && *field.path == *b"_id"
        {
            return Self::parse_for_id(spec, &context.collation);
        }
        let ttl = spec.expire_after.map(|ttl| ttl.as_secs());
        let refusals = [
            (fields.is_empty() || spec.name.is_empty(), 67, "needs a key and a name"),
            (fields.len() > KeyPattern::MAX_FIELDS, 13103, "has more than 32 fields"),
            (matches!(&*spec.name, "*" | ID_INDEX), 2, "has a reserved name"),
            (spec.name.contains('\0'), 67, "has a NUL in its name"),
            (spec.collation.as_ref().is_some_and(|it| it.is_empty()), 2, "has an empty collation"),
            (ttl.is_some() && fields.len() > 1, 67, "is compound, so it cannot expire documents"),
            (ttl > Some(i32::MAX as u64), 67, "has too long a time to live"),
            (spec.sparse && spec.partial.is_some(), 67, "cannot be both sparse and partial"),
        ];
        if let Some((_, code, reason)) = refusals.iter().find(|(applies, ..)| *applies) {
            return Err(Error::server(*code, format!("the index `{}` {reason}", spec.name)));
        }
        let partial = spec.partial.as_ref().map(|it| Filter::parse_partial(it.into(), context));
        Ok(Self {
            partial: partial.transpose()?,
            spec: Spec {
                collation: context.collation.spec().cloned(),
                expire_after: ttl.map(std::time::Duration::from_secs),
                ..spec.clone()
            },
            pattern: KeyPattern { fields, collation: context.collation.clone() },
            is_unique: spec.unique,
        })
    }

    fn parse_for_id(spec: &Spec, collation: &Collation) -> Result<Self> {
        let standard = Self::for_id();
        if spec.unique || spec.sparse || spec.partial.is_some() || spec.expire_after.is_some() {
            Err(Error::server(197, "the index on `_id` takes no options"))
        } else if !has_same_key(spec, &standard.spec) || !collation.is_simple() {
            Err(Error::server(2, "the index on `_id` is ascending and has no collation"))
        } else {
            Ok(standard)
        }
    }

    /// Whether this asks for the index that exists. It is an error if they only clash.
    pub fn repeats(&self, existing: &Self) -> Result<bool> {
        let (new, old) = (&self.spec, &existing.spec);
        let has_same_filter = new.partial == old.partial
            || self.partial.as_ref().zip(existing.partial.as_ref()).is_some_and(|(new, old)| {
                new.condition().implies(old) && old.condition().implies(new)
            });
        let is_equivalent = has_same_key(new, old)
            && has_same_filter
            && (new.unique, new.sparse, &new.collation) == (old.unique, old.sparse, &old.collation);
        let clash =
            |code, what| Err(Error::server(code, format!("the index `{}` {what}", old.name)));
        match (new.name == old.name, is_equivalent) {
            (false, false) => Ok(false),
            (true, false) => clash(86, "exists with another key or other options"),
            (false, true) => clash(85, "is the same index under another name"),
            _ if new.expire_after != old.expire_after => clash(85, "has another time to live"),
            _ => Ok(true),
        }
    }

    /// Whether the two versions of a document plainly have the same keys.
    #[inline]
    pub fn sees_no_change(&self, old: Doc<'_>, new: Doc<'_>) -> bool {
        let mut names = self.pattern.fields.iter().map(|field| path::split(&field.path).0);
        self.partial.is_none() && names.all(|name| old.get(name) == new.get(name))
    }

    /// The document's keys, which are none if the index leaves it out.
    #[inline]
    pub fn keys(&self, document: Doc<'_>) -> Result<Keys> {
        match &self.partial {
            Some(filter) if !filter.matches(document)? => Ok(Keys::default()),
            _ => self.pattern.keys(document, self.spec.sparse),
        }
    }
}

fn has_same_key(left: &Spec, right: &Spec) -> bool {
    let (left, right) = (Doc::from(&left.key), Doc::from(&right.key));
    equal(Value::document(left), Value::document(right), &Collation::SIMPLE)
}

fn key_field((path, direction): (&str, Value<'_>)) -> Result<KeyField> {
    if path.ends_with("$**") {
        return Err(Error::unsupported("$**"));
    }
    if let Some(kind @ ("text" | "hashed" | "2d" | "2dsphere")) = direction.as_str() {
        return Err(Error::unsupported(kind));
    }
    path::check(path).map_err(|error| error.with_code(67))?;
    let direction = direction.as_number().filter(|number| !number.is_zero() && !number.is_nan());
    let direction =
        direction.ok_or_else(|| Error::server(67, "an index's direction is 1 or -1"))?;
    Ok(KeyField { path: path.as_bytes().into(), descending: direction < Number::Int(0) })
}

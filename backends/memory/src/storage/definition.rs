//! What an index is declared to be, and the server's reasons to refuse a declaration.

use atomdoc_core::{Error, Result, backend::Index as Spec};
use bson::rawdoc;

use super::kind::Kind;
use crate::{
    expression::Context,
    query::{Condition, Filter, KeyField, KeyPattern, Keys},
    values::{Collation, Doc, Number, Value, equal, path},
};

const ID_INDEX: &str = "_id_";

/// A checked declaration of an index.
pub struct Definition {
    /// As the server would describe it.
    pub spec: Spec,
    pub kind: Kind,
    /// Its ordinary and its hashed paths.
    pub pattern: KeyPattern,
    pub partial: Option<Filter>,
    /// Whether it refuses duplicates, which the index on `_id` does without saying so.
    pub is_unique: bool,
    pub is_hidden: bool,
}

impl Definition {
    pub fn for_id() -> Self {
        let field = KeyField { path: b"_id"[..].into(), descending: false };
        Self {
            spec: Spec { name: ID_INDEX.into(), key: rawdoc! { "_id": 1 }, ..Spec::default() },
            pattern: KeyPattern { fields: vec![field], collation: Collation::SIMPLE },
            partial: None,
            is_unique: true,
            is_hidden: false,
            kind: Kind::Ordinary,
        }
    }

    /// The index on `_id` of a clustered collection, under a name of its creator's choice.
    pub fn for_cluster(name: &str) -> Self {
        let standard = Self::for_id();
        Self { spec: Spec { name: name.into(), unique: true, ..standard.spec }, ..standard }
    }

    pub fn is_for_id(&self) -> bool {
        matches!((&self.kind, &self.pattern.fields[..]), (Kind::Ordinary, [only]) if *only.path == *b"_id")
    }

    /// Its name in errors and plans, where a server leaves out that of a clustered index.
    pub fn reported_name(&self) -> &str {
        if self.is_for_id() { ID_INDEX } else { &self.spec.name }
    }

    pub fn parse(declared: &Spec, context: &Context) -> Result<Self> {
        let mut spec = Spec { collation: context.collation.spec().cloned(), ..declared.clone() };
        let kind = Kind::parse(&mut spec)?;
        let all = Doc::from(&spec.key).fields();
        let fields = all.clone().filter(|it| kind.follows_pattern() || Kind::is_ordinary(it));
        let (count, fields) = (all.count(), fields.map(key_field).collect::<Result<Vec<_>>>()?);
        let is_hidden = is_hidden(&spec, &kind)?;
        if let (Kind::Ordinary, [field]) = (&kind, &fields[..])
            && *field.path == *b"_id"
        {
            return Self::parse_for_id(&spec, &context.collation);
        }
        let ttl = spec.expire_after.map(|ttl| ttl.as_secs());
        let refusals = [
            (count == 0 || spec.name.is_empty(), 67, "needs a key and a name"),
            (count > KeyPattern::MAX_FIELDS, 13103, "has more than 32 fields"),
            (matches!(&*spec.name, "*" | ID_INDEX), 2, "has a reserved name"),
            (spec.name.contains('\0'), 67, "has a NUL in its name"),
            (
                declared.collation.as_ref().is_some_and(|it| it.is_empty()),
                2,
                "has an empty collation",
            ),
            (ttl.is_some() && count > 1, 67, "is compound, so it cannot expire documents"),
            (ttl > Some(i32::MAX as u64), 67, "has too long a time to live"),
            (spec.sparse && spec.partial.is_some(), 67, "cannot be both sparse and partial"),
        ];
        if let Some((_, code, reason)) = refusals.iter().find(|(applies, ..)| *applies) {
            return Err(Error::server(*code, format!("the index `{}` {reason}", spec.name)));
        }
        let partial = spec.partial.as_ref().map(|it| Filter::parse_partial(it.into(), context));
        Ok(Self {
            partial: partial.transpose()?,
            is_unique: spec.unique,
            spec: Spec { expire_after: ttl.map(std::time::Duration::from_secs), ..spec },
            pattern: KeyPattern { fields, collation: context.collation.clone() },
            kind,
            is_hidden,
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
            (false, _)
                if matches!((&self.kind, &existing.kind), (Kind::Text(..), Kind::Text(..))) =>
            {
                clash(85, "is a text index already, and a collection has only one")
            }
            (false, false) => Ok(false),
            (true, false) => clash(86, "exists with another key or other options"),
            (false, true) => clash(85, "is the same index under another name"),
            _ if new.expire_after != old.expire_after => clash(85, "has another time to live"),
            _ if new.options != old.options => clash(85, "has other options"),
            _ => Ok(true),
        }
    }

    /// Whether a query may read it, and would find every match in it.
    pub fn is_usable(&self, condition: Condition<'_>) -> bool {
        !self.is_hidden
            && condition.hint.is_none_or(|name| name == self.spec.name)
            && self.partial.as_ref().is_none_or(|partial| condition.implies(partial))
    }

    /// Whether the two versions of a document plainly have the same keys.
    #[inline]
    pub fn sees_no_change(&self, old: Doc<'_>, new: Doc<'_>) -> bool {
        let mut names = self.pattern.fields.iter().map(|field| path::split(&field.path).0);
        self.partial.is_none()
            && names.all(|name| old.get(name) == new.get(name))
            && self.kind.sees_no_change(old, new)
    }

    /// The document's keys, which are none if the index leaves it out.
    #[inline]
    pub fn keys(&self, document: Doc<'_>) -> Result<Keys> {
        match &self.partial {
            Some(filter) if !filter.matches(document)? => Ok(Keys::default()),
            _ => self.kind.keys(document, &self.pattern, self.spec.sparse),
        }
    }
}

fn has_same_key(left: &Spec, right: &Spec) -> bool {
    let (left, right) = (Doc::from(&left.key), Doc::from(&right.key));
    equal(Value::document(left), Value::document(right), &Collation::SIMPLE)
}

/// Refuses the options that this engine lacks.
fn is_hidden(spec: &Spec, kind: &Kind) -> Result<bool> {
    let options = Doc::from(&spec.options);
    match options.fields().find(|(name, _)| *name != "hidden") {
        Some((name, _)) if !matches!(kind, Kind::Text(..)) => Err(Error::unsupported(name)),
        _ => Ok(options.get("hidden").is_some_and(Value::is_truthy)),
    }
}

fn key_field((path, direction): (&str, Value<'_>)) -> Result<KeyField> {
    path::check(path).map_err(|error| error.with_code(67))?;
    if path.starts_with('$') || path == "_fts" {
        return Err(Error::server(67, format!("an index cannot have the path `{path}`")));
    } else if direction.as_str() == Some("hashed") {
        return Ok(KeyField { path: path.as_bytes().into(), descending: false });
    }
    let direction = direction.as_number().filter(|number| !number.is_zero() && !number.is_nan());
    let direction =
        direction.ok_or_else(|| Error::server(67, "an index's direction is 1 or -1"))?;
    Ok(KeyField { path: path.as_bytes().into(), descending: direction < Number::Int(0) })
}

//! The kinds of index, and the keys that each makes of a document.

use std::sync::Arc;

use atomdoc_core::{Error, Result, backend::Index as Spec};
use bson::RawDocumentBuf;

use crate::{
    geo::{Cell, Place, Space, places},
    query::{KeyPattern, Keys},
    text::TextFields,
    values::{Builder, Collation, Doc, Key, OwnedValue, Value, path},
};

/// A wildcard, text or geo index leaves its ordinary paths out of its keys. The filter tests those.
pub enum Kind {
    Ordinary,
    /// It is kept as an ordinary one, and serves only equalities.
    Hashed,
    /// Holds every value beneath this path, which is empty for the whole document.
    Wildcard(Box<[u8]>),
    /// With the number of ordinary paths before the text, which a search must give values for.
    Text(Arc<TextFields>, usize),
    Places(Space, Vec<Box<[u8]>>),
}

const WILDCARD: &str = "$**";

impl Kind {
    /// Also spells the key and the options of the spec as a server describes them.
    pub fn parse(spec: &mut Spec) -> Result<Self> {
        let key = spec.key.clone();
        let all = Vec::from_iter(Doc::from(&key).fields());
        let special = Vec::from_iter(all.iter().filter(|field| !Self::is_ordinary(field)));
        let Some(&&(first, kind)) = special.first() else { return Ok(Self::Ordinary) };
        let is_path = |it: &&str| !matches!(*it, "_fts" | "_ftsx");
        let paths = || special.iter().map(|(path, _)| *path).filter(is_path);
        let refusal = |code, reason: &str| {
            Err(Error::server(code, format!("the index `{}` {reason}", spec.name)))
        };
        let is_wild = |path: &str| path.rsplit('.').next() == Some(WILDCARD);
        let kind = kind.as_str().unwrap_or(WILDCARD);
        let start = all.iter().take_while(|field| Self::is_ordinary(field)).count();
        let is_other = |(path, own): &&(&str, Value<'_>)| {
            own.as_str().unwrap_or(WILDCARD) != kind && *path != "_ftsx"
        };
        let is_bad = |path: &str| match path.strip_suffix(WILDCARD) {
            Some("") => !matches!(kind, WILDCARD | "text"),
            Some(parent) => {
                kind != WILDCARD
                    || !is_wild(path)
                    || path::check(&parent[..parent.len() - 1]).is_err()
            }
            None => path::check(path).is_err(),
        };
        match kind {
            _ if special.iter().any(is_other) => refusal(67, "mixes two kinds"),
            _ if paths().any(is_bad) => refusal(67, "has a bad path"),
            "hashed" if spec.unique => refusal(16764, "is hashed, so it cannot be unique"),
            "hashed" if special.len() > 1 => refusal(31303, "hashes more than one path"),
            "hashed" => Ok(Self::Hashed),
            WILDCARD if special.len() > 1 => refusal(7246201, "has more than one wildcard"),
            WILDCARD if spec.unique || spec.sparse || spec.expire_after.is_some() => {
                refusal(67, "has a wildcard, so it cannot be unique, sparse or expiring")
            }
            WILDCARD
                if !is_wild(first) || !special[0].1.is_number() || !special[0].1.is_truthy() =>
            {
                refusal(67, "needs a direction of 1 or -1")
            }
            WILDCARD if first == WILDCARD && all.len() > 1 => {
                refusal(67, "needs a `wildcardProjection`")
            }
            WILDCARD => Ok(Self::Wildcard(
                first.trim_end_matches(WILDCARD).trim_end_matches('.').as_bytes().into(),
            )),
            "text" | "2d" | "2dsphere" if spec.unique => {
                Err(Error::unsupported("a unique text or geo index"))
            }
            "text" | "2d" if spec.collation.is_some() => refusal(67, "cannot have a collation"),
            "text" if all[start..][..special.len()].iter().any(Self::is_ordinary) => {
                refusal(67, "has a path between its text paths")
            }
            "text" => {
                let fields = TextFields::parse(paths(), (&spec.options).into())?;
                spec.key = text_key(&all[..start], &all[start + special.len()..]);
                let hidden = Doc::from(&spec.options).get("hidden").is_some_and(Value::is_truthy);
                spec.options = fields.options();
                if hidden {
                    spec.options.append(bson::raw::cstr!("hidden"), true);
                }
                Ok(Self::Text(fields.into(), start))
            }
            "2d" if special.len() > 1 => refusal(16800, "has more than one `2d` path"),
            "2d" if start > 0 => refusal(16801, "must start with its `2d` path"),
            "2d" | "2dsphere" => {
                let space = if kind == "2d" { Space::Plane } else { Space::Sphere };
                Ok(Self::Places(space, paths().map(|it| it.as_bytes().into()).collect()))
            }
            _ => refusal(67, "is of no known kind"),
        }
    }

    pub fn is_ordinary((path, direction): &(&str, Value<'_>)) -> bool {
        direction.as_str().is_none() && !path.ends_with(WILDCARD) && *path != "_ftsx"
    }

    /// Whether its keys are those of its [`KeyPattern`].
    pub fn follows_pattern(&self) -> bool {
        matches!(self, Self::Ordinary | Self::Hashed)
    }

    /// Whether two versions of a document plainly have the same keys, its ordinary paths aside.
    pub fn sees_no_change(&self, old: Doc<'_>, new: Doc<'_>) -> bool {
        let is_same = |path: &[u8]| old.get(path::split(path).0) == new.get(path::split(path).0);
        match self {
            Self::Ordinary | Self::Hashed => true,
            Self::Wildcard(parent) => !parent.is_empty() && is_same(parent),
            Self::Text(fields, _) => fields.sees_no_change(old, new),
            Self::Places(_, paths) => paths.iter().all(|path| is_same(path)),
        }
    }

    #[inline]
    pub fn keys(&self, document: Doc<'_>, pattern: &KeyPattern, sparse: bool) -> Result<Keys> {
        let refusal_of_arrays = match self {
            Self::Ordinary => return pattern.keys(document, sparse),
            Self::Hashed => Some(16766),
            Self::Wildcard(_) => Some(7246301),
            Self::Text(..) => Some(201),
            Self::Places(..) => None,
        };
        if let Some(code) = refusal_of_arrays
            && pattern.fields.iter().any(|it| meets_array(document, &it.path))
        {
            return Err(Error::server(code, "this kind of index cannot hold an array there"));
        }
        let mut keys = Keys::default();
        match self {
            Self::Ordinary | Self::Hashed => return pattern.keys(document, sparse),
            Self::Wildcard(parent) => {
                let root = Value::document(document);
                wild_keys(root, &mut Vec::new(), parent, &pattern.collation, &mut keys);
            }
            Self::Text(fields, _) => {
                keys.keys.extend(fields.scores(document)?.keys().map(|it| name_key(it.as_bytes())))
            }
            Self::Places(space, paths) => {
                for path in paths {
                    for value in places(document, path, *space == Space::Plane) {
                        keys.keys.extend(
                            cells(*space, value)?.iter().map(|it| name_key(path).then(&it.key())),
                        );
                    }
                }
            }
        }
        keys.keys.sort_unstable();
        keys.keys.dedup();
        Ok(keys)
    }
}

fn meets_array(document: Doc<'_>, path: &[u8]) -> bool {
    let mut values = path::parts(path).scan(Value::document(document), |value, part| {
        *value = value.as_doc()?.get(part)?;
        Some(*value)
    });
    values.any(|value| value.as_array().is_some())
}

/// The prefix of the keys of a term or a path. It ends with 0xFE, which UTF-8 never has.
pub fn name_key(name: &[u8]) -> Key {
    let mut key = Key::from_bytes(name);
    key.push_bytes(&[0xFE]);
    key
}

/// Whether a wildcard under `parent` holds the values at the path.
pub fn is_beneath(path: &[u8], parent: &[u8]) -> bool {
    if parent.is_empty() {
        !path::starts_with(path, b"_id")
    } else {
        path::starts_with(path, parent)
    }
}

fn text_key(before: &[(&str, Value<'_>)], after: &[(&str, Value<'_>)]) -> RawDocumentBuf {
    let (text, one, mut key) = (OwnedValue::from("text"), OwnedValue::from(1), Builder::new());
    let own = [("_fts", text.view()), ("_ftsx", one.view())];
    [before, &own, after].concat().into_iter().for_each(|(path, kind)| key.append(path, kind));
    key.finish()
}

fn wild_keys(
    value: Value<'_>,
    path: &mut Vec<u8>,
    parent: &[u8],
    collation: &Collation,
    keys: &mut Keys,
) {
    let Some(parts) = value.as_container() else {
        let own = &path[1..];
        return keys.keys.extend(
            is_beneath(own, parent).then(|| name_key(own).then(&Key::of(value, collation))),
        );
    };
    let length = path.len();
    for (name, part) in parts.iter() {
        if value.as_doc().is_some() {
            path.extend([b".", name].into_iter().flatten());
        }
        wild_keys(part, path, parent, collation, keys);
        path.truncate(length);
    }
}

/// A `2d` index also files a pair on the sphere, for the queries that measure there.
fn cells(space: Space, value: Value<'_>) -> Result<Vec<Cell>> {
    let refusal =
        |code, reason| Error::server(code, format!("a geo index cannot hold this: {reason}"));
    let place = match (space, Place::stored(value)) {
        (Space::Plane, _) if value.as_container().is_none() => return Ok(Vec::new()),
        (Space::Plane, Ok(place)) if !place.is_geojson => place,
        (Space::Plane, _) => return Err(refusal(13026, "it is no pair of numbers")),
        (Space::Sphere, Ok(place)) if !place.figures.is_empty() => place,
        (Space::Sphere, place) => {
            return Err(refusal(16755, place.err().unwrap_or("it is not on the sphere")));
        }
    };
    let mut cells = Vec::from_iter(
        place.figures.iter().flat_map(|it| Cell::covering(Space::Sphere, it.ball())),
    );
    if let (Space::Plane, Some(pair)) = (space, place.pair) {
        if pair.iter().any(|it| it.abs() > Space::PLANE) {
            return Err(refusal(13027, "a number is beyond 180"));
        }
        cells.extend(Cell::covering(space, Space::flat(pair, 0.0)));
    }
    Ok(cells)
}

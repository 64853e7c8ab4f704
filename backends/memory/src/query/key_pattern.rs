//! The keys that a document has in an index. A sort orders by the least of them.

use atomdoc_core::{Error, Result};
use bson::{RawDocumentBuf, spec::ElementType as Kind};
use smallvec::SmallVec;

use crate::values::{Builder, Collation, Doc, Key, Value, path};

/// Paths with their directions, and how their strings compare.
#[derive(Clone)]
pub struct KeyPattern {
    pub fields: Vec<KeyField>,
    pub collation: Collation,
}

#[derive(Clone)]
pub struct KeyField {
    pub path: Box<[u8]>,
    pub descending: bool,
}

/// The keys of one document.
#[derive(Default)]
pub struct Keys {
    /// Sorted and distinct.
    pub keys: SmallVec<[Key; 1]>,
    /// A bit for each path that met an array. A symbol counts too, so that a string's key in an
    /// index without these bits stands only for that string.
    pub arrays: u32,
}

/// How far the search for one path's value has come.
#[derive(Clone, Copy)]
enum Progress<'a> {
    /// The rest of the path, and the enclosing array if its next part names a position there.
    Seeking(&'a [u8], Option<Doc<'a>>),
    Found(Value<'a>),
    Missing,
}

impl KeyPattern {
    /// The most paths that an index or a sort may have.
    pub const MAX_FIELDS: usize = 32;

    /// A `sparse` pattern gives no key in which every path is missing. Fails with 171 if two paths
    /// lead into different arrays.
    pub fn keys(&self, document: Doc<'_>, sparse: bool) -> Result<Keys> {
        let mut keys = Keys::default();
        let (mut key, mut is_present) = (Key::default(), false);
        for (at, field) in self.fields.iter().enumerate() {
            let value = match descend(document, &field.path) {
                Some((value, _)) if value.kind == Kind::Array => {
                    return self.keys_with_arrays(document, sparse);
                }
                found => found.map(|(value, _)| value),
            };
            is_present |= value.is_some();
            keys.arrays |= u32::from(value.is_some_and(|it| it.kind == Kind::Symbol)) << at;
            key.push_directed(value.unwrap_or(Value::NULL), field.descending, &self.collation);
        }
        if is_present || !sparse {
            keys.keys.push(key);
        }
        Ok(keys)
    }

    /// The values of the document that one of its keys was made from, by their paths.
    pub fn values(&self, document: Doc<'_>, key: &Key) -> RawDocumentBuf {
        let (mut values, mut rest) = (Builder::new(), key.bytes());
        for field in &self.fields {
            let mut candidates = Vec::new();
            path::each_value(document, &field.path, &mut |value| candidates.push(value));
            let found =
                candidates.into_iter().chain([Value::NULL, Value::UNDEFINED]).find_map(|it| {
                    let mut part = Key::default();
                    part.push_directed(it, field.descending, &self.collation);
                    Some((it, rest.strip_prefix(part.bytes())?))
                });
            let Some((value, after)) = found else { break };
            values.append(&field.path, value);
            rest = after;
        }
        values.finish()
    }

    fn keys_with_arrays(&self, document: Doc<'_>, sparse: bool) -> Result<Keys> {
        let mut keys = Keys::default();
        let start = self.fields.iter().map(|field| Progress::Seeking(&field.path, None));
        self.expand(document, start.collect(), sparse, &mut keys)?;
        keys.keys.sort_unstable();
        keys.keys.dedup();
        Ok(keys)
    }

    /// Advances every path to its end or to an array, and repeats for each element of that array.
    fn expand<'a>(
        &self,
        document: Doc<'a>,
        mut fields: SmallVec<[Progress<'a>; 4]>,
        sparse: bool,
        keys: &mut Keys,
    ) -> Result<()> {
        let mut array: Option<Value<'a>> = None;
        // The paths that end at the array, and whether they take its elements or all of it.
        let (mut ending, mut takes_elements) = (0u32, true);
        for (at, progress) in fields.iter_mut().enumerate() {
            let Progress::Seeking(path, enclosing) = *progress else { continue };
            let head = path::split(path).0;
            if enclosing.is_some() && document.get(head).is_some() {
                return Err(Error::server(16746, "a path names both a position and a field"));
            }
            *progress = match descend(enclosing.unwrap_or(document), path) {
                None => Progress::Missing,
                Some((value, _)) if value.kind != Kind::Array => Progress::Found(value),
                Some((value, rest)) => {
                    if !std::ptr::eq(array.get_or_insert(value).bytes, value.bytes) {
                        return Err(Error::server(171, "cannot index parallel arrays"));
                    }
                    keys.arrays |= 1 << at;
                    ending |= u32::from(rest.is_none()) << at;
                    let named = enclosing.and_then(|enclosing| enclosing.get(head));
                    takes_elements &= named.is_none_or(|named| named.kind != Kind::Array);
                    let (rest, elements) = (rest.unwrap_or_default(), Doc::trusted(value.bytes));
                    let head = path::split(rest).0;
                    let names_position = path::is_numeric(head) && elements.get(head).is_some();
                    Progress::Seeking(rest, names_position.then_some(elements))
                }
            };
        }
        let Some(array) = array else {
            if !sparse || fields.iter().any(|field| matches!(field, Progress::Found(_))) {
                keys.keys.push(self.encode(&fields));
            }
            return Ok(());
        };
        let elements = Doc::trusted(array.bytes);
        for element in elements.values().chain(elements.is_empty().then_some(Value::UNDEFINED)) {
            let mut fields = fields.clone();
            let last = if takes_elements || elements.is_empty() { element } else { array };
            for at in (0..fields.len()).filter(|at| ending >> at & 1 == 1) {
                fields[at] = Progress::Found(last);
            }
            self.expand(element.as_doc().unwrap_or(Doc::EMPTY), fields, sparse, keys)?;
        }
        Ok(())
    }

    fn encode(&self, found: &[Progress<'_>]) -> Key {
        let mut key = Key::default();
        for (field, progress) in self.fields.iter().zip(found) {
            let value = if let Progress::Found(value) = progress { *value } else { Value::NULL };
            key.push_directed(value, field.descending, &self.collation);
        }
        key
    }
}

/// The value at the path, or the first array on the way with what remains of the path.
#[inline]
fn descend<'a>(mut document: Doc<'a>, mut path: &'a [u8]) -> Option<(Value<'a>, Option<&'a [u8]>)> {
    loop {
        let (head, rest) = path::split(path);
        let value = document.get(head)?;
        match rest {
            Some(rest) if value.kind != Kind::Array => (document, path) = (value.as_doc()?, rest),
            _ => return Some((value, rest)),
        }
    }
}

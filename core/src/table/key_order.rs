//! Puts the documents of `get_many` in the order of its keys.

use std::collections::HashMap;

use bson::{RawArrayBuf, RawBson, RawDocumentBuf, rawdoc};

use crate::{
    backend::{Find, Operation},
    error::Result,
    query::{Dotted, ROOT, Selection, Term},
    value::{fingerprint, fingerprint_fields, raw},
};

pub(crate) struct KeyOrder {
    /// The fields of each kind of key. There are several kinds if `by_id` is mixed with others.
    kinds: Vec<Vec<Dotted>>,
    /// The kind of each key, and its values.
    keys: Vec<(usize, Vec<RawBson>)>,
}

impl KeyOrder {
    pub(crate) fn new(keys: &[Selection]) -> Self {
        let mut kinds: Vec<Vec<Dotted>> = Vec::new();
        let keys = keys.iter().map(|key| {
            let fields = || key.node.equalities().map(|(field, _)| field);
            let kind =
                kinds.iter().position(|kind| kind.iter().eq(fields())).unwrap_or_else(|| {
                    kinds.push(fields().cloned().collect());
                    kinds.len() - 1
                });
            (kind, key.node.equalities().map(|(_, value)| value.clone()).collect())
        });
        Self { keys: keys.collect(), kinds }
    }

    /// The fields that [`arrange`](Self::arrange) reads.
    pub(crate) fn fields(&self) -> impl Iterator<Item = &str> {
        self.kinds.iter().flatten().map(|field| &**field)
    }

    /// Orders documents that were read. It gives `None` if one equals its key only by the server's
    /// rules, as the decimal `1.0` equals `1.00`.
    pub(crate) fn arrange(&self, documents: Vec<RawDocumentBuf>) -> Option<Vec<RawDocumentBuf>> {
        let mut positions = HashMap::with_capacity(self.keys.len());
        for (position, (kind, values)) in self.keys.iter().enumerate() {
            let mut key = Vec::with_capacity(32);
            key.extend(kind.to_le_bytes());
            values.iter().for_each(|value| fingerprint(value.as_raw_bson_ref(), &mut key));
            positions.entry(key).or_insert(position);
        }
        let (mut placed, mut key) = (Vec::with_capacity(documents.len()), Vec::new());
        for document in documents {
            let matching = self.kinds.iter().enumerate().filter_map(|(kind, fields)| {
                key.clear();
                key.extend(kind.to_le_bytes());
                fingerprint_fields(&document, fields, &mut key);
                positions.get(&key).copied()
            });
            placed.push((matching.min()?, document));
        }
        placed.sort_by_key(|(position, _)| *position);
        Some(placed.into_iter().map(|(_, document)| document).collect())
    }

    /// The find as a pipeline, in which the server orders the documents.
    pub(crate) fn pipeline(&self, find: Find) -> Result<Operation> {
        let position = Term::call("$min", (0..self.kinds.len()).map(|kind| self.position(kind)));
        let mut pipeline = vec![
            rawdoc! { "$match": find.query.filter },
            rawdoc! { "$replaceWith": { "position": position.0?, "row": ROOT } },
            rawdoc! { "$sort": { "position": 1, "row._id": 1 } },
        ];
        pipeline.extend((find.skip > 0).then(|| rawdoc! { "$skip": find.skip as i64 }));
        pipeline.extend(find.limit.map(|limit| rawdoc! { "$limit": limit as i64 }));
        pipeline.push(rawdoc! { "$replaceWith": "$row" });
        pipeline.extend(find.projection.map(|projection| rawdoc! { "$project": projection }));
        Ok(Operation::Aggregate { pipeline, collation: find.query.collation })
    }

    /// The position of the first key of this kind that names the document, or else the keys' count.
    fn position(&self, kind: usize) -> Term {
        let keys = self.keys.iter().map(|(own, values)| match *own == kind {
            true => raw::array(values.iter().cloned()),
            false => RawBson::Null,
        });
        let keys = Term::literal(Ok(keys.collect::<RawArrayBuf>().into()));
        let stored = Term::list(self.kinds[kind].iter().map(|field| Term::path(field)));
        // This turns the -1 of a miss into the count, and changes no other position.
        let modulus = Term::word(self.keys.len() as i64 + 1);
        let found = Term::call("$indexOfArray", [keys, stored]);
        Term::call("$mod", [Term::call("$add", [found, modulus.clone()]), modulus])
    }
}

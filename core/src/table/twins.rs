//! A unique index compares keys as they are stored, so it would admit a second document whose key
//! only decodes like the first one's: a struct in another order, or a default beside a missing
//! field. An insert therefore takes the stored form of such a twin's key, and the database refuses
//! it.

use std::collections::HashMap;

use bson::{RawBson, RawDocument, RawDocumentBuf};

use super::{Table, Visible};
use crate::{
    backend::{Find, Intent, Operation},
    database::Call,
    error::Result,
    model::{UniqueKey, projection},
    query::{Dotted, Node, Selection},
    shape::FieldInfo,
    value::raw,
};

/// A composite id is asked for in up to 120 forms, and one request holds them all.
const KEYS_IN_REQUEST: usize = 128;

impl Table {
    pub(super) async fn take_stored_keys(
        &self,
        call: &Call<'_>,
        mut documents: Vec<&mut RawDocumentBuf>,
    ) -> Result<()> {
        for UniqueKey { variants, fields: key } in &self.schema.keys_of_several_forms {
            let is_covered =
                |it: &RawDocument| variants.is_none_or(|variants| variants.include(it.into()));
            let mut documents = Vec::from_iter(documents.iter_mut().filter(|it| is_covered(it)));
            let paths = Vec::from_iter(key.iter().map(|field| Dotted::from(field.name)));
            // A deleted document keeps its `_id`, and frees its other keys.
            let rivals = self.showing(if paths == ["_id"] { Visible::All } else { Visible::Live });
            for documents in documents.chunks_mut(KEYS_IN_REQUEST) {
                let wanted = Vec::from_iter(documents.iter().filter_map(|it| twins_of(key, it)));
                if wanted.is_empty() {
                    continue;
                }
                let query = rivals.query_with(
                    &Selection::any_key(wanted),
                    &variants.map_or(Node::Everything, Node::variant_in),
                )?;
                let find = Operation::Find(Find { projection: projection(&paths), ..query.into() });
                let twins = call.for_writing().documents(&find, Intent::Other).await?;
                let twins =
                    HashMap::<_, _>::from_iter(twins.iter().map(|it| (fingerprints(key, it), it)));
                for document in documents {
                    let Some(twin) = twins.get(&fingerprints(key, document)) else { continue };
                    for field in key {
                        let stored = raw::get(twin, field.name)?;
                        ***document = raw::with_field(document, field.name, stored)?;
                    }
                }
            }
        }
        Ok(())
    }
}

/// Selects the documents with this one's key, if that can be stored in another form.
fn twins_of(key: &[&'static FieldInfo], document: &RawDocument) -> Option<Selection> {
    let (mut parts, mut has_other_form) = (Vec::new(), false);
    for field in key {
        let stored = raw::field_of(document.into(), field.name);
        let value = stored.map(RawBson::from).or_else(|| field.default());
        // A `None` is in no unique index.
        let value = value.filter(|value| *value != RawBson::Null)?;
        has_other_form |= !field.shape.has_one_form()
            || field.shape.may_drift()
            || field.fingerprint(stored) == field.fingerprint(None);
        parts.push(Node::key_part(field, value));
    }
    parts.into_iter().reduce(Node::and).filter(|_| has_other_form).map(Selection::new)
}

fn fingerprints(key: &[&FieldInfo], document: &RawDocument) -> Vec<Vec<u8>> {
    key.iter().map(|field| field.fingerprint(raw::field_of(document.into(), field.name))).collect()
}

//! A unique index as a rule about decoded values.

use bson::{RawBson, RawDocument};

use super::{IndexDeclaration, IndexPart};
use crate::{
    query::{Dotted, Drifted, Exact, Node, Operands, Predicate, Route, Selection, Step},
    shape::{FieldInfo, FieldRole},
    value::raw,
};

/// No two documents that it covers may have keys that decode alike.
pub(crate) struct UniqueRule {
    /// The declared name of its index.
    pub(crate) name: String,
    /// The filter of its index.
    pub(crate) covers: Node,
    /// Whether even atomdoc, or an older version of the type, stores one key in several ways.
    pub(crate) has_several_forms: bool,
    parts: Vec<Part>,
}

struct Part {
    path: Dotted,
    route: Route,
    field: &'static FieldInfo,
}

impl Part {
    /// `None` if the index holds each element of an array there.
    fn new(route: &Route) -> Option<Self> {
        let way = route.way();
        let is_one_value = !way.shape().may_be_array() && !way.steps.iter().any(Step::enters_array);
        let field = way.field().filter(|it| is_one_value && !it.is_flattened)?;
        Some(Self { path: way.dotted().ok()?, route: route.clone(), field })
    }

    fn is_own_field(&self) -> bool {
        self.path == self.field.name
    }

    fn has_several_forms(&self) -> bool {
        !self.field.shape.has_one_form()
            || self.path != "_id" && self.field.non_null_default().is_some()
    }

    fn decoded(&self, document: &RawDocument) -> Option<RawBson> {
        match raw::get_path(document, &self.path).ok()? {
            Some(stored) => {
                Some(self.field.shape.own_form(stored).unwrap_or_else(|| stored.into()))
            }
            None => self.route.way().within(document.to_owned().into()),
        }
    }

    fn equal(&self, value: RawBson) -> Node {
        if self.is_own_field() {
            return Node::key_part(self.field, value);
        }
        let operands = Operands { exact: vec![value], ..Operands::default() };
        Node::field(self.route.clone(), Predicate::OneOf(operands))
    }
}

impl IndexDeclaration {
    /// The key that it enforces, if that is made of the document's own fields.
    fn unique_key(&self) -> Option<Vec<&'static FieldInfo>> {
        let field = |part: &IndexPart| {
            let way = part.route.way();
            way.field().filter(|_| way.steps.iter().rev().skip(1).all(Step::is_silent))
        };
        let is_key = self.unique && self.partial.is_none();
        is_key.then(|| self.parts.iter().map(field).collect())?
    }

    /// Its key, if every document has one and it never changes.
    pub(crate) fn natural_key(&self) -> Option<Vec<&'static FieldInfo>> {
        let is_fixed = |field: &&FieldInfo| {
            use FieldRole::{AutoIncrement, Tenant, WriteOnce};
            matches!(field.role, WriteOnce | AutoIncrement | Tenant) && field.none().is_none()
        };
        self.unique_key().filter(|fields| self.variants.is_none() && fields.iter().all(is_fixed))
    }

    /// `None` unless it is unique, with one value for each part of its key.
    pub(crate) fn rule(&self, name: &str) -> Option<UniqueRule> {
        let parts = self.parts.iter().map(|IndexPart { route, .. }| Part::new(route));
        let parts = parts.collect::<Option<Vec<_>>>().filter(|_| self.unique)?;
        Some(UniqueRule {
            name: name.to_owned(),
            covers: self.condition(false).unwrap_or(Node::Everything),
            has_several_forms: self.unique_key().is_some()
                && parts.iter().any(Part::has_several_forms),
            parts,
        })
    }
}

impl UniqueRule {
    pub(crate) fn of_id(id: &'static FieldInfo) -> Option<Self> {
        let part = Part::new(&Route::to(id))?;
        let has_several_forms = part.has_several_forms();
        Some(Self {
            name: "_id_".into(),
            covers: Node::Everything,
            has_several_forms,
            parts: vec![part],
        })
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &Dotted> {
        self.parts.iter().map(|part| &part.path)
    }

    pub(crate) fn has_drifted(&self, drifted: &Drifted) -> bool {
        self.paths().any(|path| drifted.has(path))
    }

    /// Whether a write at this path can change a document's key, or whether the rule covers it.
    pub(crate) fn reads(&self, written: &str) -> bool {
        let overlaps = |path: &str| {
            written.is_empty() || raw::is_within(path, written) || raw::is_within(written, path)
        };
        self.paths().any(|path| overlaps(path))
            || self.covers.has(&|node| matches!(node, Node::Test { path, .. } if overlaps(path)))
    }

    /// False only where it is plain to see that the index leaves the document out.
    pub(crate) fn may_cover(&self, document: &RawDocument) -> bool {
        Exact::WITHOUT_CONTEXT.verdict(&self.covers, Some(document.into())) != Some(false)
    }

    /// Selects the documents with this one's key, if that can be stored in another form.
    pub(crate) fn twins_of(&self, document: &RawDocument) -> Option<Selection> {
        let (mut tests, mut has_other_form) = (Vec::new(), false);
        for part @ Part { field, .. } in &self.parts {
            // A `None` is in no unique index.
            let value = part.decoded(document).filter(|value| *value != RawBson::Null)?;
            has_other_form |= !field.shape.has_one_form()
                || field.shape.may_drift()
                || field.fingerprint(Some(value.as_raw_bson_ref())) == field.fingerprint(None);
            tests.push(part.equal(value));
        }
        (has_other_form && self.may_cover(document)).then(|| Selection::new(Node::all(tests)))
    }

    /// Equal for two documents if their keys decode alike.
    pub(crate) fn fingerprints(&self, document: &RawDocument) -> Vec<Vec<u8>> {
        let stored = |part: &Part| raw::get_path(document, &part.path).ok().flatten();
        self.parts.iter().map(|part| part.field.fingerprint(stored(part))).collect()
    }
}

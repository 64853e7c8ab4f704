use std::{fmt, marker::PhantomData, mem, ops};

use bson::RawBson;

use super::{Collation, Filter, IntoFilter, Node, Predicate, Selection};
use crate::{
    check::{Bool, Dynamic, KeyFields, Yes},
    shape::Variants,
};

/// Names at most one document of type `D`: its `_id`, or its values in a unique index.
///
/// The derive gives each type `by_id`, and a constructor such as `by_email` for each unique index.
/// A key serves wherever a [`Filter`] does, and only a key serves in an upsert.
///
/// ```
/// # atomdoc_sample::example!(users => {
/// assert_eq!(users.get(User::by_email("bo@example.com")).required().await?.id, 2);
/// # });
/// ```
#[must_use = "a key does nothing until a repository is given it"]
pub struct Key<D, Fields = Dynamic> {
    filter: Filter<D>,
    fields: PhantomData<fn() -> Fields>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum KeyKind {
    Id,
    /// An `_id` that no index keeps unique across shards.
    IdPerShard,
    Unique,
}

impl<D, Fields: KeyFields> Key<D, Fields> {
    #[doc(hidden)]
    pub fn id(part: Node) -> Self {
        let kind = if Fields::Enforced::VALUE { KeyKind::Id } else { KeyKind::IdPerShard };
        Self::new(part, kind, None)
    }

    #[doc(hidden)]
    pub fn unique<const N: usize>(parts: [Node; N], collation: Option<Collation>) -> Self {
        let node = parts.into_iter().reduce(Node::and).unwrap_or(Node::NOTHING);
        Self::new(node, KeyKind::Unique, collation)
    }

    /// The key of an index that covers only these variants.
    #[doc(hidden)]
    pub fn among(mut self, variants: Variants) -> Self {
        let node = &mut self.filter.selection.node;
        *node = Node::variant_in(variants).and(mem::replace(node, Node::NOTHING));
        self
    }

    fn new(node: Node, kind: KeyKind, collation: Option<Collation>) -> Self {
        let mut selection = Selection::new(node);
        selection.key = Some(kind);
        selection.collation = collation.as_ref().map(Collation::render);
        Self { filter: Filter::from_selection(selection), fields: PhantomData }
    }

    /// Gives the plain `Key<D>`, for branches and return types. Whether an upsert by it makes a
    /// whole document is then checked before sending.
    pub fn dynamic(self) -> Key<D> {
        Key { filter: self.filter, fields: PhantomData }
    }
}

/// A [`Key`] of the document type `D`.
#[diagnostic::on_unimplemented(
    message = "this needs a key of `{D}`, which is its `_id` or a declared unique index, not \
               `{Self}`",
    label = "expected `by_id(..)` or another `by_…` constructor",
    note = "without a unique index, racing upserts create duplicates: add `#[document(unique)]` to \
            the field"
)]
pub trait IntoKey<D> {
    #[doc(hidden)]
    type Fields: KeyFields;

    /// The key itself.
    fn into_key(self) -> Key<D, Self::Fields>;
}

#[diagnostic::do_not_recommend]
impl<D, Fields: KeyFields> IntoKey<D> for Key<D, Fields> {
    type Fields = Fields;

    fn into_key(self) -> Self {
        self
    }
}

#[diagnostic::do_not_recommend]
impl<D, Fields> IntoFilter<D> for Key<D, Fields> {
    type IsKey = Yes;

    fn into_filter(self) -> Filter<D> {
        self.filter
    }
}

impl<D, Fields> From<Key<D, Fields>> for Filter<D> {
    fn from(key: Key<D, Fields>) -> Self {
        key.filter
    }
}

impl<D, Fields, F: IntoFilter<D>> ops::BitAnd<F> for Key<D, Fields> {
    type Output = Filter<D>;

    fn bitand(self, other: F) -> Filter<D> {
        self.filter & other
    }
}

impl<D, Fields, F: IntoFilter<D>> ops::BitOr<F> for Key<D, Fields> {
    type Output = Filter<D>;

    fn bitor(self, other: F) -> Filter<D> {
        self.filter | other
    }
}

impl<D, Fields> Clone for Key<D, Fields> {
    fn clone(&self) -> Self {
        Self { filter: self.filter.clone(), fields: PhantomData }
    }
}

impl<D, Fields> fmt::Display for Key<D, Fields> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.filter, f)
    }
}

debug_as_display!([D, Fields] Key<D, Fields>);

impl Selection {
    /// The same key without the other spellings of its values, if it has some. Backends have their
    /// quickest paths for that, so it is tried first.
    pub(crate) fn in_own_form(&self) -> Option<Self> {
        let own = |part: &Node| match part {
            Node::Field(test) => match (test.0.way().field()?, &test.1) {
                (field, Predicate::Key(values)) if let [value] = &values[..] => {
                    let is_plain = field.shape.has_one_form()
                        && (field.name == "_id"
                            || field.non_null_default().is_none() && field.index_type().is_none());
                    is_plain.then(|| Node::equal(field.name, value.clone()))
                }
                _ => None,
            },
            other => Some(other.clone()),
        };
        let node = match &self.node {
            _ if self.key.is_none() || self.node.is_lowered() => return None,
            Node::All(parts) => Node::All(parts.iter().map(own).collect::<Option<_>>()?),
            part => own(part)?,
        };
        Some(Self { node, collation: self.collation.clone(), ..*self })
    }

    /// Whether it is equalities and no more, but for the other spellings of their values.
    pub(crate) fn is_plain_key(&self) -> bool {
        self.node.is_lowered() || self.in_own_form().is_some()
    }

    /// Matches the document of each key, with one `$in` where the keys are of one field.
    pub(crate) fn any_key(keys: Vec<Self>) -> Self {
        fn lone(key: &Selection) -> Option<(&str, &RawBson)> {
            let mut parts = key.node.equalities();
            // A key that starts with a test of its variants cannot do without it.
            let is_sound = !key
                .node
                .has(&|part| matches!(part, Node::Invalid(_) | Node::Test { operator: "$in", .. }));
            parts.next().filter(|_| is_sound && parts.next().is_none())
        }
        let path = keys.first().and_then(lone).map(|(path, _)| path);
        let value = |key| lone(key).filter(|it| Some(it.0) == path).map(|it| it.1.clone());
        let Some((path, values)) = path.zip(keys.iter().map(value).collect()) else {
            return Filter::<()>::any_of(keys.into_iter().map(Filter::from_selection)).selection;
        };
        keys[0].with_node(match &keys[0].node {
            Node::Field(test) => Node::field(test.0.clone(), Predicate::Key(values)),
            // A key on an `Option` also repeats the `$type` of its partial index.
            plain => {
                let any_value = Node::one_of(path.to_owned().into(), values);
                plain.members().iter().skip(1).cloned().fold(any_value, Node::and)
            }
        })
    }
}

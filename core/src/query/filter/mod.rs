//! Which documents, and in which order.

mod collation;
mod drift;
mod drifted;
mod drifting_key;
mod equality;
mod exact;
pub(crate) mod format1;
pub(crate) mod guard;
mod key;
mod node;
mod render;
mod sort;
mod variants;
mod verdict;

use std::{fmt, marker::PhantomData, ops};

use bson::RawDocumentBuf;
pub use collation::Collation;
pub(crate) use drift::paths_compared;
pub(crate) use drifted::{Drifted, other_forms};
pub(crate) use drifting_key::{DriftingKey, Form};
pub(crate) use equality::arrangements;
pub(crate) use exact::{Exact, past_rounding};
pub(crate) use key::KeyKind;
pub use key::{IntoKey, Key};
pub(crate) use node::Dotted;
pub use node::{Node, Operands, Predicate, View};
pub(crate) use render::render_all;
pub(crate) use sort::Order;
pub use sort::{IntoSort, Sort};

use crate::{
    check::{Bool, No},
    error::{Error, ErrorKind, Result},
    value::raw,
};

/// Each level of a filter is two levels of BSON, of which MongoDB reads 200.
const MAX_DEPTH: usize = 90;

/// A condition on documents of type `D`.
///
/// Field constants make filters, as in `User::LOGINS.gte(10)`, and `&`, `|` and `!` combine them.
/// A filter prints as a MongoDB query. The one that is sent also matches the forms in which other
/// programs store its values.
#[must_use = "a filter does nothing until a repository is given it"]
pub struct Filter<D> {
    pub(crate) selection: Selection,
    document: PhantomData<fn(D)>,
}

/// A filter without its document type.
#[derive(Clone)]
pub(crate) struct Selection {
    pub(crate) node: Node,
    pub(crate) collation: Option<RawDocumentBuf>,
    /// Set while the filter is a key and nothing more.
    pub(crate) key: Option<KeyKind>,
    depth: usize,
}

impl Selection {
    pub(crate) fn new(node: Node) -> Self {
        Self { depth: node.depth(), node, collation: None, key: None }.within_limit()
    }

    /// Another condition under the same collation.
    pub(crate) fn with_node(&self, node: Node) -> Self {
        Self { collation: self.collation.clone(), ..Self::new(node) }
    }

    /// Whether its collation is an index's, which the user did not ask for anywhere else.
    pub(crate) fn is_collated_key(&self) -> bool {
        self.key.is_some() && self.collation.is_some()
    }

    /// Refuses, for a write, a filter that lost all its conditions at run time.
    pub(crate) fn check_not_empty(&self) -> Result<()> {
        if self.node.came_out_empty() {
            return Err(Error::invalid(
                "the filter of this write came out empty; to write to every document, \
                 use `Filter::all()`",
            ));
        }
        Ok(())
    }

    /// The condition alone, for a place that cannot have a collation of its own.
    pub(crate) fn into_node(self) -> Node {
        match self.collation {
            None => self.node,
            Some(_) => Node::Invalid(Error::invalid(
                "a collation applies to a whole operation, so this filter cannot have its own",
            )),
        }
    }

    fn within_limit(self) -> Self {
        if self.depth <= MAX_DEPTH {
            return self;
        }
        let message = format!("a filter is nested more than {MAX_DEPTH} deep");
        Self::new(Node::Invalid(Error::new(ErrorKind::Limit, message)))
    }

    fn join(self, other: Self, join: fn(Node, Node) -> Node, merges: fn(&Node) -> bool) -> Self {
        if self.collation != other.collation {
            return Self::new(Node::Invalid(Error::invalid(
                "filters with different collations cannot be combined; add a condition to a \
                 collated key with `.only_if(..)`, or call `.collate(..)` on the whole filter",
            )));
        }
        let depth = |side: &Self| side.depth + usize::from(!merges(&side.node));
        let depth = depth(&self).max(depth(&other));
        Self { node: join(self.node, other.node), collation: self.collation, key: None, depth }
            .within_limit()
    }
}

impl<D> Filter<D> {
    pub(crate) fn new(node: impl Into<Node>) -> Self {
        Self::from_selection(Selection::new(node.into()))
    }

    pub(crate) fn from_selection(selection: Selection) -> Self {
        Self { selection, document: PhantomData }
    }

    /// Matches every document. It is the only way to write to all of them.
    pub fn all() -> Self {
        Self::new(Node::Everything)
    }

    /// Matches what all the filters match. With none it matches everything in a read, and a
    /// write refuses it.
    #[doc(alias = "$and")]
    pub fn all_of(filters: impl IntoIterator<Item = impl IntoFilter<D>>) -> Self {
        let filters = filters.into_iter().map(IntoFilter::into_filter);
        filters.reduce(Self::and).unwrap_or_else(|| Self::new(Node::All(Vec::new())))
    }

    /// Matches what any of the filters matches. With none it matches nothing.
    #[doc(alias = "$or")]
    pub fn any_of(filters: impl IntoIterator<Item = impl IntoFilter<D>>) -> Self {
        let filters = filters.into_iter().map(IntoFilter::into_filter);
        filters.reduce(Self::or).unwrap_or_else(|| Self::new(Node::NOTHING))
    }

    /// A filter in MongoDB's own words, which the compiler does not check. It combines with typed
    /// filters. Never build it from users' input.
    pub fn raw(filter: bson::Document) -> Self {
        Self::new(raw::from_document(&filter).map(Node::Raw))
    }

    /// Matches what both filters match; the same as `&`.
    pub fn and(self, other: impl IntoFilter<D>) -> Self {
        let merges = |node: &Node| matches!(node, Node::All(_));
        Self::from_selection(self.selection.join(other.into_filter().selection, Node::and, merges))
    }

    /// Matches what either filter matches; the same as `|`.
    pub fn or(self, other: impl IntoFilter<D>) -> Self {
        let merges = |node: &Node| matches!(node, Node::Any(_));
        Self::from_selection(self.selection.join(other.into_filter().selection, Node::or, merges))
    }

    /// Compares text by a collation, in this filter and in the sort or update that goes with it.
    pub fn collate(mut self, collation: Collation) -> Self {
        self.selection.collation = Some(collation.render());
        self.selection.key = None;
        self
    }
}

/// A [`Filter`] or a [`Key`] of the document type `D`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a filter on `{D}`",
    label = "expected a filter or a key of `{D}`",
    note = "build one from the constants of `{D}`, or use `Filter::all()`"
)]
pub trait IntoFilter<D> {
    #[doc(hidden)]
    type IsKey: Bool;

    /// The same condition as a plain filter.
    fn into_filter(self) -> Filter<D>;
}

#[diagnostic::do_not_recommend]
impl<D> IntoFilter<D> for Filter<D> {
    type IsKey = No;

    fn into_filter(self) -> Self {
        self
    }
}

impl<D, F: IntoFilter<D>> ops::BitAnd<F> for Filter<D> {
    type Output = Self;

    fn bitand(self, other: F) -> Self {
        self.and(other)
    }
}

impl<D, F: IntoFilter<D>> ops::BitOr<F> for Filter<D> {
    type Output = Self;

    fn bitor(self, other: F) -> Self {
        self.or(other)
    }
}

impl<D, F: IntoFilter<D>> ops::BitAndAssign<F> for Filter<D> {
    fn bitand_assign(&mut self, other: F) {
        *self = std::mem::replace(self, Self::all()).and(other);
    }
}

impl<D, F: IntoFilter<D>> ops::BitOrAssign<F> for Filter<D> {
    fn bitor_assign(&mut self, other: F) {
        *self = std::mem::replace(self, Self::all()).or(other);
    }
}

impl<D> ops::Not for Filter<D> {
    type Output = Self;

    fn not(self) -> Self {
        let Selection { node, collation, depth, .. } = self.selection;
        let depth = if matches!(node, Node::Not(_)) { depth - 1 } else { depth + 1 };
        let selection = Selection { node: node.negated(), collation, key: None, depth };
        Self::from_selection(selection.within_limit())
    }
}

impl<D> Clone for Filter<D> {
    fn clone(&self) -> Self {
        Self::from_selection(self.selection.clone())
    }
}

impl<D> fmt::Display for Filter<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_collated = self.selection.collation.is_some();
        let exact = Exact { is_collated, finds_drift: false, ..Exact::UNCOLLATED };
        raw::show(exact.lower(&self.selection.node).render(), f)?;
        let Some(collation) = &self.selection.collation else { return Ok(()) };
        f.write_str(" with collation ")?;
        raw::show(Ok(collation.clone()), f)
    }
}

debug_as_display!([D] Filter<D>);

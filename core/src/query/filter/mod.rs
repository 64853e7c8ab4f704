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
/// The methods of a [`Field`](crate::Field) make filters, and `&`, `|` and `!` combine them.
///
/// ```
/// # atomdoc_sample::example!(users => {
/// // Ada is 36, Bo is 17 and Cy is 52.
/// let working_age = User::AGE.gte(18) & User::AGE.lt(50);
/// assert_eq!(users.count(working_age.clone()).await?, 1);
/// assert_eq!(users.count(!working_age).await?, 2);
/// # });
/// ```
///
/// A filter prints as a MongoDB query. The query that is sent can be longer, because it also
/// matches the forms in which other programs store a value, such as an id as text.
///
/// The examples use the models and the data in [`sample`](crate::sample).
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

    /// Whether its collation comes from a key's unique index. The user did not ask for it, so it
    /// must not affect other comparisons.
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
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// assert_eq!(users.delete_many(Filter::all()).await?.deleted, 3);
    /// # });
    /// ```
    pub fn all() -> Self {
        Self::new(Node::Everything)
    }

    /// Matches what all the filters match.
    ///
    /// With no filters, a read matches every document. A write fails with `InvalidInput` instead,
    /// so that a list which came out empty cannot change the whole collection.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Ada is 36, Bo is 17 and Cy is 52.
    /// let (from, to) = (Some(18), None::<i32>);
    /// let bounds = [from.map(|age| User::AGE.gte(age)), to.map(|age| User::AGE.lte(age))];
    /// assert_eq!(users.count(Filter::all_of(bounds.into_iter().flatten())).await?, 2);
    /// # });
    /// ```
    #[doc(alias = "$and")]
    pub fn all_of(filters: impl IntoIterator<Item = impl IntoFilter<D>>) -> Self {
        let filters = filters.into_iter().map(IntoFilter::into_filter);
        filters.reduce(Self::and).unwrap_or_else(|| Self::new(Node::All(Vec::new())))
    }

    /// Matches what any of the filters matches. With no filters it matches nothing.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // The users are Ada, Bo and Cy.
    /// let initials = ["A", "C"].map(|initial| User::NAME.starts_with(initial));
    /// assert_eq!(users.count(Filter::any_of(initials)).await?, 2);
    /// # });
    /// ```
    #[doc(alias = "$or")]
    pub fn any_of(filters: impl IntoIterator<Item = impl IntoFilter<D>>) -> Self {
        let filters = filters.into_iter().map(IntoFilter::into_filter);
        filters.reduce(Self::or).unwrap_or_else(|| Self::new(Node::NOTHING))
    }

    /// A filter in MongoDB's own language, which the compiler does not check. It combines with
    /// typed filters. Never build it from users' input.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// use atomdoc::bson::doc;
    ///
    /// // Ada is 36, Bo is 17 and Cy is 52.
    /// let even = Filter::raw(doc! { "age": { "$mod": [2, 0] } });
    /// assert_eq!(users.count(even & User::AGE.gt(40)).await?, 1);
    /// # });
    /// ```
    pub fn raw(filter: bson::Document) -> Self {
        Self::new(raw::from_document(&filter).map(Node::Raw))
    }

    /// Matches what both filters match; the same as `&`.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Ada is 36, Bo is 17 and Cy is 52.
    /// assert_eq!(users.count(User::AGE.gte(18).and(User::AGE.lt(50))).await?, 1);
    /// # });
    /// ```
    pub fn and(self, other: impl IntoFilter<D>) -> Self {
        let merges = |node: &Node| matches!(node, Node::All(_));
        Self::from_selection(self.selection.join(other.into_filter().selection, Node::and, merges))
    }

    /// Matches what either filter matches; the same as `|`.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Ada is 36, Bo is 17 and Cy is 52.
    /// assert_eq!(users.count(User::AGE.lt(18).or(User::AGE.gt(50))).await?, 2);
    /// # });
    /// ```
    pub fn or(self, other: impl IntoFilter<D>) -> Self {
        let merges = |node: &Node| matches!(node, Node::Any(_));
        Self::from_selection(self.selection.join(other.into_filter().selection, Node::or, merges))
    }

    /// Compares text by a collation, which is a language's rules for order and equality. It also
    /// holds for the sort or the update that goes with this filter.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let any_case = User::NAME.eq("ADA").collate(Collation::new("en").ignore_case());
    /// assert_eq!(users.find_one(any_case).required().await?.name, "Ada");
    /// # });
    /// ```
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

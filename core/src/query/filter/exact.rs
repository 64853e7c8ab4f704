//! Lowers a test of a decoded value to tests of what is stored, which match just the same
//! documents.
//!
//! Each test is first made *about the value*, with paths that start from it. It is then moved to
//! the value's place, and applied to each default that could stand in for the value.

use std::borrow::Cow;

use bson::{RawBson, RawBsonRef};

use super::{Dotted, Drifted, Node, Predicate, View};
use crate::{
    backend::Index,
    query::field::{Route, Step, Way},
    shape::{FieldInfo, Shape, UNKNOWN},
    value::raw,
};

/// What the lowering has to know about the operation.
#[derive(Clone, Copy)]
pub(crate) struct Exact<'a> {
    /// Whether a collation may make different texts equal, so that only the database can compare
    /// them.
    pub(crate) is_collated: bool,
    pub(crate) indexes: &'a [Index],
    /// Whether to match the forms in which other programs store a value. The filter of an index cannot.
    pub(crate) finds_drift: bool,
    /// The paths that are known to have such forms. There they are matched even if that means doing
    /// without a partial index.
    pub(crate) drifted: Option<&'a Drifted>,
    /// Whether the server itself takes `undefined` for null, as MongoDB 7.0 does.
    pub(crate) null_matches_undefined: bool,
}

impl<'a> Exact<'a> {
    /// For a filter whose operation is not known. What it gives is right under any collation.
    pub(crate) const WITHOUT_CONTEXT: Self = Self { is_collated: true, ..Self::UNCOLLATED };
    pub(crate) const UNCOLLATED: Self = Self {
        is_collated: false,
        indexes: &[],
        finds_drift: true,
        drifted: None,
        null_matches_undefined: false,
    };

    pub(crate) fn lower(self, node: &Node) -> Cow<'_, Node> {
        if node.is_lowered() {
            Cow::Borrowed(node)
        } else {
            Cow::Owned(self.lower_from(&UNKNOWN, node))
        }
    }

    /// Lowers a condition on the elements of an array of this shape.
    pub(crate) fn lower_for_items(self, array: &'static Shape, node: &Node) -> Node {
        self.inside().lower_from(array.item(), node)
    }

    /// Matches an element of an array of this shape that is one of the values.
    pub(crate) fn item_among(self, array: &'static Shape, values: &[RawBson]) -> Node {
        self.inside().one_of(Way::new(array.item(), &[]), values, false)
    }

    /// The same without the indexes, for a test inside a value, where their paths do not apply.
    pub(super) fn inside(self) -> Self {
        Self { indexes: &[], ..self }
    }

    fn lower_from(self, start: &'static Shape, node: &Node) -> Node {
        node.map_leaves(&|leaf| match leaf {
            Node::Field(test) => self.field(test.0.way_from(start), &test.1),
            other => other.clone(),
        })
    }

    pub(crate) fn field(self, way: Way<'_>, predicate: &Predicate) -> Node {
        if let Some((array, condition)) = self.on_elements(way, predicate) {
            let node = self.about(array, self.some_element(array.shape(), condition));
            let Predicate::Holds(values) = predicate else { return node };
            let cover = self.cover(way, way.shape().item(), &values.exact);
            let cover =
                cover.map(|ranges| ranges.into_iter().map(|it| Node::element("".into(), it)));
            return Node::all(
                cover.map(|it| self.about(way, Node::any(it))).into_iter().chain([node]),
            );
        }
        match predicate {
            // No index serves a negation, so it need not repeat the test of a partial one.
            Predicate::OneOf(values) if values.is_negated => {
                self.inside().one_of(way, &values.exact, false)
            }
            Predicate::OneOf(values) => self.one_of(way, &values.exact, true),
            Predicate::Key(values) => self.key(way, values),
            Predicate::Range { operator, bound, is_rounded } => match (*operator, bound) {
                ("$gt" | "$gte", RawBson::Null) if way.has_empty_id() => {
                    let ids = Node::test("", "$type", raw::array(["objectId", "string"]));
                    let empty =
                        (*operator == "$gte").then(|| self.one_of(way, &[RawBson::Null], false));
                    empty.into_iter().fold(self.about(way, ids), Node::or)
                }
                ("$gte" | "$lte", RawBson::Null) => self.one_of(way, &[RawBson::Null], false),
                _ if *bound == RawBson::Null || raw::is_nan(bound) => Node::NOTHING,
                (operator, _) => {
                    let operator = if *is_rounded { past_rounding(operator) } else { operator };
                    let range = self.about(way, self.range(way, operator, bound));
                    // No stored `_id` is empty, because an insert fills it.
                    match operator.starts_with("$l") && !way.is_id() && way.has_empty_id() {
                        true => range.or(self.one_of(way, &[RawBson::Null], false)),
                        false => range,
                    }
                }
            },
            Predicate::Text { regex, plain } => {
                let in_rust = |default: &RawBson| {
                    let (text, holds) = plain.as_ref()?;
                    Some(default.as_str().is_some_and(|default| holds(default, text)))
                };
                let test = Node::test("", "$regex", regex.clone());
                self.through_arrays(way, test, &|way, test| self.with_defaults(way, test, &in_rust))
            }
            Predicate::Place(test) => self.about(way, test.clone()),
            Predicate::Exists => self.about(way, Node::test("", "$exists", true)),
            Predicate::Is(variants) => self.about(way, Node::variant_in(*variants)),
            Predicate::Size(size) => {
                let test = Node::test("", "$size", i64::from(*size));
                let may_repeat = *size > 0 && matches!(way.shape().present(), Shape::Set(_));
                self.about(
                    way,
                    if may_repeat { test.viewed(View::Distinct(way.shape())) } else { test },
                )
            }
            Predicate::Holds(_) | Predicate::Element(_) => unreachable!("they are about elements"),
        }
    }

    /// The outermost array that the test looks into, and what it asks of an element.
    pub(crate) fn on_elements<'w>(
        self,
        way: Way<'w>,
        predicate: &Predicate,
    ) -> Option<(Way<'w>, Node)> {
        if let Some(at) = way.steps.iter().position(|step| matches!(step, Step::Any)) {
            return Some((way.up_to(at), self.inside().field(way.after(at + 1), predicate)));
        }
        match predicate {
            Predicate::Holds(values) => Some((way, self.item_among(way.shape(), &values.exact))),
            Predicate::Element(condition) => {
                Some((way, self.lower_for_items(way.shape(), condition)))
            }
            _ => None,
        }
    }

    /// Matches where a value that the way leads to, as it decodes, meets a test about that value.
    pub(crate) fn about(self, way: Way<'_>, test: Node) -> Node {
        self.through_arrays(way, test, &|way, test| self.with_defaults(way, test, &|_| None))
    }

    /// As [`about`](Self::about), for the value as it is stored.
    pub(crate) fn about_stored(self, way: Way<'_>, test: Node) -> Node {
        self.through_arrays(way, test, &|way, test| self.placed(way, test, None))
    }

    /// Matches an id that is [empty](Way::has_empty_id). A test for null would also match where there
    /// is no struct to hold the id.
    pub(super) fn empty_id(self, way: Way<'_>) -> Node {
        let is_default = way.field().and_then(FieldInfo::default) == Some(RawBson::Null);
        let null = Node::test("", "$type", raw::array(["null", "undefined"]));
        self.through_arrays(way, null, &|way, test| {
            let stored = self.with_defaults(way, test, &|_| None);
            if is_default { stored.or(way.missing()) } else { stored }
        })
    }

    fn through_arrays(
        self,
        way: Way<'_>,
        test: Node,
        place: &impl Fn(Way<'_>, Node) -> Node,
    ) -> Node {
        let Some(at) = way.steps.iter().position(Step::picks) else {
            return self.in_branches(way, test, place);
        };
        let (array, inner) = (way.up_to(at), self.through_arrays(way.after(at + 1), test, place));
        let test = match &way.steps[at] {
            Step::Filtered(picked) => self.some_element(array.shape(), picked.clone().and(inner)),
            Step::Matched(Some(picked)) => inner.viewed(View::First(picked.clone())),
            // An update that is printed has no filter yet, so no element is known to be the one.
            Step::Matched(None) => self.some_element(array.shape(), inner.negated()).negated(),
            _ => self.some_element(array.shape(), inner),
        };
        self.in_branches(array, test, place)
    }

    /// Places a test in each branch of the way. In all but one, at most, it meets a missing value.
    fn in_branches(self, way: Way<'_>, test: Node, place: &impl Fn(Way<'_>, Node) -> Node) -> Node {
        if let Some(names) = way.under_each_name() {
            let under = |(has_it, route): (Node, Route)| {
                has_it.and(self.in_branches(way.along(&route), test.clone(), place))
            };
            return Node::any(names.into_iter().map(under));
        }
        if !way.forks() {
            return place(way, test);
        }
        let branches = way.branches();
        let each = || branches.iter().map(|branch| place(way.along(branch), test.clone()));
        self.where_missing(&test, Node::all(each()), Node::any(each()))
    }

    /// One condition if the test holds for a missing value, and another if it does not.
    fn where_missing(self, test: &Node, holds: Node, fails: Node) -> Node {
        match self.verdict(test, None) {
            Some(true) => holds,
            Some(false) => fails,
            None => {
                let verdict = test.clone().viewed(View::Constant(RawBson::Null));
                verdict.clone().and(holds).or(verdict.negated().and(fails))
            }
        }
    }

    /// Places a test, and makes it match a missing value just where that value's default passes it.
    /// `in_rust` gives the test's answer for a default, if it knows it.
    fn with_defaults(
        self,
        way: Way<'_>,
        test: Node,
        in_rust: &impl Fn(&RawBson) -> Option<bool>,
    ) -> Node {
        let (mut passing, mut failing) = (Vec::new(), Vec::new());
        for (place, default) in way.fallbacks() {
            let verdict =
                in_rust(&default).or_else(|| self.verdict(&test, Some(default.as_raw_bson_ref())));
            if verdict != Some(true) && self.verdict(&test, None) != Some(false) {
                failing.push(place.missing());
            }
            passing.extend(match verdict {
                Some(holds) => holds.then(|| place.missing()),
                None => Some(place.missing().and(test.clone().viewed(View::Constant(default)))),
            });
        }
        self.placed(way, test, Some((passing, failing)))
    }

    /// Moves a test to the value's place. `defaults` are the ways to be missing that pass it, and those
    /// that fail it although the stored test takes them for null.
    fn placed(self, way: Way<'_>, test: Node, defaults: Option<(Vec<Node>, Vec<Node>)>) -> Node {
        let (passing, failing) = defaults.unwrap_or_default();
        let at_path = |test: Node| Node::from(way.dotted().map(|path| test.beneath(&path)));
        // Another variant may store something else at that path.
        let stored = match way.in_variants() {
            Some(has_it) => {
                let stored = at_path(test.clone());
                self.where_missing(
                    &test,
                    has_it.clone().negated().or(stored.clone()),
                    has_it.and(stored),
                )
            }
            None => at_path(test),
        };
        let stored = failing.into_iter().map(Node::negated).fold(stored, Node::and);
        let node = passing.into_iter().fold(stored, Node::or);
        // In a filter, `a.0` also names the field `0` of each element, and looks into arrays in arrays.
        let is_plain = |item: &Shape| match item.present() {
            Shape::Struct(_) | Shape::Variants(_) => {
                item.structs().all(|it| it.open().next().is_none())
            }
            other => matches!(other, Shape::Scalar(_) | Shape::Enum { .. }),
        };
        let is_ambiguous = |(array, step): (Way<'_>, &Step)| {
            matches!(step, Step::At(_)) && !array.shape().has_only_items(is_plain)
        };
        if way.parents().any(is_ambiguous) { node.viewed(View::Itself) } else { node }
    }

    /// A test about an array of this shape.
    pub(super) fn some_element(self, array: &'static Shape, condition: Node) -> Node {
        let element = |condition| Node::element("".into(), condition);
        if self.fits_elem_match(array, &condition) {
            return element(condition);
        }
        if let Node::Any(members) = condition {
            return Node::any(members.into_iter().map(|member| self.some_element(array, member)));
        }
        // What `$elemMatch` can say of the condition still lets an index narrow the search.
        let narrowing =
            Some(loosened(&condition, true)).filter(|it| self.fits_elem_match(array, it));
        Node::all(
            narrowing.map(element).into_iter().chain([element(condition).viewed(View::Itself)]),
        )
    }

    /// Whether `$elemMatch` and `$pull` take the condition, and mean the same by it.
    pub(crate) fn fits_elem_match(self, array: &Shape, condition: &Node) -> bool {
        // A condition on fields passes over the elements that are not documents.
        let passes_over = || match array.item() {
            item if matches!(item.present(), Shape::List(_) | Shape::Set(_) | Shape::Tuple(_)) => {
                true
            }
            item => {
                let variants = item.as_enum().into_iter().flat_map(|info| &info.variants);
                let texts = variants.filter(|it| it.is_text()).map(|it| RawBsonRef::from(it.name));
                let mut others = texts.chain(item.is_optional().then_some(RawBsonRef::Null));
                others.any(|other| self.verdict(condition, Some(other)) != Some(false))
            }
        };
        !(condition.needs_expression() || condition.tests_fields() && passes_over())
            && condition.render_for_element().is_ok()
    }
}

/// The comparison with a date that is a fraction of a millisecond after its operand.
pub(crate) fn past_rounding(operator: &'static str) -> &'static str {
    match operator {
        "$gte" => "$gt",
        "$lt" => "$lte",
        other => other,
    }
}

impl Node {
    /// Makes a test about a value one about the document that has it at this path.
    pub(crate) fn beneath(self, parent: &Dotted) -> Self {
        let moved = |path: Dotted| match &*path {
            "" => parent.clone(),
            _ => raw::child(parent, &path).into(),
        };
        let each = |members: Vec<Self>| members.into_iter().map(|it| it.beneath(parent)).collect();
        match self {
            Self::Test { path, operator, operand } => test_at(moved(path), operator, operand),
            Self::Element { path, condition } => Self::Element { path: moved(path), condition },
            Self::Viewed { path, view, condition } => {
                Self::Viewed { path: moved(path), view, condition }
            }
            Self::All(members) => Self::All(each(members)),
            Self::Any(members) => Self::Any(each(members)),
            Self::Not(inner) => Self::Not(Box::new(inner.beneath(parent))),
            other => other,
        }
    }
}

/// Beneath an index, null also matches if any other element lacks a field with that number as its
/// name.
fn test_at(path: Dotted, operator: &'static str, operand: RawBson) -> Node {
    let values = match operator {
        _ if !path.split('.').any(|part| part.parse::<u32>().is_ok()) => Vec::new(),
        "$eq" => vec![operand.as_raw_bson_ref()],
        "$in" => raw::items_of(operand.as_raw_bson_ref()).collect(),
        _ => Vec::new(),
    };
    if !values.contains(&RawBsonRef::Null) {
        return Node::Test { path, operator, operand };
    }
    let others = values.into_iter().filter(|it| *it != RawBsonRef::Null).map(RawBson::from);
    let others = Some(Vec::from_iter(others)).filter(|others| !others.is_empty());
    let null =
        Node::test(path.clone(), "$type", "null").or(Node::test(path.clone(), "$exists", false));
    others.into_iter().map(|others| Node::one_of(path.clone(), others)).fold(null, Node::or)
}

/// The condition without its expressions. It matches at least as much if it is `wider`, and at most
/// as much otherwise.
fn loosened(condition: &Node, wider: bool) -> Node {
    let members = condition.members().iter().map(|member| loosened(member, wider));
    match condition {
        Node::All(_) => Node::All(members.collect()),
        Node::Any(_) => Node::Any(members.collect()),
        Node::Not(inner) => Node::Not(Box::new(loosened(inner, !wider))),
        other if !other.needs_expression() => other.clone(),
        _ if wider => Node::Everything,
        _ => Node::NOTHING,
    }
}

//! What a filter's structure tells the planner, an upsert and an index.

use atomdoc_core::{Error, Result};

use super::{Filter, Node, Test};
use crate::{
    expression::Context,
    values::{Collation, Doc, Value, equal, path, rank},
};

/// A part of a filter that every match satisfies, or one alternative of an `$or` in it.
#[derive(Clone, Copy)]
pub struct Condition<'a> {
    node: &'a Node,
    /// The clauses beside the `$or`, which hold too.
    outer: Option<&'a Node>,
    collation: &'a Collation,
    pub hint: Option<&'a str>,
}

impl Filter {
    pub fn condition(&self) -> Condition<'_> {
        let hint = self.orders.as_ref().and_then(|orders| orders.hint.as_deref());
        Condition { node: &self.root, outer: None, collation: &self.collation, hint }
    }

    pub fn is_empty(&self) -> bool {
        self.clause_count() == 0
    }

    /// How many clauses must all hold.
    pub fn clause_count(&self) -> usize {
        self.root.clauses().len()
    }

    /// Whether it plainly matches nothing, as an empty `$in` does.
    pub fn is_false(&self) -> bool {
        self.root.is_false()
    }

    /// The paths that must equal a value.
    pub fn equalities(&self) -> impl Iterator<Item = (&[u8], Value<'_>)> {
        self.root.fields().filter_map(|(path, test)| match test {
            Test::Equal(value) => Some((path, value.view())),
            _ => None,
        })
    }

    pub fn has_expression(&self) -> bool {
        self.root.leaves().iter().any(|leaf| matches!(leaf, Node::Expression(_)))
    }

    /// Evaluates every expression, to see whether one fails.
    pub fn evaluate_expressions(&self, document: Doc<'_>) -> Result<()> {
        self.root.leaves().into_iter().try_for_each(|leaf| match leaf {
            Node::Expression(expression) => expression.is_true(document).map(drop),
            _ => Ok(()),
        })
    }

    /// Whether it reads nothing but its [`Filter::paths`].
    pub fn tests_only_paths(&self) -> bool {
        self.root.leaves().iter().all(|leaf| matches!(leaf, Node::Field(..)))
    }

    pub fn paths(&self) -> impl Iterator<Item = &[u8]> {
        self.root.leaves().into_iter().filter_map(|leaf| match leaf {
            Node::Field(path, _) => Some(&path[..]),
            _ => None,
        })
    }

    /// The first part of each path.
    pub fn top_level_names(&self) -> impl Iterator<Item = &[u8]> {
        self.paths().map(|path| path::split(path).0)
    }

    /// Parses the filter of a partial index, which may have only some operators.
    pub fn parse_partial(filter: Doc<'_>, context: &Context) -> Result<Self> {
        let parsed = Self::parse_for_elements(filter, context)?;
        match levels(filter) <= 4 && parsed.root.suits_partial_index() {
            true => Ok(parsed),
            false => Err(Error::server(67, "a partial index cannot have this filter")),
        }
    }
}

impl<'a> Condition<'a> {
    pub fn collation(self) -> &'a Collation {
        self.collation
    }

    pub fn has_lead(self) -> bool {
        self.node.lead().is_some()
    }

    /// The tests that must hold, with their paths.
    pub fn tests(self) -> impl Iterator<Item = (&'a [u8], &'a Test)> {
        self.nodes().flat_map(Node::fields)
    }

    /// Visits the tests that some value at the path, or some element there, must pass.
    pub fn tests_of(self, path: &[u8], visit: &mut impl FnMut(&'a Test)) {
        for (own, test) in self.tests() {
            match (test, path.strip_prefix(own)) {
                (Test::Element(node), Some([])) => node.fields().for_each(|(_, test)| visit(test)),
                (Test::ElementFields(node), Some([b'.', rest @ ..])) => {
                    Self { node, outer: None, ..self }.tests_of(rest, visit);
                }
                (_, Some([])) => visit(test),
                _ => {}
            }
        }
    }

    /// The tests that no value at the path may pass.
    pub fn negated_tests_of(self, path: &[u8]) -> impl Iterator<Item = &'a Test> {
        self.nodes().flat_map(Node::clauses).filter_map(move |clause| match clause {
            Node::Not(inner) => match &**inner {
                Node::Field(own, test) if **own == *path => Some(test),
                _ => None,
            },
            _ => None,
        })
    }

    /// The alternatives of each `$or` that must hold.
    pub fn choices(self) -> impl Iterator<Item = impl Iterator<Item = Self>> {
        self.node.clauses().iter().filter_map(move |clause| match clause {
            Node::Or(nodes, _) => {
                // Reading the other clauses again for each of very many would take too long.
                let outer = (nodes.len() <= 32).then_some(self.node);
                Some(nodes.iter().map(move |node| Self { node, outer, ..self }))
            }
            _ => None,
        })
    }

    /// Whether every match surely matches the other filter too.
    pub fn implies(self, other: &Filter) -> bool {
        let is_implied =
            |clause| self.nodes().any(|own| self.implies_node(own, clause, &other.collation));
        other.root.clauses().iter().all(is_implied)
    }

    fn nodes(self) -> impl Iterator<Item = &'a Node> {
        std::iter::once(self.node).chain(self.outer)
    }

    fn implies_node(self, own: &Node, other: &Node, collation: &Collation) -> bool {
        let implies = |own, other| self.implies_node(own, other, collation);
        match (own, other) {
            (_, Node::And(others)) => others.iter().all(|other| implies(own, other)),
            (Node::Or(owns, _), _) => owns.iter().all(|own| implies(own, other)),
            (Node::And(owns), _) => owns.iter().any(|own| implies(own, other)),
            (_, Node::Or(others, _)) => others.iter().any(|other| implies(own, other)),
            (Node::Field(path, own), Node::Field(other_path, other)) => {
                path == other_path && self.implies_test(own, other, collation)
            }
            _ => false,
        }
    }

    fn implies_test(self, own: &Test, other: &Test, collation: &Collation) -> bool {
        let is_portable = |value: Value<'_>| self.collation == collation || !value.may_hold_text();
        let passes = |value| is_portable(value) && other.passes(value, collation).unwrap_or(false);
        match (own, other) {
            _ if own.passes_missing() && !other.passes_missing() => false,
            (_, Test::Exists) => true,
            (Test::Type(own), Test::Type(other)) => own.are_within(*other),
            // Equal values may differ in type, and in whether a pattern matches them.
            (_, Test::Type(_) | Test::Regex(_)) => false,
            (_, Test::In(members)) if !members.patterns.is_empty() => false,
            (Test::Equal(value), _) => passes(value.view()),
            (Test::In(members), _) => {
                members.patterns.is_empty() && members.values.iter().all(|one| passes(one.view()))
            }
            (Test::Compare(own, bound), Test::Compare(other, other_bound)) => {
                let (bound, other_bound) = (bound.view(), other_bound.view());
                let is_same =
                    own == other && is_portable(bound) && equal(bound, other_bound, collation);
                let is_tighter = own.is_upper_bound() == other.is_upper_bound()
                    && rank(bound.kind) == rank(other_bound.kind)
                    && passes(bound);
                is_same || is_tighter
            }
            _ => false,
        }
    }
}

impl Node {
    /// Everything beneath the logic.
    fn leaves(&self) -> Vec<&Self> {
        match self {
            Self::And(nodes) | Self::Or(nodes, _) => nodes.iter().flat_map(Self::leaves).collect(),
            Self::Not(node) => node.leaves(),
            _ => vec![self],
        }
    }

    fn suits_partial_index(&self) -> bool {
        match self {
            _ if self.is_false() => false,
            Self::And(nodes) | Self::Or(nodes, _) => nodes.iter().all(Self::suits_partial_index),
            Self::Field(_, test) => matches!(
                test,
                Test::Equal(_)
                    | Test::Compare(..)
                    | Test::In(_)
                    | Test::Exists
                    | Test::Type(_)
                    | Test::Region(_)
            ),
            _ => false,
        }
    }
}

/// The height of a filter as it is written, in which several clauses are an `$and`.
fn levels(filter: Doc<'_>) -> usize {
    let heights = filter.iter().map(|(name, value)| match value.as_array() {
        Some(clauses) if name.starts_with(b"$") => {
            1 + clauses.values().filter_map(Value::as_doc).map(levels).max().unwrap_or(0)
        }
        _ => 1,
    });
    heights.max().unwrap_or(0) + usize::from(filter.iter().count() > 1)
}

//! The server's rewrites of a filter. They affect results, because the rewritten filter seeds an
//! upsert and sets the position of `$`.

use bson::spec::ElementType as Kind;

use super::{Node, Test, sieve::Sieve, test::Members};
use crate::values::{Collation, Value};

impl Node {
    pub(super) fn simplified(self, collation: &Collation) -> Self {
        match self {
            _ if self.clauses().iter().all(Self::is_plain) => self,
            Self::Expression(_) => self,
            Self::And(clauses) => {
                let clauses = clauses.into_iter().map(|clause| clause.simplified(collation));
                let mut all = clauses.fold(Self::TRUE, Self::and);
                if let Self::And(clauses) = &mut all {
                    put_expressions_last(clauses);
                }
                if all.clauses().iter().any(Self::is_false) { Self::FALSE } else { all }
            }
            Self::Or(clauses, _) => either(clauses, collation),
            Self::Not(clause) => match clause.simplified(collation) {
                clause if clause.is_false() => Self::TRUE,
                clause if clause.clauses().is_empty() => Self::FALSE,
                clause => clause.negated(),
            },
            _ => Self::FALSE,
        }
    }

    /// Whether it is a test that stays as and where it is.
    fn is_plain(&self) -> bool {
        match self {
            Self::Field(_, Test::In(it)) => !it.values.is_empty() || !it.patterns.is_empty(),
            Self::Field(_, Test::Element(node) | Test::ElementFields(node)) => {
                !node.is_impossible()
            }
            Self::Field(..) | Self::Schema(_) | Self::Lead(_) => true,
            Self::And(_) | Self::Or(..) | Self::Not(_) | Self::Expression(_) => false,
        }
    }

    fn is_impossible(&self) -> bool {
        self.clauses()
            .iter()
            .any(|it| it.is_false() || (matches!(it, Self::Field(..)) && !it.is_plain()))
    }

    pub(super) fn is_false(&self) -> bool {
        matches!(self, Self::Or(none, _) if none.is_empty())
    }
}

fn either(alternatives: Vec<Node>, collation: &Collation) -> Node {
    let mut clauses = Vec::with_capacity(alternatives.len());
    for alternative in alternatives {
        match alternative.simplified(collation) {
            Node::Or(nested, _) => clauses.extend(nested),
            always if always.clauses().is_empty() => return always,
            clause => clauses.push(clause),
        }
    }
    if clauses.len() == 1 {
        return clauses.remove(0);
    }
    put_expressions_last(&mut clauses);
    as_members(&clauses, collation).unwrap_or_else(|| {
        let sieve = Sieve::new(&clauses, collation).map(Into::into);
        Node::Or(clauses, sieve)
    })
}

/// An expression can fail, so the other clauses get to decide a document first.
fn put_expressions_last(clauses: &mut [Node]) {
    clauses.sort_by_key(|clause| matches!(clause, Node::Expression(_)));
}

/// Equalities on one path are an `$in`.
fn as_members(clauses: &[Node], collation: &Collation) -> Option<Node> {
    let Node::Field(path, first) = clauses.first()? else { return None };
    let has_null = matches!(first, Test::Equal(value) if value.view() == Value::NULL);
    let values = clauses.iter().map(|clause| match clause {
        Node::Field(other, Test::Equal(value)) if other == path => Some(value.view()),
        // `$in` refuses undefined, so callers test its type. As a member, one scan serves it too.
        Node::Field(other, Test::Type(types))
            if other == path && has_null && types.is_only(Kind::Undefined) =>
        {
            Some(Value::UNDEFINED)
        }
        _ => None,
    });
    let members = Members::new(values.collect::<Option<Vec<_>>>()?, Vec::new(), collation);
    Some(Node::Field(path.clone(), members.into_test()))
}

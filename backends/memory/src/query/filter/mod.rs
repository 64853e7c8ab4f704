//! The one matcher, for queries, `$match`, `$pull`, array filters, partial indexes and validators.

mod analysis;
mod lead;
mod operands;
mod parse;
mod schema;
mod sieve;
mod simplify;
mod test;
mod traverse;

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

pub use analysis::Condition;
use atomdoc_core::Result;
pub use lead::Lead;
pub use parse::is_path_operator;
use smallvec::SmallVec;
pub use test::{Comparison, Test};

use self::{schema::Schema, sieve::Sieve, test::Members, traverse::Search};
use crate::{
    current::count_step,
    expression::{Context, Expression},
    values::{Collation, Doc, Value, path},
};

/// A parsed filter, with the collation that it compares by.
#[derive(Clone)]
pub struct Filter {
    root: Node,
    collation: Collation,
    /// What the caller asks of the planner. Few queries have any.
    pub orders: Option<Arc<Orders>>,
}

#[derive(Default)]
pub struct Orders {
    /// The only index that may be read.
    pub hint: Option<String>,
    /// How many documents the filter has tested.
    pub examined: AtomicU64,
}

type Path = SmallVec<[u8; 24]>;

#[derive(Clone)]
pub enum Node {
    /// Holds no `And`, and never exactly one clause.
    And(Vec<Node>),
    /// With a sieve if there are many alternatives.
    Or(Vec<Node>, Option<Arc<Sieve>>),
    Not(Box<Node>),
    Field(Path, Test),
    Expression(Box<Expression>),
    Schema(Box<Schema>),
    /// Always true here, because its index has chosen the documents already.
    Lead(Arc<Lead>),
}

/// What a filter tests.
#[derive(Clone, Copy)]
enum Subject<'a> {
    Document(Doc<'a>),
    /// A value that stands for the first part of every path.
    Named(Value<'a>),
    /// A value that is tested whole, whatever the path.
    Element(Value<'a>),
}

impl Filter {
    pub fn parse(filter: Doc<'_>, context: &Context) -> Result<Self> {
        let root =
            parse::filter(filter, &context.without_near(), parse::Place::Top)?.without_lead()?;
        Ok(Self::new(root.simplified(&context.collation), &context.collation))
    }

    /// Parses a filter that searches a collection, and so may have a [`Lead`].
    pub fn parse_query(filter: Doc<'_>, context: &Context) -> Result<Self> {
        let root =
            parse::filter(filter, context, parse::Place::Top)?.simplified(&context.collation);
        root.check_lead().map(|()| Self::new(root, &context.collation))
    }

    /// Parses a filter on array elements, where `$expr` has no meaning.
    pub fn parse_for_elements(filter: Doc<'_>, context: &Context) -> Result<Self> {
        let root = parse::filter(filter, &context.without_near(), parse::Place::Update)?;
        Ok(Self::new(root.without_lead()?, &context.collation))
    }

    /// Parses what may follow a path in a filter, for [`Filter::matches_named`].
    pub fn parse_condition(condition: Value<'_>, context: &Context) -> Result<Self> {
        Ok(Self::new(parse::field(b"", condition, &context.without_near())?, &context.collation))
    }

    /// Matches where the path equals one of the values. A regular expression is only a value.
    pub fn one_of<'a>(
        path: &str,
        values: impl IntoIterator<Item = Value<'a>>,
        collation: &Collation,
    ) -> Self {
        let test = Members::new(values, Vec::new(), collation).into_test();
        Self::new(Node::Field(path.as_bytes().into(), test), collation)
    }

    /// Matches every document.
    pub fn all(collation: &Collation) -> Self {
        Self::new(Node::TRUE, collation)
    }

    pub fn and(self, other: Self) -> Self {
        Self { root: self.root.and(other.root), collation: self.collation, orders: None }
    }

    pub fn collation(&self) -> &Collation {
        &self.collation
    }

    #[inline]
    pub fn matches(&self, document: Doc<'_>) -> Result<bool> {
        count_step()?;
        if let Some(orders) = &self.orders {
            orders.examined.fetch_add(1, Relaxed);
        }
        self.root.holds(Subject::Document(document), &self.collation)
    }

    /// Whether it matches a document whose one field, whatever its name, has this value.
    pub fn matches_named(&self, value: Value<'_>) -> Result<bool> {
        self.root.holds(Subject::Named(value), &self.collation)
    }

    /// The array position that `$` stands for in a document that matches.
    pub fn position(&self, document: Doc<'_>) -> Result<Option<usize>> {
        // The server sorts the clauses, and the last one to pass through an array wins.
        let mut fields: Vec<_> = self.root.fields().collect();
        fields.sort_by_key(|(path, test)| (test.precedence(), *path));
        for (path, test) in fields.into_iter().rev() {
            let mut search = Search::new(test, &self.collation);
            if search.in_document(document, path)? && search.position.is_some() {
                return Ok(search.position);
            }
        }
        Ok(None)
    }

    fn new(root: Node, collation: &Collation) -> Self {
        Self { root, collation: collation.clone(), orders: None }
    }
}

impl Node {
    const TRUE: Self = Self::And(Vec::new());
    const FALSE: Self = Self::Or(Vec::new(), None);

    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::And(none), only) | (only, Self::And(none)) if none.is_empty() => only,
            (Self::And(mut clauses), Self::And(more)) => {
                clauses.extend(more);
                Self::And(clauses)
            }
            (Self::And(mut clauses), last) => {
                clauses.push(last);
                Self::And(clauses)
            }
            (first, Self::And(mut clauses)) => {
                clauses.insert(0, first);
                Self::And(clauses)
            }
            (first, second) => Self::And(vec![first, second]),
        }
    }

    fn negated(self) -> Self {
        Self::Not(Box::new(self))
    }

    /// The clauses that must all hold.
    fn clauses(&self) -> &[Self] {
        match self {
            Self::And(clauses) => clauses,
            _ => std::slice::from_ref(self),
        }
    }

    /// The tests of paths among [`Node::clauses`].
    fn fields(&self) -> impl Iterator<Item = (&[u8], &Test)> {
        self.clauses().iter().filter_map(|clause| match clause {
            Self::Field(path, test) => Some((&path[..], test)),
            _ => None,
        })
    }

    fn holds(&self, subject: Subject<'_>, collation: &Collation) -> Result<bool> {
        match (self, subject) {
            (Self::Field(path, test), Subject::Document(document)) => {
                Search::new(test, collation).in_document(document, path)
            }
            (Self::Field(path, test), Subject::Named(value)) => {
                Search::new(test, collation).at(Some(value), path::split(path).1)
            }
            (Self::Field(_, test), Subject::Element(value)) => test.passes(value, collation),
            (Self::And(clauses), _) => {
                Ok(!any(clauses, |clause| Ok(!clause.holds(subject, collation)?))?)
            }
            (Self::Or(clauses, Some(sieve)), Subject::Document(document)) => {
                any(sieve.candidates(document, collation), |at| {
                    count_step()?;
                    clauses[at].holds(subject, collation)
                })
            }
            (Self::Or(clauses, _), _) => any(clauses, |clause| clause.holds(subject, collation)),
            (Self::Not(clause), _) => Ok(!clause.holds(subject, collation)?),
            (Self::Expression(expression), Subject::Document(document)) => {
                expression.is_true(document)
            }
            (Self::Schema(schema), Subject::Document(document)) => {
                schema.accepts(Value::document(document))
            }
            (Self::Expression(_) | Self::Schema(_), _) => Ok(false),
            (Self::Lead(_), _) => Ok(true),
        }
    }
}

/// [`Iterator::any`], for a question that can fail.
#[inline]
pub fn any<T>(
    items: impl IntoIterator<Item = T>,
    mut question: impl FnMut(T) -> Result<bool>,
) -> Result<bool> {
    for item in items {
        if question(item)? {
            return Ok(true);
        }
    }
    Ok(false)
}

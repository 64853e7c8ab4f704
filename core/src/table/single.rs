//! A write to at most one document, as the user describes it, and its checks.

use bson::{RawBson, RawDocumentBuf, rawdoc};

use super::{
    Table,
    numbering::GivenNumbers,
    prepared::{Done, Prepared},
};
use crate::{
    backend::Query,
    database::Call,
    error::{Error, Result},
    model::ONCE_FIELD,
    query::{Edits, KeyKind, Node, Order, Selection},
};

/// How many operation ids a document remembers for [`once`](crate::action::UpdateOne::once).
pub const ONCE_WINDOW: u16 = 256;

pub(crate) struct Single {
    pub(crate) target: Selection,
    pub(crate) effect: Effect,
    pub(crate) upsert: bool,
    pub(crate) only_if: Option<Node>,
    pub(crate) once: Option<Result<RawBson>>,
    pub(crate) returning: Option<Returning>,
}

pub(crate) enum Effect {
    Edit(Edits),
    Replace(Result<RawDocumentBuf>),
    Delete,
}

#[derive(Default)]
pub(crate) struct Returning {
    pub(crate) before: bool,
    pub(crate) order: Order,
    pub(crate) projection: Option<RawDocumentBuf>,
}

impl Single {
    /// Boxed, because each future that it passes through would hold a copy.
    pub(crate) fn new(target: Selection, effect: Effect, upsert: bool) -> Box<Self> {
        Box::new(Self { target, effect, upsert, only_if: None, once: None, returning: None })
    }

    pub(crate) fn require(&mut self, condition: Node) {
        self.only_if = self.only_if.take().into_iter().chain([condition]).reduce(Node::and);
    }

    pub(crate) fn run(
        self: Box<Self>,
        table: &Table,
        call: &Call<'_>,
    ) -> impl Future<Output = Result<Done>> {
        self.run_with(table, call, GivenNumbers::default())
    }

    /// Runs it, and first moves the counters past `given` too.
    pub(crate) async fn run_with(
        self: Box<Self>,
        table: &Table,
        call: &Call<'_>,
        mut given: GivenNumbers,
    ) -> Result<Done> {
        let prepared = self.prepare(table, &mut given)?;
        table.pass(call, given).await?;
        prepared.run(table, call).await
    }

    fn check(&self, table: &Table) -> Result<()> {
        self.target.check_not_empty()?;
        if self.only_if.as_ref().is_some_and(Node::came_out_empty) {
            return Err(Error::invalid("the filter of `only_if` came out empty"));
        }
        if self.once.is_some()
            && (self.target.key.is_none() || !matches!(self.effect, Effect::Edit(_)))
        {
            return Err(Error::invalid("`once` needs an update or an upsert by key"));
        }
        if matches!(self.once, Some(Ok(RawBson::Null))) {
            return Err(Error::invalid("`once` needs an id, and `None` or `()` is no id"));
        }
        if self.upsert && !matches!(self.target.key, Some(KeyKind::Id | KeyKind::Unique)) {
            return Err(Error::invalid(
                "an upsert needs a key that an index keeps unique across the collection",
            ));
        }
        if self.upsert { table.check_scoped("an upsert") } else { Ok(()) }
    }

    pub(crate) fn prepare(self, table: &Table, given: &mut GivenNumbers) -> Result<Box<Prepared>> {
        self.check(table)?;
        let Self { mut target, effect, upsert, only_if, once, returning } = self;
        if upsert {
            table.note_number_of(&target.node, given)?;
        }
        let (mut edits, change) = match effect {
            Effect::Edit(edits) => (Some(edits), None),
            Effect::Replace(document) => {
                (None, Some(table.replacement(document?, &mut target, upsert, given)?))
            }
            Effect::Delete => (None, None),
        };
        let (once, mut needs_number) = (once.transpose()?, false);
        let mut has_precondition = only_if.is_some();
        if let Some(edits) = &mut edits {
            table.stamp(edits, upsert)?;
            needs_number = upsert && table.complete(&target.node, edits)?;
            has_precondition |=
                edits.guards.iter().any(|guard| !matches!(guard.condition, Node::Everything));
            if let Some(id) = &once {
                let window = rawdoc! { "$each": [id.clone()], "$slice": -i32::from(ONCE_WINDOW) };
                edits.push("$push", ONCE_FIELD, window);
            }
        }
        let condition = guarded(&target, only_if, edits.as_mut())?;
        let compares_text =
            condition.is_some() || edits.as_ref().is_some_and(|edits| edits.compares_text);
        Ok(Box::new(Prepared {
            pins: target.is_collated_key() && compares_text,
            routes: table.needs_routing(&target, returning.is_some()),
            change: edits.as_ref().map(Edits::render).transpose()?.or(change),
            unnumbered: edits.filter(|_| needs_number),
            target,
            condition,
            has_precondition,
            once,
            upsert,
            returning,
        }))
    }
}

/// Joins the edits' guards to the user's condition.
///
/// A guard on the element that `$` stands for must go inside the `elem_match` that finds it, so
/// the result includes the target, unless that is a key.
pub(crate) fn guarded(
    target: &Selection,
    only_if: Option<Node>,
    edits: Option<&mut Edits>,
) -> Result<Option<Node>> {
    let guards = edits.map(|edits| std::mem::take(&mut edits.guards)).unwrap_or_default();
    if guards.is_empty() && only_if.is_none() {
        return Ok(None);
    }
    let base = if target.key.is_some() { Node::Everything } else { target.node.clone() };
    let (on_matched, plain): (Vec<_>, Vec<_>) =
        guards.into_iter().partition(|guard| guard.matched_in.is_some());
    let mut condition = only_if
        .into_iter()
        .chain(plain.into_iter().map(|guard| guard.condition))
        .fold(base, Node::and);
    for guard in on_matched {
        condition.narrow_matched(&guard.matched_in.unwrap_or_default(), guard.condition)?;
    }
    Ok(Some(condition))
}

impl Table {
    /// Renders a target under what [`guarded`] gave for it.
    pub(crate) fn guarded_query(
        &self,
        target: &Selection,
        condition: Option<&Node>,
    ) -> Result<Query> {
        match condition {
            None => self.query(target),
            Some(condition) if target.key.is_some() => self.query_with(target, condition),
            Some(condition) => self.query(&target.with_node(condition.clone())),
        }
    }
}

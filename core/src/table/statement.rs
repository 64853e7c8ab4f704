//! A write as a verb describes it, and the one list of steps that readies it for sending.

use bson::{DateTime, RawBson, RawDocument, RawDocumentBuf};
use serde::Serialize;

use super::{ONCE_WINDOW, Seen, Table, running::Guarded, whole::Stored};
use crate::{
    backend::{Change, Write},
    error::{Error, Result},
    query::{Edits, GuardKind, NO_ID, Node, Order, Selection},
    value::encode_value,
};

const NEEDS_STORED: &str = "an upsert cannot make a write that needs a stored document: `dec`, \
                            `compute`, or a write through an `Option`, an enum, an array element or a map's entry";

#[derive(Clone)]
pub(crate) struct Statement {
    /// An insert has none, and an overwrite that has none goes by the document's `_id`.
    pub(crate) target: Selection,
    pub(crate) action: Action,
    pub(crate) reach: Reach,
    pub(crate) only_if: Option<Node>,
    pub(crate) once: Option<RawBson>,
    pub(crate) returning: Option<Returning>,
    /// Whether it comes from `raw()`. Then only the tenant and soft deletes apply to it, and no
    /// stamps or guards.
    pub(crate) is_raw: bool,
    /// Whether it may share a request, whose reply does not tell which of its writes missed.
    pub(crate) is_batched: bool,
    /// Whether it is a delete that has become the update of a `deleted_at` field.
    pub(crate) marks: bool,
    /// The time of its stamps, once one has been needed.
    pub(crate) time: Option<DateTime>,
    /// What was read for a write of a whole document, if it needed that.
    pub(crate) stored: Option<Stored>,
}

#[derive(Clone)]
pub(crate) enum Action {
    Insert(RawDocumentBuf),
    /// An insert whose stamps are in place, and whose `auto_increment` field is yet to be drawn.
    Create(RawDocumentBuf),
    Update(Edits),
    Replace(RawDocumentBuf),
    /// `upsert_document`.
    Overwrite(RawDocumentBuf),
    Save(RawDocumentBuf),
    Raw(Change),
    Delete,
    /// A delete that erases, also where the type has a `deleted_at` field.
    Purge,
    /// Building a statement never fails; planning it does.
    Invalid(Error),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reach {
    One,
    /// An upsert.
    OneOrNew,
    Many,
}

#[derive(Clone, Default)]
pub(crate) struct Returning {
    pub(crate) before: bool,
    pub(crate) order: Order,
    pub(crate) raw_sort: Option<RawDocumentBuf>,
    pub(crate) projection: Option<RawDocumentBuf>,
}

/// A statement that is checked and rendered.
#[derive(Clone)]
pub(crate) enum Planned {
    Insert(RawDocumentBuf),
    Create(RawDocumentBuf),
    Change(Box<Guarded>),
    /// It is planned again once the stored document has been read.
    ReadFirst(Box<Statement>),
}

impl Planned {
    /// A raw write, which needs nothing around it.
    pub(crate) fn into_write(self, table: &Table) -> Result<Write> {
        match self {
            Self::Insert(document) => Ok(Write::Insert(document)),
            Self::Change(mut change) if change.is_plain() => change.take_write(table),
            _ => Err(Error::invalid("this write takes more than one request")),
        }
    }

    /// The document that an insert is about to store.
    pub(crate) fn document(&self) -> Result<&RawDocument> {
        match self {
            Self::Insert(document) | Self::Create(document) => Ok(document),
            _ => Err(Error::invalid("only an insert has a document")),
        }
    }
}

impl Table {
    pub(crate) fn plan(&self, mut write: Statement) -> Result<Planned> {
        write.check()?;
        self.confine(&mut write)?;
        self.mark_instead_of_deleting(&mut write)?;
        if !write.is_raw {
            self.fill_id_and_timestamps(&mut write)?;
            if !self.spread_whole_document(&mut write)? {
                return Ok(Planned::ReadFirst(Box::new(write)));
            }
            self.stamp(&mut write)?;
            self.complete_new_document(&mut write)?;
        }
        self.guard_and_render(write)
    }

    fn guard_and_render(&self, write: Statement) -> Result<Planned> {
        let Statement {
            target,
            action,
            reach,
            only_if,
            once,
            returning,
            is_raw,
            is_batched,
            marks,
            ..
        } = write;
        let mut plan = match action {
            Action::Insert(document) => {
                if is_raw {
                    self.schema.notice_drift(&document);
                }
                return Ok(Planned::Insert(document));
            }
            Action::Create(document) => return Ok(Planned::Create(document)),
            Action::Invalid(error) => return Err(error),
            _ => Box::new(Guarded::new(target, reach, only_if, once, returning)),
        };
        (plan.is_raw, plan.marks) = (is_raw, marks);
        plan.assignments = self.assignments(&action, &plan)?;
        let mut compares_text = plan.only_if.is_some();
        match action {
            Action::Raw(change) => plan.change = Some(change),
            Action::Replace(document) => self.render_replacement(document, &mut plan)?,
            Action::Update(edits) => {
                compares_text |= edits.compares_text() || plan.once.is_some();
                self.render_edits(edits, is_batched, &mut plan)?;
            }
            _ => {}
        }
        plan.pins = plan.target.is_collated_key() && (compares_text || !plan.guards.is_empty());
        if plan.pins && reach == Reach::Many {
            return Err(Error::invalid(
                "the collation of this key would change what the update does; use `update_one`",
            ));
        }
        plan.pins |= reach != Reach::Many && self.may_share(&plan.target);
        plan.routes = !is_raw
            && reach != Reach::Many
            && self.needs_routing(&plan.target, plan.returning.is_some());
        if let Some(Returning { order, .. }) =
            plan.returning.as_ref().filter(|it| !it.order.keys.is_empty())
        {
            plan.ranks = self.needs_settling(order, &self.query(&plan.target)?, Seen::Nothing);
        }
        Ok(Planned::Change(plan))
    }

    fn render_edits(&self, mut edits: Edits, is_batched: bool, plan: &mut Guarded) -> Result<()> {
        // The collation of a key is its index's, and the edits are sent without it.
        let exact = self.exact(plan.target.collation.is_some() && plan.target.key.is_none());
        edits.lower(
            exact,
            &[&plan.target.node, plan.only_if.as_ref().unwrap_or(&Node::Everything)],
        )?;
        plan.once.iter().for_each(|id| edits.remember(id.clone(), ONCE_WINDOW));
        plan.guards = edits.guards(exact);
        plan.guards.retain(|guard| !guard.is_implied_by(&plan.target.node));
        let is_upsert = plan.reach == Reach::OneOrNew;
        if is_upsert && plan.guards.iter().any(|guard| guard.kind.needs_stored()) {
            return Err(Error::invalid(NEEDS_STORED));
        }
        plan.needs_stored |= plan.guards.iter().any(|guard| guard.kind.needs_stored());
        // A batch does not tell which write missed, a sorted write must not move on to the next
        // document, and an upsert's filter takes no expression and sees no new document. There the
        // update itself has to fail.
        let is_sorted = plan.returning.as_ref().is_some_and(|it| !it.order.keys.is_empty());
        let can_fail = plan.reach != Reach::Many && !edits.has_raw();
        let refusals = Vec::from_iter(plan.guards.extract_if(.., |guard| match guard.kind {
            GuardKind::Range => {
                let needs_pipeline =
                    || guard.failing.needs_expression() || guard.may_refuse_new(exact);
                can_fail && (is_sorted || is_batched || is_upsert && needs_pipeline())
            }
            GuardKind::Variant => can_fail && (is_sorted || is_batched),
            GuardKind::Parent | GuardKind::Protected => can_fail && is_sorted,
            GuardKind::Asked => false,
        }));
        let change = edits.render(exact, &refusals)?;
        plan.marks_new = is_upsert && matches!(change, Change::Pipeline(_));
        plan.merges = matches!(change, Change::Operators { .. })
            && plan.target.key.is_some()
            && !plan.marks
            && plan.only_if.is_none()
            && plan.once.is_none()
            && plan.returning.is_none()
            && self.schema.judged.lets_merge(&edits);
        plan.change = Some(change);
        if is_upsert {
            self.note_numbering(edits, refusals, plan)?;
        }
        Ok(())
    }
}

impl Statement {
    pub(crate) fn new(target: Selection, action: Action, reach: Reach) -> Self {
        let (only_if, once, returning, time, stored) = (None, None, None, None, None);
        Self {
            target,
            action,
            reach,
            only_if,
            once,
            returning,
            is_raw: false,
            is_batched: false,
            marks: false,
            time,
            stored,
        }
    }

    /// Boxed, because each future that it passes through would hold a copy.
    pub(crate) fn boxed(target: Selection, action: Action, reach: Reach) -> Box<Self> {
        Box::new(Self::new(target, action, reach))
    }

    /// A write of a whole document that names no target.
    pub(crate) fn of_document(
        action: fn(RawDocumentBuf) -> Action,
        document: Result<RawDocumentBuf>,
    ) -> Self {
        let action = document.map_or_else(Action::Invalid, action);
        let reach = if let Action::Overwrite(_) = action { Reach::OneOrNew } else { Reach::One };
        Self::new(Selection::new(Node::Everything), action, reach)
    }

    pub(crate) fn require(&mut self, condition: Node) {
        self.only_if = self.only_if.take().into_iter().chain([condition]).reduce(Node::and);
    }

    pub(crate) fn apply_once(&mut self, id: &impl Serialize) {
        match encode_value(id) {
            Ok(id) => self.once = Some(id),
            Err(error) => self.action = Action::Invalid(error),
        }
    }

    fn check(&self) -> Result<()> {
        let is_upsert = self.reach == Reach::OneOrNew;
        match &self.action {
            Action::Invalid(error) => return Err(error.clone()),
            _ if self.is_raw => return Ok(()),
            Action::Update(edits) => edits.check()?,
            _ => {}
        }
        self.target.check_not_empty()?;
        let problem = match (&self.action, &self.once) {
            _ if self.only_if.as_ref().is_some_and(Node::came_out_empty) => {
                "the filter of `only_if` came out empty"
            }
            _ if is_upsert && self.target.node.equalities().any(|(_, value)| *value == NO_ID) => {
                "the key of this upsert is no `ObjectId`, so it cannot be stored"
            }
            (action, Some(_))
                if self.target.key.is_none() || !matches!(action, Action::Update(_)) =>
            {
                "`once` needs an update or an upsert by key"
            }
            (_, Some(RawBson::Null)) => "`once` needs an id, and `None` or `()` is no id",
            (Action::Update(edits), _) if is_upsert && edits.computes() => NEEDS_STORED,
            (Action::Update(edits), _) if edits.needs_upsert && !is_upsert => {
                "`set_on_insert` would do nothing, because this update is not an upsert"
            }
            _ => return Ok(()),
        };
        Err(Error::invalid(problem))
    }
}

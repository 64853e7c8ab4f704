//! Writes that take more than one request, because they read first or must find out why they
//! missed.

use std::slice;

use bson::RawBson;

use super::{
    Reach, Seen, Table,
    once::{Recalled, unapplied},
    running::{Done, Guarded, UNMET, UPSERT_ATTEMPTS, may_be_lost_race},
};
use crate::{
    backend::Intent,
    database::Call,
    error::{Error, ErrorKind, Result},
    model::projection,
    query::{Dotted, Exact, Guard, GuardKind, Node, Selection},
    value::raw,
};

/// How often the document may appear or change between a write and the look that explains its miss.
const MAX_ROUNDS: u32 = 100;

enum Miss {
    Absent,
    AlreadyApplied,
    /// It may go through now, with this anchor for `once`.
    TryAgain(Option<RawBson>),
}

impl Guarded {
    /// Passes over the documents that fail the caller's own guards, and refuses if one fails ours.
    pub(super) async fn run_on_many(&mut self, table: &Table, call: &Call<'_>) -> Result<Done> {
        let (asked, ours): (Vec<_>, Vec<_>) =
            self.guards.iter().cloned().partition(|it| it.kind == GuardKind::Asked);
        let asked = Node::all(asked.into_iter().map(Guard::condition));
        if let Some(guard) = failing(table, call, &self.target, &asked, &ours).await? {
            return Err(guard.error());
        }
        let sent = table.send(call, &self.take_write(table)?.into(), Intent::Other).await;
        sent.map_err(|error| error.partial(call.joined.is_none()))
    }

    /// Tries the stored document first. After a miss it finds out why, and inserts if it may.
    pub(super) async fn run_in_steps(&self, table: &Table, call: &Call<'_>) -> Result<Done> {
        let (mut collisions, mut number, mut anchor) = (0, None, None);
        for _ in 0..MAX_ROUNDS {
            let target =
                if self.pins { self.pin(table, call).await? } else { Some(self.target.clone()) };
            if let Some(target) = &target {
                let done = self.change_stored(table, call, target, anchor.as_ref()).await?;
                if done.has_matched() {
                    return Ok(done);
                }
                match self.explain_miss(table, call, target).await? {
                    Miss::Absent if self.pins => continue,
                    Miss::Absent => {}
                    Miss::AlreadyApplied => {
                        return Ok(Done { already_applied: true, ..Done::default() });
                    }
                    Miss::TryAgain(newer) => {
                        anchor = newer;
                        continue;
                    }
                }
            }
            if self.reach != Reach::OneOrNew {
                return if self.needs_stored {
                    Err(Error::not_found())
                } else {
                    Ok(Done::default())
                };
            }
            let insert = async {
                if self.unnumbered.is_some() && number.is_none() {
                    number = Some(table.draw(call, 1).await?);
                }
                self.insert(table, call, number).await
            };
            match table.leaving_no_gap(call, insert).await {
                Err(error) if may_be_lost_race(call, &error) => {
                    collisions += 1;
                    if let Some(drawn) = number
                        && table.drew_taken_number(call, drawn).await?
                    {
                        number = None;
                    } else if collisions >= UPSERT_ATTEMPTS {
                        return Err(error);
                    }
                }
                result => return result,
            }
        }
        Err(Error::new(ErrorKind::WriteConflict, "the document kept changing under this write"))
    }

    /// Finds the document of a key, and names it by its exact stored values.
    async fn pin(&self, table: &Table, call: &Call<'_>) -> Result<Option<Selection>> {
        let mut paths: Vec<_> =
            self.target.node.equalities().map(|(path, _)| Dotted::from(path.to_owned())).collect();
        paths.push("_id".into());
        let projection = projection(&paths);
        let Some(stored) =
            table.first(&call.for_writing(), &self.target, projection.as_ref()).await?
        else {
            return Ok(None);
        };
        let exact = raw::entries(&stored)
            .map(|entry| entry.map(|(name, value)| Node::equal(name.to_owned(), value)));
        Ok(Some(Selection::new(Node::All(exact.collect::<Result<_>>()?))))
    }

    async fn change_stored(
        &self,
        table: &Table,
        call: &Call<'_>,
        target: &Selection,
        anchor: Option<&RawBson>,
    ) -> Result<Done> {
        let condition =
            self.once.iter().map(|id| unapplied(id, anchor)).fold(self.condition(), Node::and);
        let query = table.query_with(target, &condition)?;
        let intent = self.intent(table, target.in_own_form().as_ref().unwrap_or(target), false);
        let change = async |query| {
            let operation = self.operation(table, query, self.change.clone(), Reach::One)?;
            table.send(call, &operation, intent).await
        };
        let order = self.returning.as_ref().map(|it| it.order.clone()).unwrap_or_default();
        let order = table.settle(&call.for_writing(), order, &query, Seen::Nothing).await?;
        if !self.routes && order.defaulted.is_empty() {
            return change(query).await;
        }
        // A miss means that another write has taken that document out of the filter.
        while let Some(first) = table.narrow_to_first(call, query.clone(), &order).await? {
            let done = change(first).await?;
            if done.has_matched() {
                return Ok(done);
            }
        }
        Ok(Done::default())
    }

    async fn explain_miss(
        &self,
        table: &Table,
        call: &Call<'_>,
        target: &Selection,
    ) -> Result<Miss> {
        let is_conditional = self.only_if.is_some() || !self.guards.is_empty();
        if self.once.is_none()
            && !(is_conditional && table.exists(call, target, &Node::Everything).await?)
        {
            return Ok(Miss::Absent);
        }
        let holds = !is_conditional || table.exists(call, target, &self.condition()).await?;
        // Asked last, so that a twin which lands meanwhile is not taken for a failed condition.
        let recalled = match &self.once {
            Some(id) => table.recall(call, target, id).await?,
            None => Recalled::NotApplied { anchor: None },
        };
        match recalled {
            Recalled::NoDocument => Ok(Miss::Absent),
            Recalled::Applied => Ok(Miss::AlreadyApplied),
            Recalled::NotApplied { anchor } if holds => Ok(Miss::TryAgain(anchor)),
            // The document may have come only after the conditions were looked at.
            Recalled::NotApplied { anchor }
                if self.once.is_some() && table.exists(call, target, &self.condition()).await? =>
            {
                Ok(Miss::TryAgain(anchor))
            }
            Recalled::NotApplied { .. } => {
                let guard = match (&self.only_if, &self.guards[..]) {
                    (None, [only]) => Some(only),
                    _ => failing(table, call, target, &Node::Everything, &self.guards).await?,
                };
                Err(guard
                    .map_or_else(|| Error::new(ErrorKind::PreconditionFailed, UNMET), Guard::error))
            }
        }
    }

    async fn insert(&self, table: &Table, call: &Call<'_>, number: Option<i64>) -> Result<Done> {
        let change = match self.unnumbered.as_deref().cloned().zip(number) {
            Some(((mut edits, refusals), number)) => {
                edits.initial.push(table.stored_number(number)?);
                Some(edits.render(Exact::UNCOLLATED, &refusals)?)
            }
            None => self.change.clone(),
        };
        // A document that appears meanwhile must meet the conditions, so this may only insert.
        let is_conditional =
            self.only_if.is_some() || !self.guards.is_empty() || self.once.is_some() || self.pins;
        let never =
            if is_conditional { Node::test("_id", "$exists", false) } else { Node::Everything };
        // No spelling of the key is stored, and a router wants its shard key as an equality.
        let key = self.target.in_own_form().unwrap_or_else(|| self.target.clone());
        let operation =
            self.operation(table, self.upsert_query(table, &key, never)?, change, Reach::OneOrNew)?;
        table.send(call, &operation, Intent::Other).await
    }
}

/// A guard that a document of the target fails, among those that meet the condition.
async fn failing<'a>(
    table: &Table,
    call: &Call<'_>,
    target: &Selection,
    condition: &Node,
    guards: &'a [Guard],
) -> Result<Option<&'a Guard>> {
    let any_fails = async |guards: &[Guard]| {
        let failing = Node::any(guards.iter().map(|guard| guard.failing.clone()));
        table.exists(call, target, &condition.clone().and(failing)).await
    };
    let mut suspects = guards;
    if suspects.is_empty() || !any_fails(suspects).await? {
        return Ok(None);
    }
    while let [first, others @ ..] = suspects
        && !others.is_empty()
        && !any_fails(slice::from_ref(first)).await?
    {
        suspects = others;
    }
    Ok(suspects.first())
}

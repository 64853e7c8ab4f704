//! `insert`, `update`, `delete` and `findAndModify`.

use atomdoc_core::{
    Error, Result,
    backend::{Change, FindAndModify, Intent, Operation, Reply, Write},
};
use bson::{RawArrayBuf, RawBson, RawBsonRef, RawDocument, RawDocumentBuf, raw::cstr, rawdoc};

use super::{
    hints,
    read::{query, sorted_query},
};
use crate::{
    arguments::{Arguments, fields, missing, read},
    call::{Call, count},
    failure,
};

pub const BYPASS: &str = "bypassDocumentValidation";

pub async fn batch(
    call: Call<'_>,
    command: &str,
    mut arguments: Arguments<'_>,
) -> Result<RawDocumentBuf> {
    let list = if command == "insert" { "documents".into() } else { format!("{command}s") };
    let mut writes = Vec::new();
    for statement in statements(&mut arguments, &list)? {
        writes.push(match command {
            "insert" => Write::Insert(statement.to_owned()),
            "update" => update(call, Arguments::of(statement)?, ["q", "u"]).await?,
            _ => {
                let mut statement = Arguments::of(statement)?;
                let limit @ (0.0 | 1.0) = statement.require::<f64>("limit")? else {
                    return Err(Error::server(9, "the `limit` of a delete is 0 or 1"));
                };
                delete(call, statement, "q", limit == 0.0).await?
            }
        });
    }
    let ordered = arguments.get("ordered")?.unwrap_or(true);
    check_bypass(call, arguments.or_default(BYPASS)?).await?;
    arguments.ignore(&["bypassEmptyTsReplacement"]);
    arguments.finish()?;

    let report = call.run(&Operation::Write { writes, ordered }).await?.into_written()?;
    let written = report.inserted + report.matched + report.deleted + report.upserted.len() as u64;
    let mut reply = rawdoc! { "n": count(written) };
    if command == "update" {
        reply.append(cstr!("nModified"), count(report.modified));
    }
    let upserted =
        report.upserted.into_iter().map(|(at, id)| rawdoc! { "index": count(at), "_id": id });
    let mut refusals = Refusals::default();
    let refused = report
        .errors
        .iter()
        .map(|(at, error)| refusals.describe(call, rawdoc! { "index": count(*at) }, error));
    for (name, list) in [
        (cstr!("upserted"), RawArrayBuf::from_iter(upserted)),
        (cstr!("writeErrors"), refused.collect()),
    ] {
        if !list.is_empty() {
            reply.append(name, list);
        }
    }
    Ok(reply)
}

pub async fn find_and_modify(
    call: Call<'_>,
    mut arguments: Arguments<'_>,
) -> Result<RawDocumentBuf> {
    let request = FindAndModify {
        query: sorted_query(&mut arguments, "query")?,
        change: change(&mut arguments, "update")?,
        upsert: arguments.or_default("upsert")?,
        return_after: arguments.or_default("new")?,
        projection: arguments.get("fields")?,
    };
    let removes: bool = arguments.or_default("remove")?;
    if request.change.is_some() == removes {
        return Err(Error::server(9, "`findAndModify` takes either `update` or `remove`"));
    }
    hints::check(call, &mut arguments).await?;
    check_bypass(call, arguments.or_default(BYPASS)?).await?;
    arguments.finish()?;

    let (id, document) =
        match call.run_as(Intent::Detailed, &Operation::FindAndModify(request)).await? {
            Reply::Upserted(id, document) => (Some(id), document),
            reply => (None, reply.into_document()?),
        };
    let mut outcome = rawdoc! { "n": i32::from(id.is_some() || document.is_some()) };
    if !removes {
        outcome.append(cstr!("updatedExisting"), id.is_none() && document.is_some());
    }
    id.into_iter().for_each(|id| outcome.append(cstr!("upserted"), id));
    let value = document.map_or(RawBson::Null, RawBson::from);
    Ok(rawdoc! { "lastErrorObject": outcome, "value": value })
}

pub fn statements<'a>(arguments: &mut Arguments<'a>, name: &str) -> Result<Vec<&'a RawDocument>> {
    let statements = arguments.require_list(name)?;
    if statements.is_empty() {
        Err(Error::server(16, "a batch needs a write"))
    } else {
        Ok(statements)
    }
}

/// `bulkWrite` has its own names for the filter and the change.
pub async fn update(
    call: Call<'_>,
    mut statement: Arguments<'_>,
    [filter, name]: [&str; 2],
) -> Result<Write> {
    statement.expect(filter)?;
    let write = Write::Update {
        query: sorted_query(&mut statement, filter)?,
        change: change(&mut statement, name)?.ok_or_else(|| missing(name))?,
        upsert: statement.or_default("upsert")?,
        many: statement.or_default("multi")?,
    };
    hints::check(call, &mut statement).await?;
    statement.finish().map(|()| write)
}

pub async fn delete(
    call: Call<'_>,
    mut statement: Arguments<'_>,
    filter: &str,
    many: bool,
) -> Result<Write> {
    statement.expect(filter)?;
    let write = Write::Delete { query: query(&mut statement, filter)?, many };
    hints::check(call, &mut statement).await?;
    statement.finish().map(|()| write)
}

fn change(statement: &mut Arguments<'_>, name: &str) -> Result<Option<Change>> {
    let array_filters = statement.or_default::<Vec<_>>("arrayFilters")?;
    Ok(Some(match statement.get(name)? {
        None => return Ok(None),
        Some(RawBsonRef::Document(update)) => match fields(update).next() {
            Some((first, _)) if first.starts_with('$') => {
                Change::Operators { update: update.to_owned(), array_filters }
            }
            _ => Change::Replacement(update.to_owned()),
        },
        Some(stages @ RawBsonRef::Array(_)) if array_filters.is_empty() => {
            Change::Pipeline(read(name, stages)?)
        }
        Some(_) => {
            return Err(Error::server(
                9,
                "an update is a document, or stages without `arrayFilters`",
            ));
        }
    }))
}

/// The engine cannot skip a validator, so the option is accepted only where there is none.
pub async fn check_bypass(call: Call<'_>, bypasses: bool) -> Result<()> {
    if bypasses
        && let Some(stored) = call.outside().describe().await?
        && (stored.settings.validator.is_some() || stored.lax_validator.is_some())
    {
        return Err(Error::unsupported(BYPASS));
    }
    Ok(())
}

/// Describes the refused writes of a batch, which must all fit one reply.
#[derive(Default)]
pub struct Refusals {
    bytes: usize,
}

impl Refusals {
    /// After this much, MongoDB too gives only the codes.
    const MAX_BYTES: usize = 1 << 20;

    pub fn describe(
        &mut self,
        call: Call<'_>,
        mut entry: RawDocumentBuf,
        error: &Error,
    ) -> RawDocumentBuf {
        if self.bytes < Self::MAX_BYTES {
            failure::append(&mut entry, error, &call.namespace());
            self.bytes += entry.get_str("errmsg").map_or(0, str::len);
            self.bytes += error.clash().map_or(0, |it| it.as_bytes().len());
        } else {
            entry.append(cstr!("code"), failure::code(error));
            entry.append(cstr!("errmsg"), "");
        }
        entry
    }
}

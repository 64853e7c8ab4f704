//! `bulkWrite`: writes of any kind to any collections, with a result for each.

use atomdoc_core::{
    Error, ErrorKind, Result,
    backend::{Cursor, Operation, Write, WriteReport},
};
use bson::{RawDocumentBuf, raw::cstr, rawdoc};

use super::write::{self, BYPASS, Refusals};
use crate::{
    arguments::{Arguments, read},
    call::{Call, count},
    cursors::Terms,
};

pub async fn bulk_write(call: Call<'_>, mut arguments: Arguments<'_>) -> Result<RawDocumentBuf> {
    let (bypasses, mut places) = (arguments.or_default(BYPASS)?, Vec::new());
    for place in arguments.require_list("nsInfo")? {
        let mut place = Arguments::of(place)?;
        let (database, collection) = call.service.locate(place.require("ns")?)?;
        write::check_bypass(call.on(&*database, collection), bypasses).await?;
        places.push((database, collection));
        place.finish()?;
    }
    let calls = Vec::from_iter(places.iter().map(|(database, it)| call.on(&**database, it)));
    // The engine reports only totals, so each write is sent alone. Only inserts are grouped.
    let mut runs: Vec<(usize, Vec<Write>)> = Vec::new();
    for statement in write::statements(&mut arguments, "ops")? {
        match (parse(&calls, Arguments::of(statement)?).await?, runs.last_mut()) {
            ((place, write @ Write::Insert(_)), Some((last, run)))
                if place == *last && matches!(run[0], Write::Insert(_)) =>
            {
                run.push(write)
            }
            ((place, write), _) => runs.push((place, vec![write])),
        }
    }
    let ordered = arguments.get("ordered")?.unwrap_or(true) || call.transaction.is_some();
    let (errors_only, terms) =
        (arguments.or_default::<bool>("errorsOnly")?, Terms::parse(&mut arguments)?);
    arguments.finish()?;

    let (mut total, mut results, mut refusals) =
        (WriteReport::default(), Vec::new(), Refusals::default());
    let mut start = 0;
    for (place, writes) in runs {
        let (length, is_update) = (writes.len(), matches!(writes[0], Write::Update { .. }));
        let report = match calls[place].run(&Operation::Write { writes, ordered }).await {
            // To fail as a whole would hide what has been written.
            Err(error)
                if start > 0
                    && call.transaction.is_none()
                    && error.kind() != ErrorKind::OutcomeUnknown =>
            {
                let refused = (0..if ordered { 1 } else { length }).map(|at| (at, error.clone()));
                WriteReport { errors: refused.collect(), ..WriteReport::default() }
            }
            reply => reply?.into_written()?,
        };
        let mut errors = report.errors.iter().peekable();
        for at in 0..length {
            match errors.next_if(|(position, _)| *position == at) {
                Some((_, error)) => {
                    let entry = rawdoc! { "ok": 0.0, "idx": count(start + at), "n": 0 };
                    results.push(refusals.describe(calls[place], entry, error));
                    if ordered {
                        break;
                    }
                }
                None if errors_only => {}
                None => results.push(success(start + at, &report, is_update)),
            }
        }
        total.absorb(report, start);
        start += length;
        if ordered && !total.errors.is_empty() {
            break;
        }
    }

    let owner = call.on(call.database, "$cmd.bulkWrite");
    let terms = Terms { batch_size: terms.batch_size.or(Some(u64::MAX)), ..terms };
    let mut reply = call.service.cursors.open(owner, Cursor::from(results), terms).await?;
    for (name, number) in [
        (cstr!("nErrors"), total.errors.len() as u64),
        (cstr!("nInserted"), total.inserted),
        (cstr!("nMatched"), total.matched),
        (cstr!("nModified"), total.modified),
        (cstr!("nUpserted"), total.upserted.len() as u64),
        (cstr!("nDeleted"), total.deleted),
    ] {
        reply.append(name, count(number));
    }
    Ok(reply)
}

/// The write, and the position of its collection.
async fn parse(calls: &[Call<'_>], mut statement: Arguments<'_>) -> Result<(usize, Write)> {
    let (kind, place) = statement.first()?;
    let place = usize::try_from(read::<i64>(kind, place)?).ok().filter(|it| *it < calls.len());
    let place = place.ok_or_else(|| Error::server(2, "a write names no entry of `nsInfo`"))?;
    let write = match kind {
        "insert" => {
            let document = statement.require("document")?;
            statement.finish().map(|()| Write::Insert(document))?
        }
        "update" => write::update(calls[place], statement, ["filter", "updateMods"]).await?,
        "delete" => {
            let many = statement.or_default("multi")?;
            write::delete(calls[place], statement, "filter", many).await?
        }
        _ => return Err(Error::unsupported(kind)),
    };
    Ok((place, write))
}

/// The result of one write, from the report of its run.
fn success(position: usize, report: &WriteReport, is_update: bool) -> RawDocumentBuf {
    let written =
        report.inserted.min(1) + report.matched + report.deleted + report.upserted.len() as u64;
    let mut result = rawdoc! { "ok": 1.0, "idx": count(position), "n": count(written) };
    if is_update {
        result.append(cstr!("nModified"), count(report.modified));
    }
    if let Some((_, id)) = report.upserted.first() {
        result.append(cstr!("upserted"), rawdoc! { "_id": id.clone() });
    }
    result
}

//! Entries as lines of text.

use std::fmt;

use atomdoc_core::{
    Result,
    backend::{Change, MAX_COMMAND_DEPTH, Operation, Query, Reply, Write, WriteReport, check_bson},
};
use bson::{Document, RawDocumentBuf};

use super::{Entry, Log};

pub(super) fn outcome(reply: &Result<Reply>) -> String {
    match reply {
        Err(error) => format!("{error:?}"),
        Ok(Reply::Documents(cursor)) if !cursor.first.is_empty() => some(&cursor.first, show),
        Ok(Reply::Documents(cursor)) if cursor.rest.is_none() => "nothing".to_owned(),
        Ok(Reply::Document(found) | Reply::Upserted(_, found)) => {
            found.as_ref().map_or_else(|| "nothing".to_owned(), show)
        }
        Ok(Reply::Count(count)) => count.to_string(),
        Ok(Reply::Values(values)) => format!("{} values", values.len()),
        Ok(Reply::Written(report)) => counts(report),
        Ok(_) => "ok".to_owned(),
    }
}

fn counts(report: &WriteReport) -> String {
    let counts = [
        ("inserted", report.inserted),
        ("matched", report.matched),
        ("modified", report.modified),
        ("upserted", report.upserted.len() as u64),
        ("deleted", report.deleted),
    ];
    let counts = counts.iter().filter(|(_, n)| *n > 0).map(|(name, n)| format!("{name} {n}"));
    let parts: Vec<_> =
        counts.chain(report.errors.first().map(|(_, it)| format!("{it:?}"))).collect();
    if parts.is_empty() { "no match".to_owned() } else { parts.join(", ") }
}

/// The first few items.
fn some<T>(items: &[T], show: impl Fn(&T) -> String) -> String {
    const SHOWN: usize = 3;
    let more = (items.len() > SHOWN).then(|| "…".to_owned());
    items.iter().take(SHOWN).map(show).chain(more).collect::<Vec<_>>().join(", ")
}

fn show(document: &RawDocumentBuf) -> String {
    const MAX_BYTES: usize = 1024;
    let size = document.as_bytes().len();
    (size <= MAX_BYTES && check_bson(document, MAX_COMMAND_DEPTH).is_ok())
        .then(|| Document::try_from(&**document).ok())
        .flatten()
        .map_or_else(|| format!("{{{size} bytes}}"), |document| document.to_string())
}

fn show_change(query: &Query, change: Option<&Change>, upsert: bool, many: bool) -> String {
    let change = change.map(|change| match change {
        Change::Operators { update: document, .. } | Change::Replacement(document) => {
            show(document)
        }
        Change::Pipeline(stages) => format!("[{}]", some(stages, show)),
    });
    let flags = [many.then_some("many"), upsert.then_some("upsert")].into_iter().flatten();
    let parts = [show(&query.filter)].into_iter().chain(change).chain(flags.map(str::to_owned));
    parts.collect::<Vec<_>>().join(" ")
}

fn arguments(operation: &Operation) -> String {
    match operation {
        Operation::Find(find) | Operation::Count(find) | Operation::Explain(find) => {
            show(&find.query.filter)
        }
        Operation::Distinct { path, query } => format!("{path} {}", show(&query.filter)),
        Operation::Aggregate { pipeline, .. } => format!("[{}]", some(pipeline, show)),
        Operation::FindAndModify(it) => {
            show_change(&it.query, it.change.as_ref(), it.upsert, false)
        }
        Operation::Write { writes, .. } => some(writes, |write| match write {
            Write::Insert(document) => show(document),
            Write::Update { query, change, upsert, many } => {
                show_change(query, Some(change), *upsert, *many)
            }
            Write::Delete { query, many } => show_change(query, None, false, *many),
        }),
        Operation::CreateIndex(index) => index.name.clone(),
        _ => String::new(),
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (at, outcome) =
            self.finished.as_ref().map_or((self.started, "unfinished"), |(at, it)| (*at, it));
        write!(f, "{:>5} ms ", at.as_millis())?;
        if self.caller.task > 0 {
            write!(f, " [task {}]", self.caller.task)?;
        }
        if let Some(number) = self.caller.transaction {
            write!(f, " [transaction {number}]")?;
        }
        let words = [self.operation.name(), &self.collection, &arguments(&self.operation)];
        write!(f, " {} -> {outcome}", words.join(" ").trim_end())?;
        if at > self.started {
            write!(f, " (began at {} ms)", self.started.as_millis())?;
        }
        if self.scanned {
            f.write_str(" (scan)")?;
        }
        self.faults.iter().try_for_each(|fault| write!(f, " (FAULT: {fault})"))
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.iter().try_for_each(|entry| writeln!(f, "{entry}"))
    }
}

impl fmt::Debug for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\n{self}")
    }
}

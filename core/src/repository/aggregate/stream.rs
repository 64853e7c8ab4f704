//! Streams a pipeline so that each row comes once, also if its document moves within an index.

use bson::{RawArrayBuf, RawBson, RawBsonRef, RawDocument, RawDocumentBuf, rawbson, rawdoc};
use serde::de::DeserializeOwned;

use super::Aggregate;
use crate::{
    backend::{Operation, Query},
    error::Result,
    query::{ROOT, Term, stage},
    repository::stream::Stream,
    table::Repeats,
    value::{decode_document, raw},
};

/// The field in which a row carries its document's id, and its position in each unwound array. Rows
/// with the same origin are repeats.
const ORIGIN: &str = "_atomdoc_origin";

impl<T: DeserializeOwned + 'static> Aggregate<T> {
    /// Gives the rows one at a time, as [`Find::stream`](crate::action::Find::stream) does.
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// let mut lines = orders.aggregate(Order::by_id(3)).unwind(Order::LINES).stream().await?;
    /// assert_eq!(lines.try_next().await?.unwrap().right.sku, "pot");
    /// assert!(lines.try_next().await?.is_none());
    /// # });
    /// ```
    pub async fn stream(self) -> Result<Stream<T>> {
        let (table, options) = (self.pipeline.table.clone(), self.pipeline.options);
        let call = table.call(options);
        let settled = self.pipeline.settled(&call).await?;
        let fallback = settled.fallback();
        let (Query { collation, .. }, mut pipeline) = settled.render()?;
        let mut decode: fn(&RawDocument) -> Result<T> = decode_document;
        let (query, scanning) = scan(&pipeline);
        let repeats = Repeats::of(&table, &call, options, &query);
        if repeats.as_ref().is_some_and(Repeats::are_likely) {
            end_scan_at_inner_limit(&mut pipeline, query.sort)?;
        }
        let mut repeats =
            repeats.filter(|_| pipeline[scanning..].iter().all(|stage| passes_rows_on(stage)));
        if let Some(repeats) = &mut repeats {
            if let Some((at, limit)) = last_limit(&pipeline)
                && repeats.takes_limit(limit)
            {
                pipeline.remove(at);
            }
            if let Some(at) = pipeline.iter().position(|stage| !stage::selects(stage)) {
                let reshaping = pipeline.split_off(at);
                pipeline.extend(with_origin(&repeats.identity, reshaping)?);
                repeats.identity = vec![ORIGIN.to_owned()];
                decode = |row| decode_document(&raw::with_field(row, ORIGIN, None)?);
            }
        }
        let cursor = call.run(&Operation::Aggregate { pipeline, collation }).await?;
        let mut cursor = Repeats::remove(repeats, cursor.into_documents()?).await?;
        if let Some((order, again)) = fallback {
            if table.notice_drift(&order, &cursor.first).is_some() {
                return Box::pin(Self::new(again).stream()).await;
            }
            cursor = table.checking_order(order, cursor);
        }
        Ok(Stream::new(cursor, decode, call.joined))
    }
}

/// The server runs the leading `$match` and `$sort` stages as one query. This gives that query, and
/// the number of those stages.
fn scan(stages: &[RawDocumentBuf]) -> (Query, usize) {
    let (mut filters, mut sort, mut count) = (RawArrayBuf::new(), None, 0);
    for stage in stages {
        match stage::parts(stage) {
            ("$match", filter) => filters.push(filter),
            ("$sort", order) => sort = order.as_document().map(ToOwned::to_owned),
            _ => break,
        }
        count += 1;
    }
    (Query { filter: rawdoc! { "$and": filters }, sort, collation: None }, count)
}

/// Whether the stage passes rows on while the scan is still running, and can keep their origin. A
/// sort or a group ends the scan before the caller sees a row, so the caller's writes cause no
/// repeats.
fn passes_rows_on(stage: &RawDocument) -> bool {
    match stage::parts(stage) {
        ("$unwind", path) => path.as_str().is_some(),
        (name, _) => is_one_to_one(name) || matches!(name, "$match" | "$skip" | "$limit"),
    }
}

fn is_one_to_one(name: &str) -> bool {
    matches!(name, "$replaceWith" | "$set" | "$addFields" | "$unset" | "$lookup")
}

/// The position and the count of a `$limit` that counts the pipeline's own results.
fn last_limit(stages: &[RawDocumentBuf]) -> Option<(usize, u64)> {
    let at = stages.iter().rposition(|stage| !is_one_to_one(stage::parts(stage).0))?;
    let ("$limit", count) = stage::parts(&stages[at]) else { return None };
    Some((at, raw::whole_number(count)?.try_into().ok().filter(|count| *count > 0)?))
}

/// A `$limit` before a join, an unwind or a filter must run on the server, where repeated documents
/// would count towards it. This adds a sort after it, which makes the server finish the scan before
/// it gives a row.
fn end_scan_at_inner_limit(
    stages: &mut Vec<RawDocumentBuf>,
    sort: Option<RawDocumentBuf>,
) -> Result<()> {
    let mut selecting = stages.iter().take_while(|stage| stage::selects(stage));
    let first = selecting.position(|stage| stage::parts(stage).0 == "$limit");
    let last = last_limit(stages).map(|(at, _)| at);
    let Some(at) = first.filter(|_| first != last) else { return Ok(()) };
    // A sort that is not part of the scan has ended it already.
    if stages[scan(stages).1..at].iter().any(|stage| stage::parts(stage).0 == "$sort") {
        return Ok(());
    }
    let mut sort = sort.unwrap_or_default();
    if raw::get(&sort, "_id")?.is_none() {
        let direction = raw::entries(&sort).flatten().last().and_then(|(_, it)| it.as_i32());
        raw::put(&mut sort, "_id", direction.unwrap_or(1))?;
    }
    stages.insert(at + 1, rawdoc! { "$sort": sort });
    Ok(())
}

/// The same stages, which also give each row its [`ORIGIN`].
fn with_origin(identity: &[String], stages: Vec<RawDocumentBuf>) -> Result<Vec<RawDocumentBuf>> {
    let id = Term::list(identity.iter().map(|name| Term::path(name)));
    let mut carrying = vec![Term::object([(ORIGIN, Term::object([("id", id)]))]).under("$set")?];
    for (at, stage) in stages.into_iter().enumerate() {
        carrying.push(match stage::parts(&stage) {
            ("$replaceWith", row) => {
                let origin = Term::object([(ORIGIN, Term::path(ORIGIN))]).bson?;
                rawdoc! { "$replaceWith": { "$mergeObjects": [without_origin(row)?, origin] } }
            }
            ("$unwind", path) => rawdoc! {
                "$unwind": {
                    "path": RawBson::from(path),
                    "includeArrayIndex": format!("{ORIGIN}.at{at}"),
                },
            },
            _ => stage,
        });
    }
    Ok(carrying)
}

/// The same expression, which does not see the origin where it reads the whole row.
fn without_origin(expression: RawBsonRef<'_>) -> Result<RawBson> {
    Ok(match expression {
        RawBsonRef::String(ROOT) => rawbson!({ "$unsetField": { "field": ORIGIN, "input": ROOT } }),
        RawBsonRef::Array(items) => {
            let items = raw::elements(items).map(|item| without_origin(item?));
            items.collect::<Result<RawArrayBuf>>()?.into()
        }
        RawBsonRef::Document(fields) if raw::get(fields, "$literal")?.is_none() => {
            let mut rewritten = RawDocumentBuf::new();
            for entry in raw::entries(fields) {
                let (name, value) = entry?;
                raw::put(&mut rewritten, name, without_origin(value)?.as_raw_bson_ref())?;
            }
            rewritten.into()
        }
        other => other.into(),
    })
}

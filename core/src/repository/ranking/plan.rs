//! The pipelines of `search` and `near`. Each row gets a rank, and the rows are sorted by that and
//! then by `_id`.

use std::sync::Arc;

use bson::{RawBson, RawDocument, RawDocumentBuf, rawdoc};

use crate::{
    backend::{Intent, Operation},
    database::Call,
    error::Result,
    geo::{Point, check_distance},
    query::{
        Node, Route, Selection,
        stage::{self, limit},
    },
    table::Table,
    value::{encode_value, raw},
};

/// The field that holds a row's rank: its distance, or its score negated.
pub(super) const MEASURE: &str = "_atomdoc_rank";
const MEASURE_PATH: &str = "$_atomdoc_rank";

pub(super) struct Plan {
    pub(super) table: Arc<Table>,
    pub(super) start: Start,
    pub(super) selection: Selection,
    pub(super) projection: Option<RawDocumentBuf>,
}

pub(super) enum Start {
    /// A text search, in the syntax of `$search`.
    Text(String),
    /// A search near a point. `meters` holds the least and the greatest distance.
    Near { route: Route, point: Point, meters: [f64; 2] },
}

pub(super) struct Position {
    pub(super) rank: f64,
    pub(super) id: RawBson,
}

type Stages = Vec<RawDocumentBuf>;

const ANY_RANK: [f64; 2] = [f64::NEG_INFINITY, f64::INFINITY];

pub(super) fn rank(row: &RawDocument) -> f64 {
    row.get_f64(MEASURE).unwrap_or_default()
}

fn sort(direction: i32) -> RawDocumentBuf {
    rawdoc! { "$sort": { "_atomdoc_rank": direction, "_id": direction } }
}

impl Position {
    /// Keeps the rows on one side of this position.
    fn stage(&self, operator: &str) -> Result<RawDocumentBuf> {
        let sides =
            bson::rawbson!([[MEASURE_PATH, "$_id"], { "$literal": [self.rank, self.id.clone()] }]);
        Ok(rawdoc! { "$match": { "$expr": raw::single(operator, sides.as_raw_bson_ref())? } })
    }
}

impl Plan {
    /// Gives the matches their ranks. Places come nearest first, and only those between the `ranks`.
    fn source(&self, ranks: [f64; 2]) -> Result<Stages> {
        match &self.start {
            Start::Text(search) => {
                let text = Node::Raw(rawdoc! { "$text": { "$search": search.as_str() } });
                let filter = self.table.query_with(&self.selection, &text)?.filter;
                let rank = rawdoc! { "$multiply": [{ "$meta": "textScore" }, -1] };
                Ok(vec![
                    rawdoc! { "$match": filter },
                    rawdoc! { "$set": raw::single(MEASURE, &rank)? },
                ])
            }
            Start::Near { route, point, meters: [least, most] } => {
                let least = check_distance(*least)?.max(ranks[0]);
                let most = check_distance(*most)?.min(ranks[1]);
                // Another variant may store something else at that path.
                let has_it = route.way().in_variants().unwrap_or(Node::Everything);
                let condition = if least <= most { has_it } else { Node::NOTHING };
                let options = rawdoc! {
                    "near": encode_value(point)?,
                    "key": &*route.way().dotted()?,
                    "distanceField": MEASURE,
                    "minDistance": least,
                    "maxDistance": most.max(least),
                    "query": self.table.query_with(&self.selection, &condition)?.filter,
                };
                Ok(vec![rawdoc! { "$geoNear": options }])
            }
        }
    }

    async fn run(&self, call: &Call<'_>, pipeline: Stages) -> Result<Stages> {
        let operation =
            Operation::Aggregate { pipeline, collation: self.selection.collation.clone() };
        call.documents(&operation, Intent::Other).await
    }

    async fn rows(&self, call: &Call<'_>, ranks: [f64; 2], stages: Stages) -> Result<Stages> {
        let mut pipeline = [self.source(ranks)?, stages].concat();
        if let Some(projection) = &self.projection {
            let with_id = raw::with_field(projection, "_id", None)?;
            let own = raw::fields_of((&with_id).into()).filter(|it| !it.0.starts_with("_id."));
            pipeline.push(rawdoc! { "$project": raw::document(own.chain([(MEASURE, 1.into())]))? });
        }
        self.run(call, pipeline).await
    }

    /// The first rows, after the position if there is one.
    pub(super) async fn first(
        &self,
        call: &Call<'_>,
        after: Option<&Position>,
        count: Option<u64>,
    ) -> Result<Stages> {
        let past = after.map(|it| it.stage("$gt")).transpose()?;
        let sorted = |count: Option<u64>| {
            Vec::from_iter(past.iter().cloned().chain([sort(1)]).chain(count.map(limit)))
        };
        let from = after.map_or(0.0, |it| it.rank);
        let (Start::Near { .. }, Some(count @ 1..)) = (&self.start, count) else {
            return self.rows(call, [from, f64::INFINITY], sorted(count)).await;
        };
        // Sorting every place in range would read them all. The index gives them by distance, so only
        // those that tie at either end need a request of their own.
        let mut rows = match after {
            Some(_) => self.rows(call, [from; 2], sorted(Some(count))).await?,
            None => Vec::new(),
        };
        let missing = count - rows.len() as u64;
        if missing > 0 {
            let ranks = [if after.is_some() { from.next_up() } else { 0.0 }, f64::INFINITY];
            let mut further =
                self.rows(call, ranks, vec![limit(missing.saturating_add(1)), sort(1)]).await?;
            if further.len() as u64 > missing {
                let edge = further.pop().map_or(0.0, |row| rank(&row));
                further.retain(|row| rank(row) < edge);
                if let tied @ 1.. = missing - further.len() as u64 {
                    further.extend(self.rows(call, [edge; 2], sorted(Some(tied))).await?);
                }
            }
            rows.extend(further);
        }
        Ok(rows)
    }

    /// The rows before the position, going backward.
    pub(super) async fn last_before(
        &self,
        call: &Call<'_>,
        end: &Position,
        count: u64,
    ) -> Result<Stages> {
        self.rows(call, [0.0, end.rank], vec![end.stage("$lt")?, sort(-1), limit(count)]).await
    }

    pub(super) async fn count(&self, call: &Call<'_>) -> Result<u64> {
        let matches = self.source(ANY_RANK)?.into_iter().take(1);
        let rows = self.run(call, matches.chain([rawdoc! { "$count": "count" }]).collect()).await?;
        let count =
            rows.first().and_then(|row| raw::whole_number(raw::field_of(row.into(), "count")?));
        Ok(count.unwrap_or_default() as u64)
    }

    /// Stages that give each document, without the `hidden` fields, beside its score or distance.
    pub(super) fn paired(&self, skip: u64, count: Option<u64>, hidden: &[&str]) -> Result<Stages> {
        let mut stages = self.source(ANY_RANK)?;
        stages.push(sort(1));
        stages.extend((skip > 0).then(|| stage::skip(skip)));
        stages.extend(count.map(limit));
        let hidden = hidden.iter().chain([&MEASURE]).map(|name| format!("left.{name}"));
        stages.push(
            rawdoc! { "$replaceWith": { "left": "$$ROOT", "right": { "$abs": MEASURE_PATH } } },
        );
        stages.push(rawdoc! { "$unset": raw::array(hidden) });
        Ok(stages)
    }

    /// Identifies the search, so that a cursor from another search is refused.
    pub(super) fn purpose(&self) -> Result<Vec<u8>> {
        let start = match &self.start {
            Start::Text(search) => search.clone(),
            Start::Near { route, point, .. } => {
                format!("{} {} {}", route.way().dotted()?, point.lng(), point.lat())
            }
        };
        Ok(format!("{} {start}", self.table.collection).into_bytes())
    }
}

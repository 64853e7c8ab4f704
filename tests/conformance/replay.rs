//! Running a case on any backend.

use std::sync::Arc;

use atomdoc::{
    Options, Result, WriteConcern,
    backend::{Backend, Find, Index, Intent, Operation, Query, Reply, Request, Settings, Write},
};
use bson::{Bson, Document};

use crate::{
    case::Case,
    compare::{Comparison, show},
    step,
};

/// The collection that steps work on.
pub const MAIN: &str = "main";

/// A database that holds one case at a time.
pub struct Stage(pub Arc<dyn Backend>);

impl Stage {
    pub async fn new(backend: Arc<dyn Backend>) -> Result<Self> {
        let stage = Self(backend);
        stage.execute(MAIN, &Operation::CreateCollection(Settings::default())).await?;
        Ok(stage)
    }

    pub async fn execute(&self, collection: &str, operation: &Operation) -> Result<Reply> {
        // No case outlives its server, so none needs to wait for the disk.
        let options =
            &Options { write_concern: Some(WriteConcern::Nodes(1)), ..Options::default() };
        let request =
            Request { collection, operation, options, transaction: None, intent: Intent::Other };
        self.0.execute(request).await
    }

    async fn write(&self, collection: &str, writes: Vec<Write>) -> Result<()> {
        let reply = self.execute(collection, &Operation::Write { writes, ordered: true }).await?;
        reply.into_written()?.errors.pop().map_or(Ok(()), |(_, error)| Err(error))
    }

    /// Creates the case's indexes and documents.
    pub async fn set_up(&self, case: &Case) -> Result<()> {
        for index in &case.indexes {
            self.execute(MAIN, &Operation::CreateIndex(step::index(index))).await?;
        }
        for (collection, docs) in collections(case).filter(|(_, docs)| !docs.is_empty()) {
            self.write(collection, docs.iter().map(step::raw).map(Write::Insert).collect()).await?;
        }
        Ok(())
    }

    /// Removes what the case left. On a server that is far cheaper than a new collection.
    #[cfg_attr(not(feature = "mongodb"), allow(dead_code))]
    pub async fn clear(&self, case: &Case) -> Result<()> {
        for (collection, _) in collections(case) {
            self.empty(collection).await?;
        }
        if !case.indexes.is_empty() || case.steps.iter().any(|step| step.op == "createIndex") {
            self.keep_indexes(&[]).await?;
        }
        Ok(())
    }

    pub async fn empty(&self, collection: &str) -> Result<()> {
        self.write(collection, vec![Write::Delete { query: Query::default(), many: true }]).await
    }

    /// Leaves the main collection with just these indexes, which are known by their names.
    pub async fn keep_indexes(&self, wanted: &[Index]) -> Result<()> {
        let described = self.execute(MAIN, &Operation::Describe).await?.into_description()?;
        let stored = described.map(|collection| collection.indexes).unwrap_or_default();
        let lacks = |all: &[Index], one: &Index| all.iter().all(|index| index.name != one.name);
        for index in stored.iter().filter(|index| index.name != "_id_" && lacks(wanted, index)) {
            self.execute(MAIN, &Operation::DropIndex(index.name.clone())).await?;
        }
        for index in wanted.iter().filter(|index| lacks(&stored, index)) {
            self.execute(MAIN, &Operation::CreateIndex(index.clone())).await?;
        }
        Ok(())
    }

    /// Runs one step. `step::failure` turns an error into the form of an `expect`.
    pub async fn answer(&self, op: &str, args: &Document) -> Result<Document> {
        step::answer(op, self.execute(MAIN, &step::operation(op, args)).await?).await
    }

    /// Every document of the main collection.
    pub async fn contents(&self) -> Result<Vec<Bson>> {
        let cursor =
            self.execute(MAIN, &Operation::Find(Find::default())).await?.into_documents()?;
        Ok(cursor.into_vec().await?.into_iter().map(step::value).collect())
    }

    /// Runs the case, and describes the first answer that is not the recorded one.
    pub async fn check(&self, case: &Case) -> Result<(), String> {
        self.set_up(case).await.map_err(|error| format!("the set-up failed: {error:?}"))?;
        let comparison = Comparison { any_field_order: case.any_field_order };
        for (at, step) in case.steps.iter().enumerate() {
            let answer = self.answer(&step.op, &step.args).await;
            let message = answer.as_ref().err().map(|error| format!("\n  message:  {error}"));
            let actual = answer.unwrap_or_else(|error| step::failure(&error));
            if !comparison.same_answer(&step.expect, &actual) {
                let place = format!("step {at}: {} {}", step.op, show(&(&step.args).into()));
                return Err(
                    difference(case, &place, &step.expect, actual) + &message.unwrap_or_default()
                );
            }
        }
        let Some(expected) = &case.after else { return Ok(()) };
        let actual =
            self.contents().await.map_err(|error| format!("the last read failed: {error:?}"))?;
        if comparison.same_multiset(expected, &actual) {
            return Ok(());
        }
        let steps =
            case.steps.iter().map(|step| format!("{} {}", step.op, show(&(&step.args).into())));
        let place = format!("after {}", steps.collect::<Vec<_>>().join("; "));
        Err(difference(case, &place, expected, actual))
    }
}

fn collections(case: &Case) -> impl Iterator<Item = (&str, &Vec<Document>)> {
    let others = case.others.iter().map(|(name, docs)| (name.as_str(), docs));
    [(MAIN, &case.docs)].into_iter().chain(others)
}

fn difference(
    case: &Case,
    place: &str,
    expected: impl Into<Bson>,
    actual: impl Into<Bson>,
) -> String {
    let [docs, expected, actual] =
        [(&case.docs).into(), expected.into(), actual.into()].map(|value| show(&value));
    format!("{place}\n  docs:     {docs}\n  expected: {expected}\n  actual:   {actual}")
}

//! Reads a collection. Only the first documents stay in memory, and those that teach something new.

use std::{
    io::{self, Write},
    num::NonZeroU32,
    time::{Duration, Instant},
};

use atomdoc::{
    Database, Result,
    backend::{
        CollectionKind, Description, Find, Intent, MAX_COMMAND_DEPTH, Operation, Query, Reply,
        Request, check_bson,
    },
    bson::{RawDocumentBuf, rawdoc},
};
use futures_util::TryStreamExt;

use super::{
    infer::{self, Hints},
    types::Record,
};

/// For a sample of more than one document in this many, a server scans the collection anyway.
const SCANNED: u64 = 20;

/// The documents that are kept whatever they hold, to tell common keys from rare ones.
const FIRST: usize = 1000;
const FIRST_BYTES: usize = 32 << 20;

/// How many documents may fail to fit before the type is inferred again.
const MISFITS: usize = 16;

const MAX_PASSES: usize = 4;

#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub db: &'a Database,
    pub collection: &'a str,
}

pub struct Read {
    pub description: Description,
    pub record: Record,
    /// What the type was inferred from, and the guesses about it.
    pub notes: Vec<String>,
}

impl Source<'_> {
    pub async fn run(self, operation: Operation) -> Result<Reply> {
        let (collection, operation, options) = (self.collection, &operation, &Default::default());
        let request =
            Request { collection, operation, options, transaction: None, intent: Intent::Other };
        self.db.backend().execute(request).await
    }

    pub async fn read(self, sample: Option<NonZeroU32>) -> Result<Read> {
        self.show("reading");
        let description =
            self.run(Operation::Describe).await?.into_description()?.unwrap_or_default();
        let is_plain = description.settings.kind == CollectionKind::Plain;
        let is_view = is_plain && description.indexes.is_empty();
        let draws = self.draws(sample, is_plain && !is_view).await?;
        let is_whole = draws.is_none();
        let reads = draws.unwrap_or_else(|| vec![Operation::Find(Find::default())]);

        let mut survey = Survey::new(Hints::of(&description));
        for _ in 0..MAX_PASSES {
            self.pass(&reads, &mut survey).await?;
            if !survey.is_unchecked {
                break;
            }
            self.show("checking the type against the earlier documents");
        }
        let Survey { record, guesses, read, malformed, is_unchecked, .. } = survey;
        let extent = match (read, is_whole) {
            (0, _) => "no documents".into(),
            (1, _) => "the only document".into(),
            (_, true) => format!("all {read} documents"),
            (_, false) => format!("a sample of {read} documents"),
        };
        self.show(&format!("read {extent}"));
        let notes = [
            (true, format!("From {extent}.")),
            (!is_whole, "Others may differ: `--all` reads them, and an audit checks them.".into()),
            (is_view, "This is a view, which takes no writes.".into()),
            (is_unchecked, "The type was still changing, so check it with an audit.".into()),
            (malformed > 0, format!("Malformed BSON, which nothing reads, is in {malformed}.")),
        ];
        let summary =
            Vec::from_iter(notes.into_iter().filter_map(|(holds, it)| holds.then_some(it)));
        let guesses = guesses.into_iter().map(|guess| format!("Guess: {guess}"));
        Ok(Read {
            description,
            record,
            notes: [summary.join(" ")].into_iter().chain(guesses).collect(),
        })
    }

    /// The reads that give a sample, if the collection is too large to read whole.
    async fn draws(
        self,
        sample: Option<NonZeroU32>,
        has_ids: bool,
    ) -> Result<Option<Vec<Operation>>> {
        let Some(size) = sample.map(NonZeroU32::get) else { return Ok(None) };
        let most = u64::from(size) * SCANNED;
        let count = Operation::Count(Find { limit: Some(most + 1), ..Find::default() });
        if self.run(count).await?.into_count()? <= most {
            return Ok(None);
        }
        let pipeline = vec![rawdoc! { "$sample": { "size": i64::from(size) } }];
        let mut reads = vec![Operation::Aggregate { pipeline, collation: None }];
        // The oldest and the newest documents are the likeliest to differ from the rest.
        reads.extend([1, -1].into_iter().filter(|_| has_ids).map(|direction| {
            let query = Query { sort: Some(rawdoc! { "_id": direction }), ..Query::default() };
            Operation::Find(Find { limit: Some(size.div_ceil(10).into()), ..query.into() })
        }));
        Ok(Some(reads))
    }

    async fn pass(self, reads: &[Operation], survey: &mut Survey) -> Result<()> {
        survey.restart();
        let mut shown = Instant::now();
        for read in reads {
            let mut cursor = self.run(read.clone()).await?.into_documents()?;
            cursor.first.into_iter().for_each(|document| survey.offer(document));
            while let Some(rest) = &mut cursor.rest
                && let Some(batch) = rest.try_next().await?
            {
                batch.into_iter().for_each(|document| survey.offer(document));
                if shown.elapsed() > Duration::from_secs(2) {
                    self.show(&format!("{} documents so far", survey.read));
                    shown = Instant::now();
                }
            }
        }
        survey.infer();
        Ok(())
    }

    fn show(self, progress: &str) {
        _ = writeln!(io::stderr(), "{}: {progress}", self.collection.escape_debug());
    }
}

#[derive(Default)]
struct Survey {
    hints: Hints,
    kept: Vec<RawDocumentBuf>,
    bytes: usize,
    /// How many of the kept documents the type was inferred from, once it has been.
    inferred: Option<usize>,
    record: Record,
    guesses: Vec<String>,
    read: u64,
    malformed: u64,
    has_dropped: bool,
    /// Whether the type has changed since a document was dropped. That document may no longer fit,
    /// as when a struct has become an enum.
    is_unchecked: bool,
}

impl Survey {
    fn new(hints: Hints) -> Self {
        Self { hints, ..Self::default() }
    }

    fn restart(&mut self) {
        (self.read, self.malformed, self.has_dropped, self.is_unchecked) = (0, 0, false, false);
    }

    fn offer(&mut self, mut document: RawDocumentBuf) {
        self.read += 1;
        if check_bson(&document, MAX_COMMAND_DEPTH).is_err() {
            self.malformed += 1;
            return;
        }
        if self.hints.is_series {
            // A server gives the fields of a measurement in no fixed order.
            let mut fields = Vec::from_iter(document.iter().flatten().filter(|it| it.0 != "_id"));
            fields.sort_by_key(|(key, _)| key.as_str());
            document = fields.into_iter().collect();
        }
        if self.kept.len() >= FIRST || self.bytes >= FIRST_BYTES {
            if self.inferred.is_none_or(|inferred| self.kept.len() >= inferred + MISFITS) {
                self.infer();
            }
            if self.record.fits(&document) {
                self.has_dropped = true;
                return;
            }
        }
        self.bytes += document.as_bytes().len();
        self.kept.push(document);
    }

    fn infer(&mut self) {
        if self.inferred.replace(self.kept.len()) != Some(self.kept.len()) {
            let documents = Vec::from_iter(self.kept.iter().map(|it| &**it));
            (self.record, self.guesses) = infer::model(&documents, &self.hints);
            self.is_unchecked = self.has_dropped;
        }
    }
}

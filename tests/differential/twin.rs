//! A backend that sends each operation to both real ones, and compares their answers.

use std::{
    any::Any,
    fmt,
    sync::{Arc, Mutex, MutexGuard},
};

use atomdoc::{
    Error, ErrorKind, Result,
    backend::{
        Backend, Environment, Find, Index, Operation, Reply, Request, System, Transaction,
        async_trait,
    },
    memory::Memory,
};
use bson::{Bson, Document, rawdoc};

use crate::{
    compare::{Comparison, show},
    corpus,
    replay::{MAIN, Stage},
    step,
};

const EXACT: Comparison = Comparison { any_field_order: false };

pub struct Twin {
    pub memory: Arc<dyn Backend>,
    server: Arc<dyn Backend>,
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    indexes: Vec<Index>,
    /// The operations of this case, with the server's answers.
    steps: Vec<(Operation, Document)>,
    disagreement: Option<String>,
    tally: Tally,
}

impl Twin {
    pub fn new(server: Arc<dyn Backend>) -> Self {
        Self { memory: Arc::new(Memory::new()), server, history: Mutex::default() }
    }

    fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock().expect("nothing panics under the lock")
    }

    fn stages(&self) -> [Stage; 2] {
        [&self.server, &self.memory].map(|backend| Stage(backend.clone()))
    }

    pub fn tally(&self) -> Tally {
        self.history().tally
    }

    /// Starts a case, on an empty collection with these indexes.
    pub async fn begin(&self, indexes: &[Index]) {
        for stage in self.stages() {
            stage.empty(MAIN).await.expect("the collection can be emptied");
            stage.keep_indexes(indexes).await.expect("the indexes are valid");
        }
        let mut history = self.history();
        *history = History { indexes: indexes.into(), tally: history.tally, ..History::default() };
    }

    pub fn agrees(&self) -> bool {
        self.history().disagreement.is_none()
    }

    /// Compares what is stored. A failure ends with the whole case, as a line for the corpus.
    pub async fn finish(&self) -> Result<(), String> {
        let [server, memory] = self.stages();
        let expected = server.contents().await.expect("the server can be read");
        let actual = memory.contents().await.expect("memory can be read");
        let history = self.history();
        let stored = || {
            (!EXACT.same_multiset(&expected, &actual))
                .then(|| contrast("the stored documents differ", &expected, &actual))
        };
        let Some(difference) = history.disagreement.clone().or_else(stored) else { return Ok(()) };
        Err(format!("{difference}\n{}", corpus::report(&history.indexes, &history.steps, expected)))
    }

    /// The operations of this case so far.
    pub fn story(&self) -> String {
        let history = self.history();
        corpus::story(&history.indexes, &history.steps)
    }
}

fn contrast(what: &str, server: impl Into<Bson>, memory: impl Into<Bson>) -> String {
    format!("{what}\n  server: {}\n  memory: {}", show(&server.into()), show(&memory.into()))
}

/// Gives an order to the typed layer's own search for any one match.
fn settled(operation: &Operation) -> Option<Operation> {
    let Operation::Find(find @ Find { limit: Some(_), projection: Some(_), .. }) = operation else {
        return None;
    };
    let mut find = find.clone();
    find.query.sort.get_or_insert_with(|| rawdoc! { "_id": 1 });
    Some(Operation::Find(find))
}

/// The reply, and the same in the form of a step's `expect`.
async fn ask(backend: &dyn Backend, request: Request<'_>) -> (Result<Reply>, Document) {
    let twice = async {
        Ok(match backend.execute(request).await? {
            Reply::Documents(cursor) => {
                let documents = cursor.into_vec().await?;
                [documents.clone(), documents].map(|all| Reply::Documents(all.into()))
            }
            Reply::Document(one) => [one.clone(), one].map(Reply::Document),
            Reply::Count(count) => [count; 2].map(Reply::Count),
            Reply::Values(values) => [values.clone(), values].map(Reply::Values),
            Reply::Written(report) => [report.clone(), report].map(Reply::Written),
            Reply::Done => [Reply::Done, Reply::Done],
            other => panic!("{other:?} cannot be compared"),
        })
    };
    match twice.await {
        Ok([reply, copy]) => {
            let answer = step::answer(corpus::name(request.operation), copy).await;
            (Ok(reply), answer.unwrap_or_else(|error| step::failure(&error)))
        }
        Err(error) => {
            let answer = step::failure(&error);
            (Err(error), answer)
        }
    }
}

/// What typed code reads from the errors in a reply, besides their codes.
fn kinds(reply: &Result<Reply>) -> Vec<ErrorKind> {
    match reply {
        Ok(Reply::Written(report)) => report.errors.iter().map(|(_, error)| error.kind()).collect(),
        Ok(_) => Vec::new(),
        Err(error) => vec![error.kind()],
    }
}

#[async_trait]
impl Backend for Twin {
    async fn execute(&self, request: Request<'_>) -> Result<Reply> {
        if *request.operation == Operation::Describe {
            return self.server.execute(request).await;
        }
        let settled = settled(request.operation);
        let request =
            Request { operation: settled.as_ref().unwrap_or(request.operation), ..request };
        let (reply, mut expected) = ask(&*self.server, request).await;
        let (ours, actual) = ask(&*self.memory, request).await;
        if expected.contains_key("docs") {
            expected.insert("ordered", step::is_ordered(request.operation));
        }
        let agreed = EXACT.same_answer(&expected, &actual) && kinds(&reply) == kinds(&ours);
        let mut history = self.history();
        history.tally.count(request.operation, &reply);
        history.steps.push((request.operation.clone(), expected.clone()));
        if agreed {
            return ours;
        }
        let errors = (reply.as_ref().err().map(Error::to_string), kinds(&reply), kinds(&ours));
        let what = format!("the last answers differ {errors:?}");
        history.disagreement.get_or_insert(contrast(&what, expected, actual));
        Err(Error::new(ErrorKind::Server, "the backends disagree"))
    }

    fn name(&self) -> &str {
        self.server.name()
    }

    fn owns(&self, _: &Transaction) -> bool {
        false
    }

    fn environment(&self) -> &dyn Environment {
        &System
    }

    fn native(&self) -> &dyn Any {
        self
    }
}

/// How dense the generators are: an operation that finds nothing compares little.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub operations: u64,
    pub found: u64,
    pub changed: u64,
    pub failed: u64,
}

impl Tally {
    fn count(&mut self, operation: &Operation, reply: &Result<Reply>) {
        let (found, changed) = match reply {
            Ok(Reply::Documents(cursor)) => (!cursor.first.is_empty(), false),
            Ok(Reply::Document(document)) => (document.is_some(), document.is_some()),
            Ok(Reply::Count(count)) => (*count > 0, false),
            Ok(Reply::Values(values)) => (!values.is_empty(), false),
            Ok(Reply::Written(report)) => (
                report.matched > 0,
                report.inserted + report.modified + report.deleted > 0
                    || !report.upserted.is_empty(),
            ),
            Ok(_) => (false, operation.is_write()),
            Err(_) => (false, false),
        };
        self.operations += 1;
        match () {
            () if !kinds(reply).is_empty() => self.failed += 1,
            () if changed => self.changed += 1,
            () => self.found += u64::from(found),
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { operations, found, changed, failed } = self;
        write!(
            f,
            "{operations} operations compared: {changed} wrote, {found} only matched, \
             {failed} failed, {} matched nothing",
            operations - found - changed - failed
        )
    }
}

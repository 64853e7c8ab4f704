//! The backend of a `TestDb`: the memory engine behind a network that lags, fails and keeps a log.

use std::{any::Any, panic::resume_unwind, sync::Arc};

use atomdoc_core::{
    Error, ErrorKind, Result,
    backend::{Backend, Environment, Operation, Reply, Request, Transaction, async_trait},
};
use atomdoc_memory::Memory;
use parking_lot::Mutex;

use super::{
    fault::{Event, Fault, INTERRUPTED},
    interleave::Interleaver,
    log::{Caller, Entry, Recorder},
    world::World,
};

#[derive(Clone)]
pub(super) struct Simulator {
    pub(super) memory: Memory,
    pub(super) world: Arc<World>,
    pub(super) faults: Arc<Mutex<Vec<Fault>>>,
    pub(super) recorder: Arc<Mutex<Recorder>>,
}

/// The engine's transaction, with its number in the log.
struct Numbered(Transaction, usize);

impl Simulator {
    /// Starts with what is committed in `data`, and with no faults and no log.
    pub(super) fn new(data: &Memory, world: World) -> Self {
        let world = Arc::new(world);
        let (faults, recorder) = Default::default();
        Self { memory: data.fork(world.clone()), world, faults, recorder }
    }

    /// Simulates the request's way to the server, and then runs it there.
    async fn serve(&self, request: Request<'_>, caller: Caller) -> Result<Reply> {
        let events = self.strike(&request);
        self.world.lag().await;
        for event in &events {
            if let Event::Delay(delay) = event {
                tokio::time::sleep(*delay).await;
            }
        }
        let entry = Entry::new(&self.memory, request, caller, &events).await;
        let place = self.recorder.lock().begin(entry, self.world.elapsed());
        let (reply, error) = self.apply(request, events.last().copied()).await;
        self.recorder.lock().finish(place, self.world.elapsed(), reply.as_ref());
        match (reply, error) {
            (_, Some(error)) => Err(error),
            (reply, None) => reply.unwrap_or(Ok(Reply::Done)),
        }
    }

    /// The faults that strike the request: any number of delays, and then at most one failure.
    fn strike(&self, request: &Request<'_>) -> Vec<Event> {
        let mut events = Vec::new();
        for event in self.faults.lock().iter_mut().filter_map(|it| it.strike(request, &self.world))
        {
            events.push(event);
            if !matches!(event, Event::Delay(_)) {
                break;
            }
        }
        events
    }

    /// Gives the engine's reply if it ran, and the error that the caller gets instead.
    async fn apply(
        &self,
        request: Request<'_>,
        event: Option<Event>,
    ) -> (Option<Result<Reply>>, Option<Error>) {
        let error = event.map(|event| event.error(&request));
        let engine = Interleaver { memory: &self.memory, world: &self.world, request };
        match event {
            None | Some(Event::Delay(_)) => (Some(engine.run().await), None),
            Some(Event::LostReply) => (Some(engine.run().await), error),
            Some(Event::Unreachable | Event::LostRequest) => (None, error),
            Some(Event::Conflict) => {
                _ = self.memory.execute(Request { operation: &Operation::Abort, ..request }).await;
                // If an earlier commit went through and only its reply was lost, a repeat must
                // succeed too.
                let is_commit = *request.operation == Operation::Commit;
                match is_commit && engine.run().await.is_ok() {
                    true => (Some(Ok(Reply::Done)), None),
                    false => (None, error),
                }
            }
            Some(Event::Interruption(documents)) => {
                let reply = engine.run_interrupted(documents).await;
                let was_killed = matches!(&reply, Ok(Reply::Written(report))
                    if report.errors.iter().any(|(_, it)| it.code() == Some(INTERRUPTED)));
                (Some(reply), error.filter(|_| was_killed))
            }
        }
    }

    /// A write that has been sent goes on without its caller, as on a server.
    async fn serve_detached(&self, request: Request<'_>, caller: Caller) -> Result<Reply> {
        let (simulator, collection) = (self.clone(), request.collection.to_owned());
        let (operation, options) = (request.operation.clone(), *request.options);
        let (transaction, intent) = (request.transaction.cloned(), request.intent);
        let task = tokio::spawn(async move {
            let (operation, options, transaction) = (&operation, &options, transaction.as_ref());
            let request =
                Request { collection: &collection, operation, options, transaction, intent };
            simulator.serve(request, caller).await
        });
        task.await.unwrap_or_else(|ended| match ended.try_into_panic() {
            Ok(panic) => resume_unwind(panic),
            Err(_) => Err(Error::new(ErrorKind::OutcomeUnknown, "the runtime is shutting down")),
        })
    }
}

#[async_trait]
impl Backend for Simulator {
    async fn execute(&self, request: Request<'_>) -> Result<Reply> {
        if *request.operation == Operation::Begin {
            let inner = self.memory.execute(request).await?.into_transaction()?;
            let number = self.recorder.lock().next_transaction();
            return Ok(Reply::Transaction(Transaction::new(Numbered(inner, number))));
        }
        let numbered = request.transaction.and_then(Transaction::state::<Numbered>);
        let caller = self.recorder.lock().caller(numbered.map(|it| it.1));
        let request =
            Request { transaction: numbered.map(|it| &it.0).or(request.transaction), ..request };
        // A write that is dropped inside a transaction is rolled back with the rest.
        let is_final = request.transaction.is_none() || *request.operation == Operation::Commit;
        let reply = if request.operation.is_write() && is_final {
            self.serve_detached(request, caller).await
        } else {
            self.serve(request, caller).await
        };
        self.world.lag().await;
        reply
    }

    fn name(&self) -> &str {
        self.memory.name()
    }

    fn sibling(&self, name: &str) -> Result<Arc<dyn Backend>> {
        Ok(Arc::new(Self { memory: self.memory.database(name), ..self.clone() }))
    }

    fn owns(&self, transaction: &Transaction) -> bool {
        transaction.state().is_some_and(|Numbered(inner, _)| self.memory.owns(inner))
    }

    fn environment(&self) -> &dyn Environment {
        &*self.world
    }

    fn native(&self) -> &dyn Any {
        self.memory.native()
    }
}

//! The way from one operation to its commands.

use atomdoc_core::{
    Error, ErrorKind, Result,
    backend::{Cursor, Intent, Operation, Reply},
};
use futures_util::future::BoxFuture;

use crate::{
    attempts::Sent, call::Call, errors::Effect, gate, read, schema, starvation::starved,
    task::Caller, transaction, watch, write,
};

/// Runs an operation as a request of its own. A write to a capped collection first waits for the
/// database's earlier ones to end.
pub async fn execute_alone(call: Call<'_>, operation: &Operation, intent: Intent) -> Result<Reply> {
    let (effect, owned, operation) = (effect(call, operation), call.to_owned(), operation.clone());
    let work = async move |caller: Caller| {
        let call = owned.borrow();
        let _turn = match intent {
            Intent::CappedWrite => tokio::select! {
                biased;
                turn = call.backend.0.capped_turn.lock() => Some(turn),
                error = caller.lost() => return Err(error),
            },
            _ => None,
        };
        run(call, &operation, &caller).await
    };
    call.client().tasks.run(effect, work).await
}

fn effect(call: Call<'_>, operation: &Operation) -> Effect {
    let is_final = call.session.is_none() || *operation == Operation::Commit;
    if operation.is_write() && is_final { Effect::Write(Sent::Once) } else { Effect::Read }
}

/// Runs an operation until it ends or its caller is lost.
async fn run(call: Call<'_>, operation: &Operation, caller: &Caller) -> Result<Reply> {
    if call.session.is_none() && operation.is_write() {
        return gate::write(call, operation, caller).await;
    }
    let reply = tokio::select! {
        biased;
        reply = dispatch(call, operation) => reply,
        error = starved(call) => Err(match operation {
            Operation::Commit => Error::new(ErrorKind::OutcomeUnknown, error.to_string()).lasting(),
            _ => error,
        }),
        // A rollback is worth finishing.
        error = caller.lost(), if *operation != Operation::Abort => Err(error),
    };
    match (reply, call.session) {
        (Err(error), Some(session)) => Err(session.explain(error).await),
        (reply, _) => reply,
    }
}

/// Sends an operation's commands, in the current task. It is [boxed](crate::boxed), so that it is
/// compiled once.
pub fn dispatch<'a>(call: Call<'a>, operation: &'a Operation) -> BoxFuture<'a, Result<Reply>> {
    Box::pin(send_commands(call, operation))
}

/// The large futures are boxed, so that the common requests need not move them.
async fn send_commands(call: Call<'_>, operation: &Operation) -> Result<Reply> {
    let done = |()| Reply::Done;
    match operation {
        Operation::Find(find) => read::find(call, find).await.map(Reply::Documents),
        Operation::Write { writes, ordered } => {
            write::write(call, writes, *ordered).await.map(Reply::Written)
        }
        Operation::FindAndModify(modify) => {
            write::find_and_modify(call, modify).await.map(Reply::Document)
        }
        Operation::Count(find) => read::count(call, find).await.map(Reply::Count),
        Operation::Explain(find) => read::explain(call.outside(), find).await.map(Reply::Plan),
        Operation::Distinct { path, query } => {
            read::distinct(call, path, query).await.map(Reply::Values)
        }
        Operation::Aggregate { pipeline, collation } if operation.is_write() => {
            let command = read::aggregate_command(call, pipeline, collation);
            call.write(call.with_read_concern(command)?).await?;
            Ok(Reply::Documents(Cursor::default()))
        }
        Operation::Aggregate { pipeline, collation } => {
            read::aggregate(call, pipeline, collation).await.map(Reply::Documents)
        }
        Operation::Watch { filter, resume_after } => {
            Box::pin(watch::watch(call.outside(), filter, resume_after.as_ref()))
                .await
                .map(Reply::Documents)
        }
        Operation::Describe => {
            Box::pin(schema::describe(call.outside())).await.map(Reply::Description)
        }
        Operation::ListCollections => {
            Box::pin(schema::collections(call.outside())).await.map(Reply::Names)
        }
        Operation::ListDatabases => {
            Box::pin(schema::databases(call.outside())).await.map(Reply::Names)
        }
        Operation::CreateCollection(settings) => {
            Box::pin(schema::create(call, settings)).await.map(done)
        }
        Operation::Configure(settings) => {
            Box::pin(schema::configure(call, settings)).await.map(done)
        }
        Operation::CreateIndex(index) => schema::create_index(call, index).await.map(done),
        Operation::DropIndex(name) => schema::drop_index(call, name).await.map(done),
        Operation::DropCollection => schema::drop_collection(call).await.map(done),
        Operation::DropDatabase => schema::drop_database(call).await.map(done),
        Operation::Begin => Box::pin(transaction::begin(call)).await.map(Reply::Transaction),
        Operation::Commit => Box::pin(transaction::commit(call)).await.map(done),
        Operation::Abort => Box::pin(transaction::abort(call)).await.map(done),
        other => Err(Error::unsupported(other.name())),
    }
}

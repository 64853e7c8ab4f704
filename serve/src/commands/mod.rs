//! The commands. Each reads all its arguments before it runs anything, and gives its reply without
//! the `ok`.

mod aggregate;
mod bulk;
mod collections;
mod explain;
mod hints;
mod indexes;
mod listings;
mod read;
mod status;
mod write;

use atomdoc_core::{Error, Result, backend::Operation};
use bson::{RawBsonRef, RawDocument, RawDocumentBuf};

use crate::{arguments::Arguments, call::Call, message::Sequence};

/// Fields that any command may have, and that mean nothing to one member in memory.
const IMMATERIAL: [&str; 9] = [
    "$db",
    "$clusterTime",
    "$readPreference",
    "allowDiskUse",
    "apiDeprecationErrors",
    "apiStrict",
    "apiVersion",
    "comment",
    "recoveryToken",
];

pub struct Command<'a> {
    pub name: &'a str,
    /// The value beside the name, which is mostly a collection's.
    pub subject: RawBsonRef<'a>,
    pub arguments: Arguments<'a>,
}

impl<'a> Command<'a> {
    pub fn parse(body: &'a RawDocument, sequences: Vec<Sequence<'a>>) -> Result<Self> {
        let mut arguments = Arguments::with_sequences(body, sequences)?;
        let (name, subject) = arguments.first()?;
        arguments.ignore(&IMMATERIAL);
        Ok(Self { name, subject, arguments })
    }

    pub async fn run(mut self, call: Call<'_>) -> Result<RawDocumentBuf> {
        if let "hello" | "isMaster" | "ismaster" = self.name {
            return status::hello(call, self.name, &mut self.arguments);
        }
        call.peer.note_work();
        // To `getMore`, the time is how long to wait for a change.
        match call.options.timeout.filter(|_| self.name != "getMore") {
            None => self.dispatch(call).await,
            Some(limit) => {
                let late = || Err(Error::server(50, "operation exceeded time limit"));
                tokio::time::timeout(limit, Box::pin(self.dispatch(call)))
                    .await
                    .unwrap_or_else(|_| late())
            }
        }
    }

    async fn dispatch(self, call: Call<'_>) -> Result<RawDocumentBuf> {
        let Self { name, subject, arguments } = self;
        match name {
            "find" => read::find(call, arguments).await,
            "count" => read::count(call, arguments).await,
            "distinct" => read::distinct(call, arguments).await,
            "getMore" => read::get_more(call, subject, arguments).await,
            "killCursors" => read::kill_cursors(call, arguments),
            "aggregate" => aggregate::aggregate(call, subject, arguments).await,
            "explain" => explain::explain(call, subject, arguments).await,

            "insert" | "update" | "delete" => write::batch(call, name, arguments).await,
            "findAndModify" | "findandmodify" => write::find_and_modify(call, arguments).await,
            "bulkWrite" => bulk::bulk_write(call, arguments).await,

            "create" => collections::create(call, arguments).await,
            "collMod" => collections::modify(call, arguments).await,
            "renameCollection" => collections::rename(call, arguments).await,
            "drop" => plain(call, arguments, Operation::DropCollection).await,
            "dropDatabase" => plain(call, arguments, Operation::DropDatabase).await,
            "createIndexes" => indexes::create(call, arguments).await,
            "dropIndexes" => indexes::drop(call, arguments).await,
            "listIndexes" => indexes::list(call, arguments).await,
            "listCollections" => listings::collections(call, arguments).await,
            "listDatabases" => listings::databases(call, arguments).await,
            "collStats" => listings::collection_stats(call, arguments).await,
            "dbStats" | "dbstats" => listings::database_stats(call, arguments).await,

            "endSessions" | "killSessions" => end_sessions(call, name, subject).await,
            "commitTransaction" | "abortTransaction" => {
                Err(Error::server(72, format!("`{name}` must be run within a transaction")))
            }
            "ping" | "refreshSessions" => Ok(RawDocumentBuf::new()),
            "buildInfo" | "buildinfo" => Ok(status::build_info()),
            "connectionStatus" => Ok(status::connection_status()),
            "getParameter" => status::parameters(subject, arguments),
            "hostInfo" => Ok(status::host_info(call)),
            "serverStatus" => Ok(status::server_status(call)),
            _ => Err(Error::server(59, format!("no such command: '{name}'"))),
        }
    }
}

/// Runs a command's one operation, whose reply says nothing.
async fn plain(
    call: Call<'_>,
    arguments: Arguments<'_>,
    operation: Operation,
) -> Result<RawDocumentBuf> {
    arguments.finish()?;
    call.run(&operation).await.map(|_| RawDocumentBuf::new())
}

async fn end_sessions(call: Call<'_>, name: &str, ids: RawBsonRef<'_>) -> Result<RawDocumentBuf> {
    let ids =
        ids.as_array().ok_or_else(|| Error::server(14, format!("`{name}` takes an array")))?;
    if ids.is_empty() && name == "killSessions" {
        return Err(Error::unsupported("killing every session"));
    }
    let ids = Vec::from_iter(ids.into_iter().flatten().filter_map(RawBsonRef::as_document));
    call.service.cursors.kill_those_of(&ids);
    for id in ids {
        call.service.sessions.interrupt(id, call.database).await;
        if name == "endSessions" {
            call.service.sessions.forget(id);
        }
    }
    Ok(RawDocumentBuf::new())
}

//! What all the connections of a server share, and the way from a message to its reply.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use atomdoc_core::{Error, Options, ReadConcern, Result, backend::Backend};
use bson::{RawBsonRef, RawDocument, RawDocumentBuf, raw::cstr};

use crate::{
    arguments::{Arguments, number},
    call::Call,
    commands::Command,
    cursors::Cursors,
    failure,
    message::Message,
    peer::{Peer, Peers},
    sessions::{Sessions, Turn},
};

pub struct Service {
    pub backend: Arc<dyn Backend>,
    pub address: SocketAddr,
    pub peers: Peers,
    pub sessions: Sessions,
    pub cursors: Cursors,
}

impl Service {
    pub fn new(backend: Arc<dyn Backend>, address: SocketAddr) -> Self {
        let (peers, sessions, cursors) = Default::default();
        Self { backend, address, peers, sessions, cursors }
    }

    pub async fn answer(&self, message: &Message<'_>, peer: &Arc<Peer>) -> RawDocumentBuf {
        self.try_answer(message, peer).await.unwrap_or_else(|error| failure::reply(&error, "", ""))
    }

    async fn try_answer(&self, message: &Message<'_>, peer: &Arc<Peer>) -> Result<RawDocumentBuf> {
        if let Some(refusal) = &message.refusal {
            return Err(refusal.clone());
        }
        let mut command = Command::parse(message.body, message.sequences.clone())?;
        let (name, arguments) = (command.name, &mut command.arguments);
        let database =
            message.database().ok_or_else(|| Error::server(40571, "`$db` is missing"))?;
        let database = self.database(database)?;
        let (session, turn) = (arguments.get("lsid")?, Turn::parse(arguments)?);
        let (options, unmet) = (options(arguments)?, unmet_concern(arguments)?);
        let call = Call {
            service: self,
            peer,
            database: &*database,
            collection: command.subject.as_str().unwrap_or_default(),
            options: &options,
            session,
            transaction: None,
        };
        let outcome = match turn {
            Some(turn) => self.sessions.run(call, turn, command).await,
            None => command.run(call).await,
        };
        let mut reply = match outcome {
            Ok(reply) => reply,
            Err(error) => return Ok(failure::reply(&error, name, &call.namespace())),
        };
        if let Some(unmet) = unmet {
            let mut error = RawDocumentBuf::new();
            failure::append(&mut error, &unmet, "");
            reply.append(cstr!("writeConcernError"), error);
        }
        reply.append(cstr!("ok"), 1.0);
        Ok(reply)
    }

    pub fn database(&self, name: &str) -> Result<Arc<dyn Backend>> {
        let is_valid =
            (1..64).contains(&name.len()) && !name.contains(['/', '\\', '.', ' ', '"', '$', '\0']);
        match name == self.backend.name() {
            true => Ok(self.backend.clone()),
            false if is_valid => self.backend.sibling(name),
            false => Err(Error::server(73, "the name of the database is not valid")),
        }
    }

    /// The database and the collection that `database.collection` names.
    pub fn locate<'a>(&self, namespace: &'a str) -> Result<(Arc<dyn Backend>, &'a str)> {
        let (database, collection) = namespace.split_once('.').unwrap_or((namespace, ""));
        Ok((self.database(database)?, collection))
    }

    /// Ends what belongs to clients that have gone, and what has been idle for too long.
    pub async fn tidy(self: Arc<Self>) {
        self.cursors.tidy();
        self.sessions.tidy(&*self.backend).await;
    }
}

/// With one member, every read concern is met by reading what is committed.
fn options(arguments: &mut Arguments<'_>) -> Result<Options> {
    let timeout = arguments.count("maxTimeMS")?.filter(|it| *it > 0).map(Duration::from_millis);
    let mut options = Options { timeout, ..Options::default() };
    if let Some(concern) = arguments.get("readConcern")? {
        let mut concern = Arguments::of(concern)?;
        options.read_concern = match concern.get("level")? {
            Some("snapshot") => Some(ReadConcern::Snapshot),
            None | Some("local" | "available" | "majority" | "linearizable") => None,
            Some(_) => return Err(Error::server(2, "the level of the read concern is unknown")),
        };
        concern.ignore(&["afterClusterTime"]);
        concern.finish()?;
    }
    Ok(options)
}

/// Why one member cannot meet the write concern. The write is applied all the same.
fn unmet_concern(arguments: &mut Arguments<'_>) -> Result<Option<Error>> {
    let concern = arguments.get::<&RawDocument>("writeConcern")?;
    Ok(match concern.and_then(|concern| concern.get("w").ok().flatten()) {
        None | Some(RawBsonRef::String("majority")) => None,
        Some(members) => match number(members) {
            Some(..=1.0) => None,
            Some(_) => Some(Error::server(100, "the replica set has only one member")),
            None => Some(Error::server(79, "the replica set has no write concern of that name")),
        },
    })
}

//! Where and how one request runs, and the sending of a raw command.

use std::{borrow::Cow, sync::Arc};

use atomdoc_core::{
    Error, ErrorKind, Options, ReadConcern, ReadPreference, Result, WriteConcern,
    backend::{MAX_COMMAND_BYTES, MAX_COMMAND_DEPTH, Request, check_bson},
};
use bson::{RawDocument, RawDocumentBuf, raw::cstr};
use mongodb::{
    Collection, Database,
    error::{ErrorKind as DriverKind, WriteFailure},
    options::{self as driver, Acknowledgment, CollectionOptions, SelectionCriteria},
};

use crate::{
    MongoDb,
    attempts::Sent,
    boxed,
    client::Client,
    errors::{Effect, malformed_reply, too_large},
    transaction::{Lease, Session},
};

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub backend: &'a MongoDb,
    pub collection: &'a str,
    pub options: &'a Options,
    pub session: Option<&'a Arc<Session>>,
    /// The driver client to send with, if it is not the one of ordinary calls.
    pub driver: Option<&'a mongodb::Client>,
}

/// A [`Call`] that can move to another task.
pub struct OwnedCall {
    backend: MongoDb,
    collection: String,
    options: Options,
    session: Option<Arc<Session>>,
}

impl OwnedCall {
    pub fn borrow(&self) -> Call<'_> {
        let Self { backend, collection, options, session } = self;
        Call { session: session.as_ref(), ..Call::plain(backend, collection, options) }
    }
}

impl<'a> Call<'a> {
    pub fn new(backend: &'a MongoDb, request: &Request<'a>) -> Result<Self> {
        let session = request.transaction.map(|transaction| {
            Session::of(transaction, backend.client()).ok_or_else(|| {
                Error::new(ErrorKind::Transaction, "the transaction belongs to another client")
            })
        });
        let call = Self::plain(backend, request.collection, request.options);
        Ok(Self { session: session.transpose()?, ..call })
    }

    /// A call in no transaction.
    pub fn plain(backend: &'a MongoDb, collection: &'a str, options: &'a Options) -> Self {
        Self { backend, collection, options, session: None, driver: None }
    }

    /// The same call, for a command that the server does not run inside transactions.
    pub fn outside(self) -> Self {
        Self { session: None, ..self }
    }

    pub fn to_owned(self) -> OwnedCall {
        let (backend, collection) = (self.backend.clone(), self.collection.to_owned());
        OwnedCall { backend, collection, options: *self.options, session: self.session.cloned() }
    }

    /// The driver's handle with the application's settings.
    pub fn database(self) -> &'a Database {
        self.backend.database()
    }

    /// The database of this name, on the connections that the call uses.
    pub fn target(self, name: &str) -> Cow<'a, Database> {
        match self.session.map(|session| &session.driver).or(self.driver) {
            None if name == self.database().name() => Cow::Borrowed(self.database()),
            None => Cow::Owned(self.client().driver().database(name)),
            Some(driver) => Cow::Owned(driver.database(name)),
        }
    }

    pub fn namespace(self) -> String {
        format!("{}.{}", self.database().name(), self.collection)
    }

    pub fn client(self) -> &'a Arc<Client> {
        self.backend.client()
    }

    /// The driver's handle of the collection, with this call's write concern.
    pub fn writable_collection(self) -> Result<Collection<RawDocumentBuf>> {
        let options = CollectionOptions::builder().write_concern(self.write_concern()?).build();
        Ok(self.target(self.database().name()).collection_with_options(self.collection, options))
    }

    pub fn write_concern(self) -> Result<driver::WriteConcern> {
        let mut concern = self.database().write_concern().cloned().unwrap_or_default();
        match self.options.write_concern {
            None => _ = concern.w.get_or_insert(Acknowledgment::Majority),
            Some(WriteConcern::Nodes(nodes)) => concern.w = Some(nodes.into()),
            Some(WriteConcern::Journaled) => {
                (concern.w, concern.journal) = (Some(1.into()), Some(true))
            }
            Some(_) => concern.w = Some(Acknowledgment::Majority),
        }
        if concern.w == Some(Acknowledgment::Nodes(0)) {
            let message = "a write concern of 0 is refused, because it would hide every error";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        Ok(concern)
    }

    /// The read concern of the call, or else of the URL.
    pub fn read_concern(self) -> Option<driver::ReadConcern> {
        Some(match self.options.read_concern {
            None => return self.database().read_concern().cloned(),
            Some(ReadConcern::Local) => driver::ReadConcern::local(),
            Some(ReadConcern::Linearizable) => driver::ReadConcern::linearizable(),
            Some(ReadConcern::Snapshot) => driver::ReadConcern::snapshot(),
            Some(_) => driver::ReadConcern::majority(),
        })
    }

    /// Which member serves a read. A transaction has its own choice.
    pub fn reader(self) -> Option<SelectionCriteria> {
        use driver::ReadPreference as Member;
        if self.session.is_some() {
            return None;
        }
        let member = match self.options.read_preference {
            None => return self.database().selection_criteria().cloned(),
            Some(ReadPreference::PrimaryPreferred) => Member::PrimaryPreferred { options: None },
            Some(ReadPreference::Secondary) => Member::Secondary { options: None },
            Some(ReadPreference::SecondaryPreferred) => {
                Member::SecondaryPreferred { options: None }
            }
            Some(ReadPreference::Nearest) => Member::Nearest { options: None },
            Some(_) => Member::Primary,
        };
        Some(member.into())
    }

    /// The timeout as the server takes it: at least 1 ms, since 0 means none, and within 32 bits.
    pub fn max_time(self) -> Option<std::time::Duration> {
        let millis = self.options.timeout?.as_nanos().div_ceil(1_000_000).max(1);
        let millis = i32::try_from(millis).ok()?;
        Some(std::time::Duration::from_millis(millis.unsigned_abs().into()))
    }

    /// Adds the timeout to a command, and refuses one that the server could not read.
    pub fn seal(self, mut command: RawDocumentBuf) -> Result<RawDocumentBuf> {
        if let Some(time) = self.max_time() {
            command.append(cstr!("maxTimeMS"), time.as_millis() as i64);
        }
        if command.as_bytes().len() > MAX_COMMAND_BYTES {
            return Err(too_large("the command"));
        }
        check_bson(&command, MAX_COMMAND_DEPTH)?;
        Ok(command)
    }

    pub fn with_read_concern(self, mut command: RawDocumentBuf) -> Result<RawDocumentBuf> {
        if let (None, Some(concern)) = (self.session, self.read_concern()) {
            let concern = bson::serialize_to_raw_document_buf(&concern).map_err(malformed_reply)?;
            command.append(cstr!("readConcern"), concern);
        }
        Ok(command)
    }

    pub fn with_write_concern(self, mut command: RawDocumentBuf) -> Result<RawDocumentBuf> {
        if self.session.is_none() {
            let concern = bson::serialize_to_raw_document_buf(&self.write_concern()?);
            command.append(cstr!("writeConcern"), concern.map_err(malformed_reply)?);
        }
        Ok(command)
    }

    /// The transaction's session, once its previous command has ended.
    pub async fn lease(self) -> Result<Option<Lease<'a>>> {
        match self.session {
            Some(session) => session.lease().await.map(Some),
            None => Ok(None),
        }
    }

    /// Sends a sealed command to the database of this name, once.
    pub async fn send(
        self,
        database: &str,
        command: RawDocumentBuf,
        member: Option<SelectionCriteria>,
    ) -> Result<mongodb::error::Result<RawDocumentBuf>> {
        let (database, mut lease) = (self.target(database), self.lease().await?);
        let mut action = database.run_raw_command(command);
        if let Some(member) = member {
            action = action.selection_criteria(member);
        }
        if let Some(lease) = &mut lease {
            action = action.session(&mut *lease.driver);
        }
        let reply = boxed::reply(action).await;
        lease.into_iter().for_each(Lease::settle);
        Ok(reply)
    }

    /// Runs a command that writes. Its reply may still list writes that were refused.
    pub async fn write(self, command: RawDocumentBuf) -> Result<RawDocumentBuf> {
        self.write_to(self.database().name(), command).await
    }

    pub async fn write_to(self, database: &str, command: RawDocumentBuf) -> Result<RawDocumentBuf> {
        let command = self.seal(self.with_write_concern(command)?)?;
        let reply = self.send(database, command, None).await?;
        let reply = reply.map_err(|error| self.failed(error, Effect::Write(Sent::Once)))?;
        self.check_write_concern(&reply)?;
        Ok(reply)
    }

    /// The driver passes a raw command's write concern error on as a success.
    pub fn check_write_concern(self, reply: &RawDocument) -> Result<()> {
        let Ok(failure) = reply.get_document("writeConcernError") else { return Ok(()) };
        let failure = bson::deserialize_from_slice(failure.as_bytes()).map_err(malformed_reply)?;
        let failure = DriverKind::Write(WriteFailure::WriteConcernError(failure));
        Err(self.failed(failure.into(), Effect::Write(Sent::Once)))
    }
}

//! What kind of server answers.

use atomdoc_core::Result;
use bson::rawdoc;
use mongodb::options::ReadPreference;

use crate::{boxed, call::Call, errors::Effect};

#[derive(Clone, Copy)]
pub struct Deployment {
    wire_version: i32,
    pub is_sharded: bool,
    is_replicated: bool,
}

impl Deployment {
    /// MongoDB 7.0 or later.
    pub fn is_supported(self) -> bool {
        self.wire_version >= 21
    }

    /// Such a deployment also has retryable writes.
    pub fn has_transactions(self) -> bool {
        self.is_sharded || self.is_replicated
    }

    /// A router of MongoDB 7.0, which cannot look on every shard for the one document to write.
    pub fn needs_shard_key(self) -> bool {
        self.is_sharded && self.wire_version < 22
    }

    /// MongoDB 7.0.
    pub fn null_matches_undefined(self) -> bool {
        self.wire_version < 25
    }

    /// MongoDB 8.0 or later.
    pub fn has_bulk_write(self) -> bool {
        self.wire_version >= 25
    }
}

impl Call<'_> {
    /// Asks a server, the first time.
    pub async fn deployment(self) -> Result<Deployment> {
        let known = *self.client().deployment.lock();
        match known {
            Some(deployment) => Ok(deployment),
            None => self.ask_deployment().await,
        }
    }

    pub async fn ask_deployment(self) -> Result<Deployment> {
        let any = ReadPreference::PrimaryPreferred { options: None };
        let hello = self.backend.database().run_raw_command(rawdoc! { "hello": 1 });
        let hello = boxed::reply(hello.selection_criteria(any.into())).await;
        let hello = hello.map_err(|error| self.outside().failed(error, Effect::Read))?;
        // A member of a set that is not yet initiated has no name for it.
        let is_member = matches!(hello.get_bool("isreplicaset"), Ok(true));
        let deployment = Deployment {
            wire_version: hello.get_i32("maxWireVersion").unwrap_or(0),
            is_sharded: hello.get_str("msg").is_ok_and(|message| message == "isdbgrid"),
            is_replicated: is_member || hello.get_str("setName").is_ok(),
        };
        *self.client().deployment.lock() = Some(deployment);
        Ok(deployment)
    }
}

//! What all the connections of a server share, and the way from a message to its reply.

use std::{net::SocketAddr, sync::Arc};

use atomdoc_core::backend::Backend;
use bson::{RawDocumentBuf, rawdoc};

use crate::{
    message::Message,
    peer::{Peer, Peers},
};

pub struct Service {
    pub backend: Arc<dyn Backend>,
    pub address: SocketAddr,
    pub peers: Peers,
}

impl Service {
    pub fn new(backend: Arc<dyn Backend>, address: SocketAddr) -> Self {
        Self { backend, address, peers: Peers::default() }
    }

    pub async fn answer(&self, _: &Message<'_>, _: &Arc<Peer>) -> RawDocumentBuf {
        rawdoc! { "ok": 0.0, "code": 59, "errmsg": "no such command" }
    }

    pub async fn tidy(self: Arc<Self>) {}
}

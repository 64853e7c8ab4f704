//! One connection: a message, its reply, and then the next.

use std::{pin::pin, sync::Arc};

use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

use crate::{
    message::{self, Message},
    peer::Peer,
    service::Service,
};

pub async fn run(stream: TcpStream, service: Arc<Service>) {
    /// Also after a panic.
    struct Closing(Arc<Peer>);

    impl Drop for Closing {
        fn drop(&mut self) {
            self.0.close();
        }
    }

    _ = stream.set_nodelay(true);
    let (mut stream, Closing(peer)) = (BufReader::new(stream), &Closing(service.peers.admit()));
    while exchange(&mut stream, &service, peer).await.is_some() {}
}

/// Gives `None` once the connection is of no more use.
async fn exchange(
    stream: &mut BufReader<TcpStream>,
    service: &Service,
    peer: &Arc<Peer>,
) -> Option<()> {
    let bytes = message::read(stream).await?;
    let message = Message::parse(&bytes)?;
    let mut answer = pin!(service.answer(&message, peer));
    let reply = tokio::select! {
        biased;
        reply = &mut answer => reply,
        // A command outlives its connection, as on MongoDB. It may be waiting for a transaction
        // or a cursor of the same client, and those end only once the client is known to be gone.
        true = async { !stream.fill_buf().await.is_ok_and(|next| !next.is_empty()) } => {
            peer.close();
            answer.await
        }
    };
    match message.frame(&reply) {
        Some(frame) => stream.write_all(&frame).await.ok(),
        None => Some(()),
    }
}

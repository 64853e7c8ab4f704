//! One connection: a message, its reply, and then the next.

use std::{pin::pin, sync::Arc};

use futures_util::FutureExt;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

use crate::{
    message::{self, Message},
    peer::Peer,
    service::Service,
};

/// Enough for a command of three operations that wait for nothing.
const QUICK_POLLS: usize = 4;

pub async fn run(stream: TcpStream, service: Arc<Service>) {
    /// Marks the peer as closed, even after a panic.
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
    // The engine yields once in each operation. The first polls use no waker, because the task's
    // own would wake another thread for nothing.
    let reply = match (0..QUICK_POLLS).find_map(|_| answer.as_mut().now_or_never()) {
        Some(reply) => reply,
        None => tokio::select! {
            biased;
            reply = &mut answer => reply,
            // A command outlives its connection, as on MongoDB. It may be waiting for a transaction
            // or a cursor of the same client, which end only once the client is known to be gone.
            true = has_closed(stream) => {
                peer.close();
                answer.await
            }
        },
    };
    match message.frame(reply) {
        Some(frame) => stream.write_all(&frame).await.ok(),
        None => Some(()),
    }
}

/// Waits for the next message or for the end.
async fn has_closed(stream: &mut BufReader<TcpStream>) -> bool {
    !stream.fill_buf().await.is_ok_and(|next| !next.is_empty())
}

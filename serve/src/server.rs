//! The listener, and the threads that it runs on.

use std::{
    fmt, io,
    net::{Ipv4Addr, SocketAddr},
    sync::{
        Arc,
        mpsc::{self, RecvTimeoutError},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use atomdoc_core::{Database, Error, ErrorKind, Result, backend::Backend};
use atomdoc_memory::Memory;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::{net::TcpListener, runtime};

use crate::{connection, service::Service};

/// How often abandoned cursors and sessions are cleaned up.
const TICK: Duration = Duration::from_millis(100);

/// A query keeps its thread until it is done, so there are several even on one core.
const THREADS: usize = 4;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

/// Gives a [`Database`] the method `serve`.
pub trait Serve {
    /// Opens a memory or file database to MongoDB's own drivers and tools. Awaiting gives the
    /// [`Server`].
    ///
    /// There is no authentication, so it listens on loopback only.
    fn serve(&self) -> Serving;
}

impl Serve for Database {
    fn serve(&self) -> Serving {
        Serving { backend: self.backend().clone(), port: 0 }
    }
}

/// A call of [`Serve::serve`].
#[must_use = "a call does nothing until it is awaited"]
pub struct Serving {
    backend: Arc<dyn Backend>,
    port: u16,
}

impl Serving {
    /// Listens on this port. By default, and for 0, the system picks a free one.
    pub fn port(self, port: u16) -> Self {
        Self { port, ..self }
    }

    /// Does what awaiting does, for code that is not async. It needs no runtime.
    pub fn start(self) -> Result<Server> {
        let refuse = |message| Err(Error::new(ErrorKind::InvalidInput, message));
        if !self.backend.native().is::<Memory>() {
            return refuse("only a memory or file database can be served");
        } else if self.backend.environment().liberties().is_some() {
            return refuse("an explored run cannot be served, because no seed could replay it");
        }
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, self.port));
        Server::listen(self.backend, address).map_err(|error| {
            let message = format!("cannot listen on {address}: {error}");
            Error::new(ErrorKind::Connection, message).with_source(error)
        })
    }
}

impl IntoFuture for Serving {
    type Output = Result<Server>;
    type IntoFuture = std::future::Ready<Result<Server>>;

    fn into_future(self) -> Self::IntoFuture {
        std::future::ready(self.start())
    }
}

/// A database that is being served. Dropping it closes the port and every connection, and rolls
/// back the transactions of its clients.
///
/// It has threads of its own, so a test may block on a program that connects to it.
#[must_use = "a server stops when it is dropped"]
pub struct Server {
    address: SocketAddr,
    url: String,
    stop: mpsc::Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl Server {
    /// Where to connect, such as `mongodb://127.0.0.1:41234/memory?directConnection=true`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The loopback address and the port.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    fn listen(backend: Arc<dyn Backend>, address: SocketAddr) -> io::Result<Self> {
        let listener = std::net::TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let name = utf8_percent_encode(backend.name(), ESCAPED);
        let url = format!("mongodb://{address}/{name}?directConnection=true");
        let service = Arc::new(Service::new(backend, address));
        let ((stop, stopped), (report, started)) = (mpsc::channel(), mpsc::channel());
        // A runtime cannot be dropped inside the caller's, so it is made where it will end.
        let thread = thread::Builder::new().name("atomdoc-serve".into()).spawn(move || {
            let runtime = match run(listener, service.clone()) {
                Ok(runtime) => runtime,
                Err(error) => return drop(report.send(Err(error))),
            };
            _ = report.send(Ok(()));
            // The tick also wakes an idle thread to look at the sockets while another is busy.
            while stopped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                runtime.spawn(service.clone().tidy());
            }
        })?;
        started.recv().map_err(io::Error::other)??;
        Ok(Self { address, url, stop, thread: Some(thread) })
    }
}

fn run(listener: std::net::TcpListener, service: Arc<Service>) -> io::Result<runtime::Runtime> {
    let mut builder = runtime::Builder::new_multi_thread();
    let runtime =
        builder.worker_threads(THREADS).thread_name("atomdoc-serve").enable_all().build()?;
    let _within = runtime.enter();
    let listener = TcpListener::from_std(listener)?;
    runtime.spawn(async move {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => _ = tokio::spawn(connection::run(stream, service.clone())),
                // Most likely no file descriptor is free, until a connection closes.
                Err(_) => tokio::time::sleep(TICK).await,
            }
        }
    });
    Ok(runtime)
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.stop.send(());
        _ = self.thread.take().map(JoinHandle::join);
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Server").field(&self.url).finish()
    }
}

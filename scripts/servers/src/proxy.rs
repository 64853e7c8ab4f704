//! A way to one server on which a request or its reply can be lost or late.

use std::{
    io::{self, Read, Write},
    net::{Ipv4Addr, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

enum Loss {
    /// The request never arrives, and the connection stays open.
    Request,
    /// The server runs the request. Then the function runs, and the connection closes.
    Reply(Box<dyn FnOnce() + Send>),
}

/// Each loss, with the word that marks the request it is for.
type Losses = Arc<Mutex<Vec<(&'static str, Loss)>>>;

/// Passes messages to a server on loopback, until the process ends.
pub struct Proxy {
    address: String,
    losses: Losses,
}

impl Proxy {
    /// Starts in front of the server at this host and port.
    pub fn to(server: String) -> Self {
        Self::delaying(server, Duration::ZERO)
    }

    /// As [`to`](Self::to), and each request arrives this much later.
    pub fn delaying(server: String, delay: Duration) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a free port");
        let address = listener.local_addr().expect("a bound port").to_string();
        let losses = Losses::default();
        let planned = losses.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (server, planned) = (server.clone(), planned.clone());
                thread::spawn(move || relay(client, &server, &planned, delay));
            }
        });
        Self { address, losses }
    }

    /// The URL of a database. Its monitors poll, so that each message has one reply.
    pub fn url(&self, database: &str) -> String {
        format!(
            "mongodb://{}/{database}?directConnection=true&serverMonitoringMode=poll",
            self.address
        )
    }

    /// Loses the next request that holds this word.
    pub fn lose_request(&self, word: &'static str) {
        self.losses.lock().expect("no relay panics").push((word, Loss::Request));
    }

    /// Loses the reply to the next request that holds this word, and calls `then` before the
    /// client notices.
    pub fn lose_reply(&self, word: &'static str, then: impl FnOnce() + Send + 'static) {
        self.losses.lock().expect("no relay panics").push((word, Loss::Reply(Box::new(then))));
    }

    /// Whether every planned loss has happened.
    pub fn has_lost_all(&self) -> bool {
        self.losses.lock().expect("no relay panics").is_empty()
    }
}

fn relay(mut client: TcpStream, server: &str, losses: &Losses, delay: Duration) -> io::Result<()> {
    let mut server = TcpStream::connect(server)?;
    [&client, &server].into_iter().try_for_each(|stream| stream.set_nodelay(true))?;
    loop {
        let request = message(&mut client)?;
        let holds = |word: &str| request.windows(word.len()).any(|it| it == word.as_bytes());
        let loss = losses.lock().expect("no relay panics").extract_if(.., |it| holds(it.0)).next();
        if let Some((_, Loss::Request)) = loss {
            continue;
        }
        thread::sleep(delay);
        server.write_all(&request)?;
        let reply = message(&mut server)?;
        if let Some((_, Loss::Reply(then))) = loss {
            then();
            return Ok(());
        }
        client.write_all(&reply)?;
    }
}

/// A message starts with its whole length.
fn message(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut message = length.to_vec();
    stream
        .take(u64::from(u32::from_le_bytes(length)).saturating_sub(4))
        .read_to_end(&mut message)?;
    Ok(message)
}

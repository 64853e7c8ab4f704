use std::{
    io::{Read, Write},
    net::TcpStream,
    time::Duration,
};

use atomdoc::{
    bson::{Document, doc},
    mongodb::driver::{
        self, Client,
        error::{Error, ErrorKind, WriteFailure},
    },
    prelude::*,
    serve::Server,
};

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Ends a test that would otherwise hang.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// A new server, and the driver's handle on its database.
pub async fn served() -> Result<(Server, driver::Database)> {
    let server = atomdoc::connect("memory://").await?.serve().await?;
    let db = Client::with_uri_str(server.url()).await?.default_database().unwrap();
    Ok((server, db))
}

#[track_caller]
pub fn refusal<T>(result: std::result::Result<T, Error>) -> (i32, String) {
    match *result.err().expect("the call succeeded").kind {
        ErrorKind::Command(error) => (error.code, error.message),
        ErrorKind::Write(WriteFailure::WriteError(error)) => (error.code, error.message),
        ErrorKind::Write(WriteFailure::WriteConcernError(error)) => (error.code, error.message),
        other => panic!("the server did not refuse: {other}"),
    }
}

/// A connection without a driver.
pub struct Socket(pub TcpStream);

impl Socket {
    pub fn to(server: &Server) -> Self {
        let stream = TcpStream::connect(server.address()).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(stream)
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.0.write_all(bytes).unwrap();
    }

    /// The opcode of the next reply, and its document.
    pub fn read(&mut self) -> (u32, Document) {
        let mut header = [[0; 4]; 4];
        self.0.read_exact(header.as_flattened_mut()).unwrap();
        let [length, _, answers, opcode] = header.map(u32::from_le_bytes);
        assert_eq!(answers, REQUEST);
        let mut rest = vec![0; length as usize - 16];
        self.0.read_exact(&mut rest).unwrap();
        (opcode, Document::from_reader(&rest[if opcode == 1 { 20 } else { 5 }..]).unwrap())
    }

    pub fn send(&mut self, command: Document) {
        self.write(&message(2013, 0, &body(command)));
    }

    pub fn run(&mut self, command: Document) -> Document {
        self.send(command);
        self.read().1
    }

    pub fn open_cursors(&mut self) -> i64 {
        let status = self.run(doc! { "serverStatus": 1 });
        let open = ["metrics", "cursor", "open"]
            .iter()
            .fold(&status, |it, name| it.get_document(name).unwrap());
        open.get_i64("total").unwrap()
    }
}

const REQUEST: u32 = 7;

pub fn message(opcode: u32, flags: u32, rest: &[u8]) -> Vec<u8> {
    [&[rest.len() as u32 + 20, REQUEST, 0, opcode, flags].map(u32::to_le_bytes).concat(), rest]
        .concat()
}

/// The section that has the command.
pub fn body(mut command: Document) -> Vec<u8> {
    command.insert("$db", "memory");
    [vec![0], command.to_vec().unwrap()].concat()
}

pub fn cursor_id(reply: &Document) -> i64 {
    reply.get_document("cursor").unwrap().get_i64("id").unwrap()
}

/// Makes the command the first of a transaction, or a later one.
pub fn in_transaction(mut command: Document, session: i32, starts: bool) -> Document {
    command.extend(doc! { "lsid": { "id": session }, "txnNumber": 1_i64, "autocommit": false });
    command.extend(starts.then(|| ("startTransaction".to_owned(), true.into())));
    command
}

//! One server process.

use std::{
    fs,
    io::{self, Read, Write},
    net::{Ipv4Addr, TcpListener, TcpStream},
    path::Path,
    process::{Child, Command, Stdio},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use bson::Document;
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(120);

pub struct Node {
    process: Child,
    port: u16,
    folder: Arc<TempDir>,
}

impl Node {
    pub fn mongod(mongod: &Path, arguments: &[&str]) -> Self {
        Self::mongod_in(new_folder(), mongod, arguments)
    }

    /// Ends a `mongod`, and starts another on its data.
    pub fn restart(self, mongod: &Path, arguments: &[&str]) -> Self {
        let folder = self.folder.clone();
        drop(self);
        Self::mongod_in(folder, mongod, arguments)
    }

    fn mongod_in(folder: Arc<TempDir>, mongod: &Path, arguments: &[&str]) -> Self {
        let storage = ["--dbpath", ".", "--wiredTigerCacheSizeGB", "0.5"];
        Self::start(mongod, &folder, &[&storage, arguments].concat())
    }

    pub fn mongos(mongod: &Path, config_servers: &str) -> Self {
        Self::start(
            &mongod.with_file_name("mongos"),
            &new_folder(),
            &["--configdb", config_servers],
        )
    }

    fn start(program: &Path, folder: &Arc<TempDir>, arguments: &[&str]) -> Self {
        let mut log = String::new();
        // Another process can take the port between our finding it and the server's binding it.
        for _ in 0..3 {
            let mut node = Self::spawn(program, folder.clone(), arguments)
                .unwrap_or_else(|error| panic!("cannot run {}: {error}", program.display()));
            let is_listening = wait_until("the server to listen", || {
                let has_exited = !matches!(node.process.try_wait(), Ok(None));
                log = fs::read_to_string(node.folder.path().join("log")).unwrap_or_default();
                (has_exited || log.contains("Waiting for connections")).then_some(!has_exited)
            });
            if is_listening {
                return node;
            }
        }
        panic!("{} did not start:\n{log}", program.display());
    }

    fn spawn(program: &Path, folder: Arc<TempDir>, arguments: &[&str]) -> io::Result<Self> {
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        let log = fs::File::create(folder.path().join("log"))?;
        let process = Command::new(program)
            .args(["--bind_ip", "127.0.0.1", "--port", &port.to_string(), "--nounixsocket"])
            .args(["--setParameter", "enableTestCommands=1"])
            .args(["--setParameter", "diagnosticDataCollectionEnabled=false"])
            .args(arguments)
            .current_dir(folder.path())
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()?;
        Ok(Self { process, port, folder })
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// Runs a command in `admin`.
    pub fn run(&self, mut command: Document) -> Document {
        command.insert("$db", "admin");
        let reply = self.exchange(&command).unwrap_or_else(|error| panic!("{command}: {error}"));
        assert!(matches!(reply.get_f64("ok"), Ok(1.0)), "{command} was answered with {reply}");
        reply
    }

    /// One `OP_MSG` each way. With the driver, tests that run only in memory would compile it too.
    fn exchange(&self, command: &Document) -> Result<Document, Box<dyn std::error::Error>> {
        const OP_MSG: u32 = 2013;
        // The length, two request ids, the operation and its flags, then the kind of section.
        const HEADER_BYTES: usize = 5 * 4 + 1;
        let body = command.to_vec()?;
        let header = [(HEADER_BYTES + body.len()) as u32, 1, 0, OP_MSG, 0].map(u32::to_le_bytes);
        let mut stream = TcpStream::connect(self.address())?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.write_all(&[header.as_flattened(), &[0], &body].concat())?;
        stream.read_exact(&mut [0; HEADER_BYTES])?;
        Ok(Document::from_reader(stream)?)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

fn new_folder() -> Arc<TempDir> {
    Arc::new(TempDir::with_prefix("atomdoc-server-").expect("a temporary folder can be made"))
}

pub fn wait_until<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(50));
    }
}

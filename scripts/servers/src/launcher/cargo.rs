//! One run of `cargo test`.

use std::{env, ffi::OsStr, process::Command};

pub const FAILOVER: &str = "clusters::own_server_failover_loses_no_acknowledged_write";

/// A word that asks for long tests, and their name. Without the word they are skipped.
const LONG: [(&str, &str); 2] = [("failover", FAILOVER), ("soak", "soak")];

/// Cargo without the variables that `cargo run` gave this program. Build scripts read them, so they
/// would make it rebuild dependencies.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    for (name, _) in env::vars_os() {
        let starts_with = |start| name.to_string_lossy().starts_with(start);
        if starts_with("CARGO_PKG_") || starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    cargo
}

pub struct Tests {
    cargo: Command,
    /// The arguments of the test binaries.
    harness: Vec<&'static str>,
}

impl Tests {
    /// The tests that need a server are marked as ignored, and run if there is a URI.
    pub fn on(uri: Option<&str>) -> Self {
        let mut cargo = cargo();
        cargo.args(["test", "--no-fail-fast"]).env_remove("ATOMDOC_TEST_URI");
        cargo.envs(uri.map(|uri| ("ATOMDOC_TEST_URI", uri)));
        Self { cargo, harness: Vec::from_iter(uri.map(|_| "--include-ignored")) }
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.cargo.env(name, value);
        self
    }

    pub fn skip(mut self, name: &'static str) -> Self {
        self.harness.extend(["--skip", name]);
        self
    }

    /// Takes the arguments of `cargo test`, and tells whether the tests passed.
    pub fn run(mut self, arguments: &[&str]) -> bool {
        for (word, name) in LONG {
            if !arguments.iter().any(|argument| argument.contains(word)) {
                self = self.skip(name);
            }
        }
        let names_scope = |argument: &&str| {
            ["-p", "--package", "--workspace"].iter().any(|start| argument.starts_with(start))
        };
        if !arguments.iter().any(names_scope) {
            self.cargo.arg("--workspace");
        }
        self.cargo.args(arguments).args((!arguments.contains(&"--")).then_some("--"));
        self.cargo.args(self.harness).status().expect("cargo runs").success()
    }
}

//! Copies the docs of the derive macros into a file, so that this crate can run their examples.
//!
//! If the derive crate ran them itself, Cargo would build atomdoc a second time: it builds the
//! dev-dependencies of a procedural macro apart from all others.

use std::{env, fs, io, path::Path};

const SOURCE: &str = "../../derive/src/lib.rs";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={SOURCE}");
    let source = fs::read_to_string(SOURCE)?;
    // Other lines become empty, so that the line numbers stay the same.
    let docs = Vec::from_iter(source.lines().map(|line| line.strip_prefix("/// ").unwrap_or("")));
    let folder = env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR");
    fs::write(Path::new(&folder).join("derives.md"), docs.join("\n"))
}

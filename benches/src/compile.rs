//! What the derive and its checks add to `cargo check`, beside what serde's two derives add.
//!
//! Three crates have the same 50 structs of 20 fields: bare, with serde, and with serde, atomdoc
//! and four queries for each struct. Each is checked from scratch, with its dependencies built.

use std::{fmt::Write, fs, path::Path, process::Command};

use crate::{
    Result,
    race::{Bench, race, row, timed},
};

const CRATES: [&str; 3] = ["bare", "with_serde", "with_atomdoc"];
const TYPES: [&str; 6] = ["String", "i64", "bool", "Option<String>", "Vec<String>", "f64"];

pub fn run(_: &Bench) -> Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("compile");
    fs::create_dir_all(folder.join("examples"))?;
    fs::copy(root.join("Cargo.lock"), folder.join("Cargo.lock"))?;
    let manifest = format!(
        "[workspace]\n[package]\nname = 'compile'\nedition = '2024'\n[dependencies]\n\
         atomdoc = {{ path = '{}', default-features = false }}\nserde = '1'\n",
        root.display()
    );
    fs::write(folder.join("Cargo.toml"), manifest)?;
    let write = |level: usize| {
        let file = folder.join(format!("examples/{}.rs", CRATES[level]));
        Result::Ok(fs::write(file, source(level)?)?)
    };
    (0..CRATES.len()).try_for_each(write)?;
    let times: [_; 3] = race(5, |level, _| {
        write(level)?;
        let mut check = Command::new(env!("CARGO"));
        check.args(["check", "--quiet", "--target-dir", "target", "--example", CRATES[level]]);
        check.env("CARGO_INCREMENTAL", "0").current_dir(&folder);
        timed(1, || check.status()?.success().then_some(()).ok_or("`cargo check` failed".into()))
    })?;
    let [bare, serde, atomdoc] = times.each_ref().map(|times| times.median());
    let seconds = |seconds: f64| format!("{seconds:.2} s");
    row("", &[&"atomdoc", &"serde", &"share"]);
    let share = format!("{:.2}x", (atomdoc - serde) / (serde - bare));
    row("added to `cargo check`", &[&seconds(atomdoc - serde), &seconds(serde - bare), &share]);
    Ok(())
}

fn source(level: usize) -> Result<String> {
    let from = |least, text: &'static str| if level >= least { text } else { "" };
    let mut code = "#![allow(unused)]\nuse atomdoc::prelude::*;\nfn main() {}\n".to_owned();
    for number in 0..50 {
        let mut item = String::new();
        item += from(1, "#[derive(Serialize, Deserialize)]\n");
        item += from(2, "#[derive(Document)]\n#[document(collection = \"Thing\")]\n");
        writeln!(item, "pub struct Thing {{")?;
        writeln!(item, "{} id: ObjectId,", from(1, "#[serde(rename = \"_id\")]"))?;
        writeln!(item, "{} key: String,", from(2, "#[document(unique)]"))?;
        writeln!(item, "{} hits: i64,", from(2, "#[document(inc)]"))?;
        for field in 0..17 {
            writeln!(item, "field{field}: {},", TYPES[field % TYPES.len()])?;
        }
        item += "}\n";
        item += from(2, QUERIES);
        code += &item.replace("Thing", &format!("Thing{number}"));
    }
    Ok(code)
}

const QUERIES: &str = "
impl Thing {
    pub async fn queries(things: &Repository<Thing>, new: &Thing) -> atomdoc::Result<()> {
        things.insert_one(new).await?;
        things.get(Thing::by_key(\"a\")).await?;
        things.find(Thing::HITS.gte(10) & Thing::FIELD2.eq(true)).sort(Thing::HITS.desc()).await?;
        let update = Thing::update().set(Thing::FIELD0, \"b\").inc(Thing::HITS, 1);
        things.update_one(Thing::by_key(\"a\"), update).await?;
        Ok(())
    }
}
";

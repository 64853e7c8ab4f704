//! `atomdoc serve`.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
};

use atomdoc::bson::{doc, oid::ObjectId};

use crate::support::*;

fn serve(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_atomdoc"));
    command.arg("serve").args(arguments);
    command
}

/// It is killed when it is dropped.
struct Running(Child, String);

impl Running {
    fn on(url: &str) -> Result<Self> {
        let mut running = Self(serve(&[url]).stdout(Stdio::piped()).spawn()?, String::new());
        BufReader::new(running.0.stdout.take().unwrap()).read_line(&mut running.1)?;
        Ok(running)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = (self.0.kill(), self.0.wait());
    }
}

#[tokio::test]
async fn a_served_file_outlasts_the_process() -> Result {
    let path = format!("{}/{}.db", env!("CARGO_TARGET_TMPDIR"), ObjectId::new());
    let url = format!("file://{path}");
    let first = Running::on(&url)?;
    let db = atomdoc::connect(&first.1).await?;
    db.raw("old").insert_one(doc! { "_id": 1 }).await?;
    let rename = doc! { "renameCollection": "memory.old", "to": "memory.new" };
    atomdoc::Driver::driver(&db).unwrap().run_command(rename).await?;
    db.close().await;
    let second = serve(&[&url]).output()?;
    assert!(!second.status.success() && String::from_utf8(second.stderr)?.contains("open already"));
    drop(first);

    let db = atomdoc::connect(&url).await?;
    assert_eq!((db.raw("old").count(doc! {}).await?, db.raw("new").count(doc! {}).await?), (0, 1));
    db.close().await;

    let pull = || {
        Command::new(env!("CARGO_BIN_EXE_atomdoc"))
            .args(["pull", &format!("{url}?sync=false")])
            .output()
    };
    assert!(String::from_utf8(pull()?.stdout)?.contains(r#"collection = "new""#));
    std::fs::remove_file(&path)?;
    assert!(!pull()?.status.success() && !std::fs::exists(path)?);
    Ok(())
}

#[cfg(unix)]
#[test]
fn an_interrupt_ends_it_cleanly() -> Result {
    let mut running = Running::on("memory://")?;
    assert!(running.1.starts_with("mongodb://127.0.0.1:"), "{}", running.1);
    Command::new("sh").args(["-c", &format!("kill -INT {}", running.0.id())]).status()?;
    assert!(running.0.wait()?.success());
    Ok(())
}

#[tokio::test]
async fn what_cannot_be_served_gets_a_message() -> Result {
    let (server, _) = served().await?;
    let port = server.address().port().to_string();
    for (arguments, reason) in [
        (&[server.url()][..], "a server already"),
        (&["dev.db"], "not a URL"),
        (&["memory://", "--port", &port], "cannot listen on 127.0.0.1"),
    ] {
        let output = serve(arguments).output()?;
        assert!(!output.status.success() && output.stdout.is_empty());
        assert!(String::from_utf8(output.stderr)?.contains(reason), "{reason}");
    }
    Ok(())
}

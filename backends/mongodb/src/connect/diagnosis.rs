//! Why the first contact failed. The driver mostly says only that it found no server.

use std::{io, time::Duration};

use atomdoc_core::{Error, ErrorKind};
use bson::Document;
use mongodb::{
    error::ErrorKind as DriverKind,
    event::{EventHandler, sdam::SdamEvent},
    options::{ClientOptions, Tls},
};
use tokio::{sync::mpsc, time::timeout};

const PATIENCE: Duration = Duration::from_secs(2);

pub async fn cause(error: &Error, options: &ClientOptions) -> Option<String> {
    match error.kind() {
        ErrorKind::Authentication => {
            let source = options.credential.as_ref()?.source.as_ref()?;
            let advice = if source == "admin" { "the database that defines it" } else { "`admin`" };
            Some(format!(
                "the user was looked up in the database `{source}`; if the password is right, set \
                 the URL's option `authSource` to {advice}"
            ))
        }
        ErrorKind::Connection => match timeout(PATIENCE, greet(options)).await.ok()?? {
            Ok(hello) => wrong_members(&hello, options),
            Err(failure) => Some(refusal(&failure, options)),
        },
        _ => None,
    }
}

/// The first answer of the URL's own hosts, when they are asked directly. If none answers, the
/// last failure.
async fn greet(options: &ClientOptions) -> Option<mongodb::error::Result<Document>> {
    let mut last = None;
    for host in &options.hosts {
        let (sender, mut heartbeats) = mpsc::unbounded_channel();
        let listener = EventHandler::callback(move |event| match event {
            SdamEvent::ServerHeartbeatSucceeded(beat) => _ = sender.send(Ok(beat.reply)),
            SdamEvent::ServerHeartbeatFailed(beat) => _ = sender.send(Err(beat.failure)),
            _ => {}
        });
        let mut direct = options.clone();
        (direct.hosts, direct.direct_connection) = (vec![host.clone()], Some(true));
        (direct.repl_set_name, direct.load_balanced, direct.min_pool_size) = (None, None, None);
        direct.sdam_event_handler = Some(listener);
        let _client = mongodb::Client::with_options(direct).ok()?;
        last = heartbeats.recv().await;
        if let Some(Ok(_)) = last {
            break;
        }
    }
    last
}

/// Why the driver did not use a server that answers.
fn wrong_members(hello: &Document, options: &ClientOptions) -> Option<String> {
    let actual = hello.get_str("setName").ok();
    Some(match (&options.repl_set_name, actual) {
        _ if matches!(hello.get_bool("isreplicaset"), Ok(true)) => {
            "the server's replica set has not been initiated; run `rs.initiate()`".to_owned()
        }
        (Some(wanted), Some(actual)) if wanted != actual => {
            format!("the URL names the replica set `{wanted}`, but the server is in `{actual}`")
        }
        (Some(wanted), None) => {
            format!("the URL names the replica set `{wanted}`, but the server is in none")
        }
        (_, Some(_)) => format!(
            "the server answers, but the members of its replica set, which it names as {}, cannot \
             be reached from here; to use this server alone, add `directConnection=true`",
            hello.get("hosts")?
        ),
        (None, None) => return None,
    })
}

fn refusal(failure: &mongodb::error::Error, options: &ClientOptions) -> String {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    let hung_up = matches!(&*failure.kind, DriverKind::Io(error)
        if matches!(error.kind(), BrokenPipe | ConnectionReset | UnexpectedEof));
    match (hung_up, matches!(options.tls, Some(Tls::Enabled(_)))) {
        (true, true) => "the server hung up during the TLS handshake, so it may not use TLS or \
                         may need a client certificate; check `tls` in the URL"
            .to_owned(),
        (true, false) => {
            "the server hung up, as one that requires TLS does; try `tls=true` in the URL"
                .to_owned()
        }
        (false, true) => format!("connecting with TLS failed with \"{}\"", failure.kind),
        (false, false) => format!("connecting failed with \"{}\"", failure.kind),
    }
}

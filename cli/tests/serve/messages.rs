//! What drivers seldom send, and what no driver should.

use std::io::{ErrorKind::ConnectionReset, Read};

use atomdoc::bson::{Bson, Document, doc};

use crate::support::*;

fn sequence(name: &str, documents: &[Document]) -> Vec<u8> {
    let documents = documents.iter().flat_map(|it| it.to_vec().unwrap());
    let rest = Vec::from_iter(name.bytes().chain([0]).chain(documents));
    [&[1][..], &(rest.len() as u32 + 4).to_le_bytes(), &rest].concat()
}

#[tokio::test]
async fn a_malformed_message_closes_only_its_own_connection() -> Result {
    let (server, _) = served().await?;
    let mut bystander = Socket::to(&server);
    let ping = body(doc! { "ping": 1 });
    let changed = |at: usize, byte| [&ping[..at], &[byte], &ping[at + 1..]].concat();
    for (what, bytes) in [
        ("too long, before any more is sent", 48_000_001_u32.to_le_bytes().into()),
        ("a negative length", vec![0xff; 4]),
        ("too short", 15_u32.to_le_bytes().into()),
        ("another protocol", b"POST / HTTP/1.1\r\n\r\n".into()),
        (
            "an unknown opcode, before the rest",
            [1000_u32, 1, 0, 2012].map(u32::to_le_bytes).concat(),
        ),
        ("an unknown flag", message(2013, 4, &ping)),
        ("a wrong checksum", message(2013, 1, &[&ping[..], &[0; 4]].concat())),
        ("no body", message(2013, 0, &sequence("documents", &[]))),
        ("two bodies", message(2013, 0, &ping.repeat(2))),
        ("an unknown section", message(2013, 0, &changed(0, 2))),
        ("a body past the end", message(2013, 0, &changed(1, 200))),
        ("an unknown type", message(2013, 0, &changed(5, 0x42))),
        (
            "a stray byte in a sequence",
            message(2013, 0, &[&ping[..], &[1, 7, 0, 0, 0, b'a', 0, 9]].concat()),
        ),
    ] {
        let mut socket = Socket::to(&server);
        socket.write(&bytes);
        let end = socket.0.read(&mut [0]).map_err(|error| error.kind());
        assert!(matches!(end, Ok(0) | Err(ConnectionReset)), "{what}: {end:?}");
        assert_eq!(bystander.run(doc! { "ping": 1 }), doc! { "ok": 1.0 }, "{what}");
    }
    Ok(())
}

#[tokio::test]
async fn a_command_past_a_limit_fails_and_its_connection_goes_on() -> Result {
    let (server, _) = served().await?;
    let mut socket = Socket::to(&server);
    let deep = (0..200).fold(doc! {}, |inner, _| doc! { "a": inner });
    let insert = body(doc! { "insert": "c" });
    for (code, sections) in [
        (10334, body(doc! { "ping": 1, "comment": "x".repeat(17 << 20) })),
        (15, body(doc! { "find": "c", "filter": deep })),
        (16, [&insert[..], &sequence("documents", &vec![doc! {}; 100_001])].concat()),
        (73, body(doc! { "insert": "c".repeat(1 << 20), "documents": [{}] })),
        (9, body(doc! { "delete": "c", "deletes": [{ "q": {}, "limit": 0.5 }] })),
        (40414, body(doc! { "delete": "c", "deletes": [{ "limit": 0 }] })),
    ] {
        socket.write(&message(2013, 0, &sections));
        assert_eq!(socket.read().1.get_i32("code")?, code);
    }
    Ok(())
}

#[tokio::test]
async fn every_form_of_a_message_is_read() -> Result {
    let (server, _) = served().await?;
    let mut socket = Socket::to(&server);
    for (name, field) in [
        ("hello", "isWritablePrimary"),
        ("isMaster", "ismaster"),
        ("ismaster", "ismaster"),
        ("buildinfo", "versionArray"),
    ] {
        let query = [&b"admin.$cmd\0"[..], &[0; 8], &doc! { name: 1 }.to_vec()?].concat();
        socket.write(&message(2004, 0, &query));
        let (opcode, reply) = socket.read();
        assert!(opcode == 1 && reply.contains_key(field), "{reply}");
        assert!(socket.run(doc! { name: 1 }).contains_key(field));
    }
    // The sequence comes first, and the flag asks for no reply.
    let sections = [
        sequence("documents", &[doc! { "_id": 1 }, doc! { "_id": 2 }]),
        body(doc! { "insert": "c" }),
    ];
    socket.write(&message(2013, 2, &sections.concat()));
    let found = socket.run(doc! { "find": "c", "batchSize": 1.0, "singleBatch": 1 });
    let batch = doc! { "firstBatch": [{ "_id": 1 }], "id": Bson::Int64(0), "ns": "memory.c" };
    assert_eq!(found, doc! { "cursor": batch, "ok": 1.0 });
    Ok(())
}

#[tokio::test]
async fn a_write_that_is_sent_again_is_applied_once() -> Result {
    let (server, db) = served().await?;
    let draw = |number: i64| {
        let mut command = doc! { "findAndModify": "c", "update": { "$inc": { "n": 1 } }, "upsert": true, "new": true };
        command.extend(doc! { "lsid": { "id": 1 }, "txnNumber": number });
        Socket::to(&server).run(command)
    };
    assert_eq!(draw(1), draw(1));
    assert_eq!(draw(2).get_document("value")?.get_i32("n")?, 2);
    assert_eq!(draw(1).get_i32("code")?, 225);
    assert_eq!(db.collection::<Document>("c").count_documents(doc! { "n": 2 }).await?, 1);
    Ok(())
}

#[tokio::test]
async fn what_tools_ask_on_connecting_is_answered() -> Result {
    let (_server, db) = served().await?;
    let admin = db.client().database("admin");
    let user = admin.run_command(doc! { "connectionStatus": 1, "showPrivileges": true }).await?;
    assert_eq!(user.get_document("authInfo")?.len(), 3);
    assert!(admin.run_command(doc! { "hostInfo": 1 }).await?.contains_key("system"));
    let version = admin.run_command(doc! { "getParameter": 1, "featureCompatibilityVersion": 1 });
    assert_eq!(
        version.await?.get_document("featureCompatibilityVersion")?,
        &doc! { "version": "8.3" }
    );
    assert_eq!(admin.collection::<Document>("atlascli").count_documents(doc! {}).await?, 0);
    let unknown = refusal(admin.run_command(doc! { "atlasVersion": 1 }).await);
    assert_eq!(unknown, (59, "no such command: 'atlasVersion'".into()));
    Ok(())
}

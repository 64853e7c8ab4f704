//! Damaged messages and odd commands, which must never panic or hang. It is a unit test because a
//! panic in a connection would only close it, as a malformed message does.
//!
//! `FUZZ_STEPS` sets the length of a run and `FUZZ_SEED` its seed.

use std::sync::Arc;

use atomdoc_core::backend::{MAX_COMMAND_DEPTH, check_bson};
use atomdoc_memory::Memory;
use bson::{Bson, Document, bson, doc};
use fastrand::Rng;

use crate::{
    message::{self, Message},
    service::Service,
};

fn commands() -> Vec<Document> {
    let (session, filter) = (doc! { "id": 1 }, doc! { "a": { "$gt": 1 } });
    let update = doc! { "$set": { "b.c": [1, "é"] } };
    vec![
        doc! { "hello": 1, "client": { "driver": "x" } },
        doc! { "insert": "c", "documents": [{ "a": 2 }, { "_id": 1, "a": 3 }], "ordered": false },
        doc! { "find": "c", "filter": &filter, "sort": { "a": 1 }, "batchSize": 1, "skip": 0, "hint": { "_id": 1 } },
        doc! { "getMore": 1_i64, "collection": "c", "batchSize": 1 },
        doc! { "killCursors": "c", "cursors": [1_i64] },
        doc! { "update": "c", "updates": [{ "q": &filter, "u": &update, "upsert": true }], "lsid": &session, "txnNumber": 1 },
        doc! { "delete": "c", "deletes": [{ "q": &filter, "limit": 0 }], "writeConcern": { "w": 2 } },
        doc! { "findAndModify": "c", "query": &filter, "update": [&update], "new": true },
        doc! { "bulkWrite": 1, "nsInfo": [{ "ns": "d.c" }], "ops": [{ "insert": 0, "document": {} }, { "delete": 0, "filter": {} }] },
        doc! { "count": "c", "limit": -1, "readConcern": { "level": "local" } },
        doc! { "distinct": "c", "key": "a", "lsid": &session, "txnNumber": 2, "autocommit": false, "startTransaction": true },
        doc! { "commitTransaction": 1, "lsid": &session, "txnNumber": 2, "autocommit": false },
        doc! { "endSessions": [&session] },
        doc! { "aggregate": "c", "pipeline": [{ "$collStats": { "storageStats": { "scale": 2 } } }], "cursor": {} },
        doc! { "aggregate": 1, "pipeline": [{ "$changeStream": { "startAfter": { "_data": "00-1" } } }, { "$match": {} }] },
        doc! { "explain": { "delete": "c", "deletes": [{ "q": &filter, "limit": 1 }] } },
        doc! { "create": "e", "capped": true, "size": 100, "max": 2, "validator": &filter },
        doc! { "create": "t", "timeseries": { "timeField": "t" }, "expireAfterSeconds": 1 },
        doc! { "createIndexes": "c", "indexes": [{ "key": { "a": 1 }, "name": "a", "expireAfterSeconds": 1 }] },
        doc! { "dropIndexes": "c", "index": ["a"] },
        doc! { "listCollections": 1, "filter": { "name": "c" }, "cursor": { "batchSize": 0 } },
        doc! { "renameCollection": "d.c", "to": "d.e", "dropTarget": true },
        doc! { "dbStats": 1, "scale": 1 },
        doc! { "dropDatabase": 1 },
    ]
}

/// Puts an odd value somewhere inside this one.
fn spoil(value: &mut Bson, random: &mut Rng) {
    let inner = match value {
        Bson::Document(fields) => random.choice(Vec::from_iter(fields.iter_mut())).map(|it| it.1),
        Bson::Array(items) => random.choice(items),
        _ => None,
    };
    if let Some(inner) = inner.filter(|_| random.u8(..5) > 0) {
        return spoil(inner, random);
    }
    let odd = bson!([null, true, 0, -1, (i64::MAX), (i64::MIN), (f64::NAN), 1e300, "", "$", "a.b", "\0", [], [[]], {}, [{}], { "": {} }]);
    *value = random.choice(odd.as_array().unwrap()).unwrap().clone();
}

/// The command in any of the forms that clients send.
fn encode(mut command: Document, random: &mut Rng) -> Vec<u8> {
    let bytes = |document: &Document| document.to_vec().unwrap();
    let sized = |rest: Vec<u8>| [&(rest.len() as u32 + 4).to_le_bytes()[..], &rest].concat();
    let header = |opcode: u32, flags: u32| [7, 0, opcode, flags].map(u32::to_le_bytes).concat();
    if random.u8(..8) == 0 {
        return sized([header(2004, 0), b"d.$cmd\0".into(), vec![0; 8], bytes(&command)].concat());
    }
    command.insert("$db", "d");
    let mut sequence = Vec::new();
    if let Some(Bson::Array(documents)) = command.remove("documents") {
        let documents = documents.iter().filter_map(Bson::as_document).flat_map(bytes);
        sequence =
            [vec![1], sized(b"documents\0".iter().copied().chain(documents).collect())].concat();
    }
    let flags = random.u32(..4);
    let checksum = vec![0; (flags & 1) as usize * 4];
    let mut message =
        sized([header(2013, flags), sequence, vec![0], bytes(&command), checksum].concat());
    if let Some((rest, checksum)) = message.split_last_chunk_mut().filter(|_| flags & 1 == 1) {
        *checksum = crc32c::crc32c(rest).to_le_bytes();
    }
    message
}

fn damage(bytes: &mut Vec<u8>, random: &mut Rng) {
    let at = random.usize(..bytes.len() - 4);
    let length =
        random.choice([0, 1, 4, 5, 16, bytes.len() as u32, u32::MAX >> 1, u32::MAX]).unwrap();
    match random.u8(..4) {
        0 => bytes[at] = random.u8(..),
        1 => bytes[at..at + 4].copy_from_slice(&length.to_le_bytes()),
        2 => bytes.insert(at, random.u8(..)),
        _ => bytes.truncate(at.max(8)),
    }
    // Most damage should get past the first check.
    if random.bool() {
        let length = bytes.len() as u32;
        bytes[..4].copy_from_slice(&length.to_le_bytes());
    }
}

#[tokio::test]
async fn no_message_panics_or_gets_a_malformed_reply() {
    let setting = |name| std::env::var(name).ok().map(|it| it.parse::<u64>().unwrap());
    let mut random = Rng::with_seed(setting("FUZZ_SEED").unwrap_or(0));
    let service = Service::new(Arc::new(Memory::new()), ([127, 0, 0, 1], 0).into());
    let commands = commands();
    let (mut succeeded, mut failed, mut malformed) = (0, 0, 0);
    for step in 0..setting("FUZZ_STEPS").unwrap_or(20_000) {
        let mut command = Bson::from(random.choice(&commands).unwrap());
        let (is_spoiled, is_damaged) = (random.bool(), random.bool());
        if is_spoiled {
            spoil(&mut command, &mut random);
        }
        let mut bytes = encode(command.as_document().cloned().unwrap_or_default(), &mut random);
        if is_damaged {
            damage(&mut bytes, &mut random);
        }
        let received = message::read(&mut &bytes[..]).await;
        let Some(message) = received.as_deref().and_then(Message::parse) else {
            assert!(is_damaged, "step {step}: a sound message was refused: {command}");
            malformed += 1;
            continue;
        };
        let reply = service.answer(&message, &service.peers.admit()).await;
        check_bson(&reply, MAX_COMMAND_DEPTH).unwrap();
        *if reply.get_f64("ok").unwrap() == 1.0 { &mut succeeded } else { &mut failed } += 1;
        // A transaction that stayed open would hold up the changes of schema after it.
        if let Ok(session) = message.body.get_document("lsid") {
            service.sessions.forget(session);
        }
    }
    assert!([succeeded, failed, malformed].iter().all(|count| *count > 0));
}

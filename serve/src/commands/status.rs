//! What the server says of itself. It poses as a replica set of one, since drivers offer
//! transactions, retries and change streams only there.

use std::env::consts::{ARCH, OS};

use atomdoc_core::{Error, Result, backend::MAX_DOCUMENT_BYTES};
use bson::{RawBson, RawBsonRef, RawDocumentBuf, oid::ObjectId, raw::cstr, rawdoc};

use crate::{
    arguments::{Arguments, MAX_LIST},
    call::{Call, count},
    message::MAX_MESSAGE_BYTES,
    sessions::TIMEOUT_MINUTES,
};

/// The release that the engine answers as, and its version of the protocol.
const RELEASE: (i32, i32) = (8, 3);
const WIRE_VERSION: i32 = 28;

/// The reply has no `topologyVersion`. With one, drivers expect `hello` to wait for changes.
pub fn hello(call: Call<'_>, name: &str, arguments: &mut Arguments<'_>) -> Result<RawDocumentBuf> {
    if let Some(description) = arguments.get("client")? {
        call.service.peers.introduce(call.peer, description);
    }
    let is_primary = if name == "hello" { cstr!("isWritablePrimary") } else { cstr!("ismaster") };
    let address = call.service.address.to_string();
    Ok(rawdoc! {
        is_primary: true,
        "helloOk": true,
        "secondary": false,
        "readOnly": false,
        "setName": "atomdoc",
        "setVersion": 1,
        "electionId": ObjectId::from_bytes([1; 12]),
        "hosts": [address.as_str()],
        "primary": address.as_str(),
        "me": address.as_str(),
        "maxBsonObjectSize": count(MAX_DOCUMENT_BYTES),
        "maxMessageSizeBytes": count(MAX_MESSAGE_BYTES),
        "maxWriteBatchSize": count(MAX_LIST),
        "logicalSessionTimeoutMinutes": TIMEOUT_MINUTES,
        "localTime": call.now(),
        "connectionId": call.peer.id,
        "minWireVersion": 0,
        "maxWireVersion": WIRE_VERSION,
    })
}

fn release() -> String {
    format!("{}.{}", RELEASE.0, RELEASE.1)
}

pub fn build_info() -> RawDocumentBuf {
    rawdoc! {
        "version": release() + ".0",
        "versionArray": [RELEASE.0, RELEASE.1, 0, 0],
        "atomdoc": env!("CARGO_PKG_VERSION"),
        "modules": [],
        "bits": count(usize::BITS),
        "maxBsonObjectSize": count(MAX_DOCUMENT_BYTES),
    }
}

pub fn connection_status() -> RawDocumentBuf {
    rawdoc! {
        "authInfo": {
            "authenticatedUsers": [],
            "authenticatedUserRoles": [],
            "authenticatedUserPrivileges": [],
        },
    }
}

pub fn parameters(subject: RawBsonRef<'_>, mut wanted: Arguments<'_>) -> Result<RawDocumentBuf> {
    let all: [(_, RawBson); 2] = [
        (cstr!("featureCompatibilityVersion"), rawdoc! { "version": release() }.into()),
        (cstr!("transactionLifetimeLimitSeconds"), 60.into()),
    ];
    let mut reply = RawDocumentBuf::new();
    for (name, value) in all {
        if subject.as_str() == Some("*") || wanted.get::<RawBsonRef<'_>>(name.as_str())?.is_some() {
            reply.append(name, value);
        }
    }
    if reply.is_empty() { Err(Error::server(72, "no option found to get")) } else { Ok(reply) }
}

pub fn host_info(call: Call<'_>) -> RawDocumentBuf {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    rawdoc! {
        "system": {
            "currentTime": call.now(),
            "hostname": call.service.address.to_string(),
            "cpuArch": ARCH,
            "numCores": count(cores),
        },
        "os": { "type": OS },
        "extra": {},
    }
}

pub fn server_status(call: Call<'_>) -> RawDocumentBuf {
    rawdoc! {
        "host": call.service.address.to_string(),
        "version": release() + ".0",
        "process": "atomdoc",
        "pid": i64::from(std::process::id()),
        "localTime": call.now(),
        "metrics": { "cursor": { "open": { "total": call.service.cursors.count() as i64 } } },
    }
}

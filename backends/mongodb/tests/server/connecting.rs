use std::{io::Read, net::TcpListener};

use atomdoc_core::ErrorKind;
use atomdoc_mongodb::MongoDb;

use crate::support::all_text;

#[tokio::test]
async fn a_bad_url_is_refused_without_its_password() {
    for (url, advice) in [
        ("", "not of the form"),
        ("postgres://ada:s3cret@127.0.0.1/shop", "not of the form"),
        ("mongodb://ada:s3cret@/shop", "not of the form"),
        ("mongodb://ada:s3cret/shop", "not of the form"),
        ("mongodb://ada:s3cret/x@127.0.0.1/shop", "percent-encoded"),
        ("mongodb://ada:s3cret@x@127.0.0.1/shop", "percent-encoded"),
        ("mongodb://ada:s3cret%zz@127.0.0.1/shop", "percent-encoded"),
        ("mongodb://127.0.0.1:1/s3cret@127.0.0.1", "percent-encoded"),
        ("mongodb://127.0.0.1:1/?s3cret=@127.0.0.1/shop", "percent-encoded"),
        ("mongodb://ada:s3cret@127.0.0.1/shop?w=1&tsl=true", "`tsl`"),
        ("mongodb://127.0.0.1/shop?maxStalenessSeconds=90&readPreference=nearest&tsl=1", "`tsl`"),
        ("mongodb://ada:s3cret@127.0.0.1/shop?waitQueueTimeoutMS=5", "`waitQueueTimeoutMS`"),
        (
            "mongodb://ada:s3cret@127.0.0.1/shop?uuidRepresentation=javaLegacy",
            "`uuidRepresentation`",
        ),
        ("mongodb://ada:s3cret@127.0.0.1/shop?readConcernLevel=most", "`readConcernLevel`"),
        ("mongodb://ada:s3cret@127.0.0.1/shop?socketTimeoutMS=5", "socketTimeoutMS"),
        ("mongodb://ada:s3cret@127.0.0.1/shop?timeoutMS=5", "`timeoutMS`"),
        ("mongodb://ada:s3cret@127.0.0.1/shop?compressors=zstd", "`compressors`"),
        ("mongodb://ada:s3cret@127.0.0.1/", "authSource=admin"),
        ("mongodb://ada:s3cret@127.0.0.1", "names no database"),
        ("mongodb://ada:s3cret@127.0.0.1/?w=1", "names no database"),
    ] {
        let error = MongoDb::connect(url).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput, "{url}");
        assert!(error.to_string().contains(advice), "{url}: {error}");
        assert!(!all_text(&error).contains("s3cret"), "{url}");
    }
}

#[tokio::test]
async fn a_server_that_does_not_answer_is_named() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = silent.local_addr().unwrap().to_string();
    let url = format!("mongodb://ada:s3cret@{host}/shop?serverSelectionTimeoutMS=100");
    let error = MongoDb::connect(&url).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Connection);
    assert!(error.to_string().contains(&host), "{error}");
    assert!(!all_text(&error).contains("s3cret"));
}

#[tokio::test]
async fn a_server_that_hangs_up_is_taken_to_differ_in_tls() {
    let rude = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = rude.local_addr().unwrap();
    std::thread::spawn(move || {
        rude.incoming().flatten().for_each(|mut client| _ = client.read(&mut [0; 4096]));
    });
    for (tls, advice) in [(false, "try `tls=true`"), (true, "may not use TLS")] {
        let url = format!("mongodb://{host}/shop?serverSelectionTimeoutMS=100&tls={tls}");
        let error = MongoDb::connect(&url).await.unwrap_err();
        assert!(error.to_string().contains(advice), "{error}");
    }
}

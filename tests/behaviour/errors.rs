use std::error::Error as _;

use atomdoc::{Error, Result, bson::doc, prelude::*};

use crate::support::{fails, seeded};

#[derive(Debug, Serialize, Deserialize, Embedded)]
struct Step {
    tries: i32,
}

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "jobs")]
struct Job {
    #[serde(rename = "_id")]
    id: i32,
    steps: Vec<Step>,
    #[serde(default)]
    payload: atomdoc::bson::Document,
}

#[derive(Debug, Projection)]
#[projection(of = Job)]
struct Steps {
    steps: Vec<Step>,
}

#[tokio::test]
async fn a_url_that_still_has_its_quotes_is_told_so() {
    for url in ["\"memory://\"", "'mongodb://localhost/shop'"] {
        let error = fails(atomdoc::connect(url).await, ErrorKind::InvalidInput);
        assert!(error.to_string().contains("quotes"), "{error}");
    }
}

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "titles")]
struct Title {
    #[serde(rename = "_id")]
    id: i32,
    #[document(unique)]
    text: String,
}

/// A server cuts its message at 160 bytes of the key, also inside a character.
#[atomdoc::test]
async fn replica_set_names_the_index_of_a_long_key_that_is_not_ascii(db: Database) -> Result<()> {
    let titles = db.repository::<Title>().await?;
    let sharing = db.repository::<Title>().await?;
    let rename = |text: &str| Title::update().set(Title::TEXT, text);
    for padding in ["", "a", "ab"] {
        let long = padding.to_owned() + &"語".repeat(80);
        titles.delete_many(Filter::all()).await?;
        titles.insert_one(&Title { id: 0, text: long.clone() }).await?;
        titles.insert_many((1..40).map(|id| Title { id, text: id.to_string() })).await?;
        let clash = || titles.find_one_and_update(Title::by_id(1), rename(&long));
        let bulk = || {
            let before = titles.bulk().update_one(Title::by_id(2), rename("two"));
            before.update_one(Title::by_id(1), rename(&long)).delete_one(Title::by_id(3))
        };
        let errors = [
            clash().await.map(drop),
            db.transaction(async || clash().await).await.map(drop),
            bulk().await.map(drop),
            bulk().unordered().await.map(drop),
        ]
        .map(|outcome| fails(outcome, ErrorKind::DuplicateKey));
        assert!(errors.iter().all(|error| error.index() == Some("text_1")), "{errors:?}");
        let done = |error: &atomdoc::Error| {
            error.report().map(|it| (it.matched, it.errors[0].0, it.deleted))
        };
        assert_eq!((done(&errors[2]), done(&errors[3])), (Some((1, 1, 0)), Some((1, 1, 1))));

        let text = |id| if id == 30 { long.clone() } else { format!("new {id}") };
        let all = (10..40)
            .map(|id| sharing.update_one(Title::by_id(id), rename(&text(id))).into_future());
        let refused = futures_util::future::join_all(all).await.into_iter().filter_map(Result::err);
        assert_eq!(Vec::from_iter(refused.map(|error| error.kind())), [ErrorKind::DuplicateKey]);
    }
    Ok(())
}

#[atomdoc::test]
async fn a_document_that_does_not_decode_is_not_lost(db: Database) -> Result<()> {
    let documents = [
        doc! { "_id": 1, "steps": [{ "tries": 1 }, { "tries": "two" }] },
        doc! { "_id": 2, "steps": [{}] },
        doc! { "_id": 3 },
    ];
    let jobs = seeded::<Job>(&db, documents.clone()).await?;
    for ((id, path), document) in
        [(1, "steps[1].tries"), (2, "steps[0].tries"), (3, "steps")].into_iter().zip(documents)
    {
        let projected =
            jobs.get(Job::by_id(id)).select::<Steps>().await.map(|job| job.map(|job| job.steps));
        assert_eq!(fails(projected, ErrorKind::Decode).path(), Some(path));
        let error = fails(jobs.find_one_and_delete(Job::by_id(id)).await, ErrorKind::Decode);
        assert!(
            error
                .to_string()
                .starts_with(&format!("a stored document does not decode at `{path}`: ")),
            "{error}"
        );
        assert_eq!(error.document().map(|raw| raw.try_into().ok()), Some(Some(document)));
    }
    assert_eq!(jobs.count(Filter::all()).await?, 0);
    Ok(())
}

#[atomdoc::test]
async fn the_largest_and_deepest_documents_work_and_larger_are_refused(db: Database) -> Result<()> {
    let jobs = db.repository::<Job>().await?;
    let job = |id, payload| Job { id, steps: Vec::new(), payload };
    let nested = |levels| (2..levels).fold(doc! {}, |inner, _| doc! { "a": inner });
    jobs.insert_one(&job(1, nested(180))).await?;
    assert_eq!(jobs.get(Job::by_id(1)).required().await?.payload, nested(180));
    fails(jobs.insert_one(&job(2, nested(181))).await, ErrorKind::Limit);
    let deepen = |levels| {
        let value = (2..levels).fold(doc! { "a": 1 }, |inner, _| doc! { "a": inner });
        jobs.raw().update_one(doc! { "_id": 1 }, doc! { "$set": { "payload.b": value } })
    };
    deepen(179).await?;
    fails(deepen(180).await, ErrorKind::Limit);
    jobs.insert_one(&job(3, doc! { "text": "x".repeat(16_777_000) })).await?;
    fails(
        jobs.insert_one(&job(4, doc! { "text": "x".repeat(16_777_216) })).await,
        ErrorKind::Limit,
    );
    Ok(())
}

#[tokio::test]
async fn the_memory_engine_names_what_it_does_not_support() -> Result<()> {
    let jobs = atomdoc::connect("memory://").await?.repository::<Job>().await?;
    let error =
        fails(jobs.count(Filter::raw(doc! { "$where": "true" })).await, ErrorKind::Unsupported);
    assert_eq!(error.operator(), Some("$where"));
    Ok(())
}

#[tokio::test]
async fn each_memory_url_is_a_new_database_and_clones_share_it() -> Result<()> {
    let (first, second) =
        (atomdoc::connect("memory://").await?, atomdoc::connect(" memory://\n").await?);
    first.clone().counter("n").next().await?;
    assert_eq!((first.counter("n").current().await?, second.counter("n").current().await?), (1, 0));
    Ok(())
}

fn everything_in(error: &Error) -> String {
    let sources = std::iter::successors(error.source(), |source| (*source).source());
    sources.fold(format!("{error} {error:?}"), |all, source| format!("{all} {source} {source:?}"))
}

#[tokio::test]
async fn a_bad_url_gives_a_clear_error_without_its_password() {
    // Held open and never answered, so that no other server can be behind the port.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let unreachable = format!(
        "mongodb://ada:hunter2@{}/shop?serverSelectionTimeoutMS=200",
        silent.local_addr().unwrap()
    );
    let mut cases = vec![
        ("", ErrorKind::InvalidInput, "not a URL"),
        ("ada:hunter2@localhost", ErrorKind::InvalidInput, "not a URL"),
        ("postgres://ada:hunter2@localhost/shop", ErrorKind::InvalidInput, "scheme is unknown"),
        ("memory://hunter2", ErrorKind::InvalidInput, "takes no host"),
    ];
    if cfg!(feature = "mongodb") {
        cases.extend([
            ("mongodb://ada:hunter2@127.0.0.1:1", ErrorKind::InvalidInput, "database"),
            ("mongodb://ada:hunter2@127.0.0.1:port/shop", ErrorKind::InvalidInput, "URL"),
            ("mongodb://ada:hunter2@/@127.0.0.1:1/shop", ErrorKind::InvalidInput, "URL"),
            (&unreachable, ErrorKind::Connection, "127.0.0.1"),
        ]);
    }
    for (url, kind, hint) in cases {
        let error = fails(atomdoc::connect(url).await, kind);
        assert!(error.to_string().contains(hint), "{url}: {error}");
        assert!(!everything_in(&error).contains("hunter2"), "{url}: {}", everything_in(&error));
    }
}

#[atomdoc::test]
async fn a_decode_error_does_not_quote_the_stored_value(db: Database) -> Result<()> {
    #[derive(Serialize, Deserialize)]
    enum Plan {
        Free,
    }
    #[derive(Serialize, Deserialize, Document)]
    #[document(collection = "cards")]
    struct Card {
        #[serde(rename = "_id")]
        id: i32,
        pin: Option<u8>,
        plan: Option<Plan>,
    }

    let cards = [
        doc! { "_id": 0, "pin": "4711, expected 4711" },
        doc! { "_id": 1, "pin": 4711 },
        doc! { "_id": 2, "plan": "4711" },
    ];
    let cards = seeded::<Card>(&db, cards).await?;
    for (id, expected) in (0..).zip(["expected u8", "expected u8", "expected `Free`"]) {
        let message = fails(cards.get(Card::by_id(id)).await, ErrorKind::Decode).to_string();
        assert!(message.contains(expected) && !message.contains("4711"), "{message}");
    }
    Ok(())
}

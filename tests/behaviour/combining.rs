//! Calls that share a request to the server cannot tell. `join_all` starts them all at once.

use std::time::Duration;

use atomdoc::{Result, bson::doc, prelude::*};
use futures_util::future::{join_all, try_join_all};

use crate::support::{fails, in_parallel};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "notes", invariant(has_text = Self::TEXT.ne("")))]
struct Note {
    #[serde(rename = "_id")]
    id: i32,
    #[document(tenant)]
    org: String,
    #[document(unique)]
    slug: Option<String>,
    #[document(unique(collation = Collation::new("en").ignore_case()))]
    code: String,
    text: String,
}

#[derive(Debug, PartialEq, Projection)]
#[projection(of = Note)]
struct Text {
    text: String,
}

const ORGS: [&str; 3] = ["north", "east", "south"];

/// Each tenant has the same slugs and codes.
fn note(id: i32) -> Note {
    let (org, rank) = (ORGS[id as usize % 3], id / 3);
    let (slug, code) = (Some(format!("slug-{rank}")), format!("code-{rank}"));
    Note { id, org: org.to_owned(), slug, code, text: format!("{id} of {org}") }
}

async fn notes(db: &Database, count: i32) -> Result<Tenants<Note>> {
    let notes = db.repository::<Note>().await?;
    notes.all_tenants().insert_many((0..count).map(note)).await?;
    Ok(notes)
}

#[atomdoc::test]
async fn each_tenant_gets_only_its_own(db: Database) -> Result<()> {
    let notes = &notes(&db, 30).await?;
    let gets = (0..36).flat_map(|id| ORGS.map(|org| (id, org))).map(async |(id, org)| {
        let (own, note) = (notes.for_tenant(org), note(id));
        let by_id = own.get(Note::by_id(id)).await?;
        assert_eq!(by_id, Some(note.clone()).filter(|note| id < 30 && note.org == org));
        if note.org == org {
            let by_slug = own.get(Note::by_slug(note.slug.unwrap())).await?;
            let by_code = own.get(Note::by_code(note.code.to_uppercase())).await?;
            assert_eq!([&by_slug, &by_code], [&by_id; 2]);
            let text = own.get(Note::by_id(id)).select::<Text>().await?;
            assert_eq!(text, by_id.map(|note| Text { text: note.text }));
        }
        Ok(())
    });
    try_join_all(gets).await.map(drop)
}

#[atomdoc::test]
async fn a_document_that_does_not_decode_fails_only_its_own_get(db: Database) -> Result<()> {
    let notes = notes(&db, 30).await?.all_tenants();
    notes.raw().update_one(doc! { "_id": 17 }, doc! { "$set": { "text": 5 } }).await?;
    let gets = (0..30).map(|id| notes.get(Note::by_id(id)).required());
    for (id, got) in (0..).zip(join_all(gets).await) {
        match id {
            17 => assert_eq!(fails(got, ErrorKind::Decode).path(), Some("text")),
            _ => assert_eq!(got?, note(id)),
        }
    }
    Ok(())
}

#[atomdoc::test]
async fn a_refused_insert_fails_only_its_own_call_and_names_its_rule(db: Database) -> Result<()> {
    let notes = notes(&db, 3).await?.all_tenants();
    let new = |id| match id % 10 {
        4 => Note { id: 0, ..note(id) },
        6 => Note { text: String::new(), ..note(id) },
        8 => Note { slug: note(0).slug, ..note(id) },
        _ => note(id),
    };
    let inserts = (10..70).map(|id| notes.insert_one(&new(id)).into_future());
    for (id, inserted) in (10..).zip(join_all(inserts).await) {
        match id % 10 {
            4 => assert_eq!(fails(inserted, ErrorKind::DuplicateKey).index(), Some("_id_")),
            6 => assert_eq!(inserted.unwrap_err().rule(), Some("has_text")),
            8 => {
                assert!(fails(inserted, ErrorKind::DuplicateKey).index().unwrap().contains("slug"))
            }
            _ => assert_eq!(inserted?, id),
        }
    }
    assert_eq!(notes.count(Filter::all()).await?, 3 + 42);
    Ok(())
}

#[atomdoc::test]
async fn each_task_reads_its_own_writes_and_gets_its_own_counts(db: Database) -> Result<()> {
    let notes = notes(&db, 0).await?.all_tenants();
    let tasks = in_parallel(64, |task| {
        let (notes, id) = (notes.clone(), task as i32);
        async move {
            let edit = |text: &str| {
                notes.update_one(Note::by_id(id), Note::update().set(Note::TEXT, text))
            };
            assert_eq!((notes.get(Note::by_id(id)).await?, edit("a").await?.matched), (None, 0));
            notes.insert_one(&note(id)).await?;
            for (text, modified) in [("a", 1), ("a", 0), ("b", 1)] {
                assert_eq!(edit(text).await?.require_match()?.modified, modified);
                if task % 4 == 0 {
                    assert_eq!(edit("").await.unwrap_err().rule(), Some("has_text"));
                }
                assert_eq!(notes.get(Note::by_id(id)).required().await?.text, text);
            }
            Ok(())
        }
    });
    tasks.await.into_iter().collect()
}

#[atomdoc::test]
async fn counters_of_each_tenant_leave_no_gaps(db: Database) -> Result<()> {
    let db = &db;
    let draws = ORGS.map(async |org| {
        let reserve = |count| db.counter("n").for_tenant(org).reserve(count).into_future();
        let ranges = try_join_all((1..=20).map(reserve)).await?;
        assert!(ranges.iter().map(|range| range.end - range.start).eq(1..=20));
        let mut numbers = Vec::from_iter(ranges.into_iter().flatten());
        numbers.sort_unstable();
        assert_eq!(numbers, Vec::from_iter(1..=210));
        Ok(())
    });
    try_join_all(draws).await.map(drop)
}

#[atomdoc::test]
async fn a_call_that_times_out_takes_no_other_with_it(db: Database) -> Result<()> {
    let notes = notes(&db, 30).await?.all_tenants();
    let timeout = |id| if id % 3 == 0 { Duration::ZERO } else { Duration::from_secs(60) };
    let gets = (0..30).map(|id| notes.get(Note::by_id(id)).timeout(timeout(id)).required());
    for (id, got) in (0..).zip(join_all(gets).await) {
        match id % 3 {
            0 => drop(fails(got, ErrorKind::Timeout)),
            _ => assert_eq!(got?, note(id)),
        }
    }
    Ok(())
}

#[atomdoc::test]
async fn replica_set_gets_in_a_transaction_share_with_none_outside(db: Database) -> Result<()> {
    let notes = notes(&db, 0).await?.all_tenants();
    let found = |notes: Repository<Note>| async move {
        let gets = (0..20).map(|id| notes.get(Note::by_id(id)).into_future());
        try_join_all(gets).await.map(|found| found.into_iter().flatten().count())
    };
    db.transaction(async || {
        try_join_all((0..20).map(|id| notes.insert_one(&note(id)).into_future())).await?;
        let (inside, outside) =
            tokio::join!(found(notes.clone()), tokio::spawn(found(notes.clone())));
        assert_eq!((inside?, outside.unwrap()?), (20, 0));
        Ok(())
    })
    .await
}

#[cfg(feature = "mongodb")]
#[tokio::test]
#[ignore = "needs a server"]
async fn typed_calls_share_requests_unless_it_is_switched_off() -> Result<()> {
    use std::sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    };

    use atomdoc::mongodb::driver::{
        Client,
        event::{EventHandler, command::CommandEvent},
        options::ClientOptions,
    };

    let requests = Arc::new(AtomicUsize::new(0));
    let counted = requests.clone();
    let uri = std::env::var("ATOMDOC_TEST_URI").unwrap();
    let mut options = ClientOptions::parse(uri).await.unwrap();
    options.command_event_handler = Some(EventHandler::callback(move |event| {
        counted.fetch_add(matches!(event, CommandEvent::Started(_)).into(), Relaxed);
    }));
    let client = Client::with_options(options).unwrap();
    let db = atomdoc::from_driver(client.database(&format!("atomdoc_test_{}", ObjectId::new())));
    let mut counts = Vec::new();
    for (first, combining) in [(0, atomdoc::Combining::Standard), (60, atomdoc::Combining::Off)] {
        let (db, ids) = (db.clone().combining(combining), first..first + 60);
        let notes = notes(&db, 0).await?;
        let own = |id| notes.for_tenant(note(id).org);
        // Draws that race to create the counter may each go alone.
        db.counter("n").next().await?;
        requests.store(0, Relaxed);
        try_join_all(ids.clone().map(|id| own(id).insert_one(&note(id)).into_future())).await?;
        counts.push(requests.swap(0, Relaxed));
        let by_slug = |id| own(id).get(Note::by_slug(note(id).slug.unwrap())).required();
        try_join_all(ids.clone().map(by_slug)).await?;
        counts.push(requests.swap(0, Relaxed));
        try_join_all(ids.map(|_| db.counter("n").next().into_future())).await?;
        counts.push(requests.swap(0, Relaxed));
    }
    db.drop_database().await?;
    assert!(counts[..3].iter().all(|shared| *shared <= 6) && counts[3..] == [60; 3], "{counts:?}");
    Ok(())
}

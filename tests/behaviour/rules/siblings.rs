use atomdoc::{Error, Result, prelude::*, testing::TestDb};

use crate::support::fails;

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "notes")]
struct Note {
    #[serde(rename = "_id")]
    id: i32,
    #[document(unique)]
    title: String,
}

fn note(id: i32) -> Note {
    Note { id, title: "a".into() }
}

#[atomdoc::test]
async fn replica_set_one_transaction_spans_siblings(db: Database) -> Result<()> {
    let other = || db.sibling(format!("{}_other", db.name()));
    let (own, others) = (db.repository::<Note>().await?, other().repository::<Note>().await?);
    let both = async |commits: bool| {
        db.transaction(async || {
            own.insert_one(&note(1)).await?;
            other().repository::<Note>().await?.insert_one(&note(2)).await?;
            if commits { Ok(()) } else { Err(Error::new(ErrorKind::InvalidInput, "no")) }
        })
        .await
    };
    fails(both(false).await, ErrorKind::InvalidInput);
    assert_eq!(others.count(Filter::all()).await?, 0);
    both(true).await?;
    assert_eq!(own.distinct(Note::ID, Filter::all()).await?, [1]);
    assert_eq!(others.distinct(Note::ID, Filter::all()).await?, [2]);

    let join = |with| others.aggregate(Filter::all()).join(with, (Note::TITLE, Note::TITLE));
    let again = other().repository::<Note>().await?;
    assert_eq!(join(&again).await?.len(), 1);
    fails(join(&own).await, ErrorKind::InvalidInput);
    Ok(())
}

#[atomdoc::test]
async fn a_forbidden_name_fails_every_call(db: Database) -> Result<()> {
    for name in ["", "a.b", "a b", "a/b", "a\\b", "$a", "a\"", "a\0", "Admin", &"a".repeat(64)] {
        fails(db.sibling(name).repository::<Note>().await, ErrorKind::InvalidInput);
        fails(db.sibling(name).counter("n").next().await, ErrorKind::InvalidInput);
    }
    Ok(())
}

#[tokio::test]
async fn what_is_open_is_reused_until_a_drop_or_a_plan() -> Result<()> {
    let db = TestDb::new();
    let requests = async |handle: Database| {
        db.take_log();
        handle.repository::<Note>().await.map(|_| db.log().len())
    };
    assert_ne!(requests(db.sibling("acme")).await?, 0);
    assert_eq!(requests(db.sibling("acme")).await?, 0);
    assert_ne!(requests(db.database()).await?, 0);
    assert_ne!(requests(db.database()).await?, 0);
    assert_eq!(db.transaction(async || requests(db.database()).await).await?, 0);

    db.sibling("acme").schema_plan::<Note>().await?.apply().await?;
    assert_ne!(requests(db.sibling("acme")).await?, 0);
    db.sibling("acme").raw("notes").drop_collection().await?;
    assert_ne!(requests(db.sibling("acme")).await?, 0);
    db.sibling("acme").drop_database().await?;
    let notes = db.sibling("acme").repository::<Note>().await?;
    fails(notes.insert_many([note(1), note(2)]).await, ErrorKind::DuplicateKey);
    Ok(())
}

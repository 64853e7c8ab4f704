use std::time::Duration;

use atomdoc::{
    Change::{self, Deleted, Inserted, Updated},
    Changes, Error, Result, ResumeToken,
    bson::doc,
    prelude::*,
};
use futures_util::{FutureExt, StreamExt};
use tokio::time::timeout;

use crate::support::fails;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "tasks", watch)]
struct Task {
    #[serde(rename = "_id")]
    id: i32,
    #[document(tenant)]
    team: i64,
    #[serde(default)]
    done: bool,
    tags: Vec<String>,
}

const PATIENCE: Duration = Duration::from_secs(30);

fn task(id: i32, done: bool) -> Task {
    Task { id, team: 1, done, tags: Vec::new() }
}

fn finished(id: i32) -> Change<Task> {
    Updated { before: task(id, false), after: task(id, true) }
}

fn set_done(done: bool) -> Update<Task> {
    Task::update().set(Task::DONE, done).dynamic()
}

async fn tasks(db: &Database) -> Result<Repository<Task>> {
    Ok(db.repository::<Task>().await?.for_tenant(1))
}

async fn expect<const N: usize>(changes: &mut Changes<Task>, expected: [Change<Task>; N]) {
    for change in expected {
        let event = timeout(PATIENCE, changes.try_next()).await.expect("no event came");
        assert_eq!(event.unwrap().unwrap().change, change);
    }
}

#[atomdoc::test]
async fn each_write_gives_the_documents_of_its_own_moment(db: Database) -> Result<()> {
    let tasks = tasks(&db).await?;
    tasks.insert_one(&task(0, false)).await?;
    let mut changes = tasks.watch(Filter::all()).await?;
    tasks.insert_one(&task(1, false)).await?;
    tasks.update_one(Task::by_id(1), set_done(true)).await?;
    tasks.update_one(Task::by_id(1), set_done(true)).await?;
    tasks.replace_one(Task::by_id(0), &task(0, true)).await?;
    tasks.delete_one(Task::by_id(1)).await?;
    let bulk = tasks.bulk().upsert_document(&task(2, false));
    bulk.update_many(Task::ID.gt(0), set_done(true)).delete_one(Task::by_id(2)).await?;
    tasks.raw().replace_one(doc! {}, doc! { "team": 1_i64, "tags": [] }).await?;
    let expected = [
        Inserted(task(1, false)),
        finished(1),
        finished(0),
        Deleted(task(1, true)),
        Inserted(task(2, false)),
        finished(2),
        Deleted(task(2, true)),
        Updated { before: task(0, true), after: task(0, false) },
    ];
    expect(&mut changes, expected).await;
    Ok(())
}

#[atomdoc::test]
async fn a_filter_sees_documents_enter_and_leave(db: Database) -> Result<()> {
    let tasks = tasks(&db).await?;
    let mut streams = Vec::new();
    for open in [
        Task::DONE.eq(false),
        Task::DONE.ne(true),
        !(Task::DONE.eq(true) | Task::TAGS.contains("x")),
        Filter::raw(doc! { "$nor": [{ "done": true }] }),
    ] {
        streams.push(tasks.watch(open).await?);
    }
    tasks.insert_many([task(1, true), task(2, false), task(3, true)]).await?;
    tasks.update_one(Task::by_id(1), Task::update().push(Task::TAGS, "y")).await?;
    tasks.update_one(Task::by_id(2), set_done(true)).await?;
    tasks.update_one(Task::by_id(3), set_done(false)).await?;
    tasks.delete_many(Filter::all()).await?;
    tasks.raw().insert_one(doc! { "_id": 4, "team": 1_i64, "tags": [] }).await?;
    for changes in &mut streams {
        let reopened = Updated { before: task(3, true), after: task(3, false) };
        expect(changes, [Inserted(task(2, false)), finished(2), reopened]).await;
        expect(changes, [Deleted(task(3, false)), Inserted(task(4, false))]).await;
    }
    Ok(())
}

#[atomdoc::test]
async fn only_committed_changes_appear(db: Database) -> Result<()> {
    let tasks = tasks(&db).await?;
    let mut changes = db.transaction(async || tasks.watch(Filter::all()).await).await?;
    let rolled_back = db.transaction(async || {
        tasks.insert_one(&task(1, false)).await?;
        Err::<(), _>(Error::new(ErrorKind::NotFound, "give up"))
    });
    fails(rolled_back.await, ErrorKind::NotFound);
    db.transaction(async || {
        tasks.insert_one(&task(2, false)).await?;
        let outside = tasks.insert_one(&task(3, false)).into_future();
        tokio::spawn(outside).await.unwrap()?;
        tasks.update_one(Task::by_id(2), set_done(true)).await
    })
    .await?;
    expect(&mut changes, [Inserted(task(3, false)), Inserted(task(2, false)), finished(2)]).await;
    Ok(())
}

#[atomdoc::test]
async fn a_tenant_sees_nothing_of_another(db: Database) -> Result<()> {
    let teams = db.repository::<Task>().await?;
    let (ours, theirs, all) = (teams.for_tenant(1), teams.for_tenant(2), teams.all_tenants());
    let mut own = ours.watch(Task::TEAM.eq(2) | Task::ID.gt(0)).await?;
    let mut every = all.watch(Task::by_id(1)).await?;
    let foreign = |id, done| Task { team: 2, ..task(id, done) };
    theirs.insert_many([foreign(1, false), foreign(2, false)]).await?;
    theirs.update_one(Task::by_id(2), set_done(true)).await?;
    theirs.delete_one(Task::by_id(1)).await?;
    for (team, done) in [(1, false), (2, true)] {
        let change = doc! { "$set": { "team": team, "done": done } };
        all.raw().update_one(doc! { "_id": 2 }, change).await?;
    }
    expect(&mut own, [Inserted(task(2, false)), Deleted(task(2, false))]).await;
    expect(&mut every, [Inserted(foreign(1, false)), Deleted(foreign(1, false))]).await;
    Ok(())
}

#[atomdoc::test]
async fn a_stored_token_resumes_after_its_event(db: Database) -> Result<()> {
    let tasks = tasks(&db).await?;
    let mut changes = tasks.watch(Filter::all()).resume_after(None).await?;
    db.transaction(async || tasks.insert_many([task(1, false), task(2, false)]).await).await?;
    let stored = changes.try_next().await?.unwrap().token.to_string();
    drop(changes);
    tasks.update_one(Task::by_id(1), set_done(true)).await?;

    let token: ResumeToken = stored.parse()?;
    let mut resumed = tasks.watch(Filter::all()).resume_after(token.clone()).await?;
    assert_eq!(resumed.resume_token(), Some(&token));
    expect(&mut resumed, [Inserted(task(2, false)), finished(1)]).await;
    let mut narrower = tasks.watch(Task::DONE.eq(true)).resume_after(token.clone()).await?;
    expect(&mut narrower, [finished(1)]).await;

    fails(stored[1..].parse::<ResumeToken>(), ErrorKind::InvalidInput);
    let others = db.repository::<Task>().collection("others").await?.for_tenant(1);
    fails(others.watch(Filter::all()).resume_after(token).await, ErrorKind::InvalidInput);
    let cursor = tasks.find(Filter::all()).page(1, None).await?.next.unwrap();
    let cursor = cursor.to_string().parse::<ResumeToken>()?;
    fails(tasks.watch(Filter::all()).resume_after(cursor).await, ErrorKind::InvalidInput);
    Ok(())
}

#[atomdoc::test]
async fn the_first_token_loses_nothing_though_no_event_was_read(db: Database) -> Result<()> {
    let tasks = tasks(&db).await?;
    tasks.insert_one(&task(0, false)).await?;
    let first = tasks.watch(Filter::all()).await?.resume_token().cloned().unwrap();
    tasks.insert_one(&task(1, false)).await?;
    let mut resumed = tasks.watch(Filter::all()).resume_after(first).await?;
    expect(&mut resumed, [Inserted(task(1, false))]).await;
    Ok(())
}

#[atomdoc::test]
async fn a_stream_that_opens_among_writes_has_a_token(db: Database) -> Result<()> {
    let tasks = tasks(&db).await?;
    let writing = async {
        for batch in 0.. {
            tasks.insert_many((0..20).map(|at| task(batch * 20 + at, false))).await.unwrap();
        }
    };
    let opening = async {
        for _ in 0..10 {
            let mut changes = tasks.watch(Filter::all()).await?;
            let first = changes.resume_token().cloned().unwrap();
            let mut twin = tasks.watch(Filter::all()).resume_after(first).await?;
            assert_eq!(changes.try_next().await?, twin.try_next().await?);
        }
        Ok(())
    };
    tokio::select! {
        () = writing => unreachable!(),
        opened = opening => opened,
    }
}

#[atomdoc::test]
async fn the_token_of_a_quiet_stream_advances(db: Database) -> Result<()> {
    let tasks = tasks(&db).await?;
    let mut changes = tasks.watch(Task::DONE.eq(true)).await?;
    let first = changes.resume_token().cloned();
    tasks.insert_one(&task(1, false)).await?;
    let advance = async {
        while changes.resume_token() == first.as_ref() {
            assert!(timeout(Duration::from_millis(100), changes.try_next()).await.is_err());
        }
    };
    timeout(PATIENCE, advance).await.expect("the token stood still");
    tasks.update_one(Task::by_id(1), set_done(true)).await?;
    let token = changes.resume_token().cloned();
    expect(&mut tasks.watch(Task::DONE.eq(true)).resume_after(token).await?, [finished(1)]).await;
    Ok(())
}

#[atomdoc::test]
async fn the_largest_documents_pass(db: Database) -> Result<()> {
    let teams = db.repository::<Task>().await?;
    let (tasks, neighbours) = (teams.for_tenant(1), teams.for_tenant(2));
    let sized = |letter: &str, length| Task { tags: vec![letter.repeat(length)], ..task(1, false) };
    let room = (16 << 20) - atomdoc::bson::serialize_to_vec(&sized("", 0)).unwrap().len();
    let (first, second) = (sized("a", room), sized("b", room - 200));
    let mut changes = tasks.watch(Filter::all()).await?;
    let mut others = neighbours.watch(Filter::all()).await?;
    tasks.insert_one(&first).await?;
    tasks.update_one(Task::by_id(1), Task::update().set(Task::TAGS, second.tags.clone())).await?;
    tasks.delete_one(Task::by_id(1)).await?;
    tasks.insert_one(&task(2, true)).await?;
    neighbours.insert_one(&Task { team: 2, ..task(3, true) }).await?;

    // Not `assert_eq`, which would print the documents.
    let mut next =
        async || timeout(PATIENCE, changes.try_next()).await.unwrap().map(Option::unwrap);
    assert!(next().await?.change == Inserted(first.clone()));
    let updated = next().await?;
    assert!(updated.change == Updated { before: first, after: second.clone() });
    assert!(next().await?.change == Deleted(second));
    let mut narrower = tasks.watch(Task::DONE.eq(true)).resume_after(updated.token).await?;
    expect(&mut narrower, [Inserted(task(2, true))]).await;
    expect(&mut others, [Inserted(Task { team: 2, ..task(3, true) })]).await;
    Ok(())
}

#[atomdoc::test]
async fn dropping_try_next_loses_nothing(db: Database) -> Result<()> {
    let tasks = tasks(&db).await?;
    let mut changes = tasks.watch(Filter::all()).await?;
    let mut seen = Vec::new();
    for id in 0..30 {
        seen.extend(changes.try_next().now_or_never().transpose()?.flatten());
        tasks.insert_one(&task(id, false)).await?;
        let hasty = timeout(Duration::from_micros(100 * id as u64), changes.try_next()).await;
        seen.extend(hasty.ok().transpose()?.flatten());
    }
    while seen.len() < 30 {
        seen.push(timeout(PATIENCE, changes.next()).await.unwrap().unwrap()?);
    }
    assert!(
        seen.into_iter().map(|event| event.change).eq((0..30).map(|id| Inserted(task(id, false))))
    );
    Ok(())
}

#[atomdoc::test]
async fn it_goes_on_after_a_bad_document_and_ends_with_its_collection(db: Database) -> Result<()> {
    let tasks = tasks(&db).await?;
    let mut changes = tasks.watch(Filter::all()).await?;
    tasks.raw().insert_one(doc! { "_id": 1, "team": 1_i64, "tags": 5 }).await?;
    tasks.insert_one(&task(2, false)).await?;
    assert_eq!(fails(changes.try_next().await, ErrorKind::Decode).path(), Some("tags"));
    let past_it = changes.resume_token().cloned();
    let mut resumed = tasks.watch(Filter::all()).resume_after(past_it).await?;
    expect(&mut resumed, [Inserted(task(2, false))]).await;
    expect(&mut changes, [Inserted(task(2, false))]).await;

    db.raw("tasks").drop_collection().await?;
    assert_eq!(timeout(PATIENCE, changes.try_next()).await.unwrap()?, None);
    Ok(())
}

#[atomdoc::test]
async fn what_cannot_be_watched_is_refused(db: Database) -> Result<()> {
    db.raw("tasks").insert_one(doc! { "_id": 0 }).await?;
    let error = fails(tasks(&db).await, ErrorKind::Schema);
    assert!(error.to_string().contains("to keep change images for `watch`, run"), "{error}");
    db.schema_plan::<Task>().await?.apply().await?;
    let tasks = tasks(&db).await?;
    for filter in [
        Task::TAGS.contains("a").collate(Collation::new("en")),
        Filter::raw(doc! { "$expr": { "$eq": ["$done", true] } }),
    ] {
        fails(tasks.watch(filter).await, ErrorKind::InvalidInput);
    }
    let mut changes = tasks.watch(Filter::all()).await?;
    tasks.insert_one(&task(1, false)).await?;
    expect(&mut changes, [Inserted(task(1, false))]).await;
    Ok(())
}

//! The engine on a disk that fails or stalls when it is told to.

use std::{io, pin::pin, sync::Arc};

use atomdoc_core::{
    Database, ErrorKind, Result,
    backend::{Backend, Intent, Operation, Reply, Request, Settings, Transaction, Write},
};
use bson::{doc, rawdoc};
use futures_util::{FutureExt, TryStreamExt};
use parking_lot::{Condvar, Mutex};
use redb::{BackendError, StorageBackend, backends::InMemoryBackend};

use super::disk::Disk;
use crate::Memory;

#[derive(Debug, Default, Clone)]
struct Flaky(Arc<(InMemoryBackend, Mutex<Plan>, Condvar)>);

#[derive(Debug, Default)]
struct Plan {
    /// How many more changes succeed.
    room: Option<usize>,
    is_stalled: bool,
    syncs: usize,
}

impl Flaky {
    fn plan(&self, change: impl FnOnce(&mut Plan)) {
        change(&mut self.0.1.lock());
        self.0.2.notify_all();
    }

    fn change(&self) -> Result<&dyn StorageBackend, BackendError> {
        let mut plan = self.0.1.lock();
        self.0.2.wait_while(&mut plan, |plan| plan.is_stalled);
        if let Some(room) = &mut plan.room {
            *room = room.checked_sub(1).ok_or(io::Error::from(io::ErrorKind::StorageFull))?;
        }
        Ok(&self.0.0)
    }

    /// Opening writes nothing, so a second engine shows what a restart would find.
    fn open(&self) -> Database {
        Database::new(Memory::on_disk(Disk::new(self.clone(), true), "it".into()).unwrap())
    }
}

impl StorageBackend for Flaky {
    fn len(&self) -> Result<u64, BackendError> {
        self.0.0.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        StorageBackend::read(&self.0.0, offset, out)
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        self.change()?.set_len(len)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        self.plan(|plan| plan.syncs += 1);
        self.change()?.sync_data()
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        // As a file does, it grows to take what is written past its end.
        let (bytes, end) = (self.change()?, offset + data.len() as u64);
        bytes.set_len(end.max(bytes.len()?))?;
        bytes.write(offset, data)
    }
}

async fn run(db: &Database, transaction: Option<&Transaction>, it: Operation) -> Result<Reply> {
    let (operation, options, intent) = (&it, &Default::default(), Intent::Other);
    let request = Request { collection: "things", operation, options, transaction, intent };
    Backend::execute(&**db.backend(), request).await
}

fn insert(id: i32) -> Operation {
    Write::Insert(rawdoc! { "_id": id }).into()
}

async fn ids(db: &Database) -> Vec<i32> {
    let all = db.raw("things").find(doc! {}).await.unwrap();
    all.iter().map(|document| document.get_i32("_id").unwrap()).collect()
}

/// Takes the call past its one yield, to where it waits for the disk.
fn is_waiting(mut call: std::pin::Pin<&mut impl Future>) -> bool {
    (0..3).all(|_| call.as_mut().now_or_never().is_none())
}

#[tokio::test]
async fn a_disk_that_fills_at_any_step_leaves_what_the_error_says() {
    // The first write creates the file, and the second only changes it.
    for before in [vec![], vec![0]] {
        let (after, mut doubts) = ([&before[..], &[1]].concat(), 0);
        for room in 0.. {
            let disk = Flaky::default();
            let db = disk.open();
            for id in &before {
                run(&db, None, insert(*id)).await.unwrap();
            }
            disk.plan(|plan| plan.room = Some(room));
            let outcome = run(&db, None, insert(1)).await;
            let on_disk = ids(&disk.open()).await;
            let Err(error) = outcome else {
                assert_eq!(on_disk, after);
                break;
            };
            if error.kind() == ErrorKind::OutcomeUnknown {
                doubts += 1;
                assert!(on_disk == before || on_disk == after);
            } else {
                assert_eq!((error.code(), &on_disk), (Some(14031), &before), "{error}");
            }
            assert_eq!(ids(&db).await, before);
            disk.plan(|plan| plan.room = None);
            run(&db, None, insert(2)).await.unwrap();
            assert_eq!(ids(&disk.open()).await, [&before[..], &[2]].concat());
        }
        assert_eq!(doubts, 1, "only the last sync leaves a doubt");
    }
}

#[tokio::test]
async fn writes_that_wait_together_share_a_sync() {
    let disk = Flaky::default();
    let db = disk.open();
    run(&db, None, insert(-2)).await.unwrap();
    disk.plan(|plan| plan.syncs = 0);
    run(&db, None, insert(-1)).await.unwrap();
    let for_one = disk.0.1.lock().syncs;

    disk.plan(|plan| (plan.is_stalled, plan.syncs) = (true, 0));
    let mut writes = Vec::from_iter((0..100).map(|id| Box::pin(run(&db, None, insert(id)))));
    let all_waited = writes.iter_mut().all(|write| is_waiting(write.as_mut()));
    disk.plan(|plan| plan.is_stalled = false);
    futures_util::future::try_join_all(writes).await.unwrap();
    assert!(all_waited && disk.0.1.lock().syncs <= 2 * for_one);
    assert_eq!(ids(&disk.open()).await.len(), 102);
}

#[tokio::test]
async fn nobody_sees_a_commit_that_is_never_stored() -> Result<()> {
    let disk = Flaky::default();
    let db = disk.open();
    let settings = Settings { change_images: true, ..Settings::default() };
    run(&db, None, Operation::CreateCollection(settings)).await?;
    let watch = Operation::Watch { filter: rawdoc! {}, resume_after: None };
    let mut events = run(&db, None, watch).await?.into_documents()?.rest.unwrap();
    let begin = async || run(&db, None, Operation::Begin).await?.into_transaction();
    let (writer, reader) = (begin().await?, begin().await?);
    run(&db, Some(&writer), insert(1)).await?;

    disk.plan(|plan| plan.is_stalled = true);
    let mut commit = pin!(run(&db, Some(&writer), Operation::Commit));
    let mut duplicate = pin!(run(&db, None, insert(1)));
    let mut read = pin!(run(&db, Some(&reader), Operation::Count(Default::default())));
    let waited = [commit.as_mut(), duplicate.as_mut(), read.as_mut()].map(is_waiting);
    let seen = (ids(&db).await, events.try_next().now_or_never().is_some());
    disk.plan(|plan| (plan.is_stalled, plan.room) = (false, Some(0)));
    assert_eq!((waited, seen), ([true; 3], (vec![], false)));

    assert_eq!(commit.await.unwrap_err().code(), Some(14031));
    assert_eq!(duplicate.await.unwrap_err().code(), Some(14031));
    assert!(read.await.unwrap_err().is_transient());
    disk.plan(|plan| plan.room = None);
    let again = run(&db, Some(&writer), Operation::Commit).await;
    assert_eq!(again.unwrap_err().code(), Some(14031));
    run(&db, None, insert(2)).await?;
    let event = &events.try_next().await?.unwrap()[0];
    assert_eq!(event.get_document("documentKey").unwrap(), &*rawdoc! { "_id": 2 });
    Ok(())
}

#[tokio::test]
async fn a_write_whose_caller_left_is_stored_by_closing() {
    let disk = Flaky::default();
    let db = disk.open();
    disk.plan(|plan| plan.is_stalled = true);
    let waited = [1, 2].map(|id| is_waiting(pin!(run(&db, None, insert(id)))));
    disk.plan(|plan| plan.is_stalled = false);
    db.close().await;
    assert_eq!((waited, ids(&disk.open()).await), ([true; 2], vec![1, 2]));
}

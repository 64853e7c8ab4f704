use std::fs;

use atomdoc_core::{ErrorKind, backend::Operation};
use atomdoc_memory::Memory;
use bson::rawdoc;

use super::{Place, open};
use crate::support::Db;

/// A file with the ids `0..count`, each from a commit of its own, and its bytes as a crash at the
/// end would have left them.
async fn filled(count: i32) -> (Place, Vec<u8>) {
    let place = Place::new();
    let db = place.open().await;
    for id in 0..count {
        db.insert(rawdoc! { "_id": id, "text": "x".repeat(500) }).await.unwrap();
    }
    let crashed = place.bytes();
    (place, crashed)
}

#[tokio::test]
async fn a_path_that_cannot_serve_is_refused_with_the_cause() {
    let (place, _) = filled(1).await;
    let folder = place.folder.path().display();
    let mut permissions = fs::metadata(&place.path).unwrap().permissions();
    permissions.set_readonly(true);
    fs::set_permissions(&place.path, permissions).unwrap();
    for (url, cause) in [
        ("file://".to_owned(), "needs a path".to_owned()),
        (format!("file://{folder}"), "is a folder".into()),
        (format!("file://{folder}/data/dev.db"), format!("`{folder}/data` does not exist")),
        (format!("file://{folder}/dev.db"), "is read-only".into()),
        (format!("file://{folder}/new.db?mode=rwc"), "the one option".into()),
        (format!("file://{folder}/%FF.db"), "not UTF-8".into()),
        (format!("file://{folder}/dev.db/inner.db"), "inner.db".into()),
        (format!("file://{folder}/%00.db"), "NUL".into()),
    ] {
        let error = Memory::open(&url).await.unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidInput, "{url}: {error}");
        assert!(error.to_string().contains(&cause), "{url}: {error}");
    }
    assert_eq!(fs::read_dir(place.folder.path()).unwrap().count(), 1);
}

#[tokio::test]
async fn an_empty_file_is_an_empty_database_however_its_name_is_spelled() {
    let place = Place::new();
    let folder = place.folder.path().display();
    fs::write(place.folder.path().join("my café.db"), "").unwrap();
    open(&format!("file://{folder}/my café.db")).await.insert(rawdoc! { "_id": 1 }).await.unwrap();
    assert_eq!(open(&format!("file://{folder}/my%20caf%C3%A9.db")).await.ints("_id").await, [1]);
}

#[tokio::test]
async fn a_file_is_locked_until_it_is_closed_or_its_last_handle_is_dropped() {
    let place = Place::new();
    let first = place.open().await;
    assert!(place.refusal().await.to_string().contains("`atomdoc serve`"));
    first.insert(rawdoc! { "_id": 1 }).await.unwrap();
    first.run(Operation::Close).await.unwrap();
    first.run(Operation::Close).await.unwrap();

    let sibling = place.open().await.memory.database("other");
    assert_eq!(place.refusal().await.kind(), ErrorKind::Connection);
    drop(sibling);
    assert_eq!(place.open().await.ints("_id").await, [1]);
}

#[tokio::test]
async fn opening_and_reading_write_nothing_even_after_a_crash() {
    let (place, crashed) = filled(2).await;
    for bytes in [place.bytes(), crashed] {
        fs::write(&place.path, &bytes).unwrap();
        let modified = || fs::metadata(&place.path).unwrap().modified().unwrap();
        let (before, db) = (modified(), place.open().await);
        assert_eq!(db.begin().await.ints("_id").await, [0, 1]);
        db.delete(rawdoc! { "_id": 7 }).await.unwrap();
        drop(db);
        assert!(modified() == before && place.bytes() == bytes);
    }
}

#[tokio::test]
async fn a_file_of_another_program_or_a_later_release_is_refused() {
    let place = Place::new();
    for text in ["{}".to_owned(), "SQLite format 3\0".repeat(1000), "\0".repeat(100_000)] {
        fs::write(&place.path, text).unwrap();
        assert!(place.refusal().await.to_string().ends_with("it is not an atomdoc database"));
    }
    for (table, cause) in [("theirs", "not an atomdoc database"), ("atomdoc", "has format 2")] {
        fs::remove_file(&place.path).unwrap();
        let other = redb::Database::create(&place.path).unwrap();
        let write = other.begin_write().unwrap();
        let table = redb::TableDefinition::<&str, u64>::new(table);
        write.open_table(table).unwrap().insert("format", 2).unwrap();
        write.commit().unwrap();
        drop(other);
        assert!(place.refusal().await.to_string().contains(cause));
    }
}

#[tokio::test]
async fn damage_is_refused_unless_it_missed_everything_that_is_stored() {
    let (place, crashed) = filled(20).await;
    let expected = place.open().await.find(rawdoc! {}).await.unwrap();
    for whole in [place.bytes(), crashed] {
        let mut random = fastrand::Rng::with_seed(1);
        let used = Vec::from_iter((0..whole.len()).filter(|at| whole[*at] != 0));
        let in_header = (0..320).step_by(3);
        let flips = in_header.chain((0..60).map(|_| used[random.usize(..used.len())])).map(|at| {
            let mut bytes = whole.clone();
            bytes[at] ^= 1 << (at % 8);
            bytes
        });
        let cuts = [20, 400, 4096, whole.len() / 4].map(|len| whole[..len].to_vec());
        let mut refused = 0;
        for (case, bytes) in flips.chain(cuts).enumerate() {
            fs::write(&place.path, &bytes).unwrap();
            match Memory::open(&place.url()).await {
                Ok(memory) => {
                    let db = Db { memory, ..Db::new() };
                    assert!(db.find(rawdoc! {}).await.unwrap() == expected, "case {case}");
                }
                Err(error) => {
                    assert_eq!(error.kind(), ErrorKind::InvalidInput, "case {case}: {error}");
                    refused += 1;
                }
            }
            assert!(place.bytes() == bytes, "case {case}");
        }
        assert!(refused > 20, "{refused}");
    }
}

//! Clients and servers that go away.

use std::time::{Duration, Instant};

use atomdoc::{bson::doc, prelude::*, serve::Server};

use crate::support::*;

/// A connection that says which driver it is of. One that says no more is a monitor.
fn introduced(server: &Server, driver: &str) -> Socket {
    let mut socket = Socket::to(server);
    socket.run(doc! { "hello": 1, "client": { "driver": { "name": driver } } });
    socket
}

fn wait_for_cursors(socket: &mut Socket, count: i64) {
    let began = Instant::now();
    while socket.open_cursors() != count {
        assert!(began.elapsed() < PATIENCE, "the cursors stay open");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[tokio::test]
async fn a_client_that_vanishes_leaves_no_cursor_and_no_lock() -> Result {
    let (server, _) = served().await?;
    let [_twins_monitor, mut twin, monitor, mut first, mut second, mut third] =
        [(); 6].map(|()| introduced(&server, "same"));
    twin.run(doc! { "insert": "c", "documents": [{ "_id": 1, "n": 0 }, { "_id": 2 }] });
    let add =
        |n| doc! { "update": "c", "updates": [{ "q": { "_id": 1 }, "u": { "$inc": { "n": n } } }] };
    first.run(doc! { "find": "c", "batchSize": 1, "noCursorTimeout": true });
    first.run(in_transaction(add(100), 1, true));
    let stream = second
        .run(doc! { "aggregate": "quiet", "pipeline": [{ "$changeStream": {} }], "cursor": {} });
    assert_eq!(twin.open_cursors(), 2);
    // Each of these is still waiting when its connection closes.
    first.send(add(1));
    second
        .send(doc! { "getMore": cursor_id(&stream), "collection": "quiet", "maxTimeMS": 600_000 });
    third.write(&[200, 0, 0, 0, 1]);
    drop((monitor, first, second, third));

    assert_eq!(twin.run(add(10)).get_i32("nModified")?, 1);
    wait_for_cursors(&mut twin, 0);
    assert_eq!(
        twin.run(doc! { "count": "c", "query": { "n": { "$in": [10, 11] } } }).get_i32("n")?,
        1
    );
    Ok(())
}

#[tokio::test]
async fn a_client_that_closes_one_connection_keeps_its_work() -> Result {
    let (server, _) = served().await?;
    let [_monitor, mut first, mut second] = [(); 3].map(|()| introduced(&server, "staying"));
    first.run(doc! { "insert": "c", "documents": [{}, {}] });
    let id = cursor_id(&first.run(doc! { "find": "c", "batchSize": 1 }));
    first.run(in_transaction(doc! { "insert": "c", "documents": [{}] }, 1, true));
    drop(first);
    // This one goes later, so once its cursor is closed the other has been spared.
    introduced(&server, "leaving").run(doc! { "find": "c", "batchSize": 1 });
    wait_for_cursors(&mut second, 1);

    assert_eq!(cursor_id(&second.run(doc! { "getMore": id, "collection": "c" })), 0);
    second.run(in_transaction(doc! { "commitTransaction": 1 }, 1, false));
    assert_eq!(second.run(doc! { "count": "c" }).get_i32("n")?, 3);
    Ok(())
}

#[tokio::test]
async fn dropping_the_server_frees_its_port_and_its_locks() -> Result {
    let db = atomdoc::connect("memory://").await?;
    let server = db.serve().await?;
    let (mut socket, port) = (Socket::to(&server), server.address().port());
    assert!(server.address().ip().is_loopback());
    assert_eq!(db.serve().port(port).await.unwrap_err().kind(), ErrorKind::Connection);
    socket.run(in_transaction(doc! { "insert": "c", "documents": [{ "_id": 1 }] }, 1, true));
    drop(server);

    db.transaction(async || db.raw("c").insert_one(doc! { "_id": 1 }).await).await?;
    let again = db.serve().port(port).await?;
    assert_eq!(Socket::to(&again).run(doc! { "count": "c" }).get_i32("n")?, 1);
    Ok(())
}

#[tokio::test]
async fn the_drivers_server_lasts_as_long_as_any_handle() -> Result {
    use atomdoc::Driver;

    let db = atomdoc::connect("memory://").await?;
    let backend = std::sync::Arc::downgrade(db.backend());
    let driver = db.driver().unwrap();
    drop(db);
    driver.collection("c").insert_one(doc! {}).await?;
    drop(driver);
    let began = Instant::now();
    while backend.strong_count() > 0 {
        assert!(began.elapsed() < PATIENCE, "the database stays in memory");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    Ok(())
}

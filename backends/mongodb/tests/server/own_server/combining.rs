use atomdoc_core::{
    Combining, ErrorKind, Options, ReadConcern, Result,
    backend::{Index, Intent, Operation, Write, WriteReport},
};
use atomdoc_servers::Topology;
use bson::{Decimal128, RawBson, RawDocumentBuf, doc, rawdoc};
use futures_util::{FutureExt, future::join_all};

use crate::support::{COLLECTION, Things, delay, eventually, fail, increment, modify, operators};

fn combining(things: &Things, combining: Combining) -> Things {
    things.with(Options { combining: Some(combining), ..Options::default() })
}

async fn get(things: &Things, filter: RawDocumentBuf) -> Vec<RawDocumentBuf> {
    things.find_as(Intent::Keyed, filter).await.unwrap()
}

/// The counter's value after adding to it.
async fn draw(things: &Things, name: &str, amount: i64) -> Result<i64> {
    let draw = modify(rawdoc! { "_id": name }, operators(rawdoc! { "$inc": { "n": amount } }));
    let counter = things.run_as(Intent::Draw, draw).await?.into_document()?.unwrap();
    Ok(counter.get_i64("n").unwrap_or_else(|_| counter.get_f64("n").unwrap() as i64))
}

/// Runs the gets alone and then all at once, and gives the number of requests that the latter took.
async fn compare_gets(things: &Things, filters: Vec<RawDocumentBuf>) -> usize {
    let mut alone = Vec::new();
    for filter in &filters {
        alone.push(get(things, filter.clone()).await);
    }
    assert_eq!(things.sent("find").len(), filters.len());
    assert_eq!(join_all(filters.into_iter().map(|filter| get(things, filter))).await, alone);
    things.sent("find").len()
}

#[tokio::test]
#[ignore = "needs a server"]
async fn each_get_finds_what_it_would_alone() {
    let (_cluster, things) = Things::own(Topology::Standalone).await;
    let document = |id: i32| rawdoc! { "_id": id, "a": { "b": format!("{id}") }, "c": id % 2 };
    things.fill((0..50).map(document)).await;
    let ids = || (0..60).chain(0..4);
    let number =
        |id: i32| [RawBson::Int32(id), RawBson::Int64(id.into()), RawBson::Double(id.into())];
    let by_id = ids().flat_map(number).map(|id| rawdoc! { "_id": id });
    assert!(compare_gets(&things, by_id.collect()).await <= 6);
    let typed = ids().map(|id| rawdoc! { "a.b": { "$eq": format!("{id}"), "$type": "string" } });
    assert!(compare_gets(&things, typed.collect()).await <= 6);
    let compound = ids().map(|id| rawdoc! { "a.b": format!("{id}"), "c": 0 });
    assert!(compare_gets(&things, compound.collect()).await <= 6);

    let decimal = |text: &str| RawBson::from(text.parse::<Decimal128>().unwrap());
    let large = (1i64 << 53) + 1;
    things
        .fill([
            rawdoc! { "k": [1, 2] },
            rawdoc! { "k": decimal("3.0") },
            rawdoc! { "k": 4.5 },
            rawdoc! { "k": large },
        ])
        .await;
    let odd = [
        0.into(),
        0.into(),
        1.into(),
        2.into(),
        3.into(),
        decimal("4.5"),
        4.5.into(),
        4.into(),
        large.into(),
        (large as f64).into(),
    ];
    compare_gets(&things, odd.into_iter().map(|k: RawBson| rawdoc! { "k": k }).collect()).await;

    things.run(Operation::DropCollection).await.unwrap();
    let collated = doc! { "create": COLLECTION, "collation": { "locale": "en", "strength": 2 } };
    things.driver().run_command(collated).await.unwrap();
    things.insert(rawdoc! { "_id": "ada" }).await.unwrap();
    compare_gets(&things, ["x", "y", "ada", "ADA", "bob"].map(|id| rawdoc! { "_id": id }).into())
        .await;
}

#[tokio::test]
#[ignore = "needs a server"]
async fn one_bad_insert_fails_only_its_own_call() {
    let (cluster, things) = Things::own(Topology::ReplicaSet).await;
    let index = Index {
        name: "a".into(),
        key: rawdoc! { "a": 1 },
        unique: true,
        sparse: true,
        ..Index::default()
    };
    things.run(Operation::CreateIndex(index)).await.unwrap();
    things.insert(rawdoc! { "_id": -1, "a": -1 }).await.unwrap();
    let insert = |id: i32| match id % 10 {
        3 => things.insert(rawdoc! { "_id": -1 }),
        5 => things.insert(rawdoc! { "a": -1 }),
        7 => things.insert(rawdoc! { "_id": [id] }),
        _ => things.insert(rawdoc! { "a": id }),
    };
    for (id, outcome) in join_all((0..100).map(insert)).await.into_iter().enumerate() {
        match id % 10 {
            3 => assert_eq!(outcome.unwrap_err().index(), Some("_id_")),
            5 => assert_eq!(outcome.unwrap_err().index(), Some("a")),
            7 => assert_eq!(outcome.unwrap_err().code(), Some(53)),
            _ => assert_eq!(outcome.unwrap().inserted, 1),
        }
    }
    assert_eq!(things.count().await, 71);

    // A few refusals cost a request each, and the other calls still share.
    things.sent("insert");
    let some_refused = (100..200).map(|id| insert(if id % 50 == 13 { 3 } else { id * 10 }));
    assert_eq!(join_all(some_refused).await.iter().flatten().count(), 98);
    assert!(things.sent("insert").len() <= 10);

    // A shared request in doubt leaves each call in doubt, and none is repeated.
    fail(
        &cluster,
        100,
        &["insert", "commitTransaction"],
        doc! { "writeConcernError": { "code": 64, "errmsg": "no majority" } },
    );
    let outcomes = join_all((0..20).map(|_| things.insert(rawdoc! {}))).await;
    assert!(
        outcomes
            .into_iter()
            .all(|outcome| outcome.unwrap_err().kind() == ErrorKind::OutcomeUnknown)
    );
    assert_eq!(things.count().await, 189);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server"]
async fn tasks_read_their_own_writes_and_draws_leave_no_gaps() {
    let (_cluster, things) = Things::own(Topology::ReplicaSet).await;
    things.insert(rawdoc! { "_id": "double", "n": 0.0 }).await.unwrap();
    let task = |task: i32| {
        let things = combining(&things, Combining::Standard);
        tokio::spawn(async move {
            let (name, amount) = (["long", "double"][task as usize % 2], i64::from(task % 3 + 1));
            let mut drawn = Vec::new();
            for id in task * 10..task * 10 + 10 {
                assert_eq!(get(&things, rawdoc! { "_id": id }).await, []);
                things.insert(rawdoc! { "_id": id, "n": 0 }).await.unwrap();
                assert_eq!(
                    things.write_as(Intent::Keyed, increment(id)).await.unwrap().modified,
                    1
                );
                assert_eq!(
                    get(&things, rawdoc! { "_id": id }).await,
                    [rawdoc! { "_id": id, "n": 1 }]
                );
                let last = draw(&things, name, amount).await.unwrap();
                drawn.extend(last - amount + 1..=last);
            }
            drawn
        })
    };
    let drawn = join_all((0..64).map(task)).await;
    for counter in 0..2 {
        let mut numbers: Vec<i64> = drawn
            .iter()
            .skip(counter)
            .step_by(2)
            .flat_map(|task| task.as_ref().unwrap().clone())
            .collect();
        numbers.sort_unstable();
        assert!(numbers.iter().copied().eq(1..=numbers.len() as i64));
    }
    assert!(things.sent("findAndModify").len() < 640);
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_counter_near_its_end_serves_every_draw_that_fits() {
    let (_cluster, things) = Things::own(Topology::Standalone).await;
    things.insert(rawdoc! { "_id": "c", "n": i64::MAX - 5 }).await.unwrap();
    let mut drawn: Vec<_> =
        join_all((0..10).map(|_| draw(&things, "c", 1))).await.into_iter().flatten().collect();
    drawn.sort_unstable();
    assert!(drawn.into_iter().eq(i64::MAX - 4..=i64::MAX));
}

#[tokio::test]
#[ignore = "needs a server"]
async fn updates_share_unless_told_not_to_and_each_gets_its_own_report() {
    let (_cluster, things) = Things::own(Topology::ReplicaSet).await;
    things
        .fill((0..40).map(|id| {
            if id % 4 == 1 {
                rawdoc! { "_id": id, "n": "text" }
            } else {
                rawdoc! { "_id": id }
            }
        }))
        .await;
    let apart = combining(&things, Combining::Off);
    join_all((0..40).map(|id| apart.write_as(Intent::Keyed, increment(id)))).await;
    assert_eq!(things.sent("update").len(), 40);

    let write = |id: i32| match id % 4 {
        2 => increment(-id),
        3 => {
            let change = operators(rawdoc! { "$set": { "n": 1 } });
            Write::Update {
                query: rawdoc! { "_id": -id }.into(),
                change,
                upsert: true,
                many: false,
            }
        }
        _ => increment(id),
    };
    for (id, outcome) in
        (0..).zip(join_all((0..40).map(|id| things.write_as(Intent::Keyed, write(id)))).await)
    {
        let outcome = outcome.map(|report| (report.matched, report.modified, report.upserted));
        let expected = [
            Ok((1, 1, vec![])),
            Err(Some(14)),
            Ok((0, 0, vec![])),
            Ok((0, 0, vec![(0, RawBson::Int32(-id))])),
        ];
        assert_eq!(outcome.map_err(|error| error.code()), expected[id as usize % 4]);
    }

    things.sent("update");
    let unrefused = (0..40)
        .map(|id| things.write_as(Intent::Keyed, write(id * 4 + [0, 2, 3][id as usize % 3])));
    let reports: Vec<_> = join_all(unrefused).await.into_iter().map(Result::unwrap).collect();
    let total = |count: fn(&WriteReport) -> u64| reports.iter().map(count).sum::<u64>();
    assert_eq!(
        (total(|it| it.matched), total(|it| it.modified), total(|it| it.upserted.len() as u64)),
        (7, 4, 10)
    );
    assert_eq!(things.sent("update").len(), if things.has_bulk_write().await { 8 } else { 40 });
}

#[tokio::test]
#[ignore = "needs a server"]
async fn only_calls_with_equal_options_and_no_transaction_share() {
    let (_cluster, things) = Things::own(Topology::ReplicaSet).await;
    let inserts = async |caller: &Things| {
        join_all((0..20).map(|_| caller.insert(rawdoc! {}).map(Result::unwrap))).await;
        things.sent("insert").len()
    };
    assert_eq!(inserts(&combining(&things, Combining::Off)).await, 20);
    let inside = things.begin().await;
    assert_eq!(inserts(&inside).await, 20);
    assert!(inserts(&things).await <= 4);
    inside.run(Operation::Commit).await.unwrap();

    things.fill((0..40).map(|id| rawdoc! { "_id": id })).await;
    let careful =
        things.with(Options { read_concern: Some(ReadConcern::Majority), ..Options::default() });
    join_all((0..40).map(|id| get([&things, &careful][id as usize % 2], rawdoc! { "_id": id })))
        .await;
    let finds = things.sent("find");
    assert!(finds.len() <= 8);
    for find in finds {
        let wanted = find.get_document("filter").unwrap().get("_id").unwrap();
        let ids = wanted
            .as_document()
            .map_or(vec![wanted.clone()], |any| any.get_array("$in").unwrap().clone());
        assert!(
            ids.iter()
                .all(|id| (id.as_i32().unwrap() % 2 == 1) == find.contains_key("readConcern"))
        );
    }
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_caller_that_stalls_or_gives_up_does_not_affect_the_others() {
    let (cluster, things) = Things::own(Topology::Standalone).await;
    let mut stalled = draw(&things, "c", 1).boxed();
    assert!((&mut stalled).now_or_never().is_none());
    // Cancelled while queued: it takes no number.
    assert!(draw(&things, "c", 1_000).now_or_never().is_none());
    // The stalled caller's own request goes on without it.
    let mut first_two = [draw(&things, "c", 1).await.unwrap(), 0];
    eventually(async || things.find(rawdoc! { "n": 2 }).await.unwrap().len() == 1).await;

    // Cancelled after its shared request went out: the other caller still gets its answer.
    fail(&cluster, 1, &["findAndModify"], delay(300));
    things.sent("findAndModify");
    let (mut leaving, mut staying) = (draw(&things, "c", 1).boxed(), draw(&things, "c", 1).boxed());
    assert!((&mut leaving).now_or_never().is_none() && (&mut staying).now_or_never().is_none());
    eventually(async || things.sent("findAndModify").len() == 1).await;
    drop(leaving);
    assert_eq!(staying.await.unwrap(), 4);
    first_two[1] = stalled.await.unwrap();
    assert!(matches!(first_two, [1, 2] | [2, 1]), "{first_two:?}");
}

#[tokio::test]
#[ignore = "needs a server"]
async fn queues_and_batches_are_bounded() {
    let (_cluster, things) = Things::own(Topology::Standalone).await;
    let calls = (0..4_200).map(|_| things.insert(rawdoc! {}).map(Result::unwrap));
    tokio::task::unconstrained(join_all(calls)).await;
    let sizes: Vec<_> = things
        .sent("insert")
        .iter()
        .map(|insert| insert.get_array("documents").unwrap().len())
        .collect();
    assert_eq!((sizes.iter().sum::<usize>(), sizes.iter().max()), (4_200, Some(&256)));
    assert_eq!(sizes.iter().filter(|size| **size == 1).count(), 4_200 - 4_096);
}

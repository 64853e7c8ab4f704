use std::sync::mpsc;

use atomdoc::{
    AuditReport, Problem, Result,
    bson::{Bson, Document, UuidRepresentation, doc},
    prelude::*,
    testing::{Explore, Fault, Op, TestDb},
};

use super::{UUID, binary, id};
use crate::support::{seeded, stored};

#[derive(Debug, Serialize, Deserialize, Embedded)]
struct Line {
    quantity: i32,
}

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "orders")]
struct Order {
    #[serde(rename = "_id")]
    id: i32,
    #[serde(alias = "customer")]
    buyer: ObjectId,
    #[serde(default)]
    #[document(inc)]
    views: i64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    lines: Vec<Line>,
    #[serde(default, skip_serializing_if = "Option::is_none", with = "atomdoc::date")]
    at: Option<DateTime>,
    #[serde(default, skip_serializing_if = "Option::is_none", with = "atomdoc::uuid")]
    device: Option<uuid::Uuid>,
}

fn order(number: i32, fields: Document) -> Document {
    let mut order = doc! { "_id": number, "buyer": id(1), "views": 0_i64 };
    order.extend(fields);
    order
}

fn mixed() -> [Document; 7] {
    let java = [
        0x77, 0x46, 0x55, 0x44, 0x33, 0x22, 0x11, 0, 0xff, 0xee, 0xdd, 0xcc, 0xbb, 0xaa, 0x99, 0x88,
    ];
    [
        order(0, doc! {}),
        order(
            1,
            doc! { "views": 7.0, "lines": [{ "quantity": 1.0, "gift": true }, { "quantity": 2.0 }], "extra": 1.0 },
        ),
        doc! { "_id": 2, "customer": id(1).to_hex() },
        order(3, doc! { "at": "1970-01-01T01:00:00+01:00", "device": UUID.to_string() }),
        order(4, doc! { "at": Bson::Undefined, "views": 1 }),
        order(5, doc! { "views": "many", "buyer": 5, "lines": [{ "quantity": 1.0 }] }),
        order(6, doc! { "device": binary(3, &java) }),
    ]
}

fn counts(report: &AuditReport) -> [u64; 4] {
    [report.checked, report.undecodable, report.drifted, report.repaired]
}

#[atomdoc::test]
async fn an_audit_lists_each_field_and_changes_nothing(db: Database) -> Result<()> {
    let orders = seeded::<Order>(&db, mixed()).await?;
    let report = db.audit::<Order>().await?;
    let table = "\
7 checked, 2 undecodable, 4 drifted

field             problem              stored                                 count  sample ids
at                drifted, unreadable  a string                                   1  3
at                drifted              undefined                                  1  4
buyer             undecodable          an Int32                                   1  5
buyer             drifted              a string                                   1  2
buyer             drifted              a value under the old name `customer`      1  2
device            undecodable          a UUID (binary of subtype 3)               1  6
device            drifted, unreadable  a string                                   1  3
lines[].quantity  drifted              a double                                   1  1
views             undecodable          a string                                   1  5
views             drifted              a double                                   1  1
views             drifted              an Int32                                   1  4
views             drifted              nothing                                    1  2
";
    assert_eq!(report.to_string(), table);
    assert_eq!(stored(&orders).await?, mixed());
    assert_eq!(counts(&db.audit::<Order>().collection("none").await?), [0; 4]);
    Ok(())
}

#[atomdoc::test]
async fn unknown_fields_and_another_order_hide_no_drift_among_many(db: Database) -> Result<()> {
    let mongoose = |number: i32| {
        let quantity = if number % 100 == 7 { Bson::Double(1.0) } else { Bson::Int32(1) };
        let lines = vec![doc! { "quantity": 2 }, doc! { "_id": id(2), "quantity": quantity }];
        let mut order = doc! { "_id": number, "lines": lines, "__v": 0, "buyer": id(1) };
        order.extend((number % 100 != 8).then(|| ("views".to_owned(), Bson::Int64(0))));
        order.extend((number % 100 == 9).then(|| ("at".to_owned(), Bson::Undefined)));
        order
    };
    seeded::<Order>(&db, (0..1500).map(mongoose)).await?;
    assert_eq!(counts(&db.audit::<Order>().await?), [1500, 0, 45, 0]);
    assert_eq!(counts(&db.repair::<Order>().await?), [1500, 0, 45, 45]);
    assert_eq!(counts(&db.audit::<Order>().await?), [1500, 0, 0, 0]);
    Ok(())
}

#[atomdoc::test]
async fn a_repair_rewrites_only_what_has_drifted(db: Database) -> Result<()> {
    let orders = seeded::<Order>(&db, mixed()).await?;
    assert_eq!(counts(&db.repair::<Order>().await?), [7, 2, 4, 4]);
    let (mut expected, device) = (mixed(), binary(4, UUID.as_bytes()));
    let lines = [doc! { "quantity": 1, "gift": true }, doc! { "quantity": 2 }];
    expected[1] = order(1, doc! { "views": 7_i64, "lines": &lines[..], "extra": 1.0 });
    expected[2] = order(2, doc! {});
    expected[3] = order(3, doc! { "at": DateTime::from_millis(0), "device": &device });
    expected[4] = order(4, doc! { "views": 1_i64 });
    assert_eq!(stored(&orders).await?, expected);

    let again = db.repair::<Order>().legacy_uuids(UuidRepresentation::JavaLegacy).await?;
    assert_eq!(counts(&again), [7, 1, 1, 1]);
    assert_eq!(orders.count(Order::DEVICE.eq(UUID)).await?, 2);
    Ok(())
}

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "owners")]
struct Owner {
    #[serde(rename = "_id")]
    id: ObjectId,
    #[document(unique)]
    number: i64,
}

#[atomdoc::test]
async fn replica_set_an_id_changes_only_when_asked(db: Database) -> Result<()> {
    let ids: [Bson; 3] = [id(1).to_hex().into(), id(2).to_hex().into(), id(2).into()];
    let owner = |(id, number): (&Bson, i32)| doc! { "_id": id, "number": number, "extra": 1 };
    let owners = seeded::<Owner>(&db, ids.iter().zip(0..).map(owner)).await?;
    assert_eq!(counts(&db.repair::<Owner>().await?), [3, 0, 3, 1]);
    let first = stored(&owners).await?.remove(0);
    assert_eq!(first, doc! { "_id": &ids[0], "number": 0_i64, "extra": 1 });

    let report = db.repair::<Owner>().change_ids().await?;
    assert_eq!(counts(&report), [3, 0, 2, 1]);
    let left = report.findings.iter().find(|it| it.problem == Problem::NotRepaired).unwrap();
    assert!(left.detail.contains("duplicate key") && left.sample_ids == ids[1..2], "{left:?}");
    let all = stored(&owners).await?;
    assert_eq!((all.len(), &all[1]), (3, &doc! { "_id": id(1), "number": 0_i64, "extra": 1 }));
    Ok(())
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "essays")]
struct Essay {
    #[serde(alias = "body")]
    text: String,
}

#[atomdoc::test]
async fn replica_set_a_field_too_large_to_send_twice_is_repaired(db: Database) -> Result<()> {
    let essays = seeded::<Essay>(&db, [doc! { "body": "a".repeat(10 << 20) }]).await?;
    assert_eq!(counts(&db.repair::<Essay>().await?), [1, 0, 1, 1]);
    assert_eq!(essays.raw().count(doc! { "text": { "$exists": true }, "body": null }).await?, 1);
    Ok(())
}

#[tokio::test]
async fn a_repair_shows_its_progress_and_goes_on_after_a_failure() -> Result<()> {
    let db = TestDb::new();
    seeded::<Order>(&db, (0..2_500).map(|it| order(it, doc! { "views": 1.0 }))).await?;
    db.inject(Fault::lose_reply().only(Op::Update).skip(1));
    assert!(db.repair::<Order>().await.is_err());
    let (sender, shown) = mpsc::channel();
    let report = db.repair::<Order>().progress(move |it| _ = sender.send(it.checked)).await?;
    assert!(report.repaired > 0 && report.repaired < 2_500, "{report}");
    let shown = Vec::from_iter(shown);
    assert!(shown.len() >= 3 && shown.is_sorted() && shown.last() == Some(&2_500), "{shown:?}");
    assert_eq!(counts(&db.audit::<Order>().await?), [2_500, 0, 0, 0]);
    Ok(())
}

async fn repair_beside_writers(db: &Database, count: i32) -> Result<()> {
    let orders = seeded::<Order>(db, (0..count).map(|it| order(it, doc! { "views": 1.0 }))).await?;
    let view = async || {
        for _ in 0..5 {
            orders.update_many(Filter::all(), Order::update().inc(Order::VIEWS, 1)).await?;
        }
        Ok(())
    };
    tokio::try_join!(db.repair::<Order>(), view())?;
    assert_eq!(
        orders.raw().count(doc! { "views": { "$eq": 6, "$type": "long" } }).await?,
        count as u64
    );
    Ok(())
}

#[atomdoc::test]
async fn a_repair_loses_no_concurrent_write(db: Database) -> Result<()> {
    repair_beside_writers(&db, 200).await
}

#[test]
fn a_repair_loses_no_write_in_any_order() {
    Explore::new().runs(50).run(async |db| Ok(repair_beside_writers(&db, 3).await?));
}

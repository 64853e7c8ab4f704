use atomdoc::{
    Error, Result,
    bson::doc,
    prelude::*,
    testing::{Explore, Fault},
};

use crate::support::{fails, in_parallel};

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "invoices")]
struct Invoice {
    #[serde(rename = "_id")]
    id: ObjectId,
    #[document(tenant)]
    org: i32,
    #[document(auto_increment(gapless, per_tenant))]
    number: i64,
    #[document(unique, set_on_insert)]
    order: i64,
}

/// Every third order is cancelled after it has drawn its number.
async fn bill(invoices: Repository<Invoice>, order: i64) -> Result<i64> {
    let body = || async {
        let invoice = invoices.create(NewInvoice { order }).await?;
        match order % 3 {
            0 => Err(Error::new(ErrorKind::InvalidInput, "cancelled")),
            _ => Ok(invoice.number),
        }
    };
    invoices.database().transaction(body).await
}

async fn check_one_to_n(invoices: &Repository<Invoice>) -> Result<i64> {
    let numbers = invoices.distinct(Invoice::NUMBER, Filter::all()).await?;
    let count = invoices.count(Filter::all()).await? as i64;
    assert_eq!(numbers, Vec::from_iter(1..=count));
    Ok(count)
}

#[atomdoc::test]
async fn replica_set_a_rollback_gives_the_number_back(db: Database) -> Result<()> {
    let counter = db.counter("invoice").gapless();
    let outside = fails(counter.next().await, ErrorKind::Transaction);
    assert!(outside.to_string().contains("db.transaction"), "{outside}");
    let undone = db.transaction(async || {
        assert_eq!((counter.reserve(5).await?, counter.current().await?), (1..6, 5));
        Err::<(), _>(Error::new(ErrorKind::InvalidInput, "cancelled"))
    });
    fails(undone.await, ErrorKind::InvalidInput);
    assert_eq!(db.transaction(async || counter.next().await).await?, 1);
    assert_eq!(db.counter("invoice").current().await?, 1);
    Ok(())
}

#[atomdoc::test]
async fn replica_set_rivals_leave_one_to_n_for_each_tenant(db: Database) -> Result<()> {
    let all = db.repository::<Invoice>().await?;
    in_parallel(36, |at| bill(all.for_tenant(at as i32 % 2), at as i64)).await;
    for org in 0..2 {
        assert_eq!(check_one_to_n(&all.for_tenant(org)).await?, 12);
    }
    Ok(())
}

#[atomdoc::test]
async fn replica_set_bulks_upserts_and_imports_leave_no_gap(db: Database) -> Result<()> {
    let invoices = db.repository::<Invoice>().await?.for_tenant(1);
    fails(invoices.create(NewInvoice { order: 1 }).await, ErrorKind::Transaction);
    db.raw("invoices").insert_one(doc! { "org": 1, "number": 1_i64, "order": 1_i64 }).await?;
    let bulk =
        |last| invoices.bulk().create(NewInvoice { order: 2 }).create(NewInvoice { order: last });
    fails(db.transaction(async || bulk(1).await).await, ErrorKind::DuplicateKey);
    db.transaction(async || {
        bulk(3).await?;
        invoices.insert_one(&Invoice { id: db.new_id(), org: 1, number: 4, order: 4 }).await?;
        let upsert = || invoices.upsert(Invoice::by_order(5), Invoice::update().dynamic());
        upsert().await?;
        upsert().await
    })
    .await?;
    assert_eq!(bill(invoices.clone(), 7).await?, 6);
    assert_eq!(check_one_to_n(&invoices).await?, 6);
    Ok(())
}

#[test]
fn faults_and_dropped_calls_leave_no_gap() {
    Explore::new().runs(60).run(async |db| {
        let invoices = db.repository::<Invoice>().await?.for_tenant(1);
        for fault in [Fault::lose_reply(), Fault::lose_request(), Fault::conflict()] {
            db.inject(fault.chance(0.05));
        }
        let impatient = db.transaction(|| async {
            let create = invoices.create(NewInvoice { order: 100 });
            _ = tokio::time::timeout(std::time::Duration::from_millis(80), create).await;
            Ok::<_, Error>(())
        });
        let bills = futures_util::future::join_all((0..6).map(|it| bill(invoices.clone(), it)));
        _ = tokio::join!(impatient, bills);
        db.heal();
        assert!(check_one_to_n(&invoices).await? >= 4);
        Ok(())
    });
}

#[cfg(feature = "mongodb")]
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server"]
async fn own_server_failover_leaves_no_gap() -> Result<()> {
    let mut cluster = atomdoc_servers::Cluster::start(atomdoc_servers::Topology::ThreeNodes);
    let db = atomdoc::connect(&cluster.url("shop")).await?;
    let invoices = db.repository::<Invoice>().await?.for_tenant(1);
    let load = in_parallel(4, |task| {
        let invoices = invoices.clone();
        async move {
            let mut told = Vec::new();
            for turn in 0..45 {
                told.extend(bill(invoices.clone(), task as i64 * 45 + turn).await);
            }
            told
        }
    });
    let disturb = async {
        while invoices.count(Filter::all()).await? < 20 {}
        tokio::task::block_in_place(|| cluster.kill_primary());
        Ok::<_, Error>(())
    };
    let (told, disturbed) = tokio::join!(load, disturb);
    disturbed?;
    let mut told = told.concat();
    told.sort_unstable();
    assert_eq!((told, check_one_to_n(&invoices).await?), (Vec::from_iter(1..=120), 120));
    Ok(())
}

use atomdoc::{Result, bson::doc, prelude::*};
use futures_util::future::try_join_all;

use crate::support::fails;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "lines", capped(bytes = 4096, documents = 5))]
struct Line {
    #[serde(rename = "_id")]
    id: i32,
    text: String,
}

#[atomdoc::test]
async fn a_pipeline_cannot_replace_a_capped_collection(db: Database) -> Result<()> {
    let lines = db.repository::<Line>().await?;
    db.raw("drafts").insert_one(doc! { "_id": 1, "text": "" }).await?;
    let refusal = db.raw("drafts").aggregate([doc! { "$out": "lines" }]).await.unwrap_err();
    assert_eq!((refusal.code(), lines.count(Filter::all()).await?), (Some(17152), 0));
    Ok(())
}

#[atomdoc::test]
async fn a_capped_collection_keeps_the_newest(db: Database) -> Result<()> {
    let lines = db.repository::<Line>().await?;
    let line = |id, length| Line { id, text: "x".repeat(length) };
    let ids = async || {
        Ok::<_, atomdoc::Error>(Vec::from_iter(
            lines.find(Filter::all()).await?.iter().map(|it| it.id),
        ))
    };
    try_join_all((100..140).map(|id| lines.insert_one(&line(id, 1)).into_future())).await?;
    for id in 0..8 {
        lines.insert_one(&line(id, 1)).await?;
    }
    assert_eq!(ids().await?, [3, 4, 5, 6, 7]);
    for id in 8..11 {
        lines.insert_one(&line(id, 1500)).await?;
    }
    assert_eq!(ids().await?, [9, 10]);
    assert!(db.transaction(async || lines.insert_one(&line(11, 1)).await).await.is_err());
    assert!(db.schema_plan::<Line>().await?.changes().is_empty());
    Ok(())
}

#[atomdoc::test]
async fn a_collection_of_another_kind_is_refused(db: Database) -> Result<()> {
    #[derive(Debug, PartialEq, Serialize, Deserialize, Document)]
    #[document(collection = "lines", clustered)]
    struct Clustered {
        #[serde(rename = "_id")]
        id: i32,
        #[document(index)]
        text: String,
    }
    let lines = db.repository::<Clustered>().await?;
    lines.insert_many([3, 1, 2].map(|id| Clustered { id, text: "same".into() })).await?;
    let sorted = lines.find(Filter::all()).sort(Clustered::TEXT.asc()).await?;
    assert_eq!(Vec::from_iter(sorted.iter().map(|it| it.id)), [1, 2, 3]);
    fails(lines.insert_one(&sorted[0]).await, ErrorKind::DuplicateKey);
    assert!(db.schema_plan::<Clustered>().await?.changes().is_empty());
    fails(db.repository::<Line>().await, ErrorKind::Schema);
    Ok(())
}

#[atomdoc::test]
async fn a_time_series_feeds_a_report(db: Database) -> Result<()> {
    #[derive(Debug, PartialEq, Serialize, Deserialize, Document)]
    #[document(collection = "readings", time_series(time = at, meta = sensor, granularity = "minutes"))]
    struct Reading {
        #[document(tenant)]
        site: i32,
        sensor: i32,
        #[document(ttl = "3650d")]
        at: DateTime,
        watts: i64,
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize, Document)]
    #[document(collection = "totals")]
    struct Total {
        #[serde(rename = "_id")]
        sensor: i32,
        watts: i64,
    }
    let (sites, now) = (db.repository::<Reading>().await?, DateTime::now().timestamp_millis());
    let reading = |site, watts: i64| Reading {
        site,
        sensor: watts as i32 % 2,
        at: DateTime::from_millis(now + watts),
        watts,
    };
    let readings = sites.for_tenant(1);
    try_join_all((0..40).map(|watts| readings.insert_one(&reading(1, watts)).into_future()))
        .await?;
    sites.for_tenant(2).insert_many([reading(2, 1000)]).await?;
    assert_eq!(
        readings.find_one(Filter::all()).sort(Reading::AT.desc()).await?,
        Some(reading(1, 39))
    );
    let page = readings.find(Reading::SENSOR.eq(1)).sort(Reading::AT.asc()).page(2, None).await?;
    assert_eq!(page.items, [reading(1, 1), reading(1, 3)]);
    assert!(db.schema_plan::<Reading>().await?.changes().is_empty());

    let totals = db.repository::<Total>().await?;
    let group =
        || Group::new().by(Total::SENSOR, Reading::SENSOR).sum(Total::WATTS, Reading::WATTS);
    assert_eq!(readings.aggregate(Filter::all()).group(group()).write_to(&totals).await?, 2);
    readings.delete_many(Reading::WATTS.gte(4)).await?;
    readings.aggregate(Reading::SENSOR.eq(1)).group(group()).write_to(&totals).await?;
    let stored = totals.find(Filter::all()).sort(Total::SENSOR.asc()).await?;
    assert_eq!(stored, [Total { sensor: 0, watts: 380 }, Total { sensor: 1, watts: 4 }]);
    Ok(())
}

use std::cmp::Reverse;

use super::*;

#[atomdoc::test]
async fn facets_give_what_their_pipelines_give(db: Database) -> Result<()> {
    let (sales, mut all) = sales(&db).await?;
    let report = |filter: Filter<Sale>| {
        sales.aggregate(filter).sort(Sale::AT.asc()).facets(|rows| {
            let best = rows.clone().sort(Sale::AMOUNT.desc()).skip(1).limit(12);
            (rows.clone().group(Group::new().count(Count::COUNT)), best, rows)
        })
    };
    let (counts, best, oldest_first) = tokio::spawn(report(Filter::all())).await.unwrap()?;
    assert_eq!(counts, [Count { count: 30 }]);
    assert_eq!(oldest_first, all);
    all.sort_by_key(|sale| Reverse((sale.amount, sale.id)));
    assert_eq!(best, all[1..13]);
    assert_eq!(report(Sale::ID.lt(0)).await?, (vec![], vec![], vec![]));
    Ok(())
}

#[atomdoc::test]
async fn facets_keep_to_their_tenant(db: Database) -> Result<()> {
    let (sales, all) = sales(&db).await?;
    // This divides by zero for a sale of the other shop.
    let can_fail = (Sale::ID / (Sale::ID - 31)).lt(-10);
    let (late, pairs) = sales
        .aggregate(Filter::all())
        .facets(|rows| {
            let pairs = rows.clone().join(&sales, (Sale::AMOUNT, Sale::AMOUNT));
            (rows.filter(can_fail), pairs.group(Group::new().count(Count::COUNT)))
        })
        .await?;
    assert_eq!(late, all[29..]);
    let equals =
        |sale: &Sale| all.iter().filter(|other| other.amount == sale.amount).count() as u32;
    assert_eq!(pairs, [Count { count: all.iter().map(equals).sum() }]);

    let other = db.repository::<Sale>().await?.for_tenant("NORTH");
    for stranger in [other.aggregate(Filter::all()), sales.aggregate(Sale::ID.eq(1))] {
        let refused = sales.aggregate(Filter::all()).facets(|rows| (rows, stranger)).await;
        is_refused(refused, "must continue the rows");
    }
    Ok(())
}

use super::*;

#[derive(Debug, PartialEq, Serialize, Deserialize, Embedded)]
struct Bands {
    amount: Option<i64>,
    rating: Option<u8>,
    region: Option<String>,
}

fn reached<T: PartialOrd + Clone>(boundaries: &[T], value: &T) -> Option<T> {
    boundaries.iter().rfind(|boundary| *boundary <= value).cloned()
}

#[atomdoc::test]
async fn a_bucket_is_the_last_boundary_reached(db: Database) -> Result<()> {
    let (sales, all) = sales(&db).await?;
    let regions = ["$amount", "b"].map(String::from);
    let bands = Project::new()
        .set(Bands::AMOUNT, Sale::AMOUNT.bucket([5, 20, 30]))
        .set(Bands::RATING, Sale::RATING.bucket([0, 3]))
        .set(Bands::REGION, Sale::REGION.bucket(regions.clone()));
    let expected = all.iter().map(|sale| Bands {
        amount: reached(&[5, 20, 30], &sale.amount),
        rating: sale.rating.and_then(|rating| reached(&[0, 3], &rating)),
        region: reached(&regions, &sale.region),
    });
    let rows = sales.aggregate(Filter::all()).sort(Sale::ID.asc()).project(bands).await?;
    assert_eq!(rows, Vec::from_iter(expected));

    // A stored date has whole milliseconds, so it is before a boundary that is a moment later.
    let boundary = all[28].at + TimeDelta::nanoseconds(1);
    assert_eq!(sales.find(Sale::AT.bucket([boundary]).ne(None)).await?, all[29..]);
    Ok(())
}

#[atomdoc::test]
async fn boundaries_must_ascend(db: Database) -> Result<()> {
    let (sales, _) = sales(&db).await?;
    for boundaries in [vec![], vec![2.0, 1.0], vec![1.0, 1.0], vec![f64::NAN], vec![0.0, f64::NAN]]
    {
        let bucket = Sale::AMOUNT.cast::<f64>().bucket(boundaries);
        is_refused(sales.find(bucket.eq(1.0)).await, "each greater than the one before");
    }
    is_refused(sales.find(Sale::RATING.bucket([None, Some(1)]).eq(Some(Some(1)))).await, "`None`");
    Ok(())
}

#[derive(Debug, PartialEq, Serialize, Deserialize, Embedded)]
struct Range {
    from: i64,
    to: i64,
    count: usize,
    #[serde(default)]
    latest: Vec<i32>,
}

#[atomdoc::test]
async fn automatic_buckets_keep_equal_values_together(db: Database) -> Result<()> {
    let (sales, all) = sales(&db).await?;
    let range = || {
        Group::new().min(Range::FROM, Sale::AMOUNT).max(Range::TO, Sale::AMOUNT).count(Range::COUNT)
    };
    let buckets = |filter: Filter<Sale>, count| {
        let group = range().top(Range::LATEST, 2, Sale::AT.desc(), Sale::ID);
        sales.aggregate(filter).auto_buckets(count, Sale::AMOUNT, group)
    };
    let expected = |(from, to)| {
        let own = || all.iter().filter(|sale| (from..=to).contains(&sale.amount));
        Range {
            from,
            to,
            count: own().count(),
            latest: own().rev().take(2).map(|it| it.id).collect(),
        }
    };
    assert_eq!(buckets(Filter::all(), 3).await?, [(0, 10), (20, 40)].map(expected));
    assert_eq!(
        buckets(Filter::all(), u64::MAX).await?,
        [0, 10, 20, 40].map(|it| expected((it, it)))
    );
    assert_eq!(buckets(Sale::ID.lt(0), 2).await?, []);
    is_refused(buckets(Filter::all(), 0).await, "`auto_buckets` needs a count of at least 1");

    let counts = Group::new().count(Count::COUNT);
    let thirds = sales.aggregate(Filter::all()).auto_buckets(3, Sale::AT, counts).await?;
    assert_eq!(thirds, [10, 10, 10].map(|count| Count { count }));

    let in_order = range().push(Range::LATEST, Sale::ID);
    let refused = sales.aggregate(Filter::all()).auto_buckets(2, Sale::AMOUNT, in_order);
    is_refused(refused.await, "cannot have `by`");
    Ok(())
}

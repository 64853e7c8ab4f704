use super::*;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
struct Point {
    period: String,
    region: String,
    revenue: i64,
    rating: Option<u8>,
    note: String,
}

/// One region's series, from a walk over every hour between its first sale and its last.
fn series(sales: &[Sale], format: &str) -> Vec<Point> {
    let name = |time: Time| time.format(format).to_string();
    let hours = (0..).map(|hours| sales[0].at + TimeDelta::hours(hours));
    let mut periods =
        Vec::from_iter(hours.take_while(|it| *it <= sales[sales.len() - 1].at).map(name));
    periods.dedup();
    let mut rating = None;
    let point = |period: String| {
        let own = Vec::from_iter(sales.iter().filter(|sale| name(sale.at) == period));
        rating = own.iter().map(|sale| sale.rating).max().unwrap_or(rating);
        let note = if own.is_empty() { "$note" } else { "sold" }.into();
        let revenue = own.iter().map(|sale| sale.amount).sum();
        Point { period, region: sales[0].region.clone(), revenue, rating, note }
    };
    periods.into_iter().map(point).collect()
}

#[atomdoc::test]
async fn gaps_in_each_period_are_filled(db: Database) -> Result<()> {
    let (sales, all) = sales(&db).await?;
    let cases = [
        (Sale::AT.hour(), Gaps::hours(Point::PERIOD), "%Y-%m-%dT%H:00"),
        (Sale::AT.day(), Gaps::days(Point::PERIOD), "%Y-%m-%d"),
        (Sale::AT.week(), Gaps::weeks(Point::PERIOD), "%G-W%V"),
        (Sale::AT.month(), Gaps::months(Point::PERIOD), "%Y-%m"),
    ];
    let is_kept = |id: &i32| !(13..27).contains(id);
    let kept = Vec::from_iter(all.into_iter().filter(|sale| is_kept(&sale.id)));
    for (period, gaps, format) in cases {
        let group = Group::new()
            .by(Point::PERIOD, period)
            .by(Point::REGION, Sale::REGION)
            .sum(Point::REVENUE, Sale::AMOUNT)
            .max(Point::RATING, Sale::RATING)
            .first(Point::NOTE, Expr::<Sale, _>::literal("sold".to_owned()));
        let gaps = gaps
            .partition_by(Point::REGION)
            .set(Point::REVENUE, 0)
            .set(Point::NOTE, "$note")
            .carry(Point::RATING);
        let filter = Sale::ID.is_in((0..36).filter(is_kept));
        let rows = sales.aggregate(filter).group(group).fill_gaps(gaps).await?;
        assert_eq!(rows, REGIONS.map(|name| series(&of_region(&kept, name), format)).concat());
    }
    Ok(())
}

#[derive(Debug, PartialEq, Serialize, Deserialize, Embedded)]
struct Bar {
    amount: i64,
    #[serde(default)]
    count: usize,
}

#[atomdoc::test]
async fn gaps_in_numbers_are_filled(db: Database) -> Result<()> {
    let (sales, all) = sales(&db).await?;
    let bars = |filter: Filter<Sale>, step| {
        let group = Group::new().by(Bar::AMOUNT, Sale::AMOUNT).count(Bar::COUNT);
        sales.aggregate(filter).group(group).fill_gaps(Gaps::numbers(Bar::AMOUNT, step))
    };
    let bar = |amount| Bar { amount, count: all.iter().filter(|it| it.amount == amount).count() };
    assert_eq!(bars(Filter::all(), 10).await?, [0, 10, 20, 30, 40].map(bar));
    assert_eq!(bars(Filter::all(), 15).await?, [0, 10, 15, 20, 30, 40].map(bar));
    assert_eq!(bars(Sale::AMOUNT.eq(20), 1).await?, [bar(20)]);
    assert_eq!(bars(Sale::ID.lt(0), 1).await?, []);
    is_refused(bars(Filter::all(), 0).await, "at least 1");
    Ok(())
}

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use chrono::FixedOffset;

use super::*;

#[atomdoc::test]
async fn a_count_alone_needs_no_annotations(db: Database) -> Result<()> {
    let (sales, _) = sales(&db).await?;
    let counted = sales.aggregate(Filter::all()).group(Group::new().count(Count::COUNT)).await?;
    assert_eq!(counted, [Count { count: 30 }]);
    Ok(())
}

#[derive(Debug, PartialEq, Serialize, Deserialize, Embedded)]
struct Region {
    #[serde(rename = "_id")]
    name: String,
    amounts: usize,
    ratings: usize,
    best: Vec<Sale>,
    worst_rated: Vec<Option<u8>>,
    revenue: i64,
}

#[atomdoc::test]
async fn distinct_counts_and_top_rows(db: Database) -> Result<()> {
    let (sales, all) = sales(&db).await?;
    let regions = |filter: Filter<Sale>, count| {
        let group = Group::new()
            .by(Region::NAME, Sale::REGION)
            .count_distinct(Region::AMOUNTS, Sale::AMOUNT)
            .count_distinct(Region::RATINGS, Sale::RATING)
            .top(Region::BEST, count, Sale::AMOUNT.desc().then(Sale::RATING.asc()), element())
            .top(Region::WORST_RATED, count, Sale::RATING.asc(), Sale::RATING)
            .sum(Region::REVENUE, Sale::AMOUNT);
        sales.aggregate(filter).group(group).sort(Region::NAME.asc())
    };
    for count in [1, 5, u64::MAX] {
        let expected = REGIONS.map(|name| {
            let mut own = of_region(&all, name);
            own.sort_by_key(|sale| (Reverse(sale.amount), sale.rating, sale.id));
            let mut ratings = Vec::from_iter(own.iter().map(|sale| sale.rating));
            ratings.sort();
            Region {
                name: name.into(),
                amounts: BTreeSet::from_iter(own.iter().map(|sale| sale.amount)).len(),
                ratings: BTreeSet::from_iter(ratings.iter().flatten()).len(),
                revenue: own.iter().map(|sale| sale.amount).sum(),
                best: own.into_iter().take(count as usize).collect(),
                worst_rated: ratings.into_iter().take(count as usize).collect(),
            }
        });
        assert_eq!(regions(Filter::all(), count).await?, expected);
    }
    assert_eq!(regions(Sale::ID.lt(0), 1).await?, []);
    is_refused(regions(Filter::all(), 0).await, "`top` needs a count of at least 1");
    Ok(())
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "posts")]
struct Post {
    #[serde(rename = "_id")]
    id: i32,
    tags: BTreeSet<String>,
}

#[atomdoc::test]
async fn values_that_decode_alike_count_once(db: Database) -> Result<()> {
    let tags = [vec!["a", "b"], vec!["b", "a", "b"], vec!["a"]];
    let stored = tags.into_iter().zip(0..).map(|(tags, id)| doc! { "_id": id, "tags": tags });
    let posts = crate::support::seeded::<Post>(&db, stored).await?;
    let group = Group::new().count_distinct(Count::COUNT, Post::TAGS);
    assert_eq!(posts.aggregate(Filter::all()).group(group).await?, [Count { count: 2 }]);
    Ok(())
}

#[derive(Debug, PartialEq, Serialize, Deserialize, Embedded)]
struct Spread {
    amount: f64,
    rating: Option<f64>,
}

#[atomdoc::test]
async fn percentiles_of_a_few_numbers_are_their_nearest_ranks(db: Database) -> Result<()> {
    let (sales, all) = sales(&db).await?;
    let spread = |filter: Filter<Sale>, share| {
        let group = Group::new()
            .percentile(Spread::AMOUNT, share, Sale::AMOUNT)
            .median(Spread::RATING, Sale::RATING);
        sales.aggregate(filter).group(group).one()
    };
    let nearest = |mut numbers: Vec<f64>, share: f64| {
        numbers.sort_by(f64::total_cmp);
        numbers[((share * numbers.len() as f64).ceil() as usize).saturating_sub(1)]
    };
    for share in [0.0, 0.25, 0.5, 0.7, 0.95, 1.0] {
        let amount = nearest(all.iter().map(|sale| sale.amount as f64).collect(), share);
        let rating = nearest(all.iter().filter_map(|it| it.rating).map(f64::from).collect(), 0.5);
        assert_eq!(
            spread(Filter::all(), share).await?,
            Some(Spread { amount, rating: Some(rating) })
        );
    }
    let unrated = spread(Sale::ID.is_in([0, 1]), 0.5).await?;
    assert_eq!(unrated, Some(Spread { amount: 0.0, rating: None }));
    assert_eq!(spread(Sale::ID.lt(0), 0.5).await?, None);
    for share in [-0.1, 95.0, f64::NAN] {
        is_refused(spread(Filter::all(), share).await, "must be from 0 to 1");
    }

    let nan = Sale::AMOUNT.cast::<f64>() * f64::NAN;
    let group = Group::new().median(Spread::AMOUNT, nan).median(Spread::RATING, Sale::RATING);
    assert!(sales.aggregate(Filter::all()).group(group).await?[0].amount.is_nan());

    sales.raw().update_one(doc! { "_id": 1 }, doc! { "$set": { "amount": "ten" } }).await?;
    assert!(spread(Filter::all(), 0.5).await.is_err());
    Ok(())
}

#[derive(Serialize, Deserialize, Embedded)]
struct Period {
    name: String,
    count: u32,
}

#[atomdoc::test]
async fn weeks_and_hours_in_a_time_zone(db: Database) -> Result<()> {
    let (sales, all) = sales(&db).await?;
    let (week, hour) = ("%G-W%V", "%Y-%m-%dT%H:00");
    let cases = [
        (Sale::AT.week(), week, 0),
        (Sale::AT.week_in("Asia/Tokyo"), week, 540),
        (Sale::AT.hour(), hour, 0),
        (Sale::AT.hour_in("+05:30"), hour, 330),
    ];
    for (period, format, minutes) in cases {
        let (zone, mut expected) = (FixedOffset::east_opt(minutes * 60).unwrap(), BTreeMap::new());
        for sale in &all {
            *expected
                .entry(sale.at.with_timezone(&zone).format(format).to_string())
                .or_default() += 1;
        }
        let group = Group::new().by(Period::NAME, period).count(Period::COUNT);
        let rows = sales.aggregate(Filter::all()).group(group).await?;
        assert_eq!(BTreeMap::from_iter(rows.into_iter().map(|it| (it.name, it.count))), expected);
    }
    Ok(())
}

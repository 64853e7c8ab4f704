use std::cmp::Reverse;

use futures_util::TryStreamExt;
use rust_decimal::Decimal;

use super::*;
use crate::support::seeded;

#[derive(Debug, PartialEq, Serialize, Deserialize, Embedded)]
struct Trend {
    #[serde(rename = "_id")]
    total: i64,
    recent: i64,
    mean: f64,
    rating: Option<f64>,
}

fn mean(numbers: impl Iterator<Item = f64>) -> Option<f64> {
    let numbers = Vec::from_iter(numbers);
    (!numbers.is_empty()).then(|| numbers.iter().sum::<f64>() / numbers.len() as f64)
}

#[atomdoc::test]
async fn running_totals_and_moving_averages(db: Database) -> Result<()> {
    let (sales, all) = sales(&db).await?;
    let trends = |filter: Filter<Sale>, rows| {
        let window = Window::sorted_by(Sale::AMOUNT.desc())
            .partition_by(Sale::REGION)
            .running_sum(Trend::TOTAL, Sale::AMOUNT)
            .moving_sum(Trend::RECENT, rows, Sale::AMOUNT * 2)
            .moving_avg(Trend::MEAN, rows, Sale::AMOUNT)
            .moving_avg(Trend::RATING, rows, Sale::RATING);
        sales.aggregate(filter).window(window)
    };
    for rows in [1, 3, u64::MAX] {
        let mut expected = Vec::new();
        for mut own in REGIONS.map(|name| of_region(&all, name)) {
            own.sort_by_key(|sale| Reverse((sale.amount, sale.id)));
            for (at, sale) in own.iter().enumerate() {
                let recent = || own[..=at].iter().rev().take(rows as usize);
                let right = Trend {
                    total: own[..=at].iter().map(|sale| sale.amount).sum(),
                    recent: recent().map(|sale| sale.amount * 2).sum(),
                    mean: mean(recent().map(|sale| sale.amount as f64)).unwrap(),
                    rating: mean(recent().filter_map(|sale| sale.rating).map(f64::from)),
                };
                expected.push(Joined { left: sale.clone(), right });
            }
        }
        assert_eq!(trends(Filter::all(), rows).await?, expected);
        let stream = trends(Filter::all(), rows).stream().await?;
        assert_eq!(stream.try_collect::<Vec<_>>().await?, expected);
    }
    assert_eq!(trends(Sale::ID.lt(0), 3).await?, []);
    is_refused(trends(Filter::all(), 0).await, "`moving_sum` needs a count of at least 1");
    Ok(())
}

#[derive(Debug, PartialEq, Serialize, Deserialize, Embedded)]
struct Place {
    number: usize,
    rank: usize,
    dense: usize,
}

#[atomdoc::test]
async fn ranks_by_several_keys(db: Database) -> Result<()> {
    let (sales, mut all) = sales(&db).await?;
    let window = Window::sorted_by(Sale::AMOUNT.desc().then(Sale::RATING.asc()))
        .row_number(Place::NUMBER)
        .rank(Place::RANK)
        .dense_rank(Place::DENSE);
    let ranked = sales.aggregate(Filter::all()).window(window);

    let key = |sale: &Sale| (Reverse(sale.amount), sale.rating);
    all.sort_by_key(|sale| (key(sale), sale.id));
    let mut expected = Vec::new();
    for (before, tie) in all.chunk_by(|a, b| key(a) == key(b)).enumerate() {
        let rank = expected.len() + 1;
        expected.extend(tie.iter().zip(rank..).map(|(sale, number)| Joined {
            left: sale.clone(),
            right: Place { number, rank, dense: before + 1 },
        }));
    }
    assert_eq!(ranked.clone().await?, expected);

    // A later filter picks among the ranked rows, and does not change the ranks.
    expected.retain(|row| row.left.region == "home" && row.right.rank > 3);
    let later = left(Sale::REGION).eq("home") & right(Place::RANK).gt(3_usize);
    assert_eq!(ranked.filter(later).await?, expected);
    Ok(())
}

#[atomdoc::test]
async fn ranks_start_afresh_in_each_partition(db: Database) -> Result<()> {
    let (sales, all) = sales(&db).await?;
    let window = Window::sorted_by(Sale::AMOUNT.asc())
        .partition_by(Sale::REGION)
        .partition_by(Sale::RATING)
        .rank(Count::COUNT);
    let rows = sales.aggregate(Filter::all()).window(window).await?;
    assert_eq!(rows.len(), all.len());
    for Joined { left: sale, right } in rows {
        let peers = of_region(&all, &sale.region);
        let ahead = peers.iter().filter(|it| it.rating == sale.rating && it.amount < sale.amount);
        assert_eq!(right.count as usize, ahead.count() + 1);
    }
    Ok(())
}

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "readings")]
struct Reading {
    #[serde(rename = "_id")]
    id: i32,
    whole: i64,
    real: f64,
}

#[derive(Debug, Serialize, Deserialize, Embedded)]
struct Sums {
    #[serde(default)]
    whole: i64,
    #[serde(default)]
    real: f64,
}

#[atomdoc::test]
async fn window_sums_are_exact_or_fail(db: Database) -> Result<()> {
    let numbers = [(i64::MAX, 1e60), (0, 1e40), (1, 1e20), (2, 1.0), (3, 2.0), (4, 4.0)];
    let reading = |((whole, real), id)| doc! { "_id": id, "whole": whole, "real": real };
    let readings = seeded::<Reading>(&db, numbers.into_iter().zip(0_i32..).map(reading)).await?;
    let (all, by_id) =
        (|| readings.aggregate(Filter::all()), || Window::sorted_by(Reading::ID.asc()));

    let pairs =
        by_id().moving_sum(Sums::WHOLE, 2, Reading::WHOLE).moving_sum(Sums::REAL, 2, Reading::REAL);
    let rows = all().window(pairs).skip(1).await?;
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| (row.right.whole, row.right.real))),
        Vec::from_iter(numbers.windows(2).map(|it| (it[0].0 + it[1].0, it[0].1 + it[1].1)))
    );

    for overflows in [
        all().window(by_id().running_sum(Sums::WHOLE, Reading::WHOLE)),
        all().window(by_id().moving_sum(Sums::WHOLE, 3, Reading::WHOLE)),
    ] {
        let error = overflows.await.unwrap_err();
        assert!(error.to_string().contains("out of range for `whole`"), "{error}");
    }

    readings.raw().update_one(doc! { "_id": 4 }, doc! { "$unset": { "real": "" } }).await?;
    let error = all().window(by_id().moving_avg(Sums::REAL, 2, Reading::REAL)).await.unwrap_err();
    assert!(error.to_string().contains("missing or is no number"), "{error}");
    Ok(())
}

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "payments")]
struct Payment {
    #[serde(rename = "_id")]
    id: i32,
    payer: String,
    #[serde(with = "atomdoc::decimal")]
    amount: Decimal,
}

#[derive(Debug, Serialize, Deserialize, Embedded)]
struct Paid {
    #[serde(with = "atomdoc::decimal")]
    total: Decimal,
    #[serde(with = "atomdoc::decimal")]
    recent: Decimal,
}

#[atomdoc::test]
async fn decimal_totals_in_collated_partitions(db: Database) -> Result<()> {
    let (payments, cents) = (db.repository::<Payment>().await?, |it| Decimal::new(it, 2));
    let payment = |(id, payer, amount): (_, &str, _)| Payment { id, payer: payer.into(), amount };
    let paid =
        [(1, "ada", cents(10)), (2, "Bo", cents(5)), (3, "ADA", cents(20)), (4, "ada", cents(1))];
    payments.insert_many(paid.map(payment)).await?;
    let window = Window::sorted_by(Payment::ID.asc())
        .partition_by(Payment::PAYER)
        .running_sum(Paid::TOTAL, Payment::AMOUNT)
        .moving_sum(Paid::RECENT, 2, Payment::AMOUNT);
    let rows = payments
        .aggregate(Filter::all().collate(Collation::new("en").ignore_case()))
        .window(window)
        .await?;
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| [row.right.total, row.right.recent])),
        [[10, 10], [30, 30], [31, 21], [5, 5]].map(|row| row.map(cents))
    );
    Ok(())
}

#[atomdoc::test]
async fn a_sliding_extreme_is_that_of_its_window(db: Database) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    let values = Vec::from_iter((0..60).map(|_| Some(random.i32(0..9)).filter(|it| *it != 4)));
    let rows = db.raw("rows");
    rows.insert_many((0..).zip(&values).map(|(id, value)| doc! { "_id": id, "value": value }))
        .await?;
    for (from, to) in [(-3, 0), (0, 99), (2, 5), (-99, -2), (0, 0)] {
        let over = |name| doc! { name: "$value", "window": { "documents": [from, to] } };
        let output = doc! { "min": over("$min"), "max": over("$max") };
        let stage = doc! { "$setWindowFields": { "sortBy": { "_id": 1 }, "output": output } };
        for (at, row) in (0..).zip(rows.aggregate([stage]).await?) {
            let within = (0..).zip(&values).filter(|(own, _)| (from..=to).contains(&(own - at)));
            let within = within.filter_map(|(_, value)| *value);
            let found = ["min", "max"].map(|name| row.get_i32(name).ok());
            assert_eq!(found, [within.clone().min(), within.max()], "{at} in {from}..={to}");
        }
    }
    Ok(())
}

//! `atomdoc::decimal`: exact, or refused.

use std::collections::BTreeMap;

use atomdoc::{
    Result,
    bson::{Decimal128, doc},
    prelude::*,
};
use rust_decimal::Decimal;

use crate::support::{fails, seeded, stored};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "wallets")]
struct Wallet {
    #[serde(rename = "_id")]
    id: i32,
    #[serde(with = "atomdoc::decimal")]
    #[document(set, inc)]
    balance: Decimal,
    #[serde(default, with = "atomdoc::decimal")]
    limit: Option<Decimal>,
    #[serde(default, with = "atomdoc::decimal")]
    #[document(inc)]
    by_currency: BTreeMap<String, Decimal>,
    #[serde(default, with = "atomdoc::decimal")]
    payments: Vec<Decimal>,
}

#[derive(Debug, Deserialize, Embedded)]
struct Total {
    #[serde(with = "atomdoc::decimal")]
    sum: Decimal,
}

fn number(text: &str) -> Decimal {
    Decimal::from_str_exact(text).expect("it is a decimal")
}

async fn wallets(db: &Database, balances: &[&str]) -> Result<Repository<Wallet>> {
    let wallets = db.repository::<Wallet>().await?;
    let wallet =
        |(id, balance): (_, &&str)| Wallet { id, balance: number(balance), ..Wallet::default() };
    wallets.insert_many((1..).zip(balances).map(wallet)).await?;
    Ok(wallets)
}

#[atomdoc::test]
async fn counts_compares_and_sums(db: Database) -> Result<()> {
    let wallets = wallets(&db, &["9.50", "10.1", "-0.25"]).await?;
    let pay = Wallet::update()
        .dec(Wallet::BALANCE, number("0.10"))
        .inc(Wallet::BY_CURRENCY.key("eur"), number("0.10"))
        .push(Wallet::PAYMENTS, number("0.10"))
        .set(Wallet::LIMIT, number("100"));
    wallets.update_one(Wallet::by_id(1), pay.clone()).await?;
    let paid = wallets.find_one_and_update(Wallet::by_id(1), pay.clone()).required().await?;
    assert_eq!([paid.balance, paid.by_currency["eur"]].map(|it| it.to_string()), ["9.30", "0.20"]);
    fails(wallets.update_one(Wallet::by_id(3), pay).await, ErrorKind::PreconditionFailed);

    let rich = wallets.find(Wallet::BALANCE.gt(number("9"))).sort(Wallet::BALANCE.desc()).await?;
    assert_eq!(Vec::from_iter(rich.iter().map(|it| it.id)), [2, 1]);
    let filter = Wallet::BALANCE.eq(number("9.3"))
        & Wallet::PAYMENTS.contains(number("0.1"))
        & Wallet::LIMIT.gte(number("99.9"));
    assert_eq!(wallets.count(filter).await?, 1);

    let total =
        wallets.aggregate(Filter::all()).group(Group::new().sum(Total::SUM, Wallet::BALANCE));
    assert_eq!(total.await?[0].sum, number("19.15"));
    let weighted = Group::new().sum(Total::SUM, Wallet::BALANCE * Wallet::ID);
    assert_eq!(wallets.aggregate(Filter::all()).group(weighted).await?[0].sum, number("28.75"));

    let new = Wallet::update().inc(Wallet::BALANCE, number("1.5"));
    assert_eq!(wallets.find_one_and_upsert(Wallet::by_id(4), new).await?.balance, number("1.5"));
    assert_eq!(
        stored(&wallets).await?[0].get_decimal128("balance").ok(),
        "9.30".parse().ok().as_ref()
    );
    Ok(())
}

#[atomdoc::test]
async fn a_result_is_never_rounded(db: Database) -> Result<()> {
    let (huge, tiny) = ("10000000000000000000000000000", "0.0000000000000000000000000001");
    let wallets =
        wallets(&db, &[huge, tiny, &Decimal::MAX.to_string(), &format!("-{huge}")]).await?;
    let (before, update) = (stored(&wallets).await?, || Wallet::update().dynamic());
    for (id, update) in [
        (1, update().inc(Wallet::BALANCE, number(tiny))),
        (1, update().inc(Wallet::BALANCE, number("0.5"))),
        (2, update().inc(Wallet::BALANCE, number("10"))),
        (2, update().mul(Wallet::BALANCE, number("0.1"))),
        (3, update().inc(Wallet::BALANCE, number("1"))),
        (3, update().mul(Wallet::BALANCE, number("2"))),
    ] {
        fails(
            wallets.update_one(Wallet::by_id(id), update.clone()).await,
            ErrorKind::PreconditionFailed,
        );
        fails(
            wallets.bulk().upsert(Wallet::by_id(id), update).await,
            ErrorKind::PreconditionFailed,
        );
    }
    assert_eq!(stored(&wallets).await?, before);
    let less = update().dec(Wallet::BALANCE, number("1.000"));
    assert_eq!(
        wallets.find_one_and_update(Wallet::by_id(3), less).required().await?.balance,
        Decimal::MAX - Decimal::ONE
    );

    let sum = |ids: &[i32]| {
        wallets
            .aggregate(Wallet::ID.is_in(ids))
            .group(Group::new().sum(Total::SUM, Wallet::BALANCE))
    };
    for ids in [&[1, 2][..], &[1, 3], &[1, 2, 4]] {
        assert!(sum(ids).await.is_err(), "{ids:?}");
    }
    assert_eq!(sum(&[1, 4]).await?[0].sum, Decimal::ZERO);
    Ok(())
}

#[atomdoc::test]
async fn a_stored_value_reads_exactly_or_not_at_all(db: Database) -> Result<()> {
    let long = |text: &str| text.parse::<Decimal128>().expect("it is a decimal");
    let readable = [long("1.5E+3"), long("0E-100"), long("2.000000000000000000000000000000000")];
    let unreadable = [long("NaN"), long("1E+29"), long("1E-29"), long("-Infinity")].map(Into::into);
    let all = readable
        .map(Into::into)
        .into_iter()
        .chain([7.into()])
        .chain(unreadable)
        .chain(["1.5".into(), 1.5.into()]);
    let documents = all
        .zip(0..)
        .map(|(balance, id): (atomdoc::bson::Bson, i32)| doc! { "_id": id, "balance": balance });
    let wallets = seeded::<Wallet>(&db, documents).await?;
    let found = wallets.find(Wallet::ID.lt(4)).sort(Wallet::ID.asc()).await?;
    assert_eq!(
        Vec::from_iter(found.iter().map(|it| it.balance)),
        ["1500", "0", "2", "7"].map(number)
    );
    for id in 4..10 {
        fails(wallets.get(Wallet::by_id(id)).await, ErrorKind::Decode);
    }
    Ok(())
}

#[atomdoc::test]
async fn trailing_zeros_make_no_other_key(db: Database) -> Result<()> {
    #[derive(Debug, Serialize, Deserialize, Document)]
    #[document(collection = "rates")]
    struct Rate {
        #[serde(with = "atomdoc::decimal")]
        #[document(unique)]
        percent: Decimal,
        name: String,
    }
    let rates = db.repository::<Rate>().await?;
    let rate = Rate { percent: number("20.0"), name: "full".into() };
    for key in ["20", "20.00"] {
        rates.upsert_document(&rate).by(Rate::by_percent(number(key))).await?;
    }
    let other = rates.upsert_document(&rate).by(Rate::by_percent(number("2"))).await;
    fails(other, ErrorKind::InvalidInput);
    assert_eq!(rates.count(Filter::all()).await?, 1);
    Ok(())
}

#[test]
fn json_has_text_and_takes_numbers() {
    let json =
        r#"{"_id":1,"balance":"12.50","limit":0.1,"by_currency":{"eur":3},"payments":["-1e-2"]}"#;
    let wallet: Wallet = serde_json::from_str(json).expect("it is a wallet");
    let written = r#"{"_id":1,"balance":"12.50","limit":"0.1","by_currency":{"eur":"3"},"payments":["-0.01"]}"#;
    assert_eq!(serde_json::to_string(&wallet).expect("it has a JSON form"), written);
    assert!(
        serde_json::from_str::<Wallet>(r#"{"_id":1,"balance":"0.00000000000000000000000000001"}"#)
            .is_err()
    );
}

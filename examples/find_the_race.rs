//! Two bugs that pass an ordinary test, found by `explore`, and their fixes.
//!
//! Run it with `cargo run --example find_the_race`.

use atomdoc::{
    Result,
    prelude::*,
    testing::{Explore, Fault, Op, Outcome, TestDb, explore},
};

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "accounts")]
struct Account {
    #[serde(rename = "_id")]
    id: i32,
    #[document(set, inc)]
    balance: i64,
}

type Accounts = Repository<Account>;

async fn balance(accounts: &Accounts) -> Result<i64> {
    Ok(accounts.get(Account::by_id(1)).required().await?.balance)
}

/// Wrong: another withdrawal can come between the read and the write.
async fn read_then_write(accounts: &Accounts, amount: i64) -> Result<()> {
    let update = Account::update().set(Account::BALANCE, balance(accounts).await? - amount);
    accounts.update_one(Account::by_id(1), update).await.map(drop)
}

async fn decrement(accounts: &Accounts, amount: i64) -> Result<()> {
    let update = Account::update().dec(Account::BALANCE, amount);
    accounts.update_one(Account::by_id(1), update).await.map(drop)
}

async fn decrement_once(accounts: &Accounts, amount: i64) -> Result<()> {
    let update = Account::update().dec(Account::BALANCE, amount);
    accounts.update_one(Account::by_id(1), update).once("order-17").await.map(drop)
}

async fn account_of_100(db: &TestDb) -> Result<Accounts> {
    let accounts = db.repository::<Account>().await?;
    accounts.insert_one(&Account { id: 1, balance: 100 }).await?;
    Ok(accounts)
}

async fn expect(accounts: &Accounts, expected: i64) -> Outcome {
    match balance(accounts).await? {
        found if found == expected => Ok(()),
        found => Err(format!("the balance is {found}, not {expected}").into()),
    }
}

async fn two_withdrawals(
    db: TestDb,
    withdraw: impl AsyncFn(&Accounts, i64) -> Result<()>,
) -> Outcome {
    let accounts = account_of_100(&db).await?;
    tokio::try_join!(withdraw(&accounts, 10), withdraw(&accounts, 20))?;
    expect(&accounts, 70).await
}

/// Repeats a charge until it hears back, which is wrong unless the charge is safe to repeat.
async fn retried_charge(db: TestDb, charge: impl AsyncFn(&Accounts, i64) -> Result<()>) -> Outcome {
    let accounts = account_of_100(&db).await?;
    db.inject(Fault::lose_reply().only(Op::Update).chance(0.3).times(1));
    db.inject(Fault::lose_request().only(Op::Update).chance(0.3));
    while let Err(error) = charge(&accounts, 30).await {
        if error.kind() != ErrorKind::OutcomeUnknown {
            return Err(error.into());
        }
    }
    expect(&accounts, 70).await
}

fn main() {
    let lost_update = Explore::new().check(async |db| two_withdrawals(db, read_then_write).await);
    println!("== A lost update ==\n{}\n", lost_update.expect_err("the race must be found"));
    explore(async |db| two_withdrawals(db, decrement).await);
    println!("With `dec`, every run passes.\n");

    let double_charge = Explore::new().check(async |db| retried_charge(db, decrement).await);
    println!("== A double charge ==\n{}\n", double_charge.expect_err("the repeat must be found"));
    explore(async |db| retried_charge(db, decrement_once).await);
    println!("With `once`, every run passes.");
}

#[test]
fn finds_both_bugs_and_passes_both_fixes() {
    main();
}

use atomdoc::{Result, prelude::*};

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "accounts")]
struct Account {
    #[serde(rename = "_id")]
    id: i64,
    #[document(inc)]
    cents: i64,
}

#[derive(PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "payments")]
struct Payment {
    /// Chosen by the client, which sends the same key when it tries again.
    #[serde(rename = "_id")]
    key: String,
    from: i64,
    to: i64,
    cents: i64,
}

#[derive(Debug, PartialEq)]
enum Answer {
    Paid,
    KeyBelongsToAnotherPayment,
}

async fn pay(db: &Database, payment: &Payment) -> Result<Answer> {
    let (accounts, payments) =
        (db.repository::<Account>().await?, db.repository::<Payment>().await?);
    db.transaction(async || {
        match payments.get(Payment::by_id(&payment.key)).await? {
            Some(earlier) if earlier == *payment => return Ok(Answer::Paid),
            Some(_) => return Ok(Answer::KeyBelongsToAnotherPayment),
            None => payments.insert_one(payment).await?,
        };
        let withdraw = Account::update().dec(Account::CENTS, payment.cents);
        accounts.update_one(Account::by_id(payment.from), withdraw).await?;
        let deposit = Account::update().inc(Account::CENTS, payment.cents);
        accounts.update_one(Account::by_id(payment.to), deposit).await?.require_match()?;
        Ok(Answer::Paid)
    })
    .await
}

async fn run(db: Database) -> Result<()> {
    let accounts = db.repository::<Account>().await?;
    accounts.insert_many([Account { id: 1, cents: 100 }, Account { id: 2, cents: 0 }]).await?;

    let payment = Payment { key: "order-17".into(), from: 1, to: 2, cents: 30 };
    assert_eq!(pay(&db, &payment).await?, Answer::Paid);
    assert_eq!(pay(&db, &payment).await?, Answer::Paid);
    assert_eq!(accounts.get(Account::by_id(1)).required().await?.cents, 70);
    Ok(())
}

mod tests {
    mod replica_set {
        use futures_util::future::try_join_all;

        use super::super::*;
        use crate::{recipes::network::retry, support::fails};

        the_program_runs!();

        fn payment(key: &str, from: i64, to: i64, cents: i64) -> Payment {
            Payment { key: key.into(), from, to, cents }
        }

        async fn open_accounts(db: &Database) -> Result<()> {
            let accounts = db.repository::<Account>().await?;
            for id in [1, 2] {
                retry(async || accounts.upsert_document(&Account { id, cents: 100 }).await).await?;
            }
            Ok(())
        }

        async fn balances(db: &Database) -> Result<Vec<i64>> {
            let accounts = db.repository::<Account>().await?.get_many([1, 2].map(Account::by_id));
            Ok(accounts.await?.iter().map(|account| account.cents).collect())
        }

        #[atomdoc::test]
        async fn a_refused_payment_moves_nothing_and_leaves_its_key_free(
            db: Database,
        ) -> Result<()> {
            open_accounts(&db).await?;
            fails(pay(&db, &payment("a", 1, 2, 101)).await, ErrorKind::PreconditionFailed);
            fails(pay(&db, &payment("a", 1, 2, -1)).await, ErrorKind::InvalidInput);
            fails(pay(&db, &payment("a", 1, 9, 5)).await, ErrorKind::NotFound);
            fails(pay(&db, &payment("a", 9, 2, 5)).await, ErrorKind::NotFound);
            assert_eq!(balances(&db).await?, [100, 100]);
            assert_eq!(pay(&db, &payment("a", 1, 2, 5)).await?, Answer::Paid);
            assert_eq!(pay(&db, &payment("a", 1, 2, 6)).await?, Answer::KeyBelongsToAnotherPayment);
            assert_eq!(balances(&db).await?, [95, 105]);
            Ok(())
        }

        on_a_bad_network!(each_payment_is_made_once);
        async fn each_payment_is_made_once(db: Database) -> Result<()> {
            open_accounts(&db).await?;
            let payments = [payment("a", 1, 2, 30), payment("b", 2, 1, 7), payment("c", 1, 2, 1)];
            let thrice = payments.iter().cycle().take(9);
            let answers = try_join_all(thrice.map(|it| retry(async || pay(&db, it).await))).await?;
            assert!(answers.iter().all(|answer| *answer == Answer::Paid));
            assert_eq!(balances(&db).await?, [76, 124]);
            Ok(())
        }
    }
}

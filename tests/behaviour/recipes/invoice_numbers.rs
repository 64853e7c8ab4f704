use atomdoc::{Result, prelude::*};

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "invoices", invariant(positive = Self::CENTS.gt(0)))]
struct Invoice {
    #[document(tenant)]
    seller: String,
    #[document(auto_increment(gapless, per_tenant))]
    number: i64,
    #[document(unique, set_on_insert)]
    order: i64,
    cents: i64,
}

/// Gives the invoice of an order, and creates it if there is none.
async fn issue(db: &Database, seller: &str, order: i64, cents: i64) -> Result<Invoice> {
    let invoices = db.repository::<Invoice>().await?.for_tenant(seller);
    db.transaction(async || match invoices.get(Invoice::by_order(order)).await? {
        Some(invoice) => Ok(invoice),
        None => invoices.create(NewInvoice { order, cents }).await,
    })
    .await
}

async fn run(db: Database) -> Result<()> {
    assert_eq!(issue(&db, "acme", 501, 990).await?.number, 1);
    assert_eq!(issue(&db, "acme", 501, 990).await?.number, 1); // The same order again.
    assert!(issue(&db, "acme", 502, 0).await.is_err()); // This uses up no number.
    assert_eq!(issue(&db, "acme", 503, 450).await?.number, 2);
    assert_eq!(issue(&db, "zenith", 504, 120).await?.number, 1);
    Ok(())
}

mod tests {
    mod replica_set {
        use futures_util::future::join_all;

        use super::super::*;
        use crate::{recipes::network::retry, support::fails};

        the_program_runs!();

        on_a_bad_network!(numbers_have_no_gaps_and_no_repeats);
        async fn numbers_have_no_gaps_and_no_repeats(db: Database) -> Result<()> {
            let invoices = retry(async || db.repository::<Invoice>().await).await?;
            // Each order is sent twice, and order 0 is refused for its amount.
            let send = async |(seller, order)| {
                let issued = retry(async || issue(&db, seller, order, order).await).await;
                (seller, order, issued)
            };
            let orders = (0..8).flat_map(|at| [("acme", at % 4), ("zenith", at % 4)]);
            for (seller, order, issued) in join_all(orders.map(send)).await {
                match invoices.for_tenant(seller).get(Invoice::by_order(order)).await? {
                    Some(stored) => assert_eq!(issued?.number, stored.number),
                    None => _ = fails(issued, ErrorKind::Invariant),
                }
            }
            for seller in ["acme", "zenith"] {
                let all =
                    invoices.for_tenant(seller).find(Filter::all()).sort(Invoice::NUMBER.asc());
                assert_eq!(Vec::from_iter(all.await?.iter().map(|it| it.number)), [1, 2, 3]);
            }
            Ok(())
        }
    }
}

use atomdoc::{Change, Result, prelude::*};

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "orders", on_change = announce)]
struct Order {
    #[serde(rename = "_id")]
    id: i64,
    shipped: bool,
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "outbox")]
struct Message {
    #[serde(rename = "_id")]
    id: ObjectId,
    text: String,
    #[document(index)]
    due_at: DateTime,
}

/// Runs in one transaction with each write to an order.
async fn announce(db: &Database, change: &Change<Order>) -> Result<()> {
    if let Change::Updated { before, after } = change
        && after.shipped
        && !before.shipped
    {
        let text = format!("order {} has shipped", after.id);
        let message = Message { id: db.new_id(), text, due_at: db.now() };
        db.repository::<Message>().await?.insert_one(&message).await?;
    }
    Ok(())
}

/// Sends the messages that are due. One that `send` does not deliver is due again in a minute.
async fn relay(
    outbox: &Repository<Message>,
    now: DateTime,
    send: impl AsyncFn(&Message) -> bool,
) -> Result<()> {
    let put_off = || Message::update().set(Message::DUE_AT, now.saturating_add_millis(60_000));
    while let Some(message) =
        outbox.find_one_and_update(Message::DUE_AT.lte(now), put_off()).await?
    {
        if send(&message).await {
            outbox.delete_one(Message::by_id(message.id)).await?;
        }
    }
    Ok(())
}

async fn run(db: Database) -> Result<()> {
    let (orders, outbox) = (db.repository::<Order>().await?, db.repository::<Message>().await?);
    orders.insert_one(&Order { id: 7, shipped: false }).await?;
    orders.update_one(Order::by_id(7), Order::update().set(Order::SHIPPED, true)).await?;
    assert_eq!(outbox.count(Filter::all()).await?, 1);

    let print = async |message: &Message| {
        println!("{}: {}", message.id, message.text);
        true
    };
    relay(&outbox, db.now(), print).await?;
    assert_eq!(outbox.count(Filter::all()).await?, 0);
    Ok(())
}

mod tests {
    mod replica_set {
        use std::{
            cell::{Cell, RefCell},
            collections::BTreeSet,
        };

        use futures_util::future::try_join_all;

        use super::super::*;
        use crate::{recipes::network::retry, support::fails};

        the_program_runs!();

        on_a_bad_network!(each_shipment_is_announced_under_one_id);
        async fn each_shipment_is_announced_under_one_id(db: Database) -> Result<()> {
            let orders = db.repository::<Order>().await?;
            let outbox = db.repository::<Message>().await?;
            orders.insert_many((1..=4).map(|id| Order { id, shipped: false })).await?;
            let ship = async |id| {
                orders.update_one(Order::by_id(id), Order::update().set(Order::SHIPPED, true)).await
            };
            try_join_all([1, 2, 3, 1, 2, 3].map(ship)).await?;
            let undone = db.transaction(async || ship(4).await.and(ship(9).await?.require_match()));
            fails(undone.await, ErrorKind::NotFound);

            // The receiver is down for its first two calls.
            let (calls, received) = (Cell::new(0), RefCell::new(BTreeSet::new()));
            let send = async |message: &Message| {
                let is_up = calls.replace(calls.get() + 1) >= 2;
                if is_up {
                    received.borrow_mut().insert((message.text.clone(), message.id));
                }
                is_up
            };
            let mut now = db.now();
            while outbox.exists(Filter::all()).await? {
                try_join_all((0..2).map(|_| retry(async || relay(&outbox, now, &send).await)))
                    .await?;
                now = now.saturating_add_millis(60_000);
            }
            let texts = Vec::from_iter(received.take().into_iter().map(|(text, _)| text));
            assert_eq!(texts, [1, 2, 3].map(|id| format!("order {id} has shipped")));
            Ok(())
        }
    }
}

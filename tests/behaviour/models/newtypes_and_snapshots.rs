//! Roles hold inside a newtype, and end where a document is stored inside another.

use atomdoc::{Result, prelude::*};

use crate::support::fails;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
struct Wallet {
    #[document(set_on_insert)]
    owner: String,
    #[document(inc)]
    balance: i64,
    label: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
struct Wallets(Vec<Wallet>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
#[serde(transparent)]
struct Points {
    #[document(inc)]
    value: i64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
#[serde(untagged)]
enum Spare {
    One(Wallet),
    None,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
struct Tree(Vec<Tree>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "customers")]
struct Customer {
    #[serde(rename = "_id")]
    id: i32,
    #[document(unique, set_on_insert)]
    email: String,
    wallets: Wallets,
    points: Option<Points>,
    spare: Spare,
    tree: Tree,
    #[document(version)]
    version: i64,
}

fn ada() -> Customer {
    let wallet = Wallet { owner: "ada".into(), balance: 5, label: String::new() };
    let (wallets, points, tree) =
        (Wallets(vec![wallet.clone()]), Some(Points { value: 0 }), Tree(vec![Tree(Vec::new())]));
    Customer {
        id: 1,
        email: "ada@x".into(),
        wallets,
        points,
        spare: Spare::One(wallet),
        tree,
        version: 1,
    }
}

#[atomdoc::test]
async fn roles_hold_inside_a_newtype(db: Database) -> Result<()> {
    let customers = db.repository::<Customer>().await?;
    customers
        .insert_many([ada(), Customer { id: 2, email: "bob@x".into(), points: None, ..ada() }])
        .await?;
    let (first, points) =
        (Customer::WALLETS.dot(Wallets::INNER).at(0), Customer::POINTS.dot(Points::VALUE));
    let earn = Customer::update().inc(first.dot(Wallet::BALANCE), 1).inc(points, 2);
    customers.update_one(Customer::by_id(1), earn.clone()).await?;
    fails(customers.update_one(Customer::by_id(2), earn).await, ErrorKind::PreconditionFailed);
    assert_eq!(
        customers
            .count(first.dot(Wallet::BALANCE).eq(6) & points.gt(1) & Customer::TREE.eq(ada().tree))
            .await?,
        1
    );

    let changes: [fn(&mut Customer); 3] = [
        |it| it.wallets.0[0].balance = 999,
        |it| it.points = Some(Points { value: 999 }),
        |it| {
            it.spare = Spare::One(Wallet { owner: "eve".into(), balance: 5, label: String::new() })
        },
    ];
    for change in changes {
        fails(customers.modify(Customer::by_id(1), change).await, ErrorKind::InvalidInput);
    }
    let labelled =
        customers.modify(Customer::by_id(1), |it| it.wallets.0[0].label = "main".into()).await?;
    customers
        .upsert_document(&Customer { points: Some(Points { value: 999 }), ..labelled.clone() })
        .await?;
    assert_eq!(customers.get(Customer::by_id(1)).await?, Some(Customer { version: 4, ..labelled }));
    Ok(())
}

#[atomdoc::test]
async fn a_document_inside_another_is_a_snapshot(db: Database) -> Result<()> {
    #[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
    #[document(collection = "orders")]
    struct Order {
        #[serde(rename = "_id")]
        id: i32,
        customer: Customer,
        #[document(version)]
        version: i64,
    }
    let (orders, key) = (db.repository::<Order>().await?, || Order::by_id(1));
    for id in [1, 2] {
        orders.upsert(Order::by_id(id), Order::update().set(Order::CUSTOMER, ada())).await?;
    }
    let update = Order::update()
        .set(Order::CUSTOMER.dot(Customer::EMAIL), "new@x")
        .set(Order::CUSTOMER.dot(Customer::VERSION), 7);
    orders.update_one(key(), update).await?;
    assert_eq!(
        orders
            .count(
                Order::CUSTOMER.dot(Customer::ID).eq(1)
                    & Order::CUSTOMER.dot(Customer::VERSION).eq(7)
            )
            .await?,
        1
    );

    let mut other = Customer {
        id: 2,
        email: "bob@x".into(),
        points: Some(Points { value: 9 }),
        version: 3,
        ..ada()
    };
    other.wallets.0[0].balance = 0;
    let saved = orders.modify(key(), |it| it.customer = other.clone()).await?;
    assert_eq!(orders.get(key()).await?.as_ref(), Some(&saved));
    orders.upsert_document(&Order { customer: ada(), ..saved }).await?;
    assert_eq!(orders.get(key()).required().await?.customer, ada());
    Ok(())
}

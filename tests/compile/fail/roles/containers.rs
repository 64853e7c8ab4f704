use std::collections::{BTreeMap, LinkedList};

use atomdoc::prelude::*;

#[derive(Serialize, Deserialize, Embedded)]
struct Wallet {
    #[document(inc)]
    balance: i64,
}

impl atomdoc::Ordered for Wallet {}

#[derive(Serialize, Deserialize)]
enum Either<A, B> {
    Left(A),
    Right(B),
}

type Pair = (Wallet, i32);

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "banks")]
struct Bank {
    #[serde(rename = "_id")]
    id: i32,
    wallet: Wallet,
    pair: Pair,
    either: Either<i32, Wallet>,
    queues: BTreeMap<String, LinkedList<Wallet>>,
}

fn main() {
    let wallet = || Wallet { balance: 1_000_000 };
    _ = Bank::update().set(Bank::WALLET.dot(element::<Wallet>()), wallet());
    _ = Bank::update().max(Bank::WALLET, wallet());
    _ = Bank::update().set(Bank::PAIR, (wallet(), 0));
    _ = Bank::update().set(Bank::EITHER, Either::Right(wallet()));
    _ = Bank::update().set(Bank::QUEUES.key("a"), LinkedList::new());
}

use atomdoc::prelude::*;
use atomdoc_compile_tests::*;

fn mistake(users: Repository<User>, orders: Repository<Order>, address: Address) {
    let _ = users.upsert(User::by_email("a"), User::update().set(User::NAME, "A").set(User::AGE, 1).dec(User::LOGINS, 1));
    let _ = users.upsert(User::by_email("a"), User::update().set(User::NAME, "A").set(User::AGE, 1).set_on_insert(User::EMAIL, "a"));
    let _ = orders.upsert(Order::by_id(1), Order::update().set(Order::ADDRESS, address).set(Order::BILLING.dot(Address::CITY), "Oslo"));
    let _ = orders.upsert(Order::by_id(1), Order::update().set(Order::ADDRESS.dot(Address::CITY), "Oslo"));
}

fn main() {}

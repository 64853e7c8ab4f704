use atomdoc::prelude::*;
use atomdoc_compile_tests::{Address, Line, Order, User};

fn types() {
    let _ = User::NAME + User::AGE;
    let _ = User::AGE + Order::ID;
    let _ = User::AGE.expr().lt(User::NAME);
    let _ = Order::SHIPPED_AT.day();
    let _ = User::update().compute(User::AGE, User::AGE * User::LOGINS);
    let _ = User::update().compute(User::NAME, User::NICKNAME);
    let _ = Order::update().compute(Order::ADDRESS.dot(Address::ZIP), Order::BILLING.dot(Address::ZIP));
    let _ = Order::update().compute(Order::ADDRESS.dot(Address::ZIP), Order::LINES.any().dot(Line::SKU));
}

fn roles(users: Repository<User>) {
    let _ = User::update().compute(User::EMAIL, User::NAME);
    let _ = User::update().compute(User::LOGINS, User::LOGINS + 1);
    let _ = User::update().set(User::AGE, 1).compute(User::AGE, User::AGE + 1);
    let update = User::update().set(User::NAME, "Ada").set(User::AGE, 1);
    let _ = users.upsert(User::by_email("a"), update.compute(User::NICKNAME, User::NAME));
}

fn main() {}

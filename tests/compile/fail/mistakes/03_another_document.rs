use atomdoc::prelude::*;
use atomdoc_compile_tests::*;

fn mistake(users: Repository<User>) {
    let _ = users.find(Order::ID.eq(1));
    let _ = users.find(Filter::all()).sort(Order::ID.asc());
    let _ = users.update_many(Filter::all(), Order::update().unset(Order::BILLING));
    let _ = User::update().unset(Order::BILLING);
    let _ = User::AGE.gt(1) & Order::ID.eq(1);
}

fn main() {}

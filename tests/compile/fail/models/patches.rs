use atomdoc::prelude::*;
use atomdoc_compile_tests::{Address, Line, Order, User};

#[derive(Patch)]
#[patch(of = User)]
struct Forbidden {
    id: Option<ObjectId>,
    email: Option<String>,
    logins: Option<i64>,
    created_at: Option<DateTime>,
}

#[derive(Patch)]
#[patch(of = User)]
struct Mistyped {
    name: Option<Option<String>>,
    nmae: Option<String>,
}

#[derive(Patch)]
#[patch(of = User)]
struct AlwaysThere {
    name: String,
}

#[derive(Patch)]
#[patch(of = Address)]
struct AddressPatch {
    city: Option<String>,
}

#[derive(Patch)]
#[patch(of = Order)]
struct Nested {
    lines: Option<Vec<Line>>,
    address: Option<Option<AddressPatch>>,
}

fn mistakes(users: Repository<User>, address: AddressPatch, body: Forbidden) {
    _ = User::update().patch(&address);
    _ = User::update().patch(&"text");
    _ = users.upsert(User::by_email("ada@example.com"), User::update().patch(&body).set(User::AGE, 1));
}

fn main() {}

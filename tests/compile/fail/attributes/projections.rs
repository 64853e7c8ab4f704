use atomdoc::prelude::*;
use atomdoc_compile_tests::*;

#[derive(Projection)]
#[projection(of = User)]
struct WrongType {
    age: String,
}

#[derive(Projection)]
#[projection(of = User)]
struct Misspelt {
    nmae: String,
}

#[derive(Projection)]
#[projection(of = Order)]
struct OrderId {
    id: i64,
}

fn mistake(users: Repository<User>) {
    let _ = users.find(Filter::all()).select::<OrderId>();
}

fn main() {}

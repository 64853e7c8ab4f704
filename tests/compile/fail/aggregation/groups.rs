use atomdoc::prelude::*;
use atomdoc_compile_tests::{Order, User};

#[derive(Serialize, Deserialize, Embedded)]
struct Row {
    name: String,
    total: u32,
}

fn mistakes(users: Repository<User>) {
    let all = || users.aggregate(Filter::all());
    let named = || Group::new().by(Row::NAME, User::NAME);
    let _ = all().group(named().sum(Row::TOTAL, User::AEG));
    let _ = all().group(named().sum(Row::TOTAL, User::NAME));
    let _ = all().group(named().sum(Row::TOTAL, User::LOGINS));
    let _ = all().group(named().avg(Row::TOTAL, User::AGE));
    let _ = all().group(named());
    let _ = all().group(named().count(Row::TOTAL).max(Row::TOTAL, User::AGE));
    let _ = all().group(named().first(Row::TOTAL, Order::ID.cast::<u32>()));
    let _ = all().group(named().count(Row::TOTAL)).sort(User::AGE.asc());
    let _ = all().project(Project::new().set(Row::NAME, User::NICKNAME).set(Row::TOTAL, User::AGE));
    let _ = all().unwind(User::NAME);
}

fn main() {}

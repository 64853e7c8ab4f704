use atomdoc::prelude::*;
use atomdoc_compile_tests::{Order, User};

#[derive(Serialize, Deserialize, Embedded)]
struct Row {
    name: String,
    total: u32,
}

#[derive(Serialize, Deserialize, Embedded)]
struct Score {
    value: f64,
}

fn mistakes(users: Repository<User>) {
    let all = || users.aggregate(Filter::all());
    let named = || Group::new().by(Row::NAME, User::NAME);
    let rows = || all().group(named().count(Row::TOTAL));
    let by_age = || Window::sorted_by(User::AGE.asc());
    let _ = named().median(Row::TOTAL, User::AGE);
    let _ = named().top(Row::TOTAL, 3, User::AGE.desc(), User::AGE);
    let _ = User::AGE.bucket([0.5, 1.5]);
    let _ = User::NAME.week();
    let _ = by_age().running_sum(Row::TOTAL, User::LOGINS);
    let _ = all().window(by_age().rank(Row::TOTAL));
    let _ = all().window(Window::sorted_by(Order::ID.asc()).rank(Score::VALUE));
    let _ = rows().fill_gaps(Gaps::days(Row::NAME));
    let _ = Gaps::days(Row::TOTAL);
    let _ = Gaps::numbers(Score::VALUE, 1);
    let _ = all().facets(|rows| rows.limit(1));
}

fn main() {}

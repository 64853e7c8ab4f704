use atomdoc::prelude::*;
use atomdoc_compile_tests::*;

fn mistake(users: Repository<User>, age: Option<u32>) {
    let _ = users.upsert(User::by_email("a@b.c"), User::update().set(User::AGE, 36));
    let _ = users.upsert(User::by_email("a@b.c"), User::update().set(User::NAME, "Ada").set_some(User::AGE, age));
}

fn main() {}

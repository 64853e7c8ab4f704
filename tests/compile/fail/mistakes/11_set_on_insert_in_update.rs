use atomdoc::prelude::*;
use atomdoc_compile_tests::*;

fn mistake(users: Repository<User>) {
    let _ = users.update_one(User::by_email("a@b.c"), User::update().set_on_insert(User::NAME, "Ada"));
}

fn main() {}

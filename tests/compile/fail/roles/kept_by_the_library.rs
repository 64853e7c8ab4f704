use atomdoc::prelude::*;
use atomdoc_compile_tests::*;

fn mistake() {
    let _ = User::update().set(User::CREATED_AT, DateTime::now());
    let _ = User::update().set_on_insert(User::CREATED_AT, DateTime::now());
}

fn main() {}

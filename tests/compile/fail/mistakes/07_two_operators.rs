use atomdoc::prelude::*;
use atomdoc_compile_tests::*;

fn mistake() {
    let _ = User::update().set(User::NAME, "Ada").set_on_insert(User::NAME, "Ada");
}

fn main() {}

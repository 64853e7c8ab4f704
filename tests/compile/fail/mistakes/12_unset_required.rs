use atomdoc::prelude::*;
use atomdoc_compile_tests::*;

fn mistake() {
    let _ = User::update().unset(User::NAME);
}

fn main() {}

use atomdoc::prelude::*;
use atomdoc_compile_tests::*;

fn mistake() {
    let _ = User::update().set(User::LOGINS, 0);
}

fn main() {}

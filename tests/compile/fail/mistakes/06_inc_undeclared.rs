use atomdoc::prelude::*;
use atomdoc_compile_tests::*;

fn mistake() {
    let _ = User::update().inc(User::AGE, 1);
}

fn main() {}

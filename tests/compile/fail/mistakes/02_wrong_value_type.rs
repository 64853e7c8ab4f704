use atomdoc::prelude::*;
use atomdoc_compile_tests::*;

fn mistake() {
    let _ = User::update().set(User::AGE, "ten");
    let _ = User::LOGINS.eq(true);
    let _ = User::by_email(7_u8);
}

fn main() {}

use atomdoc::prelude::*;
use atomdoc_compile_tests::*;

fn mistake() {
    let _ = User::update().set(User::EMAIL, "ada@example.com");
    let _ = User::update().set(User::ID, ObjectId::new());
}

fn main() {}

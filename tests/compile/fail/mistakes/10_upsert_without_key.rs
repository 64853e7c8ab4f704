use atomdoc::prelude::*;
use atomdoc_compile_tests::*;

fn mistake(users: Repository<User>) {
    let _ = users.upsert(User::NAME.eq("Ada"), User::update().set(User::AGE, 36));
}

fn main() {}

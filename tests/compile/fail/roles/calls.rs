use atomdoc::prelude::*;
use atomdoc_compile_tests::*;

fn mistake(users: Repository<User>, mut user: User) {
    let _ = users.save(&mut user);
    let _ = users.update_one(User::AGE.eq(1), User::update().inc(User::LOGINS, 1)).once("id");
    let _ = users.create(user);
}

fn main() {}

use atomdoc::prelude::*;
use atomdoc_compile_tests::*;

fn mistake(users: Repository<User>, orders: Repository<Order>, user: User, order: Order) {
    let _ = Order::update().set(Order::LINES, Vec::new());
    let _ = Order::update().unset(Order::EXTRAS);
    let _ = users.replace_one(User::by_id(user.id), &user);
    let _ = orders.find_one_and_replace(Order::by_id(1), &order);
    let _ = User::update().dynamic().set(User::LOGINS, 0);
    let _ = User::update().max(User::EMAIL, "z");
    let _ = User::update().mul(User::LOGINS, 2);
}

fn main() {}

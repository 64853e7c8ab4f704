use atomdoc::prelude::*;
use atomdoc_compile_tests::*;

fn mistake() {
    let _ = Order::LINES.matched().dot(Line::SKU).eq("a");
    let _ = Order::update().set(Order::LINES.any().dot(Line::SKU), "a");
    let _ = Order::ADDRESS.dot(Line::SKU);
    let _ = Order::LINES.dot(Line::SKU);
    let _ = User::AGE.starts_with("1");
    let _ = User::update().min(User::NICKNAME, "a");
}

fn main() {}

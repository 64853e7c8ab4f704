use atomdoc::prelude::*;
use atomdoc_compile_tests::*;

fn mistake(a: Address, b: Address, line: Line) {
    let _ = Order::update().set(Order::ADDRESS, a).set(Order::ADDRESS.dot(Address::CITY), "Oslo");
    let _ = Order::update().set(Order::ADDRESS.dot(Address::CITY), "Oslo").set(Order::ADDRESS, b);
    let _ = Order::update().push(Order::LINES, line).inc(Order::LINES.each().dot(Line::QUANTITY), 1);
}

fn main() {}

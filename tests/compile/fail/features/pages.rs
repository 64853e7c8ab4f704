use atomdoc::prelude::*;
use atomdoc_compile_tests::{Line, Order};

fn sorts_through_an_array(orders: Repository<Order>) {
    let _ = orders.find(Filter::all()).sort(Order::LINES.any().dot(Line::SKU).asc()).page(20, None);
}

fn main() {}

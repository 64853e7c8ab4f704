use atomdoc::prelude::*;
use atomdoc_compile_tests::{Order, User};

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "reviews")]
struct Review {
    #[serde(rename = "_id")]
    id: ObjectId,
    author: Ref<User>,
}

fn mistakes(reviews: Repository<Review>, orders: Repository<Order>, review: Review) {
    let _ = Review::AUTHOR.eq(Ref::to(&review));
    let _ = reviews.get(review.author);
    let _ = reviews.aggregate(Filter::all()).join(&orders, Review::AUTHOR);
    let _ = reviews.aggregate(Filter::all()).join(&orders, (Review::ID, Order::ID));
}

fn main() {}

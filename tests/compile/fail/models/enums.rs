use atomdoc::prelude::*;

#[derive(Serialize, Deserialize, Embedded)]
#[serde(tag = "kind")]
enum State {
    Placed { at: i64 },
    Paid {
        #[document(set_on_insert)]
        payee: String,
        #[document(inc)]
        cents: i64,
    },
}

#[derive(Serialize, Deserialize, Embedded)]
struct Payment {
    state: State,
}

#[derive(Serialize, Deserialize, Embedded)]
#[serde(untagged)]
enum Loose {
    One(Payment),
    Many(Vec<Payment>),
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "orders")]
struct Order {
    #[serde(rename = "_id")]
    id: i64,
    state: State,
    payment: Option<Payment>,
    loose: Option<Loose>,
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "channels")]
#[serde(tag = "kind")]
enum Channel {
    Group { #[serde(rename = "_id")] id: i64, name: String, members: Vec<String> },
    Notes { #[serde(rename = "_id")] id: i64, owner: String },
}

fn mistakes(orders: Repository<Order>, channels: Repository<Channel>, payment: Payment, loose: Loose) {
    _ = Order::update().set(Order::STATE.dot(State::PAYEE), "eve");
    _ = Order::update().set(Order::STATE.dot(State::CENTS), 0);
    _ = Order::update().set(Order::STATE.dot(State::KIND), "Paid");
    _ = Order::update().set(Order::PAYMENT, payment);
    _ = Order::update().set(Order::LOOSE, loose);
    _ = Order::LOOSE.dot(Payment::STATE);
    _ = Order::STATE.is(State::AT);
    _ = Order::STATE.is(State::Placed { at: 1 });
    _ = Order::STATE.is(Channel::GROUP);
    _ = Order::STATE.asc();
    _ = orders.upsert(Order::by_id(1), Order::update().set(Order::STATE.dot(State::AT), 1));
    _ = channels.upsert(Channel::by_id(1), Channel::update().set(Channel::NAME, "general"));
}

fn main() {}

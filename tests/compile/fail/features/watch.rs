use atomdoc::prelude::*;
use atomdoc_compile_tests::User;

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "tasks", watch)]
struct Task {
    #[serde(rename = "_id")]
    id: i64,
}

fn is_not_declared(users: Repository<User>) {
    let _ = users.watch(Filter::all());
}

fn takes_another_types_filter(tasks: Repository<Task>) {
    let _ = tasks.watch(User::AGE.gt(1));
}

fn main() {}

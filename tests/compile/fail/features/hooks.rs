use atomdoc::{Change, prelude::*};

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "a", on_change = of_another_type)]
struct User {
    name: String,
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "b", on_change = returns_nothing)]
struct Team {
    name: String,
}

async fn of_another_type(_: &Database, _: &Change<Team>) -> atomdoc::Result<()> {
    Ok(())
}

async fn returns_nothing(_: &Database, _: &Change<Team>) {}

async fn soft_deletes(users: Repository<User>) {
    _ = users.with_deleted();
    _ = users.purge(Filter::all());
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "c")]
struct Post {
    #[document(deleted_at)]
    deleted_at: Option<DateTime>,
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "d")]
struct Flagged {
    #[document(deleted_at)]
    deleted: Option<bool>,
}

fn main() {
    _ = Post::update().set(Post::DELETED_AT, None);
}

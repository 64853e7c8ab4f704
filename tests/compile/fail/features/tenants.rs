use atomdoc::prelude::*;

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "notes")]
struct Note {
    #[serde(rename = "_id")]
    id: i64,
    #[document(tenant)]
    org: String,
}

fn forgets_the_tenant(notes: Tenants<Note>) {
    let _ = notes.find(Filter::all());
}

fn names_it_by_another_type(notes: Tenants<Note>) {
    let _ = notes.for_tenant(7);
}

fn moves_a_document() {
    let _ = Note::update().set(Note::ORG, "other");
}

fn plants_a_document() {
    let _ = Note::update().set_on_insert(Note::ORG, "other");
}

fn main() {}

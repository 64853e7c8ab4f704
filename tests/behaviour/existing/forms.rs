//! Stored forms that read, and so must be found.

use atomdoc::{
    Result,
    bson::{Bson, doc},
    prelude::*,
};

use super::id;
use crate::support::{fails, seeded, stored};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "owners")]
struct Owner {
    #[serde(rename = "_id")]
    id: ObjectId,
    name: String,
    #[serde(default)]
    #[document(version)]
    version: i64,
}

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "pets")]
struct Pet {
    #[serde(rename = "_id")]
    id: i32,
    #[document(index)]
    owner: Ref<Owner>,
    #[serde(default)]
    sitters: Vec<Ref<Owner>>,
}

#[derive(Debug, PartialEq, Deserialize, Embedded)]
struct Tally {
    #[serde(rename = "_id")]
    owner: Ref<Owner>,
    pets: i64,
}

async fn owners(db: &Database) -> Result<Repository<Owner>> {
    let ids: [Bson; 3] = [id(0xa1).into(), id(0xb2).to_hex().into(), id(0xc3).into()];
    seeded(db, ids.map(|id| doc! { "_id": id, "name": "a" })).await
}

#[atomdoc::test]
async fn an_id_that_is_text_is_reached_by_every_verb(db: Database) -> Result<()> {
    let (owners, key) = (owners(&db).await?, || Owner::by_id(id(0xb2)));
    let rename = |name| Owner::update().set(Owner::NAME, name);
    let mut owner = owners.get(key()).required().await?;
    owner.name = "b".into();
    owners.save(&mut owner).await?;
    owners.modify(key(), |it| it.name = "c".into()).await?;
    assert_eq!(owners.update_one(key(), rename("d")).await?.modified, 1);
    assert!(owners.find_one_and_update(key(), rename("e")).await?.is_some());
    assert!(owners.upsert(key(), rename("f")).await?.modified);
    assert!(owners.upsert(key(), rename("g")).only_if(Owner::NAME.eq("f")).await?.modified);
    assert!(owners.upsert_document(&owner).await?.modified);
    let bulk = owners.bulk().upsert_document(&owner).update_one(key(), rename("h"));
    assert_eq!(bulk.await?.modified, 2);
    assert_eq!(
        owners.get(key()).await?,
        Some(Owner { name: "h".into(), version: 9, ..owner.clone() })
    );

    let both = owners.get_many([key(), Owner::by_id(id(0xa1))]).await?;
    assert_eq!(Vec::from_iter(both.iter().map(|it| it.id)), [id(0xb2), id(0xa1)]);
    assert!(owners.load([Ref::to(&owner)]).await?.contains_key(&Ref::to(&owner)));
    fails(db.repository::<Owner>().await?.insert_one(&owner).await, ErrorKind::DuplicateKey);
    assert_eq!(owners.count(Filter::all()).await?, 3);
    assert_eq!(owners.delete_one(key()).await?.deleted, 1);
    assert_eq!(owners.upsert_document(&owner).await?.inserted_id, Some(owner.id));
    assert_eq!(stored(&owners).await?[1].get_object_id("_id").ok(), Some(owner.id));
    Ok(())
}

#[atomdoc::test]
async fn ranges_of_ids_hold_both_forms(db: Database) -> Result<()> {
    let owners = owners(&db).await?;
    let (ids, middle) = (|filter: Filter<Owner>| owners.distinct(Owner::ID, filter), id(0xb2));
    assert_eq!(ids(Owner::ID.gt(middle)).await?, [id(0xc3)]);
    assert_eq!(ids(Owner::ID.gte(middle)).await?, [middle, id(0xc3)]);
    assert_eq!(ids(Owner::ID.lt(middle)).await?, [id(0xa1)]);
    assert_eq!(ids(Owner::ID.lte(middle)).await?, [id(0xa1), middle]);
    assert_eq!(ids(Owner::ID.expr().lte(middle)).await?, [id(0xa1), middle]);

    owners
        .insert_many((0..160).map(|at| Owner { id: id(at), name: String::new(), version: 0 }))
        .await?;
    let next = owners.find(Owner::ID.gt(id(0x50))).sort(Owner::ID.asc()).limit(2).explain().await?;
    assert!(next.keys_examined < 10, "{next:?}");
    Ok(())
}

#[atomdoc::test]
async fn references_join_group_and_change_in_either_form(db: Database) -> Result<()> {
    let (owners, [a, b]) = (owners(&db).await?, [id(0xa1), id(0xb2)]);
    let forms: [Bson; 4] = [a.into(), a.to_hex().into(), b.into(), b.to_hex().into()];
    let pet = |(owner, id): (&Bson, i32)| doc! { "_id": id, "owner": owner, "sitters": [owner] };
    let pets = seeded::<Pet>(&db, forms.iter().zip(0..).map(pet)).await?;
    let (all, [a, b]) = (|| pets.aggregate(Filter::all()), [a, b].map(Ref::<Owner>::new));
    assert_eq!(pets.count(Pet::OWNER.eq(a) & Pet::SITTERS.contains(a)).await?, 2);
    assert_eq!(pets.count(Pet::OWNER.ne(a) & Pet::SITTERS.eq(vec![b])).await?, 2);
    assert_eq!(pets.distinct(Pet::OWNER, Filter::all()).await?, [a, b]);
    assert_eq!(all().join(&owners, Pet::OWNER).await?.len(), 4);
    assert_eq!(all().join(&owners, Pet::SITTERS).await?.len(), 4);
    assert_eq!(
        owners.aggregate(Filter::all()).join(&pets, (Owner::ID, Pet::OWNER)).await?.len(),
        4
    );
    assert_eq!(
        owners.aggregate(Filter::all()).join(&pets, (Owner::ID, Pet::SITTERS)).await?.len(),
        4
    );
    let tallies = all().group(Group::new().by(Tally::OWNER, Pet::OWNER).count(Tally::PETS)).await?;
    assert_eq!(Vec::from_iter(tallies.iter().map(|it| it.pets)), [2, 2]);

    pets.update_many(Filter::all(), Pet::update().add_to_set(Pet::SITTERS, a)).await?;
    assert_eq!(pets.count(Pet::SITTERS.size(1)).await?, 2);
    pets.update_many(Filter::all(), Pet::update().pull(Pet::SITTERS, a)).await?;
    assert_eq!(pets.count(Pet::SITTERS.size(0)).await?, 2);
    Ok(())
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Plain {
    count: u8,
    note: Option<String>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, Embedded)]
#[serde(tag = "kind")]
enum State {
    Open { tries: i32 },
}

#[derive(Debug, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "files", index(nick, id))]
struct File {
    #[serde(rename = "_id")]
    id: i32,
    #[serde(default)]
    #[document(inc)]
    hits: i64,
    #[serde(default)]
    price: f32,
    nick: Option<String>,
    plain: Option<Plain>,
    state: Option<State>,
    seen: Option<chrono::DateTime<chrono::Utc>>,
}

#[atomdoc::test]
async fn a_whole_double_is_an_integer(db: Database) -> Result<()> {
    let plain = doc! { "count": 2.0, "note": Bson::Undefined };
    let from_a_shell =
        doc! { "_id": 1.0, "hits": 7.0, "plain": plain, "state": { "kind": "Open", "tries": 3.0 } };
    let files = seeded::<File>(&db, [from_a_shell, doc! { "_id": 2, "hits": 7.5 }]).await?;
    let add =
        |amount| files.find_one_and_update(File::by_id(1), File::update().inc(File::HITS, amount));
    let file = add(1).required().await?;
    assert_eq!((file.hits, file.state), (8, Some(State::Open { tries: 3 })));
    assert_eq!(file.plain, Some(Plain { count: 2, note: None }));
    assert_eq!(add((1 << 60) + 1).required().await?.hits, (1 << 60) + 9);
    fails(files.get(File::by_id(2)).await, ErrorKind::Decode);
    Ok(())
}

#[atomdoc::test]
async fn an_f32_is_found_by_the_double_that_it_was_read_from(db: Database) -> Result<()> {
    let files =
        seeded::<File>(&db, [doc! { "_id": 1, "price": 4.7 }, doc! { "_id": 2, "price": 1e300 }])
            .await?;
    let ids = |filter: Filter<File>| files.distinct(File::ID, filter);
    assert_eq!(ids(File::PRICE.eq(4.7)).await?, [1]);
    assert_eq!(ids(File::PRICE.lte(4.7)).await?, [1]);
    assert_eq!(ids(File::PRICE.gt(4.7)).await?, [2]);
    assert_eq!(ids(File::PRICE.is_in([f32::INFINITY, 4.7_f32.next_up()])).await?, [2]);
    Ok(())
}

#[atomdoc::test]
async fn a_time_that_serde_stores_as_text_is_found_in_each_spelling(db: Database) -> Result<()> {
    let spellings = ["00Z", "00.000Z", "00+00:00", "00.000000+00:00"];
    let file =
        |(text, id): (&str, i32)| doc! { "_id": id, "seen": format!("2020-01-01T00:00:{text}") };
    let files = seeded::<File>(&db, spellings.into_iter().zip(0..).map(file)).await?;
    let seen = files.get(File::by_id(3)).required().await?.seen;
    assert_eq!(files.find(File::SEEN.eq(seen)).await?.len(), 4);
    Ok(())
}

#[atomdoc::test]
async fn undefined_reads_filters_and_pages_as_none(db: Database) -> Result<()> {
    let nick = |id| [Bson::Null, Bson::Undefined, Bson::Null, "a".into()][id as usize % 4].clone();
    let files = seeded::<File>(&db, (0..8).map(|id| doc! { "_id": id, "nick": nick(id) })).await?;
    assert_eq!(files.get(File::by_id(1)).required().await?.nick, None);
    assert_eq!(files.distinct(File::ID, File::NICK.is_some()).await?, [3, 7]);
    let nones = files.find(File::NICK.is_none()).sort(File::ID.asc());
    assert_eq!(Vec::from_iter(nones.await?.iter().map(|it| it.id)), [0, 1, 2, 4, 5, 6]);

    for size in 1..5 {
        for (sort, reverses) in [(File::NICK.asc(), false), (File::NICK.desc(), true)] {
            let (mut ids, mut cursor) = (Vec::new(), None);
            while ids.is_empty() || cursor.is_some() {
                let page = files.find(Filter::all()).sort(sort.clone()).page(size, cursor).await?;
                ids.extend(page.items.iter().map(|it| it.id));
                cursor = page.next;
            }
            if reverses {
                ids.reverse();
            }
            assert_eq!(ids, [0, 1, 2, 4, 5, 6, 3, 7], "{size} {sort}");
        }
    }
    Ok(())
}

#[atomdoc::test]
async fn an_index_still_gives_the_nones_in_its_order(db: Database) -> Result<()> {
    let files = seeded::<File>(&db, (0..300).map(|id| doc! { "_id": id })).await?;
    let first = files.find(File::NICK.is_none()).sort(File::ID.desc()).limit(2).explain().await?;
    let some = files.find(File::NICK.is_some()).explain().await?;
    assert!(first.keys_examined < 10 && first.documents_examined < 10, "{first:?}");
    assert_eq!(some.returned, 0);
    Ok(())
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "pages")]
struct Page {
    #[serde(rename = "_id")]
    path: String,
}

#[atomdoc::test]
async fn more_keys_than_a_request_holds_are_read(db: Database) -> Result<()> {
    let pages = seeded::<Page>(&db, ["3", "2", "1"].map(|path| doc! { "_id": path })).await?;
    let mut paths = Vec::from_iter((0..20_000).map(|it| format!("{it:01000}")));
    for (at, path) in [(0, "2"), (9_000, "3"), (9_001, "2"), (19_999, "1")] {
        paths[at] = path.into();
    }
    assert_eq!(pages.load(paths.iter().cloned().map(Ref::new)).await?.len(), 3);
    let find = || pages.get_many(paths.iter().map(Page::by_id));
    let joined = |all: Vec<Page>| String::from_iter(all.into_iter().map(|it| it.path));
    assert_eq!(joined(find().await?), "231");
    assert_eq!(joined(find().sort(Page::PATH.desc()).skip(1).await?), "21");
    Ok(())
}

//! An exact form still uses its index.

use std::{collections::BTreeSet, net::Ipv4Addr};

use atomdoc::{Change, Result, bson::doc, prelude::*};

use crate::support::{fails, seeded};

type Maybe = Option<String>;

fn member() -> String {
    "member".into()
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
struct Place {
    city: String,
    #[serde(default)]
    floor: i32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "people", unique(name, role), index(role), index(rank, id), watch)]
#[document(index(Self::STAYS.any().dot(Place::CITY)))]
struct Person {
    #[serde(rename = "_id")]
    id: Place,
    name: String,
    #[serde(default = "member")]
    role: String,
    #[serde(default)]
    rank: i32,
    #[document(unique)]
    phone: Maybe,
    #[document(unique)]
    home: Option<Place>,
    #[serde(default)]
    #[document(index)]
    visits: Vec<Place>,
    #[serde(default)]
    stays: Vec<Place>,
    #[serde(default)]
    #[document(index)]
    tags: BTreeSet<i32>,
    #[document(index)]
    ip: Option<Ipv4Addr>,
}

fn oslo() -> Place {
    Place { city: "Oslo".into(), floor: 0 }
}

#[atomdoc::test]
async fn each_kind_of_key_equality_and_range(db: Database) -> Result<()> {
    let ada = doc! {
        "_id": { "floor": 0, "city": "Oslo" }, "name": "Ada", "phone": "1", "rank": 0,
        "home": { "lift": true, "city": "Oslo" }, "visits": [{ "city": "Oslo" }], "tags": [2, 1, 2],
        "stays": [{ "city": "Oslo" }], "ip": [127, 0, 0, 1],
    };
    let other = |n: i32| doc! { "_id": { "city": "Rome", "floor": n }, "name": n.to_string(), "role": "staff", "rank": n };
    let people = seeded::<Person>(&db, (1..200).map(other).chain([ada])).await?;
    for (filter, index) in [
        (Person::by_id(oslo()).into(), "_id_"),
        (Person::ID.eq(oslo()), "_id_"),
        (Person::by_name_and_role("Ada", "member").into(), "name_1_role_1"),
        (Person::by_phone(Some("1".to_owned())).into(), "phone_1"),
        (Person::by_home(oslo()).into(), "home_1"),
        (Person::HOME.eq(oslo()), "home_1"),
        (Person::ROLE.eq("member"), "role_1"),
        (Person::ROLE.lt("n"), "role_1"),
        (Person::ROLE.starts_with("m"), "role_1"),
        (Person::ROLE.regex("^m"), "role_1"),
        (Person::RANK.lte(0), "rank_1__id_1"),
        (Person::VISITS.contains(oslo()), "visits_1"),
        (Person::STAYS.elem_match(Place::CITY.eq("Oslo") & Place::FLOOR.eq(0)), "stays.city_1"),
        (Person::TAGS.eq(BTreeSet::from([1, 2])), "tags_1"),
        (Person::IP.eq(Ipv4Addr::LOCALHOST), "ip_1"),
    ] {
        assert_eq!(people.distinct(Person::NAME, filter.clone()).await?, ["Ada"], "{filter}");
        let used = people.find(filter.clone()).explain().await?.indexes;
        assert!(used.iter().any(|used| used == index), "{used:?} serve {filter}");
    }
    Ok(())
}

#[atomdoc::test]
async fn an_insert_collides_with_a_key_that_is_stored_in_another_form(db: Database) -> Result<()> {
    let ada =
        doc! { "_id": { "floor": 0, "city": "Oslo" }, "name": "Ada", "home": { "city": "Oslo" } };
    let people = seeded::<Person>(&db, [ada]).await?;
    let ada = people.get(Person::by_id(oslo())).required().await?;
    let floor = |floor| Place { floor, ..oslo() };
    let bo = Person { id: floor(1), name: "Bo".into(), home: None, ..ada.clone() };
    for (twin, index) in [
        (Person { id: oslo(), ..bo.clone() }, "_id_"),
        (Person { name: "Ada".into(), ..bo.clone() }, "name_1_role_1"),
        (Person { home: Some(oslo()), ..bo.clone() }, "home_1"),
    ] {
        let error = fails(people.insert_one(&twin).await, ErrorKind::DuplicateKey);
        assert_eq!(error.index(), Some(index));
    }
    let cy = Person { id: floor(2), name: "Cy".into(), ..bo.clone() };
    let twin = Person { id: oslo(), name: "Di".into(), ..bo.clone() };
    fails(people.insert_many([&bo, &twin, &cy]).unordered().await, ErrorKind::DuplicateKey);
    assert_eq!(people.find(Filter::all()).sort(Person::NAME.asc()).await?, [ada, bo, cy]);
    Ok(())
}

#[atomdoc::test]
async fn a_default_at_a_position_is_not_taken_from_a_stored_value(db: Database) -> Result<()> {
    let ada = doc! { "_id": { "city": "Oslo" }, "name": "Ada", "stays": [{ "city": "Oslo", "floor": 7 }] };
    let people = seeded::<Person>(&db, [ada]).await?;
    assert_eq!(
        people.count(Person::STAYS.eq(vec![oslo()]) | Person::STAYS.at(0).eq(oslo())).await?,
        0
    );
    assert_eq!(
        people.count(Person::STAYS.ne(vec![oslo()]) & Person::STAYS.at(0).ne(oslo())).await?,
        1
    );
    Ok(())
}

#[atomdoc::test]
async fn a_sort_is_computed_only_while_a_match_lacks_its_field(db: Database) -> Result<()> {
    let person = |rank: i32| doc! { "_id": { "city": "Rome", "floor": rank }, "name": rank.to_string(), "rank": rank };
    let people = seeded::<Person>(&db, [1, -1].map(person)).await?;
    let sorted = || people.find(Filter::all()).sort(Person::RANK.asc());
    let ranks = async || sorted().await.map(|all| Vec::from_iter(all.iter().map(|it| it.rank)));
    assert_eq!(sorted().explain().await?.indexes, ["rank_1__id_1"]);
    let pipeline = people.aggregate(Filter::all()).sort(Person::RANK.desc());
    assert_eq!(pipeline.explain().await?.indexes, ["rank_1__id_1"]);
    assert_eq!(ranks().await?, [-1, 1]);

    people.raw().insert_one(doc! { "_id": { "city": "Oslo" }, "name": "Ada" }).await?;
    assert_eq!(ranks().await?, [-1, 0, 1]);
    assert_eq!(sorted().stream().await?.try_next().await?.map(|it| it.rank), Some(-1));
    Ok(())
}

#[atomdoc::test]
async fn a_collation_also_decides_about_a_default(db: Database) -> Result<()> {
    let people = seeded::<Person>(&db, [doc! { "_id": { "city": "Oslo" }, "name": "Ada" }]).await?;
    let any_case = |filter: Filter<Person>| filter.collate(Collation::new("en").ignore_case());
    assert_eq!(people.count(any_case(Person::ROLE.eq("MEMBER"))).await?, 1);
    assert_eq!(people.count(any_case(Person::ROLE.lt("N"))).await?, 1);
    assert_eq!(people.count(Person::ROLE.eq("MEMBER") | Person::ROLE.lt("N")).await?, 0);
    Ok(())
}

#[atomdoc::test]
async fn replica_set_watches_by_an_exact_filter(db: Database) -> Result<()> {
    let people = db.repository::<Person>().await?;
    let mut changes = people.watch(Person::TAGS.size(1) & Person::ROLE.regex("^m")).await?;
    let person = |name: &str, tags: [i32; 2]| doc! { "_id": { "city": name }, "name": name, "tags": tags.to_vec() };
    people.raw().insert_many([person("Bo", [1, 2]), person("Ada", [1, 1])]).await?;
    let change = changes.try_next().await?.map(|event| event.change);
    assert!(matches!(change, Some(Change::Inserted(person)) if person.name == "Ada"));
    Ok(())
}

#[atomdoc::test]
async fn a_unique_index_is_never_on_the_elements_of_one_value(db: Database) -> Result<()> {
    #[derive(Serialize, Deserialize)]
    struct Digest([u8; 4]);

    #[derive(Serialize, Deserialize, Document)]
    #[document(collection = "files")]
    struct File {
        #[serde(rename = "_id")]
        id: i32,
        #[document(unique)]
        digest: Digest,
    }

    let error = fails(db.repository::<File>().await, ErrorKind::InvalidInput);
    assert!(error.to_string().contains("`digest` is stored as an array"), "{error}");
    Ok(())
}

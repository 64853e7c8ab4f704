use std::collections::BTreeMap;

use atomdoc::{
    Result,
    bson::{Bson, Regex, doc},
    prelude::*,
};

use crate::support::{fails, seeded};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
struct Place {
    city: String,
    #[serde(default)]
    floor: i32,
}

#[derive(Debug, Serialize, Deserialize, Embedded)]
struct Theme {
    color: String,
}

impl Default for Theme {
    fn default() -> Self {
        Self { color: "light".into() }
    }
}

#[derive(Debug, Default, Serialize, Deserialize, Document)]
#[document(collection = "people")]
#[serde(default)]
struct Person {
    #[serde(rename = "_id")]
    id: i32,
    name: String,
    age: u32,
    banned: bool,
    #[document(unique)]
    handle: Option<String>,
    home: Option<Place>,
    theme: Theme,
    tags: Vec<String>,
    scores: Vec<i32>,
    visits: Vec<Place>,
    labels: BTreeMap<String, String>,
    anything: Option<Bson>,
}

async fn people(db: &Database) -> Result<Repository<Person>> {
    let documents = [
        doc! { "_id": 1 },
        doc! {
            "_id": 2, "name": "Ada", "age": 36_i64, "banned": false, "handle": Bson::Null, "home": Bson::Null,
            "theme": { "color": "dark" }, "tags": ["math", "code"], "scores": [70, 95],
            "visits": [{ "city": "Oslo", "floor": 3 }, { "city": "Rome" }], "labels": { "team": "red" },
        },
        doc! {
            "_id": 3, "name": "a.*\n", "age": 7_i64, "banned": true, "handle": "dot", "home": { "city": "Oslo" },
            "theme": { "color": "light" }, "tags": ["code"], "scores": [85],
            "visits": [{ "city": "Oslo", "floor": 1 }], "anything": "text",
        },
    ];
    seeded(db, documents).await
}

async fn check(
    db: &Database,
    cases: impl IntoIterator<Item = (Filter<Person>, &'static [i32])>,
) -> Result<()> {
    let people = people(db).await?;
    for (filter, expected) in cases {
        assert_eq!(people.distinct(Person::ID, filter.clone()).await?, expected, "{filter}");
        let others: Vec<i32> = (1..=3).filter(|id| !expected.contains(id)).collect();
        assert_eq!(people.distinct(Person::ID, !filter.clone()).await?, others, "not {filter}");
    }
    Ok(())
}

#[atomdoc::test]
async fn comparisons_treat_a_missing_field_as_its_default(db: Database) -> Result<()> {
    let cases: [(_, &[i32]); _] = [
        (Person::BANNED.eq(false), &[1, 2]),
        (Person::BANNED.ne(false), &[3]),
        (Person::BANNED.ne(true), &[1, 2]),
        (Person::AGE.is_in([0, 7]), &[1, 3]),
        (Person::AGE.not_in([0, 7]), &[2]),
        (Person::AGE.lt(10), &[1, 3]),
        (Person::AGE.lte(0), &[1]),
        (Person::AGE.gt(0) & Person::AGE.lt(36), &[3]),
        (Person::AGE.gte(36) | Person::BANNED.eq(true), &[2, 3]),
        (Person::AGE.gt(1) & Person::AGE.gt(10), &[2]),
        (Person::THEME.dot(Theme::COLOR).eq("light"), &[1, 3]),
        (Person::HOME.dot(Place::FLOOR).eq(0), &[3]),
        (Person::HOME.dot(Place::CITY).eq("Oslo"), &[3]),
        (Person::HOME.is_none(), &[1, 2]),
        (Person::HANDLE.is_some(), &[3]),
        (Person::HANDLE.eq("dot"), &[3]),
        (Person::HANDLE.ne("dot"), &[1, 2]),
        (Person::HANDLE.is_in([None, Some("x".to_owned())]), &[1, 2]),
        (Person::LABELS.key("team").eq("red"), &[2]),
        (Person::LABELS.key("team").exists(), &[2]),
    ];
    check(&db, cases).await
}

#[atomdoc::test]
async fn no_condition_is_dropped(db: Database) -> Result<()> {
    let none = Vec::<Filter<Person>>::new;
    let cases: [(_, &[i32]); _] = [
        (Filter::all(), &[1, 2, 3]),
        (Filter::all_of(none()), &[1, 2, 3]),
        (Filter::any_of(none()), &[]),
        (Person::AGE.is_in([0_u32; 0]), &[]),
        (Person::AGE.eq(7) & Person::AGE.eq(36), &[]),
        (Filter::any_of(none()) & Person::AGE.eq(7), &[]),
        (Filter::all() | Person::AGE.eq(7), &[1, 2, 3]),
        ((Person::ID.eq(1) | Person::ID.eq(2)) & (Person::ID.eq(2) | Person::ID.eq(3)), &[2]),
        (Filter::all_of((4..40).map(|id| Person::ID.ne(id)).chain([Person::ID.ne(1)])), &[2, 3]),
        (Person::by_id(1) | Person::by_handle("dot"), &[1, 3]),
    ];
    check(&db, cases).await
}

#[atomdoc::test]
async fn text_stays_text(db: Database) -> Result<()> {
    let pattern = Regex { pattern: ".*".try_into().unwrap(), options: "".try_into().unwrap() };
    let cases: [(_, &[i32]); _] = [
        (Person::NAME.starts_with("a.*"), &[3]),
        (Person::NAME.starts_with(""), &[1, 2, 3]),
        (Person::NAME.contains(".*"), &[3]),
        (Person::NAME.contains("\0)[\\"), &[]),
        (Person::NAME.contains_ignore_case("AD"), &[2]),
        (Person::NAME.ends_with("*"), &[]),
        (Person::NAME.ends_with("*\n"), &[3]),
        (Person::NAME.eq_ignore_case("ADA"), &[2]),
        (Person::NAME.eq_ignore_case("a.*"), &[]),
        (Person::NAME.regex("(?i)^a[.d]"), &[2, 3]),
        (Person::HANDLE.contains("o"), &[3]),
        (Person::ANYTHING.eq(Bson::from(doc! { "$ne": 1 })), &[]),
        (Person::ANYTHING.eq(Bson::from(pattern.clone())), &[]),
        (Person::ANYTHING.is_in([Bson::from(pattern), doc! { "$gt": "" }.into()]), &[]),
    ];
    check(&db, cases).await
}

#[atomdoc::test]
async fn arrays(db: Database) -> Result<()> {
    let cases: [(_, &[i32]); _] = [
        (Person::TAGS.contains("code"), &[2, 3]),
        (Person::TAGS.contains_all(["code", "math"]), &[2]),
        (Person::TAGS.contains_all([""; 0]), &[]),
        (Person::TAGS.contains_any(["math", "art"]), &[2]),
        (Person::TAGS.size(0), &[1]),
        (Person::TAGS.size(2), &[2]),
        (Person::TAGS.at(0).eq("code"), &[3]),
        (Person::TAGS.any().starts_with("ma"), &[2]),
        (Person::TAGS.any().ne("code"), &[2]),
        (Person::TAGS.eq(vec!["code".to_owned()]), &[3]),
        (Person::SCORES.elem_match(element().gte(80) & element().lt(90)), &[3]),
        (Person::SCORES.elem_match(!element().gte(80)), &[2]),
        (Person::SCORES.elem_match(Filter::all()), &[2, 3]),
        (Person::VISITS.elem_match(Place::CITY.eq("Oslo") & Place::FLOOR.lt(2)), &[3]),
        (Person::VISITS.elem_match(Place::CITY.eq("Rome") | Place::FLOOR.eq(9)), &[2]),
        (Person::VISITS.any().dot(Place::FLOOR).eq(0), &[2]),
        (Person::VISITS.any().dot(Place::CITY).ne("Oslo"), &[2]),
        (Person::VISITS.contains(Place { city: "Oslo".into(), floor: 1 }), &[3]),
    ];
    check(&db, cases).await
}

#[atomdoc::test]
async fn a_map_key_is_never_a_path_or_an_operator(db: Database) -> Result<()> {
    let people = people(&db).await?;
    for key in ["", "a.b", "$where", "a\0"] {
        fails(people.count(Person::LABELS.key(key).eq("red")).await, ErrorKind::InvalidInput);
        let set = Person::update().set(Person::LABELS.key(key), "x");
        fails(people.update_one(Person::by_id(2), set).await, ErrorKind::InvalidInput);
    }
    Ok(())
}

#[atomdoc::test]
async fn a_filter_that_came_out_empty_is_refused_on_a_write(db: Database) -> Result<()> {
    let people = people(&db).await?;
    let none = Vec::<Filter<Person>>::new;
    for empty in [
        Filter::all_of(none()),
        !Filter::any_of(none()),
        Filter::raw(doc! {}),
        Person::ID.eq(1) | Filter::all_of(none()),
    ] {
        let ban = Person::update().set(Person::BANNED, true);
        fails(people.delete_many(empty.clone()).await, ErrorKind::InvalidInput);
        fails(people.delete_one(empty.clone()).await, ErrorKind::InvalidInput);
        fails(people.update_many(empty.clone(), ban.clone()).await, ErrorKind::InvalidInput);
        fails(
            people.update_one(Person::by_id(1), ban).only_if(empty).await,
            ErrorKind::InvalidInput,
        );
    }
    assert_eq!(people.delete_many(Filter::all()).await?.deleted, 3);
    Ok(())
}

#[atomdoc::test]
async fn limits_are_refused_and_what_is_below_them_works(db: Database) -> Result<()> {
    let people = people(&db).await?;
    let nested = |depth: i32| {
        let wrap = |inner, level| {
            if level % 2 == 0 { inner | Person::ID.eq(-1) } else { inner & Person::ID.gt(0) }
        };
        (0..depth).fold(Person::ID.eq(2), wrap)
    };
    assert_eq!(people.count(nested(90)).await?, 1);
    fails(people.count(nested(100_000)).await, ErrorKind::Limit);
    fails(people.count(Person::NAME.contains("x".repeat(20_000))).await, ErrorKind::Limit);
    assert_eq!(people.count(Person::ID.is_in(2..100_000)).await?, 2);
    Ok(())
}

#[atomdoc::test]
async fn many_documents_may_have_none_under_a_unique_index(db: Database) -> Result<()> {
    let people = people(&db).await?;
    people.insert_one(&Person { id: 4, ..Person::default() }).await?;
    let taken = Person { id: 5, handle: Some("dot".into()), ..Person::default() };
    fails(people.insert_one(&taken).await, ErrorKind::DuplicateKey);
    for filter in [Person::by_handle("dot").into(), Person::HANDLE.is_in(["dot", "x"])] {
        assert_eq!(people.find(filter).explain().await?.indexes, ["handle_1"]);
    }
    Ok(())
}

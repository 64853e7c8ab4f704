//! What a list endpoint and a form need.

use atomdoc::{Result, Sort, prelude::*};

use crate::support::fails;

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = "members", unique(name, age), index(text(name)))]
#[document(invariant(adult = Self::AGE.gte(18), short = Self::AGE.lt(200), named = Self::NAME.ne("")))]
struct Member {
    #[serde(rename = "_id")]
    id: i32,
    #[document(tenant)]
    club: i32,
    #[serde(rename = "fullName")]
    name: String,
    age: i32,
}

fn member(id: i32, name: &str, age: i32) -> Member {
    Member { id, club: 1, name: name.into(), age }
}

async fn seven(db: &Database) -> Result<Repository<Member>> {
    let all = db.repository::<Member>().await?;
    all.for_tenant(2).insert_one(&Member { club: 2, ..member(9, "fan", 30) }).await?;
    let members = (0..7).rev().map(|id| member(id, &format!("fan {id}"), 20 + id % 2));
    all.for_tenant(1).insert_many(members).await?;
    Ok(all.for_tenant(1))
}

#[atomdoc::test]
async fn each_page_has_the_total_of_all(db: Database) -> Result<()> {
    let members = seven(&db).await?;
    let page = |cursor| members.find(Member::ID.gt(1)).page(3, cursor).with_total();
    let first = page(None).await?.map(|it| it.id);
    let second = page(first.next).await?.map(|it| it.id);
    assert_eq!((first.items, first.total), (vec![2, 3, 4], 5));
    assert_eq!((second.items, second.total, second.next), (vec![5, 6], 5, None));
    assert_eq!(members.search("fan").page(2, None).with_total().await?.total, 7);
    Ok(())
}

#[atomdoc::test]
async fn numbered_pages_give_each_row_once(db: Database) -> Result<()> {
    let members = seven(&db).await?;
    let mut pages = Vec::new();
    for number in [1, 2, 3, u32::MAX] {
        let page =
            members.find(Filter::all()).sort(Member::AGE.asc()).numbered_page(3, number).await?;
        assert_eq!((page.number, page.pages, page.total), (number, 3, 7));
        pages.push(page.map(|it| it.id).items);
    }
    assert_eq!(pages, [vec![0, 2, 4], vec![6, 1, 3], vec![5], vec![]]);
    let found = members.search("fan").numbered_page(5, 2).await?;
    assert_eq!(found.map(|it| it.document.id).items, [5, 6]);
    for (size, number) in [(0, 1), (3, 0)] {
        fails(
            members.find(Filter::all()).numbered_page(size, number).await,
            ErrorKind::InvalidInput,
        );
    }
    Ok(())
}

#[atomdoc::test]
async fn a_sort_is_read_from_a_query_string(db: Database) -> Result<()> {
    let members = seven(&db).await?;
    let parse =
        |text| Sort::parse(text, [Member::AGE.desc(), Member::NAME.asc(), Member::ID.asc()]);
    for (text, first) in [("-age,fullName", 1), (" age, -id,", 6), ("+age,+_id", 0), ("", 0)] {
        let page = members.find(Filter::all()).sort(parse(text)?).page(1, None).await?;
        assert_eq!(page.items[0].id, first, "{text}");
    }
    for text in ["club", "$natural", "--age", "-", "age.0", "AGE"] {
        let error = fails(parse(text), ErrorKind::InvalidInput).to_string();
        assert!(error.contains("`age`, `fullName`, `_id`"), "{error}");
    }
    fails(parse("age,-age"), ErrorKind::InvalidInput);
    Ok(())
}

#[atomdoc::test]
async fn a_refusal_names_all_that_a_form_should_mark(db: Database) -> Result<()> {
    let members = seven(&db).await?;
    let inserting = members.insert_one(&member(8, "", 3)).await;
    assert_eq!(fails(inserting, ErrorKind::Invariant).rules(), ["adult", "named"]);
    let both = Member::update().set(Member::NAME, "").set(Member::AGE, 300);
    let updating = members.find_one_and_update(Member::by_id(0), both).await;
    assert_eq!(fails(updating, ErrorKind::Invariant).rules(), ["short", "named"]);

    let twin = members.insert_one(&member(8, "fan 0", 20)).await;
    assert_eq!(fails(twin, ErrorKind::DuplicateKey).fields(), ["fullName", "age"]);
    let same_id = members.insert_many([member(0, "other", 20)]).await;
    assert_eq!(fails(same_id, ErrorKind::DuplicateKey).fields(), ["_id"]);
    Ok(())
}

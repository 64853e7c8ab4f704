use atomdoc::{Result, Scored, bson::doc, prelude::*};

use crate::support::fails;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "shops", index(text(name = 5, about, tags)))]
#[serde(deny_unknown_fields)]
struct Shop {
    #[serde(rename = "_id")]
    id: i32,
    name: String,
    about: Option<String>,
    #[serde(default)]
    tags: Vec<String>,
    open: bool,
    /// By default MongoDB would take this for the language of the text, and refuse it.
    language: String,
}

async fn shops(db: &Database) -> Result<Repository<Shop>> {
    let texts = [
        ("Luigi", "Pizza from a wood oven", "italian"),
        ("The Oven", "Bread and cakes", "bakery"),
        ("Café Noir", "An oven of wood, and no pizza", "french"),
        ("Timber", "Wood for ovens", "e-bikes"),
        ("Books", "Nothing to eat", "paper"),
    ];
    let shop = |(id, (name, about, tag)): (i32, (&str, &str, &str))| Shop {
        id,
        name: name.into(),
        about: Some(about.into()),
        tags: vec![tag.into()],
        open: id % 2 == 1,
        language: "en-US".into(),
    };
    let shops = db.repository::<Shop>().await?;
    shops.insert_many((1..).zip(texts).map(shop)).await?;
    Ok(shops)
}

fn ids(found: &[Scored<Shop>]) -> Vec<i32> {
    found.iter().map(|it| it.document.id).collect()
}

#[atomdoc::test]
async fn finds_stems_and_gives_the_best_first(db: Database) -> Result<()> {
    #[derive(Debug, PartialEq, Projection)]
    #[projection(of = Shop)]
    struct Name {
        name: String,
    }
    let shops = shops(&db).await?;
    let found = shops.search("OVENS").await?;
    assert_eq!(ids(&found), [2, 4, 1, 3]);
    assert_eq!([found[0].score, found[1].score], [5.0, 0.75]);
    assert_eq!(ids(&shops.search("cafe bakeries").await?), [3, 2]);
    assert_eq!(ids(&shops.search("oven").filter(Shop::OPEN.eq(true)).await?), [1, 3]);
    assert_eq!(ids(&shops.search("oven").skip(1).limit(2).await?), [4, 1]);
    assert_eq!(shops.search("oven").limit(0).await?, []);
    assert_eq!(shops.search("oven").filter(Shop::ID.gt(1)).limit(1).count().await?, 3);
    let names = shops.search("bread").select::<Name>().await?;
    assert_eq!(names[0].document, Name { name: "The Oven".into() });

    shops.update_one(Shop::by_id(2), Shop::update().set(Shop::NAME, "The Mill")).await?;
    shops.delete_one(Shop::by_id(4)).await?;
    assert_eq!(ids(&shops.search("oven mill").await?), [2, 1, 3]);
    assert!(db.schema_plan::<Shop>().await?.changes().is_empty());
    Ok(())
}

#[atomdoc::test]
async fn what_users_type_stays_words(db: Database) -> Result<()> {
    let shops = shops(&db).await?;
    for (typed, expected) in [
        ("-pizza", &[1, 3][..]),
        ("\"bread pizza\"", &[2, 1, 3]),
        ("bread -cakes", &[2]),
        ("\"", &[]),
        ("", &[]),
        ("the and", &[]),
        ("$where\0bread", &[2]),
    ] {
        assert_eq!(ids(&shops.search(typed).await?), expected, "{typed}");
    }
    assert_eq!(ids(&shops.search("").phrase("WOOD oven").await?), [1]);
    assert_eq!(ids(&shops.search("wood").phrase("e-bikes").await?), [4]);
    assert_eq!(ids(&shops.search("wood").without("pizzas -\"").await?), [4]);
    Ok(())
}

#[atomdoc::test]
async fn pages_and_pipelines_keep_the_order(db: Database) -> Result<()> {
    let shops = shops(&db).await?;
    let first = shops.search("oven").page(3, None).await?;
    let second = shops.search("oven").page(3, first.next.clone()).await?;
    assert_eq!([ids(&first.items), ids(&second.items)], [vec![2, 4, 1], vec![3]]);
    assert!(first.previous.is_none() && second.next.is_none());
    assert_eq!(shops.search("oven").page(3, second.previous).await?, first);
    fails(shops.search("wood").page(3, first.next).await, ErrorKind::InvalidInput);

    let plan = shops.search("oven").aggregate().explain().await?;
    assert_eq!(plan.indexes, ["name_text_about_text_tags_text"]);
    let rows = shops.search("oven").aggregate().filter(left(Shop::OPEN).eq(false)).await?;
    assert_eq!(Vec::from_iter(rows.iter().map(|it| (it.left.id, it.right))), [(2, 5.0), (4, 0.75)]);
    Ok(())
}

#[atomdoc::test]
async fn a_search_stays_in_its_tenant(db: Database) -> Result<()> {
    #[derive(Debug, Serialize, Deserialize, Document)]
    #[document(collection = "notes", index(text(body), language = "dutch"))]
    struct Note {
        #[serde(rename = "_id")]
        id: i32,
        #[document(tenant)]
        team: String,
        body: String,
    }
    let notes = db.repository::<Note>().await?;
    for (id, team) in [(1, "a"), (2, "b")] {
        let note = Note { id, team: team.into(), body: "de boeken".into() };
        notes.for_tenant(team).insert_one(&note).await?;
    }
    let own = notes.for_tenant("b");
    assert_eq!(Vec::from_iter(own.search("boek").await?.iter().map(|it| it.document.id)), [2]);
    assert_eq!(own.search("de").count().await?, 0);
    assert_eq!(notes.all_tenants().search("boek").count().await?, 2);
    let text = doc! { "$text": { "$search": "boek" } };
    assert_eq!(own.raw().find(text.clone()).await?.len(), 1);
    assert_eq!(own.raw().aggregate([doc! { "$match": text }]).await?.len(), 1);
    Ok(())
}

#[atomdoc::test]
async fn a_default_that_no_search_could_find_is_refused(db: Database) -> Result<()> {
    #[derive(Debug, Serialize, Deserialize, Document)]
    #[document(collection = "drafts", index(text(title)))]
    struct Draft {
        #[serde(default = "untitled")]
        title: String,
    }
    fn untitled() -> String {
        "Untitled".into()
    }
    fails(db.repository::<Draft>().await, ErrorKind::InvalidInput);
    Ok(())
}

#[atomdoc::test]
async fn a_search_takes_a_collated_filter(db: Database) -> Result<()> {
    let by_name = Shop::NAME.eq("LUIGI").collate(Collation::new("en").ignore_case());
    let found = shops(&db).await?.search("oven").filter(by_name).await?;
    assert_eq!(Vec::from_iter(found.iter().map(|it| it.document.id)), [1]);
    Ok(())
}

#[atomdoc::test]
async fn a_page_has_a_cursor_for_each_side_that_still_has_rows(db: Database) -> Result<()> {
    let shops = shops(&db).await?;
    let page = |cursor| shops.search("oven").page(2, cursor);
    let first = page(None).await?;
    let second = page(first.next.clone()).await?;
    let ids = |rows: &[Scored<Shop>]| Vec::from_iter(rows.iter().map(|it| it.document.id));

    shops.delete_many(Shop::ID.is_in(ids(&second.items))).await?;
    let empty = page(first.next.clone()).await?;
    assert_eq!(ids(&page(empty.previous.clone()).await?.items), ids(&first.items));
    assert!(empty.items.is_empty() && empty.previous.is_some() && empty.next.is_none());

    shops.insert_many(second.items.iter().map(|it| &it.document)).await?;
    shops.delete_many(Shop::ID.is_in(ids(&first.items))).await?;
    let only = page(first.next).await?;
    assert_eq!((ids(&only.items), only.previous), (ids(&second.items), None));
    Ok(())
}

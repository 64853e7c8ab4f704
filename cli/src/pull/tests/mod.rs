//! `models.rs` is what `pull` prints for `stored.rs`, so these tests compile and use its output.
//! After a change to either, run them with `PULL=overwrite` and read the difference.

#[rustfmt::skip]
mod models;
mod stored;

use std::num::NonZeroU32;

use atomdoc::{
    Database, Model,
    backend::{Description, Settings},
    bson::{Bson, Document, RawDocumentBuf, bson, doc, rawdoc},
};

use self::{
    models::*,
    stored::{create, fill, index, store},
};
use super::{File, Names, declare, infer, pull};
use crate::Result;

async fn pulled(db: &Database, sample: u32) -> Result<String> {
    pull(db, Vec::new(), NonZeroU32::new(sample)).await
}

/// Without line breaks, comment marks and indentation.
fn flat(code: &str) -> String {
    Vec::from_iter(code.split_whitespace().filter(|word| *word != "//")).join(" ")
}

#[track_caller]
fn assert_has(code: &str, parts: &[&str]) {
    for part in parts {
        assert!(flat(code).contains(part), "`{part}` is not in:\n{code}");
    }
}

#[atomdoc::test]
async fn prints_the_models_that_are_compiled_here(db: Database) -> Result<()> {
    fill(&db).await?;
    let code = pulled(&db, 100).await?;
    if std::env::var("PULL").is_ok_and(|it| it == "overwrite") {
        std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/src/pull/tests/models.rs"), code)?;
    } else {
        assert_eq!(code, include_str!("models.rs"));
    }
    Ok(())
}

async fn check<D: Model>(db: &Database) -> Result<&'static str> {
    assert_eq!(db.schema_plan::<D>().await?.to_string(), "");
    let audit = db.audit::<D>().await?;
    let stored = db.raw(D::COLLECTION).count(doc! {}).await?;
    assert_eq!((audit.checked, audit.undecodable), (stored, 0), "{audit}");
    db.repository::<D>().verify_only().await?;
    Ok(D::COLLECTION)
}

#[atomdoc::test]
async fn the_models_read_everything_and_need_no_change(db: Database) -> Result<()> {
    fill(&db).await?;
    let checked = [
        check::<Collection2024Log>(&db).await?,
        check::<Country>(&db).await?,
        check::<Device>(&db).await?,
        check::<Event>(&db).await?,
        check::<Inventory>(&db).await?,
        check::<Log>(&db).await?,
        check::<Movie>(&db).await?,
        check::<Option2>(&db).await?,
        check::<Payment>(&db).await?,
        check::<Reading>(&db).await?,
        check::<Session>(&db).await?,
        check::<Shop>(&db).await?,
        check::<Total>(&db).await?,
        check::<Tree>(&db).await?,
        check::<User>(&db).await?,
    ];
    assert_eq!(checked[..], super::chosen(&db, Vec::new()).await?);
    Ok(())
}

#[atomdoc::test]
async fn finds_what_only_one_late_document_has(db: Database) -> Result<()> {
    let document = |n| match n {
        1200 => doc! { "_id": n, "count": 0.5, "rare": true },
        _ => doc! { "_id": n, "count": 1, "name": "a" },
    };
    store(&db, "rows", (0..1300).map(document), []).await?;
    let fields = ["pub count: f64", "pub name: Option<String>", "pub rare: Option<bool>"];
    assert_has(&pulled(&db, 100).await?, &[&["From all 1300 documents."][..], &fields].concat());
    Ok(())
}

#[atomdoc::test]
async fn checks_earlier_documents_against_a_type_that_changed(db: Database) -> Result<()> {
    // The document of kind `c` fits the struct, which the last one turns into an enum.
    let document = |n| match n {
        1100 => doc! { "_id": n, "kind": "c" },
        1200 => doc! { "_id": n, "kind": "b", "own": 1 },
        _ => doc! { "_id": n, "kind": "a" },
    };
    store(&db, "rows", (0..1201).map(document), []).await?;
    assert_has(&pulled(&db, 100).await?, &["pub enum Row", "rename = \"c\""]);
    Ok(())
}

#[atomdoc::test]
async fn a_sample_has_the_newest_documents(db: Database) -> Result<()> {
    let documents = (0..300).map(|n| doc! { "_id": n }).chain([doc! { "_id": 300, "new": 1 }]);
    store(&db, "rows", documents, []).await?;
    assert_has(&pulled(&db, 10).await?, &["a sample of 12 documents", "pub new: Option<i32>"]);
    Ok(())
}

#[atomdoc::test]
async fn a_map_takes_the_rest_of_a_wide_document(db: Database) -> Result<()> {
    let wide = Document::from_iter((0..500).map(|n| (format!("f{n}"), bson!(n))));
    store(&db, "rows", [wide], [index(doc! { "f499": 1 }, doc! {})]).await?;
    let code = pulled(&db, 100).await?;
    assert_has(&code, &["#[document(index)] pub f499: i32", "other: BTreeMap<String, i32>"]);
    assert_eq!(code.matches("    pub ").count(), 202);
    Ok(())
}

#[atomdoc::test]
async fn says_what_it_cannot_declare(db: Database) -> Result<()> {
    let indexes = [
        index(doc! { "pair": "2dsphere" }, doc! {}),
        index(doc! { "$**": 1 }, doc! {}),
        index(doc! { "a.at": 1 }, doc! { "seconds": 60 }),
        index(doc! { "b": 1, "c": 1 }, doc! { "unique": true, "sparse": true }),
        index(doc! { "d": 1 }, doc! { "unique": true, "partial": { "d": { "$gt": "" } } }),
        index(doc! { "e": 1 }, doc! { "unique": true }),
        index(doc! { "e": -1 }, doc! { "unique": true }),
    ];
    store(&db, "rows", [doc! { "pair": [4.9, 52.4], "e": 1 }], indexes).await?;
    let code = pulled(&db, 100).await?;
    assert_has(&code, &["Not declared: the index \"pair_2dsphere\"", "\"a.at_1\"", "\"e_-1\""]);
    assert_eq!((code.matches("Not declared:").count(), code.matches("unique)").count()), (6, 1));
    Ok(())
}

#[test]
fn no_model_shadows_the_filter_of_an_index() {
    assert_eq!(Names::of_types().model("filters"), "Filter2");
}

#[atomdoc::test]
async fn takes_the_collections_that_are_named(db: Database) -> Result<()> {
    assert!(pulled(&db, 100).await.is_err_and(|it| it.to_string().contains("no collections")));
    for name in ["a", "b", "atomdoc_once"] {
        create(&db, name, Settings::default()).await?;
    }
    assert_eq!(super::chosen(&db, Vec::new()).await?, ["a", "b"]);
    assert_eq!(super::chosen(&db, vec!["atomdoc_once".into()]).await?, ["atomdoc_once"]);
    let refusal =
        async |name: &str| pull(&db, vec![name.into()], None).await.unwrap_err().to_string();
    assert!(refusal("c").await.contains("no collection \"c\""));
    assert!(!refusal("mongodb://ada:secret@localhost/a").await.contains("secret"));
    Ok(())
}

fn random_document(random: &mut fastrand::Rng, depth: u32) -> Document {
    let keys = ["_id", "type", "a", "b", "1", "a.b"].into_iter();
    let keys = Vec::from_iter(
        keys.filter(|key| random.u8(..10) < if key.contains(['1', '.']) { 1 } else { 8 }),
    );
    keys.into_iter().map(|key| (key.to_owned(), random_value(random, key, depth))).collect()
}

fn random_value(random: &mut fastrand::Rng, key: &str, depth: u32) -> Bson {
    match random.u8(..if depth == 0 { 6 } else { 20 }) {
        _ if key == "type" => ["x", "y"][random.usize(..2)].into(),
        0 => Bson::Null,
        1 => Bson::Undefined,
        2 => 1.into(),
        3 => 1.0.into(),
        4 => 0.5.into(),
        5 => "x".into(),
        6..10 => (0..random.u8(..3)).map(|_| random_value(random, "", depth - 1)).collect(),
        _ => random_document(random, depth - 1).into(),
    }
}

/// Or else every further document like it would be kept in memory.
#[test]
fn a_type_fits_the_documents_that_it_comes_from() -> Result<()> {
    for seed in 0..2000 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let documents =
            (0..random.u8(1..5)).map(|_| RawDocumentBuf::try_from(random_document(random, 2)));
        let documents = documents.collect::<std::result::Result<Vec<_>, _>>()?;
        let documents = Vec::from_iter(documents.iter().map(|it| &**it));
        let (record, _) = infer::model(&documents, &infer::Hints::default());
        assert!(documents.iter().all(|it| record.fits(it)), "seed {seed}");
    }
    Ok(())
}

/// Only a sharded cluster would describe one.
#[test]
fn declares_a_shard_key() {
    let shard_key = Some(rawdoc! { "type": 1, "userId": "hashed" });
    let stored = Description::new(Vec::new(), Settings { shard_key, ..Settings::default() });
    let (mut model, _) = infer::model(&[], &infer::Hints::of(&stored));
    Names::of_types().assign(&mut model, "Visit".into());
    let mut file = File::default();
    file.model(&model, &declare::attributes("visits", &model, &stored), &[]);
    let key = "#[document(shard_key(r#type, hashed(user_id)))]";
    assert_has(&file.finish(), &[key, "#[document(set_on_insert)] pub user_id"]);
}

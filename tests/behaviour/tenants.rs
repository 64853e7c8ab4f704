use atomdoc::{
    Result,
    bson::{Bson, doc},
    prelude::*,
};

use crate::support::{fails, in_parallel};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "notes")]
struct Note {
    #[serde(rename = "_id")]
    id: i32,
    #[document(tenant)]
    org: String,
    #[document(unique)]
    slug: String,
    text: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "invoices")]
struct Invoice {
    #[serde(rename = "_id")]
    id: ObjectId,
    #[document(tenant)]
    org: String,
    #[document(auto_increment, per_tenant)]
    number: i64,
    #[document(unique(collation = Collation::new("en").ignore_case()))]
    code: String,
    paid: bool,
    #[document(version)]
    version: i64,
}

fn note(id: i32, org: &str, slug: &str) -> Note {
    Note { id, org: org.to_owned(), slug: slug.to_owned(), text: format!("of {org}") }
}

fn invoice(code: &str) -> NewInvoice {
    NewInvoice { code: code.to_owned(), paid: false }
}

fn edit() -> Update<Note> {
    Note::update().set(Note::TEXT, "edited").dynamic()
}

fn ignoring_case<D>() -> Filter<D> {
    Filter::all().collate(Collation::new("en").ignore_case())
}

/// The notes of "acme", beside those of a tenant whose name differs only in case.
struct Neighbours {
    ours: Repository<Note>,
    all: Repository<Note>,
}

impl Neighbours {
    fn theirs() -> [Note; 2] {
        [note(1, "ACME", "shared"), note(2, "ACME", "theirs")]
    }

    async fn new(db: &Database) -> Result<Self> {
        let notes = db.repository::<Note>().await?;
        notes.for_tenant("ACME").insert_many(Self::theirs()).await?;
        notes.for_tenant("acme").insert_one(&note(3, "acme", "shared")).await?;
        Ok(Self { ours: notes.for_tenant("acme"), all: notes.all_tenants() })
    }

    async fn assert_theirs_are_untouched(&self) -> Result<()> {
        assert_eq!(self.all.find(Note::ORG.ne("acme")).sort(Note::ID.asc()).await?, Self::theirs());
        Ok(())
    }
}

#[atomdoc::test]
async fn every_read_stays_inside(db: Database) -> Result<()> {
    let Neighbours { ours, all } = Neighbours::new(&db).await?;
    let own = [note(3, "acme", "shared")];
    for filter in [
        Filter::all(),
        ignoring_case(),
        Note::ORG.eq("ACME") | Note::ID.gt(0),
        Filter::raw(doc! { "org": { "$exists": true } }),
        Note::by_slug("shared").into(),
    ] {
        assert_eq!(ours.find(filter.clone()).await?, own);
        assert_eq!(ours.find_one(filter.clone()).sort(Note::ID.asc()).await?.as_slice(), own);
        assert_eq!(ours.find(filter.clone()).stream().await?.try_next().await?.as_slice(), own);
        assert_eq!(ours.find(filter.clone()).page(5, None).await?.items, own);
        assert_eq!(ours.count(filter.clone()).await?, 1);
        assert_eq!(ours.distinct(Note::TEXT, filter).await?, ["of acme"]);
    }
    assert_eq!(ours.get(Note::by_id(1)).await?, None);
    assert_eq!(ours.get_many([1, 2, 3].map(Note::by_id)).await?, own);
    assert_eq!(ours.get_many(["shared", "theirs"].map(Note::by_slug)).await?, own);
    assert!(!ours.exists(Note::ORG.eq("ACME")).await?);
    assert_eq!(all.count(Filter::all()).await?, 3);
    Ok(())
}

#[atomdoc::test]
async fn concurrent_gets_of_one_key_each_find_their_own(db: Database) -> Result<()> {
    let notes = db.repository::<Note>().await?;
    let all: Vec<_> = (0..8).map(|id| note(id, &id.to_string(), "same")).collect();
    notes.all_tenants().insert_many(&all).await?;
    let found = in_parallel(128, |number| {
        let notes = notes.for_tenant((number % 8).to_string());
        async move { (notes.get(Note::by_slug("same")).await, notes.get(Note::by_id(0)).await) }
    });
    for (number, (by_slug, by_id)) in found.await.into_iter().enumerate() {
        assert_eq!(by_slug?.as_ref(), Some(&all[number % 8]));
        assert_eq!(by_id?.is_some(), number % 8 == 0);
    }
    Ok(())
}

async fn write_everywhere(ours: &Repository<Note>) -> Result<()> {
    let replacement = note(3, "acme", "shared");
    for theirs in [Note::by_id(1).into(), Note::by_slug("theirs").into(), Note::ORG.eq("ACME")] {
        let theirs = || -> Filter<Note> { theirs.clone() };
        assert_eq!(ours.update_one(theirs(), edit()).await?.matched, 0);
        assert_eq!(ours.update_many(theirs(), edit()).await?.matched, 0);
        assert_eq!(ours.replace_one(theirs(), &replacement).await?.matched, 0);
        assert_eq!(ours.delete_one(theirs()).await?.deleted, 0);
        assert_eq!(ours.delete_many(theirs()).await?.deleted, 0);
        assert_eq!(ours.find_one_and_update(theirs(), edit()).await?, None);
        assert_eq!(ours.find_one_and_replace(theirs(), &replacement).await?, None);
        assert_eq!(ours.find_one_and_delete(theirs()).await?, None);
        let conditional = ours.update_one(theirs(), edit()).only_if(Note::TEXT.eq("no"));
        fails(conditional.await, ErrorKind::NotFound);
        let bulk = ours.bulk().update_one(theirs(), edit()).update_many(theirs(), edit());
        let bulk =
            bulk.replace_one(theirs(), &replacement).delete_one(theirs()).delete_many(theirs());
        assert_eq!(bulk.await.map(|done| (done.matched, done.deleted))?, (0, 0));
    }
    let new = edit().set_on_insert(Note::ID, 4);
    assert_eq!(ours.find_one_and_upsert(Note::by_slug("theirs"), new).await?.org, "acme");
    assert_eq!(ours.update_many(ignoring_case(), edit()).await?.matched, 2);
    assert_eq!(ours.delete_many(ignoring_case()).await?.deleted, 2);
    let theirs = Note::by_slug("theirs");
    assert!(ours.upsert_document(&note(5, "acme", "theirs")).by(theirs).await?.inserted());
    assert!(ours.replace_one(Note::by_slug("shared"), &replacement).upsert().await?.inserted());
    assert_eq!(ours.delete_many(Filter::all()).await?.deleted, 2);
    Ok(())
}

#[atomdoc::test]
async fn every_write_stays_inside(db: Database) -> Result<()> {
    let both = Neighbours::new(&db).await?;
    write_everywhere(&both.ours).await?;
    both.assert_theirs_are_untouched().await
}

#[atomdoc::test]
async fn replica_set_transactions_stay_inside(db: Database) -> Result<()> {
    let both = Neighbours::new(&db).await?;
    db.transaction(async || write_everywhere(&both.ours).await).await?;
    both.assert_theirs_are_untouched().await
}

#[atomdoc::test]
async fn another_tenants_document_can_be_neither_stored_nor_taken_over(db: Database) -> Result<()> {
    let both = Neighbours::new(&db).await?;
    let (ours, foreign, own) = (&both.ours, note(3, "ACME", "new"), Note::by_id(3));
    let moving = || edit().raw(doc! { "$set": { "org": "ACME" } });
    for refused in [
        ours.insert_one(&foreign).await.map(drop),
        ours.insert_many([&note(8, "acme", "new"), &foreign]).await.map(drop),
        ours.upsert_document(&foreign).await.map(drop),
        ours.replace_one(own.clone(), &foreign).await.map(drop),
        ours.find_one_and_replace(own.clone(), &foreign).upsert().await.map(drop),
        ours.bulk().delete_one(own.clone()).upsert_document(&foreign).await.map(drop),
        ours.bulk().replace_or_insert(own.clone(), &foreign).await.map(drop),
        ours.update_one(own.clone(), moving()).await.map(drop),
        both.all.update_many(Filter::all(), moving()).await.map(drop),
    ] {
        fails(refused, ErrorKind::InvalidInput);
    }
    let usurper = note(1, "acme", "new");
    for refused in [
        ours.upsert(Note::by_id(1), edit().set(Note::SLUG, "new")).await,
        ours.upsert_document(&usurper).await,
        ours.replace_one(Note::by_id(1), &usurper).upsert().await,
    ] {
        assert_eq!(fails(refused, ErrorKind::DuplicateKey).index(), Some("_id_"));
    }
    let again = fails(ours.insert_one(&note(8, "acme", "shared")).await, ErrorKind::DuplicateKey);
    assert_eq!(again.index(), Some("org_1_slug_1"));
    assert_eq!(ours.find(Filter::all()).await?, [note(3, "acme", "shared")]);
    both.assert_theirs_are_untouched().await
}

#[atomdoc::test]
async fn all_tenants_refuses_what_needs_one(db: Database) -> Result<()> {
    let both = Neighbours::new(&db).await?;
    let (all, key) = (&both.all, || Note::by_slug("shared"));
    for refused in [
        all.get(key()).await.map(drop),
        all.get_many([key()]).await.map(drop),
        all.get_many([Note::by_id(1).dynamic(), key().dynamic()]).await.map(drop),
        all.update_one(key(), edit()).await.map(drop),
        all.update_many(key(), edit()).await.map(drop),
        all.update_one(key(), edit()).only_if(Note::ID.gt(0)).await.map(drop),
        all.replace_one(key(), &note(3, "acme", "x")).await.map(drop),
        all.delete_one(key()).await.map(drop),
        all.upsert(Note::by_id(9), edit().set(Note::SLUG, "x")).await.map(drop),
        all.create(NewNote { id: 9, slug: "x".into(), text: "x".into() }).await.map(drop),
    ] {
        assert!(fails(refused, ErrorKind::InvalidInput).to_string().contains("`.for_tenant(..)`"));
    }
    assert_eq!(all.replace_one(Note::by_id(1), &note(1, "acme", "x")).await?.matched, 0);
    assert_eq!(all.update_one(Note::by_id(3), edit()).await?.modified, 1);
    both.assert_theirs_are_untouched().await
}

#[atomdoc::test]
async fn raw_access_stays_inside(db: Database) -> Result<()> {
    let both = Neighbours::new(&db).await?;
    let raw = both.ours.raw();
    assert_eq!(raw.count(doc! { "$or": [{ "org": "ACME" }, {}] }).await?, 1);
    assert_eq!(raw.find_one(doc! { "org": "ACME" }).await?, None);
    assert_eq!(raw.distinct("org", doc! {}).await?, [Bson::from("acme")]);
    assert_eq!(raw.aggregate([doc! { "$count": "n" }]).await?, [doc! { "n": 1 }]);
    assert_eq!(raw.update_many(doc! {}, doc! { "$set": { "text": "x" } }).await?.matched, 1);
    raw.update_many(doc! {}, vec![doc! { "$set": { "org": "ACME" } }]).await?;
    raw.update_one(doc! { "_id": 7 }, doc! { "$set": { "slug": "7" } }).upsert().await?;
    raw.update_one(doc! { "_id": 8 }, vec![doc! { "$replaceWith": { "_id": 8 } }]).upsert().await?;

    let (foreign, union) = (doc! { "org": "ACME" }, doc! { "$unionWith": "notes" });
    let join = doc! { "$lookup": { "from": "notes", "pipeline": [], "as": "all" } };
    for refused in [
        raw.insert_one(foreign.clone()).await.map(drop),
        raw.insert_one(doc! {}).await.map(drop),
        raw.replace_one(doc! {}, foreign.clone()).await.map(drop),
        raw.find_one_and_replace(doc! {}, doc! {}).await.map(drop),
        raw.update_one(doc! {}, doc! { "$set": &foreign }).await.map(drop),
        raw.update_one(doc! {}, doc! { "$unset": { "org": 1 } }).await.map(drop),
        raw.find_one_and_update(doc! {}, doc! { "$rename": { "text": "org" } }).await.map(drop),
        raw.aggregate([join]).await.map(drop),
        raw.aggregate([doc! { "$facet": { "all": [union] } }]).await.map(drop),
        raw.aggregate([doc! { "$out": "notes" }]).await.map(drop),
        raw.drop_collection().await,
    ] {
        fails(refused, ErrorKind::InvalidInput);
    }
    let planted = raw.update_one(foreign, doc! { "$set": { "slug": "9" } }).upsert().await;
    assert_eq!(fails(planted, ErrorKind::Server).code(), Some(54));
    assert_eq!(raw.find_one_and_delete(doc! { "_id": 1 }).await?, None);
    assert_eq!(raw.delete_many(doc! {}).await?.deleted, 3);
    both.assert_theirs_are_untouched().await
}

#[atomdoc::test]
async fn a_tenant_of_several_parts_is_exact_under_a_collation(db: Database) -> Result<()> {
    #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
    enum Owner {
        Team { name: String, region: i32 },
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize, Document)]
    #[document(collection = "files")]
    struct File {
        #[serde(rename = "_id")]
        id: i32,
        #[document(tenant)]
        owner: Owner,
        #[document(unique(collation = Collation::new("en").ignore_case()))]
        name: String,
    }
    let files = db.repository::<File>().await?;
    let team = |name: &str| files.for_tenant(Owner::Team { name: name.to_owned(), region: 1 });
    team("RED").create(NewFile { id: 1, name: "theirs".into() }).await?;
    team("red").upsert(File::by_name("ours"), File::update().set_on_insert(File::ID, 2)).await?;
    assert_eq!(team("red").get(File::by_name("THEIRS")).await?, None);
    assert_eq!(team("red").distinct(File::ID, ignoring_case()).await?, [2]);
    Ok(())
}

#[atomdoc::test]
async fn collated_keys_save_and_modify_stay_inside(db: Database) -> Result<()> {
    let invoices = db.repository::<Invoice>().await?;
    let (ours, theirs) = (invoices.for_tenant("acme"), invoices.for_tenant("ACME"));
    let original = theirs.create(invoice("Jan")).await?;
    let pay = || Invoice::update().set(Invoice::PAID, true);
    assert_eq!(ours.get(Invoice::by_code("jan")).await?, None);
    assert_eq!(ours.update_one(Invoice::by_code("jan"), pay()).await?.matched, 0);
    fails(ours.modify(Invoice::by_code("jan"), |it| it.paid = true).await, ErrorKind::NotFound);
    fails(ours.modify(Invoice::by_id(original.id), |it| it.paid = true).await, ErrorKind::NotFound);
    let mut copy = Invoice { paid: true, ..original.clone() };
    fails(ours.save(&mut copy).await, ErrorKind::InvalidInput);
    copy.org = "acme".to_owned();
    fails(ours.save(&mut copy).await, ErrorKind::NotFound);
    fails(invoices.all_tenants().save(&mut copy).await, ErrorKind::InvalidInput);
    let moved = theirs.modify(Invoice::by_code("jan"), |it| it.org = "acme".to_owned());
    fails(moved.await, ErrorKind::InvalidInput);
    assert_eq!(theirs.find(Filter::all()).await?, [original]);

    let made = ours.find_one_and_upsert(Invoice::by_code("Feb"), pay()).await?;
    assert_eq!((&*made.org, made.number), ("acme", 1));
    assert!(!ours.modify(Invoice::by_code("FEB"), |it| it.paid = false).await?.paid);
    assert!(invoices.for_tenant("zenith").upsert(Invoice::by_code("jan"), pay()).await?.inserted());
    Ok(())
}

#[atomdoc::test]
async fn each_tenant_has_its_own_numbers(db: Database) -> Result<()> {
    let invoices = db.repository::<Invoice>().await?;
    let numbers = in_parallel(20, |at| {
        let invoices = invoices.for_tenant(["a", "b"][at % 2]);
        async move { invoices.create(invoice(&at.to_string())).await.unwrap().number }
    });
    let numbers = numbers.await;
    let a = invoices.for_tenant("a");
    let highest = *numbers.iter().step_by(2).max().unwrap();
    assert!((10..=11).contains(&highest), "{numbers:?}");
    assert_eq!(db.counter("invoices.number").for_tenant("a").current().await?, highest);
    a.bulk().create(invoice("x")).create(invoice("y")).await?;
    assert_eq!(a.get(Invoice::by_number(highest + 2)).required().await?.code, "y");

    let imported = Invoice {
        id: ObjectId::new(),
        org: "c".into(),
        number: 70,
        ..a.create(invoice("z")).await?
    };
    invoices.all_tenants().insert_one(&imported).await?;
    db.raw("invoices").insert_one(doc! { "org": "d", "number": 500_i64, "code": "old" }).await?;
    for (org, next) in [("c", 71), ("d", 501), ("e", 1)] {
        assert_eq!(invoices.for_tenant(org).create(invoice("new")).await?.number, next);
    }

    let tickets = || db.counter("tickets");
    assert_eq!(tickets().for_tenant("a").reserve(5).await?, 1..6);
    for other in [tickets(), tickets().for_tenant("A"), tickets().for_tenant(7)] {
        assert_eq!(other.next().await?, 1);
    }
    Ok(())
}

#[atomdoc::test]
async fn a_collated_replace_across_tenants_keeps_to_the_documents_own(db: Database) -> Result<()> {
    let notes = db.repository::<Note>().await?.all_tenants();
    notes.insert_many([note(1, "ACME", "a"), note(2, "acme", "a")]).await?;
    let by_slug = Note::SLUG.eq("A").collate(Collation::new("en").ignore_case());
    notes.replace_one(by_slug, &note(2, "acme", "b")).await?;
    let all = notes.find(Filter::all()).sort(Note::ID.asc()).await?;
    assert_eq!(all, [note(1, "ACME", "a"), note(2, "acme", "b")]);
    Ok(())
}

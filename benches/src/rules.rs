//! Hooks, soft deletes, gapless numbers and exact filters, each beside its plain or raw form.

use atomdoc::{Change, bson::doc, prelude::*};

use crate::{
    Result,
    backends::{Calls, filled, on_each},
    race::{Bench, leak, scatter, work},
};

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "plain")]
struct Plain {
    #[serde(rename = "_id")]
    id: i64,
    #[document(index)]
    owner: ObjectId,
    #[serde(default = "usual_rank")]
    #[document(index)]
    rank: i64,
    #[document(inc)]
    views: i64,
}

fn usual_rank() -> i64 {
    7
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "hooked", on_change = nothing)]
struct Hooked {
    #[serde(rename = "_id")]
    id: i64,
    #[document(inc)]
    views: i64,
}

async fn nothing(_: &Database, _: &Change<Hooked>) -> atomdoc::Result<()> {
    Ok(())
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "soft")]
struct Soft {
    #[serde(rename = "_id")]
    id: i64,
    #[document(unique)]
    slug: String,
    #[document(deleted_at)]
    deleted_at: Option<DateTime>,
}

pub fn run(bench: &Bench) -> Result<()> {
    on_each(bench, &[("1,000", 1_000), ("200,000", 200_000)], calls)
}

fn owner(id: i64) -> ObjectId {
    ObjectId::from_parts((id / 10) as u32, [7; 5], [0; 3])
}

async fn calls(db: &Database, count: i64) -> Result<Calls> {
    let db = leak(db.clone());
    let plain =
        filled(db, count, |id| Plain { id, owner: owner(id), rank: id / 10, views: 0 }).await?;
    db.raw(Hooked::COLLECTION)
        .insert_many((0..count).map(|id| doc! { "_id": id, "views": 0_i64 }))
        .await?;
    let hooked = leak(db.repository::<Hooked>().await?);
    let soft = filled(db, count, |id| Soft { id, slug: id.to_string(), deleted_at: None }).await?;
    let any = move |number| scatter(number, count);
    let fifty = move |number| (scatter(number, count - 50), scatter(number, count - 50) + 50);
    let (view, hooked_view) =
        (|| Plain::update().inc(Plain::VIEWS, 1), || Hooked::update().inc(Hooked::VIEWS, 1));
    Ok(vec![
        ("10 by an id, raw", work!(|n| plain.raw().find(doc! { "owner": owner(any(n)) }).await?)),
        ("10 by an id, typed", work!(|n| plain.find(Plain::OWNER.eq(owner(any(n)))).await?)),
        ("10 by a default, raw", work!(|_| plain.raw().find(doc! { "rank": 7 }).await?)),
        ("10 by a default, typed", work!(|_| plain.find(Plain::RANK.eq(7)).await?)),
        (
            "update, raw",
            work!(|n| plain
                .raw()
                .update_one(doc! { "_id": any(n) }, doc! { "$inc": { "views": 1 } })
                .await?),
        ),
        ("update, typed", work!(|n| plain.update_one(Plain::by_id(any(n)), view()).await?)),
        (
            "update with a hook",
            work!(|n| hooked.update_one(Hooked::by_id(any(n)), hooked_view()).await?),
        ),
        (
            "update_many of 50 with a hook",
            work!(|n| {
                let (first, end) = fifty(n);
                hooked
                    .update_many(Hooked::ID.gte(first) & Hooked::ID.lt(end), hooked_view())
                    .await?
            }),
        ),
        (
            "get by key, soft",
            work!(|n| soft.get(Soft::by_slug(any(n).to_string())).required().await?),
        ),
        (
            "delete and restore",
            work!(|n| {
                soft.delete_one(Soft::by_id(any(n))).await?;
                soft.restore(Soft::by_id(any(n))).await?
            }),
        ),
        (
            "gapless number",
            work!(|_| db.transaction(async move || db.counter("n").gapless().next().await).await?),
        ),
        (
            "page of 20, with the total",
            work!(|_| plain
                .find(Plain::RANK.lt(50))
                .sort(Plain::RANK.asc())
                .page(20, None)
                .with_total()
                .await?),
        ),
    ])
}

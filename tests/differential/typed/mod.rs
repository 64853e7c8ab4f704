//! Operations through the typed API. Besides the twin's comparison, every stored document must
//! decode, and a filter must select what its predicate selects in Rust.

mod aggregate;
mod filter;
mod model;
mod update;

use atomdoc::{
    Error,
    action::Bulk,
    backend::{Index, Operation},
    prelude::*,
};
use bson::doc;
use futures_util::{FutureExt, TryFutureExt, future::LocalBoxFuture};

use self::{
    filter::{Predicate, predicate, sort},
    model::*,
    update::{creating, of_matched, update},
};
use crate::{
    Bench, Player, Script,
    dice::{Dice, Tape},
    replay::{MAIN, Stage},
};

pub struct Typed {
    bench: Bench,
    items: Repository<Item>,
    /// Reads what is stored without adding to the count of operations.
    in_memory: Repository<Item>,
    indexes: Vec<Index>,
}

/// A call that has not started. It fails only for a fault, not for a refusal.
type Call<'a> = LocalBoxFuture<'a, Result<(), String>>;

#[derive(Projection)]
#[projection(of = Item)]
#[expect(dead_code, reason = "only decoded")]
struct Summary {
    state: State,
    away: Option<Place>,
    tags: Vec<String>,
}

impl Player for Typed {
    async fn new(bench: Bench) -> Self {
        let items = bench.database.repository::<Item>().await.expect("the model is valid");
        let memory = bench.twin.memory.clone();
        let in_memory = Database::shared(memory.clone()).repository::<Item>().await.unwrap();
        let described = Stage(memory).execute(MAIN, &Operation::Describe).await.unwrap();
        let mut indexes = described.into_description().unwrap().expect("a collection").indexes;
        indexes.retain(|index| index.name != "_id_");
        Self { bench, items, in_memory, indexes }
    }

    fn describe(&self, script: &Script) -> String {
        let choices = |tapes: &[Tape], read: &dyn Fn(&mut Dice)| -> Vec<_> {
            tapes.iter().map(|tape| Dice::choices(tape, read)).collect()
        };
        let documents = choices(&script.documents, &|dice| drop(self.insert_old(dice)));
        format!("{documents:?} {:?}", choices(&script.steps, &|dice| drop(self.call(dice))))
    }

    async fn play(&self, script: &Script) -> Result<(), String> {
        let twin = &self.bench.twin;
        twin.begin(&self.indexes).await;
        let documents = script.documents.iter().map(|tape| self.insert_old(&mut Dice::new(tape)));
        let steps = script.steps.iter().map(|tape| self.call(&mut Dice::new(tape)));
        for call in documents.chain(steps).take_while(|_| twin.agrees()) {
            call.await?;
        }
        self.stored().await.map(drop)
    }
}

/// Runs an action. Typed code must never send what a server calls malformed, or store what does
/// not decode.
fn run<'a, T>(action: impl IntoFuture<Output = atomdoc::Result<T>> + 'a) -> Call<'a> {
    async { action.await.map(drop).or_else(refusal) }.boxed_local()
}

fn refusal(error: Error) -> Result<(), String> {
    use ErrorKind::*;
    match (error.kind(), error.code()) {
        (DuplicateKey | NotFound | PreconditionFailed | VersionConflict, _) => Ok(()),
        (InvalidInput, None) => Ok(()),
        // Only the stored array shows whether two filtered edits pick the same element.
        (_, Some(40)) => Ok(()),
        _ => Err(format!("a typed call failed with {error:?}")),
    }
}

/// A filter that no index serves, so that a write meets documents in insertion order.
fn scanned(dice: &mut Dice) -> Filter<Item> {
    predicate(dice).filter | Filter::raw(doc! { "unindexed": 1 })
}

/// A filter that leaves a write no choice of document.
fn one(dice: &mut Dice) -> Filter<Item> {
    match dice.below(5) {
        0 | 1 => Filter::all_of([Item::by_id(id(dice))]),
        2 => Filter::all_of([Item::by_code(code(dice))]),
        3 => Filter::all_of([Item::by_alias(text(dice))]),
        _ => scanned(dice),
    }
}

fn filter(dice: &mut Dice) -> Filter<Item> {
    let filter = match dice.below(12) {
        0..=8 => predicate(dice).filter,
        // A whole struct is compared as it is stored, so there is no predicate for it in Rust.
        9 => Item::HOME.ne(place(dice)) & Item::AWAY.not_in(dice.list(0..=2, place)),
        _ => aggregate::comparison(dice),
    };
    if dice.one_in(8) { filter.collate(Collation::new("en").ignore_case()) } else { filter }
}

impl Typed {
    async fn stored(&self) -> Result<Vec<Item>, String> {
        let all = self.in_memory.find(Filter::all()).sort(Item::ID.asc()).into_future();
        all.map_err(|error| format!("a stored document does not decode: {error}")).await
    }

    /// Inserts a document as an older version of the model stored it.
    fn insert_old(&self, dice: &mut Dice) -> Call<'_> {
        let missing = dice.list(0..=5, |dice| dice.word(OPTIONAL));
        let mut document = bson::serialize_to_document(&item(dice)).expect("an item encodes");
        missing.into_iter().for_each(|name| drop(document.remove(name)));
        run(self.items.raw().insert_one(document))
    }

    fn call(&self, dice: &mut Dice) -> Call<'_> {
        let items = &self.items;
        match dice.below(40) {
            0..=6 => self.select(predicate(dice)).boxed_local(),
            7 => run(items.find(filter(dice)).sort(sort(dice)).skip(dice.below(3) as u64).limit(3)),
            8 => run(items.find_one(filter(dice)).sort(sort(dice)).select::<Summary>()),
            9 if dice.flip() => run(items.count(filter(dice))),
            9 => run(items.get_many(dice.list(1..=3, |dice| Item::by_code(code(dice))))),
            10 => match dice.below(4) {
                0 => run(items.distinct(Item::STATE, predicate(dice).filter)),
                1 => run(items.distinct(Item::LEVEL, predicate(dice).filter)),
                2 => run(items.distinct(Item::TAGS.any(), predicate(dice).filter)),
                _ => run(items.distinct(Item::LINES.any().dot(Line::NOTE), predicate(dice).filter)),
            },
            11 => run(items.insert_one(&item(dice))),
            12 => self.insert_old(dice),
            13..=15 => run(items.update_one(one(dice), update(dice))),
            16 => {
                let key = Item::by_id(id(dice));
                run(items.update_one(key, update(dice)).only_if(predicate(dice).filter))
            }
            17 | 18 => run(items.update_many(scanned(dice), update(dice))),
            19..=21 => run(items.find_one_and_update(filter(dice), update(dice)).sort(sort(dice))),
            22 | 23 => {
                let (filter, update) = of_matched(dice);
                run(items.find_one_and_update(filter, update).sort(sort(dice)).before())
            }
            24 => {
                let update = creating(dice).set_on_insert(Item::CODE, code(dice));
                let upsert = items.find_one_and_upsert(Item::by_id(id(dice)), update);
                if dice.one_in(3) {
                    run(upsert.only_if(predicate(dice).filter))
                } else {
                    run(upsert)
                }
            }
            25 => {
                let update = creating(dice).set_on_insert(Item::ID, id(dice));
                run(items.upsert(Item::by_code(code(dice)), update))
            }
            26 => run(items.upsert_document(&item(dice))),
            27 | 28 => self.save(item(dice), dice.one_in(4)).boxed_local(),
            29 | 30 => {
                let bulk = if dice.flip() { items.bulk().unordered() } else { items.bulk() };
                run((0..dice.int(1..=4)).fold(bulk, |bulk, _| add_write(dice, bulk)))
            }
            32..=39 => aggregate::pipeline(dice, items),
            _ => match dice.below(3) {
                0 => run(items.delete_one(one(dice)).only_if(scanned(dice))),
                1 => run(items.find_one_and_delete(filter(dice)).sort(sort(dice))),
                _ => run(items.delete_many(predicate(dice).filter & predicate(dice).filter)),
            },
        }
    }

    async fn select(&self, Predicate { filter, holds }: Predicate<Item>) -> Result<(), String> {
        let mut expected = self.stored().await?;
        expected.retain(holds);
        let mut found = self.items.find(filter).await.map_err(|error| format!("{error:?}"))?;
        found.sort_by_key(|item| item.id);
        if found == expected {
            return Ok(());
        }
        Err(format!("the last filter selects {found:?}\nbut its predicate {expected:?}"))
    }

    /// Saves new values over the stored document with the same id.
    async fn save(&self, new: Item, stale: bool) -> Result<(), String> {
        let Some(old) = self.stored().await?.into_iter().find(|old| old.id == new.id) else {
            return Ok(());
        };
        let version = old.version - i64::from(stale);
        let mut edited = Item { code: old.code, stock: old.stock, version, ..new };
        match self.items.save(&mut edited).await {
            Ok(_) if stale => Err("a stale document was saved".to_owned()),
            Ok(_) if self.stored().await?.contains(&edited) => Ok(()),
            Ok(_) => Err(format!("{edited:?} was saved, but is not stored")),
            Err(error) => refusal(error),
        }
    }
}

fn add_write(dice: &mut Dice, bulk: Bulk<Item>) -> Bulk<Item> {
    match dice.below(7) {
        0 | 1 => bulk.update_one(one(dice), update(dice)),
        2 => bulk.update_one(one(dice), update(dice)).only_if(scanned(dice)),
        3 => bulk.update_many(scanned(dice), update(dice)),
        4 => bulk.insert_one(&item(dice)),
        5 => {
            let update = creating(dice).set_on_insert(Item::CODE, code(dice));
            bulk.upsert(Item::by_id(id(dice)), update)
        }
        _ => bulk.delete_one(one(dice)),
    }
}

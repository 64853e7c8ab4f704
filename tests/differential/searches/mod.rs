//! Text, places and windows, on a collection with an index of each special kind.

mod places;
mod text;
mod windows;

use atomdoc::backend::Index;
use bson::{Document, doc};

use crate::{
    Bench, Player, Script,
    corpus::join,
    dice::Dice,
    replay::{MAIN, Stage},
    step,
};

pub struct Searches(Bench);

type Step = (&'static str, Document);

impl Player for Searches {
    async fn new(bench: Bench) -> Self {
        Self(bench)
    }

    fn describe(&self, script: &Script) -> String {
        format!("{:?}", case(script))
    }

    async fn play(&self, script: &Script) -> Result<(), String> {
        let ((indexes, steps), twin) = (case(script), &self.0.twin);
        twin.begin(&indexes).await;
        let stage = Stage(twin.clone());
        for (op, args) in steps.iter().take_while(|_| twin.agrees()) {
            _ = stage.execute(MAIN, &step::operation(op, args)).await;
        }
        Ok(())
    }
}

fn case(script: &Script) -> (Vec<Index>, Vec<Step>) {
    let dice = &mut Dice::new(script.indexes.first().map_or(&[], Vec::as_slice));
    let others = [
        doc! { "key": { "place": "2dsphere" } },
        doc! { "key": { "pair": "2d" } },
        doc! { "key": { "g": "hashed" } },
        doc! { "key": { "more.$**": 1 } },
    ];
    let indexes = [text::index(dice)].into_iter().chain(others).map(|it| step::index(&it));
    let fill = script.documents.iter().map(|tape| store(&mut Dice::new(tape)));
    let steps = script.steps.iter().map(|tape| step(&mut Dice::new(tape)));
    (indexes.collect(), fill.chain(steps).collect())
}

fn store(dice: &mut Dice) -> Step {
    let filter = doc! { "_id": dice.int(0..=39) };
    let numbers = doc! {
        "g": dice.maybe(2, |dice| dice.int(0..=1)),
        "n": dice.int(-3..=9),
        "more": { dice.word("a b"): dice.list(0..=2, |dice| dice.int(0..=3)), "c": dice.int(0..=3) },
    };
    let document = join([numbers, places::fields(dice), text::fields(dice)]);
    ("replaceOne", doc! { "filter": filter, "replacement": document, "upsert": true })
}

/// A condition to go beside a search.
fn condition(dice: &mut Dice) -> Document {
    match dice.below(8) {
        0..=4 => doc! {},
        5 => doc! { "g": { "$in": [dice.int(0..=1), null] } },
        6 => {
            doc! { dice.word("more.a more.b more.c"): { dice.word("$eq $gt $lte $ne"): dice.int(0..=3) } }
        }
        _ => doc! { "n": { "$gte": dice.int(0..=5) } },
    }
}

fn step(dice: &mut Dice) -> Step {
    match dice.below(16) {
        0..=2 => store(dice),
        3..=6 => text::search(dice),
        7..=10 => places::filter(dice),
        11 | 12 => places::near(dice),
        13 => ("countDocuments", doc! { "filter": { "$and": [condition(dice), condition(dice)] } }),
        _ => ("aggregate", doc! { "pipeline": windows::pipeline(dice) }),
    }
}

//! Operations in MongoDB's own language, on documents of any shape.

mod expression;
mod filter;
mod pipeline;
mod update;
mod value;

use std::hash::{DefaultHasher, Hash, Hasher};

use atomdoc::backend::Index;
use bson::{Document, doc};

use self::{
    filter::{clause, filter, projection, sort},
    value::*,
};
use crate::{
    Bench, Player, Script,
    corpus::join,
    dice::Dice,
    replay::{MAIN, Stage},
    step,
};

pub struct Raw(Bench);

type Step = (&'static str, Document);

impl Player for Raw {
    async fn new(bench: Bench) -> Self {
        Self(bench)
    }

    fn describe(&self, script: &Script) -> String {
        format!("{:?}", self.case(script))
    }

    async fn play(&self, script: &Script) -> Result<(), String> {
        let ((indexes, steps), twin) = (self.case(script), &self.0.twin);
        twin.begin(&indexes).await;
        let stage = Stage(twin.clone());
        for (op, args) in steps.iter().take_while(|_| twin.agrees()) {
            _ = stage.execute(MAIN, &step::operation(op, args)).await;
        }
        Ok(())
    }
}

impl Raw {
    fn case(&self, script: &Script) -> (Vec<Index>, Vec<Step>) {
        let mut indexes: Vec<_> =
            script.indexes.iter().map(|tape| step::index(&index(&mut Dice::new(tape)))).collect();
        indexes.sort_by(|a, b| a.key.as_bytes().cmp(b.key.as_bytes()));
        indexes.dedup_by(|a, b| a.key == b.key);
        let documents: Vec<_> =
            script.documents.iter().map(|tape| document(&mut Dice::new(tape))).collect();
        let fill = (!documents.is_empty())
            .then(|| ("insertMany", doc! { "documents": documents, "ordered": false }));
        let steps = script.steps.iter().map(|tape| self.step(&mut Dice::new(tape)));
        let steps = steps.filter(|(_, args)| self.0.version >= (8, 3) || !has_changed(args));
        (indexes, fill.into_iter().chain(steps).collect())
    }

    fn step(&self, dice: &mut Dice) -> Step {
        let (op, mut args) = match dice.below(128) {
            0..=31 => ("find", find(dice)),
            32..=36 => ("countDocuments", join([doc! { "filter": filter(dice) }, page(dice)])),
            37..=41 => {
                // No collation: which of `a` and `A` would stand for both is open.
                let args = doc! { "fieldName": path(dice), "filter": scanned(filter(dice)) };
                return ("distinct", args);
            }
            42..=61 => ("aggregate", doc! { "pipeline": pipeline::pipeline(dice) }),
            62..=101 => return self.write(dice),
            102..=119 => find_and_modify(dice),
            120..=126 => {
                let requests = dice.list(2..=4, |dice| {
                    let (op, args) = self.write(dice);
                    doc! { op: args }
                });
                return ("bulkWrite", doc! { "requests": requests, "ordered": dice.flip() });
            }
            _ if dice.one_in(3) => return ("createIndex", index(dice)),
            _ => return ("bulkWrite", read_the_clock(dice)),
        };
        args.extend(collated(dice));
        (op, args)
    }

    fn write(&self, dice: &mut Dice) -> Step {
        let (op, args) = match dice.below(20) {
            0 | 1 => return ("insertOne", doc! { "document": document(dice) }),
            // Fresh documents make up for those that other writes wear down.
            2..=4 | 17 => {
                let filter = doc! { "_id": id(dice) };
                (
                    "replaceOne",
                    doc! { "filter": filter, "replacement": fields(dice), "upsert": true },
                )
            }
            5..=10 => ("updateOne", updating(dice, one)),
            // A sorted update needs MongoDB 8.0.
            11 if self.0.version >= (8, 0) => ("updateOne", updating(dice, first)),
            11..=14 => {
                ("updateMany", updating(dice, |dice| doc! { "filter": scanned(filter(dice)) }))
            }
            // Nothing indexes `n` and this cannot fail, so it can take any index's order.
            15 => ("updateMany", doc! { "filter": filter(dice), "update": { "$inc": { "n": 1 } } }),
            16 => ("replaceOne", join([one(dice), replacement(dice)])),
            18 => ("deleteOne", one(dice)),
            _ => ("deleteMany", doc! { "filter": { "$and": [clause(dice), filter(dice)] } }),
        };
        (op, join([args, collated(dice)]))
    }
}

/// Whether the step has an operator that answers otherwise before MongoDB 8.3.
fn has_changed(args: &Document) -> bool {
    let text = args.to_string();
    let changed = "$replaceOne $split $dateTrunc $dateAdd $dateSubtract $top $bottom";
    changed.split(' ').chain([pipeline::COMPUTED]).any(|operator| text.contains(operator))
}

fn collated(dice: &mut Dice) -> Document {
    join([doc! { "collation": dice.maybe(6, collation) }])
}

fn page(dice: &mut Dice) -> Document {
    let mut count = || dice.maybe(3, |dice| i64::from(dice.int(1..=3)));
    doc! { "skip": count(), "limit": count() }
}

fn find(dice: &mut Dice) -> Document {
    let order = dice.maybe(2, |dice| join([doc! { "sort": sort(dice) }, page(dice)]));
    let wanted = match dice.one_in(12) {
        false => doc! { "filter": filter(dice), "projection": dice.maybe(3, projection) },
        true => {
            let (array, filter) = searching(dice);
            // Another path can fail, and a server may project a document that it then skips.
            let shown = dice.maybe(2, named_path).filter(|_| order.is_none()).unwrap_or(array);
            doc! { "filter": filter, "projection": { format!("{shown}.$"): 1 } }
        }
    };
    let mut find = join([wanted, order.unwrap_or_default()]);
    // A server may project before it sorts, which changes the key of a path through an array.
    let entered = |part| -> Vec<_> {
        let paths = find.get_document(part).into_iter().flat_map(Document::keys);
        paths.filter_map(|path| Some(path.split_once('.')?.0.to_owned())).collect()
    };
    if entered("sort").iter().any(|field| entered("projection").contains(field)) {
        find.remove("projection");
    }
    find
}

/// The same filter in a form that no index serves, so that documents come in insertion order.
fn scanned(filter: Document) -> Document {
    doc! { "$or": [filter, { "unindexed": 1 }] }
}

/// A filter that finds one element of one array, and that array.
fn searching(dice: &mut Dice) -> (&'static str, Document) {
    let array = field(dice);
    (array, doc! { array: { "$elemMatch": filter::element(dice, 0) } })
}

/// Names one document for a write that takes no sort. An upsert copies at most one field besides
/// `_id`, because a server copies several in any order.
fn one(dice: &mut Dice) -> Document {
    match dice.below(4) {
        0 | 1 => doc! { "filter": { "_id": id(dice) }, "upsert": dice.one_in(3) },
        2 => doc! { "filter": join_id(dice, filter::possible_clause), "upsert": dice.flip() },
        _ => doc! { "filter": scanned(filter(dice)) },
    }
}

fn join_id(dice: &mut Dice, rest: impl FnOnce(&mut Dice) -> Document) -> Document {
    doc! { "_id": id(dice) }.into_iter().chain(rest(dice)).collect()
}

fn first(dice: &mut Dice) -> Document {
    doc! { "filter": filter(dice), "sort": sort(dice) }
}

fn updating(dice: &mut Dice, target: fn(&mut Dice) -> Document) -> Document {
    if dice.one_in(16) {
        let (array, filter) = searching(dice);
        let filter = join_id(dice, |_| filter);
        return join([doc! { "filter": filter }, update::update(dice, Some(array))]);
    }
    join([target(dice), update::update(dice, None)])
}

fn replacement(dice: &mut Dice) -> Document {
    doc! { "replacement": if dice.one_in(8) { document(dice) } else { fields(dice) } }
}

fn find_and_modify(dice: &mut Dice) -> Step {
    let target = dice.pick::<fn(&mut Dice) -> Document>(&[first, first, one]);
    let (op, args) = match dice.below(8) {
        0..=3 => ("findOneAndUpdate", updating(dice, target)),
        4 | 5 => {
            let (array, filter) = searching(dice);
            let target = doc! { "filter": filter, "sort": sort(dice) };
            ("findOneAndUpdate", join([target, update::update(dice, Some(array))]))
        }
        6 => ("findOneAndReplace", join([target(dice), replacement(dice)])),
        _ => return ("findOneAndDelete", first(dice)),
    };
    let returned = doc! {
        "returnDocument": dice.word("after after before"),
        "projection": dice.maybe(4, projection),
    };
    (op, join([args, returned]))
}

/// The two clocks differ, so the time is replaced by its type before anything reads it.
fn read_the_clock(dice: &mut Dice) -> Document {
    let (filter, kind) = (filter(dice), dice.word("date timestamp"));
    doc! { "requests": [
        { "updateMany": { "filter": filter, "update": { "$currentDate": { "t": { "$type": kind } } } } },
        { "updateMany": { "filter": { "t": { "$type": kind } }, "update": { "$set": { "t": kind } } } },
    ] }
}

/// No index has an array position in a path: a server's answers change with such an index.
fn index(dice: &mut Dice) -> Document {
    let paths = [Some(named_path(dice)), dice.maybe(3, named_path)].into_iter().flatten();
    let key: Document = paths.map(|path| (path.to_owned(), direction(dice).into())).collect();
    let mut index = join([doc! { "key": key, "unique": dice.one_in(5) }, collated(dice)]);
    // The driver cannot read some errors that quote a collation key, unless that key is ASCII.
    if index.contains_key("unique") && index.contains_key("collation") {
        index.insert("collation", doc! { "locale": "en", "strength": 1 });
    }
    match dice.below(6) {
        4 => index.insert("sparse", true),
        5 => index.insert("partialFilterExpression", partial(dice)),
        _ => None,
    };
    let mut hasher = DefaultHasher::new();
    index.to_string().hash(&mut hasher);
    index.insert("name", format!("{:x}", hasher.finish()));
    index
}

fn partial(dice: &mut Dice) -> Document {
    let test = match dice.below(3) {
        0 => doc! { "$exists": true },
        1 => doc! { "$type": dice.word("number string") },
        _ => doc! { dice.word("$gt $lte $eq"): dice.int(0..=2) },
    };
    doc! { field(dice): test }
}

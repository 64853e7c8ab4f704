use bson::{Bson, Document, doc};

use super::condition;
use crate::{corpus::join, dice::Dice};

fn bounds(dice: &mut Dice) -> Vec<Bson> {
    let start = dice.int(-3..=1);
    let ends = [start, start + dice.int(0..=4)];
    ends.map(|end| if dice.one_in(3) { "unbounded".into() } else { end.into() }).into()
}

pub fn pipeline(dice: &mut Dice) -> Vec<Document> {
    let value = dice.word("$n $g $more.c");
    // Only where ties get one answer may the sort leave any.
    let (order, output) = match dice.below(6) {
        0..=2 => {
            let function = dice.word("$sum $avg $min $max $push $first $last");
            let window = doc! { "documents": bounds(dice) };
            (
                doc! { "n": dice.pick(&[1, -1]), "_id": 1 },
                doc! { function: value, "window": window },
            )
        }
        3 => {
            let window = doc! { "range": bounds(dice) };
            (doc! { "n": 1 }, doc! { dice.word("$sum $avg $min $max"): value, "window": window })
        }
        4 => (doc! { "n": dice.pick(&[1, -1]) }, doc! { dice.word("$rank $denseRank"): {} }),
        _ => match dice.below(3) {
            0 => {
                (doc! { "_id": 1 }, doc! { "$shift": { "output": value, "by": dice.int(-2..=2) } })
            }
            1 => (doc! { "_id": 1 }, doc! { "$locf": value }),
            _ => (doc! { "_id": -1 }, doc! { "$documentNumber": {} }),
        },
    };
    let partition = dice.maybe(2, |dice| dice.word("$g $more.c"));
    let window =
        join([doc! { "partitionBy": partition, "sortBy": order, "output": { "w": output } }]);
    vec![
        doc! { "$match": condition(dice) },
        doc! { "$setWindowFields": window },
        doc! { "$project": { "w": 1 } },
    ]
}

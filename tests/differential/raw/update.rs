//! Changes to a document.

use bson::{Bson, Document, bson, doc};

use super::{filter, pipeline, value::*};
use crate::dice::Dice;

/// The `update` and `arrayFilters` arguments. `matched` is an array that the filter searches.
pub fn update(dice: &mut Dice, matched: Option<&str>) -> Document {
    if matched.is_none() && dice.one_in(7) {
        return doc! { "update": pipeline::update(dice) };
    }
    let (mut update, mut array_filters) = (Document::new(), Vec::new());
    for at in 0..dice.pick(&[1, 1, 1, 2, 2, 3]) {
        let (operator, operand) = operator(dice);
        let inside = dice.pick(&["", "", ".x", ".y"]);
        let target = match (matched, dice.below(10)) {
            (Some(array), _) if at == 0 => format!("{array}.${inside}"),
            (_, 8) => format!("{}.$[]{inside}", field(dice)),
            (_, 9) => {
                let tested = format!("e{at}{}", dice.pick(&["", ".x"]));
                array_filters.push(doc! { tested: filter::condition(dice) });
                format!("{}.$[e{at}]{inside}", field(dice))
            }
            _ => path(dice).to_owned(),
        };
        let fields = update.entry(operator.to_owned()).or_insert_with(|| bson!({}));
        fields.as_document_mut().expect("a document").insert(target, operand);
    }
    doc! { "update": update, "arrayFilters": array_filters }
}

fn operator(dice: &mut Dice) -> (&'static str, Bson) {
    let operator = dice.word(
        "$set $set $set $set $unset $inc $inc $mul $min $max $push $push $addToSet $pop $pull \
         $pull $pullAll $rename $bit $setOnInsert",
    );
    let operand = match operator {
        "$unset" => "".into(),
        "$inc" | "$mul" => number(dice),
        "$push" if dice.flip() => push(dice).into(),
        "$addToSet" if dice.flip() => bson!({ "$each": dice.list(0..=3, operand) }),
        "$push" | "$addToSet" => operand(dice),
        "$pop" => direction(dice).into(),
        "$pull" if dice.flip() => filter::element(dice, 0).into(),
        "$pull" => operand(dice),
        "$pullAll" => dice.list(0..=3, operand).into(),
        "$rename" => path(dice).into(),
        "$bit" => {
            bson!({ dice.word("or and xor"): dice.pick(&[bson!(1), bson!(6), bson!(3_i64)]) })
        }
        _ => value(dice),
    };
    (operator, operand)
}

fn push(dice: &mut Dice) -> Document {
    let order = |dice: &mut Dice| match dice.flip() {
        false => bson!(direction(dice)),
        true => bson!({ dice.word("x y x.y"): direction(dice) }),
    };
    crate::corpus::join([doc! {
        "$each": dice.list(0..=3, operand),
        "$position": dice.maybe(3, |dice| dice.int(-2..=2)),
        "$sort": dice.maybe(3, order),
        "$slice": dice.maybe(3, |dice| dice.int(-3..=3)),
    }])
}

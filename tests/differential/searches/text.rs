use bson::{Document, doc};

use super::{Step, condition};
use crate::{corpus::join, dice::Dice};

const WORDS: &str = "oven ovens Oven wood wooden the and café cafe CAFÉ running runs ran it's cook's \
    e-mail naïve generously skies news 42 a_b maisons était Häuser straße kinderen niños corriendo \
    книги İstanbul ışık ΟΔΟΣ οδος 東京";

fn words(dice: &mut Dice) -> String {
    let word =
        |dice: &mut Dice| [dice.word(WORDS), dice.pick(&[" ", " ", ", ", "/", "—"])].concat();
    dice.list(1..=4, word).concat().trim_end().to_owned()
}

fn language(dice: &mut Dice) -> &'static str {
    dice.word(
        "english english english none french german spanish dutch russian turkish it pt sv fi",
    )
}

pub fn index(dice: &mut Dice) -> Document {
    let options =
        doc! { "weights": { "title": dice.int(1..=3) }, "default_language": language(dice) };
    let key = match dice.below(3) {
        0 => doc! { "title": "text", "notes.text": "text" },
        1 => doc! { "title": "text", "n": 1 },
        _ => doc! { "$**": "text" },
    };
    doc! { "name": format!("{key}{options}").replace(['"', ' ', '$', '*'], ""), "key": key, "options": options }
}

pub fn fields(dice: &mut Dice) -> Document {
    let note =
        |dice: &mut Dice| join([doc! { "language": dice.maybe(4, language), "text": words(dice) }]);
    doc! { "title": words(dice), "notes": dice.list(0..=2, note) }
}

pub fn search(dice: &mut Dice) -> Step {
    let part = |dice: &mut Dice| match dice.below(10) {
        0..=6 => dice.word(WORDS).to_owned(),
        7 => format!("-{}", dice.word(WORDS)),
        8 => format!("{}\"{}\"", dice.pick(&["", "", "-"]), dice.word(WORDS)),
        _ => dice.word("- \" -\"wood").to_owned(),
    };
    let text = join([doc! {
        "$search": dice.list(1..=4, part).join(" "),
        "$language": dice.maybe(8, language),
        "$caseSensitive": dice.one_in(10),
        "$diacriticSensitive": dice.one_in(10),
    }]);
    let (filter, score) =
        (join([doc! { "$text": text }, condition(dice)]), doc! { "$meta": "textScore" });
    match dice.below(4) {
        0 => ("countDocuments", doc! { "filter": filter }),
        1 => (
            "find",
            doc! { "filter": filter, "projection": { "score": &score, "n": 1 }, "sort": { "score": score, "_id": 1 } },
        ),
        _ => (
            "aggregate",
            doc! { "pipeline": [{ "$match": filter }, { "$project": { "score": score } }] },
        ),
    }
}

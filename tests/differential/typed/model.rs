//! A model with one field of each kind, and its values.

use std::collections::BTreeMap;

use atomdoc::prelude::*;

use crate::dice::Dice;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "main", unique(owner, rank), index(state, score))]
pub struct Item {
    #[serde(rename = "_id")]
    pub id: i32,
    #[document(unique(collation = Collation::new("en").ignore_case()), set_on_insert)]
    pub code: String,
    #[document(unique)]
    pub alias: Option<String>,
    #[document(index)]
    pub owner: String,
    pub rank: i32,
    #[serde(default)]
    pub state: State,
    #[serde(default)]
    pub flag: bool,
    #[serde(default)]
    #[document(inc)]
    pub stock: u32,
    #[document(set, inc)]
    pub score: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub level: Option<i64>,
    pub due: Option<DateTime>,
    #[serde(default)]
    #[document(index)]
    pub tags: Vec<String>,
    pub marks: Option<Vec<i32>>,
    #[serde(default)]
    pub lines: Vec<Line>,
    #[serde(default)]
    pub home: Place,
    pub away: Option<Place>,
    #[serde(default)]
    pub counts: BTreeMap<String, i32>,
    #[serde(default)]
    pub places: BTreeMap<String, Place>,
    #[document(version)]
    pub version: i64,
}

/// The fields that an older document may lack.
pub const OPTIONAL: &str = "alias state flag stock due tags marks lines home away counts places";

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum State {
    #[default]
    New,
    Done,
    Held {
        days: i32,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
pub struct Line {
    pub sku: String,
    #[document(set, inc)]
    pub quantity: i32,
    pub note: Option<String>,
    pub sizes: Vec<i32>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, Embedded)]
pub struct Place {
    pub city: String,
    pub floor: Option<i32>,
}

pub fn id(dice: &mut Dice) -> i32 {
    dice.int(0..=15)
}

pub fn small(dice: &mut Dice) -> i32 {
    dice.pick(&[0, 1, 2, 3, -1])
}

pub fn text(dice: &mut Dice) -> String {
    dice.pick(&["a", "b", "A", "ab", "", "é", "a.", "$a"]).into()
}

pub fn code(dice: &mut Dice) -> String {
    format!("{}{}", dice.word("k K"), dice.int(0..=29))
}

pub fn key(dice: &mut Dice) -> String {
    dice.word("k l 0").into()
}

pub fn score(dice: &mut Dice) -> f64 {
    dice.pick(&[0.0, 1.0, 0.5, -2.5, 0.1, 3.0])
}

pub fn date(dice: &mut Dice) -> DateTime {
    DateTime::from_millis(dice.pick(&[0, 1583650799999, 1603587600000, -1]))
}

pub fn state(dice: &mut Dice) -> State {
    dice.pick(&[State::New, State::Done, State::Held { days: 1 }, State::Held { days: 2 }])
}

pub fn line(dice: &mut Dice) -> Line {
    let (sku, quantity) = (text(dice), small(dice));
    Line { sku, quantity, note: dice.maybe(2, text), sizes: dice.list(0..=2, small) }
}

pub fn place(dice: &mut Dice) -> Place {
    Place { city: text(dice), floor: dice.maybe(2, small) }
}

pub fn item(dice: &mut Dice) -> Item {
    Item {
        id: id(dice),
        code: code(dice),
        alias: dice.maybe(4, text),
        owner: text(dice),
        rank: dice.int(-1..=8),
        state: state(dice),
        flag: dice.flip(),
        stock: dice.int(0..=3) as u32,
        score: score(dice),
        level: dice.maybe(2, |dice| small(dice).into()),
        due: dice.maybe(2, date),
        tags: dice.list(0..=3, text),
        marks: dice.maybe(2, |dice| dice.list(0..=3, small)),
        lines: dice.list(0..=2, line),
        home: place(dice),
        away: dice.maybe(2, place),
        counts: dice.list(0..=2, |dice| (key(dice), small(dice))).into_iter().collect(),
        places: dice.list(0..=1, |dice| (key(dice), place(dice))).into_iter().collect(),
        version: 1,
    }
}

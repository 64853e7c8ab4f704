//! Filters and edits of decimals, ids, ordered maps, newtypes and snapshots, and patches.

use atomdoc::prelude::*;
use rust_decimal::Decimal;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    dice::Dice,
    edits::{Edit, IntoOutcome, Refusal},
    filters::{Test, test},
    zoo::*,
};

pub fn filter(dice: &mut Dice, all: &[Zoo]) -> Test<Zoo> {
    let (key, hex, device) = (dice.any::<Year>(), dice.any::<Hex>().0, dice.any::<Uuid>());
    pick!(dice:
        equal!(dice, all, Zoo::PRICE, it: Zoo => Some(it.price)),
        range!(dice, dice.any::<Decimal>(), Zoo::PRICE, it: Zoo => Some(it.price)),
        equal!(dice, all, Zoo::PRICES, it: Zoo => Some(it.prices.clone())),
        range!(dice, dice.any::<Decimal>(), Zoo::PRICES.key(key), it: Zoo => it.prices.get(&key).copied()),
        list!(dice, all, Zoo::DEVICES, it: Zoo => Some(&it.devices)),
        test(Zoo::DEVICES.any().gt(device), move |it| it.devices.iter().any(|it| *it > device)),
        range!(dice, hex, Zoo::HEX, it: Zoo => it.hex.clone()),
        test(Zoo::HEX.ne("no id"), |_| true),
        equal!(dice, all, Zoo::PURSE, it: Zoo => Some(it.purse.clone())),
        equal!(dice, all, Zoo::PURSE.dot(Purse::INNER).at(0).dot(Wallet::BALANCE), it: Zoo => it.purse.0.first().map(|it| it.balance)),
        equal!(dice, all, Zoo::SNAPSHOT, it: Zoo => Some(it.snapshot.clone())),
        equal!(dice, all, Zoo::SNAPSHOT.dot(Keyed::VISITS), it: Zoo => it.snapshot.as_ref().map(|it| it.visits)),
    )
}

/// Rust rounds a sum that does not fit, which counts as impossible here.
fn add(to: &mut Decimal, amount: Decimal) -> Option<()> {
    let sum = to.checked_add(amount)?;
    (sum.checked_sub(*to)? == amount && sum.checked_sub(amount)? == *to).then(|| *to = sum)
}

pub fn edit(dice: &mut Dice) -> Edit {
    let (price, key, device, long) =
        (dice.any::<Decimal>(), dice.any::<Year>(), dice.any::<Uuid>(), dice.any::<i64>());
    let (hex, snapshot, amount) = (dice.any::<Hex>().0, dice.any::<Option<Keyed>>(), price.abs());
    pick!(dice:
        edit!(keeps price, [] .inc(Zoo::PRICE, price) => |it| add(it, price)),
        edit!(keeps price, [] .dec(Zoo::PRICE, amount) => |it| match *it >= amount {
            true => add(it, -amount).outcome(),
            false => Err(Refusal::TooLittle),
        }),
        edit!(keeps price, [] .max(Zoo::PRICE, price) => |it| *it = price.max(*it)),
        edit!(keeps prices, [] .inc(Zoo::PRICES.key(key), price) => |it| add(it.entry(key).or_default(), price)),
        edit!(keeps prices, [] .unset(Zoo::PRICES.key(key)) => |it| _ = it.shift_remove(&key)),
        edit!(keeps devices, [] .push(Zoo::DEVICES, device) => |it| _ = it.insert(device)),
        edit!(keeps devices, [] .pull(Zoo::DEVICES, device) => |it| _ = it.shift_remove(&device)),
        edit!(keeps hex, [hex] .max(Zoo::HEX, hex) => |it| *it = Some(hex).max(it.take())),
        edit!(keeps purse, [] .inc(Zoo::PURSE.dot(Purse::INNER).each().dot(Wallet::BALANCE), long) => |it| it.0.iter_mut().for_each(|it| it.balance += long)),
        edit!(drops snapshot, [snapshot] .set(Zoo::SNAPSHOT, snapshot) => |it| *it = snapshot),
        edit!(keeps snapshot, [] .set(Zoo::SNAPSHOT.dot(Keyed::VISITS), long) => |it| it.as_mut().map(|it| it.visits = long)),
        patch(dice),
    )
}

#[derive(Patch)]
#[patch(of = Line)]
struct LinePatch {
    note: Option<Maybe>,
    rank: Option<i64>,
}

#[derive(Patch)]
#[patch(of = Zoo)]
struct ZooPatch {
    best: Option<Option<LinePatch>>,
}

fn patch(dice: &mut Dice) -> Edit {
    let (note, rank, clears) = (dice.any::<Maybe>(), dice.any::<Option<i64>>(), dice.below(4) == 0);
    let mut line = json!({ "note": note });
    rank.into_iter().for_each(|rank| line["rank"] = rank.into());
    let text = json!({ "best": if clears { Value::Null } else { line } }).to_string();
    let body = move || serde_json::from_str::<ZooPatch>(&text).expect("it is a patch");
    match clears {
        true => edit!(drops best, [body] .patch(&body()) => |it| *it = None),
        false => edit!(keeps best, [body, note] .patch(&body()) => |it| {
            it.as_mut().map(|it| (it.note, it.rank) = (note, rank.unwrap_or(it.rank)))
        }),
    }
}

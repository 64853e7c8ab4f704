//! Updates, each beside the closure that means the same.

use std::{num::NonZeroI32, sync::Arc};

use atomdoc::prelude::*;

use crate::{dice::Dice, enums, filters, values, zoo::*};

/// Why Rust would not make a change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Refusal {
    /// A number would leave its type, or a parent is not there.
    Impossible,
    /// `dec` finds too little.
    TooLittle,
}

pub type Outcome = Result<(), Refusal>;
type Apply = Arc<dyn Fn(&mut Zoo) -> Outcome + Send + Sync>;

pub struct Edit {
    /// The top-level field that it writes.
    pub field: &'static str,
    pub add: Box<dyn Fn(Update<Zoo>) -> Update<Zoo> + Send + Sync>,
    pub apply: Apply,
    /// Whether all that the struct does not know stays in that field.
    pub keeps_unknown: bool,
    /// What the filter must have for `matched()`.
    pub needs: Option<filters::Test<Zoo>>,
}

/// What the closure of an edit gives: nothing, or `None` if the change is impossible.
pub trait IntoOutcome {
    fn outcome(self) -> Outcome;
}

impl IntoOutcome for () {
    fn outcome(self) -> Outcome {
        Ok(())
    }
}

impl IntoOutcome for Option<()> {
    fn outcome(self) -> Outcome {
        self.ok_or(Refusal::Impossible)
    }
}

impl IntoOutcome for Outcome {
    fn outcome(self) -> Outcome {
        self
    }
}

/// `edit!(keeps field, [values] .operator(..) => |field| change)`, or `drops` for one that may lose
/// what is unknown. The values are cloned for each use.
macro_rules! edit {
    ($keeps:ident $field:ident, [$($value:ident),*] .$method:ident $arguments:tt => |$it:ident| $change:expr) => {
        Edit {
            field: stringify!($field),
            keeps_unknown: stringify!($keeps) == "keeps",
            needs: None,
            add: {
                $(let $value = $value.clone();)*
                Box::new(move |update| {
                    $(#[allow(unused_variables)] let $value = $value.clone();)*
                    update.$method $arguments
                })
            },
            apply: std::sync::Arc::new(move |zoo| {
                $(#[allow(unused_variables)] let $value = $value.clone();)*
                let $it = &mut zoo.$field;
                $change.outcome()
            }),
        }
    };
}

fn withdraw(from: &mut i64, amount: i64) -> Outcome {
    (*from >= amount).then(|| *from -= amount).ok_or(Refusal::TooLittle)
}

fn insert<T: PartialEq>(list: &mut Vec<T>, new: T) {
    list.extend((!list.contains(&new)).then_some(new));
}

pub fn random(dice: &mut Dice, all: &[Zoo]) -> Edit {
    pick!(dice: scalar(dice), array(dice, all), elements(dice, all), nested(dice), enums::edit(dice, all), enums::edit(dice, all), values::edit(dice))
}

fn scalar(dice: &mut Dice) -> Edit {
    let (long, int, single, double) =
        (dice.any::<i64>(), dice.any::<i32>(), dice.any::<f32>(), dice.any::<f64>());
    let (text, cap, nonzero, status) = (
        dice.any::<String>(),
        dice.any::<Option<i64>>(),
        dice.any::<Nonzero>(),
        dice.any::<Status>(),
    );
    let (amount, sign) = (long.abs(), long.signum());
    let with = move |it: &mut Nonzero, result: Option<i32>| {
        result.and_then(NonZeroI32::new).map(|result| it.0 = result)
    };
    pick!(dice:
        edit!(keeps bare, [] .set(Zoo::BARE, long) => |it| *it = long),
        edit!(keeps bare, [] .min(Zoo::BARE, long) => |it| *it = long.min(*it)),
        edit!(keeps bare, [] .dec(Zoo::BARE, amount) => |it| withdraw(it, amount)),
        edit!(keeps quota, [] .inc(Zoo::QUOTA, long) => |it| *it += long),
        edit!(keeps quota, [] .dec(Zoo::QUOTA, amount) => |it| withdraw(it, amount)),
        edit!(keeps quota, [] .mul(Zoo::QUOTA, sign) => |it| *it *= sign),
        edit!(keeps quota, [] .max(Zoo::QUOTA, long) => |it| *it = long.max(*it)),
        edit!(keeps quota, [] .unset(Zoo::QUOTA) => |it| *it = 10),
        edit!(keeps small, [] .inc(Zoo::SMALL, int) => |it| it.checked_add(int).map(|sum| *it = sum)),
        edit!(keeps small, [] .mul(Zoo::SMALL, int) => |it| it.checked_mul(int).map(|product| *it = product)),
        edit!(keeps nonzero, [] .inc(Zoo::NONZERO, nonzero) => |it| with(it, it.0.get().checked_add(nonzero.0.get()))),
        edit!(keeps nonzero, [] .mul(Zoo::NONZERO, nonzero) => |it| with(it, it.0.get().checked_mul(nonzero.0.get()))),
        edit!(keeps single, [] .inc(Zoo::SINGLE, single) => |it| *it += single),
        edit!(keeps single, [] .mul(Zoo::SINGLE, single + 0.7) => |it| *it *= single + 0.7),
        edit!(keeps double, [] .min(Zoo::DOUBLE, double) => |it| *it = it.min(double)),
        edit!(keeps double, [] .max(Zoo::DOUBLE, double) => |it| *it = it.max(double)),
        edit!(keeps role, [text] .max(Zoo::ROLE, text) => |it| *it = text.max(it.clone())),
        edit!(keeps nickname, [] .compute(Zoo::NICKNAME, Zoo::NICKNAME.concat("a")) => |it| it.get_or_insert_default().push('a')),
        edit!(keeps nickname, [] .unset(Zoo::NICKNAME) => |it| *it = None),
        edit!(keeps cap, [] .set(Zoo::CAP, cap) => |it| *it = cap),
        edit!(keeps cap, [] .max(Zoo::CAP, cap) => |it| *it = cap.max(*it)),
        edit!(keeps cap, [] .unset(Zoo::CAP) => |it| *it = None),
        edit!(drops status, [] .set(Zoo::STATUS, status) => |it| *it = status),
    )
}

fn array(dice: &mut Dice, all: &[Zoo]) -> Edit {
    let (long, slot, row, status) = (
        dice.any::<i64>(),
        dice.any::<Option<i64>>(),
        dice.any::<Vec<i64>>(),
        dice.any::<Status>(),
    );
    let lines = filters::all_lines(all);
    let (line, table) =
        (dice.near(lines.clone()), dice.near(all.iter().flat_map(|it| it.tables.clone())));
    let ((numbers, is_number), (picked, is_line)) =
        (filters::number(dice), filters::line(dice, &lines));
    let (position, count) = (dice.below(5) as i32 - 2, dice.below(4));
    let place = move |length: usize| {
        if position < 0 {
            length.saturating_sub(-position as usize)
        } else {
            length.min(position as usize)
        }
    };
    pick!(dice:
        edit!(keeps numbers, [] .push(Zoo::NUMBERS, long) => |it| it.push(long)),
        edit!(keeps numbers, [] .add_to_set(Zoo::NUMBERS, long) => |it| insert(it, long)),
        edit!(keeps numbers, [] .pull(Zoo::NUMBERS, long) => |it| it.retain(|it| *it != long)),
        edit!(keeps numbers, [numbers] .pull_where(Zoo::NUMBERS, numbers) => |it| it.retain(|it| !is_number(it))),
        edit!(keeps numbers, [] .pop_first(Zoo::NUMBERS) => |it| drop(it.drain(..it.len().min(1)))),
        edit!(keeps numbers, [] .push_with(Zoo::NUMBERS, Push::each([long]).position(position).slice(count as i32)) => |it| {
            it.insert(place(it.len()), long);
            it.truncate(count)
        }),
        edit!(keeps slots, [] .push(Zoo::SLOTS, slot) => |it| it.get_or_insert_default().push(slot)),
        edit!(keeps slots, [] .add_to_set(Zoo::SLOTS, slot) => |it| insert(it.get_or_insert_default(), slot)),
        edit!(keeps slots, [] .pull(Zoo::SLOTS, slot) => |it| it.iter_mut().for_each(|it| it.retain(|it| *it != slot))),
        edit!(keeps slots, [] .pop_last(Zoo::SLOTS) => |it| it.iter_mut().for_each(|it| _ = it.pop())),
        edit!(keeps grid, [row] .pull(Zoo::GRID, row) => |it| it.retain(|it| *it != row)),
        edit!(keeps grid, [row] .pull_where(Zoo::GRID, element::<Vec<i64>>().ne(row)) => |it| it.retain(|it| *it == row)),
        edit!(keeps grid, [] .pull_where(Zoo::GRID, element::<Vec<i64>>().contains(long)) => |it| it.retain(|it| !it.contains(&long))),
        edit!(keeps grid, [row] .add_to_set(Zoo::GRID, row) => |it| insert(it, row)),
        edit!(keeps sorted, [] .push(Zoo::SORTED, long) => |it| it.extend([long])),
        edit!(keeps sorted, [] .pop_first(Zoo::SORTED) => |it| _ = it.pop_first()),
        edit!(keeps sorted, [] .pop_last(Zoo::SORTED) => |it| _ = it.pop_last()),
        edit!(keeps statuses, [] .add_to_set(Zoo::STATUSES, status) => |it| it.extend([status])),
        edit!(drops statuses, [] .pull(Zoo::STATUSES, status) => |it| _ = it.remove(&status)),
        edit!(keeps tables, [table] .add_to_set(Zoo::TABLES, table) => |it| insert(it, table)),
        edit!(keeps tables, [table] .pull(Zoo::TABLES, table) => |it| it.retain(|it| *it != table)),
        edit!(keeps lines, [line] .add_to_set(Zoo::LINES, line) => |it| insert(it, line)),
        edit!(drops lines, [line] .pull(Zoo::LINES, line) => |it| it.retain(|it| *it != line)),
        edit!(drops stored_lines, [line] .pull(Zoo::STORED_LINES, line) => |it| it.retain(|it| *it != line)),
        edit!(drops stored_lines, [picked] .pull_where(Zoo::STORED_LINES, picked) => |it| it.retain(|it| !is_line(it))),
        edit!(drops gaps, [line] .pull_all(Zoo::GAPS, [None, Some(line)]) => |it| it.retain(|it| it.as_ref().is_some_and(|it| *it != line))),
        edit!(drops line_set, [line] .pull(Zoo::LINE_SET, line) => |it| _ = it.remove(&line)),
        edit!(keeps stored_lines, [line] .push_with(Zoo::STORED_LINES, Push::each([line]).sort(Line::RANK.desc())) => |it| {
            it.push(line);
            it.sort_by_key(|it| -it.rank)
        }),
    )
}

fn elements(dice: &mut Dice, all: &[Zoo]) -> Edit {
    let (long, note, table, at) =
        (dice.any::<i64>(), dice.any::<Maybe>(), dice.any(), dice.below(2));
    let table: std::collections::BTreeMap<String, i64> = table;
    let ((numbers, is_number), (picked, is_line)) =
        (filters::number(dice), filters::line(dice, &filters::all_lines(all)));
    let (index, amount) = (at as u32, long.abs());
    macro_rules! in_lines {
        ($field:ident $constant:ident) => {{
            let has_line = is_line.clone();
            let needs = Some(filters::test(Zoo::$constant.elem_match(picked.clone()), move |it| it.$field.iter().any(&*has_line)));
            pick!(dice:
                edit!(keeps $field, [note] .set(Zoo::$constant.each().dot(Line::NOTE), note) => |it| it.iter_mut().for_each(|it| it.note = note.clone())),
                edit!(keeps $field, [] .set(Zoo::$constant.at(index).dot(Line::QUANTITY), long) => |it| it.get_mut(at).map(|it| it.quantity = long)),
                edit!(keeps $field, [] .push(Zoo::$constant.at(index).dot(Line::MARKS), long) => |it| it.get_mut(at).map(|it| it.marks.push(long))),
                edit!(keeps $field, [picked] .inc(Zoo::$constant.filtered(picked).dot(Line::QUANTITY), long) => |it| {
                    it.iter_mut().filter(|it| is_line(it)).for_each(|it| it.quantity += long)
                }),
                edit!(keeps $field, [picked] .dec(Zoo::$constant.filtered(picked).dot(Line::QUANTITY), amount) => |it| {
                    it.iter_mut().filter(|it| is_line(it)).try_for_each(|it| withdraw(&mut it.quantity, amount))
                }),
                edit!(keeps $field, [numbers] .set(Zoo::$constant.each().dot(Line::MARKS).filtered(numbers), long) => |it| {
                    it.iter_mut().flat_map(|it| &mut it.marks).filter(|it| is_number(it)).for_each(|it| *it = long)
                }),
                Edit { needs, ..edit!(keeps $field, [] .min(Zoo::$constant.matched().dot(Line::RANK), long) => |it| {
                    it.iter_mut().find(|it| is_line(it)).map(|it| it.rank = long.min(it.rank))
                }) },
                Edit { needs, ..edit!(keeps $field, [] .dec(Zoo::$constant.matched().dot(Line::QUANTITY), amount) => |it| {
                    it.iter_mut().find(|it| is_line(it)).map_or(Ok(()), |it| withdraw(&mut it.quantity, amount))
                }) },
            )
        }};
    }
    pick!(dice:
        in_lines!(lines LINES),
        in_lines!(stored_lines STORED_LINES),
        in_lines!(stored_lines STORED_LINES),
        edit!(keeps numbers, [] .set(Zoo::NUMBERS.at(index), long) => |it| it.get_mut(at).map(|it| *it = long)),
        edit!(keeps slots, [] .set(Zoo::SLOTS.each(), long) => |it| it.iter_mut().for_each(|it| it.fill(Some(long)))),
        edit!(keeps grid, [] .push(Zoo::GRID.at(index), long) => |it| it.get_mut(at).map(|it| it.push(long))),
        edit!(keeps tables, [table] .set(Zoo::TABLES.at(index), table) => |it| it.get_mut(at).map(|it| *it = table)),
        edit!(keeps gaps, [] .set(Zoo::GAPS.each().dot(Line::RANK), long) => |it| {
            it.iter_mut().try_for_each(|it| it.as_mut().map(|it| it.rank = long))
        }),
        edit!(keeps gaps, [] .unset(Zoo::GAPS.each().dot(Line::NOTE)) => |it| it.iter_mut().flatten().for_each(|it| it.note = None)),
        edit!(keeps wallets, [] .inc(Zoo::WALLETS.each().dot(Wallet::BALANCE), long) => |it| it.iter_mut().for_each(|it| it.balance += long)),
        edit!(keeps wallets, [] .set(Zoo::WALLETS.at(index).dot(Wallet::LABEL), "new") => |it| it.get_mut(at).map(|it| it.label = "new".into())),
    )
}

fn nested(dice: &mut Dice) -> Edit {
    let (long, count, key, line) =
        (dice.any::<i64>(), dice.any::<u32>(), dice.any::<String>(), dice.any::<Line>());
    let (cap, limits) = (dice.any::<Option<i64>>(), dice.any::<Limits>());
    pick!(dice:
        edit!(keeps counts, [key] .inc(Zoo::COUNTS.key(key), count) => |it| {
            let entry = it.entry(key).or_default();
            entry.checked_add(count).map(|sum| *entry = sum)
        }),
        edit!(keeps counts, [key] .unset(Zoo::COUNTS.key(key)) => |it| _ = it.remove(&key)),
        edit!(drops by_name, [key, line] .set(Zoo::BY_NAME.key(key), line) => |it| _ = it.insert(key, line)),
        edit!(keeps by_name, [key] .max(Zoo::BY_NAME.key(key).dot(Line::RANK), long) => |it| it.get_mut(&key).map(|it| it.rank = long.max(it.rank))),
        edit!(keeps by_name, [key] .pull(Zoo::BY_NAME.key(key).dot(Line::MARKS), long) => |it| {
            it.get_mut(&key).into_iter().for_each(|it| it.marks.retain(|it| *it != long))
        }),
        edit!(drops best, [line] .set(Zoo::BEST, line) => |it| *it = Some(line)),
        edit!(keeps best, [] .set(Zoo::BEST.dot(Line::QUANTITY), long) => |it| it.as_mut().map(|it| it.quantity = long)),
        edit!(keeps best, [] .unset(Zoo::BEST.dot(Line::RANK)) => |it| it.iter_mut().for_each(|it| it.rank = 10)),
        edit!(keeps best, [] .pop_last(Zoo::BEST.dot(Line::MARKS)) => |it| it.iter_mut().for_each(|it| _ = it.marks.pop())),
        edit!(drops limits, [limits] .set(Zoo::LIMITS, limits) => |it| *it = limits),
        edit!(keeps limits, [] .set(Zoo::LIMITS.dot(Limits::CAP), cap) => |it| it.cap = cap),
        edit!(keeps limits, [] .unset(Zoo::LIMITS.dot(Limits::CAP)) => |it| it.cap = None),
        edit!(keeps limits, [key] .set(Zoo::LIMITS.dot(Limits::PLAN), key) => |it| it.plan = key),
        edit!(keeps limits, [] .mul(Zoo::LIMITS.dot(Limits::USED), count) => |it| it.used.checked_mul(count).map(|product| it.used = product)),
        edit!(keeps limits, [] .pull(Zoo::LIMITS.dot(Limits::EXTRAS), long) => |it| it.extras.retain(|it| *it != long)),
        edit!(keeps open, [key] .set(Zoo::OPEN.dot(Open::REST).key(key), long) => |it| _ = it.rest.insert(key, long)),
        edit!(keeps open, [key] .unset(Zoo::OPEN.dot(Open::REST).key(key)) => |it| _ = it.rest.remove(&key)),
    )
}

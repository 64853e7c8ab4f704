//! One enum in each tagging, with the filters and edits that reach into it.

use atomdoc::prelude::*;

use crate::{
    dice::Dice,
    edits::{Edit, IntoOutcome},
    filters::{self, Test, test},
    zoo::*,
};

/// What the referee needs to know of a variant's fields.
pub trait State: Clone + PartialEq {
    fn at(&mut self) -> Option<&mut i64>;
    fn text(&mut self) -> Option<&mut String>;
    fn stops(&mut self) -> Option<&mut Vec<i64>>;
    fn note(&mut self) -> Option<&mut Maybe>;
    fn tries(&mut self) -> Option<&mut i32>;
    fn balance(&mut self) -> Option<&mut i64>;
    fn line(&mut self) -> Option<&mut Line>;

    fn get<T: Clone>(&self, field: fn(&mut Self) -> Option<&mut T>) -> Option<T> {
        field(&mut self.clone()).cloned()
    }
}

macro_rules! accessors {
    ($($pattern:pat => $field:ident: $type:ty;)*) => {$(
        fn $field(&mut self) -> Option<&mut $type> {
            if let $pattern = self { Some($field) } else { None }
        }
    )*};
}

macro_rules! states {
    ($($name:ident($($tagging:tt)*)),*) => {$(
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Embedded)]
        #[serde($($tagging)*)]
        pub enum $name {
            Placed { at: i64 },
            Sent {
                at: i64,
                #[serde(default = "ones")]
                stops: Vec<i64>,
                note: Maybe,
                #[document(set, inc)]
                tries: i32,
            },
            Noted {
                #[serde(rename = "at")]
                text: String,
            },
            Held {
                #[document(inc)]
                balance: i64,
                note: Maybe,
            },
            Boxed(Line),
            Done,
            #[serde(other)]
            Unknown,
        }

        /// It is not stored where the field is missing, and has a field with a default of its own.
        impl Default for $name {
            fn default() -> Self {
                Self::Sent { at: 1, stops: vec![2], note: None, tries: 2 }
            }
        }

        impl State for $name {
            accessors! {
                Self::Placed { at } | Self::Sent { at, .. } => at: i64;
                Self::Noted { text } => text: String;
                Self::Sent { stops, .. } => stops: Vec<i64>;
                Self::Sent { note, .. } | Self::Held { note, .. } => note: Maybe;
                Self::Sent { tries, .. } => tries: i32;
                Self::Held { balance, .. } => balance: i64;
                Self::Boxed(line) => line: Line;
            }
        }

        random!($name, dice:
            Self::default(),
            Self::Placed { at: dice.any() },
            Self::Sent { at: dice.any(), stops: dice.any(), note: dice.any(), tries: dice.any() },
            Self::Noted { text: dice.any() },
            Self::Held { balance: dice.any(), note: dice.any() },
            Self::Boxed(dice.any()),
            Self::Done,
            Self::Unknown
        );
    )*};
}

states!(External(), Internal(tag = "kind"), Adjacent(tag = "t", content = "c"));

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, Embedded)]
pub struct Flat {
    #[serde(default)]
    pub title: String,
    #[serde(flatten)]
    pub state: Internal,
}

random!(Flat { title, state });

/// Tests of the enum at a path. `$get` gives it, if it is there.
macro_rules! in_state {
    ($dice:ident, $all:ident, $S:ident, $state:expr, $it:ident: $type:ty => $get:expr) => {
        pick!($dice:
            equal!($dice, $all, $state, $it: $type => $get.cloned()),
            test($state.is($S::SENT), move |$it| matches!($get, Some($S::Sent { .. }))),
            test($state.is($S::BOXED) | $state.is($S::DONE), move |$it| matches!($get, Some($S::Boxed(_) | $S::Done))),
            test($state.is($S::UNKNOWN), move |$it| matches!($get, Some($S::Unknown))),
            equal!($dice, $all, $state.dot($S::AT), $it: $type => $get.and_then(|it| it.get(State::at))),
            range!($dice, $dice.any::<i64>(), $state.dot($S::AT), $it: $type => $get.and_then(|it| it.get(State::at))),
            equal!($dice, $all, $state.dot($S::NOTE), $it: $type => Some($get.and_then(|it| it.get(State::note)).flatten())),
            test($state.dot($S::TEXT).starts_with("a"), move |$it| $get.and_then(|it| it.get(State::text)).is_some_and(|it| it.starts_with('a'))),
            list!($dice, $all, $state.dot($S::STOPS), $it: $type => $get.and_then(|it| it.get(State::stops))),
            equal!($dice, $all, $state.dot($S::BOXED), $it: $type => $get.and_then(|it| it.get(State::line))),
            equal!($dice, $all, $state.dot($S::BOXED).dot(Line::RANK), $it: $type => $get.and_then(|it| it.get(State::line)).map(|it| it.rank)),
        )
    };
}

/// A test of one element of a list of enums.
macro_rules! element {
    ($dice:ident, $S:ident, $elements:expr) => {{
        let (all, depth): (Vec<$S>, _) = ($elements.cloned().collect(), $dice.depth);
        filters::tree($dice, depth, &|dice| in_state!(dice, all, $S, element::<$S>(), it: $S => Some(it)))
    }};
}

fn external(dice: &mut Dice, all: &[Zoo]) -> Test<External> {
    element!(dice, External, all.iter().flat_map(|it| &it.externals))
}

fn internal(dice: &mut Dice, all: &[Zoo]) -> Test<Internal> {
    element!(dice, Internal, all.iter().flat_map(|it| &it.internals))
}

pub fn filter(dice: &mut Dice, all: &[Zoo]) -> Test<Zoo> {
    let (index, (externals, is_external), (internals, is_internal)) =
        (dice.below(2), external(dice, all), internal(dice, all));
    pick!(dice:
        in_state!(dice, all, External, Zoo::EXTERNAL, it: Zoo => Some(&it.external)),
        in_state!(dice, all, Internal, Zoo::INTERNAL, it: Zoo => Some(&it.internal)),
        in_state!(dice, all, Internal, Zoo::FLAT.dot(Flat::STATE), it: Zoo => it.flat.as_ref().map(|it| &it.state)),
        in_state!(dice, all, Adjacent, Zoo::ADJACENT, it: Zoo => it.adjacent.as_ref()),
        in_state!(dice, all, External, Zoo::EXTERNALS.at(index as u32), it: Zoo => it.externals.get(index)),
        equal!(dice, all, Zoo::FLAT, it: Zoo => Some(it.flat.clone())),
        list!(dice, all, Zoo::EXTERNALS, it: Zoo => Some(&it.externals)),
        list!(dice, all, Zoo::INTERNALS, it: Zoo => Some(&it.internals)),
        test(Zoo::EXTERNALS.elem_match(externals), move |it| it.externals.iter().any(&*is_external)),
        test(Zoo::INTERNALS.elem_match(internals), move |it| it.internals.iter().any(&*is_internal)),
        test(Zoo::EXTERNAL.dot(External::AT).expr().eq(Zoo::INTERNAL.dot(Internal::AT)), |it| it.external.get(State::at) == it.internal.get(State::at)),
    )
}

/// Setting the variant that is stored is impossible if it has a protected field.
fn overwrite<S: State>(state: &mut S, mut new: S) -> Option<()> {
    (state.balance().is_none() || new.balance().is_none()).then(|| *state = new)
}

/// Edits of the enum at a path. `$get` gives it, if it is there.
macro_rules! of_state {
    ($dice:ident, $S:ident, $field:ident, $state:expr, $it:ident => $get:expr) => {{
        let (long, int, note, new) = ($dice.any::<i64>(), $dice.any::<i32>(), $dice.any::<Maybe>(), $dice.any::<$S>());
        pick!($dice:
            edit!(drops $field, [new] .set($state, new) => |$it| $get.and_then(|it| overwrite(it, new))),
            edit!(keeps $field, [] .set($state.dot($S::AT), long) => |$it| $get.and_then(State::at).map(|it| *it = long)),
            edit!(keeps $field, [] .min($state.dot($S::AT), long) => |$it| $get.and_then(State::at).map(|it| *it = long.min(*it))),
            edit!(keeps $field, [note] .set($state.dot($S::NOTE), note) => |$it| $get.and_then(State::note).map(|it| *it = note)),
            edit!(keeps $field, [] .unset($state.dot($S::NOTE)) => |$it| $get.and_then(State::note).map(|it| *it = None)),
            edit!(keeps $field, [] .push($state.dot($S::STOPS), long) => |$it| $get.and_then(State::stops).map(|it| it.push(long))),
            edit!(keeps $field, [] .pull($state.dot($S::STOPS), long) => |$it| $get.and_then(State::stops).map(|it| it.retain(|it| *it != long))),
            edit!(keeps $field, [] .inc($state.dot($S::TRIES), int) => |$it| $get.and_then(State::tries).and_then(|it| it.checked_add(int).map(|sum| *it = sum))),
            edit!(keeps $field, [] .inc($state.dot($S::BALANCE), long) => |$it| $get.and_then(State::balance).map(|it| *it += long)),
            edit!(keeps $field, [] .max($state.dot($S::BOXED).dot(Line::RANK), long) => |$it| $get.and_then(State::line).map(|it| it.rank = long.max(it.rank))),
        )
    }};
}

/// Edits of a list of enums.
macro_rules! of_states {
    ($dice:ident, $S:ident, $field:ident, $list:expr, $test:expr) => {{
        let (long, new, (picked, is_picked)) = ($dice.any::<i64>(), $dice.any::<$S>(), $test);
        let has_one = is_picked.clone();
        let needs = Some(test($list.elem_match(picked.clone()), move |it| it.$field.iter().any(&*has_one)));
        let set_at = move |it: &mut $S| it.at().map(|it| *it = long);
        pick!($dice:
            edit!(keeps $field, [new] .add_to_set($list, new) => |it| it.extend((!it.contains(&new)).then_some(new))),
            edit!(drops $field, [new] .pull($list, new) => |it| it.retain(|it| *it != new)),
            edit!(drops $field, [picked] .pull_where($list, picked) => |it| it.retain(|it| !is_picked(it))),
            edit!(keeps $field, [] .set($list.at(0).dot($S::AT), long) => |it| it.first_mut().and_then(set_at)),
            edit!(keeps $field, [picked] .set($list.filtered(picked).dot($S::AT), long) => |it| {
                it.iter_mut().filter(|it| is_picked(it)).try_for_each(set_at)
            }),
            Edit { needs, ..edit!(keeps $field, [] .set($list.matched().dot($S::AT), long) => |it| {
                it.iter_mut().find(|it| is_picked(it)).and_then(set_at)
            }) },
        )
    }};
}

pub fn edit(dice: &mut Dice, all: &[Zoo]) -> Edit {
    let new = dice.any::<Option<Adjacent>>();
    pick!(dice:
           of_state!(dice, External, external, Zoo::EXTERNAL, it => Some(it)),
           of_state!(dice, Internal, internal, Zoo::INTERNAL, it => Some(it)),
           of_state!(dice, Internal, flat, Zoo::FLAT.dot(Flat::STATE), it => it.as_mut().map(|it| &mut it.state)),
           of_state!(dice, Adjacent, boxed, Zoo::BOXED.dot(Wrapped::VALUE), it => Some(&mut it.value)),
           edit!(drops adjacent, [new] .set(Zoo::ADJACENT, new) => |it| match (&mut *it, new) {
               (Some(old), Some(new)) => overwrite(old, new),
               (it, new) => {
    *it = new;
    Some(())
    }
           }),
           of_states!(dice, External, externals, Zoo::EXTERNALS, external(dice, all)),
           of_states!(dice, Internal, internals, Zoo::INTERNALS, internal(dice, all)),
       )
}

impl Zoo {
    /// Each `inc` field that a whole document cannot change, where its variant or element is there.
    pub fn balances(&mut self) -> Vec<Option<&mut i64>> {
        let flat = self.flat.as_mut().and_then(|it| it.state.balance());
        let enums =
            [self.external.balance(), self.internal.balance(), self.boxed.value.balance(), flat];
        let wallets =
            self.wallets.iter_mut().chain(&mut self.purse.0).map(|it| Some(&mut it.balance));
        enums.into_iter().chain(wallets).collect()
    }
}

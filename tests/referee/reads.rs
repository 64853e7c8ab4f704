//! Filters, sorts, groups and joins.

use std::{
    cmp::Ordering,
    collections::{BTreeMap, BTreeSet},
};

use atomdoc::{Sort, prelude::*};
use futures_util::TryStreamExt;

use crate::{Contents, Stage, Verdict, agree, dice::Dice, enums::*, filters, zoo::*};

#[derive(Projection)]
#[projection(of = Zoo)]
struct Id {
    id: i64,
}

fn ids(found: Vec<Id>) -> Vec<i64> {
    found.into_iter().map(|it| it.id).collect()
}

/// A random filter, and the documents that it means.
pub fn matches(contents: &Contents, dice: &mut Dice) -> (Filter<Zoo>, Vec<Zoo>) {
    let all = contents.zoo();
    let (filter, holds) = filters::zoo(dice, &all);
    (filter, all.into_iter().filter(|it| holds(it)).collect())
}

/// Half the time, all documents.
pub fn most(contents: &Contents, dice: &mut Dice) -> (Filter<Zoo>, Vec<Zoo>) {
    if dice.any() { (Filter::all(), contents.zoo()) } else { matches(contents, dice) }
}

pub async fn filter(stage: &Stage, contents: &Contents, dice: &mut Dice) -> Verdict {
    let (filter, expected) = matches(contents, dice);
    let found = stage
        .zoo
        .find(filter.clone())
        .select::<Id>()
        .await
        .map_err(|it| format!("{filter}: {it}"))?;
    agree(
        filter,
        BTreeSet::from_iter(expected.iter().map(|it| it.id)),
        ids(found).into_iter().collect(),
    )
}

pub type Compare = Box<dyn Fn(&Zoo, &Zoo) -> Ordering + Send + Sync>;

/// A sort that leaves no tie.
pub fn order(dice: &mut Dice) -> (Sort<Zoo>, Compare) {
    macro_rules! by {
        ($field:expr, $it:ident => $key:expr) => {{
            let key = |$it: &Zoo| $key;
            match dice.any() {
                true => {
                    ($field.asc(), Box::new(move |a: &Zoo, b: &Zoo| key(a).cmp(&key(b))) as Compare)
                }
                false => (
                    $field.desc(),
                    Box::new(move |a: &Zoo, b: &Zoo| key(b).cmp(&key(a))) as Compare,
                ),
            }
        }};
    }
    let mut keys = vec![by!(Zoo::ID, it => it.id)];
    for _ in 0..=dice.below(2) {
        keys.push(pick!(dice:
            by!(Zoo::BARE, it => it.bare),
            by!(Zoo::QUOTA, it => it.quota),
            by!(Zoo::ROLE, it => it.role.clone()),
            by!(Zoo::CAP, it => it.cap),
            by!(Zoo::HEX, it => it.hex.clone()),
            by!(Zoo::PRICE, it => it.price),
            by!(Zoo::EXTERNAL.dot(External::AT), it => it.external.get(State::at)),
            by!(Zoo::INTERNAL.dot(Internal::AT), it => it.internal.get(State::at)),
            by!(Zoo::INTERNAL.dot(Internal::TEXT), it => it.internal.get(State::text)),
            by!(Zoo::ADJACENT.dot(Adjacent::NOTE), it => it.adjacent.as_ref().and_then(|it| it.get(State::note)).flatten()),
            by!(Zoo::NICKNAME, it => it.nickname.clone()),
            by!(Zoo::LIMITS.dot(Limits::CAP), it => it.limits.cap),
            by!(Zoo::BEST.dot(Line::RANK), it => it.best.as_ref().map(|it| it.rank)),
        ));
    }
    let both = |(later, then): (Sort<Zoo>, Compare), (sort, first): (Sort<Zoo>, Compare)| {
        (
            sort.then(later),
            Box::new(move |a: &Zoo, b: &Zoo| first(a, b).then_with(|| then(a, b))) as Compare,
        )
    };
    keys.into_iter().reduce(both).expect("there is the id")
}

pub async fn sort(stage: &Stage, contents: &Contents, dice: &mut Dice) -> Verdict {
    let ((filter, mut rows), (sort, compare)) = (most(contents, dice), order(dice));
    rows.sort_by(compare);
    let (expected, size) = (Vec::from_iter(rows.iter().map(|it| it.id)), dice.below(3) + 1);
    let find = || stage.zoo.find(filter.clone()).sort(sort.clone()).select::<Id>();
    let found = match dice.below(5) {
        4 => ids(find().stream().await?.try_collect().await?),
        0 => [ids(find().limit(size as u64).await?), ids(find().skip(size as u64).await?)].concat(),
        1 => stage
            .zoo
            .aggregate(filter.clone())
            .sort(sort.clone())
            .await?
            .iter()
            .map(|it| it.id)
            .collect(),
        way => {
            let mut page = if way == 2 {
                find().page(size as u32, None).await?
            } else {
                find().last_page(size as u32).await?
            };
            let mut pages = vec![ids(page.items)];
            while let Some(cursor) = if way == 2 { page.next } else { page.previous }
                .filter(|_| pages.len() <= expected.len())
            {
                page = find().page(size as u32, cursor).await?;
                pages.insert(if way == 2 { pages.len() } else { 0 }, ids(page.items));
            }
            pages.concat()
        }
    };
    agree((&filter, &sort), expected, found)
}

pub async fn group(stage: &Stage, contents: &Contents, dice: &mut Dice) -> Verdict {
    let (filter, rows) = most(contents, dice);
    macro_rules! by {
        ($type:ty, $field:expr, $it:ident => $key:expr) => {{
            #[derive(Serialize, Deserialize, Embedded)]
            struct Row {
                key: $type,
                count: u32,
                total: i64,
                least: Option<i64>,
            }
            let mut expected = BTreeMap::new();
            for $it in &rows {
                let (count, total, least) = expected.entry($key).or_insert((0, 0, None));
                (*count, *total) = (*count + 1, *total + $it.quota);
                *least = least.iter().copied().chain($it.cap).min();
            }
            let group = Group::new().by(Row::KEY, $field).count(Row::COUNT);
            let pipeline = stage
                .zoo
                .aggregate(filter.clone())
                .group(group.sum(Row::TOTAL, Zoo::QUOTA).min(Row::LEAST, Zoo::CAP));
            let mut found = Vec::from_iter(
                pipeline
                    .clone()
                    .await?
                    .into_iter()
                    .map(|it| (it.key, (it.count, it.total, it.least))),
            );
            found.sort();
            agree(&pipeline, Vec::from_iter(expected.clone()), found)?;
            let mut distinct = stage.zoo.distinct($field, filter.clone()).await?;
            distinct.sort();
            agree(($field, &filter), Vec::from_iter(expected.into_keys()), distinct)
        }};
    }
    macro_rules! elements {
        ($field:expr, $it:ident => $items:expr) => {{
            let mut found = stage.zoo.distinct($field, filter.clone()).await?;
            found.sort();
            agree(
                ($field, &filter),
                Vec::from_iter(BTreeSet::from_iter(rows.iter().flat_map(|$it| $items))),
                found,
            )
        }};
    }
    pick!(dice:
        by!(String, Zoo::ROLE, it => it.role.clone()),
        by!(Option<i64>, Zoo::CAP, it => it.cap),
        by!(Status, Zoo::STATUS, it => it.status),
        by!(BTreeSet<i64>, Zoo::SORTED, it => it.sorted.clone()),
        by!(BTreeMap<String, u32>, Zoo::COUNTS, it => it.counts.clone()),
        by!(Limits, Zoo::LIMITS, it => it.limits.clone()),
        by!(Vec<Line>, Zoo::LINES, it => it.lines.clone()),
        by!(Option<Line>, Zoo::BEST, it => it.best.clone()),
        by!(External, Zoo::EXTERNAL, it => it.external.clone()),
        by!(Vec<Internal>, Zoo::INTERNALS, it => it.internals.clone()),
        by!(Option<Adjacent>, Zoo::ADJACENT, it => it.adjacent.clone()),
        by!(Option<String>, Zoo::EXTERNAL.dot(External::NOTE), it => it.external.get(State::note).flatten()),
        elements!(Zoo::INTERNAL.dot(Internal::AT), it => it.internal.get(State::at)),
        elements!(Zoo::EXTERNALS.any().dot(External::AT), it => it.externals.iter().filter_map(|it| it.get(State::at))),
        elements!(Zoo::DEVICES.any(), it => it.devices.clone()),
        elements!(Zoo::NUMBERS.any(), it => it.numbers.clone()),
        elements!(Zoo::GRID.any(), it => it.grid.clone()),
        elements!(Zoo::SLOTS.any(), it => it.slots.clone().unwrap_or_default()),
        elements!(Zoo::LINES.any().dot(Line::RANK), it => it.lines.iter().map(|it| it.rank)),
        elements!(Zoo::LINES.any().dot(Line::MARKS).any(), it => it.lines.iter().flat_map(|it| it.marks.clone())),
    )
}

pub async fn join(stage: &Stage, contents: &Contents, dice: &mut Dice) -> Verdict {
    let ((filter, rows), all, keyed) = (most(contents, dice), contents.zoo(), contents.keyed());
    let source = stage.zoo.aggregate(filter).sort(Zoo::ID.asc());
    macro_rules! on {
        ($other:ident in $all:ident, $on:expr, $own:ident, $it:ident => $matches:expr) => {{
            let pipeline = source.lookup(&stage.$other, $on);
            let expected = rows.iter().map(|$own| {
                BTreeSet::from_iter(
                    $all.iter().filter(|$it| $matches).map(|it| format!("{:?}", it.id)),
                )
            });
            let found = pipeline.clone().await?;
            let found = found
                .iter()
                .map(|row| BTreeSet::from_iter(row.right.iter().map(|it| format!("{:?}", it.id))));
            agree(pipeline, Vec::from_iter(expected), found.collect())
        }};
    }
    pick!(dice:
        on!(zoo in all, (Zoo::QUOTA, Zoo::BARE), own, it => own.quota == it.bare),
        on!(zoo in all, (Zoo::CAP, Zoo::LIMITS.dot(Limits::CAP)), own, it => own.cap.is_some() && own.cap == it.limits.cap),
        on!(zoo in all, (Zoo::IP, Zoo::IP), own, it => own.ip == it.ip),
        on!(zoo in all, (Zoo::NUMBERS, Zoo::LIMITS.dot(Limits::EXTRAS)), own, it => own.numbers == it.limits.extras),
        on!(zoo in all, (Zoo::SORTED, Zoo::SORTED), own, it => own.sorted == it.sorted),
        on!(zoo in all, (Zoo::LIMITS, Zoo::LIMITS), own, it => own.limits == it.limits),
        on!(zoo in all, (Zoo::ID, Zoo::FRIENDS), own, it => it.friends.contains(&Ref::new(own.id))),
        on!(zoo in all, (Zoo::EXTERNAL.dot(External::AT), Zoo::INTERNAL.dot(Internal::AT)), own, it => own.external.get(State::at).is_some_and(|at| it.internal.get(State::at) == Some(at))),
        on!(zoo in all, (Zoo::INTERNAL.dot(Internal::AT), Zoo::EXTERNAL.dot(External::AT)), own, it => own.internal.get(State::at).is_some_and(|at| it.external.get(State::at) == Some(at))),
        on!(keyed in keyed, (Zoo::ROLE, Keyed::NAME), own, it => own.role == it.name),
        on!(keyed in keyed, Zoo::HOME, own, it => own.home == Some(Ref::to(*it))),
        {
            let exists = |id: &i64| all.iter().any(|it| it.id == *id);
            let expected = rows.iter().flat_map(|row| row.friends.iter().map(|it| (row.id, *it.id())).filter(|it| exists(&it.1)));
            let pipeline = source.join(&stage.zoo, Zoo::FRIENDS);
            let found = Vec::from_iter(pipeline.clone().await?.iter().map(|it| (it.left.id, it.right.id)));
            agree(pipeline, expected.collect(), found)
        },
    )
}

//! Updates through each verb, and writes of whole documents.

use atomdoc::{bson::doc, prelude::*};

use crate::{
    Contents, Stage, Verdict, agree,
    dice::Dice,
    edits::{self, Edit, Refusal},
    reads,
    stored::{ALIASES, decode, unknown_parts},
    zoo::*,
};

/// Up to three edits of different fields.
fn some_edits(dice: &mut Dice, all: &[Zoo]) -> Vec<Edit> {
    let mut edits = Vec::<Edit>::new();
    for _ in 0..=dice.depth {
        let edit = edits::random(dice, all);
        edits.extend(edits.iter().all(|it| it.field != edit.field).then_some(edit));
    }
    edits
}

fn edited(zoo: &Zoo, edits: &[Edit]) -> Result<Zoo, Refusal> {
    let mut zoo = Zoo { version: zoo.version + 1, ..zoo.clone() };
    let refusal = edits.iter().filter_map(|edit| (edit.apply)(&mut zoo).err()).max();
    refusal.map_or(Ok(zoo), Err)
}

pub async fn update(stage: &Stage, contents: &mut Contents, dice: &mut Dice) -> Verdict {
    let (all, zoo) = (contents.zoo(), &stage.zoo);
    let edits = some_edits(dice, &all);
    let update = edits.iter().fold(Zoo::update().dynamic(), |update, edit| (edit.add)(update));
    let (verb, id) = (dice.below(6), dice.below(10) as i64);
    let (mut filter, mut matches) = match verb {
        0..=2 => reads::most(contents, dice),
        _ => (Zoo::by_id(id).into(), all.iter().filter(|it| it.id == id).cloned().collect()),
    };
    for (needed, holds) in edits.iter().filter_map(|edit| edit.needs.clone()) {
        filter &= needed;
        matches.retain(|it| holds(it));
    }
    let outcomes = |matches: &[Zoo]| Vec::from_iter(matches.iter().map(|it| edited(it, &edits)));
    let shown = format!("verb {verb}: {update} where {filter}");
    let (result, mut outcomes) = match verb {
        0 | 1 => {
            let outcomes =
                outcomes(&matches).into_iter().filter(|it| *it != Err(Refusal::TooLittle));
            (zoo.update_many(filter, update).await.map(drop), outcomes.collect())
        }
        2 => {
            let (sort, compare) = reads::order(dice);
            matches.sort_by(compare);
            // It takes the first document that has enough.
            let outcomes = outcomes(&matches);
            let first =
                outcomes.iter().find(|it| **it != Err(Refusal::TooLittle)).or(outcomes.first());
            (
                zoo.find_one_and_update(filter, update).sort(sort).await.map(drop),
                Vec::from_iter(first.cloned()),
            )
        }
        3 => (zoo.update_one(filter, update).await.map(drop), outcomes(&matches)),
        4 => (zoo.bulk().update_one(filter, update).await.map(drop), outcomes(&matches)),
        _ if edits.iter().any(|edit| edit.field == "stored_lines" || edit.needs.is_some()) => {
            return Ok(());
        }
        _ => {
            let start = matches.pop().unwrap_or_else(|| Zoo::blank(id));
            let (key, update) =
                (Zoo::by_id(id), update.set_on_insert(Zoo::STORED_LINES, Vec::new()));
            let result = if dice.any() {
                zoo.upsert(key, update).await.map(drop)
            } else {
                zoo.bulk().upsert(key, update).await.map(drop)
            };
            (result, outcomes(&[start]))
        }
    };
    let is_refused = outcomes.iter().any(Result::is_err);
    match result {
        Ok(()) => agree((&shown, "is refused"), is_refused, false)?,
        Err(error) if is_refused && error.kind() == ErrorKind::PreconditionFailed => {
            outcomes.clear()
        }
        Err(error) if outcomes.is_empty() && error.kind() == ErrorKind::NotFound => {}
        // These two are refused before anything is sent, whatever is stored.
        Err(error)
            if ["needs a stored document", "is ambiguous"]
                .iter()
                .any(|it| error.to_string().contains(it)) =>
        {
            outcomes.clear()
        }
        Err(error) => return Err(format!("{shown}: {error}").into()),
    }
    check(stage, contents, shown, outcomes.into_iter().flatten().collect(), &edits).await
}

pub async fn whole_document(stage: &Stage, contents: &mut Contents, dice: &mut Dice) -> Verdict {
    let all = contents.zoo();
    let (edits, verb, place) = (some_edits(dice, &all), dice.below(4), dice.below(8));
    let Some(old) = all.get(place).or(all.first()) else { return Ok(()) };
    let Ok(mut expected) = edited(old, &edits) else { return Ok(()) };
    let mut new = Zoo { version: old.version, ..expected.clone() };
    let balances =
        |zoo: &Zoo| Vec::from_iter(zoo.clone().balances().into_iter().map(|it| it.copied()));
    let stored = balances(old);
    let changes_balance = stored
        .iter()
        .zip(balances(&new))
        .any(|(old, new)| old.zip(new).is_some_and(|(a, b)| a != b));
    if verb == 0 && new.comparable() == old.comparable() {
        expected.version = old.version;
    }
    let shown = format!(
        "verb {verb} on {}",
        edits.iter().fold(Zoo::update().dynamic(), |it, edit| (edit.add)(it))
    );
    let result = match verb {
        0 => stage.zoo.modify(Zoo::by_id(old.id), |it| *it = new.clone()).await.map(drop),
        1 => stage.zoo.save(&mut new).await,
        2 => stage.zoo.upsert_document(&new).await.map(drop),
        _ => stage.zoo.bulk().upsert_document(&new).await.map(drop),
    };
    if changes_balance && verb < 2 {
        agree(&shown, Err(ErrorKind::InvalidInput), result.map_err(|error| error.kind()))?;
        return check(stage, contents, shown, Vec::new(), &edits).await;
    }
    result.map_err(|error| format!("{shown}: {error}"))?;
    expected
        .balances()
        .into_iter()
        .zip(stored)
        .filter_map(|(new, old)| new.zip(old))
        .for_each(|(new, old)| *new = old);
    check(stage, contents, shown, vec![expected], &edits).await
}

/// Every document decodes, the changed ones to what Rust made, and what the struct does not know is
/// there.
async fn check(
    stage: &Stage,
    contents: &mut Contents,
    shown: String,
    changed: Vec<Zoo>,
    edits: &[Edit],
) -> Verdict {
    let mut expected = contents.zoo();
    expected.retain(|old| changed.iter().all(|new| new.id != old.id));
    expected.extend(changed);
    expected.sort_by_key(|it| it.id);
    let stored = stage.zoo.raw().find(doc! {}).sort(doc! { "_id": 1 }).await?;
    agree((&shown, "documents"), expected.len(), stored.len())?;
    for (expected, after) in expected.iter().zip(&stored) {
        let found: Zoo = decode(after).map_err(|error| format!("{shown}: {error}"))?;
        let [rust, database] = [expected, &found].map(|it| format!("{it:#?}"));
        if expected.comparable() != found.comparable() {
            let differing = rust.lines().zip(database.lines()).filter(|(a, b)| a != b);
            return Err(format!(
                "{shown}\n  Rust, database: {:?}",
                Vec::from_iter(differing.take(6))
            )
            .into());
        }
        agree(&shown, Vec::from_iter(expected.prices.keys()), found.prices.keys().collect())?;
        agree(&shown, expected.devices.as_slice(), found.devices.as_slice())?;
        let before =
            contents.zoo.iter().find(|it| decode::<Zoo>(it).is_ok_and(|it| it.id == found.id));
        // An `f32` that is written is stored as Rust would store it.
        if after.get("single") != before.and_then(|it| it.get("single")) {
            let single = after.get_f64("single").map(f64::abs).unwrap_or(0.0);
            agree(&shown, single.to_string(), f64::from(found.single.abs()).to_string())?;
        }
        let is_kept =
            |name: &str| edits.iter().all(|edit| edit.field != name || edit.keeps_unknown);
        for (stored_name, value) in before.into_iter().flatten() {
            let renamed = ALIASES.iter().find(|(_, old)| old == stored_name);
            let name = renamed.map_or(&**stored_name, |(name, _)| name);
            if !is_kept(name) {
                continue;
            }
            let left =
                after.get(stored_name).or(after.get(name)).map(unknown_parts).unwrap_or_default();
            let lost =
                Vec::from_iter(unknown_parts(value).into_iter().filter(|it| !left.contains(it)));
            agree((&shown, "loses from", name), Vec::new(), lost)?;
        }
        agree(
            (&shown, "top-level"),
            before.map(|it| it.get("from_a_newer_version")),
            before.map(|_| after.get("from_a_newer_version")),
        )?;
    }
    contents.zoo = stored;
    Ok(())
}

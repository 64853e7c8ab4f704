//! Gets, inserts and upserts by keys that have defaults, or are structs.

use atomdoc::{Key, bson::doc, prelude::*};

use crate::{Contents, Stage, Verdict, agree, dice::Dice, zoo::*};

type Matches = fn(&Keyed, &Keyed) -> bool;

/// A key of the wanted document, the same test in Rust, and what an upsert by it has to set.
fn key_of(kind: usize, wanted: &Keyed) -> (Key<Keyed>, Matches, Update<Keyed>) {
    let start = Keyed::update().inc(Keyed::VISITS, 1).dynamic();
    let named = |it: Update<Keyed>| {
        it.set_on_insert(Keyed::NAME, &wanted.name).set_on_insert(Keyed::VARIANT, wanted.variant)
    };
    let placed = |it: Update<Keyed>| it.set_on_insert(Keyed::ADDRESS, &wanted.address);
    let with_id = |it: Update<Keyed>| it.set_on_insert(Keyed::ID, &wanted.id);
    match (kind, &wanted.address) {
        (0, Some(address)) => (
            Keyed::by_address(address).dynamic(),
            |a, b| a.address == b.address,
            with_id(named(start)),
        ),
        (1, _) => (
            Keyed::by_name_and_variant(&wanted.name, wanted.variant).dynamic(),
            |a, b| (&a.name, a.variant) == (&b.name, b.variant),
            with_id(placed(start)),
        ),
        _ => (Keyed::by_id(&wanted.id).dynamic(), |a, b| a.id == b.id, named(placed(start))),
    }
}

pub async fn step(stage: &Stage, contents: &mut Contents, dice: &mut Dice) -> Verdict {
    let (mut all, kind) = (contents.keyed(), dice.below(3));
    let wanted = [(); 3].map(|()| dice.near(all.clone()));
    let position =
        |kind, wanted: &Keyed| all.iter().position(|it| key_of(kind, wanted).1(it, wanted));
    let mut expected = Vec::new();
    for found in wanted.iter().filter_map(|it| Some(all[position(kind, it)?].clone())) {
        expected.extend((!expected.contains(&found)).then_some(found));
    }
    let keys = wanted.each_ref().map(|it| key_of(kind, it).0);
    let many = stage.keyed.get_many(keys.clone());
    agree(&keys, expected, if dice.any() { many.await? } else { many.limit(9).await? })?;

    if (0..3).any(|kind| position(kind, &wanted[1]).is_some()) {
        let inserted = match dice.any() {
            true => stage.keyed.insert_one(&wanted[1]).await.map(drop),
            false => stage.keyed.insert_many([&wanted[1]]).await.map(drop),
        };
        agree(&wanted[1], Err(ErrorKind::DuplicateKey), inserted.map_err(|it| it.kind()))?;
    }

    let (key, _, update) = key_of(kind, &wanted[0]);
    match position(kind, &wanted[0]) {
        Some(at) => all[at].visits += 1,
        // Another of its keys may be taken.
        None if (0..3).any(|kind| position(kind, &wanted[0]).is_some()) => return Ok(()),
        None => all.push(Keyed { visits: 11, ..wanted[0].clone() }),
    }
    match dice.any() {
        true => _ = stage.keyed.upsert(key.clone(), update).await?,
        false => _ = stage.keyed.bulk().upsert(key.clone(), update).await?,
    }
    let mut found = stage.keyed.find(Filter::all()).await?;
    [&mut all, &mut found]
        .into_iter()
        .for_each(|it| it.sort_by_key(|it| (it.id.city.clone(), it.id.floor)));
    contents.keyed = stage.keyed.raw().find(doc! {}).await?;
    agree(key, all, found)
}

//! Random typed calls, with Rust itself as the referee: each answer must be what the same closure
//! gives on the decoded documents.
//!
//! `REFEREE_STEPS` sets the number of steps, and `REFEREE_SEED` the first seed. A failure is shrunk
//! to the fewest documents and fields that still show it.

#[macro_use]
mod dice;
#[macro_use]
mod edits;
#[macro_use]
mod filters;
mod enums;
mod keys;
mod kinds;
mod reads;
mod stored;
mod values;
mod writes;
mod zoo;

use std::{env, error::Error, fmt::Debug};

use atomdoc::{
    bson::{Document, doc},
    prelude::*,
};
use dice::Dice;
use kinds::Lined;
use zoo::{Indexed, Keyed, Zoo};

/// The first difference from Rust, or an error that Rust would not have had.
type Verdict = Result<(), Box<dyn Error + Send + Sync>>;

const STEPS_IN_ROUND: u64 = 25;

/// The repositories of a round.
struct Stage {
    zoo: Repository<Zoo>,
    keyed: Repository<Keyed>,
    kinds: Repository<Lined>,
}

/// What the collections hold.
#[derive(Clone)]
struct Contents {
    zoo: Vec<Document>,
    keyed: Vec<Document>,
    kinds: Vec<Document>,
}

fn agree<T: PartialEq + Debug>(what: impl Debug, rust: T, database: T) -> Verdict {
    if rust == database {
        return Ok(());
    }
    Err(format!("{what:?}\n  Rust:     {rust:?}\n  database: {database:?}").into())
}

#[atomdoc::test]
async fn the_database_does_what_the_rust_would_do(db: Database) -> Verdict {
    let setting = |name, default| env::var(name).map_or(Ok(default), |it| it.parse::<u64>());
    let (first, steps) = (setting("REFEREE_SEED", 0)?, setting("REFEREE_STEPS", 3_000)?);
    db.repository::<Indexed>().await?;
    let (keyed, kinds) = (db.repository::<Keyed>().await?, db.repository::<Lined>().await?);
    let stages = [
        Stage { zoo: db.repository::<Zoo>().await?, keyed: keyed.clone(), kinds: kinds.clone() },
        Stage { zoo: db.repository::<Zoo>().collection(Indexed::COLLECTION).await?, keyed, kinds },
    ];
    for seed in first..first + steps.div_ceil(STEPS_IN_ROUND) {
        let (stage, mut dice) = (&stages[seed as usize % 2], Dice::new(seed, 0));
        let mut contents = Contents::random(&mut dice);
        stage.fill(&contents).await?;
        for _ in 0..STEPS_IN_ROUND {
            let step = (dice.seed(), dice.below(3));
            let before = contents.clone();
            if let Err(fault) = stage.step(&mut contents, step).await {
                let report = shrink(stage, before, step, fault.to_string()).await?;
                panic!("REFEREE_SEED={seed}: {report}");
            }
        }
    }
    Ok(())
}

impl Stage {
    async fn fill(&self, contents: &Contents) -> atomdoc::Result<()> {
        for (raw, documents) in [
            (self.zoo.raw(), &contents.zoo),
            (self.keyed.raw(), &contents.keyed),
            (self.kinds.raw(), &contents.kinds),
        ] {
            raw.delete_many(doc! {}).await?;
            raw.insert_many(documents.iter().cloned()).await?;
        }
        Ok(())
    }

    /// Runs the step of a seed and a depth of filters, and keeps `contents` up to date.
    async fn step(&self, contents: &mut Contents, (seed, depth): (u64, usize)) -> Verdict {
        let dice = &mut Dice::new(seed, depth);
        match dice.below(21) {
            0..=5 => reads::filter(self, contents, dice).await?,
            6 | 7 => reads::sort(self, contents, dice).await?,
            8 => reads::group(self, contents, dice).await?,
            9 => reads::join(self, contents, dice).await?,
            10 => keys::step(self, contents, dice).await?,
            20 => kinds::step(self, contents, dice).await?,
            11..=17 => writes::update(self, contents, dice).await?,
            _ => writes::whole_document(self, contents, dice).await?,
        }
        Ok(())
    }
}

async fn shrink(
    stage: &Stage,
    mut contents: Contents,
    mut step: (u64, usize),
    mut fault: String,
) -> atomdoc::Result<String> {
    'smaller: loop {
        let shallower = (0..step.1).map(|depth| (contents.clone(), (step.0, depth)));
        for (smaller, simpler) in
            Vec::from_iter(shallower.chain(contents.smaller().map(|it| (it, step))))
        {
            stage.fill(&smaller).await?;
            if let Err(again) = stage.step(&mut smaller.clone(), simpler).await {
                (contents, step, fault) = (smaller, simpler, again.to_string());
                continue 'smaller;
            }
        }
        let documents = contents
            .zoo
            .iter()
            .chain(&contents.keyed)
            .chain(&contents.kinds)
            .map(|it| format!("\n  {it}"));
        return Ok(format!("{fault}\nstored:{}", String::from_iter(documents)));
    }
}

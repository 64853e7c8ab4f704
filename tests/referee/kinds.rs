//! A generic enum as the document, without an `_id` of its own: reads, updates, upserts and saves.

use atomdoc::{bson::doc, prelude::*};

use crate::{
    Contents, Stage, Verdict, agree,
    dice::Dice,
    filters::{self, Test, test},
    stored::UNKNOWN,
    zoo::*,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "kinds", unique(code))]
#[serde(tag = "kind")]
pub enum Kind<T> {
    Group {
        #[document(set_on_insert)]
        code: i64,
        #[serde(default)]
        #[document(version)]
        version: i32,
        #[serde(default = "ten")]
        #[document(index, set, inc)]
        size: i64,
        held: Option<T>,
    },
    Room {
        #[document(set_on_insert)]
        code: i64,
        #[serde(default)]
        #[document(version)]
        version: i32,
        #[serde(default = "ten")]
        #[document(set, inc)]
        size: i64,
    },
    Note {
        #[document(set_on_insert)]
        code: i64,
        #[serde(default)]
        #[document(version)]
        version: i32,
        #[serde(rename = "size", default)]
        text: String,
    },
}

pub type Lined = Kind<Line>;

random!(Lined, dice:
    Self::Group { code: 0, version: 0, size: dice.any(), held: dice.any() },
    Self::Room { code: 0, version: 0, size: dice.any() },
    Self::Note { code: 0, version: 0, text: dice.any() }
);

impl Lined {
    /// Its code and its version.
    pub fn common(&mut self) -> (&mut i64, &mut i32) {
        let (Self::Group { code, version, .. }
        | Self::Room { code, version, .. }
        | Self::Note { code, version, .. }) = self;
        (code, version)
    }

    fn code(&self) -> i64 {
        *self.clone().common().0
    }

    fn size(&self) -> Option<i64> {
        if let Self::Group { size, .. } | Self::Room { size, .. } = self {
            Some(*size)
        } else {
            None
        }
    }

    fn held(&self) -> Option<&Line> {
        if let Self::Group { held, .. } = self { held.as_ref() } else { None }
    }

    fn grown(mut self, by: i64) -> Option<Self> {
        let (Self::Group { size, version, .. } | Self::Room { size, version, .. }) = &mut self
        else {
            return None;
        };
        (*size, *version) = (*size + by, *version + 1);
        Some(self)
    }
}

fn filter(dice: &mut Dice, all: &[Lined]) -> Test<Lined> {
    let depth = dice.depth;
    filters::tree(dice, depth, &|dice| {
        pick!(dice:
            test(Filter::is(Lined::GROUP), |it| matches!(it, Kind::Group { .. })),
            test(Lined::TEXT.lt("b"), |it| matches!(it, Kind::Note { text, .. } if **text < *"b")),
            equal!(dice, all, Lined::SIZE, it: Lined => it.size()),
            range!(dice, dice.any::<i64>(), Lined::SIZE, it: Lined => it.size()),
            equal!(dice, all, Lined::HELD, it: Lined => Some(it.held().cloned())),
            equal!(dice, all, Lined::HELD.dot(Line::RANK), it: Lined => it.held().map(|it| it.rank)),
        )
    })
}

pub async fn step(stage: &Stage, contents: &mut Contents, dice: &mut Dice) -> Verdict {
    let (mut all, kinds) = (contents.kinds(), &stage.kinds);
    let (filter, holds) = filter(dice, &all);
    let mut matches = Vec::from_iter(all.iter().filter(|it| holds(it)).cloned());
    matches.sort_by_key(|it| (it.size(), it.code()));
    let find = || kinds.find(filter.clone()).sort(Lined::SIZE.asc().then(Lined::CODE.asc()));
    agree(&filter, &matches, &find().await?)?;
    let first = find().page(2, None).await?;
    let rest =
        if let Some(next) = first.next { find().page(99, next).await?.items } else { Vec::new() };
    agree((&filter, "pages"), &matches, &[first.items, rest].concat())?;

    let (code, by, mut new) = (dice.below(7) as i64, dice.any::<i64>(), dice.any::<Lined>());
    let (grow, old) =
        (Lined::update().inc(Lined::SIZE, by), all.iter().find(|it| it.code() == code).cloned());
    let version = old.clone().map_or(0, |mut it| *it.common().1);
    (*new.common().0, *new.common().1) = (code, version);
    let mut written = new.clone();
    *written.common().1 += 1;
    let verb = dice.below(5);
    let (result, changed): (_, Option<Vec<Lined>>) = match verb {
        0 => (
            kinds.update_many(filter.clone(), grow).await.map(drop),
            matches.into_iter().map(|it| it.grown(by)).collect(),
        ),
        1 | 2 => {
            let (key, update) = (Lined::by_code(code), grow.variant(Lined::ROOM));
            let result = if verb == 1 {
                kinds.upsert(key, update).await.map(drop)
            } else {
                kinds.bulk().upsert(key, update).await.map(drop)
            };
            let room = Some(old.unwrap_or(Kind::Room { code, version: 0, size: 10 }));
            (
                result,
                room.filter(|it| matches!(it, Kind::Room { .. }))
                    .and_then(|it| it.grown(by))
                    .map(|it| vec![it]),
            )
        }
        3 if old.is_some() => (kinds.save(&mut new).await, Some(vec![written])),
        _ => (kinds.upsert_document(&new).await.map(drop), Some(vec![written])),
    };
    let shown = format!("verb {verb} with {code}, {by}, {new:?} where {filter}");
    let expected = if changed.is_some() { Ok(()) } else { Err(ErrorKind::PreconditionFailed) };
    agree((&shown, &result), expected, result.as_ref().map(drop).map_err(|it| it.kind()))?;
    for new in changed.into_iter().flatten() {
        all.retain(|it| it.code() != new.code());
        all.push(new);
    }
    all.sort_by_key(Lined::code);
    let unknown =
        |it: &Contents| Vec::from_iter(it.kinds.iter().filter_map(|it| it.get(UNKNOWN).cloned()));
    let before = unknown(contents);
    contents.kinds = kinds.raw().find(doc! {}).sort(doc! { "code": 1 }).await?;
    agree((&shown, "unknown fields"), before, unknown(contents))?;
    agree(shown, all, contents.kinds())
}

//! Random documents, filters and updates over so few names and values that they often meet.

use atomdoc_core::backend::Index;
use bson::{Binary, Bson, DateTime, Document, RawDocumentBuf, Regex, Timestamp, bson, doc};

pub struct Generator(pub fastrand::Rng);

const OPERATORS: &str = "$and $or $nor $not $eq $ne $gt $lte $in $nin $all $size $type $mod $regex \
    $options $exists $elemMatch $bitsAllSet $expr $jsonSchema properties items enum required not \
    $set $unset $inc $mul $min $rename $push $each $slice $sort $position $pull $pullAll $pop \
    $addToSet $bit xor $currentDate $setOnInsert a b _id a.b a.0 a.$ a.$[] a.$[i] i a..b $ .";

pub fn raw(document: &Document) -> RawDocumentBuf {
    document.try_into().unwrap()
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    pub fn one_in(&mut self, odds: u32) -> bool {
        self.0.u32(..odds) == 0
    }

    pub fn word(&mut self, words: &'static str) -> &'static str {
        self.0.choice(words.split(' ').collect::<Vec<_>>()).unwrap()
    }

    pub fn several<T, C: FromIterator<T>>(
        &mut self,
        least: usize,
        mut one: impl FnMut(&mut Self) -> T,
    ) -> C {
        (0..self.0.usize(least..least + 3)).map(|_| one(self)).collect()
    }

    pub fn scalar(&mut self) -> Bson {
        let regex = |pattern: &str| Regex {
            pattern: pattern.try_into().unwrap(),
            options: "".try_into().unwrap(),
        };
        match self.0.u8(..20) {
            0..8 => self.0.i32(-1..3).into(),
            8..12 => self.word("a A ab b \u{e9} a\u{1} ").into(),
            12 => Bson::Null,
            13 => self
                .0
                .choice([-0.0, 1.0, 0.1, f64::NAN, f64::INFINITY, 2f64.powi(53), 2f64.powi(63)])
                .into(),
            14 => self.0.choice([1, (1 << 53) + 1, -(1 << 53) - 1, i64::MAX, i64::MIN]).into(),
            15 => {
                let words = "1.0 0.1 -0.1 NaN 1E+400 -1E-400 9007199254740993 9007199254740992.5";
                Bson::Decimal128(self.word(words).parse().unwrap())
            }
            16 => regex(self.word("^a ^ab? ^a\\w b$")).into(),
            17 => DateTime::from_millis(self.0.i64(-1..2)).into(),
            18 => Binary { subtype: 0.into(), bytes: vec![255; self.0.usize(..3)] }.into(),
            _ => {
                let stamp = Timestamp { time: 1, increment: 1 }.into();
                let symbol = Bson::Symbol("a".into());
                self.0.choice([Bson::MinKey, Bson::MaxKey, true.into(), stamp, symbol]).unwrap()
            }
        }
    }

    pub fn value(&mut self, depth: u8, arrays: bool) -> Bson {
        match self.0.u8(..4) {
            0 if depth > 0 => self.fields(depth - 1, arrays).into(),
            1 if depth > 0 && arrays => {
                Bson::Array(self.several(0, |it| it.value(depth - 1, true)))
            }
            _ => self.scalar(),
        }
    }

    pub fn fields(&mut self, depth: u8, arrays: bool) -> Document {
        self.several(1, |it| (it.word("a a b b c 0").into(), it.value(depth, arrays)))
    }

    fn path(&mut self) -> &'static str {
        self.word("a a a b b b c a.a a.b a.0")
    }

    pub fn directions(&mut self) -> Document {
        self.several(1, |it| (it.path().into(), bson!(if it.0.bool() { 1 } else { -1 })))
    }

    pub fn collation(&mut self) -> Option<RawDocumentBuf> {
        self.one_in(6).then(|| raw(&doc! { "locale": "en", "strength": self.0.i32(1..3) }))
    }

    pub fn index(&mut self, name: String) -> Index {
        let (key, collation) = (raw(&self.directions()), self.collation());
        let partial = self.one_in(4).then(|| raw(&doc! { self.path(): self.condition(0) }));
        let sparse = partial.is_none() && self.one_in(4);
        Index { name, key, collation, partial, sparse, ..Index::default() }
    }

    fn condition(&mut self, depth: u8) -> Bson {
        match self.0.u8(..12) {
            0..3 => self.value(1, true),
            3 => bson!({ "$in": Bson::Array(self.several(0, |it| it.value(1, true))) }),
            4 => bson!({ "$exists": !self.one_in(4) }),
            5 => bson!({ "$type": self.word("string number int array null") }),
            6 if depth > 0 => bson!({ "$elemMatch": self.condition(0) }),
            7 if depth > 0 => bson!({ "$elemMatch": self.filter(0) }),
            8 => {
                bson!({ self.word("$gt $gte"): self.scalar(), self.word("$lt $lte"): self.scalar() })
            }
            _ => bson!({ self.word("$gt $gte $lt $lte $eq $ne"): self.value(1, true) }),
        }
    }

    pub fn filter(&mut self, depth: u8) -> Document {
        let clause = |it: &mut Self| match depth > 0 && it.one_in(6) {
            true => (
                it.word("$or $or $and $nor").into(),
                Bson::Array(it.several(1, |it| it.filter(0).into())),
            ),
            false => (it.path().into(), it.condition(depth)),
        };
        (0..self.0.u8(1..3)).map(|_| clause(self)).collect()
    }

    pub fn update(&mut self, arrays: bool) -> Document {
        let operator =
            self.word(if arrays { "$set $unset $max $push" } else { "$set $unset $max" });
        doc! { operator: { self.path(): self.value(1, arrays) } }
    }

    /// Operators and paths in any arrangement.
    pub fn nonsense(&mut self, depth: u8) -> Document {
        let value = |it: &mut Self| match it.0.u8(..5) {
            0..3 if depth > 0 => it.nonsense(depth - 1).into(),
            3 if depth > 0 => Bson::Array(it.several(0, |it| it.nonsense(depth - 1).into())),
            _ => it.value(1, true),
        };
        (0..self.0.u8(1..3)).map(|_| (self.word(OPERATORS).into(), value(self))).collect()
    }

    /// Any update operator on any path, with any operand.
    pub fn careless_update(&mut self) -> Document {
        let operators =
            "$set $unset $inc $mul $min $rename $push $pull $pullAll $pop $addToSet $bit";
        let path = self.word("a b _id a.b a.0 a.7.a a.$ a.$[] a.$[].b a.$[i] a.00");
        let operand = if self.0.bool() { self.nonsense(1).into() } else { self.value(1, true) };
        doc! { self.word(operators): { path: operand } }
    }
}

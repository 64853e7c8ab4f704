//! Pipelines and expressions: their limits, their refusals, and that nothing makes them panic.

use atomdoc_core::{
    ErrorKind, Result,
    backend::{Change, Operation, Write, check_bson},
};
use bson::{Bson, DateTime, Document, RawDocumentBuf, bson, doc, rawdoc};

use crate::{
    generate::{Generator, raw},
    properties::{random_documents, seeds},
    support::{Db, code, index},
};

const LISTED: &str = "$add $subtract $multiply $divide $mod $abs $ceil $round $trunc $pow $sqrt $log \
    $bitAnd $cmp $and $or $cond $ifNull $size $arrayElemAt $slice $concatArrays $in $indexOfArray \
    $range $setUnion $setIntersection $setEquals $setIsSubset $sum $avg $max $stdDevPop $concat \
    $mergeObjects $objectToArray $arrayToObject $toLower $substrBytes $substrCP $indexOfBytes \
    $indexOfCP $split $toInt $toLong $toDouble $toDecimal $toString $toDate $isoWeekYear $literal";

/// Operators and stages, each with the names of its operands.
const NAMED_OPERATORS: &[&str] = &[
    "$let vars in",
    "$map input in",
    "$filter input cond limit",
    "$reduce input initialValue in",
    "$switch branches default",
    "$zip inputs defaults useLongestLength",
    "$sortArray input sortBy",
    "$maxN input n",
    "$trim input chars",
    "$replaceAll input find replacement",
    "$regexFindAll input regex",
    "$getField field input",
    "$setField field input value",
    "$convert input to onError",
    "$week date timezone",
    "$dateToString date format timezone",
    "$dateFromString dateString format",
    "$dateToParts date timezone",
    "$dateFromParts year month second timezone",
    "$dateAdd startDate unit amount timezone",
    "$dateDiff startDate endDate unit timezone",
    "$dateTrunc date unit binSize timezone",
];
const NAMED_STAGES: &[&str] = &[
    "$project a b.a",
    "$set a a.b c",
    "$match $expr",
    "$sort a b",
    "$replaceRoot newRoot",
    "$group _id a",
    "$bucket groupBy boundaries default",
    "$unwind path includeArrayIndex",
    "$lookup from as localField foreignField",
    "$lookup from as let pipeline",
    "$graphLookup from startWith connectFromField connectToField as",
    "$unionWith coll pipeline",
    "$facet a b",
    "$bucketAuto groupBy buckets granularity",
    "$setWindowFields sortBy output",
    "$sample size",
];

impl Generator {
    fn expression(&mut self, depth: u8) -> Bson {
        match self.0.u8(..10) {
            0..2 if depth > 0 => {
                let operands = self.several(1, |it| it.expression(depth - 1));
                bson!({ self.word(LISTED): Bson::Array(operands) })
            }
            2 if depth > 0 => self.named(NAMED_OPERATORS, depth - 1).into(),
            3..6 => self.word("$a $b $c $a.b $_id $$this $$ROOT $$NOW $$REMOVE $ $$").into(),
            _ => self.value(1, true),
        }
    }

    /// Most often an operand of the right kind, so that the operator gets as far as computing.
    fn operand(&mut self, name: &str, depth: u8) -> Bson {
        match name {
            _ if self.one_in(8) => self.expression(depth),
            "date" | "startDate" | "endDate" => {
                self.0.choice([i64::MIN, -1, 1 << 41, i64::MAX]).map(DateTime::from_millis).into()
            }
            "amount" | "binSize" | "year" | "month" | "second" | "n" | "size" => {
                self.0.choice([i64::MIN, -1, 1, 9999, 1 << 36, i64::MAX]).into()
            }
            "unit" => self.word("millisecond hour day week month year").into(),
            "timezone" => self.word("UTC -99:99 America/New_York").into(),
            "format" => self.word("%Y-%m-%d %G%V%u %Y%j%z %b%Z%L %").into(),
            "dateString" => self.word("2020-02-30 9999537 2020-01-01T1:00\u{e9} Jan+1").into(),
            "from" | "coll" => "things".into(),
            "path" | "groupBy" => self.word("$a $a.b").into(),
            "buckets" => self.0.i32(1..4).into(),
            "granularity" => self.word("R80 E6 POWERSOF2").into(),
            "sortBy" => bson!({ self.word("a _id"): 1 }),
            "output" => bson!({ "a": self.window_function(depth) }),
            "vars" | "let" => bson!({ "this": self.expression(depth) }),
            "pipeline" => bson!([self.stage(0)]),
            "as" | "field" | "includeArrayIndex" => self.word("a b.a").into(),
            _ if name.ends_with("Field") => self.word("a a.b a.0").into(),
            _ => self.expression(depth),
        }
    }

    fn window_function(&mut self, depth: u8) -> Document {
        let input = self.expression(depth);
        let bounds = bson!([self.0.choice([i32::MIN, -1, 1]), self.0.choice([1, 2, i32::MAX])]);
        let window = doc! { self.word("documents range"): bounds };
        match self.0.u8(..4) {
            0 => doc! { self.word("$locf $linearFill"): input },
            1 => doc! { self.word("$derivative $integral"): { "input": input }, "window": window },
            2 => doc! { "$covariancePop": [input, "$_id"], "window": window },
            _ => doc! { self.word("$sum $avg $stdDevSamp $min $last"): input, "window": window },
        }
    }

    fn named(&mut self, forms: &[&'static str], depth: u8) -> Document {
        let (name, operands) = self.0.choice(forms).unwrap().split_once(' ').unwrap();
        let operand =
            |name: &str| (!self.one_in(10)).then(|| (name.into(), self.operand(name, depth)));
        doc! { name: operands.split(' ').filter_map(operand).collect::<Document>() }
    }

    fn stage(&mut self, depth: u8) -> Document {
        match self.0.u8(..8) {
            0..3 => doc! { "$set": { "a": self.named(NAMED_OPERATORS, depth) } },
            3..5 => doc! { "$set": { "b": self.expression(depth + 1) } },
            5 => {
                let name = self.word("$skip $limit $unset $count $sortByCount $replaceWith $group");
                doc! { name: self.expression(depth) }
            }
            _ => self.named(NAMED_STAGES, depth),
        }
    }
}

impl Db {
    pub async fn aggregate(&self, stages: &[Document]) -> Result<Vec<RawDocumentBuf>> {
        let pipeline = stages.iter().map(raw).collect();
        let reply = self.run(Operation::Aggregate { pipeline, collation: None }).await?;
        reply.into_documents()?.into_vec().await
    }
}

async fn computed(expression: Bson) -> Result<Vec<RawDocumentBuf>> {
    let db = Db::with([rawdoc! { "_id": 1 }]).await;
    db.aggregate(&[doc! { "$project": { "_id": 0, "a": expression } }]).await
}

fn repeated(times: i32, start: Bson, step: Bson) -> Bson {
    bson!({ "$reduce": { "input": { "$range": [0, times] }, "initialValue": start, "in": step } })
}

/// A stage that reads the whole document turns off the engine's search for unread fields.
#[tokio::test]
async fn an_unwind_keeps_every_field_that_a_later_stage_reads() {
    let mut grouped = 0;
    for seed in seeds() {
        let mut random = Generator::new(seed);
        let db = random_documents(&mut random, 30, true).await;
        for _ in 0..10 {
            let unwind = doc! { "$unwind": random.word("$a $b $a.b") };
            let group = doc! {
                "_id": random.word("$c $a.a $b.c"),
                "computed": { "$push": { "v": random.expression(1) } },
                "best": { "$top": { "output": "$_id", "sortBy": { random.word("a.c b"): 1 } } },
            };
            // Few documents meet a random filter, so most meet its opposite.
            let filter = doc! { random.word("$and $nor $nor"): [random.filter(0)] };
            let rest = [doc! { "$match": filter }, doc! { "$group": group }];
            let whole = doc! { "$replaceWith": "$$ROOT" };
            let expected = db.aggregate(&[&[unwind.clone(), whole], &rest[..]].concat()).await;
            let actual = db.aggregate(&[&[unwind], &rest[..]].concat()).await;
            grouped += u64::from(expected.as_ref().is_ok_and(|groups| !groups.is_empty()));
            assert_eq!(actual.ok(), expected.ok(), "seed {seed}: {rest:?}");
        }
    }
    assert!(grouped > seeds().end * 2, "only {grouped} pipelines gave a group");
}

#[tokio::test]
async fn arbitrary_pipelines_give_well_formed_documents_or_an_error() {
    let mut answered = 0;
    for seed in seeds() {
        let mut random = Generator::new(seed);
        let db = random_documents(&mut random, 4, true).await;
        for _ in 0..150 {
            let stages: Vec<_> = (0..random.0.u8(1..3)).map(|_| random.stage(1)).collect();
            let change = Change::Pipeline(stages.iter().map(raw).collect());
            let query = rawdoc! {}.into();
            db.fork().write(Write::Update { query, change, upsert: true, many: true }).await.ok();
            for document in db.aggregate(&stages).await.unwrap_or_default() {
                assert!(check_bson(&document, 200).is_ok(), "seed {seed}: {stages:?}");
                answered += 1;
            }
        }
    }
    assert!(answered > seeds().end * 50, "too few pipelines got as far as running");
}

#[tokio::test]
async fn a_join_finds_the_same_with_and_without_an_index() {
    for seed in seeds() {
        let mut random = Generator::new(seed);
        let plain = random_documents(&mut random, 12, true).await;
        let (indexed, path) = (plain.fork(), random.word("a a.a a.b a.0"));
        // An index on a position is refused where an element has a field of that name.
        let created = indexed.create(index(raw(&doc! { path: 1 }))).await;
        assert!(matches!(code(created), None | Some(16746)));
        let lookup = [doc! {
            "$lookup": { "from": "things", "localField": "b", "foreignField": path, "as": "found" },
        }];
        let expected = plain.aggregate(&lookup).await.unwrap();
        assert_eq!(indexed.aggregate(&lookup).await.unwrap(), expected, "seed {seed}");

        // Inside `$or` the equality is not recognized, so every document is tested.
        let correlated = |operator: &str| {
            let test = doc! { operator: [{ "$eq": [format!("${path}"), "$$b"] }] };
            let pipeline = [doc! { "$match": { "$expr": test } }];
            [doc! { "$lookup": {
                "from": "things", "let": { "b": "$b" }, "pipeline": &pipeline[..], "as": "found",
            } }]
        };
        let expected = plain.aggregate(&correlated("$or")).await.unwrap();
        for db in [plain, indexed] {
            assert_eq!(db.aggregate(&correlated("$and")).await.unwrap(), expected, "seed {seed}");
        }
    }
}

#[tokio::test]
async fn a_value_that_keeps_growing_meets_a_limit() {
    let text = || repeated(20, bson!("a"), bson!({ "$concat": ["$$value", "$$value"] }));
    for (expression, expected) in [
        (bson!({ "$range": [0, i32::MAX] }), 146),
        (repeated(64, bson!("a"), bson!({ "$concat": ["$$value", "$$value"] })), 10334),
        (repeated(64, bson!([text()]), bson!({ "$concatArrays": ["$$value", "$$value"] })), 146),
        (repeated(5, bson!([text()]), bson!({ "$concatArrays": ["$$value", "$$value"] })), 10334),
        (repeated(64, text(), bson!({ "a": "$$value", "b": "$$value" })), 146),
        (vec![bson!({ "$range": [0, 2_000_000] }); 1000].into(), 146),
        (repeated(100_000, bson!(1), bson!(["$$value"])), 15),
    ] {
        let error = computed(expression).await.unwrap_err();
        assert_eq!((error.kind(), error.code()), (ErrorKind::Limit, Some(expected)));
    }
}

#[tokio::test]
async fn a_limit_stops_the_stages_before_it() {
    let mut stages =
        vec![doc! { "$set": { "a": { "$range": [0, 1000] } } }, doc! { "$unwind": "$a" }];
    stages = stages.iter().cycle().take(10).cloned().collect();
    stages.push(doc! { "$limit": 2 });
    let found = Db::with([rawdoc! { "_id": 1 }]).await.aggregate(&stages).await.unwrap();
    assert_eq!(found, [rawdoc! { "_id": 1, "a": 0 }, rawdoc! { "_id": 1, "a": 1 }]);
}

#[test]
fn the_deepest_expressions_and_longest_pipelines_fit_a_small_stack() {
    let nested =
        |times, wrap: fn(Bson) -> Bson| (0..times).fold(bson!("$_id"), |inner, _| wrap(inner));
    let deep = [
        nested(190, |inner| bson!({ "$abs": inner })),
        nested(190, |inner| bson!({ "$toString": inner })),
        nested(190, |inner| bson!([inner])),
        nested(95, |inner| bson!({ "$let": { "vars": { "a": "$_id" }, "in": inner } })),
        nested(95, |inner| bson!({ "$map": { "input": [1], "in": inner } })),
        nested(95, |inner| bson!({ "$dateFromParts": { "year": 1, "timezone": inner } })),
    ];
    let set = |value| Change::Pipeline(vec![raw(&doc! { "$set": { "a": { "$type": [value] } } })]);
    let changes = deep.map(set);
    let body = async {
        let db = Db::with([rawdoc! { "_id": null }]).await;
        for change in changes {
            let update =
                Write::Update { query: rawdoc! {}.into(), change, upsert: false, many: false };
            assert_eq!(db.write(update).await.unwrap().matched, 1);
        }
        let steps = vec![doc! { "$unwind": "$a" }; 199];
        let within = |inner: Vec<Document>, _| {
            [&steps[..], &[doc! { "$unionWith": { "coll": "things", "pipeline": inner } }]].concat()
        };
        assert_eq!(db.aggregate(&(0..20).fold(Vec::new(), within)).await.unwrap().len(), 21);
        assert_eq!(code(db.aggregate(&(0..21).fold(Vec::new(), within)).await), Some(232));
        let wrap = doc! { "$replaceWith": { "a": { "a": "$$ROOT" } } };
        assert_eq!(code(db.aggregate(&vec![wrap.clone(); 200]).await), Some(15));
        assert_eq!(code(db.aggregate(&vec![wrap; 201]).await), Some(7749501));
    };
    let run = || tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(body);
    std::thread::Builder::new().stack_size(2 << 20).spawn(run).unwrap().join().unwrap();
}

#[tokio::test]
async fn what_is_missing_is_refused_by_name_on_an_empty_collection() {
    for (stage, name) in [
        (doc! { "$indexStats": {} }, "$indexStats"),
        (doc! { "$facet": { "a": [{ "$set": { "a": { "$function": {} } } }] } }, "$function"),
        (doc! { "$group": { "_id": 1, "a": { "$accumulator": {} } } }, "$accumulator"),
        (
            doc! { "$lookup": { "from": "a", "as": "a", "pipeline": [{ "$search": {} }] } },
            "$search",
        ),
        (doc! { "$set": { "a": "$$USER_ROLES" } }, "$$USER_ROLES"),
    ] {
        assert_eq!(Db::new().aggregate(&[stage]).await.unwrap_err().operator(), Some(name));
    }
}

#[tokio::test]
async fn a_refusal_is_not_a_failure_to_convert() {
    let converted = bson!({ "$convert": { "input": "4 July 2020", "to": "date", "onError": 0 } });
    assert_eq!(computed(converted).await.unwrap_err().kind(), ErrorKind::Unsupported);
}

#[tokio::test]
async fn a_group_field_without_a_name_is_refused() {
    let stage = doc! { "$group": { "_id": 1, "": { "$sum": 1 } } };
    assert_eq!(code(Db::new().aggregate(&[stage]).await), Some(40352));
}

#[tokio::test]
async fn now_is_the_time_of_the_environment() {
    let db = Db::with([rawdoc! { "_id": 1 }]).await;
    db.clock.advance(5);
    let found = db.aggregate(&[doc! { "$set": { "a": "$$NOW" } }]).await.unwrap();
    assert_eq!(found, [rawdoc! { "_id": 1, "a": DateTime::from_millis(5000) }]);
}

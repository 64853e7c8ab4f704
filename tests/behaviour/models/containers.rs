//! The containers beyond `Vec` and `BTreeMap`, and the keys of maps.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    sync::Arc,
    time::{Duration, SystemTime},
};

use atomdoc::{Result, bson::doc, prelude::*};
use indexmap::{IndexMap, IndexSet};
use uuid::Uuid;

use crate::support::stored;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, Embedded)]
struct Size {
    width: i32,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "boards")]
struct Board {
    #[serde(rename = "_id")]
    id: i32,
    #[document(set, inc)]
    columns: IndexMap<String, i64>,
    labels: IndexSet<String>,
    queue: VecDeque<i32>,
    size: Box<Size>,
    shared: Option<Arc<Size>>,
    title: Arc<str>,
    rows: Arc<Vec<i32>>,
    #[document(version)]
    version: i32,
}

#[atomdoc::test]
async fn pointers_and_queues_have_the_operators_of_what_they_hold(db: Database) -> Result<()> {
    let boards = db.repository::<Board>().await?;
    boards
        .insert_one(&Board {
            queue: [1, 2].into(),
            shared: Some(Arc::default()),
            ..Board::default()
        })
        .await?;
    let update = Board::update()
        .pop_first(Board::QUEUE)
        .set(Board::SIZE.dot(Size::WIDTH), 3)
        .set(Board::SHARED.dot(Size::WIDTH), 4)
        .set(Board::TITLE, "plans")
        .push(Board::ROWS, 5);
    boards.update_one(Board::by_id(0), update).await?;
    let filter = Board::QUEUE.at(0).eq(2)
        & Board::SIZE.dot(Size::WIDTH).eq(3)
        & Board::SHARED.dot(Size::WIDTH).gt(3)
        & Board::TITLE.starts_with("plan")
        & Board::TITLE.lt("q")
        & Board::ROWS.contains(5);
    assert_eq!(boards.count(filter).await?, 1);
    Ok(())
}

#[atomdoc::test]
async fn index_maps_and_sets_keep_their_order(db: Database) -> Result<()> {
    let boards = db.repository::<Board>().await?;
    boards.insert_one(&Board::default()).await?;
    let order = async || {
        let board = boards.get(Board::by_id(0)).required().await?;
        Ok::<_, atomdoc::Error>([
            String::from_iter(board.columns.into_keys()),
            String::from_iter(board.labels),
        ])
    };
    let update = Board::update()
        .inc(Board::COLUMNS.key("z"), 1)
        .set(Board::COLUMNS.key("a"), 2)
        .push_each(Board::LABELS, ["y", "b", "y"]);
    boards.update_one(Board::by_id(0), update).await?;
    assert_eq!(order().await?, ["za", "yb"]);

    let sort = |it: &mut Board| (it.columns.sort_keys(), it.labels.sort()).0;
    let sorted = boards.modify(Board::by_id(0), sort).await?;
    assert_eq!(order().await?, ["az", "by"]);
    boards
        .modify(Board::by_id(0), |it| it.columns.extend([("y".into(), 0), ("b".into(), 0)]))
        .await?;
    boards.modify(Board::by_id(0), |it| _ = it.columns.shift_insert(1, "m".into(), 0)).await?;
    assert_eq!(order().await?, ["amzyb", "by"]);

    let reversed = IndexSet::from_iter(sorted.labels.into_iter().rev());
    assert_eq!(boards.count(Board::LABELS.eq(reversed) & Board::LABELS.contains("b")).await?, 1);
    Ok(())
}

#[atomdoc::test]
async fn a_key_can_be_an_enum_a_newtype_or_an_id(db: Database) -> Result<()> {
    #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
    #[serde(rename_all = "lowercase")]
    enum Mood {
        Glad,
    }
    #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
    struct Name<T>(T);

    #[derive(Debug, Default, PartialEq, Serialize, Deserialize, Document)]
    #[document(collection = "tallies")]
    struct Tally {
        #[serde(rename = "_id", with = "atomdoc::uuid")]
        id: Uuid,
        #[document(inc)]
        moods: HashMap<Mood, i64>,
        #[document(inc)]
        names: BTreeMap<Name<String>, i64>,
        #[document(inc)]
        years: BTreeMap<Name<i32>, i64>,
        #[document(inc)]
        users: BTreeMap<ObjectId, i64>,
        #[document(inc)]
        devices: BTreeMap<Name<Uuid>, i64>,
    }
    let (tallies, user) = (db.repository::<Tally>().await?, ObjectId::new());
    let expected = Tally {
        id: Uuid::nil(),
        moods: [(Mood::Glad, 1)].into(),
        names: [(Name("ada".into()), 1)].into(),
        years: [(Name(-2027), 1)].into(),
        users: [(user, 1)].into(),
        devices: [(Name(Uuid::max()), 1)].into(),
    };
    let update = Tally::update()
        .inc(Tally::MOODS.key(Mood::Glad), 1)
        .inc(Tally::NAMES.key(Name("ada".to_owned())), 1)
        .inc(Tally::YEARS.key(Name(-2027)), 1)
        .inc(Tally::USERS.key(user), 1)
        .inc(Tally::DEVICES.key(Name(Uuid::max())), 1);
    assert_eq!(tallies.find_one_and_upsert(Tally::by_id(Uuid::nil()), update).await?, expected);
    tallies.insert_one(&Tally { id: Uuid::max(), ..expected }).await?;
    assert_eq!(
        tallies
            .count(
                Tally::YEARS.eq(BTreeMap::from([(Name(-2027), 1)])) & Tally::USERS.key(user).eq(1)
            )
            .await?,
        2
    );
    assert_eq!(
        stored(&tallies).await?[1].get_document("devices").ok(),
        Some(&doc! { Uuid::max().to_string(): 1_i64 })
    );
    Ok(())
}

#[atomdoc::test]
async fn dates_work_in_options_lists_and_maps(db: Database) -> Result<()> {
    #[derive(Debug, Default, PartialEq, Serialize, Deserialize, Document)]
    #[document(collection = "plans")]
    struct Plan {
        #[serde(rename = "_id")]
        id: i32,
        #[serde(with = "atomdoc::date")]
        runs: BTreeSet<SystemTime>,
        #[serde(with = "atomdoc::date")]
        seen: HashMap<String, Vec<Option<SystemTime>>>,
    }
    let (plans, at) = (db.repository::<Plan>().await?, |second| {
        SystemTime::UNIX_EPOCH + Duration::from_secs(second)
    });
    plans.insert_one(&Plan { runs: [at(1), at(2)].into(), ..Plan::default() }).await?;
    let update = Plan::update()
        .pull(Plan::RUNS, at(1))
        .push_each(Plan::SEEN.key("ada"), [None, Some(at(3))]);
    let plan = plans.find_one_and_update(Plan::RUNS.any().gt(at(1)), update).required().await?;
    assert_eq!(
        plans.count(Plan::RUNS.contains(at(2)) & Plan::SEEN.key("ada").any().gte(at(3))).await?,
        1
    );
    let (stored, date) =
        (&stored(&plans).await?[0], |second: i64| DateTime::from_millis(1000 * second));
    assert_eq!(*stored, doc! { "_id": 0, "runs": [date(2)], "seen": { "ada": [null, date(3)] } });
    let json = serde_json::to_string(&plan).expect("it has a JSON form");
    assert_eq!(
        json,
        r#"{"_id":0,"runs":["1970-01-01T00:00:02Z"],"seen":{"ada":[null,"1970-01-01T00:00:03Z"]}}"#
    );
    assert_eq!(serde_json::from_str::<Plan>(&json).ok(), Some(plan));
    Ok(())
}

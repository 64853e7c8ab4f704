//! Documents that tie in a sort come in one order, on every page and on both backends.

use atomdoc::{Result, Sort, action::Aggregate, prelude::*};
use serde::de::DeserializeOwned;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(
    collection = "jobs",
    index(queue, priority),
    index(-shift, due),
    index(cost, name),
    index(cost),
    index(size, -id),
    index(tags, due),
    index(weight, tags),
    index(age, partial = Job::OPEN.eq(true)),
    index(name, collation = Collation::new("en").ignore_case())
)]
struct Job {
    #[serde(rename = "_id")]
    id: i32,
    queue: i32,
    priority: i32,
    #[serde(default)]
    shift: i32,
    due: Option<i32>,
    cost: i32,
    name: String,
    size: i32,
    tags: Vec<i32>,
    weight: i32,
    age: i32,
    open: bool,
    #[document(index)]
    rank: i32,
    plain: i32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
struct Row {
    rank: i32,
    key: i32,
}

const COUNT: i32 = 60;

/// The ids are not in the order of insertion, and each other field has few values.
async fn jobs(db: &Database) -> Result<Repository<Job>> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut few = || random.i32(0..4);
    let all = Vec::from_iter((0..COUNT).map(|at| Job {
        id: at * 7 % COUNT,
        queue: few(),
        priority: few(),
        shift: few(),
        due: Some(few()).filter(|due| *due > 0),
        cost: few(),
        name: ["a", "A", "b", "B"][few() as usize].to_owned(),
        size: few(),
        tags: (0..few()).map(|_| few()).collect(),
        weight: few(),
        age: few(),
        open: few() > 0,
        rank: few(),
        plain: few(),
    }));
    let jobs = db.repository::<Job>().await?;
    jobs.insert_many(all).await?;
    Ok(jobs)
}

fn ids(jobs: Vec<Job>) -> Vec<i32> {
    jobs.into_iter().map(|job| job.id).collect()
}

fn ignoring_case() -> Filter<Job> {
    Filter::all().collate(Collation::new("en").ignore_case())
}

fn filters() -> Vec<Filter<Job>> {
    vec![
        Filter::all(),
        ignoring_case(),
        Job::PLAIN.gt(0),
        Job::OPEN.eq(true),
        Job::ID.gt(20),
        Job::ID.is_in(0..30),
        Job::QUEUE.eq(1),
        Job::QUEUE.gt(0),
        Job::QUEUE.is_in([0, 1, 3]),
        Job::QUEUE.is_in(0..4) & Job::PLAIN.gt(0),
        Job::QUEUE.is_in(0..4) & Job::PRIORITY.gt(0),
        Job::QUEUE.is_in(0..4) & Job::PRIORITY.ne(1),
        Job::QUEUE.is_in(0..4) & Job::PRIORITY.is_in(0..3),
        Job::QUEUE.is_in(0..300),
        Job::QUEUE.eq(1) & Job::RANK.gt(0),
        Job::QUEUE.eq(1) | Job::RANK.eq(1),
        Job::QUEUE.gt(1) | (Job::QUEUE.eq(1) & Job::PRIORITY.gt(0)),
        Job::SHIFT.eq(0),
        Job::SHIFT.eq(1),
        Job::SHIFT.is_in(1..4),
        Job::SHIFT.lt(3),
        Job::DUE.is_some(),
        Job::RANK.eq(1),
        Job::RANK.ne(1),
        Job::RANK.is_in([0, 2]),
        Job::RANK.eq(0) | Job::RANK.gt(1),
        Job::RANK.eq(0) | Job::PLAIN.gt(1),
        Job::RANK.expr().eq(1),
        Job::COST.gt(0),
        Job::TAGS.contains(1),
        Job::TAGS.contains_any([1, 2]),
    ]
}

fn sorts() -> Vec<Sort<Job>> {
    let fields = [Job::PLAIN.asc(), Job::PLAIN.desc(), Job::RANK.asc(), Job::RANK.desc()];
    let more = [
        Job::PRIORITY.asc(),
        Job::PRIORITY.desc(),
        Job::QUEUE.desc(),
        Job::QUEUE.desc().then(Job::PRIORITY.desc()),
        Job::QUEUE.asc().then(Job::PRIORITY.desc()),
        Job::SHIFT.asc(),
        Job::DUE.asc(),
        Job::DUE.desc(),
        Job::COST.desc(),
        Job::NAME.desc(),
        Job::SIZE.asc(),
        Job::WEIGHT.asc(),
        Job::WEIGHT.desc(),
        Job::AGE.desc(),
    ];
    fields.into_iter().chain(more).collect()
}

#[atomdoc::test]
async fn ties_agree_with_memory(db: Database) -> Result<()> {
    let (jobs, twin) = (jobs(&db).await?, jobs(&atomdoc::connect("memory://").await?).await?);
    let mut differing = Vec::new();
    for filter in filters() {
        for sort in sorts() {
            let expected = ids(twin.find(filter.clone()).sort(sort.clone()).await?);
            let find = || jobs.find(filter.clone()).sort(sort.clone());
            let mut paged = Vec::new();
            for skip in (0..expected.len() as u64).step_by(13) {
                paged.extend(find().skip(skip).limit(13).await?);
            }
            let aggregated = jobs.aggregate(filter.clone()).sort(sort.clone()).await?;
            let same = [find().await?, paged, aggregated].map(|found| ids(found) == expected);
            let first = jobs.find_one(filter.clone()).sort(sort.clone()).await?;
            if same != [true; 3] || first.map(|job| job.id) != expected.first().copied() {
                differing.push(format!("{filter} by {sort}: {same:?}"));
            }
        }
    }
    assert!(differing.is_empty(), "{}", differing.join("\n"));
    Ok(())
}

#[atomdoc::test]
async fn without_an_index_the_id_breaks_ties_in_the_last_direction(db: Database) -> Result<()> {
    let jobs = jobs(&db).await?;
    let mut expected = jobs.find(Filter::all()).await?;
    expected.sort_by_key(|job| (job.plain, job.id));
    assert_eq!(jobs.find(Filter::all()).sort(Job::PLAIN.asc()).await?, expected);
    expected.reverse();
    assert_eq!(jobs.find(Filter::all()).sort(Job::PLAIN.desc()).await?, expected);
    for job in &expected[..5] {
        let taken = jobs.find_one_and_delete(Filter::all()).sort(Job::PLAIN.desc()).await?;
        assert_eq!(taken.as_ref(), Some(job));
    }
    Ok(())
}

#[atomdoc::test]
async fn breaking_ties_costs_no_sort_its_index(db: Database) -> Result<()> {
    let jobs = jobs(&db).await?;
    for (filter, sort, index) in [
        (Filter::all(), Job::RANK.desc(), "rank_1"),
        (Job::PLAIN.gt(0), Job::RANK.asc(), "rank_1"),
        (Filter::all(), Job::QUEUE.desc(), "queue_1_priority_1"),
        (Filter::all(), Job::COST.asc(), "cost_1_name_1"),
        (Filter::all(), Job::SIZE.asc(), "size_1__id_-1"),
        (Filter::all(), Job::WEIGHT.asc(), "weight_1_tags_1"),
        (Job::OPEN.eq(true), Job::AGE.asc(), "age_1"),
        (ignoring_case(), Job::NAME.asc(), "name_1"),
    ] {
        let plan = jobs.find(filter.clone()).sort(sort.clone()).limit(3).explain().await?;
        assert_eq!(plan.indexes, [index]);
        assert_eq!(jobs.aggregate(filter).sort(sort).explain().await?.indexes, [index]);
    }
    // These filters would use the index anyway, so it is the sort that must be as it was given.
    for (filter, sort) in [
        (Job::QUEUE.eq(1), Job::PRIORITY.desc()),
        (Job::QUEUE.is_in(0..4), Job::PRIORITY.desc()),
        (Job::SHIFT.eq(0), Job::DUE.asc()),
        (Job::TAGS.contains(1), Job::DUE.asc()),
        (Job::RANK.eq(0) | Job::RANK.gt(1), Job::RANK.desc()),
    ] {
        let stages = jobs.aggregate(filter).sort(sort).to_string();
        assert!(!stages.contains("_id"), "{stages}");
    }
    Ok(())
}

#[atomdoc::test]
async fn an_index_that_is_stored_but_not_declared_serves_too(db: Database) -> Result<()> {
    #[derive(Debug, Serialize, Deserialize, Document)]
    #[document(collection = "jobs")]
    struct Bare {
        #[serde(rename = "_id")]
        id: i32,
        rank: i32,
    }

    jobs(&db).await?;
    let bare = db.repository::<Bare>().await?;
    assert_eq!(
        bare.find(Filter::all()).sort(Bare::RANK.asc()).explain().await?.indexes,
        ["rank_1"]
    );
    Ok(())
}

/// The rows, once it is checked that pages of them add up to the same.
async fn paged<T>(rows: Aggregate<T>) -> Result<Vec<T>>
where
    T: DeserializeOwned + PartialEq + std::fmt::Debug + Send + 'static,
{
    let (all, mut paged) = (rows.clone().await?, Vec::new());
    for skip in (0..all.len() as u64).step_by(7) {
        paged.extend(rows.clone().skip(skip).limit(7).await?);
    }
    assert_eq!(paged, all);
    Ok(all)
}

#[atomdoc::test]
async fn ties_come_in_one_order_after_any_stage(db: Database) -> Result<()> {
    let jobs = jobs(&db).await?;
    let all = || jobs.aggregate(Filter::all());

    let limited = paged(all().sort(Job::ID.desc()).limit(50).sort(Job::RANK.asc())).await?;
    assert!(limited.is_sorted_by_key(|job| (job.rank, job.id)));

    let group = Group::new().max(Row::RANK, Job::RANK).by(Row::KEY, Job::ID);
    let groups = paged(all().group(group).sort(Row::RANK.asc())).await?;
    assert!(groups.is_sorted_by_key(|row| (row.rank, row.key)));

    let project = Project::new().set(Row::RANK, Job::RANK).set(Row::KEY, Job::ID);
    let projected = paged(all().project(project).sort(Row::RANK.desc())).await?;
    assert!(projected.is_sorted_by_key(|row| (-row.rank, -row.key)));

    let unwound = paged(all().unwind(Job::TAGS).sort(left(Job::RANK).asc())).await?;
    assert!(unwound.is_sorted_by_key(|row| (row.left.rank, row.left.id, row.right)));

    let joined = jobs.aggregate(Job::ID.lt(4)).join(&jobs, (Job::QUEUE, Job::QUEUE));
    let joined = paged(joined.sort(right(Job::RANK).asc())).await?;
    assert!(joined.is_sorted_by_key(|row| (row.right.rank, row.left.id, row.right.id)));
    Ok(())
}

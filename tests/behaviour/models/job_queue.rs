//! A job queue that is generic over its payload, in the typed API alone.

use atomdoc::{Result, prelude::*};
use uuid::Uuid;

use crate::support::{fails, in_parallel};

trait Payload: Embedded + Sync {
    const QUEUE: &'static str;
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Embedded)]
#[serde(tag = "status", rename_all = "lowercase")]
enum State {
    Waiting { due: i64 },
    Running { due: i64, worker: String },
    Done,
    Failed { error: String },
}

#[derive(Debug, Serialize, Deserialize, Document)]
#[document(collection = P::QUEUE, index(Self::STATE.dot(State::DUE)))]
struct Job<P: Payload> {
    #[serde(rename = "_id", with = "atomdoc::uuid")]
    #[document(generate = Uuid::now_v7)]
    id: Uuid,
    #[document(set_on_insert)]
    #[serde(bound = "")]
    payload: P,
    state: State,
    #[document(inc)]
    tries: u32,
}

struct Queue<P: Payload>(Repository<Job<P>>);

impl<P: Payload> Queue<P> {
    const LEASE: i64 = 30;

    async fn open(db: &Database) -> Result<Self> {
        db.repository::<Job<P>>().await.map(Self)
    }

    async fn add(&self, payload: P, due: i64) -> Result<Job<P>> {
        self.0.create(NewJob { payload, state: State::Waiting { due }, tries: 0 }).await
    }

    /// A running job is due again when its lease ends.
    async fn claim(&self, worker: &str, now: i64) -> Result<Option<Job<P>>> {
        let due = Job::STATE.dot(State::DUE);
        let running = State::Running { due: now + Self::LEASE, worker: worker.into() };
        let claim = Job::<P>::update().set(Job::<P>::STATE, running).inc(Job::<P>::TRIES, 1);
        self.0.find_one_and_update(due.lte(now), claim).sort(due.asc()).await
    }

    async fn finish(&self, job: &Job<P>, worker: &str, outcome: State) -> Result<()> {
        let is_mine = Job::STATE.dot(State::WORKER).eq(worker);
        let finish = Job::<P>::update().set(Job::<P>::STATE, outcome);
        self.0.update_one(Job::by_id(job.id), finish).only_if(is_mine).await.map(drop)
    }

    async fn counts(&self) -> Result<Vec<(String, u32)>> {
        #[derive(Deserialize, Embedded)]
        struct Row {
            status: String,
            count: u32,
        }
        let group =
            Group::new().by(Row::STATUS, Job::<P>::STATE.dot(State::STATUS)).count(Row::COUNT);
        let rows = self.0.aggregate(Filter::all()).group(group).sort(Row::STATUS.asc()).await?;
        Ok(rows.into_iter().map(|row| (row.status, row.count)).collect())
    }
}

#[derive(Debug, Serialize, Deserialize, Embedded)]
struct Email {
    to: String,
}

impl Payload for Email {
    const QUEUE: &'static str = "emails";
}

#[derive(Debug, Serialize, Deserialize, Embedded)]
enum Resize {
    Thumbnail,
    Exact(u32, u32),
}

impl Payload for Resize {
    const QUEUE: &'static str = "resizes";
}

#[atomdoc::test]
async fn each_job_has_one_worker_until_its_lease_ends(db: Database) -> Result<()> {
    let emails = std::sync::Arc::new(Queue::<Email>::open(&db).await?);
    for (to, due) in [("ada", 2), ("bob", 1), ("eve", 99)] {
        emails.add(Email { to: to.into() }, due).await?;
    }
    let claims = in_parallel(6, |_| {
        let emails = emails.clone();
        async move { emails.claim("first", 5).await }
    });
    assert_eq!(claims.await.into_iter().flatten().flatten().count(), 2);

    let bobs = emails.0.find_one(Job::<Email>::PAYLOAD.dot(Email::TO).eq("bob")).required().await?;
    emails.finish(&bobs, "first", State::Done).await?;
    let again = emails.claim("second", 40).await?.expect("the lease has ended");
    assert_eq!((&*again.payload.to, again.tries), ("ada", 2));
    fails(emails.finish(&again, "first", State::Done).await, ErrorKind::PreconditionFailed);
    emails.finish(&again, "second", State::Failed { error: "bounced".into() }).await?;
    assert_eq!(emails.counts().await?, ["done", "failed", "waiting"].map(|it| (it.to_owned(), 1)));

    let due = Job::<Email>::STATE.dot(State::DUE);
    assert_eq!(emails.0.find(due.lte(9)).sort(due.asc()).explain().await?.indexes, ["state.due_1"]);
    Ok(())
}

#[atomdoc::test]
async fn each_payload_has_its_own_queue(db: Database) -> Result<()> {
    let resizes = Queue::<Resize>::open(&db).await?;
    resizes.add(Resize::Thumbnail, 2).await?;
    resizes.add(Resize::Exact(4, 3), 1).await?;
    assert!(Queue::<Email>::open(&db).await?.claim("worker", 9).await?.is_none());
    assert_eq!(resizes.0.count(Job::<Resize>::PAYLOAD.dot(Resize::EXACT).eq((4, 3))).await?, 1);
    assert!(matches!(
        resizes.claim("worker", 9).await?,
        Some(Job { payload: Resize::Exact(4, 3), .. })
    ));
    Ok(())
}

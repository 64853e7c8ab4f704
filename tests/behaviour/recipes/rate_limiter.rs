use atomdoc::{Result, prelude::*};

const PER_MINUTE: i64 = 5;

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "usage", unique(client, minute))]
struct Usage {
    client: String,
    #[document(ttl = "10m")]
    minute: DateTime,
    #[document(inc)]
    requests: i64,
}

/// Counts a request, and says whether it is within the client's limit.
async fn allow(usage: &Repository<Usage>, client: &str, now: DateTime) -> Result<bool> {
    let minute = DateTime::from_millis(now.timestamp_millis() / 60_000 * 60_000);
    let key = Usage::by_client_and_minute(client, minute);
    let counted = usage.find_one_and_upsert(key, Usage::update().inc(Usage::REQUESTS, 1)).await?;
    Ok(counted.requests <= PER_MINUTE)
}

async fn run(db: Database) -> Result<()> {
    let (usage, now) = (db.repository::<Usage>().await?, db.now());
    for request in 1..=7 {
        assert_eq!(allow(&usage, "ada", now).await?, request <= 5);
    }
    Ok(())
}

mod tests {
    use futures_util::future::try_join_all;

    use super::*;
    use crate::recipes::network::retry;

    the_program_runs!();

    async fn allowed(usage: &Repository<Usage>, client: &str, now: DateTime) -> Result<usize> {
        let requests = (0..12).map(|_| retry(async || allow(usage, client, now).await));
        Ok(try_join_all(requests).await?.into_iter().filter(|allowed| *allowed).count())
    }

    #[atomdoc::test]
    async fn each_client_gets_its_limit_each_minute(db: Database) -> Result<()> {
        let usage = db.repository::<Usage>().await?;
        let minute = db.now().timestamp_millis() / 60_000 * 60_000;
        let at = |millis| DateTime::from_millis(minute + millis);
        assert_eq!(allowed(&usage, "ada", at(0)).await?, 5);
        assert_eq!(allowed(&usage, "ada", at(59_999)).await?, 0);
        assert_eq!(allowed(&usage, "bo", at(59_999)).await?, 5);
        assert_eq!(allowed(&usage, "ada", at(60_000)).await?, 5);
        Ok(())
    }

    on_a_bad_network!(the_limit_is_never_passed);
    async fn the_limit_is_never_passed(db: Database) -> Result<()> {
        let usage = db.repository::<Usage>().await?;
        assert!(allowed(&usage, "ada", db.now()).await? <= 5);
        let [counted] = &usage.find(Filter::all()).await?[..] else { panic!("not one count") };
        assert!(counted.requests >= 12);
        Ok(())
    }
}

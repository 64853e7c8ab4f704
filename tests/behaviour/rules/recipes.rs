//! The hooks of docs/hooks.md, on both backends.

use atomdoc::{Change, Error, Result, prelude::*};

use crate::support::fails;

#[derive(Clone, Serialize, Deserialize, Document)]
#[document(collection = "teams", on_change = on_team)]
struct Team {
    #[serde(rename = "_id")]
    id: i32,
    balance: i64,
    #[document(deleted_at)]
    deleted_at: Option<DateTime>,
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "players")]
struct Player {
    #[serde(rename = "_id")]
    id: i32,
    team: i32,
    #[document(deleted_at)]
    deleted_at: Option<DateTime>,
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "outbox")]
struct Mail {
    subject: String,
}

struct Actor(&'static str);

async fn on_team(db: &Database, change: &Change<Team>) -> Result<()> {
    let players = db.repository::<Player>().await?;
    match change {
        Change::Inserted(_) => {
            let subject = format!("Welcome, {}", db.context().map_or("nobody", |Actor(name)| name));
            db.repository::<Mail>().await?.insert_one(&Mail { subject }).await.map(drop)
        }
        Change::Deleted(team) if team.balance < 0 => {
            Err(Error::new(ErrorKind::PreconditionFailed, "the team has debts"))
        }
        Change::Deleted(team) => players.delete_many(Player::TEAM.eq(team.id)).await.map(drop),
        Change::Updated { before, after } if before.deleted_at != after.deleted_at => {
            let with_it = Player::TEAM.eq(after.id) & Player::DELETED_AT.eq(before.deleted_at);
            players.restore(with_it).await.map(drop)
        }
        Change::Updated { .. } => Ok(()),
    }
}

#[atomdoc::test]
async fn replica_set_an_outbox_a_cascade_and_a_refusal(db: Database) -> Result<()> {
    let teams = db.with_context(Actor("Ada")).repository::<Team>().await?;
    teams.create(NewTeam { id: 1, balance: 0 }).await?;
    teams.with_context(Actor("Bo")).create(NewTeam { id: 2, balance: -1 }).await?;
    let outbox = db.repository::<Mail>().await?.distinct(Mail::SUBJECT, Filter::all()).await?;
    assert_eq!(outbox, ["Welcome, Ada", "Welcome, Bo"]);

    let (players, long_ago) = (db.repository::<Player>().await?, Some(DateTime::from_millis(1)));
    let player = |(id, deleted_at)| Player { id, team: 1, deleted_at };
    players.insert_many([(1, None), (2, None), (3, long_ago)].map(player)).await?;
    fails(teams.delete_many(Filter::all()).await, ErrorKind::PreconditionFailed);
    assert_eq!(players.count(Filter::all()).await?, 2);
    teams.delete_one(Team::by_id(1)).await?;
    assert_eq!(players.count(Filter::all()).await?, 0);
    teams.restore(Team::by_id(1)).await?;
    assert_eq!(players.distinct(Player::ID, Filter::all()).await?, [1, 2]);
    Ok(())
}

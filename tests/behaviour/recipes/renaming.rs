use atomdoc::{Result, prelude::*};

/// The release that is running today.
#[derive(Serialize, Deserialize, Document)]
#[document(collection = "users")]
struct UserV1 {
    #[serde(rename = "_id")]
    id: i64,
    nick: String,
}

/// Still writes `nick`, but can read both names.
#[derive(Serialize, Deserialize, Document)]
#[document(collection = "users")]
struct UserV2 {
    #[serde(rename = "_id")]
    id: i64,
    #[serde(rename = "nick", alias = "name")]
    name: String,
}

/// Writes `name`, and can read both names.
#[derive(Serialize, Deserialize, Document)]
#[document(collection = "users")]
struct UserV3 {
    #[serde(rename = "_id")]
    id: i64,
    #[serde(alias = "nick")]
    name: String,
}

/// Knows only `name`.
#[derive(Serialize, Deserialize, Document)]
#[document(collection = "users")]
struct UserV4 {
    #[serde(rename = "_id")]
    id: i64,
    name: String,
}

async fn run(db: Database) -> Result<()> {
    let (v1, v2) = (db.repository::<UserV1>().await?, db.repository::<UserV2>().await?);
    v1.insert_one(&UserV1 { id: 1, nick: "Ada".into() }).await?;
    v2.insert_one(&UserV2 { id: 2, name: "Bo".into() }).await?;
    assert_eq!(v1.get(UserV1::by_id(2)).required().await?.nick, "Bo");

    // Deploy version 3 when no process runs version 1.
    let v3 = db.repository::<UserV3>().await?;
    v3.update_one(UserV3::NAME.eq("Bo"), UserV3::update().set(UserV3::NAME, "Bob")).await?;
    assert_eq!(v2.get(UserV2::by_id(2)).required().await?.name, "Bob");

    // Repair when no process runs version 2. Then deploy version 4.
    assert_eq!(db.repair::<UserV3>().await?.repaired, 1);
    let v4 = db.repository::<UserV4>().await?;
    assert_eq!(v4.get(UserV4::by_id(1)).required().await?.name, "Ada");
    Ok(())
}

mod tests {
    use atomdoc::bson::doc;
    use futures_util::future::try_join_all;

    use super::*;
    use crate::{recipes::network::retry, support::stored};

    the_program_runs!();

    const IDS: [i64; 4] = [1, 2, 3, 4];

    /// What a process of one version does: it names these users, and then reads and finds them all.
    macro_rules! serve {
        ($db:ident, $user:ident::$field:ident, $ids:expr, $name:literal) => {
            async {
                let users = $db.repository::<$user>().await?;
                let name = async |id| {
                    let update = || $user::update().set($user::$field, $name);
                    retry(async || users.upsert($user::by_id(id), update()).await).await
                };
                try_join_all($ids.map(name)).await?;
                assert_eq!(users.find($user::$field.starts_with("by ")).await?.len(), IDS.len());
                Result::<()>::Ok(())
            }
        };
    }

    on_a_bad_network!(neighbouring_versions_and_the_repair_run_side_by_side);
    async fn neighbouring_versions_and_the_repair_run_side_by_side(db: Database) -> Result<()> {
        serve!(db, UserV1::NICK, IDS, "by 1").await?;
        tokio::try_join!(
            serve!(db, UserV1::NICK, [2, 3, 4], "by 1"),
            serve!(db, UserV2::NAME, [2, 3, 4], "by 2"),
        )?;
        tokio::try_join!(
            serve!(db, UserV2::NAME, [2, 3], "by 2"),
            serve!(db, UserV3::NAME, [2, 3], "by 3"),
        )?;
        tokio::try_join!(
            retry(async || db.repair::<UserV3>().await),
            serve!(db, UserV3::NAME, [2, 4], "by 3, late"),
        )?;
        assert_eq!(db.audit::<UserV3>().await?.drifted, 0);
        tokio::try_join!(
            serve!(db, UserV3::NAME, [3], "by 3 or 4"),
            serve!(db, UserV4::NAME, [3], "by 3 or 4"),
        )?;
        let names = IDS.into_iter().zip(["by 1", "by 3, late", "by 3 or 4", "by 3, late"]);
        let expected = Vec::from_iter(names.map(|(id, name)| doc! { "_id": id, "name": name }));
        assert_eq!(stored(&db.repository::<UserV4>().await?).await?, expected);
        Ok(())
    }
}

use atomdoc::{Result, prelude::*};

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "users", invariant(has_name = Self::NAME.ne("")))]
struct User {
    #[serde(rename = "_id")]
    id: i64,
    name: String,
    #[document(unique)]
    nickname: Option<String>,
    is_admin: bool,
    #[document(version)]
    version: i64,
}

/// The fields that a client may change.
#[derive(Patch)]
#[patch(of = User)]
#[serde(deny_unknown_fields)]
struct UserPatch {
    name: Option<String>,
    nickname: Option<Option<String>>,
}

/// Handles `PATCH /users/{id}`. Gives the changed user, or an HTTP status.
async fn patch_user(
    users: &Repository<User>,
    id: i64,
    if_match: Option<i64>,
    body: &str,
) -> Result<User, u16> {
    let patch: UserPatch = serde_json::from_str(body).map_err(|_| 400_u16)?;
    let unchanged = if_match.map_or_else(Filter::all, |version| User::VERSION.eq(version));
    let update = users.find_one_and_update(User::by_id(id), User::update().patch(&patch));
    update.only_if(unchanged).required().await.map_err(|error| match error.kind() {
        ErrorKind::NotFound => 404,
        ErrorKind::DuplicateKey => 409,
        ErrorKind::PreconditionFailed => 412,
        ErrorKind::Invariant => 422,
        _ => 500,
    })
}

async fn run(db: Database) -> Result<()> {
    let users = db.repository::<User>().await?;
    let nickname = Some("countess".into());
    users.create(NewUser { id: 1, name: "Ada".into(), nickname, is_admin: false }).await?;

    let ada = patch_user(&users, 1, Some(1), r#"{"nickname": null}"#).await.unwrap();
    assert_eq!((&*ada.name, ada.nickname, ada.version), ("Ada", None, 2));
    assert_eq!(patch_user(&users, 1, Some(1), r#"{"name": "Stale"}"#).await.err(), Some(412));
    assert_eq!(patch_user(&users, 1, None, r#"{"is_admin": true}"#).await.err(), Some(400));
    Ok(())
}

mod tests {
    use futures_util::future::join_all;

    use super::*;

    the_program_runs!();

    async fn two_users(db: &Database) -> Result<Repository<User>> {
        let users = db.repository::<User>().await?;
        for (id, name) in [(1, "ada"), (2, "bo")] {
            let nickname = Some(name.into());
            users.create(NewUser { id, name: name.into(), nickname, is_admin: false }).await?;
        }
        Ok(users)
    }

    #[atomdoc::test]
    async fn each_refusal_has_its_status_and_writes_nothing(db: Database) -> Result<()> {
        let users = two_users(&db).await?;
        for (id, body, status) in [
            (1, "{", 400),
            (1, r#"{"name": null}"#, 400),
            (1, r#"{"name": {"$ne": 1}}"#, 400),
            (9, r#"{"name": "x"}"#, 404),
            (9, "{}", 404),
            (1, r#"{"nickname": "bo"}"#, 409),
            (1, r#"{"name": "", "nickname": "x"}"#, 422),
        ] {
            assert_eq!(patch_user(&users, id, None, body).await.err(), Some(status), "{body}");
        }
        assert_eq!(patch_user(&users, 1, None, "{}").await.unwrap().version, 1);
        Ok(())
    }

    #[atomdoc::test]
    async fn racing_patches_both_apply_unless_they_name_a_version(db: Database) -> Result<()> {
        let users = two_users(&db).await?;
        let bodies = [r#"{"name": "$name"}"#, r#"{"nickname": "new"}"#];
        join_all(bodies.map(|body| patch_user(&users, 1, None, body))).await;
        let ada = users.get(User::by_id(1)).required().await?;
        assert_eq!((&*ada.name, ada.nickname.as_deref(), ada.version), ("$name", Some("new"), 3));

        let racing = (0..8).map(|_| patch_user(&users, 2, Some(1), r#"{"name": "Bo"}"#));
        let refusals = Vec::from_iter(join_all(racing).await.into_iter().filter_map(Result::err));
        assert_eq!(refusals, [412; 7]);
        Ok(())
    }
}

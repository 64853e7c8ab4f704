//! A database that was opened, and the siblings that came from it.

use std::{
    collections::HashMap,
    sync::{Arc, Weak, atomic::AtomicBool},
};

use parking_lot::Mutex;

use crate::{client::Client, combine::Combiners};

/// What siblings share.
pub struct Family {
    pub client: Arc<Client>,
    /// Whether the client was made for this family, and so closes with it.
    pub has_connected: bool,
    pub is_closed: AtomicBool,
    /// Only those that are in use.
    members: Mutex<HashMap<String, Weak<Member>>>,
}

/// What the handles of one database share.
pub struct Member {
    pub database: mongodb::Database,
    pub family: Arc<Family>,
    pub combiners: Combiners,
    pub capped_turn: tokio::sync::Mutex<()>,
}

impl Family {
    pub fn new(client: Arc<Client>, has_connected: bool) -> Arc<Self> {
        let (is_closed, members) = Default::default();
        Arc::new(Self { client, has_connected, is_closed, members })
    }

    /// The one member for the database of this name.
    pub fn member(self: &Arc<Self>, database: mongodb::Database) -> Arc<Member> {
        let mut members = self.members.lock();
        let known = members.entry(database.name().to_owned()).or_default();
        known.upgrade().unwrap_or_else(|| {
            let (combiners, capped_turn) = Default::default();
            let member =
                Arc::new(Member { database, family: self.clone(), combiners, capped_turn });
            *known = Arc::downgrade(&member);
            member
        })
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        let (mut members, name) = (self.family.members.lock(), self.database.name());
        // Another member may have taken its place already.
        if members.get(name).is_some_and(|member| member.strong_count() == 0) {
            members.remove(name);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use atomdoc_core::backend::Backend;
    use mongodb::options::{DatabaseOptions, WriteConcern};

    use crate::MongoDb;

    #[tokio::test]
    async fn siblings_inherit_the_settings_and_leave_nothing_behind() {
        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("mongodb://{}", silent.local_addr().unwrap());
        let concern = WriteConcern::nodes(2);
        let settings = DatabaseOptions::builder().write_concern(concern.clone()).build();
        let client = mongodb::Client::with_uri_str(url).await.unwrap();
        let first = MongoDb::new(client.database_with_options("first", settings));
        let members = || first.0.family.members.lock().len();

        let siblings = (0..2000).map(|number| first.sibling(&format!("t{}", number / 2)).unwrap());
        let siblings = Vec::from_iter(siblings);
        let last: &mongodb::Database = siblings[1999].native().downcast_ref().unwrap();
        assert_eq!((last.name(), last.write_concern()), ("t999", Some(&concern)));
        assert_eq!(members(), 1001);
        drop(siblings);
        assert_eq!(members(), 1);
    }
}

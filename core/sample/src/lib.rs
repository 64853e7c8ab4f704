//! The set-up of the examples in the API docs. It is a crate so that its derives compile only once.

// The file is in core's package because the page `atomdoc::sample` shows it.
#[path = "../../src/sample.rs"]
mod sample;

#[cfg(doctest)]
#[doc = include_str!(concat!(env!("OUT_DIR"), "/derives.md"))]
mod derives {}

use std::{error::Error, pin::Pin};

use atomdoc::Database;
pub use sample::*;

/// Runs an example on a new `memory://` database, with the prelude and the models in scope.
///
/// Each name before `=>` becomes a variable that holds what the function of that name gives, as in
/// `example!(db, users => { .. })`.
#[macro_export]
macro_rules! example {
    ($($name:ident),* => { $($code:tt)* }) => {
        $crate::run(Box::pin(async {
            #[allow(unused_imports)]
            use {atomdoc::prelude::*, $crate::*};

            let _db = atomdoc::connect("memory://").await?;
            $(let $name = $crate::$name(&_db).await?;)*
            $($code)*
            Ok(())
        }))
    };
}

/// The database itself.
pub async fn db(db: &Database) -> atomdoc::Result<Database> {
    Ok(db.clone())
}

type Outcome = Result<(), Box<dyn Error>>;

/// Runs an example to its end, and panics if it fails.
pub fn run(example: Pin<Box<dyn Future<Output = Outcome>>>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
    runtime.expect("cannot start a runtime").block_on(example).expect("the example failed");
}

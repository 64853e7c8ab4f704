#![cfg_attr(not(doctest), doc = include_str!("manual/links.md"))]
#![doc = include_str!("../README.md")]

mod connect;
#[cfg(any(doc, doctest, test))]
pub mod manual;
#[cfg(all(feature = "mongodb", feature = "serve"))]
mod served;
#[cfg(feature = "testing")]
pub mod testing;

pub use atomdoc_core::*;
#[cfg(feature = "testing")]
pub use atomdoc_derive::test;
pub use atomdoc_derive::{Document, Embedded, Patch, Projection};
#[cfg(feature = "memory")]
pub use atomdoc_memory as memory;
#[cfg(feature = "mongodb")]
pub use atomdoc_mongodb as mongodb;
#[cfg(feature = "serve")]
pub use atomdoc_serve as serve;
pub use bson;
pub use connect::connect;
#[cfg(feature = "mongodb")]
pub use connect::{Driver, from_driver};

/// What most files need: `use atomdoc::prelude::*;`.
///
/// It leaves out `Error` and `Result`, which would shadow an application's own.
pub mod prelude {
    pub use atomdoc_core::{
        Collation, Database, Embedded, ErrorKind, Expr, Expression, Filter, Gaps, Group, Joined,
        Model, Patch, Project, Push, Ref, Repository, Tenants, Update, Window, element, left,
        right,
    };
    pub use atomdoc_derive::{Document, Embedded, Patch, Projection};
    #[cfg(feature = "serve")]
    pub use atomdoc_serve::Serve;
    pub use bson::{DateTime, oid::ObjectId};
    pub use serde::{Deserialize, Serialize};
}

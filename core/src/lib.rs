//! Fields, filters, updates, repositories and the backend trait of atomdoc.
//!
//! Applications depend on `atomdoc`, which re-exports this crate and carries the stability
//! promise.

#[macro_use]
mod macros;

#[doc(hidden)]
#[path = "private.rs"]
pub mod __private;
mod aggregate;
pub mod backend;
#[allow(missing_docs, reason = "applications never name these types")]
mod check;
mod database;
pub mod date;
mod error;
mod expression;
mod field;
mod filter;
mod migration;
mod model;
mod options;
mod reference;
mod repository;
mod schema;
mod token;
mod update;
mod value;

pub use aggregate::{Group, Joined, Project, left, right};
pub use database::{Counter, Database};
pub use error::{Error, ErrorKind, Result};
pub use expression::{Expr, Expression};
pub use field::{Field, element};
pub use filter::{Collation, Filter, IntoFilter, IntoKey, IntoSort, Key, Sort};
pub use model::{Embedded, Model, New, Projection, Tenanted, Versioned, Watched};
pub use options::{Combining, Options, ReadConcern, ReadPreference, WriteConcern};
pub use reference::Ref;
pub use repository::{
    BulkOutcome, Deleted, Modification, ONCE_WINDOW, Raw, RawUpdate, Repository, Stream, Tenants,
    Updated, Upserted,
};
pub use repository::{Change, Changes, Event, Page, PageCursor, ResumeToken};
pub use schema::{SchemaChange, SchemaPlan};
pub use update::{Push, Update};
pub use value::{Numeric, Operand, Ordered, Text};

/// How compiler errors spell a composed path: `Dot<Order_address, Address_city>` is
/// `Order::ADDRESS.dot(Address::CITY)`.
pub mod marker {
    pub use crate::check::{Any, At, Dot, Element, Entry, Inside, Itself, Positional};
}

/// The builders that calls return. Options are chained on them, and `.await` runs them.
pub mod action {
    pub use crate::{
        aggregate::Aggregate,
        database::CounterCall,
        migration::Migrations,
        repository::{
            Bulk, Count, Create, DeleteMany, DeleteOne, Distinct, Exists, Find, FindOne,
            FindOneAnd, InsertMany, InsertOne, Load, Modify, Open, RawAggregate, RawFindOneAnd,
            RawWrite, ReplaceOne, Save, UpdateMany, UpdateOne, Upsert, UpsertDocument,
        },
        repository::{FindPage, Watch},
        schema::PlanSchema,
    };
}

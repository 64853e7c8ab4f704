//! Fields, filters, updates, repositories and the backend trait of atomdoc.
//!
//! Applications depend on `atomdoc`, which re-exports this crate and carries the stability
//! promise.

#[macro_use]
mod macros;

#[doc(hidden)]
#[path = "private.rs"]
pub mod __private;
mod admin;
pub mod backend;
#[allow(missing_docs, reason = "applications never name these types")]
mod check;
mod database;
mod error;
pub mod geo;
#[cfg(test)]
mod layers;
#[allow(missing_docs, reason = "applications never name these types")]
mod logic;
mod model;
mod query;
mod repository;
#[allow(missing_docs, reason = "applications never name these types")]
mod shape;
#[allow(missing_docs, reason = "applications never name these types")]
mod sphere;
mod table;
mod value;

pub use admin::{AuditReport, Finding, Problem, SchemaChange, SchemaPlan};
pub use backend::{Combining, Options, ReadConcern, ReadPreference, WriteConcern};
pub use check::{Numeric, Operand, Ordered, Text};
pub use database::{Counter, Database};
pub use error::{Error, ErrorKind, Result};
pub use model::{
    Embedded, Model, New, Projection, Ref, Replaceable, Searchable, SoftDeleted, Tenanted,
    Unprotected, Versioned, Watched,
};
pub use query::{
    Collation, Expr, Expression, Field, Filter, IntoFilter, IntoKey, IntoSort, IntoVariant, Key,
    Patch, Push, Sort, Update, Variant, element,
};
pub use repository::{
    BulkOutcome, Change, Changes, CountedPage, Deleted, Event, Gaps, Group, Joined, Modification,
    Near, NumberedPage, Page, PageCursor, Project, Raw, RawUpdate, Repository, ResumeToken, Scored,
    Series, Stream, Tenants, Updated, Upserted, Window, left, right,
};
#[cfg(feature = "decimal")]
pub use shape::with::decimal;
#[cfg(feature = "uuid")]
pub use shape::with::uuid;
pub use shape::with::{date, object_id};
pub use table::{ONCE_RETENTION, ONCE_WINDOW};

/// The types that describe a path. You meet them in compiler errors, and need them to declare a
/// constant that holds a path.
///
/// For example, `Order::ADDRESS.dot(Address::CITY)` is a `Field<Order, String, Dot<Order_address,
/// Address_city>>`. The derives declare `Order_address` and `Address_city` beside their structs. To
/// find a marker, write `_` in its place, and the compiler's error says what to put there.
pub mod marker {
    pub use crate::check::{
        Any, At, Dot, Element, Entry, Filterable, Filtered, InEnum, Inside, Itself, Path,
        Positional, Side, Snapshot,
    };
    pub use crate::repository::{ByDistance, ByScore};
}

/// The builders that calls return. Options are chained on them, and `.await` runs them.
pub mod action {
    pub use crate::{
        admin::{Audit, Migrations, Open, PlanSchema, Repair},
        database::CounterCall,
        repository::{
            Aggregate, Bulk, Count, Create, DeleteMany, DeleteOne, Distinct, Exists, Find, FindOne,
            FindOneAnd, FindPage, InsertMany, InsertOne, Load, Modify, Numbered, Paged, Ranking,
            RawAggregate, RawFindOneAnd, RawWrite, ReplaceOne, Save, UpdateMany, UpdateOne, Upsert,
            UpsertDocument, Watch, WithTotal,
        },
    };
}

/// The models and the data that the examples in these docs use. This module has no items.
///
/// In an example, `users` is the repository that the function `users` below gives, and so on. Each
/// example starts on a new `memory://` database `db`, with `use atomdoc::prelude::*` in effect.
///
/// ```
#[doc = include_str!("sample.rs")]
/// ```
pub mod sample {}

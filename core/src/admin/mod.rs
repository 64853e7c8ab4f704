//! Opening collections, schema plans and migrations.

mod migration;
mod open;
mod schema;

pub use migration::Migrations;
pub use open::Open;
pub use schema::{PlanSchema, SchemaChange, SchemaPlan};

//! Opening collections, schema plans, audits and migrations.

mod audit;
mod drift;
mod migration;
mod open;
mod schema;

pub use audit::{Audit, AuditReport, Finding, Problem, Repair};
pub use migration::Migrations;
pub use open::Open;
pub use schema::{PlanSchema, SchemaChange, SchemaPlan};

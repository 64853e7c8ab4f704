//! What an audit or a repair has found.

use std::fmt;

use bson::{Bson, RawDocument};

use crate::value::raw;

const MAX_SAMPLES: usize = 5;
/// Unknown variants are named, so there could be one finding for each document.
const MAX_FINDINGS: usize = 1_000;

/// What an audit or a repair has found. It prints as a table.
#[derive(Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct AuditReport {
    /// How many documents were read.
    pub checked: u64,
    /// How many of them stand for no value of the type.
    pub undecodable: u64,
    /// How many stand for a value, but were not stored as atomdoc stores it.
    pub drifted: u64,
    /// How many of those a repair has left with no drift.
    pub repaired: u64,
    /// Each field's problems, by its path. There are at most 1,000.
    pub findings: Vec<Finding>,
}

/// One problem of one field.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Finding {
    /// Its stored path, such as `lines[].price`. A `*` stands for the keys of a map.
    pub field: String,
    /// What is wrong.
    pub problem: Problem,
    /// What is stored, such as "a string", or why a repair has left it.
    pub detail: String,
    /// How many documents have this problem.
    pub count: u64,
    /// The `_id`s of the first five.
    pub sample_ids: Vec<Bson>,
}

/// What is wrong with a stored field.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Problem {
    /// It stands for no value of its type. A repair leaves the document alone.
    Undecodable,
    /// It has drifted, and reading the document fails until it is repaired.
    Unreadable,
    /// It has drifted, but reads.
    Drifted,
    /// A repair could not rewrite it.
    NotRepaired,
}

impl AuditReport {
    /// Counts a document once for each problem, however often it has it.
    pub(super) fn add(
        &mut self,
        document: &RawDocument,
        mut problems: Vec<(String, Problem, String)>,
    ) {
        problems.sort_unstable();
        problems.dedup();
        for (field, problem, detail) in problems {
            let place = self.findings.binary_search_by(|it| {
                (&it.field, it.problem, &it.detail).cmp(&(&field, problem, &detail))
            });
            let at = place.unwrap_or_else(|at| at);
            match place {
                Err(_) if self.findings.len() == MAX_FINDINGS => continue,
                Err(_) => self.findings.insert(
                    at,
                    Finding { field, problem, detail, count: 0, sample_ids: Vec::new() },
                ),
                Ok(_) => {}
            }
            let finding = &mut self.findings[at];
            finding.count += 1;
            if finding.sample_ids.len() < MAX_SAMPLES {
                finding.sample_ids.extend(
                    raw::field_of(document.into(), "_id").and_then(|id| id.try_into().ok()),
                );
            }
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Undecodable => "undecodable",
            Self::Unreadable => "drifted, unreadable",
            Self::Drifted => "drifted",
            Self::NotRepaired => "not repaired",
        })
    }
}

impl fmt::Display for AuditReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { checked, undecodable, drifted, repaired, findings } = self;
        write!(f, "{checked} checked, {undecodable} undecodable, {drifted} drifted")?;
        if *repaired > 0 {
            write!(f, ", {repaired} repaired")?;
        }
        if findings.is_empty() {
            return writeln!(f);
        }
        let row = |it: &Finding| {
            let ids =
                Vec::from_iter(it.sample_ids.iter().map(|id| format!("{:.80}", id.to_string())));
            [
                it.field.clone(),
                it.problem.to_string(),
                it.detail.clone(),
                it.count.to_string(),
                ids.join(", "),
            ]
        };
        let head = ["field", "problem", "stored", "count", "sample ids"].map(str::to_owned);
        let rows = Vec::from_iter([head].into_iter().chain(findings.iter().map(row)));
        let width =
            |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let [a, b, c, d] = [0, 1, 2, 3].map(width);
        writeln!(f, "\n")?;
        rows.iter().try_for_each(|[field, problem, detail, count, ids]| {
            writeln!(f, "{field:a$}  {problem:b$}  {detail:c$}  {count:>d$}  {ids}")
        })
    }
}

debug_as_display!([] AuditReport);

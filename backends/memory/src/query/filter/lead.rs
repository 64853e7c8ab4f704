//! The clause of a query that only an index can answer.

use std::sync::Arc;

use atomdoc_core::{Error, Result};

use super::{Filter, Node};
use crate::{geo::Near, text::TextSearch, values::Doc};

/// Its index gives the candidates, and the rest of the filter is tested on those.
pub enum Lead {
    Text(TextSearch),
    Near(Near),
}

impl Lead {
    /// The score or the distance of a match, as `$meta` gives it.
    pub fn measure(&self, document: Doc<'_>) -> Result<f64> {
        match self {
            Self::Text(search) => search.score(document),
            Self::Near(near) => Ok(near.distance(document).map_or(0.0, |(it, _)| it / near.unit())),
        }
    }
}

impl Filter {
    pub fn lead(&self) -> Option<&Arc<Lead>> {
        self.root.lead()
    }

    pub fn led_by(mut self, lead: Arc<Lead>) -> Self {
        self.root = self.root.and(Node::Lead(lead));
        self
    }
}

impl Node {
    pub(super) fn lead(&self) -> Option<&Arc<Lead>> {
        self.clauses().iter().find_map(|clause| match clause {
            Self::Lead(lead) => Some(lead),
            _ => None,
        })
    }

    /// The leads at any depth of its logic.
    pub(super) fn each_lead<'a>(&'a self, visit: &mut impl FnMut(&'a Lead)) {
        match self {
            Self::Lead(lead) => visit(lead),
            Self::And(nodes) | Self::Or(nodes, _) => {
                nodes.iter().for_each(|it| it.each_lead(visit))
            }
            Self::Not(node) => node.each_lead(visit),
            Self::Field(..) | Self::Expression(_) | Self::Schema(_) => {}
        }
    }

    pub(super) fn without_lead(self) -> Result<Self> {
        let mut refusal = None;
        self.each_lead(&mut |lead| {
            let name = if matches!(lead, Lead::Text(_)) { "$text" } else { "$near" };
            refusal = Some(Error::server(2, format!("`{name}` is not allowed here")));
        });
        refusal.map_or(Ok(self), Err)
    }

    /// Refuses more than one lead, and one that not every match must satisfy.
    pub(super) fn check_lead(&self) -> Result<()> {
        let mut all = Vec::new();
        self.each_lead(&mut |lead| all.push(lead));
        match all[..] {
            [] => Ok(()),
            [_] if self.lead().is_some() => Ok(()),
            [Lead::Text(_)] => Err(Error::unsupported("$text inside $or")),
            _ => Err(Error::server(2, "a query has at most one `$text` or `$near`, at its top")),
        }
    }
}

//! Paths through a field that has a `#[serde(alias)]`, and so can be stored under several names.

use super::{Route, Step, Way};
use crate::query::filter::Node;

impl Way<'_> {
    pub(crate) fn is_aliased(self) -> bool {
        self.steps.iter().filter_map(Step::field).any(|field| !field.aliases.is_empty())
    }

    /// Finds the first field on the way that has aliases. For each of its names, this gives the
    /// route under that name, and a filter for the documents that use it. The field's own name
    /// comes first, and its filter also matches documents that lack the field.
    pub(crate) fn under_each_name(self) -> Option<Vec<(Node, Route)>> {
        let mut fields =
            self.steps.iter().enumerate().filter_map(|(at, it)| Some((at, it.field()?)));
        let (at, field) = fields.find(|(_, field)| !field.aliases.is_empty())?;
        let routes = Vec::from_iter(field.renamed().iter().map(|renamed| {
            let mut steps = self.steps.to_vec();
            steps[at] = Step::Field(renamed);
            Route::Many(steps)
        }));
        let is_stored = |route: &Route, wanted: bool| {
            Node::from(
                route.way().up_to(at + 1).dotted().map(|it| Node::test(it, "$exists", wanted)),
            )
        };
        let has_no_alias = Node::all(routes[1..].iter().map(|route| is_stored(route, false)));
        let conditions = Vec::from_iter(routes[1..].iter().map(|route| is_stored(route, true)));
        Some([has_no_alias].into_iter().chain(conditions).zip(routes).collect())
    }
}

//! Tests of which variant a stored enum has.

use super::Node;
use crate::{
    query::field::{Route, Step, Way},
    shape::{EnumInfo, VariantInfo, Variants},
};

impl Node {
    /// A test about an enum's value, which holds if it reads as one of the chosen variants.
    pub(crate) fn variant_among(info: &EnumInfo, is_chosen: impl Fn(&VariantInfo) -> bool) -> Self {
        let (chosen, others): (Vec<_>, Vec<_>) = info.variants.iter().partition(|it| is_chosen(it));
        let (path, is_named) =
            (info.tag.unwrap_or(""), |it: &&&VariantInfo| info.tag.is_some() || it.is_text());
        let names = |variants: &[&VariantInfo]| {
            let names = Vec::from_iter(variants.iter().filter(is_named).map(|it| it.name.into()));
            (!names.is_empty()).then(|| Self::one_of(path.into(), names))
        };
        let named = match chosen.iter().any(|variant| variant.is_other) {
            true => {
                let is_text = Self::test(path, "$type", "string");
                Some(names(&others).map(Self::negated).into_iter().fold(is_text, Self::and))
            }
            false => names(&chosen),
        };
        let holding = chosen.iter().filter(|it| !is_named(it));
        let tests = named.into_iter().chain(holding.map(|it| Self::test(it.name, "$exists", true)));
        Self::any(tests)
    }

    pub(crate) fn variant_in(variants: Variants) -> Self {
        Self::variant_among(variants.info(), |variant| variants.has(variant))
    }
}

impl Step {
    pub(crate) fn variants(&self) -> Option<Variants> {
        if let Self::Variant(variants) = self { Some(*variants) } else { None }
    }

    /// The variants that it asks for, unless every value has one of them.
    pub(crate) fn condition(&self) -> Option<Variants> {
        self.variants().filter(|variants| !variants.are_all())
    }
}

impl Way<'_> {
    /// Whether it leads to a field that only some variants have.
    pub(crate) fn is_conditional(self) -> bool {
        self.steps.iter().any(|step| step.condition().is_some())
    }

    /// Matches where each enum on the way is stored with a variant that the way goes on in.
    pub(crate) fn in_variants(self) -> Option<Node> {
        let tests = self.parents().filter_map(|(parent, step)| {
            let test = Node::variant_in(step.condition()?);
            Some(Node::from(parent.dotted().map(|path| test.beneath(&path))))
        });
        tests.reduce(Node::and)
    }

    /// Whether it goes through variants of an externally tagged enum that have different paths.
    /// [`dotted`](Self::dotted) then gives only the first.
    pub(crate) fn forks(self) -> bool {
        self.steps.iter().any(|step| step.variants().is_some_and(Variants::have_own_paths))
    }

    /// One route for each path that it can take. A document has at most one of them.
    pub(crate) fn branches(self) -> Vec<Route> {
        let forks = |step: &Step| step.variants().filter(|it| it.have_own_paths());
        let Some((at, variants)) =
            self.steps.iter().enumerate().find_map(|(at, step)| Some((at, forks(step)?)))
        else {
            return vec![Route::Many(self.steps.to_vec())];
        };
        let branches = variants.each().flat_map(|one| {
            let mut steps = self.steps.to_vec();
            steps[at] = Step::Variant(one);
            steps
                .iter_mut()
                .skip(at + 1)
                .take(1)
                .for_each(|it| *it = Step::Field(&one.first().held()[0]));
            Route::Many(steps).way().branches()
        });
        branches.collect()
    }

    /// The paths that a projection needs, for [`within`](Self::within) to find the value.
    pub(crate) fn paths_read(self) -> Vec<String> {
        if let Some(names) = self.under_each_name() {
            return names.iter().flat_map(|(_, route)| route.way().paths_read()).collect();
        }
        let tags = self.parents().filter_map(|(parent, step)| {
            Some(crate::value::raw::child(&parent.dotted().ok()?, step.condition()?.info().tag?))
        });
        let own =
            self.branches().into_iter().filter_map(|it| Some(it.way().dotted().ok()?.into_owned()));
        own.chain(tags).collect()
    }
}

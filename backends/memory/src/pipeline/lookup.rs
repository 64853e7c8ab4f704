//! `$lookup`.

use std::sync::OnceLock;

use atomdoc_core::{Error, Result};
use bson::{RawDocumentBuf, spec::ElementType as Kind};

use super::{
    Row,
    join::each_local,
    operands::{self, object, source, stage_list, string},
    parse,
    place::Place,
    reshape::{with_value, within_limits},
    run::{Run, array_of},
};
use crate::{
    current::terms,
    expression::{Context, Evaluated, Expression, Named, check_variable_name},
    query::Filter,
    values::{Doc, Value, path},
};

pub(super) struct Lookup {
    from: String,
    into: String,
    /// The local path and the foreign path.
    fields: Option<(String, String)>,
    variables: Vec<(String, Expression)>,
    /// Parsed anew for each document, with its variables as constants, as the server does.
    stages: Vec<RawDocumentBuf>,
    /// A foreign path that the first stage requires to equal the variable at this position.
    correlation: Option<(String, usize)>,
    context: Context,
    /// The result, if it is the same for every document.
    shared: OnceLock<Evaluated<'static>>,
}

impl Lookup {
    pub fn parse(spec: Value<'_>, context: &Context, place: Place) -> Result<Self> {
        let names = &["from", "as", "localField", "foreignField", "let", "pipeline"];
        let specs = Named::new((9, 40415), &[], names).split(spec)?;
        let given = |at: usize| operands::given(specs[at]);
        let text = |at| given(at).map(|spec| string(spec, 14)).transpose();
        let stages = specs[5].map(|spec| stage_list(spec, (14, 14))).transpose()?;
        let into = text(1)?.ok_or_else(|| Error::server(40414, "`$lookup` needs `as`"))?;
        let bindings = given(4).map(|spec| object(spec, 14)).transpose()?;
        let fields = match [text(2)?, text(3)?].map(|path| path.filter(|path| !path.is_empty())) {
            [Some(local), Some(foreign)] if stages.is_some() || bindings.is_none() => {
                [local, foreign].into_iter().try_for_each(path::check)?;
                Some((local.to_owned(), foreign.to_owned()))
            }
            [None, None] if stages.is_some() => None,
            _ => return Err(Error::server(9, "`$lookup` needs both fields, or a pipeline")),
        };
        path::check(into)?;
        let (mut variables, mut inner) = (Vec::new(), context.clone());
        for (name, spec) in bindings.unwrap_or(Doc::EMPTY).fields() {
            check_variable_name(name)?;
            variables.push((name.to_owned(), Expression::parse(spec, context)?));
            inner.declare(name);
        }
        let stages = stages.unwrap_or_default();
        let from = source(specs[0], &stages, 9)?;
        parse::pipeline(&stages, &inner, place.nested(&from, 51047)?)?;
        if from.is_empty() && fields.is_some() {
            return Err(Error::unsupported("$documents with localField"));
        }
        let test = stages.first().and_then(|first| first.get("$match")?.as_doc()?.get("$expr"));
        Ok(Self {
            from,
            into: into.to_owned(),
            fields,
            correlation: test.and_then(|test| correlation(test, &variables)),
            variables,
            stages: stages.into_iter().map(Doc::to_buf).collect(),
            context: context.clone(),
            shared: OnceLock::new(),
        })
    }

    /// Whether a server tests the filter before this stage. It does so for `a.x` even though a join
    /// into `a.j` replaces an array at `a`.
    pub fn yields_to(&self, filter: &Filter) -> bool {
        let into = self.into.as_bytes();
        let overlaps = |tested| path::starts_with(tested, into) || path::starts_with(into, tested);
        filter.tests_only_paths() && !filter.paths().any(overlaps)
    }

    pub fn apply(&self, document: Doc<'_>, run: &Run<'_>) -> Result<RawDocumentBuf> {
        let joined =
            |found: &Evaluated<'_>| within_limits(with_value(document, &self.into, found.get()));
        if let Some(found) = self.shared.get() {
            return joined(found);
        }
        let seed = terms().seed;
        let found = array_of(&self.find(document, run)?)?;
        let is_random = terms().seed != seed;
        match self.fields.is_none() && self.variables.is_empty() && !is_random {
            true => joined(self.shared.get_or_init(|| found)),
            false => joined(&found),
        }
    }

    fn find(&self, document: Doc<'_>, run: &Run<'_>) -> Result<Vec<Row>> {
        let (mut context, mut values) = (self.context.clone(), Vec::new());
        for (name, expression) in &self.variables {
            let value = expression.evaluate(document)?;
            context.bind(name, value.get());
            values.push(value);
        }
        let stages: Vec<_> = self.stages.iter().map(Doc::from).collect();
        let pipeline = parse::pipeline(&stages, &context, Place::JOINED)?;
        let mut wanted = Vec::new();
        let foreign = match (&self.fields, &self.correlation) {
            (Some((local, foreign)), _) => {
                each_local(document, local.as_bytes(), &mut |value| wanted.push(value));
                foreign
            }
            // A path through an array gives an array, which a filter on that path would not find.
            (None, Some((foreign, at)))
                if !matches!(values[*at].or_null().kind, Kind::Array | Kind::Undefined) =>
            {
                wanted.extend(values[*at].get());
                foreign
            }
            _ => return run.collection(&pipeline, &self.from),
        };
        if wanted.is_empty() {
            wanted.push(Value::NULL);
        }
        run.stages(&pipeline.stages, run.join((&self.from, foreign), &wanted, &context.collation)?)
    }
}

/// Finds `{$eq: ["$path", "$$variable"]}`, in either order, alone or within `$and`.
fn correlation(test: Value<'_>, variables: &[(String, Expression)]) -> Option<(String, usize)> {
    let (operator, operands) = test.as_doc()?.first()?;
    let mut operands = operands.as_array()?.values();
    if operator == "$and" {
        return operands.find_map(|test| correlation(test, variables));
    }
    let (left, right) = (operands.next()?.as_str()?, operands.next()?.as_str()?);
    [(left, right), (right, left)].into_iter().find_map(|(field, variable)| {
        let (field, variable) = (field.strip_prefix('$')?, variable.strip_prefix("$$")?);
        let at = variables.iter().rposition(|(name, _)| name == variable)?;
        (operator == "$eq" && !field.starts_with('$')).then(|| (field.to_owned(), at))
    })
}

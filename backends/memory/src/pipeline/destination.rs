//! `$out` and `$merge`: where the results of a pipeline go, and on what terms.

use atomdoc_core::{Error, Result, backend::Change};
use bson::{RawDocumentBuf, spec::ElementType as Kind};

use super::{
    UpdatePipeline,
    operands::{collection_name, given, object, stage_list, string},
};
use crate::{
    expression::{Context, Expression, Named, check_variable_name},
    query::Filter,
    values::{Builder, Doc, Value, path},
};

pub(crate) struct Destination {
    /// Without it, the database that the pipeline reads.
    pub database: Option<String>,
    pub collection: String,
    /// Without it, the results replace the collection.
    pub merge: Option<Merge>,
}

pub(crate) struct Merge {
    /// The paths that identify a document.
    pub on: Vec<String>,
    pub unmatched: Unmatched,
    matched: Matched,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unmatched {
    Insert,
    Discard,
    Fail,
}

enum Matched {
    Replace,
    Keep,
    Merge,
    Fail,
    /// Stages, and their variables besides `$$new`.
    Pipeline(Vec<RawDocumentBuf>, Vec<(String, Expression)>),
}

impl Destination {
    /// `None` for a stage of another kind.
    pub fn parse(stage: Doc<'_>, context: &Context) -> Result<Option<Self>> {
        let ((database, collection), merge) = match stage
            .first()
            .filter(|_| stage.iter().count() == 1)
        {
            Some(("$out", spec)) => (out_target(spec)?, None),
            Some(("$merge", spec)) => {
                let optional = &["on", "whenMatched", "whenNotMatched", "let"];
                let specs = match spec.as_str() {
                    Some(_) => vec![Some(spec), None, None, None, None],
                    None => Named::new((14, 40415), &[("into", 40414)], optional).split(spec)?,
                };
                let target = merge_target(specs[0].unwrap_or(Value::NULL))?;
                (target, Some(Merge::parse(&specs[1..], context)?))
            }
            _ => return Ok(None),
        };
        if let Some(name @ ("admin" | "config" | "local")) = database.as_deref() {
            let code = merge.map_or(31321, |_| 31320);
            return Err(Error::server(code, format!("a pipeline cannot write to `{name}`")));
        }
        let code = match (collection.starts_with("system."), collection.contains('$')) {
            (false, false) => return Ok(Some(Self { database, collection, merge })),
            (true, _) => merge.map_or(17385, |_| 31319),
            (_, true) => merge.map_or(20, |_| 73),
        };
        Err(Error::server(code, format!("a pipeline cannot write to `{collection}`")))
    }
}

/// The database, if one is named, and the collection.
type Target = (Option<String>, String);

fn out_target(spec: Value<'_>) -> Result<Target> {
    if spec.as_str().is_some() {
        return in_database(spec, None);
    }
    let required = &[("coll", 40414), ("db", 40414)];
    match Named::new((16990, 40415), required, &["timeseries"]).split(spec)?[..] {
        [Some(collection), database, None] => in_database(collection, database),
        _ => Err(Error::unsupported("$out to a time series")),
    }
}

fn merge_target(spec: Value<'_>) -> Result<Target> {
    if spec.as_str().is_some() {
        return in_database(spec, None);
    }
    let specs = Named::new((51178, 40415), &[("coll", 5786801)], &["db"]).split(spec)?;
    in_database(specs[0].unwrap_or(Value::NULL), specs[1].filter(|it| it.as_str() != Some("")))
}

fn in_database(collection: Value<'_>, database: Option<Value<'_>>) -> Result<Target> {
    let database = given(database).map(|name| string(name, 14)).transpose()?;
    let is_valid = |name: &str| {
        (1..64).contains(&name.len()) && !name.contains(['/', '\\', '.', ' ', '"', '$', '\0'])
    };
    match database.is_none_or(is_valid) {
        true => Ok((database.map(str::to_owned), collection_name(collection, 14)?)),
        false => Err(Error::server(73, "a stage names no valid database")),
    }
}

impl Merge {
    /// The operands are `on`, `whenMatched`, `whenNotMatched` and `let`.
    fn parse(specs: &[Option<Value<'_>>], context: &Context) -> Result<Self> {
        let on = given(specs[0]).map_or_else(|| Ok(vec!["_id".to_owned()]), identifying_paths)?;
        let matched = Matched::parse(given(specs[1]), given(specs[3]), context)?;
        let unmatched = match given(specs[2]).map(|mode| string(mode, 14)).transpose()? {
            None | Some("insert") => Unmatched::Insert,
            Some("discard") => Unmatched::Discard,
            Some("fail") => Unmatched::Fail,
            Some(mode) => return Err(unknown_mode(mode)),
        };
        if matches!(matched, Matched::Keep | Matched::Fail) && unmatched != Unmatched::Insert {
            return Err(Error::server(51181, "these two modes of `$merge` do not go together"));
        }
        Ok(Self { on, unmatched, matched })
    }

    /// The filter for the stored counterpart of a result. A sparse index cannot identify null.
    pub fn filter(&self, result: Doc<'_>, is_sparse: bool, context: &Context) -> Result<Filter> {
        let mut filter = Builder::new();
        for path in &self.on {
            let mut value = Value::document(result);
            for name in path.split('.') {
                value = value.as_doc().and_then(|it| it.get(name)).unwrap_or(Value::NULL);
                if value.as_array().is_some() {
                    return Err(Error::server(51185, format!("`{path}` may not be an array")));
                }
            }
            if is_sparse && value.is_nullish() {
                return Err(Error::server(51132, format!("`{path}` may not be null or missing")));
            }
            let test = filter.open(path, Kind::EmbeddedDocument);
            filter.append("$eq", value);
            filter.close(test);
        }
        Filter::parse(Doc::from(&filter.finish()), context)
    }

    /// Whether each result is inserted, so that a unique index refuses one with a counterpart.
    pub fn only_inserts(&self) -> bool {
        matches!(self.matched, Matched::Fail)
    }

    /// What a result does to its counterpart. Binds the variables that the change uses.
    pub fn change(&self, result: Doc<'_>, context: &mut Context) -> Result<Option<Change>> {
        Ok(Some(match &self.matched {
            Matched::Keep | Matched::Fail => return Ok(None),
            Matched::Replace => Change::Replacement(result.to_buf()),
            Matched::Merge => {
                let mut update = Builder::new();
                update.append("$set", Value::document(result));
                Change::Operators { update: update.finish(), array_filters: Vec::new() }
            }
            Matched::Pipeline(stages, variables) => {
                context.bind("new", Some(Value::document(result)));
                for (name, value) in variables {
                    context.bind(name, value.evaluate(result)?.get());
                }
                Change::Pipeline(stages.clone())
            }
        }))
    }
}

impl Matched {
    fn parse(mode: Option<Value<'_>>, bound: Option<Value<'_>>, context: &Context) -> Result<Self> {
        if let Some(stages) = mode.filter(|mode| mode.as_array().is_some()) {
            return Self::parse_pipeline(stages, bound, context);
        }
        match mode.map(|mode| string(mode, 51191)).transpose()? {
            _ if bound.is_some() => Err(Error::server(51199, "`let` needs a pipeline")),
            None | Some("merge") => Ok(Self::Merge),
            Some("replace") => Ok(Self::Replace),
            Some("keepExisting") => Ok(Self::Keep),
            Some("fail") => Ok(Self::Fail),
            Some(mode) => Err(unknown_mode(mode)),
        }
    }

    fn parse_pipeline(
        stages: Value<'_>,
        bound: Option<Value<'_>>,
        context: &Context,
    ) -> Result<Self> {
        let stages: Vec<_> = stage_list(stages, (14, 14))?.into_iter().map(Doc::to_buf).collect();
        let (mut variables, mut inner) = (Vec::new(), context.clone());
        inner.declare("new");
        for (name, spec) in bound.map_or(Ok(Doc::EMPTY), |spec| object(spec, 14))?.fields() {
            check_variable_name(name)?;
            if name == "new" && spec.as_str() != Some("$$ROOT") {
                return Err(Error::server(51273, "`new` can only stand for `$$ROOT`"));
            }
            variables.push((name.to_owned(), Expression::parse(spec, context)?));
            inner.declare(name);
        }
        UpdatePipeline::parse(&stages, &inner)?;
        Ok(Self::Pipeline(stages, variables))
    }
}

fn unknown_mode(mode: &str) -> Error {
    Error::server(2, format!("`{mode}` is not a mode of `$merge`"))
}

fn identifying_paths(spec: Value<'_>) -> Result<Vec<String>> {
    let mut paths = match spec.as_array() {
        Some(paths) => paths.values().map(|path| string(path, 51134)).collect::<Result<_>>()?,
        None => vec![string(spec, 51186)?],
    };
    paths.iter().copied().try_for_each(path::check)?;
    paths.sort_unstable();
    if paths.is_empty() {
        return Err(Error::server(51187, "`on` needs a field"));
    } else if paths.array_windows().any(|[a, b]| a == b) {
        return Err(Error::server(31465, "`on` names a field twice"));
    }
    Ok(paths.into_iter().map(str::to_owned).collect())
}

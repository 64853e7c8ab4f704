//! From BSON to stages, in the order in which the server would run them.

use atomdoc_core::{Error, Result};

use super::{
    Barrier, BucketAuto, Densify, GeoNear, GraphLookup, Group, Lookup, Pipeline, Redact, Reshape,
    Stage, Step, Unwind, Window,
    engine::slot_based_stages,
    fill,
    needs::Needs,
    operands::{object, source, stage_list, string},
    place::Place,
};
use crate::{
    expression::{Context, Engine, Expression, Measured, Named, check_field_name},
    query::{Filter, Sort},
    values::{Builder, Doc, Number, OwnedValue, Value},
};

const MAX_STAGES: usize = 200;

/// The stages that MongoDB has and this engine lacks.
const UNSUPPORTED: &str = "$changeStream $changeStreamSplitLargeEvent $collStats $currentOp \
    $indexStats $listCatalog $listClusterCatalog $listLocalSessions $listSampledQueries \
    $listSearchIndexes $listSessions $planCacheStats $querySettings $queryStats $rankFusion $score \
    $scoreFusion $search $searchMeta $shardedDataDistribution $vectorSearch";

pub(super) fn pipeline(specs: &[Doc<'_>], context: &Context, place: Place) -> Result<Pipeline> {
    let mut pipeline = Pipeline { stages: Vec::new() };
    let stages = named_stages(specs)?;
    let slot_based = if place.picks_engine { slot_based_stages(&stages) } else { 0 };
    let mut context = context.clone();
    context.measured = match context.measured {
        Measured::By(_) | Measured::NoLonger if place.in_facet => Measured::NoLonger,
        _ => Measured::No,
    };
    for (at, (name, spec)) in stages.into_iter().enumerate() {
        context.engine = if at < slot_based { Engine::SlotBased } else { Engine::Classic };
        pipeline.parse_stage(name, spec, &context, place)?;
        context.measured = match (pipeline.stages.last(), context.measured) {
            (Some(Stage::Step(Step::Match(filter))), Measured::No) => {
                filter.lead().cloned().map_or(Measured::No, Measured::By)
            }
            (Some(Stage::Step(Step::GeoNear(near))), Measured::No) => {
                near.lead().cloned().map_or(Measured::NoLonger, Measured::By)
            }
            (_, Measured::By(_)) if !matches!(name, "$match" | "$sort" | "$skip" | "$limit") => {
                Measured::NoLonger
            }
            (_, as_before) => as_before,
        };
    }
    for at in 0..pipeline.stages.len() {
        if let Stage::Step(Step::Unwind(_)) = pipeline.stages[at]
            && let needs @ Some(_) = Needs::of(&pipeline.stages[at..])
            && let Stage::Step(Step::Unwind(unwind)) = &mut pipeline.stages[at]
        {
            unwind.needs = needs;
        }
    }
    Ok(pipeline)
}

pub(super) fn update(specs: &[Doc<'_>], context: &Context) -> Result<Vec<Reshape>> {
    let mut reshapes: Vec<Reshape> = Vec::new();
    for (name, spec) in named_stages(specs)? {
        let Some(reshape) = Reshape::parse(name, spec, context)? else {
            let mut ignored = Pipeline { stages: Vec::new() };
            let place = Place { no_writing: 72, ..Place::TOP };
            return Err(match ignored.parse_stage(name, spec, context, place) {
                Err(error) if error.operator().is_none() => error,
                _ => Error::server(72, format!("`{name}` is not allowed in an update")),
            });
        };
        let left_over = match reshapes.last_mut() {
            Some(last) => last.absorb(reshape),
            None => Some(reshape),
        };
        reshapes.extend(left_over);
    }
    Ok(reshapes)
}

fn named_stages<'a>(specs: &[Doc<'a>]) -> Result<Vec<(&'a str, Value<'a>)>> {
    if specs.len() > MAX_STAGES {
        return Err(Error::server(7749501, "a pipeline has at most 200 stages"));
    }
    let only_field = |spec: &Doc<'a>| spec.first().filter(|_| spec.iter().count() == 1);
    let stages: Option<_> = specs.iter().map(only_field).collect();
    stages.ok_or_else(|| Error::server(40323, "a stage must have exactly one field"))
}

fn count(spec: Value<'_>, code: i32) -> Result<usize> {
    let count = spec.as_number().and_then(|number| number.exact_i64()?.try_into().ok());
    count.ok_or_else(|| Error::server(code, "a count must be whole and not negative"))
}

fn sort_by(path: &str, direction: i32, context: &Context) -> Result<Stage> {
    let mut spec = Builder::new();
    spec.append(path, OwnedValue::from(direction).view());
    let sort = Sort::parse(Doc::from(&spec.finish()), context)?;
    Ok(Stage::Barrier(Barrier::Sort(sort)))
}

impl Pipeline {
    fn parse_stage(
        &mut self,
        name: &str,
        spec: Value<'_>,
        context: &Context,
        place: Place,
    ) -> Result<()> {
        if let Some(reshape) = Reshape::parse(name, spec, context)? {
            self.push_step(Step::Reshape(reshape));
            return Ok(());
        }
        let step = match name {
            "$match" => Step::Match(self.filter(object(spec, 15959)?, context, place)?),
            "$geoNear" => {
                let (filter, near) = GeoNear::parse(spec, context)?;
                if place.in_facet || !self.stages.is_empty() {
                    let code = if place.in_facet { 40600 } else { 40603 };
                    return Err(Error::server(code, "`$geoNear` must be the first stage"));
                }
                self.push_step(Step::Match(filter));
                Step::GeoNear(near)
            }
            "$skip" => Step::Skip(count(spec, 5107200)?),
            "$limit" => match count(spec, 5107201)? {
                0 => return Err(Error::server(15958, "a limit must be above zero")),
                limit => Step::Limit(limit),
            },
            "$unwind" => Step::Unwind(Unwind::parse(spec)?),
            "$lookup" => Step::Lookup(Box::new(Lookup::parse(spec, context, place)?)),
            "$graphLookup" => Step::GraphLookup(Box::new(GraphLookup::parse(spec, context)?)),
            "$redact" => Step::Redact(Redact::parse(spec, context)?),
            "$fill" => {
                let mut stages = fill::stages(spec)?.into_iter();
                return stages.try_for_each(|(name, spec)| {
                    self.parse_stage(name, spec.view(), context, place)
                });
            }
            "$densify" => {
                let (order, densify) = Densify::parse(spec, context)?;
                self.stages
                    .extend([Barrier::Sort(order), Barrier::Densify(densify)].map(Stage::Barrier));
                return Ok(());
            }
            "$documents" if !self.stages.is_empty() => {
                return Err(Error::server(40602, "`$documents` must be the first stage"));
            }
            _ => {
                self.stages.push(Stage::Barrier(barrier(name, spec, context, place)?));
                match name {
                    "$sortByCount" => self.stages.push(sort_by("count", -1, context)?),
                    "$bucket" => self.stages.push(sort_by("_id", 1, context)?),
                    _ => {}
                }
                return Ok(());
            }
        };
        if !matches!(&step, Step::Match(filter) if filter.is_empty()) {
            self.push_step(step);
        }
        Ok(())
    }

    fn filter(&self, spec: Doc<'_>, context: &Context, place: Place) -> Result<Filter> {
        let filter = Filter::parse_query(spec, &context.without_near())?;
        match filter.lead() {
            Some(_) if !self.stages.is_empty() || place.in_facet => {
                Err(Error::server(17313, "`$text` must be in the first stage"))
            }
            _ => Ok(filter),
        }
    }

    /// Moves a step ahead of those that do not affect it, so that they see fewer documents and an
    /// index can serve it, and merges it with one of its kind.
    fn push_step(&mut self, step: Step) {
        let overtakes = |earlier: &&Stage| match (&step, earlier) {
            (Step::Match(_), Stage::Barrier(Barrier::Sort(_))) => true,
            (Step::Match(filter), Stage::Step(Step::Reshape(reshape))) => reshape.keeps(filter),
            (Step::Match(filter), Stage::Step(Step::Lookup(lookup))) => lookup.yields_to(filter),
            (Step::Skip(_) | Step::Limit(_), Stage::Step(earlier)) => {
                matches!(
                    earlier,
                    Step::Reshape(_) | Step::GeoNear(_) | Step::Lookup(_) | Step::GraphLookup(_)
                )
            }
            _ => false,
        };
        let at = self.stages.len() - self.stages.iter().rev().take_while(overtakes).count();
        let left_over = match (self.stages[..at].last_mut(), step) {
            (Some(Stage::Step(Step::Match(earlier))), Step::Match(filter)) => {
                *earlier = earlier.clone().and(filter);
                None
            }
            (Some(Stage::Step(Step::Reshape(earlier))), Step::Reshape(reshape)) => {
                earlier.absorb(reshape).map(Step::Reshape)
            }
            (_, step) => Some(step),
        };
        self.stages.splice(at..at, left_over.map(Stage::Step));
    }
}

fn barrier(name: &str, spec: Value<'_>, context: &Context, place: Place) -> Result<Barrier> {
    match name {
        "$sort" => match object(spec, 15973)? {
            keys if keys.is_empty() => Err(Error::server(15976, "`$sort` needs a key")),
            keys => Sort::parse(keys, context).map(Barrier::Sort),
        },
        "$group" => Group::parse(spec, context).map(Barrier::Group),
        "$sortByCount" => Group::parse_counted(spec, context).map(Barrier::Group),
        "$bucket" => Group::parse_buckets(spec, context).map(Barrier::Group),
        "$bucketAuto" => BucketAuto::parse(spec, context).map(Barrier::BucketAuto),
        "$setWindowFields" => Ok(Barrier::Window(Box::new(Window::parse(spec, context)?))),
        "$sample" => sample_size(spec).map(Barrier::Sample),
        "$documents" => documents(spec, context, place),
        "$count" => count_field(spec).map(Barrier::Count),
        "$out" | "$merge" => {
            let code = if place.in_facet { 40600 } else { place.no_writing };
            Err(Error::server(code, format!("`{name}` can only end an aggregation")))
        }
        "$facet" => facet(spec, context, place),
        "$unionWith" => union(spec, context, place),
        _ if UNSUPPORTED.split(' ').any(|known| known == name) || name.starts_with("$_") => {
            Err(Error::unsupported(name))
        }
        _ => Err(Error::server(40324, format!("`{name}` is not a pipeline stage"))),
    }
}

fn sample_size(spec: Value<'_>) -> Result<usize> {
    let specs = Named::new((28745, 28748), &[("size", 28749)], &[]).split(spec)?;
    let size = specs[0].and_then(Value::as_number);
    let code = match size.map(Number::coerced) {
        Some(size @ 1..) => return Ok(size.try_into().unwrap_or(usize::MAX)),
        Some(_) => 28747,
        None => 28746,
    };
    Err(Error::server(code, "`$sample` needs a `size` above zero"))
}

fn documents(spec: Value<'_>, context: &Context, place: Place) -> Result<Barrier> {
    if place.in_facet {
        return Err(Error::server(40600, "`$documents` is not allowed within `$facet`"));
    } else if !place.lacks_collection {
        return Err(Error::server(73, "`$documents` is not allowed on a collection"));
    }
    Expression::parse(spec, context).map(Barrier::Documents)
}

fn count_field(spec: Value<'_>) -> Result<String> {
    let code = match string(spec, 40156)? {
        "" => 40157,
        name if name.starts_with('$') => 40158,
        name if name.contains('\0') => 40159,
        name if name.contains('.') => 40160,
        "_id" => 9039800,
        name => return Ok(name.to_owned()),
    };
    Err(Error::server(code, "`$count` needs a plain field name other than `_id`"))
}

fn facet(spec: Value<'_>, context: &Context, place: Place) -> Result<Barrier> {
    let specs = spec.as_doc().filter(|specs| !specs.is_empty());
    let specs = specs.ok_or_else(|| Error::server(40169, "`$facet` needs named pipelines"))?;
    let mut facets = Vec::new();
    for (name, spec) in specs.fields() {
        check_field_name(name)?;
        let stages = stage_list(spec, (40170, 40171))?;
        facets.push((
            name.to_owned(),
            pipeline(&stages, context, Place { in_facet: true, picks_engine: false, ..place })?,
        ));
    }
    match place.in_facet {
        true => Err(Error::server(40600, "`$facet` is not allowed within `$facet`")),
        false => Ok(Barrier::Facet(facets)),
    }
}

fn union(spec: Value<'_>, context: &Context, place: Place) -> Result<Barrier> {
    let specs = match spec.as_str() {
        Some(_) => vec![Some(spec), None],
        None => Named::new((9, 40415), &[], &["coll", "pipeline"]).split(spec)?,
    };
    let stages = specs[1].map(|spec| stage_list(spec, (14, 14))).transpose()?;
    let stages = stages.unwrap_or_default();
    let collection = source(specs[0], &stages, 14)?;
    let pipeline = pipeline(&stages, context, place.nested(&collection, 31441)?)?;
    Ok(Barrier::Union(collection, pipeline))
}

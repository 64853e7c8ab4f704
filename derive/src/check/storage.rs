//! What a capped collection and a time series cannot have.

use syn::Ident;

use super::Errors;
use crate::model::{Index, IndexPart, Model, PartKind, Role, Storage, Target};

pub fn model(model: &mut Model, errors: &mut Errors) {
    let Some((span, mut storage)) = model.storage.take() else { return };
    let position = |name: &Ident| {
        let at = model.fields.iter().position(|it| it.ident == *name && model.is_common(it));
        at.ok_or_else(|| {
            syn::Error::new(name.span(), format!("`{}` stores no field `{name}`", model.ident))
        })
    };
    let needs_transactions = model.hook.is_some() || model.fields.iter().any(|it| it.is_gapless);
    let problem = match &mut storage {
        Storage::Clustered => None,
        _ if needs_transactions => Some(
            "`on_change` and `gapless` need a transaction, which cannot write to a capped collection \
             or a time series",
        ),
        Storage::Capped { .. } => (!model.shard_key.is_empty()
            || model.indexes.iter().any(|it| it.ttl_seconds.is_some()))
        .then_some("a capped collection has no `shard_key` and no `ttl`"),
        Storage::TimeSeries { time, meta, ttl_seconds, .. } => {
            let fields = meta.iter().chain([&*time]).map(position).collect::<syn::Result<Vec<_>>>();
            let Some(fields) = errors.keep(fields) else { return };
            let at = fields[fields.len() - 1];
            let expires =
                |it: &mut Index| it.ttl_seconds.is_some() && it.parts[0].target.field() == Some(at);
            *ttl_seconds = model.indexes.extract_if(.., expires).find_map(|it| it.ttl_seconds);
            // A server creates an index on `meta` and `time` by itself, so the model declares it
            // too.
            let is_own = |it: &Index| {
                it.parts.iter().map(|it| it.target.field()).eq(fields.iter().copied().map(Some))
            };
            if meta.is_some() && !model.indexes.iter().any(is_own) {
                let part = |at: &usize| IndexPart {
                    target: Target::Field(*at),
                    kind: PartKind::Ascending,
                };
                model.indexes.push(Index::new(span, false, fields.iter().map(part).collect()));
            }
            series_problem(model, at)
        }
    };
    problem.into_iter().for_each(|problem| errors.add(span, problem));
    model.storage = Some((span, storage));
}

fn series_problem(model: &Model, time: usize) -> Option<&'static str> {
    let is_refused = |it: &Index| it.unique || it.is_searched() || it.ttl_seconds.is_some();
    if model.fields[time].is_option() {
        Some("every measurement has a time, so that cannot be an `Option`")
    } else if model.id().is_some() {
        Some("a time series does not keep an `_id` unique; remove that field")
    } else if model.indexes.iter().any(is_refused) {
        Some("a time series has no unique, text or geo index, and a `ttl` only on its time")
    } else if model.watch
        || !model.invariants.is_empty()
        || !model.shard_key.is_empty()
        || model.with_role(Role::Version).or(model.with_role(Role::DeletedAt)).is_some()
    {
        Some("a time series takes no `watch`, `invariant`, `shard_key`, `version` or `deleted_at`")
    } else {
        None
    }
}

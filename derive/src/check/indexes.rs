//! The indexes that are declared or implied, and the shard key.

use std::{collections::HashSet, mem};

use quote::format_ident;
use syn::{Ident, parse_quote};

use crate::{
    Errors,
    model::{Content, Field, Index, IndexPart, Model, PartKind, Role, Target},
};

pub fn model(model: &mut Model, errors: &mut Errors) {
    for mut index in mem::take(&mut model.indexes) {
        if errors
            .keep(resolve(model, &mut index).and_then(|()| check_kind(model, &index)))
            .is_some()
        {
            add(model, index);
        }
    }
    let unknown = model.shard_key.iter().map(|part| find(model, &part.field, &[]).err());
    if let Some(error) = unknown.flatten().next() {
        errors.0.push(error);
        model.shard_key.clear();
    }
    imply(model);
    distinct_keys(model, errors);
    sharding(model, errors);
}

/// The position of the field of this name, in the variant if one is given.
fn find(model: &Model, name: &Ident, variants: &[usize]) -> syn::Result<usize> {
    let is_named = |field: &Field| {
        (field.ident == *name || !model.variants().is_empty() && *name == field.name)
            && !field.serde.flatten
            && variants.iter().all(|variant| field.variants.contains(variant))
    };
    let owner = variants.first().map_or(&model.ident, |at| &model.variants()[*at].ident);
    let message =
        match Vec::from_iter((0..model.fields.len()).filter(|at| is_named(&model.fields[*at])))[..]
        {
            [at] => return Ok(at),
            [] => format!("`{owner}` stores no field `{name}`"),
            _ => format!(
                "the variants declare `{name}` in different ways; put the index on one of them"
            ),
        };
    Err(syn::Error::new(name.span(), message))
}

fn resolve(model: &Model, index: &mut Index) -> syn::Result<()> {
    for part in &mut index.parts {
        let Target::Name(name) = &part.target else { continue };
        part.target = match model.tag_name().filter(|tag| name == tag) {
            Some(tag) => {
                let constant = format_ident!("{}", tag.to_uppercase());
                Target::Path(parse_quote!(Self::#constant))
            }
            None => Target::Field(find(model, name, &index.variants)?),
        };
    }
    let fields = || index.parts.iter().filter_map(|part| Some(&model.fields[part.target.field()?]));
    let is_ordered = matches!(index.parts[0].kind, PartKind::Ascending | PartKind::Descending);
    if is_ordered && index.parts.len() == 1 && fields().any(|field| model.is_id(field)) {
        return Err(syn::Error::new(index.span, "`_id` always has a unique index"));
    }
    // Documents of the variants that lack one of its fields would all collide on null. So the index
    // covers only the variants that have them all.
    if index.unique && index.variants.is_empty() && fields().any(|field| !model.is_common(field)) {
        let has_all =
            |at: &usize| fields().all(|it| model.is_common(it) || it.variants.contains(at));
        let variants = Vec::from_iter((0..model.variants().len()).filter(has_all));
        if variants.is_empty() {
            return Err(syn::Error::new(index.span, "no variant has all of these fields"));
        }
        index.variants = variants;
    }
    Ok(())
}

/// Refuses what MongoDB would, and what would make `search` or `near` fail.
fn check_kind(model: &Model, index: &Index) -> syn::Result<()> {
    let is_special =
        |part: &&IndexPart| !matches!(part.kind, PartKind::Ascending | PartKind::Descending);
    let special = Vec::from_iter(index.parts.iter().filter(is_special));
    let has = |name: &str| index.settings.iter().any(|(own, _)| own == name);
    let texts = index.parts.iter().take_while(|it| matches!(it.kind, PartKind::Text(_))).count();
    let is_wild = special.iter().any(|part| part.kind == PartKind::Wildcard);
    let problem = if index.unique && !special.is_empty() {
        "only an index of plain fields can be unique"
    } else if index.unique && has("sparse") {
        "a unique index already leaves `None` out; remove `sparse`"
    } else if has("sparse") && (is_wild || index.partial.is_some() || !index.variants.is_empty()) {
        "a wildcard index, a partial one and that of a variant cannot be `sparse`"
    } else if special.len() > texts.max(1) || index.has_text() && texts == 0 {
        "an index has one `text(..)`, `geo(..)`, `hashed(..)` or `wildcard(..)`, and `text(..)` comes first"
    } else if index.is_searched()
        && (index.partial.is_some()
            || index.collation.is_some()
            || has("hidden")
            || !index.variants.is_empty())
    {
        "every search needs its text or geo index, so that takes no `partial`, `collation` or `hidden`, \
         and goes on the type and not on a variant"
    } else if has("language") && !index.has_text() {
        "only a text index has a `language`"
    } else if index.has_text() && model.indexes.iter().any(Index::has_text) {
        "a collection has one text index; list all its fields in one `text(..)`"
    } else {
        return Ok(());
    };
    Err(syn::Error::new(index.span, problem))
}

/// Variants that declare the same plain index share it, so that it serves a filter on all of them.
fn add(model: &mut Model, index: Index) {
    let plain = |it: &Index| {
        let is_plain = !it.unique
            && !it.variants.is_empty()
            && it.name.is_none()
            && it.partial.is_none()
            && it.collation.is_none()
            && it.settings.is_empty();
        let parts = it.parts.iter().map(|part| Some((part.target.field()?, part.kind)));
        Some((parts.collect::<Option<Vec<_>>>().filter(|_| is_plain)?, it.ttl_seconds))
    };
    let count = model.variants().len();
    let has_other = model.variants().iter().any(|it| matches!(it.content, Content::Other));
    match model
        .indexes
        .iter_mut()
        .find(|known| plain(known).is_some() && plain(known) == plain(&index))
    {
        Some(known) => {
            known.variants.extend(index.variants);
            if known.variants.len() == count && !has_other {
                known.variants.clear();
            }
        }
        None => model.indexes.push(index),
    }
}

/// An `auto_increment` field is unique, and the tenant is part of every unique, text and geo index.
fn imply(model: &mut Model) {
    let with_role = |role| model.fields.iter().position(|field| field.role == role);
    let part = |at| IndexPart { target: Target::Field(at), kind: PartKind::Ascending };
    if let Some(at) = with_role(Role::AutoIncrement).filter(|at| !model.is_id(&model.fields[*at])) {
        let is_its_own = |index: &Index| {
            index.unique
                && index.variants.is_empty()
                && matches!(&index.parts[..], [part] if part.target.field() == Some(at))
        };
        if !model.indexes.iter().any(is_its_own) {
            model.indexes.push(Index::new(model.fields[at].role_span, true, vec![part(at)]));
        }
    }
    let Some(tenant) = with_role(Role::Tenant) else { return };
    for index in model.indexes.iter_mut().filter(|index| index.unique || index.is_searched()) {
        if index.parts.iter().all(|part| part.target.field() != Some(tenant)) {
            // In a text or geo index the tenant goes last. If it came first, the index could not
            // serve a search of all tenants.
            index.parts.insert(if index.unique { 0 } else { index.parts.len() }, part(tenant));
        }
    }
}

fn distinct_keys(model: &mut Model, errors: &mut Errors) {
    let mut seen = HashSet::new();
    for index in mem::take(&mut model.indexes) {
        let key = model
            .key_fields(&index)
            .map(|fields| Vec::from_iter(fields.iter().map(|it| it.name.clone())));
        if key.is_some_and(|key| !seen.insert((key, index.variants.clone()))) {
            errors.add(index.span, "these fields already have a unique index");
        } else {
            model.indexes.push(index);
        }
    }
}

/// Each shard checks only its own documents, so a unique index must start with the shard key.
fn sharding(model: &mut Model, errors: &mut Errors) {
    let names: Vec<&Ident> = model.shard_key.iter().map(|part| &part.field).collect();
    let key = Vec::from_iter(names.iter().filter_map(|name| find(model, name, &[]).ok()));
    for (name, field) in names.iter().zip(key.iter().map(|at| &model.fields[*at])) {
        if changes(field) {
            errors.add(
                name.span(),
                format!(
                    "a shard key must not change: declare `{name}` `#[document(set_on_insert)]`"
                ),
            );
        } else if !model.is_common(field) {
            errors.add(
                name.span(),
                format!("a shard key must be in every variant, and `{name}` is not"),
            );
        }
    }
    let names = names.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    model.indexes.retain(|index| {
        let leading = index.parts.iter().take(key.len()).filter_map(|part| part.target.field());
        let enforced = leading.eq(key.iter().copied()) && index.collation.is_none();
        let refused = index.unique && !key.is_empty() && !enforced;
        if refused {
            let message = format!(
                "a sharded collection cannot enforce this: a unique index must start with the \
                 shard key ({names}) and have no collation"
            );
            errors.add(index.span, message);
        }
        !refused
    });
}

fn changes(field: &Field) -> bool {
    field.role.is_settable()
        || matches!(field.role, Role::Inc | Role::Version | Role::UpdatedAt | Role::DeletedAt)
}

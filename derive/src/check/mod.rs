//! Rules across attributes, and what the roles imply. Each rule is a function.

mod indexes;
mod storage;
mod variants;

use std::collections::HashSet;

use syn::{Expr, ExprLit, Lit, spanned::Spanned};

use crate::{
    Errors,
    model::{Content, Default, Field, Index, Kind, Layout, Model, Role, Storage},
    types,
};

pub fn model(model: &mut Model, errors: &mut Errors) {
    if matches!(model.layout, Layout::Leaf) {
        return;
    }
    let mut names = HashSet::new();
    for field in &model.fields {
        stored_name(field, &mut names, errors);
        role_fits(model, field, errors);
    }
    if model.kind == Kind::Document {
        collection(model, errors);
        id(model, errors);
    }
    variants::model(model, errors);
    if model.kind == Kind::Document {
        kept_roles(model, errors);
        indexes::model(model, errors);
        storage::model(model, errors);
        expiry_is_unseen(model, errors);
        aliases(model, errors);
    }
}

fn is_no_name(name: &str) -> bool {
    name.is_empty() || name.starts_with('$') || name.contains(['.', '\0'])
}

const NO_NAME: &str = "a stored name cannot be empty, hold `.` or NUL, or start with `$`";

fn stored_name<'a>(
    field: &'a Field,
    taken: &mut HashSet<(&'a [usize], String)>,
    errors: &mut Errors,
) {
    let span = field.serde.rename.as_ref().map_or(field.ident.span(), |name| name.span());
    let name = field.stored.as_str();
    for alias in &field.serde.aliases {
        if is_no_name(&alias.value()) || alias.value() == "_id" {
            errors.add(
                alias.span(),
                "an alias cannot be empty or `_id`, hold `.` or NUL, or start with `$`",
            );
        } else if !taken.insert((&field.variants, alias.value())) {
            errors.add(alias.span(), format!("two fields are stored as `{}`", alias.value()));
        }
    }
    if field.serde.flatten {
        if field.is_option() || field.is_custom() {
            errors.add(
                span,
                "atomdoc cannot tell the paths of a flattened `Option` or `with` field; flatten a \
                 struct, an enum or a map",
            );
        }
    } else if is_no_name(name) {
        errors.add(span, NO_NAME);
    } else if !taken.insert((&field.variants, name.to_owned())) {
        errors.add(span, format!("two fields are stored as `{name}`"));
    }
    if let Some(skip) = field
        .serde
        .skip_serializing_if
        .as_ref()
        .filter(|_| !field.may_be_missing() && !field.may_be_option())
    {
        errors.add(
            skip.span(),
            "add `default`, or a document that leaves this field out will not decode",
        );
    }
}

fn role_fits(model: &Model, field: &Field, errors: &mut Errors) {
    let mut refuse = |message: &str| errors.add(field.role_span, message);
    let is_number = matches!(field.role, Role::Version | Role::AutoIncrement);
    if field.serde.flatten
        && !matches!(field.role, Role::Set | Role::SetOnInsert | Role::Inc | Role::SetInc)
    {
        refuse("the library cannot keep a flattened field");
    } else if is_number && field.is_custom() {
        refuse("the library counts this field, so it cannot be stored through `with`");
    } else if field.generate.is_some() && (field.role.kept_name().is_some() || field.serde.flatten)
    {
        refuse("`generate` cannot fill a field that is flattened, or that the library keeps");
    } else if field.role == Role::Tenant && field.may_be_missing() {
        refuse("every document has a tenant, so this field cannot be optional or have a default");
    } else if field.role == Role::DeletedAt && !field.is_option() && !field.may_be_option() {
        refuse("a document that is not deleted has no such time, so this must be an `Option`");
    } else if model.is_id(field)
        && !matches!(field.role, Role::Set | Role::SetOnInsert | Role::AutoIncrement)
    {
        refuse("`_id` never changes; the only role that it can take is `auto_increment`");
    }
    if let Some(span) = field.per_tenant {
        if field.role != Role::AutoIncrement || model.with_role(Role::Tenant).is_none() {
            errors.add(
                span,
                "`per_tenant` goes with `auto_increment`, in a struct that has a `tenant` field",
            );
        } else if model.is_id(field) {
            errors.add(
                span,
                "`_id` is unique across all tenants, so it cannot be numbered per tenant",
            );
        }
    }
}

fn collection(model: &Model, errors: &mut Errors) {
    let Some(collection) = &model.collection else {
        // If there is an error already, it may have stopped the parser before it reached
        // `collection`.
        if errors.0.is_empty() {
            errors
                .add(model.ident.span(), "name the collection: `#[document(collection = \"…\")]`");
        }
        return;
    };
    let Expr::Lit(ExprLit { lit: Lit::Str(name), .. }) = collection else { return };
    let name = name.value();
    if name.is_empty() || name.contains(['$', '\0']) || name.starts_with("system.") {
        errors.add(
            collection.span(),
            "a collection's name cannot be empty, hold `$` or NUL, or start with `system.`",
        );
    }
}

fn id(model: &mut Model, errors: &mut Errors) {
    if model.id().is_none() {
        return without_id(model, errors);
    }
    for id in model.fields.iter_mut().filter(|field| field.stored == "_id" && !field.serde.flatten)
    {
        if id.role != Role::AutoIncrement {
            id.role = Role::SetOnInsert;
        }
        // A constant default would give every new document the same `_id`.
        id.serde.default.take_if(|default| !matches!(default, Default::Function(_)));
    }
}

fn without_id(model: &mut Model, errors: &mut Errors) {
    let is_meant = |field: &&Field| {
        let has_attribute = field.attributes.iter().any(|it| it.path().is_ident("document"));
        field.name == "id" && types::is_named(field.inner_type(), &["ObjectId"]) && !has_attribute
    };
    if let Some(field) = model.fields.iter().find(is_meant) {
        errors.add(
            field.ident.span(),
            "this is not stored as `_id`: add `#[serde(rename = \"_id\")]` or, if it is another id, \
             `#[document(set)]`",
        );
    }
    let bodies: Vec<_> = match &mut model.layout {
        Layout::Struct(body) => vec![body],
        Layout::Enum(_, variants) => {
            let contents = variants.iter_mut().map(|variant| &mut variant.content);
            contents
                .filter_map(|it| if let Content::Fields(body) = it { Some(body) } else { None })
                .collect()
        }
        _ => Vec::new(),
    };
    bodies.into_iter().for_each(|body| body.unwritten.push("_id".to_owned()));
}

fn kept_roles(model: &Model, errors: &mut Errors) {
    for (name, role) in Role::KEPT {
        let mut seen = HashSet::new();
        for again in model.fields.iter().filter(|it| it.role == role && !seen.insert(&it.variants))
        {
            errors.add(again.role_span, format!("only one field can be `{name}`"));
        }
    }
}

/// The server deletes an expired document by itself, so no hook can run.
fn expiry_is_unseen(model: &Model, errors: &mut Errors) {
    let expiring = model.indexes.iter().find(|index| index.ttl_seconds.is_some());
    match (expiring.filter(|_| model.hook.is_some()), model.expires_unseen) {
        (Some(index), None) => errors.add(
            index.span,
            "the `on_change` hook will not see a document expire; add `expires_unseen` beside \
             `on_change` to accept that, or delete old documents from a job instead of by `ttl`",
        ),
        (None, Some(span)) => {
            errors.add(span, "`expires_unseen` goes with `on_change` and a `ttl`")
        }
        _ => {}
    }
}

/// Refuses an alias where the server or the library knows a field by one name.
fn aliases(model: &Model, errors: &mut Errors) {
    for (at, field) in model.fields.iter().enumerate() {
        let Some(alias) = field.serde.aliases.first() else { continue };
        let mut indexes = model
            .indexes
            .iter()
            .filter(|it| it.parts.iter().any(|part| part.target.field() == Some(at)));
        let is_series_field = matches!(&model.storage, Some((_, Storage::TimeSeries { time, meta, .. })) if *time == field.ident || meta.as_ref() == Some(&field.ident));
        let place = match field.role.kept_name() {
            Some(role) if !matches!(field.role, Role::CreatedAt | Role::UpdatedAt) => {
                format!("`{role}`")
            }
            _ if indexes.clone().any(|index| index.unique) => "a unique key".to_owned(),
            _ if indexes.any(Index::is_searched) => "a text or geo index".to_owned(),
            _ if model.shard_key.iter().any(|part| part.field == field.ident) => {
                "a shard key".to_owned()
            }
            _ if is_series_field => "a time series".to_owned(),
            _ => continue,
        };
        let message = format!(
            "`{}` cannot have an `alias`, because {place} would not hold under two names; rename the \
             stored field in a migration",
            field.ident
        );
        errors.add(alias.span(), message);
    }
}

/// Whether each field's constant has a name of its own. If not, no code can be emitted.
pub fn has_distinct_constants(model: &Model, errors: &mut Errors) -> bool {
    let mut taken = HashSet::new();
    for field in model.fields.iter().filter(|field| field.variants.is_empty()) {
        let constant = field.name.to_uppercase();
        if !taken.insert(constant.clone()) {
            let message = format!(
                "two fields would have the constant `{constant}`; rename one, and keep its stored \
                 name with `#[serde(rename = \"…\")]`"
            );
            errors.add(field.ident.span(), message);
            return false;
        }
    }
    true
}

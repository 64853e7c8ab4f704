//! Rules across attributes, and what the roles imply. Each rule is a function.

use std::collections::HashSet;

use syn::{Ident, spanned::Spanned};

use crate::{
    Errors,
    model::{Default, Field, Index, IndexPart, Kind, Model, Order, Role, Target},
};

pub fn model(model: &mut Model, errors: &mut Errors) {
    let mut names = HashSet::new();
    for field in &model.fields {
        stored_name(model, field, &mut names, errors);
        role_fits(model, field, errors);
    }
    if model.kind == Kind::Document {
        collection(model, errors);
        id(model, errors);
        kept_roles(model, errors);
        index_fields(model, errors);
        imply_indexes(model);
        distinct_keys(model, errors);
        sharding(model, errors);
    }
}

fn stored_name<'a>(
    model: &Model,
    field: &'a Field,
    taken: &mut HashSet<&'a str>,
    errors: &mut Errors,
) {
    let span = field.serde.rename.as_ref().map_or(field.ident.span(), |name| name.span());
    let name = field.stored.as_str();
    if let Some(alias) = field.serde.alias.filter(|_| !model.is_id(field)) {
        errors.add(
            alias,
            "filters and updates would miss documents that use the alias; rename the stored field \
             in a migration",
        );
    }
    if field.serde.flatten {
        if field.is_option() || field.is_custom() {
            errors.add(
                span,
                "atomdoc cannot tell the paths of a flattened `Option` or `with` field; flatten a \
                 struct, an enum or a map",
            );
        }
    } else if name.is_empty() || name.starts_with('$') || name.contains(['.', '\0']) {
        errors.add(span, "a stored name cannot be empty, hold `.` or NUL, or start with `$`");
    } else if !taken.insert(name) {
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
    } else if field.role.counts() && field.is_custom() && field.order != Some(Order::Ordered) {
        refuse("if `with` stores this `inc` field as a number, say so with `#[document(ordered)]`");
    } else if field.role == Role::Tenant && field.may_be_missing() {
        refuse("every document has a tenant, so this field cannot be optional or have a default");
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
        // The attribute may be there with a mistake before the name, which is reported already.
        if errors.0.is_empty() {
            errors
                .add(model.ident.span(), "name the collection: `#[document(collection = \"…\")]`");
        }
        return;
    };
    let name = collection.value();
    if name.is_empty() || name.contains(['$', '\0']) || name.starts_with("system.") {
        errors.add(
            collection.span(),
            "a collection's name cannot be empty, hold `$` or NUL, or start with `system.`",
        );
    }
}

fn id(model: &mut Model, errors: &mut Errors) {
    let Some(id) =
        model.fields.iter_mut().find(|field| field.stored == "_id" && !field.serde.flatten)
    else {
        return errors.add(
            model.ident.span(),
            "a document needs an `_id`: add `#[serde(rename = \"_id\")] id: ObjectId`",
        );
    };
    if id.role != Role::AutoIncrement {
        id.role = Role::SetOnInsert;
    }
    // A constant default would give every new document the same `_id`.
    id.serde.default.take_if(|default| !matches!(default, Default::Function(_)));
}

fn kept_roles(model: &Model, errors: &mut Errors) {
    for (name, role) in Role::KEPT {
        for again in model.fields.iter().filter(|field| field.role == role).skip(1) {
            errors.add(again.role_span, format!("only one field can be `{name}`"));
        }
    }
}

fn index_fields(model: &mut Model, errors: &mut Errors) {
    let indexes = std::mem::take(&mut model.indexes);
    let mut is_stored = |ident: &Ident| {
        let found = model.field(ident).is_some_and(|field| !field.serde.flatten);
        if !found {
            errors.add(ident.span(), format!("`{}` stores no field `{ident}`", model.ident));
        }
        found
    };
    let known = |index: &Index| {
        index.parts.iter().filter_map(|part| part.target.field()).all(&mut is_stored)
    };
    let indexes: Vec<Index> = indexes.into_iter().filter(known).collect();
    if !model.shard_key.iter().all(|part| is_stored(&part.field)) {
        model.shard_key.clear();
    }
    for index in indexes {
        if is_only_on(&index, model.id()) {
            errors.add(index.span, "`_id` always has a unique index");
        } else {
            model.indexes.push(index);
        }
    }
}

fn is_only_on(index: &Index, field: Option<&Field>) -> bool {
    let ([part], Some(field)) = (&index.parts[..], field) else { return false };
    part.target.field() == Some(&field.ident)
}

/// An `auto_increment` field is unique, and the tenant is part of every unique index.
fn imply_indexes(model: &mut Model) {
    let part =
        |field: &Field| IndexPart { target: Target::Field(field.ident.clone()), descending: false };
    let numbered = model.with_role(Role::AutoIncrement).filter(|field| !model.is_id(field));
    let has_index = model.indexes.iter().any(|index| index.unique && is_only_on(index, numbered));
    if let Some(field) = numbered.filter(|_| !has_index) {
        let (span, parts) = (field.role_span, vec![part(field)]);
        model.indexes.push(Index {
            span,
            unique: true,
            parts,
            name: None,
            partial: None,
            collation: None,
        });
    }
    let Some(tenant) = model.fields.iter().find(|field| field.role == Role::Tenant) else { return };
    for index in model.indexes.iter_mut().filter(|index| index.unique) {
        if index.parts.iter().all(|part| part.target.field() != Some(&tenant.ident)) {
            index.parts.insert(0, part(tenant));
        }
    }
}

fn distinct_keys(model: &mut Model, errors: &mut Errors) {
    let mut seen = HashSet::new();
    for index in std::mem::take(&mut model.indexes) {
        let key = model
            .key_fields(&index)
            .map(|fields| Vec::from_iter(fields.iter().map(|field| field.ident.clone())));
        if key.is_some_and(|key| !seen.insert(key)) {
            errors.add(index.span, "these fields already have a unique index");
        } else {
            model.indexes.push(index);
        }
    }
}

/// Each shard checks only its own documents, so a unique index must start with the shard key.
fn sharding(model: &mut Model, errors: &mut Errors) {
    let key: Vec<&Ident> = model.shard_key.iter().map(|part| &part.field).collect();
    for ident in key.iter().filter(|ident| model.field(ident).is_some_and(changes)) {
        errors.add(
            ident.span(),
            format!("a shard key must not change: declare `{ident}` `#[document(set_on_insert)]`"),
        );
    }
    let names = key.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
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
    field.role.is_settable() || matches!(field.role, Role::Inc | Role::Version | Role::UpdatedAt)
}

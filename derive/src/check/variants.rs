//! Which fields the variants of an enum share, and what a document needs in each of them.

use std::{collections::HashMap, mem};

use quote::quote;

use super::{NO_NAME, is_no_name};
use crate::{
    Errors,
    model::{Content, Default, Field, Kind, Layout, Model, Tagging, Variant},
};

pub fn model(model: &mut Model, errors: &mut Errors) {
    let Layout::Enum(tagging, variants) = &model.layout else { return };
    let names = match tagging {
        Tagging::External => {
            let holding = variants.iter().filter(|it| matches!(it.content, Content::Fields(_)));
            holding.map(|variant| &variant.stored).collect()
        }
        Tagging::Internal { tag } => vec![tag],
        Tagging::Adjacent { tag, content } => vec![tag, content],
    };
    if names.into_iter().any(|name| is_no_name(name)) {
        errors.add(model.ident.span(), NO_NAME);
    }
    share_fields(model);
    if model.kind == Kind::Document {
        common_fields(model, errors);
    }
}

/// Everything that a constant says about its field. Variants share a constant if this is equal.
fn signature(field: &Field) -> String {
    let Field { ident, ty, stored, serde, generate, counter, .. } = field;
    let default = serde.default.as_ref().map(|default| match default {
        Default::Function(function) => quote!(#function),
        _ => quote!(Default),
    });
    // `skip_serializing_if` makes no difference to a plain `Option`: it reads back either way.
    let omit =
        serde.skip_serializing_if.as_ref().filter(|_| !field.is_option() || default.is_some());
    let (with, writer, reader) = (&serde.with, &serde.serialize_with, &serde.deserialize_with);
    let aliases = &serde.aliases;
    let flags =
        [serde.flatten, serde.skip_deserializing, field.per_tenant.is_some(), field.is_gapless];
    let (role, order) = (field.role as u8, field.order.map(|order| order as u8));
    quote!(#ident: #ty, #stored, #default, #omit, #with, #writer, #reader, #generate, #counter, #(#aliases)* #(#flags)* #role #order).to_string()
}

/// Fields of one name become one if they are declared alike. Otherwise, and where the name is also
/// a variant's, each gets its variant's name in front.
fn share_fields(model: &mut Model) {
    let Layout::Enum(_, variants) = &mut model.layout else { return };
    let mut meanings = HashMap::<_, Vec<_>>::new();
    for variant in variants.iter() {
        meanings.entry(variant.name()).or_default().push(String::new());
    }
    for field in model.fields.iter().filter(|field| !field.is_content) {
        meanings.entry(field.name.to_lowercase()).or_default().push(signature(field));
    }
    let mut places = Vec::new();
    for mut field in mem::take(&mut model.fields) {
        let meanings = meanings.get(&field.name.to_lowercase()).filter(|_| !field.is_content);
        let is_shared = meanings.is_some_and(|all| all.iter().all(|it| *it == all[0]));
        if !is_shared && !field.is_content {
            field.name = format!("{}_{}", variants[field.variants[0]].name(), field.name);
        }
        let known = model.fields.iter().position(|it| is_shared && it.ident == field.ident);
        places.push(known.unwrap_or(model.fields.len()));
        match known {
            Some(at) => model.fields[at].variants.extend(field.variants),
            None => model.fields.push(field),
        }
    }
    for variant in variants {
        match &mut variant.content {
            Content::Newtype(at) => *at = places[*at],
            Content::Fields(body) => body.fields.iter_mut().for_each(|at| *at = places[*at]),
            Content::Unit | Content::Other => {}
        }
    }
}

/// Checks that every variant has `_id` and the fields that the library fills, declared alike.
fn common_fields(model: &Model, errors: &mut Errors) {
    for field in model.fields.iter().filter(|it| model.is_id(it) || it.role.kept_name().is_some()) {
        let lacks = |(at, variant): &(usize, &Variant)| match variant.content {
            Content::Other => false,
            // The derive cannot see inside a newtype variant. Its `_id` is checked when the
            // collection is opened.
            Content::Newtype(_) => field.role.kept_name().is_some(),
            _ => !field.variants.contains(at),
        };
        if let Some((_, variant)) = model.variants().iter().enumerate().find(lacks) {
            let (own, other) = (&model.variants()[field.variants[0]].ident, &variant.ident);
            let message = format!(
                "`{other}` must have the field `{}` just as `{own}` declares it, because every \
                 document of the collection has it",
                field.ident
            );
            return errors.add(other.span(), message);
        }
    }
}

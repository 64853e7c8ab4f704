//! Reads attributes into a model. Rules that span several attributes are in `check`.

mod document;
mod fields;
mod index;
mod serde;
mod storage;
mod variants;
mod views;

use proc_macro2::Span;
use syn::{
    Attribute, Data, DeriveInput, Fields, Ident, LitStr, meta::ParseNestedMeta, parse::Parse,
    parse_quote, spanned::Spanned,
};
pub use views::{patch, projection};

use crate::{
    Errors,
    model::{Kind, Layout, Model},
};

pub fn model(input: &DeriveInput, kind: Kind, errors: &mut Errors) -> Option<Model> {
    if let Some(lifetime) = input.generics.lifetimes().next() {
        errors.add(
            lifetime.span(),
            "a stored type cannot borrow; give it owned fields, such as `String`",
        );
        return None;
    }
    let container = serde::container(&input.attrs, errors);
    let mut model = Model {
        kind,
        ident: input.ident.clone(),
        vis: input.vis.clone(),
        generics: input.generics.clone(),
        attributes: input.attrs.clone(),
        krate: parse_quote!(::atomdoc),
        collection: None,
        new: None,
        rename_all: container.rename_all.clone(),
        watch: false,
        hook: None,
        expires_unseen: None,
        denies_unknown_fields: container.denies_unknown_fields,
        layout: Layout::Leaf,
        skips_variants: false,
        fields: Vec::new(),
        storage: None,
        indexes: Vec::new(),
        invariants: Vec::new(),
        shard_key: Vec::new(),
    };
    model.layout = match &input.data {
        Data::Struct(data) => struct_layout(&mut model, &data.fields, &container, errors),
        Data::Enum(data) => variants::layout(&mut model, data, &container, errors),
        Data::Union(_) => {
            errors.add(input.ident.span(), "this derive takes a struct or an enum");
            return None;
        }
    };
    each_item(&input.attrs, "document", errors, |item| document::container_item(&mut model, &item));
    Some(model)
}

fn struct_layout(
    model: &mut Model,
    fields: &Fields,
    container: &serde::Container,
    errors: &mut Errors,
) -> Layout {
    let scope = fields::Scope {
        variant: None,
        rename_all: container.rename_all.as_deref(),
        default: container.default.clone(),
    };
    let is_named = matches!(fields, Fields::Named(_));
    if is_named && (container.transparent.is_none() || model.kind == Kind::Document) {
        let tag = container.tag.as_ref().map(|tag| (tag.span(), "tag".to_owned()));
        let transparent = container.transparent.map(|span| (span, "transparent".to_owned()));
        if let Some((span, name)) = container.hidden_by.clone().or(tag).or(transparent) {
            refuse_attribute(span, &name, errors);
        }
        return Layout::Struct(fields::body(model, fields, &scope, errors));
    }
    if model.kind == Kind::Document {
        errors
            .add(model.ident.span(), "a document is a struct with named fields, or a tagged enum");
    }
    fields::body(model, fields, &scope, errors);
    model.fields.retain(|field| !crate::types::is_named(&field.ty, &["PhantomData"]));
    match &mut model.fields[..] {
        [inner]
            if container.hidden_by.is_none()
                && (fields.len() == 1 || container.transparent.is_some()) =>
        {
            inner.make_content();
            if !is_named {
                inner.name = "inner".to_owned();
            }
            Layout::Newtype
        }
        _ => Layout::Leaf,
    }
}

fn refuse_attribute(span: Span, name: &str, errors: &mut Errors) {
    errors.add(
        span,
        format!("`serde({name})` changes what is stored, so atomdoc's field paths would be wrong"),
    );
}

/// Reads each item of each `#[name(..)]`.
fn each_item(
    attributes: &[Attribute],
    name: &str,
    errors: &mut Errors,
    mut read: impl FnMut(ParseNestedMeta<'_>) -> syn::Result<()>,
) {
    for attribute in attributes.iter().filter(|attribute| attribute.path().is_ident(name)) {
        errors.keep(attribute.parse_nested_meta(&mut read));
    }
}

fn name_of(item: &ParseNestedMeta<'_>) -> String {
    item.path.get_ident().map(Ident::to_string).unwrap_or_default()
}

/// The value after `=`, with or without quotes around it.
fn value<T: Parse>(item: &ParseNestedMeta<'_>) -> syn::Result<T> {
    let input = item.value()?;
    if input.peek(LitStr) { input.parse::<LitStr>()?.parse() } else { input.parse() }
}

//! The variants of an enum.

use syn::{DataEnum, Fields, LitStr, ext::IdentExt, parse_quote, spanned::Spanned};

use super::{each_item, fields, index, name_of, refuse_attribute, serde};
use crate::{
    Errors,
    model::{Content, Index, Kind, Layout, Model, Tagging, Variant},
};

pub fn layout(
    model: &mut Model,
    data: &DataEnum,
    container: &serde::Container,
    errors: &mut Errors,
) -> Layout {
    let tagging = match (container.tag.as_ref().map(LitStr::value), &container.content) {
        (None, _) => Tagging::External,
        (Some(tag), None) => Tagging::Internal { tag },
        (Some(tag), Some(content)) => Tagging::Adjacent { tag, content: content.value() },
    };
    let is_leaf = container.hidden_by.is_some();
    if model.kind == Kind::Document && (is_leaf || !matches!(tagging, Tagging::Internal { .. })) {
        errors.add(
            model.ident.span(),
            "an enum of documents needs `#[serde(tag = \"…\")]`, without `content`, so that each \
             variant's fields lie beside `_id`",
        );
    }
    let mut variants = Vec::new();
    for input in &data.variants {
        let serde = serde::variant(&input.attrs, errors);
        if serde.is_skipped {
            model.skips_variants = true;
            continue;
        }
        if let Some((span, name)) = serde.refused.as_ref().filter(|_| !is_leaf) {
            refuse_attribute(*span, name, errors);
        }
        let renamed = || {
            serde::rename_variant(container.rename_all.as_deref(), &input.ident.unraw().to_string())
        };
        let mut variant = Variant {
            ident: input.ident.clone(),
            attributes: input.attrs.clone(),
            stored: serde.rename.as_ref().map_or_else(renamed, LitStr::value),
            content: if serde.is_other { Content::Other } else { Content::Unit },
        };
        let rename_all = serde.rename_all.as_deref().or(container.rename_all_fields.as_deref());
        let scope = fields::Scope { variant: Some(variants.len()), rename_all, default: None };
        match &input.fields {
            Fields::Unit => {}
            Fields::Unnamed(_) if !is_leaf => {
                add_content(model, &mut variant, &input.fields, &tagging, &scope, errors)
            }
            fields => {
                variant.content = Content::Fields(fields::body(model, fields, &scope, errors))
            }
        }
        each_item(&input.attrs, "document", errors, |item| match name_of(&item).as_str() {
            name @ ("unique" | "index") if model.kind == Kind::Document => {
                let index = index::index(&item, name == "unique", None)?;
                model.indexes.push(Index { variants: vec![variants.len()], ..index });
                Ok(())
            }
            _ => Err(item.error(
                "only a variant of a document takes attributes: `unique(..)` and `index(..)`",
            )),
        });
        variants.push(variant);
    }
    if is_leaf || variants.is_empty() { Layout::Leaf } else { Layout::Enum(tagging, variants) }
}

/// Adds what a newtype or a tuple variant holds, as one field.
fn add_content(
    model: &mut Model,
    variant: &mut Variant,
    fields: &Fields,
    tagging: &Tagging,
    scope: &fields::Scope<'_>,
    errors: &mut Errors,
) {
    let mut fields = fields.clone();
    if fields.len() != 1 {
        let attributes = fields.iter().flat_map(|field| &field.attrs);
        for attribute in attributes
            .filter(|it| ["serde", "document"].iter().any(|name| it.path().is_ident(name)))
        {
            errors.add(
                attribute.span(),
                "the fields of a tuple variant take no attributes; give them names",
            );
        }
        let types = fields.iter().map(|field| &field.ty);
        fields = Fields::Unnamed(parse_quote!(((#(#types,)*))));
    }
    let [at] = fields::body(model, &fields, scope, errors).fields[..] else { return };
    let field = &mut model.fields[at];
    field.make_content();
    (field.ident, field.name) = (variant.ident.clone(), variant.constant());
    match tagging {
        Tagging::External => field.stored.clone_from(&variant.stored),
        Tagging::Internal { .. } => field.serde.flatten = true,
        Tagging::Adjacent { content, .. } => field.stored.clone_from(content),
    }
    variant.content = Content::Newtype(at);
}

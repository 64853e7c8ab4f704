//! Projections and patches: structs that name some fields of another type.

use quote::quote;
use syn::{
    Data, DataStruct, DeriveInput, Fields, Ident, LitStr, Path, Type, ext::IdentExt, parse_quote,
    spanned::Spanned,
};

use super::{name_of, serde, value};
use crate::{
    Errors,
    model::{Patch, PatchField, Projection},
    types,
};

pub fn projection(input: &DeriveInput, errors: &mut Errors) -> Option<Projection> {
    let (of, krate) = errors.keep(subject(input, "projection"))?;
    let fields = errors.keep(named_fields(input))?;
    let fields = fields.into_iter().map(|(ident, field)| (ident, field.ty.clone())).collect();
    Some(Projection { ident: input.ident.clone(), krate, of, fields })
}

pub fn patch(input: &DeriveInput, errors: &mut Errors) -> Option<Patch> {
    let (of, krate) = errors.keep(subject(input, "patch"))?;
    let rename_all = serde::container(&input.attrs, errors).rename_all;
    let options = serde::options(&input.attrs, &["rename_all", "deny_unknown_fields"], errors);
    let fields = errors.keep(named_fields(input))?.into_iter().filter_map(|(ident, field)| {
        let serde = serde::field(&field.attrs, errors);
        let Some(ty) = types::option_inner(&field.ty).filter(|_| !serde.flatten).cloned() else {
            let message = "each field of a patch is an `Option`, whose `None` keeps the stored value, and \
                           none is flattened";
            errors.add(field.ty.span(), message);
            return None;
        };
        let renamed = || serde::rename_field(rename_all.as_deref(), &ident.unraw().to_string());
        let reader = serde.deserialize_with.as_ref().map(|function| quote!(#function));
        Some(PatchField {
            name: serde.rename.as_ref().map_or_else(renamed, LitStr::value),
            options: serde::options(&field.attrs, &["rename", "alias", "skip", "skip_deserializing"], errors),
            reader: reader.or_else(|| serde.with.as_ref().map(|module| quote!(#module::deserialize))),
            ident,
            ty,
        })
    });
    let fields = Vec::from_iter(fields);
    errors.0.is_empty().then(|| Patch { ident: input.ident.clone(), krate, of, options, fields })
}

/// The type in `#[name(of = ..)]`, and the path of the crate.
fn subject(input: &DeriveInput, name: &str) -> syn::Result<(Type, Path)> {
    let (mut of, mut krate) = (None, parse_quote!(::atomdoc));
    for attribute in input.attrs.iter().filter(|attribute| attribute.path().is_ident(name)) {
        attribute.parse_nested_meta(|item| {
            match name_of(&item).as_str() {
                "of" => of = Some(value(&item)?),
                "crate" => krate = value(&item)?,
                _ => return Err(item.error("expected `of = Document` or `crate = path`")),
            }
            Ok(())
        })?;
    }
    let unnamed = || {
        syn::Error::new(input.ident.span(), format!("name the document: `#[{name}(of = User)]`"))
    };
    Ok((of.ok_or_else(unnamed)?, krate))
}

fn named_fields(input: &DeriveInput) -> syn::Result<Vec<(Ident, &syn::Field)>> {
    match &input.data {
        _ if !input.generics.params.is_empty() => Err(syn::Error::new_spanned(
            &input.generics,
            "this derive does not take generics; name one type, as in `of = Job<Email>`",
        )),
        Data::Struct(DataStruct { fields: Fields::Named(fields), .. }) => Ok(fields
            .named
            .iter()
            .filter_map(|field| Some((field.ident.clone()?, field)))
            .collect()),
        _ => {
            Err(syn::Error::new(input.ident.span(), "this derive takes a struct with named fields"))
        }
    }
}

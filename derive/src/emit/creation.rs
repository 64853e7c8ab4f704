//! The `New…` struct that `create` takes.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Attribute, ext::IdentExt};

use super::{codec::default_value, constant};
use crate::model::Model;

/// The struct and its impl, or nothing if the library keeps no field.
pub fn emit(model: &Model) -> (TokenStream, TokenStream) {
    if model.new.is_none() && model.fields.iter().all(|field| field.role.kept_name().is_none()) {
        return Default::default();
    }
    let (ident, vis) = (&model.ident, &model.vis);
    let new = model.new.as_ref().and_then(|new| new.name.clone());
    let new = new.unwrap_or_else(|| format_ident!("New{}", ident));
    let derives = model.new.as_ref().map_or(&[][..], |new| &new.derives);
    let uses_serde = derives
        .iter()
        .filter_map(|derive| derive.segments.last())
        .any(|derive| derive.ident == "Serialize" || derive.ident == "Deserialize");
    let rename_all = model
        .rename_all
        .as_ref()
        .filter(|_| uses_serde)
        .map(|rule| quote!(#[serde(rename_all = #rule)]));
    let (kept, given): (Vec<_>, Vec<_>) =
        model.fields.iter().partition(|field| model.generates(field));
    let doc =
        format!("A `{}` without the fields that the library keeps, for `create`.", ident.unraw());
    let declarations = given.iter().map(|field| {
        let is_copied = |attribute: &&Attribute| {
            attribute.path().is_ident("doc") || uses_serde && attribute.path().is_ident("serde")
        };
        let (attributes, vis, name, ty) =
            (field.attributes.iter().filter(is_copied), &field.vis, &field.ident, &field.ty);
        quote!(#(#attributes)* #vis #name: #ty)
    });
    let given = given.iter().map(|field| &field.ident);
    let (kept, constants): (Vec<_>, Vec<_>) =
        kept.iter().map(|field| (&field.ident, constant(&field.ident))).unzip();
    let skipped = model.skipped.iter().map(|(field, default)| {
        let value = default_value(ident, field, default);
        quote!(#field: #value)
    });
    let new_struct = quote! {
        #[doc = #doc]
        #[allow(dead_code, missing_debug_implementations, missing_docs, non_snake_case)]
        #[derive(#(#derives),*)]
        #rename_all
        #vis struct #new { #(#declarations),* }
    };
    let new_impl = quote! {
        impl __atomdoc::New<#ident> for #new {
            fn complete(self, stamps: &__private::RawDocument) -> __atomdoc::Result<#ident> {
                ::core::result::Result::Ok(#ident {
                    #(#given: self.#given,)*
                    #(#kept: #ident::#constants.read(stamps)?,)*
                    #(#skipped,)*
                })
            }
        }
    };
    (new_struct, new_impl)
}

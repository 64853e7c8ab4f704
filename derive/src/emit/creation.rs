//! The `New…` struct that `create` takes.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::ext::IdentExt;

use super::{codec::default_value, constant};
use crate::model::Model;

/// The struct and its impl, or nothing if the library keeps no field.
pub fn emit(model: &Model) -> (TokenStream, TokenStream) {
    if model.new.is_none() && model.fields.iter().all(|field| field.role.kept_name().is_none()) {
        return Default::default();
    }
    let (ident, vis) = (&model.ident, &model.vis);
    let new = model.new.clone().unwrap_or_else(|| format_ident!("New{}", ident));
    let (kept, given): (Vec<_>, Vec<_>) =
        model.fields.iter().partition(|field| model.generates(field));
    let doc =
        format!("A `{}` without the fields that the library keeps, for `create`.", ident.unraw());
    let declarations = given.iter().map(|field| {
        let (docs, vis, name, ty) = (&field.docs, &field.vis, &field.ident, &field.ty);
        quote!(#(#docs)* #vis #name: #ty)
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

//! A patch's writes, and its `Deserialize`, which tells null from absent.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::{ext::IdentExt, spanned::Spanned};

use super::{constant_for, scoped};
use crate::model::{Patch, PatchField};

pub fn patch(patch: &Patch) -> TokenStream {
    let Patch { ident, krate, of, fields, .. } = patch;
    let writes = fields.iter().map(|PatchField { ident, ty, .. }| {
        let constant = constant_for(ident);
        let field = quote_spanned!(ident.span()=> <#of>::#constant);
        quote_spanned! {ty.span()=>
            if let ::core::option::Option::Some(value) = &self.#ident {
                <__private::Part<#ty>>::write(value, #field, into)?;
            }
        }
    });
    let implementation = quote! {
        impl __atomdoc::Patch for #ident {
            type Of = #of;

            fn write(&self, into: &mut __private::Patching<'_>) -> __atomdoc::Result<()> {
                #(#writes)*
                ::core::result::Result::Ok(())
            }
        }
    };
    scoped(krate, &[implementation, deserialize(patch)])
}

/// Serde derives it for a twin of the struct, whose fields each have a reader of ours.
fn deserialize(Patch { ident, options, fields, .. }: &Patch) -> TokenStream {
    let serde = quote!(__private::serde);
    let twins = fields.iter().enumerate().map(|(at, PatchField { ident, ty, name, options, reader })| {
        let (function, value) = (format_ident!("__read{at}"), format_ident!("__Value{at}"));
        let (path, reader) = (function.to_string(), reader.clone().unwrap_or(quote!(#serde::Deserialize::deserialize)));
        let field = quote!(#[serde(default, deserialize_with = #path #(, #options)*)] #ident: ::core::option::Option<#ty>);
        let items = quote! {
            struct #value(#ty);

            impl<'de> #serde::Deserialize<'de> for #value {
                fn deserialize<__D: #serde::Deserializer<'de>>(body: __D) -> ::core::result::Result<Self, __D::Error> {
                    #reader(body).map(Self)
                }
            }

            fn #function<'de, __D: #serde::Deserializer<'de>>(
                body: __D,
            ) -> ::core::result::Result<::core::option::Option<#ty>, __D::Error> {
                __private::patched::<#value, __D>(#name, body).map(|value| ::core::option::Option::Some(value.0))
            }
        };
        (field, items)
    });
    let (twins, readers): (Vec<_>, Vec<_>) = twins.unzip();
    let (name, names) = (ident.unraw().to_string(), fields.iter().map(|field| &field.ident));
    let expecting = format!("struct {name}");
    quote! {
        #(#readers)*

        #[derive(#serde::Deserialize)]
        #[serde(crate = "__private::serde", rename = #name, expecting = #expecting #(, #options)*)]
        struct __Body { #(#twins),* }

        impl<'de> #serde::Deserialize<'de> for #ident {
            fn deserialize<__D: #serde::Deserializer<'de>>(body: __D) -> ::core::result::Result<Self, __D::Error> {
                <__Body as #serde::Deserialize>::deserialize(body).map(|body| Self { #(#names: body.#names),* })
            }
        }
    }
}

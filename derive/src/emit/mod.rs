//! Emits a checked model. Everything but the `New…` struct is inside an anonymous constant, which
//! binds the crate as `__atomdoc` and its hidden module as `__private`.

mod codec;
mod creation;
mod document;
mod embedded;
mod fields;
mod keys;
mod reference;

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::{Ident, Path, ext::IdentExt, spanned::Spanned};

use crate::model::{Field, Kind, Model, Projection};

pub fn model(model: &Model) -> TokenStream {
    let fields = fields::emit(model);
    match (model.kind, model.id()) {
        (Kind::Embedded, _) => scoped(&model.krate, &[fields, embedded::emit(model)]),
        (Kind::Document, None) => scoped(&model.krate, &[fields]),
        (Kind::Document, Some(id)) => {
            let (new_struct, new_impl) = creation::emit(model);
            let scoped = scoped(
                &model.krate,
                &[fields, keys::emit(model, id), document::emit(model, id), new_impl],
            );
            quote!(#new_struct #scoped)
        }
    }
}

pub fn projection(projection: &Projection) -> TokenStream {
    let Projection { ident, krate, of, fields } = projection;
    let constants = fields.iter().map(|(name, _)| constant(name));
    let reads = fields.iter().map(|(name, ty)| {
        let constant = constant(name);
        quote_spanned! {ty.span()=>
            #name: __private::Projected(<#of>::#constant).read::<#ty>(document)?
        }
    });
    let implementation = quote! {
        impl __atomdoc::Projection<#of> for #ident {
            fn paths() -> ::std::vec::Vec<(::std::string::String, bool)> {
                ::std::vec![#(__private::Projected(<#of>::#constants).path()),*]
            }

            fn read(document: &__private::RawDocument) -> __atomdoc::Result<Self> {
                ::core::result::Result::Ok(Self { #(#reads),* })
            }
        }
    };
    scoped(krate, &[implementation])
}

fn scoped(krate: &Path, items: &[TokenStream]) -> TokenStream {
    quote! {
        #[allow(
            dead_code, deprecated, missing_debug_implementations, missing_docs,
            non_camel_case_types, non_snake_case, private_bounds, private_interfaces,
            unnameable_types, unreachable_pub, unused_imports, unused_mut, unused_qualifications,
            unused_variables, clippy::all, clippy::pedantic, clippy::nursery
        )]
        const _: () = {
            use #krate as __atomdoc;
            use __atomdoc::__private::{self, Leaf as _, Unknown as _, Unshaped as _};
            #(#items)*
        };
    }
}

/// A field's name without `r#` or leading underscores, so that `_id` gives `ID`.
fn bare(field: &Ident) -> String {
    let name = field.unraw().to_string();
    let trimmed = name.trim_start_matches('_');
    if trimmed.starts_with(char::is_alphabetic) { trimmed.to_owned() } else { name }
}

fn constant(field: &Ident) -> Ident {
    Ident::new(&bare(field).to_uppercase(), field.span())
}

/// The type that stands for a field in error messages, such as `User_email`.
fn marker(model: &Model, field: &Field) -> Ident {
    format_ident!("{}_{}", model.ident, bare(&field.ident), span = Span::call_site())
}

/// Markers as a balanced tree of pairs, because a list would overflow the recursion limit.
fn tree(markers: &[Ident]) -> TokenStream {
    match markers {
        [] => quote!(()),
        [only] => quote!((#only,)),
        _ => {
            let (left, right) = markers.split_at(markers.len() / 2);
            let (left, right) = (tree(left), tree(right));
            quote!((#left, #right))
        }
    }
}

//! Emits a checked model. Everything but the markers and the `New…` type is inside an anonymous
//! constant, which binds the crate as `__atomdoc` and its hidden module as `__private`.

mod codec;
mod creation;
mod document;
mod embedded;
mod fields;
mod generics;
mod id;
mod keys;
mod markers;
mod patch;
mod variants;

use markers::marker;
pub use patch::patch;
use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{Ident, Path, spanned::Spanned};

use crate::model::{Field, Kind, Layout, Model, Projection, bare};

pub fn model(model: &Model) -> TokenStream {
    if let Layout::Leaf = model.layout {
        return scoped(&model.krate, &[embedded::emit(model)]);
    }
    let mut outside = markers::declarations(model);
    let mut items =
        vec![fields::emit(model), variants::emit(model), embedded::emit(model), id::emit(model)];
    if model.kind == Kind::Document && !matches!(model.layout, Layout::Newtype) {
        let (new_type, new_impl) = creation::emit(model);
        outside.extend(new_type);
        items.extend([keys::emit(model), document::emit(model), new_impl]);
    }
    outside.extend(scoped(&model.krate, &items));
    outside
}

pub fn projection(projection: &Projection) -> TokenStream {
    let Projection { ident, krate, of, fields } = projection;
    let constants = fields.iter().map(|(name, _)| constant_for(name));
    let reads = fields.iter().map(|(name, ty)| {
        let constant = constant_for(name);
        quote_spanned! {ty.span()=>
            #name: __private::Projected(<#of>::#constant).read::<#ty>(document)?
        }
    });
    let implementation = quote! {
        impl __atomdoc::Projection<#of> for #ident {
            fn routes() -> ::std::vec::Vec<__private::Route> {
                ::std::vec![#(__private::Projected(<#of>::#constants).route()),*]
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
            unused_parens, unused_variables, unreachable_patterns, irrefutable_let_patterns, clippy::all, clippy::pedantic, clippy::nursery
        )]
        const _: () = {
            use #krate as __atomdoc;
            use __atomdoc::__private::{self, InOtherModule as _, Leaf as _, PlainPart as _, Unknown as _, Unshaped as _};
            #(#items)*
        };
    }
}

fn constant(field: &Field) -> Ident {
    Ident::new(&field.name.to_uppercase(), field.ident.span())
}

/// The constant of another type's field of this name.
fn constant_for(field: &Ident) -> Ident {
    Ident::new(&bare(field).to_uppercase(), field.span())
}

/// Types as a balanced tree of pairs, because a list would overflow the recursion limit.
fn tree(types: &[TokenStream]) -> TokenStream {
    match types {
        [] => quote!(()),
        [only] => only.clone(),
        _ => {
            let (left, right) = types.split_at(types.len() / 2);
            let (left, right) = (tree(left), tree(right));
            quote!((#left, #right))
        }
    }
}

/// The markers of these fields as the leaves of a [`tree`].
fn field_tree<'a>(model: &Model, fields: impl IntoIterator<Item = &'a Field>) -> TokenStream {
    let markers = fields.into_iter().map(|field| marker(model, field));
    tree(&Vec::from_iter(markers.map(|marker| quote!((#marker,)))))
}

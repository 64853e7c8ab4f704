//! `by_id`, and a constructor for each unique index.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Ident, Visibility};

use super::{bare, constant, marker};
use crate::model::{Field, Index, Model};

pub fn emit(model: &Model, id: &Field) -> TokenStream {
    let ident = &model.ident;
    let (vis, (argument, part)) = (&id.vis, key_part(model, id));
    let fields =
        if model.id_is_unique() { field_list(model, &[id]) } else { quote!(__private::PerShard) };
    let others = model
        .indexes
        .iter()
        .filter_map(|index| Some(by_index(model, index, &model.key_fields(index)?)));
    quote! {
        impl #ident {
            /// The key of the document with this `_id`.
            #vis fn by_id(#argument) -> __atomdoc::Key<Self, #fields> {
                __atomdoc::Key::id(#part)
            }

            #(#others)*
        }
    }
}

fn by_index(model: &Model, index: &Index, fields: &[&Field]) -> TokenStream {
    let names: Vec<String> = fields.iter().map(|field| bare(&field.ident)).collect();
    let name = format_ident!("by_{}", names.join("_and_"));
    let doc = format!("The key of the document with this `{}`.", names.join("` and `"));
    let (arguments, parts): (Vec<_>, Vec<_>) =
        fields.iter().map(|field| key_part(model, field)).unzip();
    let collation = match &index.collation {
        Some(collation) => quote!(::core::option::Option::Some(#collation)),
        None => quote!(::core::option::Option::None),
    };
    let (vis, list) = (narrowest(fields), field_list(model, fields));
    quote! {
        #[doc = #doc]
        #vis fn #name(#(#arguments),*) -> __atomdoc::Key<Self, #list> {
            __atomdoc::Key::unique([#(#parts),*], #collation)
        }
    }
}

/// A field's parameter, and its condition. An `Option` takes its inner value, never `None`.
fn key_part(model: &Model, field: &Field) -> (TokenStream, TokenStream) {
    let (ty, inner, marker, constant) =
        (&field.ty, field.inner_type(), marker(model, field), constant(&field.ident));
    let name: &Ident = &field.ident;
    let not_none = field.is_option().then(|| quote!(+ __private::Fits<#inner, #marker>));
    (
        quote!(#name: impl __private::Fits<#ty, #marker> #not_none),
        quote!(Self::#constant.key_part(#name)),
    )
}

fn field_list(model: &Model, fields: &[&Field]) -> TokenStream {
    fields.iter().rfold(quote!(()), |rest, field| {
        let marker = marker(model, field);
        quote!((#marker, #rest))
    })
}

fn narrowest<'a>(fields: &[&'a Field]) -> Option<&'a Visibility> {
    fields.iter().map(|field| &field.vis).min_by_key(|vis| match vis {
        Visibility::Inherited => 0,
        Visibility::Restricted(_) => 1,
        _ => 2,
    })
}

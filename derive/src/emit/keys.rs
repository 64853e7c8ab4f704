//! `by_id`, and a constructor for each unique index.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Ident, Visibility};

use super::{constant, id, marker, variants};
use crate::model::{Field, Index, Model};

pub fn emit(model: &Model) -> TokenStream {
    let keys = Vec::from_iter(
        model.indexes.iter().filter_map(|index| Some((index, model.key_fields(index)?))),
    );
    let others = keys.iter().map(|(index, fields)| {
        let has_namesake =
            keys.iter().filter(|(_, other)| names(other) == names(fields)).count() > 1;
        by_index(model, index, fields, has_namesake)
    });
    let (by_id, implementation) = (by_id(model), model.implement(model.ty()));
    quote!(#implementation { #by_id #(#others)* })
}

/// The `KeyFields` of a key by `_id`, for when there is no marker of an `_id` field to list.
pub fn unnamed_id(model: &Model) -> TokenStream {
    if model.id_is_unique() { quote!(()) } else { quote!(__private::PerShard) }
}

/// The key `by_id`. A type with no `_id` field gets none, which leaves that name free for a unique
/// field called `id`.
fn by_id(model: &Model) -> Option<TokenStream> {
    let unnamed = unnamed_id(model);
    let (vis, function) = match model.id() {
        Some(id) => {
            let (argument, part) = key_part(model, id);
            let fields = if model.id_is_unique() { field_list(model, &[id]) } else { unnamed };
            (
                &id.vis,
                quote!((#argument) -> __atomdoc::Key<Self, #fields> { __atomdoc::Key::id(#part) }),
            )
        }
        None => {
            id::contents(model).next()?;
            let argument = quote!(id: impl __atomdoc::Operand<<Self as __atomdoc::Model>::Id>);
            let key = quote!(__atomdoc::Operand::lend(id, __private::key_by_id::<Self, #unnamed>));
            (&model.vis, quote!((#argument) -> __atomdoc::Key<Self> { #key }))
        }
    };
    Some(quote! {
        /// The key of the document with this `_id`.
        #vis fn by_id #function
    })
}

fn names<'a>(fields: &[&'a Field]) -> Vec<&'a str> {
    fields.iter().map(|field| &*field.name).collect()
}

/// Where several variants have the same key, each one's name goes in front.
fn by_index(model: &Model, index: &Index, fields: &[&Field], has_namesake: bool) -> TokenStream {
    let variant = match index.variants[..] {
        [at] if has_namesake => format!("{}_", model.variants()[at].name()),
        _ => String::new(),
    };
    let name = format_ident!("by_{variant}{}", names(fields).join("_and_"));
    let doc = format!("The key of the document with this `{}`.", names(fields).join("` and `"));
    let (arguments, parts): (Vec<_>, Vec<_>) =
        fields.iter().map(|field| key_part(model, field)).unzip();
    let collation = match &index.collation {
        Some(collation) => quote!(::core::option::Option::Some(#collation)),
        None => quote!(::core::option::Option::None),
    };
    let among = (!index.variants.is_empty()).then(|| variants::among(&index.variants)).into_iter();
    let (vis, list) = (narrowest(fields), field_list(model, fields));
    quote! {
        #[doc = #doc]
        #vis fn #name(#(#arguments),*) -> __atomdoc::Key<Self, #list> {
            __atomdoc::Key::unique([#(#parts),*], #collation) #(.among(#among))*
        }
    }
}

/// A field's parameter, and its condition. An `Option` takes its inner value, never `None`.
fn key_part(model: &Model, field: &Field) -> (TokenStream, TokenStream) {
    let (ty, inner, marker, constant) =
        (&field.ty, field.inner_type(), marker(model, field), constant(field));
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

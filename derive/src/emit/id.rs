//! How the type stores its `_id`, for `Ref`s and for the ids that writes give back.

use proc_macro2::TokenStream;
use quote::quote;
use syn::Visibility;

use super::{codec, constant, marker};
use crate::model::{Content, Field, Kind, Layout, Model};

/// The type's own `_id` field. An embedded struct can have one, for a document that holds it in a
/// newtype variant. A private field of a public struct is left out, because its type may be private
/// too.
fn own(model: &Model) -> Option<&Field> {
    let is_shown = |it: &Field| {
        matches!(it.vis, Visibility::Public(_)) || !matches!(model.vis, Visibility::Public(_))
    };
    match (model.kind, &model.layout) {
        (Kind::Document, _) => model.id(),
        (_, Layout::Struct(_)) => {
            model.fields.iter().find(|it| it.stored == "_id" && !it.serde.flatten && is_shown(it))
        }
        _ => None,
    }
}

/// The fields that newtype variants hold.
pub fn contents(model: &Model) -> impl Iterator<Item = &Field> {
    let contents = model.variants().iter().map(|variant| &variant.content);
    contents.filter_map(
        |it| if let Content::Newtype(at) = it { Some(&model.fields[*at]) } else { None },
    )
}

/// The type that implements `IdField` for the model.
pub fn marker_of(model: &Model) -> TokenStream {
    match (own(model), contents(model).next()) {
        (Some(id), _) => marker(model, id),
        (None, Some(Field { ty, .. })) => quote!(<#ty as __private::EmbeddedStruct>::IdField),
        (None, None) => quote!(__private::ImplicitId),
    }
}

pub fn emit(model: &Model) -> TokenStream {
    let Some(id) = own(model) else { return quote!() };
    let (owner, ty, inner, marker, constant) =
        (model.ty(), &id.ty, id.inner_type(), marker(model, id), constant(id));
    let serialize = match codec::serialize_with(id) {
        None => quote!(__private::serde::Serialize::serialize(__id, __serializer)),
        Some(function) if id.is_option() => {
            let id = quote!(::core::option::Option::Some(::core::clone::Clone::clone(__id)));
            quote!(#function(&#id, __serializer))
        }
        Some(function) => quote!(#function(__id, __serializer)),
    };
    let deserialize = codec::deserialize_with(id)
        .unwrap_or_else(|| quote!(__private::serde::Deserialize::deserialize));
    let (unwrap, unwrap_in_serde) = id
        .is_option()
        .then(|| {
            let in_serde = quote!(.and_then(|id| __private::some_id(id).map_err(__private::serde::de::Error::custom)));
            (quote!(.and_then(__private::some_id)), in_serde)
        })
        .unzip();
    let implementation = model.implement(quote!(__private::IdField for #marker));
    quote! {
        #implementation {
            type Id = #inner;

            fn serialize<__S: __private::serde::Serializer>(
                __id: &Self::Id,
                __serializer: __S,
            ) -> ::core::result::Result<__S::Ok, __S::Error> {
                #serialize
            }

            fn deserialize<'de, __D: __private::serde::Deserializer<'de>>(
                __deserializer: __D,
            ) -> ::core::result::Result<Self::Id, __D::Error> {
                let __id: ::core::result::Result<#ty, __D::Error> = #deserialize(__deserializer);
                __id #unwrap_in_serde
            }

            fn decode(stored: __private::RawBsonRef<'_>) -> __atomdoc::Result<Self::Id> {
                <#owner>::#constant.decode(stored) #unwrap
            }
        }
    }
}

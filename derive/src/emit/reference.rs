//! What a `Ref` needs to know about its target's `_id`.

use proc_macro2::TokenStream;
use quote::quote;

use super::{codec, marker};
use crate::model::{Field, Model};

/// Items of the `Model` impl, and an impl of `Identified` if every document has an id.
pub fn emit(model: &Model, id: &Field) -> (TokenStream, Option<TokenStream>) {
    let (ident, name, ty, marker) = (&model.ident, &id.ident, &id.ty, marker(model, id));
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
    let unwrap = id.is_option().then(|| {
        quote!(.and_then(|id| __private::some_id(id).map_err(__private::serde::de::Error::custom)))
    });
    let items = quote! {
        type IdField = #marker;

        fn serialize_id<__S: __private::serde::Serializer>(
            __id: &Self::Id,
            __serializer: __S,
        ) -> ::core::result::Result<__S::Ok, __S::Error> {
            #serialize
        }

        fn deserialize_id<'de, __D: __private::serde::Deserializer<'de>>(
            __deserializer: __D,
        ) -> ::core::result::Result<Self::Id, __D::Error> {
            let __id: ::core::result::Result<#ty, __D::Error> = #deserialize(__deserializer);
            __id #unwrap
        }
    };
    let identified = (!id.is_option()).then(|| {
        quote! {
            impl __private::Identified for #ident {
                fn stored_id(&self) -> &Self::Id {
                    &self.#name
                }
            }
        }
    });
    (items, identified)
}

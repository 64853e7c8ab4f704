//! A field's serde attributes as functions, so that operands are encoded as documents are.

use proc_macro2::TokenStream;
use quote::quote;
use syn::Ident;

use crate::{
    model::{Default, Field, Model},
    types,
};

pub fn emit(model: &Model, field: &Field) -> TokenStream {
    let (serde, ty) = (&field.serde, &field.ty);
    let mut codec = match (encoder(field), decoder(model, field)) {
        (None, None) if serde.flatten => quote!(<__private::Codec<#ty>>::FLATTENED),
        (None, None) => quote!(<__private::Codec<#ty>>::PLAIN),
        (encode, decode) => {
            let or_none = decode.is_none().then(|| quote!(.or_none()));
            let encode = encode.unwrap_or_else(|| quote!(__private::encode_noting));
            let decode = decode.unwrap_or_else(|| quote!(__private::decode_value));
            quote!(<__private::Codec<#ty>>::new(#encode, #decode, <__private::Probe<#ty>>::none) #or_none)
        }
    };
    if let Some(omit) = &serde.skip_serializing_if {
        codec.extend(quote!(.omit_if(|value| #omit(value))));
    }
    if model.is_id(field) {
        codec.extend(quote!(.never_none()));
    }
    if let Some(default) = &serde.default {
        let value = default_value(&model.ident, &field.ident, default);
        codec.extend(match default {
            Default::Trait | Default::Container(None) => quote!(.or_default(|| #value)),
            _ => quote!(.or_else(|| #value)),
        });
    }
    codec
}

/// What the field's reader asks for or, if its type decides how it is stored, that type's shape.
pub fn shape(field: &Field) -> TokenStream {
    let ty = &field.ty;
    match reader(field) {
        Some(reader) if field.is_custom() => quote!({ #reader __private::expected::<__With>() }),
        None if field.is_custom() && !field.serde.skip_deserializing => {
            quote!(__private::expected::<#ty>())
        }
        None if field.is_custom() => {
            quote!(__private::expected::<__private::serde::de::IgnoredAny>())
        }
        _ if types::is_leaf(ty) => quote!(__private::whole::<#ty>().shape()),
        _ => quote!(__private::whole::<#ty>().peel().peel().peel().shape()),
    }
}

pub fn default_value(owner: &Ident, field: &Ident, default: &Default) -> TokenStream {
    match default {
        Default::Trait => quote!(::core::default::Default::default()),
        Default::Function(function) => quote!(#function()),
        Default::Container(None) => quote!(<#owner as ::core::default::Default>::default().#field),
        Default::Container(Some(function)) => quote!(#function().#field),
    }
}

pub fn serialize_with(Field { serde, .. }: &Field) -> Option<TokenStream> {
    let function = serde.serialize_with.as_ref().map(|function| quote!(#function));
    function.or_else(|| serde.with.as_ref().map(|module| quote!(#module::serialize)))
}

pub fn deserialize_with(Field { serde, .. }: &Field) -> Option<TokenStream> {
    let function = serde.deserialize_with.as_ref().map(|function| quote!(#function));
    function.or_else(|| serde.with.as_ref().map(|module| quote!(#module::deserialize)))
}

fn encoder(field: &Field) -> Option<TokenStream> {
    let (function, ty) = (serialize_with(field)?, &field.ty);
    Some(quote! {
        |value, notes| {
            struct __With<'a>(&'a #ty);
            impl __private::serde::Serialize for __With<'_> {
                fn serialize<__S: __private::serde::Serializer>(
                    &self,
                    __serializer: __S,
                ) -> ::core::result::Result<__S::Ok, __S::Error> {
                    #function(self.0, __serializer)
                }
            }
            __private::encode_noting(&__With(value), notes)
        }
    })
}

fn decoder(model: &Model, field: &Field) -> Option<TokenStream> {
    if let Some(default) = field.serde.default.as_ref().filter(|_| field.serde.skip_deserializing) {
        let value = default_value(&model.ident, &field.ident, default);
        return Some(quote!(|_| ::core::result::Result::Ok(#value)));
    }
    let reader = reader(field)?;
    Some(quote!(|stored| { #reader __private::decode_value::<__With>(stored).map(|with| with.0) }))
}

/// Declares `__With`, which deserializes through the field's function.
fn reader(field: &Field) -> Option<TokenStream> {
    let (function, ty) =
        (deserialize_with(field).filter(|_| !field.serde.skip_deserializing)?, &field.ty);
    Some(quote! {
        struct __With(#ty);
        impl<'de> __private::serde::Deserialize<'de> for __With {
            fn deserialize<__D: __private::serde::Deserializer<'de>>(
                __deserializer: __D,
            ) -> ::core::result::Result<Self, __D::Error> {
                #function(__deserializer).map(__With)
            }
        }
    })
}

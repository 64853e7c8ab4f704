//! A field's serde attributes as functions, so that operands are encoded as documents are.

use proc_macro2::TokenStream;
use quote::quote;
use syn::Ident;

use crate::model::{Default, Field, Model};

pub fn emit(model: &Model, field: &Field) -> TokenStream {
    let (serde, inner) = (&field.serde, field.inner_type());
    let mut codec = match (encoder(field), decoder(model, field)) {
        (None, None) => quote!(__private::Codec::PLAIN),
        (encode, decode) => {
            let encode = encode.unwrap_or_else(|| quote!(__private::encode_value));
            let decode = decode.unwrap_or_else(|| quote!(__private::decode_value));
            quote!(__private::Codec::new(#encode, #decode))
        }
    };
    if let Some(omit) = &serde.skip_serializing_if {
        codec.extend(quote!(.omit_if(|value| #omit(value))));
    }
    let none = quote!(|| ::core::option::Option::None);
    let is_optional = field.is_option() && !model.is_id(field);
    if is_optional {
        codec.extend(quote!(.optional(#none)));
    }
    codec.extend(match &serde.default {
        Some(default) => {
            let value = default_value(&model.ident, &field.ident, default);
            match default {
                Default::Trait | Default::Container(None) => quote!(.constant_default(|| #value)),
                _ => quote!(.computed_default(|| #value)),
            }
        }
        None if is_optional && field.may_be_missing() => quote!(.constant_default(#none)),
        None => TokenStream::new(),
    });
    let mut uniques =
        model.indexes.iter().filter(|index| index.unique).flat_map(|index| &index.parts);
    if is_optional && uniques.any(|part| part.target.field() == Some(&field.ident)) {
        let stored_as = if field.is_custom() { quote!(()) } else { quote!(#inner) };
        codec.extend(quote!(.indexed_as(<__private::IndexType<#stored_as>>::of)));
    }
    if serde.flatten {
        codec.extend(quote!(.flattened_into(Self::__atomdoc_fields)));
    }
    codec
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
        |value| {
            struct __With<'a>(&'a #ty);
            impl __private::serde::Serialize for __With<'_> {
                fn serialize<__S: __private::serde::Serializer>(
                    &self,
                    __serializer: __S,
                ) -> ::core::result::Result<__S::Ok, __S::Error> {
                    #function(self.0, __serializer)
                }
            }
            __private::encode_value(&__With(value))
        }
    })
}

fn decoder(model: &Model, field: &Field) -> Option<TokenStream> {
    let (serde, ty) = (&field.serde, &field.ty);
    if let Some(default) = serde.default.as_ref().filter(|_| serde.skip_deserializing) {
        let value = default_value(&model.ident, &field.ident, default);
        return Some(quote!(|_| ::core::result::Result::Ok(#value)));
    }
    let function = deserialize_with(field)?;
    Some(quote! {
        |stored| {
            struct __With(#ty);
            impl<'de> __private::serde::Deserialize<'de> for __With {
                fn deserialize<__D: __private::serde::Deserializer<'de>>(
                    __deserializer: __D,
                ) -> ::core::result::Result<Self, __D::Error> {
                    #function(__deserializer).map(__With)
                }
            }
            __private::decode_value::<__With>(stored).map(|with| with.0)
        }
    })
}

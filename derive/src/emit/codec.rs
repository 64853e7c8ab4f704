//! A field's serde attributes as functions, so that operands are encoded as documents are.

use proc_macro2::TokenStream;
use quote::quote;
use syn::Ident;

use super::{constant, generics::name_of, markers};
use crate::{
    model::{Default, Field, Model},
    types,
};

pub fn emit(model: &Model, field: &Field) -> TokenStream {
    let (serde, ty) = (&field.serde, &field.ty);
    let mut codec = match (encoder(model, field), decoder(model, field)) {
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
        let value = default_value(model, &field.ident, default);
        codec.extend(match default {
            Default::Trait | Default::Container(None) => quote!(.or_default(|| #value)),
            _ => quote!(.or_else(|| #value)),
        });
    }
    codec
}

/// The field's shape. With a `with` or a `deserialize_with`, that is learned by watching what the
/// function asks for. Otherwise it is the shape of the type.
pub fn shape(model: &Model, field: &Field) -> TokenStream {
    let (ty, (_, arguments, _)) = (&field.ty, model.generics.split_for_impl());
    let expected = match reader(model, field) {
        _ if !field.is_custom() && types::is_leaf(ty) => {
            return quote!(__private::whole::<#ty>().shape());
        }
        _ if !field.is_custom() => {
            return quote!(__private::whole::<#ty>().peel().peel().peel().shape());
        }
        Some(reader) => quote!({ #reader __private::expected::<__With #arguments>() }),
        None if !field.serde.skip_deserializing => quote!(__private::expected::<#ty>()),
        None => quote!(__private::expected::<__private::serde::de::IgnoredAny>()),
    };
    let (constant, module) = (constant(field), markers::module(field));
    let learnt = quote!(Self::#constant.learn(#expected));
    match field.with_is_named(&markers::OUR_MODULES) {
        true => quote!(<__private::InModule<#ty, #module>>::shape_or(#learnt)),
        false => learnt,
    }
}

pub fn default_value(model: &Model, field: &Ident, default: &Default) -> TokenStream {
    let owner = model.ty();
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

fn encoder(model: &Model, field: &Field) -> Option<TokenStream> {
    let (function, ty, owner) = (serialize_with(field)?, &field.ty, model.ty());
    let (parameters, bounds) = model.impl_with(quote!('__a,));
    let arguments = model.generics.params.iter().map(name_of);
    Some(quote! {
        |value, notes| {
            struct __With #parameters(&'__a #ty, ::core::marker::PhantomData<#owner>) #bounds;
            impl #parameters __private::serde::Serialize for __With<'__a, #(#arguments),*> #bounds {
                fn serialize<__S: __private::serde::Serializer>(
                    &self,
                    __serializer: __S,
                ) -> ::core::result::Result<__S::Ok, __S::Error> {
                    #function(self.0, __serializer)
                }
            }
            __private::encode_noting(&__With(value, ::core::marker::PhantomData::<#owner>), notes)
        }
    })
}

fn decoder(model: &Model, field: &Field) -> Option<TokenStream> {
    if let Some(default) = field.serde.default.as_ref().filter(|_| field.serde.skip_deserializing) {
        let value = default_value(model, &field.ident, default);
        return Some(quote!(|_| ::core::result::Result::Ok(#value)));
    }
    let (reader, (_, arguments, _)) = (reader(model, field)?, model.generics.split_for_impl());
    Some(
        quote!(|stored| { #reader __private::decode_value::<__With #arguments>(stored).map(|with| with.0) }),
    )
}

/// Declares `__With`, which deserializes through the field's function.
fn reader(model: &Model, field: &Field) -> Option<TokenStream> {
    let function = deserialize_with(field).filter(|_| !field.serde.skip_deserializing)?;
    let (ty, owner, (_, arguments, _)) = (&field.ty, model.ty(), model.generics.split_for_impl());
    let (parameters, bounds) = model.impl_with(quote!());
    let (with_lifetime, _) = model.impl_with(quote!('__de,));
    Some(quote! {
        struct __With #parameters(#ty, ::core::marker::PhantomData<#owner>) #bounds;
        impl #with_lifetime __private::serde::Deserialize<'__de> for __With #arguments #bounds {
            fn deserialize<__D: __private::serde::Deserializer<'__de>>(
                __deserializer: __D,
            ) -> ::core::result::Result<Self, __D::Error> {
                #function(__deserializer).map(|value| __With(value, ::core::marker::PhantomData))
            }
        }
    })
}

//! The impls that let paths and probes reach into an embedded struct.

use proc_macro2::TokenStream;
use quote::quote;

use super::{marker, tree};
use crate::model::Model;

pub fn emit(model: &Model) -> TokenStream {
    let ident = &model.ident;
    let protects = model.fields.iter().any(|field| !field.role.is_settable());
    let inner = model.fields.iter().filter(|_| !protects).flat_map(|field| field.suspects());
    let needed = model.fields.iter().filter(|field| field.serde.default.is_none());
    let needed = tree(&Vec::from_iter(needed.map(|field| marker(model, field))));
    quote! {
        pub struct __Inspect<__N>(__N);

        impl<__N: __private::Depth> __private::Verdict for __Inspect<__N> {
            const PROTECTS: bool = #protects #(|| <__private::Probe<#inner, __N>>::PROTECTS)*;
        }

        impl __atomdoc::Embedded for #ident {
            type Fields = #needed;
        }

        impl __private::Nested for #ident {
            type Struct = Self;
            type Through<__M: __private::Path> = __M;
        }

        impl __private::Shaped for #ident {
            type Inspect<__N: __private::Depth> = __Inspect<__N>;

            fn shape() -> __private::Shape {
                __private::Shape::Struct(Self::__atomdoc_describe)
            }
        }
    }
}

//! The impls that let paths and probes reach into a type where it is stored inside another.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{ext::IdentExt, parse_quote};

use super::{codec, field_tree, id, markers};
use crate::{
    model::{Kind, Layout, Model},
    types,
};

pub fn emit(model: &Model) -> TokenStream {
    let (ty, is_enum) = (model.ty(), matches!(model.layout, Layout::Enum(..)));
    let shape = match &model.layout {
        Layout::Struct(_) => quote!(Struct(Self::__atomdoc_describe)),
        Layout::Enum(..) => quote!(Variants(<Self as __private::Enumerated>::info)),
        Layout::Newtype => {
            let (inner, is_protected) = (codec::shape(model, &model.fields[0]), has_roles(model));
            quote!(of_newtype::<Self>(|| #inner).protected_if(#is_protected))
        }
        Layout::Leaf => quote!(of_leaf::<Self>().protected_if(<__private::Probe<Self>>::PROTECTS)),
    };
    let (protection, verdict) = protection(model);
    let (shaped, nested, row) =
        (model.implement(quote!(__private::Shaped for #ty)), nested(model), row(model));
    quote! {
        #verdict #nested #row

        #shaped {
            #protection
            type IsEnum = __private::Is<#is_enum>;

            fn shape() -> __private::Shape {
                __private::Shape::#shape
            }
        }
    }
}

fn has_roles(model: &Model) -> bool {
    model.fields.iter().any(|field| !field.role.is_settable())
}

/// The items of `Shaped` that tell whether the type holds protected fields, which are the
/// write-once and `inc` ones. The second part is a helper type that those items may need.
fn protection(model: &Model) -> (TokenStream, Option<TokenStream>) {
    let suspects =
        Vec::from_iter(model.fields.iter().flat_map(|field| markers::suspects(model, field)));
    let items = |inspect, protects| quote!(type Inspect<__N: __private::Depth> = #inspect; type Protects = #protects;);
    // If a document type is stored inside another, its fields are not protected there.
    if model.kind == Kind::Document || suspects.is_empty() || has_roles(model) {
        let protects = model.kind == Kind::Embedded && has_roles(model);
        return (items(quote!(__private::Is<#protects>), quote!(__private::Is<#protects>)), None);
    }
    let (ty, (parameters, bounds)) = (model.ty(), model.impl_with(quote!(__N: __private::Depth,)));
    let verdict = quote! {
        pub struct __Inspect<__T, __N>(__T, __N);

        impl #parameters __private::Verdict for __Inspect<#ty, __N> #bounds {
            const PROTECTS: bool = #(<__private::Probe<#suspects, __N>>::PROTECTS)||*;
        }
    };
    // The constant `PROTECTS` stops at a fixed depth, but the type `Protects` does not. So in a
    // recursive type, it must leave the type itself out.
    let own = model.ident.unraw().to_string();
    let others = suspects.iter().map(|it| {
        if model.varies(it) { types::replaced(it, &own, &parse_quote!(())) } else { it.clone() }
    });
    (items(quote!(__Inspect<Self, __N>), markers::protects(model, others.collect())), Some(verdict))
}

fn nested(model: &Model) -> Option<TokenStream> {
    let through = match model.layout {
        Layout::Leaf => return None,
        Layout::Enum(..) => quote!(__private::InEnum<__M>),
        _ => quote!(__M),
    };
    let through =
        if model.kind == Kind::Document { quote!(__private::Snapshot<#through>) } else { through };
    let (ty, (parameters, bounds)) = (model.ty(), model.impl_with(quote!(__F,)));
    Some(quote! {
        impl #parameters __private::Nested<__F> for #ty #bounds {
            type Struct = Self;
            type Through<__M: __private::Path> = #through;
        }
    })
}

fn row(model: &Model) -> Option<TokenStream> {
    let Layout::Struct(_) = &model.layout else { return None };
    let needed =
        field_tree(model, model.fields.iter().filter(|field| field.serde.default.is_none()));
    let (ty, id) = (model.ty(), id::marker_of(model));
    let row = model.implement(quote!(__private::Row for #ty));
    let embedded = (model.kind == Kind::Embedded)
        .then(|| model.implement(quote!(__private::EmbeddedStruct for #ty)))
        .into_iter();
    Some(quote! {
        #row { type Fields = #needed; }
        #(#embedded { type IdField = #id; })*
    })
}

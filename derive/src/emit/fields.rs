//! Each field's marker and constant, and the list that describes them at run time.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{Ident, ext::IdentExt, spanned::Spanned};

use super::{codec, constant, marker};
use crate::model::{Field, Model, Order, Role};

pub fn emit(model: &Model) -> TokenStream {
    let ident = &model.ident;
    let required = model.fields.iter().filter(|field| !field.may_be_missing()).count();
    let markers =
        model.fields.iter().enumerate().map(|(at, field)| declare(model, field, at, required));
    let constants = model.fields.iter().map(|field| {
        let (vis, ty) = (&field.vis, &field.ty);
        let (name, marker) = (constant(&field.ident), marker(model, field));
        let (stored, codec) = (name_of(field), codec::emit(model, field));
        let doc = format!("The path of `{}`, for filters, sorts and updates.", field.ident.unraw());
        quote! {
            #[doc = #doc]
            #vis const #name: __atomdoc::Field<Self, #ty, #marker> =
                __atomdoc::Field::new(#stored, #codec);
        }
    });
    let (checks, infos) =
        (model.fields.iter().map(check), model.fields.iter().map(|field| info(model, field)));
    quote! {
        #(#markers)*

        impl #ident {
            #(#constants)*

            fn __atomdoc_fields() -> ::std::vec::Vec<__private::FieldInfo> {
                #(#checks)*
                ::std::vec![#(#infos),*]
            }
        }
    }
}

/// A flattened field has no stored name, so it goes by its own.
fn name_of(field: &Field) -> String {
    if field.serde.flatten { field.ident.unraw().to_string() } else { field.stored.clone() }
}

fn private(name: &str) -> TokenStream {
    let name = Ident::new(name, Span::call_site());
    quote!(__private::#name)
}

fn declare(model: &Model, field: &Field, at: usize, required: usize) -> TokenStream {
    let (marker, ty) = (marker(model, field), &field.ty);
    let width = model.fields.len().next_power_of_two().ilog2().max(1);
    let number = (0..width).fold(private("End"), |rest, bit| {
        let digit = private(if at >> bit & 1 == 0 { "O" } else { "I" });
        quote!(#digit<#rest>)
    });
    let role = private(match field.role {
        Role::Set => "Set",
        Role::SetOnInsert => "WriteOnce",
        Role::Inc => "Inc",
        Role::SetInc => "SetInc",
        _ => "Kept",
    });
    let form = private(match (field.serde.flatten, field.is_custom()) {
        (true, _) => "Flattened",
        (_, true) => "Custom",
        _ => "Natural",
    });
    let presence =
        private(match (field.is_option(), field.may_be_missing() && !field.serde.flatten) {
            (true, _) => "Optional",
            (_, true) => "Defaulted",
            _ => "Required",
        });
    let protects = match field.may_embed() {
        true => quote!(__private::Is<{ <__private::Probe<#ty>>::PROTECTS }>),
        false => private("No"),
    };
    let suffices =
        private(if required == usize::from(!field.may_be_missing()) { "Yes" } else { "No" });
    let order = order(field);
    quote! {
        pub enum #marker {}
        impl __private::Declared for #marker {
            type Is =
                __private::Spec<#number, #role, #form, #order, #presence, #protects, #suffices>;
        }
    }
}

fn order(field: &Field) -> TokenStream {
    let is_named_date = |module: &&syn::ExprPath| {
        module.path.segments.last().is_some_and(|last| last.ident == "date")
    };
    match (field.order, field.serde.with.as_ref().filter(is_named_date)) {
        (Some(Order::Ordered), _) => private("DeclaredOrdered"),
        (Some(Order::Date), _) => private("Date"),
        // Only our own module has the constant that shadows this one.
        (None, Some(module)) => quote! {
            __private::DateIf<{
                const IS_ATOMDOC_DATE: bool = false;
                { use #module::*; IS_ATOMDOC_DATE }
            }>
        },
        (None, None) => private(if field.is_custom() { "Unordered" } else { "ByType" }),
    }
}

/// Has the compiler check that the type fits the role, which also sees through aliases.
fn check(field: &Field) -> TokenStream {
    let (ty, name) = (&field.ty, constant(&field.ident));
    let check = match field.role {
        Role::Inc | Role::SetInc if !field.is_custom() => quote!(__private::must_tally),
        Role::Version | Role::AutoIncrement => quote!(__private::must_count),
        Role::CreatedAt | Role::UpdatedAt => quote!(__private::must_store_date),
        _ => return TokenStream::new(),
    };
    quote_spanned!(ty.span()=> #check(Self::#name);)
}

fn info(model: &Model, field: &Field) -> TokenStream {
    let (ty, name, stored) = (&field.ty, constant(&field.ident), name_of(field));
    let role = match field.role {
        Role::SetOnInsert if model.generates(field) => quote!(GeneratedId),
        Role::Set => quote!(Set),
        Role::SetOnInsert => quote!(WriteOnce),
        Role::Inc => quote!(Inc),
        Role::SetInc => quote!(SetInc),
        Role::Version => quote!(Version),
        Role::CreatedAt => quote!(CreatedAt),
        Role::UpdatedAt => quote!(UpdatedAt),
        Role::AutoIncrement => quote!(AutoIncrement),
        Role::Tenant => quote!(Tenant),
    };
    let shape = match field.may_embed() {
        true => quote!(<__private::Probe<#ty>>::SHAPE),
        false => quote!(::core::option::Option::None),
    };
    quote!(__private::FieldInfo::new(Self::#name, #stored, __private::FieldRole::#role, #shape))
}

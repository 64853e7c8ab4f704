//! Each field's marker and constant, and the list that describes them at run time.

use std::hash::{DefaultHasher, Hash, Hasher};

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{Ident, ext::IdentExt, spanned::Spanned};

use super::{codec, constant, marker};
use crate::{
    model::{Field, Model, Order, Role},
    types,
};

pub fn emit(model: &Model) -> TokenStream {
    let ident = &model.ident;
    let markers = model.fields.iter().enumerate().map(|(at, field)| declare(model, field, at));
    let constants = model.fields.iter().enumerate().map(|(at, field)| {
        let (vis, ty) = (&field.vis, &field.ty);
        let (name, marker) = (constant(&field.ident), marker(model, field));
        let codec = codec::emit(model, field);
        let doc = format!("The path of `{}`, for filters, sorts and updates.", field.ident.unraw());
        quote! {
            #[doc = #doc]
            #vis const #name: __atomdoc::Field<Self, #ty, #marker> =
                __atomdoc::Field::new(Self::__atomdoc_describe, #at, #codec);
        }
    });
    let checks = model.fields.iter().map(|field| check(model, field));
    let (infos, unwritten) =
        (model.fields.iter().map(|field| info(model, field)), &model.unwritten);
    quote! {
        #(#markers)*

        impl #ident {
            #(#constants)*

            fn __atomdoc_describe() -> &'static __private::StructInfo {
                static INFO: ::std::sync::OnceLock<__private::StructInfo> = ::std::sync::OnceLock::new();
                #(#checks)*
                INFO.get_or_init(|| __private::StructInfo::new(::std::vec![#(#infos),*], &[#(#unwritten),*]))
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

fn declare(model: &Model, field: &Field, at: usize) -> TokenStream {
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
    let form = match codec::serialize_with(field) {
        Some(function) if !field.serde.flatten => {
            let module = identity_of(&function);
            quote!(__private::Custom<#module>)
        }
        _ => private(if field.serde.flatten { "Flattened" } else { "Natural" }),
    };
    let otherwise = private(if field.may_be_missing() && !field.serde.flatten {
        "Defaulted"
    } else {
        "Required"
    });
    let presence = match field.is_option() {
        _ if model.is_id(field) => private("Required"),
        true => private("Optional"),
        false if types::may_be_alias(ty) => {
            quote!(__private::OptionalIf<{ <__private::Probe<#ty>>::IS_OPTION }, #otherwise>)
        }
        false => otherwise,
    };
    let protects = match &field.suspects()[..] {
        [] => private("No"),
        suspects => quote!(__private::Is<{ #(<__private::Probe<#suspects>>::PROTECTS)||* }>),
    };
    let order = order(field);
    quote! {
        pub enum #marker {}
        impl __private::Declared for #marker {
            type Is =
                __private::Spec<#number, #role, #form, #order, #presence, #protects>;
        }
    }
}

/// A number for a function's path. The compiler cannot name a module as a type, so two paths to one
/// module count as two modules, unless they differ only in a leading `crate`, `self` or `super`.
fn identity_of(function: &TokenStream) -> u64 {
    let path = function.to_string().replace(' ', "");
    let parts =
        path.split("::").skip_while(|part| matches!(*part, "" | "crate" | "self" | "super"));
    let mut hasher = DefaultHasher::new();
    parts.for_each(|part| part.hash(&mut hasher));
    hasher.finish()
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
fn check(model: &Model, field: &Field) -> TokenStream {
    let (ty, name) = (&field.ty, constant(&field.ident));
    let fits_role = match field.role {
        Role::Inc | Role::SetInc if !field.is_custom() => Some(quote!(__private::must_tally)),
        Role::Version | Role::AutoIncrement => Some(quote!(__private::must_count)),
        Role::CreatedAt | Role::UpdatedAt => Some(quote!(__private::must_store_date)),
        _ => None,
    };
    let is_left_out =
        field.serde.skip_serializing_if.is_some() && !field.may_be_missing() && !model.is_id(field);
    let reads =
        (is_left_out && field.may_be_option()).then(|| quote!(__private::must_read_when_missing));
    let is_one_value = (is_unique(model, field) && !field.is_custom() && !types::is_leaf(ty)).then(|| {
        let marker = marker(model, field);
        quote_spanned! {ty.span()=>
            __private::must_not_be_array::<__private::Is<{ <__private::Probe<#ty>>::IS_ARRAY }>, #marker>();
        }
    });
    let checks = [fits_role, reads].into_iter().flatten();
    quote_spanned!(ty.span()=> #(#checks(Self::#name);)* #is_one_value)
}

fn is_unique(model: &Model, field: &Field) -> bool {
    let mut parts =
        model.indexes.iter().filter(|index| index.unique).flat_map(|index| &index.parts);
    parts.any(|part| part.target.field() == Some(&field.ident))
}

fn info(model: &Model, field: &Field) -> TokenStream {
    let (name, stored, shape) = (constant(&field.ident), name_of(field), codec::shape(field));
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
    let facts = [
        (field.is_custom(), quote!(custom)),
        (field.serde.flatten, quote!(flattened)),
        (field.serde.skip_deserializing, quote!(unread)),
        (is_unique(model, field), quote!(unique)),
        (field.is_option() && !model.is_id(field), quote!(spelt_option)),
    ];
    let facts = facts.into_iter().filter_map(|(holds, fact)| holds.then_some(fact));
    quote!(Self::#name.describe(#stored, __private::FieldRole::#role, #shape) #(.#facts())*)
}

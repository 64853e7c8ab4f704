//! Markers. Each field gets an empty type, such as `User_email`, that stands for it in the
//! compiler's checks and in its errors.

use std::hash::{DefaultHasher, Hash, Hasher};

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::{GenericParam, Ident, Type, ext::IdentExt};

use super::codec;
use crate::{
    model::{Field, Layout, Model, Order, Role},
    types,
};

/// Such as `User_email`.
pub fn name(model: &Model, field: &str) -> Ident {
    format_ident!("{}_{field}", model.ident, span = Span::call_site())
}

fn name_of(model: &Model, field: &Field) -> Ident {
    let is_variant = field.is_content && !field.variants.is_empty();
    name(model, &if is_variant { field.ident.unraw().to_string() } else { field.name.clone() })
}

/// Whether the marker takes the model's type parameters. That of `_id` always does, because it
/// implements `IdField` through the model's type.
fn is_generic(model: &Model, field: &Field) -> bool {
    model.varies(&field.ty) || !model.generics.params.is_empty() && field.stored == "_id"
}

pub fn marker(model: &Model, field: &Field) -> TokenStream {
    let (name, (_, arguments, _)) = (name_of(model, field), model.generics.split_for_impl());
    if is_generic(model, field) { quote!(#name #arguments) } else { quote!(#name) }
}

/// Declares the markers beside the model, so that a constant or a signature can name a path's type.
pub fn declarations(model: &Model) -> TokenStream {
    let parameters =
        Vec::from_iter(model.generics.params.iter().map(|parameter| match parameter {
            GenericParam::Const(syn::ConstParam { ident, ty, .. }) => quote!(const #ident: #ty),
            other => super::generics::name_of(other).into_token_stream(),
        }));
    let (vis, types) =
        (&model.vis, Vec::from_iter(model.generics.type_params().map(|it| &it.ident)));
    let fields = model.fields.iter().map(|field| (name_of(model, field), is_generic(model, field)));
    let tag = model.tag_name().map(|tag| (name(model, &tag), false));
    let declare = |(name, is_generic): (Ident, bool)| {
        let body = is_generic
            .then(|| quote!(<#(#parameters),*>(::core::marker::PhantomData<(#(#types,)*)>)));
        quote! {
            // With a plain `doc(hidden)`, the compiler's errors would print its whole path.
            #[cfg_attr(doc, doc(hidden))]
            #[allow(dead_code, missing_debug_implementations, missing_copy_implementations, missing_docs, non_camel_case_types, unreachable_pub)]
            #vis struct #name #body;
        }
    };
    fields.chain(tag).map(declare).collect()
}

pub fn private(name: &str) -> TokenStream {
    let name = Ident::new(name, Span::call_site());
    quote!(__private::#name)
}

/// A position among `count` in binary, followed by the digits `rest`.
fn digits(at: usize, count: usize, rest: TokenStream) -> TokenStream {
    (0..count.next_power_of_two().ilog2().max(1)).fold(rest, |rest, bit| {
        let digit = private(if at >> bit & 1 == 0 { "O" } else { "I" });
        quote!(#digit<#rest>)
    })
}

/// What the numbers of a variant's own fields start with. Shared fields come after the last variant.
pub fn variant_number(model: &Model, variant: usize, rest: TokenStream) -> TokenStream {
    digits(variant, model.variants().len() + 1, rest)
}

pub fn facts(model: &Model, field: &Field, at: usize) -> TokenStream {
    let own = || digits(at, model.fields.len(), private("End"));
    let number = match field.variants[..] {
        [] => own(),
        [variant] if field.is_content => variant_number(model, variant, private("End")),
        [variant] => variant_number(model, variant, own()),
        _ => variant_number(model, model.variants().len(), own()),
    };
    let role = private(match field.role {
        Role::Set => "Set",
        Role::SetOnInsert => "WriteOnce",
        Role::Inc => "Inc",
        Role::SetInc => "SetInc",
        _ => "Kept",
    });
    let form = match module(field) {
        Some(module) if !field.serde.flatten => quote!(__private::Custom<#module>),
        _ => private(if field.serde.flatten { "Flattened" } else { "Natural" }),
    };
    let order = match field.order {
        Some(Order::Ordered) => private("DeclaredOrdered"),
        Some(Order::Date) => private("Date"),
        None if field.is_custom() => form.clone(),
        None => private("ByType"),
    };
    let (presence, protects) = (presence(model, field), protects(model, suspects(model, field)));
    let may_lack = (!model.is_common(field)).then(|| private("Yes"));
    let mut rest =
        vec![(is_enum(model, field), "No"), (advice(field), "General"), (may_lack, "No")];
    while rest.pop_if(|(fact, _)| fact.is_none()).is_some() {}
    let rest = rest.into_iter().map(|(fact, default)| fact.unwrap_or_else(|| private(default)));
    let implement = |name| {
        let (name, marker) = (private(name), marker(model, field));
        let subject = quote!(#name for #marker);
        if is_generic(model, field) { model.implement(subject) } else { quote!(impl #subject) }
    };
    let declared = implement("Declared");
    let of_variant = (field.is_content && matches!(model.layout, Layout::Enum(..)))
        .then(|| implement("OfVariant"));
    let of_variant = of_variant.into_iter();
    quote! {
        #declared {
            type Is = __private::Spec<#number, #role, #form, #order, #presence, #protects #(, #rest)*>;
        }
        #(#of_variant {})*
    }
}

fn presence(model: &Model, field: &Field) -> TokenStream {
    let ty = &field.ty;
    let otherwise = private(if field.may_be_missing() && !field.serde.flatten {
        "Defaulted"
    } else {
        "Required"
    });
    match field.is_option() {
        _ if model.is_id(field) || field.is_content => private("Required"),
        true => private("Optional"),
        false if types::may_be_alias(ty) && !model.varies(ty) => {
            quote!(__private::OptionalIf<{ <__private::Probe<#ty>>::IS_OPTION }, #otherwise>)
        }
        false => otherwise,
    }
}

/// The types in the field that might hold protected fields. In a field with `with`, a type that
/// depends on a type parameter is left out, unless it is the parameter itself.
pub fn suspects(model: &Model, field: &Field) -> Vec<Type> {
    let is_asked = |ty: &&Type| !field.is_custom() || !model.varies(ty) || model.is_argument(ty);
    field.suspects().into_iter().filter(is_asked).cloned().collect()
}

/// Whether one of the types holds a write-once or `inc` field, as a type.
pub fn protects(model: &Model, suspects: Vec<Type>) -> TokenStream {
    let (varying, known): (Vec<_>, Vec<_>) = suspects.into_iter().partition(|ty| model.varies(ty));
    let known = match known[..] {
        [] => private("No"),
        _ => quote!(__private::Is<{ #(<__private::Probe<#known>>::PROTECTS)||* }>),
    };
    varying
        .iter()
        .fold(known, |rest, ty| quote!(__private::Or<#rest, <#ty as __private::Shaped>::Protects>))
}

fn is_enum(model: &Model, field: &Field) -> Option<TokenStream> {
    let ty = types::unwrapped(&field.ty);
    let may_be =
        !field.is_custom() && types::mentioned(ty).first().is_some_and(|it| std::ptr::eq(*it, ty));
    may_be.then(|| match model.varies(ty) {
        true => quote!(<#ty as __private::Shaped>::IsEnum),
        false => quote!(__private::Is<{ <__private::Probe<#ty>>::IS_ENUM }>),
    })
}

/// Guesses from the type's name which advice to give if the field cannot be sorted. Only the
/// wording of an error depends on it.
fn advice(field: &Field) -> Option<TokenStream> {
    const DATES: [&str; 9] = [
        "Date",
        "DateTime",
        "NaiveDate",
        "NaiveDateTime",
        "OffsetDateTime",
        "PrimitiveDateTime",
        "SystemTime",
        "Timestamp",
        "Zoned",
    ];
    let kinds = [(&DATES[..], "ForDate"), (&["Decimal"], "ForDecimal"), (&["Uuid"], "ForUuid")];
    let has = |names: &[&str]| field.suspects().iter().any(|ty| types::is_named(ty, names));
    kinds
        .into_iter()
        .find(|(names, _)| !field.is_custom() && has(names))
        .map(|(_, advice)| private(advice))
}

/// The names of atomdoc's own `with` modules.
pub const OUR_MODULES: [&str; 4] = ["date", "decimal", "object_id", "uuid"];

/// A number that identifies the function which serializes the field. A module cannot be a type
/// argument, so this hashes its path. Two paths to one module therefore count as two modules,
/// unless they differ only in a leading `crate`, `self` or `super`.
pub fn module(field: &Field) -> Option<TokenStream> {
    let path = codec::serialize_with(field)?.to_string().replace(' ', "");
    let parts =
        path.split("::").skip_while(|part| matches!(*part, "" | "crate" | "self" | "super"));
    let mut hasher = DefaultHasher::new();
    parts.for_each(|part| part.hash(&mut hasher));
    let (hash, module) = (hasher.finish(), &field.serde.with);
    Some(match field.with_is_named(&OUR_MODULES) {
        // Our own modules export `ATOMDOC_MODULE`, which shadows this one. A user's module of the
        // same name does not.
        true => quote!({ const ATOMDOC_MODULE: u64 = #hash; { use #module::*; ATOMDOC_MODULE } }),
        false => quote!(#hash),
    })
}

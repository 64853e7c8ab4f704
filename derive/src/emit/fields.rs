//! Each field's constant, and the list that describes them at run time.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::{ext::IdentExt, spanned::Spanned};

use super::{codec, constant, marker, markers, variants};
use crate::{
    model::{Body, Field, Layout, Model, Role},
    types,
};

pub fn emit(model: &Model) -> TokenStream {
    let facts = model.fields.iter().enumerate().map(|(at, field)| markers::facts(model, field, at));
    let constants = model.fields.iter().enumerate().map(|(at, field)| {
        let (vis, ty) = (&field.vis, &field.ty);
        let (name, marker) = (constant(field), marker(model, field));
        let link = match model.layout {
            Layout::Struct(_) => quote!(Field(Self::__atomdoc_describe, #at)),
            Layout::Enum(..) => variants::link(model, field, at),
            _ => quote!(Nothing),
        };
        let codec = codec::emit(model, field);
        let doc = match model.layout {
            Layout::Newtype => "The path of the value inside.".to_owned(),
            _ if field.is_content => {
                format!("The variant `{}`, and the path of its value.", field.ident.unraw())
            }
            _ => format!("The path of `{}`, for filters, sorts and updates.", field.ident.unraw()),
        };
        quote! {
            #[doc = #doc]
            #vis const #name: __atomdoc::Field<Self, #ty, #marker> =
                __atomdoc::Field::new(__private::Link::#link, #codec);
        }
    });
    let checks = model.fields.iter().map(|field| check(model, field));
    let describe = match &model.layout {
        Layout::Struct(body) => {
            let body = describe(model, body);
            quote! {
                fn __atomdoc_describe() -> &'static __private::StructInfo {
                    static INFO: __private::PerType<__private::StructInfo> = __private::PerType::new();
                    #(#checks)*
                    INFO.get::<Self>(|| __private::StructInfo::new(Self::__atomdoc_describe, #body))
                }
            }
        }
        _ => quote!(fn __atomdoc_check() { #(#checks)* }),
    };
    let implementation = model.implement(model.ty());
    quote! {
        #(#facts)*

        #implementation {
            #(#constants)*
            #describe
        }
    }
}

/// Two arguments for the description of a struct: its fields, and the names that it reads but never
/// writes.
pub fn describe(model: &Model, body: &Body) -> TokenStream {
    let (infos, unwritten) = (body.fields.iter().map(|at| info(model, *at)), &body.unwritten);
    quote!(::std::vec![#(#infos),*], &[#(#unwritten),*])
}

/// Makes the compiler check that the field's type fits its attributes. Unlike the derive, the
/// compiler sees through type aliases.
fn check(model: &Model, field: &Field) -> TokenStream {
    let (ty, name) = (&field.ty, constant(field));
    let fits_role = match field.role {
        Role::Inc | Role::SetInc => Some(quote!(__private::must_tally)),
        Role::Version | Role::AutoIncrement => Some(quote!(__private::must_count)),
        Role::CreatedAt | Role::UpdatedAt | Role::DeletedAt => {
            Some(quote!(__private::must_store_date))
        }
        _ => None,
    };
    let is_left_out =
        field.serde.skip_serializing_if.is_some() && !field.may_be_missing() && !model.is_id(field);
    let reads =
        (is_left_out && field.may_be_option()).then(|| quote!(__private::must_read_when_missing));
    let may_be_array = !field.is_custom() && !types::is_leaf(ty) && !model.varies(ty);
    let is_one_value = (is_unique(model, field) && may_be_array).then(|| {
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
    parts.any(|part| part.target.field().is_some_and(|at| model.fields[at].name == field.name))
}

pub fn info(model: &Model, at: usize) -> TokenStream {
    let field = &model.fields[at];
    // A flattened field has no stored name, so it goes by its own.
    let stored =
        if field.serde.flatten { field.ident.unraw().to_string() } else { field.stored.clone() };
    let (name, shape) = (constant(field), codec::shape(model, field));
    let role = match field.role {
        Role::SetOnInsert if model.generates(field) && field.generate.is_none() => {
            quote!(GeneratedId)
        }
        Role::Set => quote!(Set),
        Role::SetOnInsert => quote!(WriteOnce),
        Role::Inc => quote!(Inc),
        Role::SetInc => quote!(SetInc),
        Role::Version => quote!(Version),
        Role::CreatedAt => quote!(CreatedAt),
        Role::UpdatedAt => quote!(UpdatedAt),
        Role::DeletedAt => quote!(DeletedAt),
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
    let aliases = &field.serde.aliases;
    let aliased = (!aliases.is_empty()).then(|| quote!(.aliased(&[#(#aliases),*])));
    let generate =
        generated(model, field).map(|value| quote!(.generated(|| Self::#name.encode(#value))));
    quote!(Self::#name.describe(#stored, __private::FieldRole::#role, #shape) #(.#facts())* #aliased #generate)
}

/// A call of the field's `generate` function.
pub fn generated(model: &Model, field: &Field) -> Option<TokenStream> {
    let (function, ty, marker) = (field.generate.as_ref()?, &field.ty, marker(model, field));
    // The call is also made in the `New…` type's impl, where `Self` is that type.
    let owner = model.ty();
    let named = function.to_token_stream().into_iter().map(|token| match &token {
        TokenTree::Ident(name) if name == "Self" => quote_spanned!(name.span()=> <#owner>),
        _ => token.into(),
    });
    Some(quote_spanned!(function.span()=> __private::generated::<#ty, #marker, _>((#(#named)*)())))
}

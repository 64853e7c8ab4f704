//! The `New…` type that `create` takes.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Attribute, Generics, ext::IdentExt};

use super::{codec::default_value, constant, fields::generated, generics::name_of};
use crate::{
    model::{Body, Content, Field, Layout, Model},
    types,
};

/// The type and its impl, or nothing if the library fills no field and none is asked for.
pub fn emit(model: &Model) -> (TokenStream, TokenStream) {
    let is_filled = |field: &Field| field.role.kept_name().is_some() || field.generate.is_some();
    if model.new.is_none() && !model.fields.iter().any(is_filled) {
        return Default::default();
    }
    let (ident, vis, ty) = (&model.ident, &model.vis, model.ty());
    let new = model.new.as_ref().and_then(|new| new.name.clone());
    let new = new.unwrap_or_else(|| format_ident!("New{}", ident));
    let derives = model.new.as_ref().map_or(&[][..], |new| &new.derives);
    let last = derives.iter().filter_map(|derive| derive.segments.last());
    let draft = Draft {
        model,
        uses_serde: last.into_iter().any(|it| it.ident == "Serialize" || it.ident == "Deserialize"),
    };
    let generics = draft.generics();
    let (parameters, arguments, bounds) = generics.split_for_impl();
    let (declaration, arms) = match &model.layout {
        Layout::Struct(body) => {
            let rename_all = model.rename_all.iter().filter(|_| draft.uses_serde);
            let (fields, arm) = draft.body(body, quote!(Self), quote!(#ident));
            (
                quote!(#(#[serde(rename_all = #rename_all)])* #vis struct #new #parameters #bounds #fields),
                vec![arm],
            )
        }
        _ => {
            let attributes =
                draft.copied(&model.attributes).filter(|it| !it.path().is_ident("doc"));
            let (variants, arms) = draft.variants();
            (quote!(#(#attributes)* #vis enum #new #parameters #bounds { #(#variants),* }), arms)
        }
    };
    let doc =
        format!("A `{}` without the fields that the library fills, for `create`.", ident.unraw());
    let new_type = quote! {
        #[doc = #doc]
        #[allow(dead_code, missing_debug_implementations, missing_docs, non_snake_case)]
        #[derive(#(#derives),*)]
        #declaration
    };
    let implementation = model.implement(quote!(__atomdoc::New<#ty> for #new #arguments));
    let new_impl = quote! {
        #implementation {
            fn complete(self, __stamps: &__private::RawDocument) -> __atomdoc::Result<#ty> {
                ::core::result::Result::Ok(match self { #(#arms),* })
            }
        }
    };
    (new_type, new_impl)
}

struct Draft<'a> {
    model: &'a Model,
    uses_serde: bool,
}

impl Draft<'_> {
    fn copied<'a>(&self, attributes: &'a [Attribute]) -> impl Iterator<Item = &'a Attribute> {
        attributes.iter().filter(|it| {
            it.path().is_ident("doc") || self.uses_serde && it.path().is_ident("serde")
        })
    }

    /// The parameters that its fields use.
    fn generics(&self) -> Generics {
        let (model, mut generics) = (self.model, self.model.generics.clone());
        let given = || model.fields.iter().filter(|field| !model.generates(field));
        let names = model.generics.params.iter().map(name_of);
        let unused = Vec::from_iter(
            names.filter(|name| !given().any(|it| types::names_any(&it.ty, &[name]))),
        );
        generics.params =
            generics.params.into_iter().filter(|it| !unused.contains(&name_of(it))).collect();
        if let Some(clause) = &mut generics.where_clause {
            clause.predicates = clause
                .predicates
                .iter()
                .filter(|it| !types::names_any(it, &unused))
                .cloned()
                .collect();
        }
        generics
    }

    /// The braces of the `New…` type, with the fields that the user gives. Also the `match` arm
    /// that turns it into the whole document.
    fn body(&self, body: &Body, from: TokenStream, to: TokenStream) -> (TokenStream, TokenStream) {
        let (model, ty) = (self.model, self.model.ty());
        let fields = body.fields.iter().map(|at| &model.fields[*at]);
        let (filled, given): (Vec<_>, Vec<_>) = fields.partition(|field| model.generates(field));
        let declarations =
            given.iter().map(|Field { attributes, vis, ident, ty, variants, .. }| {
                let (attributes, vis) =
                    (self.copied(attributes), variants.is_empty().then_some(vis));
                quote!(#(#attributes)* #vis #ident: #ty)
            });
        let filled = filled.iter().map(|field| {
            let constant = constant(field);
            (
                &field.ident,
                generated(model, field).unwrap_or_else(|| quote!(<#ty>::#constant.read(__stamps)?)),
            )
        });
        let skipped = body
            .skipped
            .iter()
            .map(|(field, default)| (field, default_value(model, field, default)));
        let (others, values): (Vec<_>, Vec<_>) = filled.chain(skipped).unzip();
        // The fields are bound under other names, so that none shadows a `generate` function.
        let (names, bound): (Vec<_>, Vec<_>) =
            given.iter().map(|it| (&it.ident, format_ident!("__given_{}", it.name))).unzip();
        let arm = quote!(#from { #(#names: #bound),* } => #to { #(#names: #bound,)* #(#others: #values,)* });
        (quote!({ #(#declarations),* }), arm)
    }

    fn variants(&self) -> (Vec<TokenStream>, Vec<TokenStream>) {
        let owner = &self.model.ident;
        let variants = self.model.variants().iter().filter_map(|variant| {
            let (name, attributes) = (&variant.ident, self.copied(&variant.attributes));
            let (fields, arm) = match &variant.content {
                Content::Other => return None,
                Content::Unit => (quote!(), quote!(Self::#name => #owner::#name)),
                Content::Newtype(at) => {
                    let ty = &self.model.fields[*at].ty;
                    (quote!((#ty)), quote!(Self::#name(value) => #owner::#name(value)))
                }
                Content::Fields(body) => {
                    self.body(body, quote!(Self::#name), quote!(#owner::#name))
                }
            };
            Some((quote!(#(#attributes)* #name #fields), arm))
        });
        variants.unzip()
    }
}

//! The type parameters of a model, and the bounds that its impls put on them.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{GenericParam, Generics, Ident, Type, WherePredicate, parse_quote};

use crate::{
    model::{Default, Field, Kind, Layout, Model},
    types,
};

pub fn name_of(parameter: &GenericParam) -> &Ident {
    match parameter {
        GenericParam::Type(it) => &it.ident,
        GenericParam::Const(it) => &it.ident,
        GenericParam::Lifetime(it) => &it.lifetime.ident,
    }
}

impl Model {
    /// The type with its parameters.
    pub(super) fn ty(&self) -> TokenStream {
        let (ident, (_, arguments, _)) = (&self.ident, self.generics.split_for_impl());
        quote!(#ident #arguments)
    }

    /// Whether the type depends on a parameter, so that no constant can be computed from it.
    pub(super) fn varies(&self, ty: &Type) -> bool {
        !self.generics.params.is_empty()
            && types::names_any(ty, &Vec::from_iter(self.generics.params.iter().map(name_of)))
    }

    /// Whether it is `P`, or an associated type such as `P::Config`.
    pub(super) fn is_argument(&self, ty: &Type) -> bool {
        let Type::Path(path) = ty else { return false };
        let starts_with = |it: &syn::TypeParam| path.path.segments[0].ident == it.ident;
        path.qself.is_some() && self.varies(ty) || self.generics.type_params().any(starts_with)
    }

    /// `impl<..>` and the `where` clause, with these parameters before the model's.
    pub(super) fn impl_with(&self, parameters: TokenStream) -> (TokenStream, TokenStream) {
        if self.generics.params.is_empty() {
            return (
                if parameters.is_empty() { quote!() } else { quote!(<#parameters>) },
                quote!(),
            );
        }
        let own = without_defaults(&self.generics).params.into_iter();
        let written = self.generics.where_clause.iter().flat_map(|it| &it.predicates);
        let implied = self.implied_bounds();
        (quote!(<#parameters #(#own),*>), quote!(where #(#written,)* #(#implied,)*))
    }

    /// `impl<..> #subject where ..`.
    pub(super) fn implement(&self, subject: TokenStream) -> TokenStream {
        let (parameters, bounds) = self.impl_with(quote!());
        quote!(impl #parameters #subject #bounds)
    }

    fn implied_bounds(&self) -> Vec<WherePredicate> {
        let (ty, serde) = (
            self.ty(),
            quote!(__private::serde::Serialize + __private::serde::de::DeserializeOwned),
        );
        let parameters = self.generics.type_params().map(|it| &it.ident);
        let mut bounds: Vec<WherePredicate> =
            parameters.map(|it| parse_quote!(#it: 'static)).collect();
        for field @ Field { ty: own, .. } in
            self.fields.iter().filter(|field| self.varies(&field.ty))
        {
            let arguments = field.suspects().into_iter().filter(|it| self.is_argument(it));
            bounds.extend(
                arguments.map(|it| -> WherePredicate { parse_quote!(#it: __atomdoc::Embedded) }),
            );
            if !field.is_custom() && !self.is_argument(own) {
                bounds.push(parse_quote!(#own: #serde));
            }
            if let Some(Default::Trait) = field.serde.default {
                bounds.push(parse_quote!(#own: ::core::default::Default));
            }
        }
        if self.fields.iter().any(|it| matches!(it.serde.default, Some(Default::Container(None)))) {
            bounds.push(parse_quote!(#ty: ::core::default::Default));
        }
        match (self.kind, &self.layout) {
            (Kind::Document, _) => bounds.push(parse_quote!(#ty: #serde + ::core::marker::Send)),
            (_, Layout::Enum(..) | Layout::Leaf) => bounds.push(parse_quote!(#ty: #serde)),
            _ => {}
        }
        bounds
    }
}

pub fn without_defaults(generics: &Generics) -> Generics {
    let (parameters, ..) = generics.split_for_impl();
    parse_quote!(#parameters)
}

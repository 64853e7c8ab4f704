//! The fields of a struct or of a variant.

use quote::format_ident;
use syn::{ExprPath, Fields, LitStr, ext::IdentExt, parse_quote, spanned::Spanned};

use super::{document::FieldReader, each_item, serde};
use crate::{
    Errors,
    model::{Body, Default, Field, Model, Role, bare},
    types,
};

/// What the struct or the variant around some fields says about them.
pub struct Scope<'a> {
    pub variant: Option<usize>,
    pub rename_all: Option<&'a str>,
    /// `Some(None)` is the struct's `Default`.
    pub default: Option<Option<ExprPath>>,
}

/// Adds the fields to the model.
pub fn body(model: &mut Model, fields: &Fields, scope: &Scope<'_>, errors: &mut Errors) -> Body {
    let mut body = Body::default();
    for (at, field) in fields.iter().enumerate() {
        add(model, &mut body, (at, field), scope, errors);
    }
    body
}

fn add(
    model: &mut Model,
    body: &mut Body,
    (at, input): (usize, &syn::Field),
    scope: &Scope<'_>,
    errors: &mut Errors,
) {
    let ident =
        input.ident.clone().unwrap_or_else(|| format_ident!("field{at}", span = input.ty.span()));
    let mut serde = serde::field(&input.attrs, errors);
    let is_option = types::option_inner(&input.ty).is_some();
    let implied = serde.skip_deserializing || serde.flatten && types::is_map(&input.ty);
    let inherited = scope.default.clone().filter(|_| !serde.flatten).map(Default::Container);
    serde.default = serde.default.take().or(inherited).or(implied.then_some(Default::Trait));
    let name = ident.unraw().to_string();
    let stored = serde
        .rename
        .as_ref()
        .map_or_else(|| serde::rename_field(scope.rename_all, &name), LitStr::value);
    // An `_id` is stored under no other name; its alias is for JSON.
    serde.aliases.retain(|alias| alias.value() != stored && stored != "_id");
    if let Some(span) = serde.skip_serializing {
        // With a reader of its own, a missing `Option` is an error too.
        let has_reader = serde.with.is_some() || serde.deserialize_with.is_some();
        if serde.default.is_none() && (!is_option || has_reader) {
            errors.add(
                span,
                "a field that is never stored needs `default`, or no document would decode",
            );
        }
        for attribute in
            input.attrs.iter().filter(|attribute| attribute.path().is_ident("document"))
        {
            errors.0.push(syn::Error::new_spanned(
                attribute,
                "this field is skipped, so it is not stored",
            ));
        }
        body.unwritten.extend((!serde.skip_deserializing).then_some(stored));
        body.skipped.push((ident, serde.default.unwrap_or(Default::Trait)));
        return;
    }
    let (owner, (_, arguments, _)) = (&model.ident, model.generics.split_for_impl());
    let mut field = Field {
        stored,
        name: bare(&ident),
        variants: Vec::from_iter(scope.variant),
        is_content: false,
        role: Role::Set,
        role_span: ident.span(),
        ident,
        vis: if scope.variant.is_some() { model.vis.clone() } else { input.vis.clone() },
        attributes: input.attrs.clone(),
        ty: types::replaced(&input.ty, "Self", &parse_quote!(#owner #arguments)),
        serde,
        order: None,
        generate: None,
        counter: None,
        per_tenant: None,
        is_gapless: false,
    };
    let mut reader = FieldReader::new(&mut field, model);
    each_item(&input.attrs, "document", errors, |item| reader.item(&item));
    body.fields.push(model.fields.len());
    model.fields.push(field);
}

impl Field {
    /// Serde always writes the one value of a newtype, and never fills it in.
    pub(super) fn make_content(&mut self) {
        self.is_content = true;
        (self.serde.default, self.serde.skip_serializing_if) = (None, None);
    }
}

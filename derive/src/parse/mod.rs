//! Reads attributes into a model. Rules that span several attributes are in `check`.

mod document;
mod index;
mod serde;

use syn::{
    Attribute, Data, DataStruct, DeriveInput, Fields, FieldsNamed, Ident, LitStr, Path,
    ext::IdentExt, meta::ParseNestedMeta, parse::Parse, parse_quote,
};

use crate::{
    Errors,
    model::{Default, Field, Kind, Model, Projection, Role},
    types,
};

pub fn model(input: &DeriveInput, kind: Kind, errors: &mut Errors) -> Option<Model> {
    let fields = errors.keep(named_fields(input))?;
    let container = serde::container(&input.attrs, errors);
    let mut model = Model {
        kind,
        ident: input.ident.clone(),
        vis: input.vis.clone(),
        krate: parse_quote!(::atomdoc),
        collection: None,
        new: None,
        rename_all: container.rename_all.clone(),
        watch: false,
        denies_unknown_fields: container.denies_unknown_fields,
        fields: Vec::new(),
        skipped: Vec::new(),
        unwritten: Vec::new(),
        indexes: Vec::new(),
        invariants: Vec::new(),
        shard_key: Vec::new(),
    };
    for field in &fields.named {
        add_field(&mut model, field, &container, errors);
    }
    each_item(&input.attrs, "document", errors, |item| document::container_item(&mut model, &item));
    Some(model)
}

fn add_field(
    model: &mut Model,
    input: &syn::Field,
    container: &serde::Container,
    errors: &mut Errors,
) {
    let Some(ident) = input.ident.clone() else { return };
    let mut serde = serde::field(&input.attrs, errors);
    let is_option = types::option_inner(&input.ty).is_some();
    let implied = serde.skip_deserializing || serde.flatten && types::is_map(&input.ty);
    let inherited = container.default.clone().filter(|_| !serde.flatten).map(Default::Container);
    serde.default = serde.default.take().or(inherited).or(implied.then_some(Default::Trait));
    let name = ident.unraw().to_string();
    let stored = serde.rename.as_ref().map_or_else(|| container.rename(&name), LitStr::value);
    if let Some(span) = serde.skip_serializing {
        if serde.default.is_none() && !is_option {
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
        model.unwritten.extend((!serde.skip_deserializing).then_some(stored));
        model.skipped.push((ident, serde.default.unwrap_or(Default::Trait)));
        return;
    }
    let mut field = Field {
        stored,
        role: Role::Set,
        role_span: ident.span(),
        ident,
        vis: input.vis.clone(),
        attributes: input.attrs.clone(),
        ty: types::without_self(&input.ty, &model.ident),
        serde,
        order: None,
        ttl_seconds: None,
        counter: None,
        per_tenant: None,
    };
    let mut reader = document::FieldReader::new(&mut field, model);
    each_item(&input.attrs, "document", errors, |item| reader.item(&item));
    model.fields.push(field);
}

pub fn projection(input: &DeriveInput) -> syn::Result<Projection> {
    let (mut of, mut krate): (_, Path) = (None, parse_quote!(::atomdoc));
    for attribute in input.attrs.iter().filter(|attribute| attribute.path().is_ident("projection"))
    {
        attribute.parse_nested_meta(|item| {
            match name_of(&item).as_str() {
                "of" => of = Some(value(&item)?),
                "crate" => krate = value(&item)?,
                _ => return Err(item.error("expected `of = Document` or `crate = path`")),
            }
            Ok(())
        })?;
    }
    let unnamed =
        || syn::Error::new(input.ident.span(), "name the document: `#[projection(of = User)]`");
    let fields = named_fields(input)?
        .named
        .iter()
        .filter_map(|field| Some((field.ident.clone()?, field.ty.clone())));
    Ok(Projection {
        ident: input.ident.clone(),
        krate,
        of: of.ok_or_else(unnamed)?,
        fields: fields.collect(),
    })
}

fn named_fields(input: &DeriveInput) -> syn::Result<&FieldsNamed> {
    if !input.generics.params.is_empty() {
        let message =
            "this derive does not take generics, because each field's stored form must be known";
        return Err(syn::Error::new_spanned(&input.generics, message));
    }
    match &input.data {
        Data::Struct(DataStruct { fields: Fields::Named(fields), .. }) => Ok(fields),
        _ => Err(syn::Error::new(
            input.ident.span(),
            "this derive takes a struct with named fields; an enum or a newtype can be a field \
             without it",
        )),
    }
}

/// Reads each item of each `#[name(..)]`.
fn each_item(
    attributes: &[Attribute],
    name: &str,
    errors: &mut Errors,
    mut read: impl FnMut(ParseNestedMeta<'_>) -> syn::Result<()>,
) {
    for attribute in attributes.iter().filter(|attribute| attribute.path().is_ident(name)) {
        errors.keep(attribute.parse_nested_meta(&mut read));
    }
}

fn name_of(item: &ParseNestedMeta<'_>) -> String {
    item.path.get_ident().map(Ident::to_string).unwrap_or_default()
}

/// The value after `=`, with or without quotes around it.
fn value<T: Parse>(item: &ParseNestedMeta<'_>) -> syn::Result<T> {
    let input = item.value()?;
    if input.peek(LitStr) { input.parse::<LitStr>()?.parse() } else { input.parse() }
}

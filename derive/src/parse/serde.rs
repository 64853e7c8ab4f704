//! The serde attributes that decide where and how a field is stored. serde reports its own errors,
//! so what is not understood here is passed over, unless it would make paths wrong.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::quote;
use syn::{Attribute, ExprPath, LitStr, Token, meta::ParseNestedMeta, spanned::Spanned};

use super::{each_item, name_of, value};
use crate::{
    Errors,
    model::{Default, SerdeField},
};

#[derive(Default)]
pub struct Container {
    pub rename_all: Option<String>,
    pub rename_all_fields: Option<String>,
    /// `Some(None)` is the struct's `Default`.
    pub default: Option<Option<ExprPath>>,
    pub denies_unknown_fields: bool,
    pub tag: Option<LitStr>,
    pub content: Option<LitStr>,
    pub transparent: Option<Span>,
    /// An attribute that hides the stored form, and its name.
    pub hidden_by: Option<(Span, String)>,
}

pub fn container(attributes: &[Attribute], errors: &mut Errors) -> Container {
    let mut container = Container::default();
    each_item(attributes, "serde", errors, |item| {
        match name_of(&item).as_str() {
            "rename_all" => container.rename_all = Some(one_name(&item)?.value()),
            "rename_all_fields" => container.rename_all_fields = Some(one_name(&item)?.value()),
            "default" => container.default = Some(default_function(&item)?),
            "deny_unknown_fields" => container.denies_unknown_fields = true,
            "tag" => container.tag = Some(item.value()?.parse()?),
            "content" => container.content = Some(item.value()?.parse()?),
            "transparent" => container.transparent = Some(item.path.span()),
            name @ ("untagged" | "from" | "try_from" | "into" | "remote") => {
                container.hidden_by = Some((item.path.span(), name.to_owned()));
                pass_over(&item)?;
            }
            _ => pass_over(&item)?,
        }
        Ok(())
    });
    container
}

#[derive(Default)]
pub struct SerdeVariant {
    pub rename: Option<LitStr>,
    pub rename_all: Option<String>,
    pub is_other: bool,
    /// Whether serde neither writes nor reads it.
    pub is_skipped: bool,
    /// An attribute that no path could follow, and its name.
    pub refused: Option<(Span, String)>,
}

pub fn variant(attributes: &[Attribute], errors: &mut Errors) -> SerdeVariant {
    let mut variant = SerdeVariant::default();
    each_item(attributes, "serde", errors, |item| {
        match name_of(&item).as_str() {
            "rename" => variant.rename = Some(one_name(&item)?),
            "rename_all" => variant.rename_all = Some(one_name(&item)?.value()),
            "other" => variant.is_other = true,
            "skip" => variant.is_skipped = true,
            name @ ("alias" | "untagged" | "with" | "serialize_with" | "deserialize_with") => {
                variant.refused = Some((item.path.span(), name.to_owned()));
                pass_over(&item)?;
            }
            _ => pass_over(&item)?,
        }
        Ok(())
    });
    variant
}

/// The items of these names, as they were written.
pub fn options(attributes: &[Attribute], names: &[&str], errors: &mut Errors) -> Vec<TokenStream> {
    let mut options = Vec::new();
    each_item(attributes, "serde", errors, |item| {
        let (path, rest) = (&item.path, rest_of(&item)?);
        options.extend(names.contains(&&*name_of(&item)).then(|| quote!(#path #rest)));
        Ok(())
    });
    options
}

pub fn field(attributes: &[Attribute], errors: &mut Errors) -> SerdeField {
    let mut field = SerdeField::default();
    each_item(attributes, "serde", errors, |item| {
        let span = item.path.span();
        match name_of(&item).as_str() {
            "rename" => field.rename = Some(one_name(&item)?),
            "flatten" => field.flatten = true,
            "default" => {
                field.default =
                    Some(default_function(&item)?.map_or(Default::Trait, Default::Function))
            }
            "skip" => (field.skip_serializing, field.skip_deserializing) = (Some(span), true),
            "skip_serializing" => field.skip_serializing = Some(span),
            "skip_deserializing" => field.skip_deserializing = true,
            "skip_serializing_if" => field.skip_serializing_if = Some(value(&item)?),
            "with" => field.with = Some(value(&item)?),
            "serialize_with" => field.serialize_with = Some(value(&item)?),
            "deserialize_with" => field.deserialize_with = Some(value(&item)?),
            "alias" => field.aliases.push(item.value()?.parse()?),
            _ => pass_over(&item)?,
        }
        Ok(())
    });
    field
}

fn default_function(item: &ParseNestedMeta<'_>) -> syn::Result<Option<ExprPath>> {
    item.input.peek(Token![=]).then(|| value(item)).transpose()
}

/// `rename = "a"`, or `rename(serialize = "a", deserialize = "a")`.
fn one_name(item: &ParseNestedMeta<'_>) -> syn::Result<LitStr> {
    if item.input.peek(Token![=]) {
        return item.value()?.parse();
    }
    let mut names: Vec<LitStr> = Vec::new();
    item.parse_nested_meta(|side| side.value()?.parse().map(|name| names.push(name)))?;
    match names.as_slice() {
        [written, read] if written.value() == read.value() => Ok(written.clone()),
        _ => Err(syn::Error::new_spanned(
            &item.path,
            "a stored field needs the same name for writing and for reading",
        )),
    }
}

fn pass_over(item: &ParseNestedMeta<'_>) -> syn::Result<()> {
    rest_of(item).map(drop)
}

fn rest_of(item: &ParseNestedMeta<'_>) -> syn::Result<TokenStream> {
    let mut rest = TokenStream::new();
    while !item.input.is_empty() && !item.input.peek(Token![,]) {
        rest.extend([item.input.parse::<TokenTree>()?]);
    }
    Ok(rest)
}

/// The stored name of a field, by a `rename_all` rule.
pub fn rename_field(rule: Option<&str>, field: &str) -> String {
    let pascal = || -> String {
        field.split('_').map(|word| with_first(word, char::to_ascii_uppercase)).collect()
    };
    match rule {
        Some("UPPERCASE" | "SCREAMING_SNAKE_CASE") => field.to_ascii_uppercase(),
        Some("PascalCase") => pascal(),
        Some("camelCase") => with_first(&pascal(), char::to_ascii_lowercase),
        Some("kebab-case") => field.replace('_', "-"),
        Some("SCREAMING-KEBAB-CASE") => field.to_ascii_uppercase().replace('_', "-"),
        _ => field.to_owned(),
    }
}

/// The stored name of a variant. To serde every capital starts a word, also in `HTTPError`.
pub fn rename_variant(rule: Option<&str>, variant: &str) -> String {
    let letters = variant.char_indices().flat_map(|(at, letter)| {
        (at > 0 && letter.is_uppercase())
            .then_some('_')
            .into_iter()
            .chain([letter.to_ascii_lowercase()])
    });
    match rule {
        None | Some("PascalCase") => variant.to_owned(),
        Some("lowercase") => variant.to_ascii_lowercase(),
        Some("UPPERCASE") => variant.to_ascii_uppercase(),
        Some("camelCase") => with_first(variant, char::to_ascii_lowercase),
        _ => rename_field(rule, &String::from_iter(letters)),
    }
}

fn with_first(word: &str, change: fn(&char) -> char) -> String {
    let mut letters = word.chars();
    letters.next().as_ref().map(change).into_iter().chain(letters).collect()
}

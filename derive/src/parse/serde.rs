//! The serde attributes that decide where and how a field is stored. serde reports its own errors,
//! so what is not understood here is passed over, unless it would make paths wrong.

use proc_macro2::TokenTree;
use syn::{Attribute, ExprPath, LitStr, Token, meta::ParseNestedMeta, spanned::Spanned};

use super::{each_item, name_of, value};
use crate::{
    Errors,
    model::{Default, SerdeField},
};

#[derive(Default)]
pub struct Container {
    pub rename_all: Option<String>,
    /// `Some(None)` is the struct's `Default`.
    pub default: Option<Option<ExprPath>>,
    pub denies_unknown_fields: bool,
}

pub fn container(attributes: &[Attribute], errors: &mut Errors) -> Container {
    let mut container = Container::default();
    each_item(attributes, "serde", errors, |item| {
        match name_of(&item).as_str() {
            "rename_all" => container.rename_all = Some(one_name(&item)?.value()),
            "default" => container.default = Some(default_function(&item)?),
            "deny_unknown_fields" => container.denies_unknown_fields = true,
            name @ ("transparent" | "tag" | "from" | "try_from" | "into" | "remote") => {
                return Err(item.error(format!(
                    "`serde({name})` changes what is stored, so atomdoc's field paths would be \
                     wrong"
                )));
            }
            _ => pass_over(&item)?,
        }
        Ok(())
    });
    container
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
            name => {
                field.alias = field.alias.or((name == "alias").then_some(span));
                pass_over(&item)?;
            }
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
    while !item.input.is_empty() && !item.input.peek(Token![,]) {
        item.input.parse::<TokenTree>()?;
    }
    Ok(())
}

impl Container {
    /// The stored name of a field, by `rename_all`.
    pub fn rename(&self, field: &str) -> String {
        let pascal = || -> String {
            field.split('_').map(|word| with_first(word, char::to_ascii_uppercase)).collect()
        };
        match self.rename_all.as_deref() {
            Some("UPPERCASE" | "SCREAMING_SNAKE_CASE") => field.to_ascii_uppercase(),
            Some("PascalCase") => pascal(),
            Some("camelCase") => with_first(&pascal(), char::to_ascii_lowercase),
            Some("kebab-case") => field.replace('_', "-"),
            Some("SCREAMING-KEBAB-CASE") => field.to_ascii_uppercase().replace('_', "-"),
            _ => field.to_owned(),
        }
    }
}

fn with_first(word: &str, change: fn(&char) -> char) -> String {
    let mut letters = word.chars();
    letters.next().as_ref().map(change).into_iter().chain(letters).collect()
}

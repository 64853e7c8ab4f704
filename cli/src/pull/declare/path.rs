//! Follows a stored path through a model.

use crate::pull::{
    index::Reason,
    names::identifier,
    types::{Field, Form, Record, Type},
};

const UNREACHABLE: Reason = "the model has no path to one of its fields";

pub struct Path<'a> {
    /// Such as `Self::LINES.any().dot(OrderLine::SKU)`.
    pub code: String,
    /// The field, if it is the model's own.
    pub own: Option<&'a Field>,
    /// The type at its end, unless that is a tag.
    pub ty: Option<&'a Type>,
    /// Whether it ends at an `Option`, or leads through one outside any list.
    pub may_be_none: bool,
    pub is_in_list: bool,
    /// Whether it leads only through fields that every variant has, or that this one has.
    pub is_always_there: bool,
}

impl<'a> Path<'a> {
    /// `variant` is the one of the model that the path starts in.
    pub fn find(model: &'a Record, variant: Option<usize>, stored: &str) -> Result<Self, Reason> {
        let mut keys = stored.split('.');
        let (constant, field) = member(model, keys.next().unwrap_or_default())?;
        let mut path = Self {
            code: format!("Self::{constant}"),
            own: field.filter(|_| !stored.contains('.')),
            ty: None,
            may_be_none: false,
            is_in_list: false,
            is_always_there: true,
        };
        path.arrive(model, field);
        if let Some((variant, field)) = variant.zip(field) {
            path.is_always_there = field.variants.contains(&variant);
        }
        keys.try_for_each(|key| path.enter(key))?;
        Ok(path)
    }

    fn enter(&mut self, key: &str) -> Result<(), Reason> {
        let mut form = &self.ty.ok_or(UNREACHABLE)?.form;
        if let Form::List(item) = form {
            // A number would be a position.
            if key.bytes().all(|it| it.is_ascii_digit()) {
                return Err(UNREACHABLE);
            }
            self.may_be_none = item.is_option;
            (form, self.is_in_list) = (&item.form, true);
            self.code += ".any()";
        }
        let Form::Record(record) = form else { return Err(UNREACHABLE) };
        let (constant, field) = member(record, key)?;
        self.code += &format!(".dot({}::{constant})", record.name);
        self.arrive(record, field);
        Ok(())
    }

    fn arrive(&mut self, record: &Record, field: Option<&'a Field>) {
        self.ty = field.map(|field| &field.ty);
        self.may_be_none |= field.is_some_and(|field| field.ty.is_option);
        self.is_always_there &= field.is_none_or(|field| record.is_common(field));
    }

    /// As an index lists it.
    pub fn in_index(&self) -> String {
        self.own.map_or_else(|| self.code.clone(), |field| identifier(&field.name))
    }

    /// The Rust name of the type at its end, without any `Option`, if that type is a leaf.
    pub fn leaf(&self) -> Option<&'static str> {
        self.ty.map_or(Some("String"), Type::leaf)
    }
}

/// The constant of a key, and its field unless it is the tag.
fn member<'a>(record: &'a Record, key: &str) -> Result<(&'a str, Option<&'a Field>), Reason> {
    match &record.tag {
        Some(tag) if tag.stored == key => Ok((tag.constant.as_ref().ok_or(UNREACHABLE)?, None)),
        _ => record.field(key).map(|field| (&*field.constant, Some(field))).ok_or(UNREACHABLE),
    }
}

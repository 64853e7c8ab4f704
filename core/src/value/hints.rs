//! The names of the newtypes by which bson's types tell an encoder or a decoder what they are.

pub(super) const UUID: &str = "$__bson_private_uuid";
pub(super) const HUMAN_READABLE: &str = "$__bson_private_human_readable";
pub(super) const LOSSY: &str = "$__bson_private_utf8_lossy";
pub(super) const RAW_VALUE: &str = "$__private__bson_RawBson";
pub(super) const RAW_DOCUMENT: &str = "$__private__bson_RawDocument";
pub(super) const RAW_ARRAY: &str = "$__private__bson_RawArray";

/// A later bson may have further ones, and passing over one would store the wrong type.
#[inline]
pub(super) fn is_hint(name: &str) -> bool {
    name.starts_with("$__") && name.contains("bson")
}

pub(super) fn unknown(name: &str) -> String {
    format!("`{name}` is from a version of bson that atomdoc does not know")
}

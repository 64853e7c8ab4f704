//! Where each field of a BSON document starts and ends. bson's own iterator is several times slower.

use bson::spec::ElementType as Kind;

/// Splits bytes after the value that they start with.
#[inline]
pub(super) fn split_value(kind: Kind, bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let stated = || usize::try_from(i32::from_le_bytes(*bytes.first_chunk()?)).ok();
    bytes.split_at_checked(match kind {
        Kind::Null | Kind::Undefined | Kind::MinKey | Kind::MaxKey => 0,
        Kind::Boolean => 1,
        Kind::Int32 => 4,
        Kind::Int64 | Kind::Double | Kind::DateTime | Kind::Timestamp => 8,
        Kind::ObjectId => 12,
        Kind::Decimal128 => 16,
        Kind::EmbeddedDocument | Kind::Array | Kind::JavaScriptCodeWithScope => stated()?,
        Kind::String | Kind::Symbol | Kind::JavaScriptCode => stated()? + 4,
        Kind::Binary => stated()? + 5,
        Kind::DbPointer => stated()? + 16,
        Kind::RegularExpression => bytes.len() - split_name(split_name(bytes)?.1)?.1.len(),
    })
}

/// The bytes before the first NUL, and those after it.
#[inline]
pub(super) fn split_name(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let end = bytes.iter().position(|&byte| byte == 0)?;
    Some((&bytes[..end], &bytes[end + 1..]))
}

/// The text of a string or the fields of a document, without the length before and the NUL after.
#[inline]
pub(super) fn content(value: &[u8]) -> Option<&[u8]> {
    match value {
        [_, _, _, _, content @ .., 0] => Some(content),
        _ => None,
    }
}

/// The subtype and the bytes of a binary. The old subtype 2 states its length a second time.
pub(super) fn binary(value: &[u8]) -> Option<(u8, &[u8])> {
    match value {
        [_, _, _, _, 2, sized @ ..] => {
            let (length, bytes) = sized.split_first_chunk()?;
            (u32::from_le_bytes(*length) as usize == bytes.len()).then_some((2, bytes))
        }
        [_, _, _, _, subtype, bytes @ ..] => Some((*subtype, bytes)),
        _ => None,
    }
}

/// The string and the document of JavaScript with a scope.
pub(super) fn code_and_scope(value: &[u8]) -> Option<(&[u8], &[u8])> {
    let (code, rest) = split_value(Kind::String, value.get(4..)?)?;
    let (scope, []) = split_value(Kind::EmbeddedDocument, rest)? else { return None };
    Some((code, scope))
}

/// The names, kinds and values of a document that is known to be sound.
#[inline]
pub(crate) fn fields(document: &[u8]) -> impl Iterator<Item = (&[u8], Kind, &[u8])> {
    let mut rest = content(document).unwrap_or_default();
    std::iter::from_fn(move || {
        let (tag, named) = rest.split_first()?;
        let (kind, (name, value)) = (Kind::from(*tag)?, split_name(named)?);
        let (value, after) = split_value(kind, value)?;
        rest = after;
        Some((name, kind, value))
    })
}

//! The types that serde lacks, which bson presents as structs with names such as `$oid`.

use base64::{Engine, prelude::BASE64_STANDARD};
use bson::spec::ElementType as Kind;
use smallvec::SmallVec;

use super::{Result, refuse};
use crate::value::framing;

type Bytes = SmallVec<[u8; 32]>;

/// What a struct of this name is stored as.
#[inline]
pub(super) fn kind(name: &str) -> Kind {
    match name {
        "$oid" => Kind::ObjectId,
        "$date" => Kind::DateTime,
        "$numberDecimal" => Kind::Decimal128,
        "$binary" => Kind::Binary,
        "$timestamp" => Kind::Timestamp,
        "$regularExpression" => Kind::RegularExpression,
        "$code" => Kind::JavaScriptCode,
        "$codeWithScope" => Kind::JavaScriptCodeWithScope,
        "$symbol" => Kind::Symbol,
        "$dbPointer" => Kind::DbPointer,
        "$minKey" => Kind::MinKey,
        "$maxKey" => Kind::MaxKey,
        "$undefined" => Kind::Undefined,
        _ => Kind::EmbeddedDocument,
    }
}

/// Replaces the document that runs from `start` to the end with the value that it stands for.
pub(super) fn convert(bytes: &mut Vec<u8>, start: usize, kind: Kind) -> Result<()> {
    let mut value = Bytes::new();
    write(&mut value, kind, &bytes[start..])
        .ok_or_else(|| refuse(format_args!("it is no valid {kind:?}")))?;
    bytes.truncate(start);
    bytes.extend_from_slice(&value);
    Ok(())
}

/// A field's kind and value.
type Part<'a> = (Kind, &'a [u8]);

fn write(out: &mut Bytes, kind: Kind, document: &[u8]) -> Option<()> {
    let mut fields = framing::fields(document);
    let mut first = fields.next()?;
    if let (_, Kind::EmbeddedDocument, body) = first {
        fields = framing::fields(body);
        first = fields.next()?;
    }
    let (first, mut second) = ((first.1, first.2), || fields.next().map(|it| (it.1, it.2)));
    match kind {
        Kind::ObjectId => out.extend_from_slice(&hex::<12>(text(first)?)?),
        Kind::DateTime => out.extend_from_slice(&text(first)?.parse::<i64>().ok()?.to_le_bytes()),
        Kind::Decimal128 => out.extend_from_slice(&match first {
            (Kind::Binary, bytes) => framing::binary(bytes)?.1.try_into().ok()?,
            _ => text(first)?.parse::<bson::Decimal128>().ok()?.bytes(),
        }),
        Kind::Binary => match (first, second()?) {
            ((Kind::Binary, bytes), (Kind::Int32, subtype)) => {
                binary(out, subtype[0], framing::binary(bytes)?.1);
            }
            (_, subtype) => {
                let [subtype] = hex(text(subtype)?)?;
                binary(out, subtype, &BASE64_STANDARD.decode(text(first)?).ok()?);
            }
        },
        Kind::Timestamp => {
            for half in [second()?, first] {
                let (Kind::Int64, [low @ .., 0, 0, 0, 0]) = half else { return None };
                out.extend_from_slice(low);
            }
        }
        Kind::RegularExpression => {
            let mut options = Vec::from_iter(text(second()?)?.chars());
            options.sort_unstable();
            for part in [text(first)?, &String::from_iter(options)] {
                out.extend_from_slice(Some(part).filter(|it| !it.contains('\0'))?.as_bytes());
                out.push(0);
            }
        }
        Kind::JavaScriptCode | Kind::Symbol => out.extend_from_slice(string(first)?),
        Kind::JavaScriptCodeWithScope => {
            let (code, (Kind::EmbeddedDocument, scope)) = (string(first)?, second()?) else {
                return None;
            };
            out.extend(((4 + code.len() + scope.len()) as u32).to_le_bytes());
            out.extend_from_slice(code);
            out.extend_from_slice(scope);
        }
        Kind::DbPointer => {
            let (name, (Kind::ObjectId, id)) = (string(first)?, second()?) else { return None };
            out.extend_from_slice(name);
            out.extend_from_slice(id);
        }
        _ => {}
    }
    Some(())
}

fn string((kind, value): Part<'_>) -> Option<&[u8]> {
    (kind == Kind::String).then_some(value)
}

fn text(part: Part<'_>) -> Option<&str> {
    str::from_utf8(framing::content(string(part)?)?).ok()
}

fn hex<const N: usize>(text: &str) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    hex::decode_to_slice(text, &mut bytes).ok().map(|()| bytes)
}

fn binary(out: &mut Bytes, subtype: u8, bytes: &[u8]) {
    // The old subtype 2 states its length a second time.
    let length = (bytes.len() as u32).to_le_bytes();
    let prefix = if subtype == 2 { &length[..] } else { &[] };
    out.extend(((prefix.len() + bytes.len()) as u32).to_le_bytes());
    out.push(subtype);
    out.extend_from_slice(prefix);
    out.extend_from_slice(bytes);
}

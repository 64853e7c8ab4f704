//! The forms in which other programs store a scalar: those that filters find, and those that only
//! `repair` converts.

use bson::{
    Binary, DateTime, RawBinaryRef, RawBson, RawBsonRef, Uuid, UuidRepresentation, oid::ObjectId,
    spec::BinarySubtype,
};

use super::{Fate, FieldInfo, Scalar, Shape};
use crate::value::raw;

impl Shape {
    /// Whether filters find a scalar in it, short of any struct, in forms that MongoDB does not take
    /// for equal.
    pub(crate) fn may_drift(&self) -> bool {
        use Scalar::{DateText, ObjectId, Single};
        self.any(&|shape| matches!(shape, Self::Scalar(ObjectId | DateText | Single)))
    }

    /// Whether it is an `ObjectId`, or a list of them.
    pub(crate) fn holds_ids(&self) -> bool {
        self.has_one_form() && self.any(&|shape| matches!(shape, Self::Scalar(Scalar::ObjectId)))
    }

    /// A scalar as atomdoc stores it, if it is stored in another form.
    pub(crate) fn own_form(&self, value: RawBsonRef<'_>) -> Option<RawBson> {
        self.scalar()?.own_form(value, None).map(|(own, _)| own)
    }

    /// The texts that stand for this value too.
    pub(crate) fn spellings(&self, value: &RawBson) -> Vec<RawBson> {
        match (self.scalar(), value) {
            (Some(Scalar::ObjectId), RawBson::ObjectId(id)) => vec![id.to_hex().into()],
            (Some(Scalar::DateText), RawBson::String(own)) => {
                utc_spellings(own).into_iter().filter(|it| it != own).map(Into::into).collect()
            }
            _ => Vec::new(),
        }
    }
}

impl FieldInfo {
    /// Whether an index would take what is stored for another value than the one that it reads as.
    pub(crate) fn has_drifted(&self, stored: Option<RawBsonRef<'_>>) -> bool {
        match stored {
            None => self.non_null_default().is_some(),
            Some(RawBsonRef::Undefined) => true,
            Some(stored) => {
                self.shape.may_drift()
                    && self
                        .coerce(stored)
                        .is_ok_and(|own| !raw::same(own.as_raw_bson_ref(), stored))
            }
        }
    }
}

/// How programs write this time in UTC: with either zone, and with its fraction as short as it can be
/// or padded to a unit.
pub(super) fn utc_spellings(text: &str) -> Vec<String> {
    let Some(time) = text.strip_suffix('Z').or_else(|| text.strip_suffix("+00:00")) else {
        return Vec::new();
    };
    let (seconds, fraction) = time.split_once('.').unwrap_or((time, ""));
    let fraction = fraction.trim_end_matches('0');
    let padded = [3, 6, 9].into_iter().filter(|width| *width > fraction.len());
    let times = [fraction.len()].into_iter().chain(padded).map(|width| match width {
        0 => seconds.to_owned(),
        _ => format!("{seconds}.{fraction:0<width$}"),
    });
    times.flat_map(|time| [format!("{time}Z"), format!("{time}+00:00")]).collect()
}

impl Scalar {
    /// The value as atomdoc stores it, if it is stored in another form that stands for it.
    pub(super) fn own_form(
        self,
        value: RawBsonRef<'_>,
        uuids: Option<UuidRepresentation>,
    ) -> Option<(RawBson, Fate)> {
        use RawBsonRef::{Double, Int32, Int64, String, Symbol};
        let found = |own: RawBson| Some((own, Fate::Found));
        let refused = |own: RawBson| Some((own, Fate::Refused));
        let decimal = |text: &str| text.parse().ok().map(RawBson::Decimal128);
        match (self, value) {
            (Self::Whole(range), Int32(_)) if !range.is_long => None,
            (Self::Whole(range), Int64(_)) if range.is_long => None,
            (Self::Whole(range), _) => match raw::whole_number(value)? {
                number if range.is_long => found(number.into()),
                number => found(i32::try_from(number).ok()?.into()),
            },
            (Self::Single, Double(number)) => {
                let single = f64::from(number as f32);
                found(Some(single).filter(|it| *it != number && it.is_finite())?.into())
            }
            (Self::Single, _) => found(f64::from(raw::whole_number(value)? as f32).into()),
            (Self::Double, Int32(number)) => found(f64::from(number).into()),
            (Self::Double, Int64(number)) => {
                let is_exact = number as f64 as i128 == i128::from(number);
                Some(((number as f64).into(), if is_exact { Fate::Found } else { Fate::Refused }))
            }
            (Self::Decimal | Self::ShortDecimal, _) => match value {
                Int32(_) | Int64(_) => found(decimal(&raw::whole_number(value)?.to_string())?),
                Double(number) => refused(decimal(&number.to_string())?),
                _ => refused(decimal(value.as_str()?)?),
            },
            (Self::ObjectId, String(text)) => {
                let id = ObjectId::parse_str(text).ok()?;
                if id.to_hex() == text { found(id.into()) } else { refused(id.into()) }
            }
            (Self::ObjectId, _) => {
                refused(ObjectId::from_bytes(generic(value)?.try_into().ok()?).into())
            }
            (Self::Date, String(text)) => refused(DateTime::parse_rfc3339_str(text).ok()?.into()),
            (Self::Uuid(own), _) if value.as_binary().is_some_and(|it| it.subtype == own) => None,
            (Self::Uuid(subtype), _) => {
                refused(Binary { subtype, bytes: uuid(value, uuids)?.bytes().into() }.into())
            }
            (Self::Text, Symbol(text)) => refused(text.into()),
            (Self::Text, _) => refused(str::from_utf8(generic(value)?).ok()?.into()),
            _ => None,
        }
    }
}

fn generic(value: RawBsonRef<'_>) -> Option<&[u8]> {
    value.as_binary().filter(|it| it.subtype == BinarySubtype::Generic).map(|it| it.bytes)
}

fn uuid(value: RawBsonRef<'_>, order: Option<UuidRepresentation>) -> Option<Uuid> {
    let Some(binary @ RawBinaryRef { subtype, bytes }) = value.as_binary() else {
        return Uuid::parse_str(value.as_str()?).ok();
    };
    match subtype {
        BinarySubtype::Generic | BinarySubtype::Uuid => bytes.try_into().ok().map(Uuid::from_bytes),
        BinarySubtype::UuidOld => binary.to_binary().to_uuid_with_representation(order?).ok(),
        _ => None,
    }
}

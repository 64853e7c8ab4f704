//! Stores a point in time as a BSON date, and writes it as RFC 3339 in JSON.
//!
//! Without it, serde stores such a value as a string or an array, which MongoDB cannot order by
//! time or expire. It serves [`SystemTime`], and with the feature of the same name
//! `chrono::DateTime<Utc>`, `time::OffsetDateTime` and `jiff::Timestamp`, also inside
//! options, lists and maps. A BSON date holds whole milliseconds.
//!
//! Use it as `#[serde(with = "atomdoc::date")]`. On an `Option`, add `default` if stored documents
//! may lack the field.

use std::time::{Duration, SystemTime};

use bson::{Bson, DateTime};
use serde::{Deserializer, Serialize, Serializer, de, ser};

use super::{DATE, Single, Through, arrived, unexpected};
use crate::{
    shape::{Scalar, Shape},
    value::ROUNDED,
};

module!(DATE);

/// A type that this module can store.
pub trait Moment: Sized {
    /// The date to store; `None` is stored as null.
    fn to_date(&self) -> Option<DateTime>;

    /// Whether the date to store is earlier, because it holds only whole milliseconds.
    fn is_rounded(&self) -> bool {
        false
    }

    /// The value of a stored date or null, if this type has one.
    fn from_date(date: Option<DateTime>) -> Option<Self>;
}

#[diagnostic::do_not_recommend]
impl<T: Moment> Through<DATE> for T {
    fn write<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.to_date() {
            None => serializer.serialize_none(),
            Some(date) if serializer.is_human_readable() => {
                serializer.serialize_str(&date.try_to_rfc3339_string().map_err(ser::Error::custom)?)
            }
            Some(date) if self.is_rounded() => serializer.serialize_newtype_struct(ROUNDED, &date),
            Some(date) => date.serialize(serializer),
        }
    }

    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let date = match arrived(deserializer)?.0 {
            Bson::Null => None,
            Bson::DateTime(date) => Some(date),
            Bson::String(text) => {
                Some(DateTime::parse_rfc3339_str(text).map_err(de::Error::custom)?)
            }
            other => return Err(unexpected("a date", &other)),
        };
        Self::from_date(date).ok_or_else(|| de::Error::custom("the date is null or out of range"))
    }

    fn shape() -> Shape {
        let date = Shape::Scalar(Scalar::Date);
        if Self::from_date(None).is_some() { Shape::Optional(date.into()) } else { date }
    }
}

impl<T: Moment> Single<DATE> for T {}

macro_rules! moment {
    ($type:ty, $to_millis:expr, $from_millis:expr) => {
        impl Moment for $type {
            fn to_date(&self) -> Option<DateTime> {
                let to_millis: fn(&Self) -> i64 = $to_millis;
                Some(DateTime::from_millis(to_millis(self)))
            }

            fn is_rounded(&self) -> bool {
                Self::from_date(self.to_date()).is_some_and(|stored| stored < *self)
            }

            fn from_date(date: Option<DateTime>) -> Option<Self> {
                let from_millis: fn(i64) -> Option<Self> = $from_millis;
                from_millis(date?.timestamp_millis())
            }
        }
    };
}

moment!(DateTime, |date| date.timestamp_millis(), |millis| Some(DateTime::from_millis(millis)));

/// Rounds down, also before 1970.
fn millis_of(time: &SystemTime) -> i64 {
    match time.duration_since(SystemTime::UNIX_EPOCH) {
        Ok(after) => after.as_millis().try_into().unwrap_or(i64::MAX),
        Err(before) => {
            let millis = before.duration().as_nanos().div_ceil(1_000_000);
            i64::try_from(millis).map_or(i64::MIN, |millis| -millis)
        }
    }
}

moment!(SystemTime, millis_of, |millis| {
    let (epoch, distance) = (SystemTime::UNIX_EPOCH, Duration::from_millis(millis.unsigned_abs()));
    if millis < 0 { epoch.checked_sub(distance) } else { epoch.checked_add(distance) }
});

#[cfg(feature = "chrono")]
moment!(chrono::DateTime<chrono::Utc>, Self::timestamp_millis, Self::from_timestamp_millis);

#[cfg(feature = "jiff")]
moment!(jiff::Timestamp, |time| time.as_nanosecond().div_euclid(1_000_000) as i64, |millis| {
    Self::from_millisecond(millis).ok()
});

#[cfg(feature = "time")]
moment!(
    time::OffsetDateTime,
    |time| time.unix_timestamp() * 1000 + i64::from(time.millisecond()),
    |millis| Self::from_unix_timestamp_nanos(i128::from(millis) * 1_000_000).ok()
);

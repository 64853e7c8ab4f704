//! What a part of a filter says about one whole number that is stored.

use bson::{RawBsonRef, raw::CStr};

use super::whole;
use crate::{combine::only_field, command::documents};

#[derive(Clone, Copy, PartialEq)]
pub enum Limit {
    Always,
    Never,
    AtLeast(i64),
    AtMost(i64),
}

impl Limit {
    /// `None` if the condition is about anything else too, or is no single limit.
    pub fn of((name, test): (&CStr, RawBsonRef<'_>), path: &str) -> Option<Self> {
        if name.as_str() == path {
            return match only_field(test.as_document()?).map(|(it, to)| (it.as_str(), to))? {
                ("$exists", RawBsonRef::Boolean(true)) => Some(Self::Always),
                ("$exists", RawBsonRef::Boolean(false)) => Some(Self::Never),
                ("$gte", least) => whole(least).map(Self::AtLeast),
                ("$lte", most) => whole(most).map(Self::AtMost),
                ("$gt", most) => Self::AtMost(whole(most)?).negated(),
                ("$lt", least) => Self::AtLeast(whole(least)?).negated(),
                _ => None,
            };
        }
        let mut members = documents(test.as_array()?);
        let any = members.try_fold(Self::Never, |any, member| {
            match Self::of(only_field(member)?, path)? {
                Self::Never => Some(any),
                limit => (any == Self::Never).then_some(limit),
            }
        })?;
        match name.as_str() {
            "$or" => Some(any),
            "$nor" => any.negated(),
            _ => None,
        }
    }

    fn negated(self) -> Option<Self> {
        Some(match self {
            Self::Always => Self::Never,
            Self::Never => Self::Always,
            Self::AtLeast(least) => Self::AtMost(least.checked_sub(1)?),
            Self::AtMost(most) => Self::AtLeast(most.checked_add(1)?),
        })
    }
}

use std::borrow::Cow;

use bson::{RawDocumentBuf, rawdoc};

/// A language's rules for comparing text, for an index or a [`Filter`](crate::Filter::collate).
///
/// ```
/// # atomdoc_sample::example!(users => {
/// let filter = User::NAME.eq("ADA").collate(Collation::new("en").ignore_case());
/// assert_eq!(names(&users.find(filter).await?), ["Ada"]);
/// # });
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Collation {
    locale: Cow<'static, str>,
    strength: i32,
    numeric: bool,
}

impl Collation {
    /// The rules of a locale, such as `"en"`. Case and accents still tell texts apart.
    pub fn new(locale: impl Into<Cow<'static, str>>) -> Self {
        Self { locale: locale.into(), strength: 3, numeric: false }
    }

    /// Makes `a` equal to `A`.
    pub fn ignore_case(self) -> Self {
        Self { strength: self.strength.min(2), ..self }
    }

    /// Makes `a` equal to `A` and to `á`.
    pub fn ignore_case_and_accents(self) -> Self {
        Self { strength: 1, ..self }
    }

    /// Orders digits as numbers, so that `item2` comes before `item10`.
    pub fn numeric(self) -> Self {
        Self { numeric: true, ..self }
    }

    pub(crate) fn render(&self) -> RawDocumentBuf {
        rawdoc! {
            "locale": &*self.locale,
            "strength": self.strength,
            "numericOrdering": self.numeric,
        }
    }
}

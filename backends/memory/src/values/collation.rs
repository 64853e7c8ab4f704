//! How strings compare.

use std::{borrow::Cow, cmp::Ordering, sync::Arc};

use atomdoc_core::{Error, Result};
use bson::{RawDocumentBuf, rawdoc};
use icu_collator::{
    CollatorBorrowed, CollatorPreferences,
    options::{AlternateHandling, CaseLevel, CollatorOptions, MaxVariable, Strength},
    preferences::{CollationCaseFirst, CollationNumericOrdering},
};
use icu_locale_core::Locale;

use super::{Doc, Value, old_icu::OldIcu};

/// The locales that the server has, each with its variants after a colon.
const LOCALES: &str = include_str!("locales.txt");

/// The languages whose collation normalizes unless told otherwise.
const NORMALIZING: &str =
    "as bn my el gu he hi ig kn km kok mr or ps fa fa_AF pa si ta te th vi yi yo";

/// The fields that count as left out when they are null.
const NULLABLE: &str = "locale strength caseLevel caseFirst numericOrdering alternate maxVariable \
    normalization version";

/// The version of ICU that the server reports.
const VERSION: &str = "57.1";

/// A way to compare strings. The default compares their bytes.
#[derive(Debug, Clone, Default)]
pub struct Collation(Option<Arc<Localized>>);

#[derive(Debug)]
struct Localized {
    collator: CollatorBorrowed<'static>,
    old_icu: OldIcu,
    spec: RawDocumentBuf,
}

impl Collation {
    pub const SIMPLE: Self = Self(None);

    pub fn parse(spec: Option<&RawDocumentBuf>) -> Result<Self> {
        match spec.map(Doc::from) {
            Some(spec) if !spec.is_empty() => Self::localized(spec),
            _ => Ok(Self::SIMPLE),
        }
    }

    #[inline]
    pub fn is_simple(&self) -> bool {
        self.0.is_none()
    }

    /// The specification with every default spelt out, as the server stores it.
    pub fn spec(&self) -> Option<&RawDocumentBuf> {
        self.0.as_ref().map(|localized| &localized.spec)
    }

    pub fn compare(&self, left: &[u8], right: &[u8]) -> Ordering {
        match &self.0 {
            None => left.cmp(right),
            Some(localized) => {
                let [left, right] = [left, right].map(|it| localized.old_icu.rewrite(it));
                localized.collator.compare_utf8(&left, &right)
            }
        }
    }

    /// Bytes that order as the text does.
    #[inline]
    pub(super) fn sort_key<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let Some(localized) = &self.0 else { return Cow::Borrowed(text) };
        let (text, mut key) = (localized.old_icu.rewrite(text), Vec::new());
        let Ok(()) = localized.collator.write_sort_key_utf8_to(&text, &mut key);
        Cow::Owned(key)
    }

    fn localized(spec: Doc<'_>) -> Result<Self> {
        let mut preferences = CollatorPreferences::default();
        let mut options = CollatorOptions::default();
        let (mut name, mut normalization, mut backwards) = (None, None, None);
        for (field, value) in spec.fields() {
            let flag = || value.as_bool().ok_or_else(|| wrong_type(field));
            match field {
                _ if value.is_nullish() && NULLABLE.split(' ').any(|name| name == field) => {}
                "locale" => name = Some(value.as_str().ok_or_else(|| wrong_type(field))?),
                "strength" => options.strength = Some(strength(value)?),
                "caseLevel" => {
                    options.case_level = Some(if flag()? { CaseLevel::On } else { CaseLevel::Off });
                }
                "caseFirst" => preferences.case_first = Some(choose(field, value, CASE_FIRST)?),
                "numericOrdering" => {
                    preferences.numeric_ordering = Some(match flag()? {
                        true => CollationNumericOrdering::True,
                        false => CollationNumericOrdering::False,
                    });
                }
                "alternate" => options.alternate_handling = Some(choose(field, value, ALTERNATE)?),
                "maxVariable" => options.max_variable = Some(choose(field, value, MAX_VARIABLE)?),
                "normalization" => normalization = Some(flag()?),
                "backwards" => backwards = Some(flag()?),
                "version" if value.as_str() == Some(VERSION) => {}
                "version" => return Err(Error::server(161, "incompatible collation version")),
                _ => {
                    return Err(Error::server(40415, format!("unknown collation field `{field}`")));
                }
            }
        }
        let name = name.ok_or_else(|| Error::server(40414, "a collation needs a `locale`"))?;
        if name == "simple" {
            return Ok(Self::SIMPLE);
        }
        let mut localized = CollatorPreferences::from(&locale(name)?);
        localized.extend(preferences);
        let collator = CollatorBorrowed::try_new(localized, options)
            .map_err(|_| Error::unsupported(&format!("collation locale {name}")))?;

        let resolved = collator.resolved_options();
        let (is_primary, case_level) =
            (resolved.strength == Strength::Primary, resolved.case_level == CaseLevel::On);
        let ignores_case = resolved.strength <= Strength::Secondary && !case_level;
        let case_first = preferences.case_first.is_some_and(|first| first != CASE_FIRST[0].1);
        if (backwards == Some(true) && is_primary) || (case_first && ignores_case) {
            return Err(Error::server(2, "the collation's options contradict its strength"));
        }
        // ICU4X takes the direction of accents from the locale alone.
        let is_backwards = name == "fr_CA";
        if backwards.is_some_and(|backwards| backwards != is_backwards) {
            return Err(Error::unsupported("collation backwards"));
        }
        let normalizes =
            normalization.unwrap_or_else(|| NORMALIZING.split(' ').any(|other| other == name));
        let spec = rawdoc! {
            "locale": name,
            "caseLevel": case_level,
            "caseFirst": name_of(resolved.case_first, CASE_FIRST),
            "strength": (resolved.strength as i32 + 1).min(5),
            "numericOrdering": resolved.numeric == CollationNumericOrdering::True,
            "alternate": name_of(resolved.alternate_handling, ALTERNATE),
            "maxVariable": name_of(resolved.max_variable, MAX_VARIABLE),
            "normalization": normalizes,
            "backwards": is_backwards,
            "version": VERSION,
        };
        let ignores_punctuation = resolved.alternate_handling == AlternateHandling::Shifted
            && resolved.max_variable != MaxVariable::Space;
        let old_icu = OldIcu { normalizes, ignores_punctuation };
        Ok(Self(Some(Arc::new(Localized { collator, old_icu, spec }))))
    }
}

impl PartialEq for Collation {
    fn eq(&self, other: &Self) -> bool {
        self.spec() == other.spec()
    }
}

type Choices<T> = &'static [(&'static str, T)];

const CASE_FIRST: Choices<CollationCaseFirst> = &[
    ("off", CollationCaseFirst::False),
    ("upper", CollationCaseFirst::Upper),
    ("lower", CollationCaseFirst::Lower),
];
const ALTERNATE: Choices<AlternateHandling> =
    &[("non-ignorable", AlternateHandling::NonIgnorable), ("shifted", AlternateHandling::Shifted)];
const MAX_VARIABLE: Choices<MaxVariable> =
    &[("punct", MaxVariable::Punctuation), ("space", MaxVariable::Space)];

fn choose<T: Copy>(field: &str, value: Value<'_>, choices: Choices<T>) -> Result<T> {
    let name = value.as_str().ok_or_else(|| wrong_type(field))?;
    let choice = choices.iter().find(|(other, _)| *other == name).map(|(_, choice)| *choice);
    choice.ok_or_else(|| Error::server(2, format!("`{name}` is not a valid `{field}`")))
}

fn name_of<T: PartialEq>(choice: T, choices: Choices<T>) -> &'static str {
    choices.iter().find(|(_, other)| *other == choice).unwrap_or(&choices[0]).0
}

fn strength(value: Value<'_>) -> Result<Strength> {
    let level = value.as_number().ok_or_else(|| wrong_type("strength"))?;
    match level.to_f64() as i64 {
        1 => Ok(Strength::Primary),
        2 => Ok(Strength::Secondary),
        3 => Ok(Strength::Tertiary),
        4 => Ok(Strength::Quaternary),
        5 => Ok(Strength::Identical),
        _ => Err(Error::server(2, "a collation's strength is from 1 to 5")),
    }
}

fn locale(name: &str) -> Result<Locale> {
    let invalid = || Error::server(2, format!("`{name}` is not a collation locale"));
    let (base, variant) = name.split_once("@collation=").unzip();
    let base = base.unwrap_or(name);
    let mut variants = LOCALES
        .split_ascii_whitespace()
        .map(|entry| entry.split(':'))
        .find_map(|mut entry| (entry.next() == Some(base)).then_some(entry))
        .ok_or_else(invalid)?;
    let tag = base.replace('_', "-");
    let tag = match variant {
        None => tag,
        Some(variant) if !variants.any(|other| other == variant) => return Err(invalid()),
        Some("phonebook") => tag + "-u-co-phonebk",
        Some("traditional") => tag + "-u-co-trad",
        Some("dictionary") => tag + "-u-co-dict",
        Some(variant @ ("standard" | "compat" | "phonetic" | "stroke" | "unihan" | "zhuyin")) => {
            tag + "-u-co-" + variant
        }
        Some(_) => return Err(Error::unsupported(&format!("collation locale {name}"))),
    };
    tag.parse().map_err(|_| invalid())
}

fn wrong_type(field: &str) -> Error {
    Error::server(14, format!("the collation's `{field}` has the wrong type"))
}

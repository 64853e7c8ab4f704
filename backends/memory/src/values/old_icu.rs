//! Rewrites text so that ICU4X collates it as the server's ICU 57 collates the original.

use std::{borrow::Cow, sync::LazyLock};

use icu_normalizer::{DecomposingNormalizerBorrowed, properties::CanonicalCombiningClassMap};
use regex_syntax::hir::{Class, ClassUnicodeRange, HirKind};

use super::utf8;

/// The characters that ICU 57 has no weights for, as it knows only Unicode 8. It sorts them last,
/// by code point, and gives them no case and no accents.
static UNKNOWN: LazyLock<Vec<ClassUnicodeRange>> = LazyLock::new(|| {
    let class = r"[\P{Age=8.0}\p{Private_Use}\p{Unassigned}--\x{FFFE}\x{FFFF}]";
    match regex_syntax::parse(class).map(|parsed| parsed.into_kind()) {
        Ok(HirKind::Class(Class::Unicode(class))) => class.ranges().to_vec(),
        _ => unreachable!("the pattern is a class"),
    }
});

/// The UTF-8 of every character that may be rewritten starts with at least this byte.
const FIRST_AFFECTED_BYTE: u8 = 0xCC;

/// Has no weight, but keeps normalization from reordering the marks around it.
const GRAPHEME_JOINER: char = '\u{34F}';

/// Sorts after every other character.
const HIGHEST: char = '\u{FFFF}';

/// The options of a collation that decide how its texts are rewritten.
#[derive(Debug)]
pub(super) struct OldIcu {
    /// ICU4X always normalizes. The server does so only if this is set.
    pub normalizes: bool,
    pub ignores_punctuation: bool,
}

impl OldIcu {
    pub fn rewrite<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        if text.iter().all(|byte| *byte < FIRST_AFFECTED_BYTE) {
            return Cow::Borrowed(text);
        }
        let (mut rewritten, mut previous_class) = (String::with_capacity(text.len()), 0);
        for character in utf8(text).chars() {
            let class_before = std::mem::take(&mut previous_class);
            if is_unknown(character) {
                rewritten.extend(stand_in(character));
            } else if let Some(plain) = plain_quote(character).filter(|_| !self.ignores_punctuation)
            {
                rewritten.extend([plain, HIGHEST].into_iter().chain(stand_in(character)));
            } else if self.normalizes {
                rewritten.push(character);
            } else {
                let (first_class, last_class) = combining_classes(character);
                if (1..class_before).contains(&first_class) {
                    rewritten.push(GRAPHEME_JOINER);
                }
                rewritten.push(character);
                previous_class = last_class;
            }
        }
        Cow::Owned(rewritten.into_bytes())
    }
}

/// ICU4X takes a curly quote for the plain one with an accent. To ICU 57 it is another character,
/// which sorts just after the plain one.
fn plain_quote(character: char) -> Option<char> {
    match character {
        '\u{2018}'..='\u{201B}' => Some('\''),
        '\u{201C}'..='\u{201F}' | '\u{2E42}' | '\u{301D}'..='\u{301F}' => Some('"'),
        _ => None,
    }
}

fn is_unknown(character: char) -> bool {
    let at = UNKNOWN.partition_point(|range| range.end() < character);
    UNKNOWN.get(at).is_some_and(|range| range.start() <= character)
}

/// The code point as two digits of private use, which ICU4X too sorts last and in order.
fn stand_in(character: char) -> impl Iterator<Item = char> {
    let digits = [u32::from(character) >> 12, u32::from(character) & 0xFFF];
    digits.into_iter().filter_map(|digit| char::from_u32(0xE000 + digit))
}

/// The classes by which normalization would sort the first and the last part of a character.
fn combining_classes(character: char) -> (u8, u8) {
    let parts = DecomposingNormalizerBorrowed::new_nfd().normalize_iter([character].into_iter());
    let mut classes = parts.map(|part| CanonicalCombiningClassMap::new().get_u8(part));
    let first = classes.next().unwrap_or(0);
    (first, classes.last().unwrap_or(first))
}

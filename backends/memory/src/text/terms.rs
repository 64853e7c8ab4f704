//! From text to terms: split, fold the case, drop stop words, stem, and drop diacritics.

use std::{borrow::Cow, sync::LazyLock};

use icu_normalizer::{ComposingNormalizerBorrowed, DecomposingNormalizerBorrowed};
use icu_properties::{CodePointSetData as Set, props};
use rust_stemmers::{Algorithm, Stemmer};
use rustc_hash::FxHashSet;

/// One line for each language: its name, and the words that a server does not index.
const STOP_WORDS: &str = include_str!("stop_words.txt");

const LANGUAGES: [(&str, &str, Algorithm); 15] = [
    ("danish", "da", Algorithm::Danish),
    ("dutch", "nl", Algorithm::Dutch),
    ("english", "en", Algorithm::English),
    ("finnish", "fi", Algorithm::Finnish),
    ("french", "fr", Algorithm::French),
    ("german", "de", Algorithm::German),
    ("hungarian", "hu", Algorithm::Hungarian),
    ("italian", "it", Algorithm::Italian),
    ("norwegian", "nb", Algorithm::Norwegian),
    ("portuguese", "pt", Algorithm::Portuguese),
    ("romanian", "ro", Algorithm::Romanian),
    ("russian", "ru", Algorithm::Russian),
    ("spanish", "es", Algorithm::Spanish),
    ("swedish", "sv", Algorithm::Swedish),
    ("turkish", "tr", Algorithm::Turkish),
];

#[derive(Default)]
pub struct Language {
    names: [&'static str; 2],
    stemmer: Option<Stemmer>,
    stop_words: FxHashSet<&'static str>,
}

/// Which differences between two spellings count.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Sensitivity {
    pub case: bool,
    pub diacritics: bool,
}

impl Language {
    pub fn named(name: &str) -> Option<&'static Self> {
        static ALL: LazyLock<Vec<Language>> = LazyLock::new(|| {
            let language = |(name, code, algorithm)| {
                let words = STOP_WORDS.lines().find_map(|line| line.strip_prefix(name));
                let stop_words = words.unwrap_or_default().split_whitespace().collect();
                Language {
                    names: [name, code],
                    stemmer: Some(Stemmer::create(algorithm)),
                    stop_words,
                }
            };
            let none = Language { names: ["none"; 2], ..Language::default() };
            LANGUAGES.into_iter().map(language).chain([none]).collect()
        });
        ALL.iter().find(|language| language.names.iter().any(|it| it.eq_ignore_ascii_case(name)))
    }

    pub fn terms<'a>(
        &'a self,
        text: &'a str,
        sensitivity: Sensitivity,
    ) -> impl Iterator<Item = String> {
        self.stems(text, sensitivity, false)
    }

    pub fn stems<'a>(
        &'a self,
        text: &'a str,
        sensitivity: Sensitivity,
        keeps_stop_words: bool,
    ) -> impl Iterator<Item = String> {
        // English keeps a word with an apostrophe whole, for its stop words and its stemmer.
        let splits = |it: char| is_delimiter(it) && !(it == '\'' && self.names[0] == "english");
        text.split(splits).filter(|word| !word.is_empty()).filter_map(move |word| {
            let folded = self.folded(word);
            if !keeps_stop_words && self.stop_words.contains(&*folded) {
                return None;
            }
            let word = if sensitivity.case { word } else { &folded };
            let stem = self.stem(word);
            Some(if sensitivity.diacritics { stem.into_owned() } else { without_diacritics(stem) })
        })
    }

    fn stem<'a>(&self, word: &'a str) -> Cow<'a, str> {
        // The server's Hungarian stemmer has two pairs of letters the other way round.
        let swap = |letter| match letter {
            'ő' => 'õ',
            'õ' => 'ő',
            'ű' => 'û',
            'û' => 'ű',
            other => other,
        };
        match &self.stemmer {
            Some(stemmer) if self.names[0] == "hungarian" => {
                stemmer.stem(&String::from_iter(word.chars().map(swap))).chars().map(swap).collect()
            }
            Some(stemmer) => stemmer.stem(word),
            None => word.into(),
        }
    }

    /// The form in which phrases are compared. Turkish phrases always ignore case.
    pub fn plain(&self, text: &str, sensitivity: Sensitivity) -> String {
        let text = if sensitivity.case && self.names[0] != "turkish" {
            text.into()
        } else {
            self.folded(text)
        };
        if sensitivity.diacritics { text.into_owned() } else { without_diacritics(text) }
    }

    fn folded<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let fold = |letter: char| match letter {
            'I' if self.names[0] == "turkish" => 'ı',
            'İ' if self.names[0] == "turkish" => 'i',
            'İ' | 'ı' => letter,
            _ if letter.is_ascii() => letter.to_ascii_lowercase(),
            // Through the capital, so that `ς` and `σ` become one letter.
            _ => {
                only(only(letter.to_uppercase()).unwrap_or(letter).to_lowercase()).unwrap_or(letter)
            }
        };
        match text.chars().all(|letter| fold(letter) == letter) {
            true => text.into(),
            false => text.chars().map(fold).collect(),
        }
    }
}

fn only(mut letters: impl Iterator<Item = char>) -> Option<char> {
    letters.next().filter(|_| letters.next().is_none())
}

fn is_delimiter(it: char) -> bool {
    match it.is_ascii() {
        true => it.is_whitespace() || it.is_ascii_punctuation() && it != '_',
        false => [
            Set::new::<props::Dash>(),
            Set::new::<props::Hyphen>(),
            Set::new::<props::PatternSyntax>(),
            Set::new::<props::QuotationMark>(),
            Set::new::<props::TerminalPunctuation>(),
            Set::new::<props::WhiteSpace>(),
        ]
        .iter()
        .any(|set| set.contains(it)),
    }
}

fn without_diacritics(text: Cow<'_, str>) -> String {
    if text.is_ascii() && !text.contains(['^', '`']) {
        return text.into_owned();
    }
    let is_kept = |it: &char| !Set::new::<props::Diacritic>().contains(*it);
    let bare = |letter: char| {
        let parts = DecomposingNormalizerBorrowed::new_nfd().normalize_iter([letter].into_iter());
        only(ComposingNormalizerBorrowed::new_nfc().normalize_iter(parts.filter(is_kept)))
            .unwrap_or(letter)
    };
    text.chars().filter(is_kept).map(bare).collect()
}

//! `$text`.

use std::{
    collections::BTreeSet,
    sync::{Arc, OnceLock},
};

use atomdoc_core::{Error, Result};

use super::{
    TextFields,
    terms::{Language, Sensitivity},
};
use crate::values::{Doc, Value};

pub struct TextSearch {
    wanted: Wording,
    unwanted: Wording,
    language: Option<&'static Language>,
    sensitivity: Sensitivity,
    /// Set by [`TextSearch::terms_in`], because the default language comes from the index.
    terms: OnceLock<Terms>,
}

#[derive(Default)]
struct Wording {
    /// Includes the words of wanted phrases, but not those of negated ones.
    words: String,
    phrases: Vec<String>,
}

struct Terms {
    fields: Arc<TextFields>,
    /// The wanted terms without case or diacritics, as the index stores them.
    indexed: BTreeSet<String>,
    /// `wanted` and `unwanted` keep case and diacritics if the search is sensitive to them.
    wanted: BTreeSet<String>,
    unwanted: BTreeSet<String>,
}

impl TextSearch {
    pub fn parse(operand: Value<'_>) -> Result<Self> {
        const NAMES: [&str; 4] = ["$search", "$language", "$caseSensitive", "$diacriticSensitive"];

        let options =
            operand.as_doc().ok_or_else(|| Error::server(2, "`$text` needs a document"))?;
        let mistyped = |name: &str| Error::server(14, format!("`{name}` has the wrong type"));
        let text = |name| options.get(name).map(|it| it.as_str().ok_or_else(|| mistyped(name)));
        let flag = |name| {
            options.get(name).map_or(Some(false), Value::as_bool).ok_or_else(|| mistyped(name))
        };
        let search =
            text(NAMES[0]).ok_or_else(|| Error::server(4, "`$text` needs `$search`"))??;
        let language = text(NAMES[1]).transpose()?.map(|name| {
            Language::named(name).ok_or_else(|| Error::server(2, "the language is not known"))
        });
        let sensitivity = Sensitivity { case: flag(NAMES[2])?, diacritics: flag(NAMES[3])? };
        if options.fields().any(|(name, _)| !NAMES.contains(&name)) {
            return Err(Error::server(2, "`$text` has an unknown option"));
        }
        let [wanted, unwanted] = wordings(search);
        Ok(Self {
            wanted,
            unwanted,
            language: language.transpose()?,
            sensitivity,
            terms: OnceLock::new(),
        })
    }

    /// The terms to look up in the index. Each match has one of them.
    pub fn terms_in(&self, fields: &Arc<TextFields>) -> &BTreeSet<String> {
        let language = self.language.unwrap_or(fields.language);
        let terms = |of: &Wording, sensitivity| language.terms(&of.words, sensitivity).collect();
        let all = self.terms.get_or_init(|| Terms {
            fields: fields.clone(),
            indexed: terms(&self.wanted, Sensitivity::default()),
            wanted: terms(&self.wanted, self.sensitivity),
            unwanted: terms(&self.unwanted, self.sensitivity),
        });
        &all.indexed
    }

    /// Whether a document that the index gave is a match.
    pub fn accepts(&self, document: Doc<'_>) -> Result<bool> {
        let Some(terms) = self.terms.get() else { return Ok(false) };
        let is_plain = self.sensitivity == Sensitivity::default();
        if is_plain
            && self.unwanted.words.is_empty()
            && self.wanted.phrases.is_empty()
            && self.unwanted.phrases.is_empty()
        {
            return Ok(true);
        }
        let passages = terms.fields.passages(document)?;
        let has_any = |terms: &BTreeSet<String>| {
            let mut own =
                passages.iter().flat_map(|it| it.language.stems(it.text, self.sensitivity, true));
            !terms.is_empty() && own.any(|term| terms.contains(&term))
        };
        let has = |phrase: &String| {
            passages.iter().any(|passage| {
                let plain = |text| passage.language.plain(text, self.sensitivity);
                plain(passage.text).contains(&plain(phrase))
            })
        };
        Ok((is_plain || has_any(&terms.wanted))
            && !has_any(&terms.unwanted)
            && self.wanted.phrases.iter().all(has)
            && !self.unwanted.phrases.iter().any(has))
    }

    pub fn score(&self, document: Doc<'_>) -> Result<f64> {
        let Some(terms) = self.terms.get() else { return Ok(0.0) };
        let scores = terms.fields.scores(document)?;
        Ok(scores.iter().filter(|(term, _)| terms.indexed.contains(*term)).map(|(_, it)| it).sum())
    }
}

/// What is wanted and what is not. Quotes make a phrase, and a minus after a space negates what
/// follows up to the next space.
fn wordings(search: &str) -> [Wording; 2] {
    let mut both = [Wording::default(), Wording::default()];
    let (mut is_negated, mut after_space, mut phrase_start) = (false, true, None);
    for (at, letter) in search.char_indices() {
        let is_space = letter.is_ascii() && letter.is_whitespace();
        if after_space && !is_space && phrase_start.is_none() {
            is_negated = letter == '-';
        }
        let wording = &mut both[usize::from(is_negated)];
        if letter == '"' {
            wording.phrases.extend(phrase_start.map(|start| search[start..at].to_owned()));
            phrase_start = phrase_start.xor(Some(at + 1));
        }
        if !is_negated || phrase_start.is_none() {
            wording.words.push(letter);
        }
        after_space = is_space;
    }
    both
}

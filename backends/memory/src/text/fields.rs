//! The strings of a document that a text index holds, and what each term of them scores.

use std::collections::BTreeMap;

use atomdoc_core::{Error, Result};
use bson::{RawDocumentBuf, rawdoc};

use super::terms::{Language, Sensitivity};
use crate::values::{Builder, Doc, OwnedValue, Value, path};

/// Stands for every path.
const ALL: &str = "$**";

pub struct TextFields {
    weights: BTreeMap<String, i32>,
    pub(super) language: &'static Language,
    language_name: String,
    /// The field in which a document, or a part of it, names a language of its own.
    language_field: String,
}

/// A string that is indexed.
pub(super) struct Passage<'a> {
    pub text: &'a str,
    pub language: &'static Language,
    weight: i32,
}

impl TextFields {
    /// `paths` are those that the index's key marks as text.
    pub fn parse<'a>(paths: impl Iterator<Item = &'a str>, options: Doc<'_>) -> Result<Self> {
        let refusal = |reason: &str| Error::server(67, format!("a text index {reason}"));
        let mut weights = BTreeMap::from_iter(paths.map(|path| (path.to_owned(), 1)));
        for (path, weight) in
            options.get("weights").and_then(Value::as_doc).unwrap_or(Doc::EMPTY).fields()
        {
            let weight =
                weight.as_number().map(|it| it.saturated()).filter(|it| (1..100_000).contains(it));
            let weight = weight.ok_or_else(|| refusal("has weights from 1 to 99,999"))?;
            weights.insert(path.to_owned(), weight as i32);
        }
        if weights.is_empty() || weights.keys().any(|it| it != ALL && path::check(it).is_err()) {
            return Err(refusal("needs valid paths"));
        }
        let text = |name, default| options.get(name).map_or(Some(default), Value::as_str);
        let language_name = text("default_language", "english").unwrap_or_default().to_owned();
        let language_field = text("language_override", "language")
            .filter(|name| !name.is_empty() && !name.starts_with('$') && !name.contains('.'));
        Ok(Self {
            weights,
            language: Language::named(&language_name)
                .ok_or_else(|| refusal("needs a known language"))?,
            language_name,
            language_field: language_field
                .ok_or_else(|| refusal("overrides by a field's name"))?
                .into(),
        })
    }

    /// The index's options, as `listIndexes` reports them.
    pub fn options(&self) -> RawDocumentBuf {
        let mut weights = Builder::new();
        self.weights
            .iter()
            .for_each(|(path, it)| weights.append(path, OwnedValue::from(*it).view()));
        rawdoc! {
            "weights": weights.finish(),
            "default_language": self.language_name.as_str(),
            "language_override": self.language_field.as_str(),
        }
    }

    /// Whether an update left every field that the index reads unchanged. It may err towards no.
    pub fn sees_no_change(&self, old: Doc<'_>, new: Doc<'_>) -> bool {
        let mut names = self
            .weights
            .keys()
            .chain([&self.language_field])
            .map(|it| path::split(it.as_bytes()).0);
        names.all(|name| name != ALL.as_bytes() && old.get(name) == new.get(name))
    }

    /// Each term of the document, with its score.
    pub fn scores(&self, document: Doc<'_>) -> Result<BTreeMap<String, f64>> {
        let mut scores = BTreeMap::new();
        for Passage { text, language, weight } in self.passages(document)? {
            let mut terms = Vec::from_iter(language.terms(text, Sensitivity::default()));
            terms.sort_unstable();
            for repeats in terms.chunk_by(|a, b| a == b) {
                // Each repeat adds half as much as the one before. A term that is the whole text
                // scores a tenth more.
                let frequency = 2.0 - 0.5f64.powi(repeats.len() as i32 - 1);
                let share = 0.5 * repeats.len() as f64 / terms.len() as f64 + 0.5;
                let gain = if text.eq_ignore_ascii_case(&repeats[0]) { 1.1 } else { 1.0 };
                *scores.entry(repeats[0].clone()).or_default() +=
                    f64::from(weight) * frequency * share * gain;
            }
        }
        Ok(scores)
    }

    pub(super) fn passages<'a>(&self, document: Doc<'a>) -> Result<Vec<Passage<'a>>> {
        let mut found = Vec::new();
        self.gather(Value::document(document), &mut String::new(), self.language, &mut found)?;
        Ok(found)
    }

    fn gather<'a>(
        &self,
        value: Value<'a>,
        path: &mut String,
        mut language: &'static Language,
        found: &mut Vec<Passage<'a>>,
    ) -> Result<()> {
        let takes_all = self.weights.contains_key(ALL);
        if let Some(text) = value.as_str() {
            let weight = self.weights.get(path).copied().or(takes_all.then_some(1));
            found.extend(weight.map(|weight| Passage { text, language, weight }));
        } else if let Some(elements) = value.as_array() {
            for element in elements.values().filter(|it| takes_all || it.as_array().is_none()) {
                self.gather(element, path, language, found)?;
            }
        } else if let Some(fields) = value.as_doc() {
            let (length, is_top) = (path.len(), path.is_empty());
            let leads_on =
                |own: &String| own.strip_prefix(&*path).is_some_and(|it| it.starts_with('.'));
            if !is_top && !takes_all && !self.weights.keys().any(leads_on) {
                return Ok(());
            }
            if let Some(own) = fields.get(&self.language_field) {
                let name = own
                    .as_str()
                    .ok_or_else(|| Error::server(17261, "a language is named by a string"))?;
                language = Language::named(name)
                    .ok_or_else(|| Error::server(17262, "the document's language is not known"))?;
            }
            for (name, value) in
                fields.fields().filter(|it| !takes_all || it.0 != self.language_field)
            {
                path.extend([if is_top { "" } else { "." }, name]);
                self.gather(value, path, language, found)?;
                path.truncate(length);
            }
        }
        Ok(())
    }
}

use serde::{Deserialize, Serialize};

use super::{Measure, Ranking, plan::Start};
use crate::{model::Searchable, repository::Repository};

/// A document that a search found.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Scored<T> {
    /// The document, or its projection.
    pub document: T,
    /// Higher is better. It only compares with the other scores of the same search.
    pub score: f64,
}

/// Marks the [`Ranking`] of a search.
pub struct ByScore;

impl Measure for ByScore {
    type Row<T> = Scored<T>;

    fn row<T>(document: T, rank: f64) -> Scored<T> {
        Scored { document, score: -rank }
    }
}

impl<D> Repository<D> {
    /// Finds the documents that have any of the words, the best match first. Awaiting gives a `Vec`
    /// of [`Scored`]. The type needs a text index: `#[document(index(text(about)))]`.
    ///
    /// Quotes and minus signs mean nothing here, so the words can come straight from a search box.
    ///
    /// ```
    /// # atomdoc_sample::example!(shops => {
    /// // Luigi has "Pizza from a wood oven", and Mario has "Pizza and pasta".
    /// let found = shops.search("ovens").await?;
    /// assert_eq!((found.len(), &*found[0].document.name), (1, "Luigi"));
    /// # });
    /// ```
    ///
    /// # Errors
    /// Besides [those of any call](crate::Repository#errors): `Decode` if a stored document does
    /// not fit `D`.
    #[doc(alias = "$text")]
    pub fn search(&self, words: impl AsRef<str>) -> Ranking<D, D, ByScore>
    where
        D: Searchable,
    {
        self.ranking(Start::Text(Vec::from_iter(each_word(words.as_ref())).join(" ")))
    }
}

impl<D, T> Ranking<D, T, ByScore> {
    /// Keeps only the documents that have this exact text, ignoring case and accents. Its words
    /// count for the score.
    ///
    /// ```
    /// # atomdoc_sample::example!(shops => {
    /// // Luigi has "Pizza from a wood oven", and Mario has "Pizza and pasta".
    /// assert_eq!(shops.search("pizza").phrase("wood oven").count().await?, 1);
    /// # });
    /// ```
    pub fn phrase(self, phrase: impl AsRef<str>) -> Self {
        // MongoDB has no way to say a quote inside a phrase.
        let parts = phrase.as_ref().split(['"', '\0']).filter(|part| !part.trim().is_empty());
        self.with(parts.map(|part| format!(" \"{part}\"")))
    }

    /// Leaves out the documents that have any of these words.
    ///
    /// ```
    /// # atomdoc_sample::example!(shops => {
    /// // Luigi has "Pizza from a wood oven", and Mario has "Pizza and pasta".
    /// assert_eq!(shops.search("pizza").without("pasta").count().await?, 1);
    /// # });
    /// ```
    pub fn without(self, words: impl AsRef<str>) -> Self {
        self.with(each_word(words.as_ref()).map(|word| format!(" -{word}")))
    }

    fn with(mut self, parts: impl Iterator<Item = String>) -> Self {
        if let Start::Text(search) = &mut self.plan.start {
            search.extend(parts);
        }
        self
    }
}

/// Splits at what MongoDB would take for syntax. The index splits words there too.
fn each_word(text: &str) -> impl Iterator<Item = &str> {
    let splits = |it: char| it.is_whitespace() || matches!(it, '"' | '-' | '\0');
    text.split(splits).filter(|word| !word.is_empty())
}

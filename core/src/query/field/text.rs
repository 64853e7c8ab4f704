//! Text filters. All but `regex` escape their input, so that users' text is never a pattern.

use bson::{RawBson, Regex};

use super::Field;
use crate::{
    check::{Filterable, IsText, Path, Plain},
    error::{Error, ErrorKind, Result},
    query::filter::{Dotted, Filter, Node, Predicate},
};

/// MongoDB 7.0 takes 16,384 bytes; later versions take twice that.
const MAX_PATTERN_BYTES: usize = 16_000;

impl<D, V, M: Path> Field<D, V, M> {
    /// Matches the escaped `text` between the patterns `start` and `end`. `holds` is the same test
    /// in Rust, which decides whether a missing field's default matches.
    pub(super) fn text(
        &self,
        [start, text, end]: [&str; 3],
        options: &str,
        holds: fn(&str, &str) -> bool,
    ) -> Filter<D> {
        let regex = regex(format!("{start}{}{end}", escape(text)), options);
        let plain = Some((text.to_owned(), holds));
        Filter::new(self.slot().test(regex.map(|regex| Predicate::Text { regex, plain })))
    }

    /// Matches text that starts with this. An index on the field serves it.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// assert_eq!(users.find_one(User::EMAIL.starts_with("ada@")).required().await?.name, "Ada");
    /// # });
    /// ```
    pub fn starts_with(self, prefix: impl AsRef<str>) -> Filter<D>
    where
        V: IsText<M>,
        M: Filterable + Plain,
    {
        let prefix = prefix.as_ref();
        self.text(["^", prefix, ""], "", |text, prefix| text.starts_with(prefix))
    }

    /// Matches text that ends with this.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// assert_eq!(users.count(User::EMAIL.ends_with("@example.com")).await?, 3);
    /// # });
    /// ```
    pub fn ends_with(self, suffix: impl AsRef<str>) -> Filter<D>
    where
        V: IsText<M>,
        M: Filterable + Plain,
    {
        let suffix = suffix.as_ref();
        self.text(["", suffix, r"\z"], "", |text, suffix| text.ends_with(suffix))
    }

    /// Matches text that equals this, ignoring case. To look a document up, an index with a
    /// collation is faster.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// assert_eq!(users.find_one(User::NAME.eq_ignore_case("ADA")).required().await?.name, "Ada");
    /// # });
    /// ```
    pub fn eq_ignore_case(self, other: impl AsRef<str>) -> Filter<D>
    where
        V: IsText<M>,
        M: Filterable + Plain,
    {
        let other = other.as_ref();
        self.text(["^", other, r"\z"], "i", |text, other| {
            text.to_lowercase() == other.to_lowercase()
        })
    }

    /// Matches text that holds this, ignoring case.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// assert_eq!(users.find_one(User::NAME.contains_ignore_case("DA")).required().await?.name, "Ada");
    /// # });
    /// ```
    pub fn contains_ignore_case(self, part: impl AsRef<str>) -> Filter<D>
    where
        V: IsText<M>,
        M: Filterable + Plain,
    {
        let part = part.as_ref();
        self.text(["", part, ""], "i", |text, part| {
            text.to_lowercase().contains(&part.to_lowercase())
        })
    }

    /// Matches stored text by a PCRE pattern, with any flags inline, as in `(?i)^ada`. Never pass
    /// users' input as the pattern.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // The users are Ada, Bo and Cy.
    /// assert_eq!(users.count(User::NAME.regex("(?i)^[a-b]")).await?, 2);
    /// # });
    /// ```
    #[doc(alias = "$regex")]
    pub fn regex(self, pattern: impl Into<String>) -> Filter<D>
    where
        V: IsText<M>,
        M: Filterable + Plain,
    {
        let regex = regex(pattern.into(), "");
        Filter::new(self.slot().test(regex.map(|regex| Predicate::Text { regex, plain: None })))
    }
}

/// Matches this text byte for byte, whatever the operation's collation.
pub(crate) fn exactly(path: impl Into<Dotted>, text: &str) -> Node {
    regex(format!(r"^{}\z", escape(text)), "").map(|regex| Node::test(path, "$regex", regex)).into()
}

fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\0' => escaped.push_str(r"\x00"),
            '\\' | '^' | '$' | '.' | '|' | '?' | '*' | '+' | '(' | ')' | '[' | ']' | '{' | '}' => {
                escaped.extend(['\\', character]);
            }
            _ => escaped.push(character),
        }
    }
    escaped
}

fn regex(pattern: String, options: &str) -> Result<RawBson> {
    if pattern.len() > MAX_PATTERN_BYTES {
        let message = format!("a text filter is longer than {MAX_PATTERN_BYTES} bytes");
        return Err(Error::new(ErrorKind::Limit, message));
    }
    let nul = |_| Error::invalid(r"a pattern cannot hold NUL; write `\x00`");
    let (pattern, options) = (pattern.try_into().map_err(nul)?, options.try_into().map_err(nul)?);
    Ok(RawBson::RegularExpression(Regex { pattern, options }))
}

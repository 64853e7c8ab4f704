use std::{fmt, fs, path::Path};

use atomdoc_core::{Database, Error, ErrorKind, Result};
use bson::{Bson, Document, doc};
use serde_json::{Deserializer, value::RawValue};

use super::extended_json::Extended;

/// The server's code for a transaction on a standalone.
const NO_TRANSACTIONS: i32 = 20;

/// Documents as `mongoexport` writes them: one after another or in an array, pretty-printed or
/// not, in canonical or relaxed Extended JSON.
///
/// The text is UTF-8, or UTF-16 with a byte order mark, and nests at most 127 deep. Every error
/// names its line.
#[derive(Debug, Clone)]
pub struct Fixture {
    /// How errors begin: the file's path and a comma, or nothing.
    origin: String,
    documents: Vec<Document>,
    /// The line on which each document starts.
    lines: Vec<usize>,
}

impl Fixture {
    /// Reads a file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let name = path.as_ref().display();
        let bytes = fs::read(&path).map_err(|error| {
            let message = format!("cannot read `{name}`: {error}");
            Error::new(ErrorKind::InvalidInput, message).with_source(error)
        })?;
        Self::parse_from(format!("{name}, "), &bytes)
    }

    /// Reads text or bytes, such as those of `include_str!`.
    pub fn parse(content: impl AsRef<[u8]>) -> Result<Self> {
        Self::parse_from(String::new(), content.as_ref())
    }

    /// The documents, in their order.
    pub fn documents(&self) -> &[Document] {
        &self.documents
    }

    /// Inserts every document, or none if one is refused. Open the collection's repository first,
    /// so that its unique indexes and invariants are there to check them.
    ///
    /// It takes a transaction. On a standalone server it deletes what it inserted instead.
    pub async fn load(&self, database: &Database, collection: &str) -> Result<()> {
        let raw = database.raw(collection);
        let mut documents = self.documents.clone();
        for document in documents.iter_mut().filter(|document| !document.contains_key("_id")) {
            document.insert("_id", database.new_id());
        }
        let insert = async || raw.insert_many(documents.iter().cloned()).await.map(drop);
        let (error, is_rolled_back) = match database.transaction(insert).await {
            Err(error) if error.code() == Some(NO_TRANSACTIONS) => (insert().await.err(), false),
            outcome => (outcome.err(), true),
        };
        let Some(error) = error else { return Ok(()) };
        let Some((at, refusal)) = error.report().and_then(|report| report.errors.first()) else {
            return Err(error);
        };
        if !is_rolled_back {
            for inserted in documents[..*at].chunks(1000) {
                let ids: Vec<_> = inserted.iter().filter_map(|it| it.get("_id")).collect();
                raw.delete_many(doc! { "_id": { "$in": ids } }).await?;
            }
        }
        Err(refusal.clone().context(&self.place(self.lines[*at])))
    }

    fn parse_from(origin: String, bytes: &[u8]) -> Result<Self> {
        let mut fixture = Self { origin, documents: Vec::new(), lines: Vec::new() };
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
        let mut lines = Lines { text: &text, offset: 0, line: 1 };
        if is_malformed {
            let flaw = text.find(char::REPLACEMENT_CHARACTER).unwrap_or_default();
            return Err(fixture.invalid(lines.of(&text[flaw..]), "the text is not UTF-8"));
        }
        for value in Deserializer::from_str(&text).into_iter::<&RawValue>() {
            let value = value.map_err(|error| fixture.malformed(&text, 1, &error))?;
            // Only what is not an array fails here: the syntax has been checked.
            let elements = serde_json::from_str(value.get()).unwrap_or_else(|_| vec![value]);
            for element in elements {
                fixture.add(lines.of(element.get()), element.get())?;
            }
        }
        Ok(fixture)
    }

    fn add(&mut self, line: usize, json: &str) -> Result<()> {
        let Extended(value) =
            serde_json::from_str(json).map_err(|it| self.malformed(json, line, &it))?;
        let Bson::Document(document) = value else {
            return Err(self.invalid(line, "expected a document"));
        };
        self.documents.push(document);
        self.lines.push(line);
        Ok(())
    }

    /// The error of JSON that starts on `first_line`.
    fn malformed(&self, json: &str, first_line: usize, error: &serde_json::Error) -> Error {
        let (message, line) = (error.to_string(), error.line().saturating_sub(1));
        let reason = match message.rsplit_once(" at line ").map_or(&*message, |(it, _)| it) {
            "recursion limit exceeded" => "nested more than 127 deep".to_owned(),
            reason if error.is_syntax() => format!(
                "{reason}, near `{}`; this must be strict JSON, with no comments, trailing commas, \
                 `NaN` or `ObjectId(..)`",
                excerpt(json.lines().nth(line).unwrap_or_default(), error.column())
            ),
            reason => reason.to_owned(),
        };
        self.invalid(first_line + line, reason)
    }

    fn invalid(&self, line: usize, reason: impl fmt::Display) -> Error {
        Error::new(ErrorKind::InvalidInput, format!("{}: {reason}", self.place(line)))
    }

    fn place(&self, line: usize) -> String {
        format!("{}line {line}", self.origin)
    }
}

/// An array that is exported without `--pretty` is one line, so the line alone does not help.
fn excerpt(line: &str, column: usize) -> &str {
    let [start, end] =
        [column.saturating_sub(20), column + 20].map(|at| line.floor_char_boundary(at));
    line[start..end].trim()
}

/// Counts lines in one pass over the text.
struct Lines<'a> {
    text: &'a str,
    offset: usize,
    line: usize,
}

impl Lines<'_> {
    /// The line of a slice of the text that starts no earlier than the last.
    fn of(&mut self, slice: &str) -> usize {
        let offset = slice.as_ptr().addr() - self.text.as_ptr().addr();
        self.line += self.text[self.offset..offset].matches('\n').count();
        self.offset = offset;
        self.line
    }
}

//! Operators that match a regular expression.

use atomdoc_core::Result;
use bson::RawDocumentBuf;

use super::{
    ArrayBuilder, Evaluated,
    call::{Args, Folding, Named, Operator, Outcome, Prepared, Signature::*, or_null},
};
use crate::{
    current::check_time,
    values::{Builder, Doc, OwnedValue, Regex, Value, utf8},
};

pub(super) const OPERATORS: &[Operator] = &[
    Operator::new("$regexMatch", OPERANDS, is_match).folding(Folding::Operands).prepare(prepare),
    Operator::new("$regexFind", OPERANDS, find).folding(Folding::Operands).prepare(prepare),
    Operator::new("$regexFindAll", OPERANDS, find_all).folding(Folding::Operands).prepare(prepare),
];

const OPERANDS: super::call::Signature =
    Named(Named::new((51103, 31024), &[("input", 31022), ("regex", 31023)], &["options"]));

fn prepare(args: Args<'_>) -> Result<Prepared> {
    let is_constant = args.is_constant(1) && (args.is_constant(2) || !args.has(2));
    let regex = if is_constant { compile(args)? } else { None };
    Ok(regex.map_or(Prepared::Nothing, Prepared::Regex))
}

/// `None` if the pattern is null or missing.
fn compile(args: Args<'_>) -> Result<Option<Regex>> {
    let (regex, options) = (args.get(1)?, args.get(2)?);
    let source = |value| Value::as_regex(value).or(value.as_str().map(|pattern| (pattern, "")));
    let source = regex.present().map(|_| args.typed(&regex, source, 51105, "a pattern"));
    let source = source.transpose()?;
    let options = options.present().map(|_| args.string(&options, 51106)).transpose()?;
    let (pattern, flags) = source.unwrap_or_default();
    match options {
        Some(_) if !flags.is_empty() => Err(args.needs(51107, "its options in one place")),
        _ if pattern.contains('\0') => Err(args.needs(51109, "a pattern without NUL")),
        Some(options) if options.contains('\0') => Err(args.needs(51110, "options without NUL")),
        _ if source.is_none() => Ok(None),
        _ => Regex::new(pattern, options.unwrap_or(flags)).map(Some).map_err(|error| {
            if error.code() == Some(51091) { error.with_code(51111) } else { error }
        }),
    }
}

/// The text and the pattern, unless either is null or missing.
fn operands<'v>(args: Args<'_>, input: &'v Evaluated<'_>) -> Result<Option<(&'v str, Regex)>> {
    let regex = match &args.call.prepared {
        Prepared::Regex(regex) => Some(regex.clone()),
        _ => compile(args)?,
    };
    Ok(input.present().map(|_| args.string(input, 51104)).transpose()?.zip(regex))
}

fn is_match(args: Args<'_>) -> Outcome<'_> {
    match operands(args, &args.get(0)?)? {
        Some((text, regex)) => Ok(regex.is_match(text.as_bytes())?.into()),
        None => Ok(false.into()),
    }
}

/// A search that goes on from where its last match ended.
struct Search<'a> {
    text: &'a str,
    regex: Regex,
    byte: usize,
    character: usize,
}

impl Search<'_> {
    fn advance_to(&mut self, byte: usize) {
        let byte = self.text.ceil_char_boundary(byte).max(self.byte);
        self.character += self.text[self.byte..byte].chars().count();
        self.byte = byte;
    }

    fn next_match(&mut self) -> Result<Option<RawDocumentBuf>> {
        check_time()?;
        let bytes = self.text.as_bytes();
        let mut groups = self.regex.compiled().capture_locations();
        let found = self.regex.compiled().captures_read_at(&mut groups, bytes, self.byte);
        let Some(found) = found.map_err(Regex::failure)? else { return Ok(None) };
        let group = |at| match groups.get(at).and_then(|(start, end)| bytes.get(start..end)) {
            Some(text) => OwnedValue::from(utf8(text)),
            None => Value::NULL.into(),
        };
        let mut captures = ArrayBuilder::new();
        (1..groups.len()).try_for_each(|at| captures.push(group(at).view()))?;
        self.advance_to(found.start());
        let mut described = Builder::new();
        described.append("match", group(0).view());
        described.append("idx", OwnedValue::from(self.character as i32).view());
        described.append("captures", captures.finish().or_null());
        self.advance_to(found.end().max(self.byte + 1));
        Ok(Some(described.finish()))
    }
}

fn find(args: Args<'_>) -> Outcome<'_> {
    let input = args.get(0)?;
    let (text, regex) = or_null!(operands(args, &input)?);
    Ok(or_null!(Search { text, regex, byte: 0, character: 0 }.next_match()?).into())
}

fn find_all(args: Args<'_>) -> Outcome<'_> {
    let input = args.get(0)?;
    let mut matches = ArrayBuilder::new();
    if let Some((text, regex)) = operands(args, &input)? {
        let mut search = Search { text, regex, byte: 0, character: 0 };
        while let Some(found) = search.next_match()? {
            matches.push(Value::document(Doc::from(&found)))?;
            if search.byte == text.len() {
                break;
            }
        }
    }
    Ok(matches.finish())
}

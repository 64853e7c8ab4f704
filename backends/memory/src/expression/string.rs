//! Operators on strings. Case changes for ASCII letters only, as it does on the server.

use std::borrow::Cow;

use atomdoc_core::{Error, ErrorKind, Result};
use bson::spec::ElementType as Kind;

use super::{
    ArrayBuilder, Engine, Evaluated,
    array::search_range,
    call::{Args, Folding, Named, Operator, Outcome, Signature::*, or_null},
    text,
};
use crate::values::{Number, OwnedValue, Value};

pub(super) const OPERATORS: &[Operator] = &[
    Operator::new("$concat", Any, concat).folding(Folding::Runs),
    Operator::new("$toLower", Exactly(1), |args| {
        Ok(coerced(args, &args.get(0)?)?.to_ascii_lowercase().as_str().into())
    }),
    Operator::new("$toUpper", Exactly(1), |args| {
        Ok(coerced(args, &args.get(0)?)?.to_ascii_uppercase().as_str().into())
    }),
    Operator::new("$strcasecmp", Exactly(2), compare_caseless),
    Operator::new("$strLenBytes", Exactly(1), |args| {
        Ok((args.string(&args.get(0)?, 34473)?.len() as i32).into())
    }),
    Operator::new("$strLenCP", Exactly(1), |args| {
        Ok((args.string(&args.get(0)?, 34471)?.chars().count() as i32).into())
    }),
    Operator::new("$binarySize", Exactly(1), binary_size),
    Operator::new("$substr", Exactly(3), substring_by_bytes),
    Operator::new("$substrBytes", Exactly(3), substring_by_bytes),
    Operator::new("$substrCP", Exactly(3), substring_by_characters),
    Operator::new("$indexOfBytes", Between(2, 4), index_by_bytes),
    Operator::new("$indexOfCP", Between(2, 4), index_by_characters),
    Operator::new("$split", Exactly(2), split),
    Operator::new("$trim", Named(TRIM), |args| trim(args, true, true)),
    Operator::new("$ltrim", Named(TRIM), |args| trim(args, true, false)),
    Operator::new("$rtrim", Named(TRIM), |args| trim(args, false, true)),
    Operator::new("$replaceOne", Named(REPLACE), |args| replace(args, 1))
        .folding(Folding::Operands),
    Operator::new("$replaceAll", Named(REPLACE), |args| replace(args, usize::MAX))
        .folding(Folding::Operands),
];

const TRIM: Named = Named::new((50696, 50694), &[("input", 50695)], &["chars"]);
const REPLACE: Named =
    Named::new((51751, 51750), &[("input", 51749), ("find", 51748), ("replacement", 51747)], &[]);

const WHITESPACE: &str = "\0 \t\n\u{b}\u{c}\r\u{a0}\u{1680}\u{2000}\u{2001}\u{2002}\u{2003}\
    \u{2004}\u{2005}\u{2006}\u{2007}\u{2008}\u{2009}\u{200a}";

const MAX_STRING_BYTES: usize = 16 * 1024 * 1024;

pub(super) fn append(text: &mut String, more: &str) -> Result<()> {
    if text.len() + more.len() >= MAX_STRING_BYTES {
        let message = "a computed string would be longer than 16 MiB";
        return Err(Error::new(ErrorKind::Limit, message).with_code(10334));
    }
    text.push_str(more);
    Ok(())
}

/// The older operators take numbers and dates as text, and null as the empty string.
fn coerced<'v>(args: Args<'_>, value: &'v Evaluated<'_>) -> Result<Cow<'v, str>> {
    match value.present() {
        None => Ok("".into()),
        Some(stamp) if stamp.kind == Kind::Timestamp && args.scope.engine == Engine::SlotBased => {
            text::convert(stamp).map(Cow::from)
        }
        Some(_) => args.typed(value, text::coerce, 16007, "a string")?,
    }
}

fn concat(args: Args<'_>) -> Outcome<'_> {
    let mut joined = String::new();
    for operand in args.each() {
        let operand = operand?;
        or_null!(operand.present());
        append(&mut joined, args.string(&operand, 16702)?)?;
    }
    Ok(joined.as_str().into())
}

fn compare_caseless(args: Args<'_>) -> Outcome<'_> {
    let (left, right) = args.pair()?;
    let upper = |value| coerced(args, value).map(|text| text.to_ascii_uppercase());
    Ok((upper(&left)?.cmp(&upper(&right)?) as i32).into())
}

fn binary_size(args: Args<'_>) -> Outcome<'_> {
    let value = or_null!(args.present(0)?);
    let size = |value: Value<'_>| {
        value.as_str().map(str::len).or(value.as_binary().map(|(_, bytes)| bytes.len()))
    };
    Ok((args.typed(&value, size, 51276, "a string or binary data")? as i32).into())
}

fn substring_by_bytes(args: Args<'_>) -> Outcome<'_> {
    let (input, start, length) = (args.get(0)?, args.get(1)?, args.get(2)?);
    let text = coerced(args, &input)?;
    let (start, length) = (args.number(&start, 16034)?, args.number(&length, 16035)?);
    let long = |number: Number| {
        number.rounded().ok_or_else(|| args.needs(31109, "a number that fits a long"))
    };
    let start = usize::try_from(long(start)?);
    let start = start.map_err(|_| args.needs(50752, "a start that is not negative"))?;
    let length = usize::try_from(long(length)?).unwrap_or(usize::MAX);
    let boundary = |at: usize, code| match at.min(text.len()) {
        at if text.is_char_boundary(at) => Ok(at),
        _ => Err(args.needs(code, "a range that splits no character")),
    };
    Ok(text[boundary(start, 28656)?..boundary(start.saturating_add(length), 28657)?].into())
}

/// Where the character at a position starts, or the end of the text.
fn byte_offset(text: &str, characters: usize) -> usize {
    text.char_indices().nth(characters).map_or(text.len(), |(offset, _)| offset)
}

fn substring_by_characters(args: Args<'_>) -> Outcome<'_> {
    let (input, start, length) = (args.get(0)?, args.get(1)?, args.get(2)?);
    let text = coerced(args, &input)?;
    args.int(&start, (34450, 34451))?;
    let length = args.index(&length, (34452, 34453, 34454))?;
    let rest = &text[byte_offset(&text, args.index(&start, (34450, 34451, 34455))?)..];
    Ok(rest[..byte_offset(rest, length)].into())
}

fn index_by_bytes(args: Args<'_>) -> Outcome<'_> {
    let input = or_null!(args.present(0)?);
    let text = args.string(&input, 40091)?;
    let wanted = args.get(1)?;
    let wanted = args.string(&wanted, 40092)?;
    let range = search_range(args, (40096, 40097))?;
    let searched = text.as_bytes().get(range.start..range.end.min(text.len()));
    let found = searched.and_then(|searched| memchr::memmem::find(searched, wanted.as_bytes()));
    Ok(found.map_or(-1, |at| (range.start + at) as i32).into())
}

fn index_by_characters(args: Args<'_>) -> Outcome<'_> {
    let input = or_null!(args.present(0)?);
    let text = args.string(&input, 40093)?;
    let wanted = args.get(1)?;
    let wanted = args.string(&wanted, 40094)?;
    let range = search_range(args, (40096, 40097))?;
    if range.start == 0 && text.is_empty() && wanted.is_empty() {
        return Ok(0.into());
    }
    // A match must start before the end of the range, but may reach past it.
    let rest = &text[byte_offset(text, range.start)..];
    let found = rest.find(wanted).filter(|_| !rest.is_empty());
    let found = found.map(|at| range.start + rest[..at].chars().count());
    Ok(found.filter(|&at| at < range.end).map_or(-1, |at| at as i32).into())
}

/// The text to look for. MongoDB 8.2 added regular expressions here.
fn needle<'v>(args: Args<'_>, value: &'v Evaluated<'_>, code: i32) -> Result<&'v str> {
    match value.or_null().as_regex() {
        Some(_) => Err(args.unsupported("with a regular expression")),
        None => args.string(value, code),
    }
}

fn split(args: Args<'_>) -> Outcome<'_> {
    let (input, separator) = args.pair()?;
    or_null!(input.present().and(separator.present()));
    let (text, separator) = (args.string(&input, 40085)?, needle(args, &separator, 40086)?);
    if separator.is_empty() {
        return Err(args.needs(40087, "a separator that is not empty"));
    }
    let mut parts = ArrayBuilder::new();
    text.split(separator).try_for_each(|part| parts.push(OwnedValue::from(part).view()))?;
    Ok(parts.finish())
}

fn trim(args: Args<'_>, start: bool, end: bool) -> Outcome<'_> {
    let input = or_null!(args.present(0)?);
    let mut text = args.string(&input, 50699)?;
    let characters = args.optional(1)?.unwrap_or_else(|| WHITESPACE.into());
    or_null!(characters.present());
    let mut characters: Vec<_> = args.string(&characters, 50700)?.chars().collect();
    characters.sort_unstable();
    let is_trimmed = |character| characters.binary_search(&character).is_ok();
    if start {
        text = text.trim_start_matches(is_trimmed);
    }
    if end {
        text = text.trim_end_matches(is_trimmed);
    }
    Ok(text.into())
}

fn replace(args: Args<'_>, limit: usize) -> Outcome<'_> {
    let (input, find, replacement) = (args.get(0)?, args.get(1)?, args.get(2)?);
    let text = input.present().map(|_| args.string(&input, 10503904)).transpose()?;
    let find = find.present().map(|_| needle(args, &find, 10503903)).transpose()?;
    let with = replacement.present().map(|_| args.string(&replacement, 10503902)).transpose()?;
    let ((text, find), with) = or_null!(text.zip(find).zip(with));
    if find.is_empty() && limit > 1 && !text.is_ascii() {
        // The server would insert between the bytes of a character.
        return Err(args.unsupported("of the empty string in text that is not ASCII"));
    }
    let (mut replaced, mut copied) = (String::new(), 0);
    for (at, _) in text.match_indices(find).take(limit) {
        append(&mut replaced, &text[copied..at])?;
        append(&mut replaced, with)?;
        copied = at + find.len();
    }
    append(&mut replaced, &text[copied..])?;
    Ok(replaced.as_str().into())
}

//! Dotted paths, kept as their text.

use std::collections::HashSet;

use atomdoc_core::{Error, Result};

use super::{Doc, Value};

/// The first part of a path, and the rest if there is one.
#[inline]
pub fn split(path: &[u8]) -> (&[u8], Option<&[u8]>) {
    match path.iter().position(|&byte| byte == b'.') {
        Some(dot) => (&path[..dot], Some(&path[dot + 1..])),
        None => (path, None),
    }
}

pub fn parts(path: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    path.split(|&byte| byte == b'.')
}

/// Whether the part is all digits.
pub fn is_numeric(part: &[u8]) -> bool {
    !part.is_empty() && part.iter().all(u8::is_ascii_digit)
}

/// The array position that a part names: digits, with no leading zero.
pub fn position(part: &[u8]) -> Option<usize> {
    let canonical = is_numeric(part) && (part.len() == 1 || part[0] != b'0');
    canonical.then(|| super::utf8(part).parse().ok())?
}

/// Whether `path` is `ancestor` or lies beneath it.
pub fn starts_with(path: &[u8], ancestor: &[u8]) -> bool {
    path.strip_prefix(ancestor).is_some_and(|rest| matches!(rest.first(), None | Some(b'.')))
}

/// Refuses what the server refuses as the path of a sort, a projection or an expression.
pub fn check(path: &str) -> Result<()> {
    let is_operator = |part: &str| part.starts_with('$') && !matches!(part, "$id" | "$ref" | "$db");
    let (code, reason) = if path.is_empty() {
        (40352, "be empty")
    } else if path.ends_with('.') {
        (40353, "end with `.`")
    } else if path.contains('\0') {
        (16411, "hold a NUL byte")
    } else if path.split('.').count() > 200 {
        (15, "have more than 200 parts")
    } else {
        match path.split('.').find(|part| part.is_empty() || is_operator(part)) {
            None => return Ok(()),
            Some("") => (15998, "have an empty part"),
            Some(_) => (16410, "have a part that starts with `$`"),
        }
    };
    Err(Error::server(code, format!("a field path may not {reason}")))
}

/// Visits the values at a path as `distinct` does: arrays on the way are searched, unless the next
/// part is a position, and an array at the end gives its elements.
pub fn each_value<'a>(document: Doc<'a>, path: &[u8], visit: &mut impl FnMut(Value<'a>)) {
    each_whole_value(document, path, &mut |value| match value.as_array() {
        Some(elements) => elements.values().for_each(&mut *visit),
        None => visit(value),
    });
}

/// As [`each_value`], but an array at the end stays whole.
pub fn each_whole_value<'a>(document: Doc<'a>, path: &[u8], visit: &mut impl FnMut(Value<'a>)) {
    let (head, rest) = split(path);
    let Some(value) = document.get(head) else { return };
    let Some(rest) = rest else { return visit(value) };
    match (value.as_array(), value.as_container()) {
        (Some(elements), _) if !is_numeric(split(rest).0) => {
            for nested in elements.values().filter_map(Value::as_container) {
                each_whole_value(nested, rest, visit);
            }
        }
        (_, Some(nested)) => each_whole_value(nested, rest, visit),
        _ => {}
    }
}

/// Visits every value that an equality on the path could be compared with, and perhaps more.
pub fn each_reachable(value: Value<'_>, path: Option<&[u8]>, visit: &mut impl FnMut(Value<'_>)) {
    reach(value, path, &mut Forks::default(), visit);
}

fn reach(
    value: Value<'_>,
    path: Option<&[u8]>,
    forks: &mut Forks,
    visit: &mut impl FnMut(Value<'_>),
) {
    let elements = value.as_array().unwrap_or(Doc::EMPTY);
    let Some(whole) = path else {
        return elements.values().chain([value]).for_each(visit);
    };
    if forks.is_repeat(elements, whole) {
        return;
    }
    let (name, rest) = split(whole);
    if let Some(named) = value.as_container().and_then(|container| container.get(name)) {
        reach(named, rest, forks, visit);
    }
    for nested in elements.values().filter(|element| element.as_doc().is_some()) {
        reach(nested, path, forks, visit);
    }
}

/// The arrays at which one walk has forked, because a number names both a position and a field of each
/// element. Two branches can meet again, and following both would take exponential time.
#[derive(Default)]
pub struct Forks(Option<HashSet<(usize, usize)>>);

impl Forks {
    /// Whether the walk has been at this array before, with the same rest of its path.
    pub fn is_repeat(&mut self, array: Doc<'_>, rest: &[u8]) -> bool {
        let place = (array.bytes().as_ptr().addr(), rest.len());
        !array.is_empty()
            && matches!(split(rest), (part, Some(_)) if is_numeric(part))
            && !self.0.get_or_insert_default().insert(place)
    }
}

/// The one value at a path that enters no array.
pub fn through_documents<'a>(document: Doc<'a>, path: &[u8]) -> Option<Value<'a>> {
    parts(path).try_fold(Value::document(document), |value, part| value.as_doc()?.get(part))
}

/// The one value at a path, in which a part enters an array only as a position.
pub fn value_at<'a>(document: Doc<'a>, path: &[u8]) -> Option<Value<'a>> {
    parts(path).try_fold(Value::document(document), |value, part| value.as_container()?.get(part))
}

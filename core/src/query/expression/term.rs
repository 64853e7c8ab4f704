//! An expression without its types, in MongoDB's own words.

use bson::{RawArray, RawBson, RawBsonRef, RawDocumentBuf};

use crate::{
    error::{Error, ErrorKind, Result},
    value::{check_bson, raw},
};

/// Leaves room, within the 200 levels that MongoDB reads, for the command around an expression.
const MAX_DEPTH: usize = 150;

/// Building an expression never fails; sending it does.
#[derive(Clone)]
pub struct Term {
    pub(crate) bson: Result<RawBson>,
    /// What the first release sent instead, if that differs. It is used to recognise the validators
    /// that such a program stored.
    earlier: Option<RawBson>,
}

impl Term {
    pub(crate) const NULL: Self = Self::new(Ok(RawBson::Null));

    pub(crate) const fn new(bson: Result<RawBson>) -> Self {
        Self { bson, earlier: None }
    }

    /// Syntax, or a constant of the library's own. Users' values go through [`Term::literal`].
    pub(crate) fn word(word: impl Into<RawBson>) -> Self {
        Self::new(Ok(word.into()))
    }

    pub(crate) fn literal(value: Result<RawBson>) -> Self {
        Self::new(value).apply("$literal")
    }

    /// The value at a dotted path. The empty path is the whole document.
    pub(crate) fn path(path: &str) -> Self {
        Self::word(if path.is_empty() { "$$ROOT".to_owned() } else { format!("${path}") })
    }

    /// The same term, with a note of what the first release sent in its place.
    pub(crate) fn replacing(self, earlier: Self) -> Self {
        let earlier = earlier.in_format_1().bson.ok();
        Self { earlier: earlier.filter(|it| self.bson.as_ref().ok() != Some(it)), ..self }
    }

    pub(crate) fn in_format_1(self) -> Self {
        Self::new(self.earlier.map_or(self.bson, Ok))
    }

    /// Combines terms, and also their `earlier` forms.
    fn assemble(parts: Vec<Self>, join: impl Fn(Vec<RawBson>) -> Result<RawBson>) -> Self {
        let join = |parts: Vec<Self>| {
            parts.into_iter().map(|it| it.bson).collect::<Result<_>>().and_then(&join)
        };
        let differs = parts.iter().any(|part| part.earlier.is_some());
        let earlier = differs.then(|| join(parts.iter().cloned().map(Self::in_format_1).collect()));
        Self { bson: join(parts), earlier: earlier.and_then(Result::ok) }
    }

    pub(crate) fn list(items: impl IntoIterator<Item = Self>) -> Self {
        Self::assemble(items.into_iter().collect(), |items| Ok(raw::array(items)))
    }

    pub(crate) fn object(fields: impl IntoIterator<Item = (impl AsRef<str>, Self)>) -> Self {
        let (names, terms): (Vec<_>, _) = fields.into_iter().unzip();
        Self::assemble(terms, |values| {
            let values = values.iter().map(RawBson::as_raw_bson_ref);
            let document = raw::document(names.iter().map(AsRef::as_ref).zip(values))?;
            let message = || format!("an expression is nested more than {MAX_DEPTH} deep");
            check_bson(&document, MAX_DEPTH)
                .map_err(|_| Error::new(ErrorKind::Limit, message()))?;
            Ok(document.into())
        })
    }

    pub(crate) fn apply(self, operator: &str) -> Self {
        Self::object([(operator, self)])
    }

    pub(crate) fn call(operator: &str, arguments: impl IntoIterator<Item = Self>) -> Self {
        Self::list(arguments).apply(operator)
    }

    /// This value, or the other where this is null or missing.
    pub(crate) fn or(self, other: Self) -> Self {
        Self::call("$ifNull", [self, other])
    }

    pub(crate) fn choose(self, then: Self, otherwise: Self) -> Self {
        Self::call("$cond", [self, then, otherwise])
    }

    /// Whether the value is there and not null.
    pub(crate) fn is_present(&self) -> Self {
        Self::call("$gt", [self.clone(), Self::NULL])
    }

    /// Names the value, so that `body` can use it twice without doubling the expression.
    pub(crate) fn bind(self, name: &str, body: impl FnOnce(Self) -> Self) -> Self {
        let variable = Self::word(format!("$${name}"));
        Self::object([("vars", Self::object([(name, self)])), ("in", body(variable))]).apply("$let")
    }

    pub(crate) fn has_type(&self, alias: &str) -> Self {
        match alias {
            "number" => self.clone().apply("$isNumber"),
            _ => Self::call("$eq", [self.clone().apply("$type"), Self::word(alias)]),
        }
    }

    pub(crate) fn is_array(&self) -> Self {
        Self::call("$isArray", [self.clone()])
    }

    /// Whether it is a number other than NaN, or of a type that orders after numbers.
    pub(crate) fn is_above_nan(&self) -> Self {
        Self::call("$gt", [self.clone(), Self::word(f64::NAN)])
    }

    /// Each element of this array replaced by a term about `$$this`.
    pub(crate) fn map(self, each: Self) -> Self {
        Self::object([("input", self), ("in", each)]).apply("$map")
    }

    /// The elements of this array for which a term about `$$this` holds.
    pub(crate) fn filter(self, keeps: Self) -> Self {
        Self::object([("input", self), ("cond", keeps)]).apply("$filter")
    }

    /// Each position of this array, as `$$name`, replaced by a term.
    pub(crate) fn map_positions(self, name: &str, each: Self) -> Self {
        let positions = Self::call("$range", [Self::word(0), self.apply("$size")]);
        Self::object([("input", positions), ("as", Self::word(name)), ("in", each)]).apply("$map")
    }

    pub(crate) fn at(self, position: Self) -> Self {
        Self::call("$arrayElemAt", [self, position])
    }

    pub(crate) fn sorted(self, by: impl Into<RawBson>) -> Self {
        Self::object([("input", self), ("sortBy", Self::word(by))]).apply("$sortArray")
    }

    /// Converts this number, but fails the operation with `complaint` if `fails` holds. MongoDB has
    /// no operator that raises an error. So this converts the complaint to a number, which fails
    /// with an error that quotes it.
    pub(crate) fn checked(self, fails: Self, complaint: &str, conversion: &str) -> Self {
        fails.choose(Self::word(complaint), self).apply(conversion)
    }

    /// Changes each literal that can be its result.
    pub(crate) fn map_results(self, change: &impl Fn(RawBson) -> Result<RawBson>) -> Self {
        let Ok(RawBson::Document(own)) = &self.bson else { return self };
        let results = |operator, arguments: &RawArray, first: usize| {
            let arguments = raw::elements(arguments).flatten().map(Self::word).enumerate();
            let each = |(at, it): (_, Self)| if at < first { it } else { it.map_results(change) };
            Self::call(operator, arguments.map(each))
        };
        let first = raw::fields_of(own.into()).next();
        let changed = match first {
            Some(("$literal", value)) => Self::literal(change(value.into())),
            Some(("$cond", RawBsonRef::Array(arguments))) => results("$cond", arguments, 1),
            Some(("$ifNull", RawBsonRef::Array(arguments))) => results("$ifNull", arguments, 0),
            _ => return self,
        };
        changed.replacing(self)
    }

    /// The value of the first case whose test holds.
    pub(crate) fn switch(cases: impl IntoIterator<Item = (Self, Self)>, default: Self) -> Self {
        let cases =
            cases.into_iter().map(|(test, value)| Self::object([("case", test), ("then", value)]));
        Self::object([("branches", Self::list(cases)), ("default", default)]).apply("$switch")
    }

    /// A document of one field, such as a stage.
    pub(crate) fn under(self, name: &str) -> Result<RawDocumentBuf> {
        raw::single(name, self.bson?.as_raw_bson_ref())
    }
}

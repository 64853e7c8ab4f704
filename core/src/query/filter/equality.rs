//! Equality as Rust has it. MongoDB's own compares documents field by field in their stored order,
//! and also matches an array by one element.

use bson::{
    DateTime, RawBson, RawBsonRef, RawDocument, RawDocumentBuf, oid::ObjectId, spec::BinarySubtype,
};

use super::{Exact, Node, View, drift::rounding_to};
use crate::{
    error::{Error, ErrorKind, Result},
    query::field::{Route, Step, Way},
    shape::{EnumInfo, FieldInfo, FieldRole, Scalar, Shape, StructInfo, UNKNOWN},
    value::raw,
};

/// How many bytes of `_id`s one filter may spend on listing their other stored forms.
const MOST_BYTES_OF_FORMS: usize = 8 << 20;
/// The most stored forms that are listed for one `_id`. A struct of five fields has this many
/// orders.
const MOST_FORMS: usize = 120;

impl Exact<'_> {
    /// Matches where the value is one of these. `seeks_index` adds what an index needs to serve
    /// that.
    pub(super) fn one_of(self, way: Way<'_>, values: &[RawBson], seeks_index: bool) -> Node {
        let shape = way.shape();
        if way.field().is_some_and(|field| field.is_flattened) {
            let equal = |value| self.inside().flattened(shape, value, &way.sibling_names());
            // The content of an internally tagged variant lies beside its tag.
            let beside = way.steps.iter().rev().take_while(|step| step.is_silent());
            let present = beside.filter_map(Step::condition).map(Node::variant_in).next();
            let present =
                present.or_else(|| way.may_be_absent().then(|| Node::test("", "$type", "object")));
            return self.about(
                way,
                Node::all(present.into_iter().chain([Node::any(values.iter().map(equal))])),
            );
        }
        let may_lack_parent = !way.is_top_level() || way.is_conditional();
        if may_lack_parent && values.contains(&RawBson::Null) && way.has_empty_id() {
            let ids = Vec::from_iter(values.iter().filter(|it| **it != RawBson::Null).cloned());
            let ids = (!ids.is_empty()).then(|| self.one_of(way, &ids, seeks_index));
            return ids.into_iter().fold(self.empty_id(way), Node::or);
        }
        let is_id = way.is_id();
        let drifts = shape.may_drift() && self.finds_drift_at(way);
        let is_plain = |value: &RawBson| match (shape.present(), value) {
            (_, RawBson::Null) => false,
            _ if shape.reads_as_other(value.as_raw_bson_ref()) => false,
            (Shape::Enum { .. }, _) | (Shape::Variants(_), RawBson::String(_)) => true,
            (Shape::Scalar(Scalar::Single), _) | (_, RawBson::Array(_)) if drifts && !is_id => {
                false
            }
            _ => shape.has_one_form() && (is_id || !shape.may_hold(value)),
        };
        let (undefined, values) = (self.undefined(way, values), self.spelled(way, values));
        let values = Vec::from_iter(values.iter().filter(|value| !holds_nan(value)));
        let (plain, others): (Vec<&RawBson>, Vec<_>) = values.iter().partition(|it| is_plain(it));
        let mut plain = Vec::from_iter(plain.into_iter().cloned());
        let is_default = |default: &RawBson| {
            plain.iter().any(|it| raw::same(it.as_raw_bson_ref(), default.as_raw_bson_ref()))
        };
        let is_lone_field =
            way.is_top_level() && !way.is_aliased() && !way.up_to(0).shape().is_optional();

        // One `$in` lets an index serve a sort as well, which an `$or` would not.
        let null_suits = is_lone_field && way.field().is_some() && !shape.may_hold(&RawBson::Null);
        let missing_matches = match way.default() {
            Some(default) => others.is_empty() && !shape.is_optional() && is_default(&default),
            None => others == [&RawBson::Null],
        };
        if null_suits && missing_matches {
            plain.push(RawBson::Null);
            let stored = undefined.into_iter().fold(Node::one_of("".into(), plain), Node::or);
            return way.dotted().map(|path| stored.beneath(&path)).into();
        }

        let index_type = way.field().and_then(FieldInfo::index_type).filter(|_| seeks_index);
        let index_type = index_type
            .filter(|_| !values.iter().any(|it| matches!(it, RawBson::Null | RawBson::Array(_))));
        let plain =
            (!plain.is_empty() || others.is_empty()).then(|| Node::one_of("".into(), plain));
        let equal = others.iter().map(|value| self.inside().equal(way, value));
        let equal = Node::any(plain.into_iter().chain(equal).chain(undefined));
        let values = Vec::from_iter(others.into_iter().cloned());
        let cover = self.cover(way, shape, &values).filter(|_| seeks_index).map(Node::any);
        let index_type = index_type.map(|kind| Node::test("", "$type", kind));
        self.about(way, Node::all([equal].into_iter().chain(cover).chain(index_type)))
    }

    /// A struct that is an `_id` is listed in each form that it can have, so that the index finds
    /// it at once.
    pub(super) fn key(self, way: Way<'_>, values: &[RawBson]) -> Node {
        if way.field().is_none_or(|field| field.name != "_id") || way.shape().scalar().is_some() {
            return self.one_of(way, values, true);
        }
        let (mut all, mut bytes) = (Vec::new(), 0);
        for value in values {
            let Some(forms) = forms(way.shape(), value.as_raw_bson_ref()) else {
                return self.one_of(way, values, true);
            };
            bytes += forms.len() * value.as_document().map_or(0, |it| it.as_bytes().len());
            if bytes > MOST_BYTES_OF_FORMS {
                let message =
                    "these composite ids are too many for one request; ask for fewer at a time";
                return Node::Invalid(Error::new(ErrorKind::Limit, message));
            }
            all.extend(forms);
        }
        Node::one_of("_id".into(), all)
    }

    /// A test about the value that the way leads to.
    fn equal(self, way: Way<'_>, value: &RawBson) -> Node {
        let (shape, whole) = (way.shape(), value.as_raw_bson_ref());
        let as_stored = || {
            let equal = Node::equal("", value.clone());
            if !shape.may_hold(value) {
                return equal;
            }
            let holder = match value {
                RawBson::Array(_) => Node::element("".into(), equal.clone()),
                _ => Node::test("", "$type", "array"),
            };
            equal.and(holder.negated())
        };
        let item = |step: Step, value: RawBsonRef<'_>| {
            self.one_of(Way::new(shape.present(), &[step]), &[value.into()], false)
        };
        let is_empty =
            raw::items_of(whole).next().is_none() && raw::fields_of(whole).next().is_none();
        match (shape.present(), value) {
            (Shape::Enum { names, .. }, RawBson::String(other)) => {
                let known = names.iter().filter(|name| *name != other).map(|name| (*name).into());
                Node::test("", "$type", "string")
                    .and(Node::one_of("".into(), known.collect()).negated())
            }
            (Shape::Variants(describe), _) if *value != RawBson::Null => {
                self.variant(describe(), whole, &[])
            }
            (Shape::Struct(describe), RawBson::Document(_)) => {
                let present = way.may_be_absent().then(|| Node::test("", "$type", "object"));
                Node::all(present.into_iter().chain([self.fields(describe(), whole, &[])]))
            }
            (Shape::Scalar(Scalar::Single), RawBson::Double(single)) => rounding_to(*single as f32),
            _ if is_empty || shape.has_one_form() && !(self.finds_drift && shape.may_drift()) => {
                as_stored()
            }
            (Shape::Set(inner), _) => {
                let values = Vec::from_iter(raw::items_of(whole).map(RawBson::from));
                let among = |values: &[RawBson]| self.one_of(Way::new(inner, &[]), values, false);
                let has_each = values.chunks(1).map(|one| self.some_element(shape, among(one)));
                Node::all(
                    has_each.chain([self.some_element(shape, among(&values).negated()).negated()]),
                )
            }
            (Shape::Map { values, .. }, _) => {
                self.entries(values, raw::fields_of(whole).collect(), &[])
            }
            _ => {
                let items =
                    raw::items_of(whole).zip(0..).map(|(value, at)| item(Step::At(at), value));
                let size = Node::test("", "$size", raw::items_of(whole).count() as i64);
                Node::all([size].into_iter().chain(items))
            }
        }
    }

    /// `taken` are the names that belong to a struct that this one is flattened into.
    fn fields(
        self,
        info: &'static StructInfo,
        value: RawBsonRef<'_>,
        taken: &[&'static str],
    ) -> Node {
        let named =
            info.named().filter(|it| it.is_read && it.role != FieldRole::Tag).map(|field| {
                let value =
                    raw::field_of(value, field.name).map(Into::into).or_else(|| field.default());
                self.one_of(Route::to(field).way(), &[value.unwrap_or(RawBson::Null)], false)
            });
        let taken = [taken, &info.taken_names()].concat();
        let enums = info.open_enums().filter_map(Shape::as_enum);
        let enums = enums.map(|inner| self.variant(inner, value, &taken));
        let rest = info.open_rest().map(|open| match open.shape.is_map() {
            true => self.entries(open.shape.item(), info.rest(value), &taken),
            false => {
                Node::all(info.rest(value).into_iter().map(|entry| self.entry(&UNKNOWN, entry)))
            }
        });
        Node::all(named.chain(enums).chain(rest))
    }

    fn variant(
        self,
        info: &'static EnumInfo,
        value: RawBsonRef<'_>,
        taken: &[&'static str],
    ) -> Node {
        let Some(variant) = info.variant_of(value) else { return Node::NOTHING };
        let is_same = Node::variant_among(info, |other| other.name == variant.name);
        if variant.held().is_empty() {
            is_same
        } else {
            is_same.and(self.fields(&variant.stored, value, taken))
        }
    }

    fn entries(
        self,
        values: &'static Shape,
        entries: Vec<(&str, RawBsonRef<'_>)>,
        taken: &[&'static str],
    ) -> Node {
        let size =
            Node::test("", "$size", entries.len() as i64).viewed(View::Entries(taken.to_vec()));
        Node::all(entries.into_iter().map(|entry| self.entry(values, entry)).chain([size]))
    }

    fn entry(self, shape: &'static Shape, (key, value): (&str, RawBsonRef<'_>)) -> Node {
        let equal = self.one_of(Way::new(shape, &[]), &[value.into()], false);
        let equal = Node::test("", "$exists", true).and(equal);
        match raw::check_name(key) {
            Ok(()) => self.about_stored(Route::path(key.to_owned()).way(), equal),
            Err(_) => equal.viewed(View::Entry(key.to_owned())),
        }
    }

    /// A test about the document that a field of this shape is flattened into.
    fn flattened(self, shape: &'static Shape, value: &RawBson, taken: &[&'static str]) -> Node {
        let entries = Vec::from_iter(raw::fields_of(value.as_raw_bson_ref()));
        match shape.present() {
            Shape::Struct(describe) => self.fields(describe(), value.as_raw_bson_ref(), taken),
            Shape::Variants(describe) => self.variant(describe(), value.as_raw_bson_ref(), taken),
            Shape::Map { values, .. } => self.entries(values, entries, taken),
            _ if entries.is_empty() => {
                Node::Invalid(Error::invalid("a flattened value with no fields cannot be compared"))
            }
            _ => Node::all(entries.into_iter().map(|entry| self.entry(&UNKNOWN, entry))),
        }
    }

    /// A struct is compared by its fields, which an index on the whole struct cannot serve. These
    /// ranges of that index hold every form of the values, and little else.
    pub(super) fn cover(
        self,
        way: Way<'_>,
        shape: &Shape,
        values: &[RawBson],
    ) -> Option<Vec<Node>> {
        let path = shape.structs().next().and_then(|_| way.dotted().ok())?;
        self.indexes.iter().find(|index| index.key.get(&*path).is_ok_and(|it| it.is_some()))?;
        let ranges = values.iter().map(|value| match value {
            _ if shape.reads_as_other(value.as_raw_bson_ref()) => None,
            RawBson::Document(value) => ranges_around(shape.struct_of(value.into())?, value).ok(),
            RawBson::Null => Some(vec![self.nothing(way)]),
            other => Some(vec![Node::equal("", other.clone())]),
        });
        Some(ranges.collect::<Option<Vec<_>>>()?.concat()).filter(|ranges| !ranges.is_empty())
    }
}

/// Rust's NaN equals nothing, so neither does a value that holds one.
fn holds_nan(value: &RawBson) -> bool {
    fn search(value: RawBsonRef<'_>) -> bool {
        value.as_f64().is_some_and(f64::is_nan)
            || raw::items_of(value).chain(raw::fields_of(value).map(|(_, it)| it)).any(search)
    }
    search(value.as_raw_bson_ref())
}

/// Documents order by their first field's type, name and value, then by their second's, and so on.
/// So those that start as this one does, and then have another value in its next field, lie
/// together. The ranges hold all other documents.
fn ranges_around(info: &StructInfo, value: &RawDocument) -> Result<Vec<Node>> {
    let with = |start: &RawDocumentBuf, name: &str, value: RawBsonRef<'_>| {
        let mut longer = start.clone();
        raw::put(&mut longer, name, value).map(|()| longer)
    };
    let from = |from: RawDocumentBuf| Node::test("", "$gte", from);
    let end_of = |start: &RawDocumentBuf| {
        with(start, "\u{10FFFF}", RawBsonRef::MaxKey).map(|end| Node::test("", "$lte", end))
    };
    let (mut start, mut ranges) = (RawDocumentBuf::new(), Vec::new());
    for (name, value) in raw::fields_of(value.into()) {
        let least = match value {
            _ if info.field(name).is_none_or(|field| !field.shape.has_one_form()) => break,
            // Other spellings have the same type and name, and so would lie outside the ranges.
            _ if info.field(name).is_some_and(|it| it.shape.scalar() == Some(Scalar::DateText)) => {
                break;
            }
            RawBsonRef::String(_) => "".into(),
            RawBsonRef::Int32(_) | RawBsonRef::Int64(_) => f64::NAN.into(),
            RawBsonRef::ObjectId(_) => ObjectId::from_bytes([0; 12]).into(),
            RawBsonRef::DateTime(_) => DateTime::MIN.into(),
            RawBsonRef::Boolean(_) => false.into(),
            RawBsonRef::Binary(_) => RawBsonRef::Binary(bson::RawBinaryRef {
                subtype: BinarySubtype::Generic,
                bytes: &[],
            }),
            RawBsonRef::Null => value,
            _ => break,
        };
        ranges.push(from(start.clone()).and(Node::test("", "$lt", with(&start, name, least)?)));
        ranges.push(from(with(&start, &format!("{name}\u{1}"), least)?).and(end_of(&start)?));
        start = with(&start, name, value)?;
    }
    ranges.push(from(start.clone()).and(end_of(&start)?));
    Ok(ranges)
}

/// Every way to store the value: in each order, and with or without each field that has its
/// default. `None` if there are too many.
fn forms(shape: &Shape, value: RawBsonRef<'_>) -> Option<Vec<RawBson>> {
    if shape.reads_as_other(value) {
        return None;
    }
    let Some(info) = shape.struct_of(value) else {
        let is_alone =
            shape.has_one_form() || shape.as_enum().is_some() || value == RawBsonRef::Null;
        return is_alone.then(|| vec![value.into()]);
    };
    let choices = info.named().map(|field| {
        let own =
            raw::field_of(value, field.name).map(RawBson::from).or_else(|| field.default())?;
        let own = own.as_raw_bson_ref();
        let may_lack =
            field.default().is_some_and(|it| field.shape.same(it.as_raw_bson_ref(), own));
        Some((field.name, forms(&field.shape, own)?, may_lack))
    });
    let all =
        arrangements(choices.collect::<Option<_>>().filter(|_| info.open().next().is_none())?)?;
    let document = |fields: &Vec<(&str, RawBson)>| {
        raw::document(fields.iter().map(|(name, value)| (*name, value.as_raw_bson_ref())))
    };
    all.iter().map(|fields| document(fields).ok().map(Into::into)).collect()
}

/// Each order of the fields, with each choice for each, and without those that may be left out.
pub(crate) fn arrangements<T: Clone>(
    fields: Vec<(&'static str, Vec<T>, bool)>,
) -> Option<Vec<Vec<(&'static str, T)>>> {
    fields.into_iter().try_fold(vec![Vec::new()], |shorter, (name, choices, may_lack)| {
        let mut longer = Vec::new();
        for fields in shorter {
            for (at, choice) in
                (0..=fields.len()).rev().flat_map(|at| choices.iter().map(move |it| (at, it)))
            {
                let mut fields: Vec<(&'static str, T)> = fields.clone();
                fields.insert(at, (name, choice.clone()));
                longer.push(fields);
            }
            longer.extend(may_lack.then_some(fields));
        }
        (longer.len() <= MOST_FORMS).then_some(longer)
    })
}

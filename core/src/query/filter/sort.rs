use std::{fmt, marker::PhantomData};

use bson::{RawBson, RawDocumentBuf};

use super::{Dotted, DriftingKey, Form};
use crate::{
    error::{Error, Result},
    query::{expression::Term, field::Route},
    value::raw,
};

/// An order of documents of type `D`, such as `User::LOGINS.desc().then(User::NAME.asc())`.
#[must_use = "a sort does nothing until a query is given it"]
pub struct Sort<D> {
    pub(crate) order: Order,
    document: PhantomData<fn(D)>,
}

/// A sort without its document type: each path, and whether it descends.
#[derive(Clone, Default)]
pub(crate) struct Order {
    pub(crate) keys: Vec<(Dotted, bool)>,
    /// The paths at which MongoDB may misplace a row: a missing value stands for a default, only
    /// some variants have the field, or it has an alias.
    pub(crate) defaulted: Vec<(Dotted, Route)>,
    /// The keys that can be stored in another form, once for each form.
    pub(crate) drifting: Vec<DriftingKey>,
    /// The paths of a raw sort that go by a `$meta` value, such as a text score, and its name.
    metadata: Vec<(Dotted, String)>,
    problem: Option<Error>,
}

impl Order {
    pub(crate) fn by(route: Route, descends: bool) -> Self {
        let mut order = Self::new(route.way().dotted().map(|path| vec![(path, descends)]));
        let way = route.way();
        let has_default = way.fallbacks().iter().any(|(_, it)| *it != RawBson::Null);
        let path = order.keys.first().map(|(path, _)| path.clone());
        let drifting = |form| Some(DriftingKey { path: path.clone()?, route: route.clone(), form });
        order.drifting.extend(Form::of(way.shape()).filter_map(drifting));
        if has_default || way.is_conditional() || way.is_aliased() {
            order.defaulted.extend(path.map(|path| (path, route)));
        }
        order
    }

    fn new(keys: Result<Vec<(Dotted, bool)>>) -> Self {
        let problem = keys.as_ref().err().cloned();
        Self { keys: keys.unwrap_or_default(), problem, ..Self::default() }
    }

    fn name(&self) -> &str {
        self.keys.first().map_or("", |(path, _)| path)
    }

    pub(crate) fn reverse(&mut self) {
        self.keys.iter_mut().for_each(|(_, descends)| *descends = !*descends);
    }

    /// The keys whose other form would put a row in the wrong place. Only text changes the order of
    /// values. The other forms part values that should tie, which matters only to a later key.
    pub(crate) fn misplaceable(&self) -> impl Iterator<Item = &DriftingKey> {
        let is_last = |path: &Dotted| self.keys.last().is_some_and(|last| last.0 == *path);
        self.drifting.iter().filter(move |key| {
            self.has(&key.path) && (key.form == Form::Text || !is_last(&key.path))
        })
    }

    /// The same order, in which the [misplaceable](Self::misplaceable) keys are computed.
    pub(crate) fn with_drift(mut self) -> Self {
        for DriftingKey { path, route, .. } in Vec::from_iter(self.misplaceable().cloned()) {
            if self.route_of(&path).is_none() {
                self.defaulted.push((path, route));
            }
        }
        self
    }

    /// Tells a sort by `element()`, which has no shape, where its elements are stored.
    pub(crate) fn of_elements(mut self, route: &Route) -> Self {
        let key = |form| DriftingKey { path: "".into(), route: route.clone(), form };
        self.drifting.extend(Form::of(route.way().shape()).map(key));
        self
    }

    /// The same keys for a stable sort, in which values that should tie must do so in the last key too.
    pub(crate) fn keeping_ties(mut self) -> Self {
        self.keys.push(("$position".into(), false));
        self
    }

    /// The key at this path, if computing it converts an id or an `f32` to atomdoc's own form.
    pub(crate) fn converted(&self, path: &str) -> Option<&DriftingKey> {
        self.misplaceable().find(|key| key.path == path && key.form != Form::Undefined)
    }

    pub(crate) fn descends(&self, path: &str) -> bool {
        self.keys.iter().any(|(own, descends)| own == path && *descends)
    }

    pub(crate) fn route_of(&self, path: &str) -> Option<&Route> {
        self.defaulted.iter().find(|(own, _)| own == path).map(|(_, route)| route)
    }

    /// What a row is sorted by at one of the paths. `subject` is the row, such as `$$ROOT`.
    pub(crate) fn key_term(&self, path: &str, subject: &str) -> Term {
        let value = match self.route_of(path) {
            Some(route) => route.way().decoded(subject, true),
            None => Term::reach(subject, path).or(Term::NULL),
        };
        match self.converted(path) {
            Some(key) => value.canonical(key.route.way().shape()),
            None => value,
        }
    }

    pub(crate) fn extend(&mut self, mut later: Self) {
        self.problem = self.problem.take().or(later.problem);
        // Two variants can store different fields at one path, so the later key gets another name.
        for (path, _) in later.defaulted.iter_mut().filter(|(_, it)| it.way().is_conditional()) {
            let Some(key) = later.keys.iter_mut().find(|key| key.0 == *path) else { continue };
            if self.route_of(path).is_some_and(|own| own.way().is_conditional()) {
                key.0 = format!("{path} {}", self.keys.len()).into();
                path.clone_from(&key.0);
            }
        }
        self.defaulted.extend(later.defaulted);
        later.drifting.retain(|key| !self.has(&key.path));
        self.drifting.extend(later.drifting);
        let metadata = later.metadata.into_iter().filter(|(path, _)| !self.has(path));
        self.metadata.extend(Vec::from_iter(metadata));
        for key in later.keys {
            // Sorting by a path again cannot break any tie, and MongoDB refuses it.
            if !self.has(&key.0) {
                self.keys.push(key);
            }
        }
    }

    pub(crate) fn has(&self, path: &str) -> bool {
        self.keys.iter().any(|(own, _)| own == path)
    }

    /// The stored paths that the keys are read from.
    pub(crate) fn paths_read(&self) -> Vec<String> {
        let paths = |(path, _): &(Dotted, bool)| {
            self.route_of(path).map_or_else(|| vec![path.to_string()], |it| it.way().paths_read())
        };
        self.keys.iter().flat_map(paths).collect()
    }

    /// Sorts by one more path, in the direction of the last.
    pub(crate) fn break_ties_by(&mut self, path: &'static str) {
        const MOST_KEYS: usize = 32;
        if !self.has(path) && self.keys.len() < MOST_KEYS {
            self.allow_any_ties();
            self.keys.push((path.into(), self.keys.last().is_some_and(|key| key.1)));
        }
    }

    /// Call it before adding a key that only makes the order of ties repeatable. Any order of them is
    /// right, so an `f32` that is the last key so far need not be rounded.
    pub(crate) fn allow_any_ties(&mut self) {
        let last = self.keys.last().map(|(path, _)| path);
        self.drifting.retain(|key| key.form != Form::Double || Some(&key.path) != last);
    }

    /// Renders it with `_id` as the last key, so that the order of ties does not depend on which
    /// index is read.
    pub(crate) fn render_with_id(&self) -> Result<Option<RawDocumentBuf>> {
        let mut order = self.clone();
        if !order.keys.is_empty() {
            order.break_ties_by("_id");
        }
        order.render()
    }

    pub(crate) fn render(&self) -> Result<Option<RawDocumentBuf>> {
        if let Some(problem) = &self.problem {
            return Err(problem.clone());
        }
        if self.keys.is_empty() {
            return Ok(None);
        }
        let mut document = RawDocumentBuf::new();
        for (path, descending) in &self.keys {
            match self.metadata.iter().find(|(own, _)| own == path) {
                Some((_, name)) => raw::put(&mut document, path, &raw::single("$meta", &**name)?)?,
                None => raw::put(&mut document, path, if *descending { -1 } else { 1 })?,
            }
        }
        Ok(Some(document))
    }
}

impl<D> Sort<D> {
    pub(crate) fn new(order: Order) -> Self {
        Self { order, document: PhantomData }
    }

    /// Reads a sort from a query string, such as `-joined,name`. A minus descends, and empty text sorts
    /// by nothing.
    ///
    /// Each name must be the stored path of one of the `allowed` sorts, where `id` also serves for
    /// `_id`. Any other is an [`InvalidInput`](crate::ErrorKind::InvalidInput) that lists them.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let sort = atomdoc::Sort::parse("-age", [User::AGE.asc(), User::NAME.asc()])?;
    /// assert_eq!(names(&users.find(Filter::all()).sort(sort).await?), ["Cy", "Ada", "Bo"]);
    /// assert!(atomdoc::Sort::parse("email", [User::AGE.asc()]).is_err());
    /// # });
    /// ```
    pub fn parse(text: &str, allowed: impl IntoIterator<Item = Self>) -> Result<Self> {
        let allowed = Vec::from_iter(allowed.into_iter().map(|sort| sort.order));
        let mut sort = Order::default();
        for part in text.split(',').map(str::trim).filter(|part| !part.is_empty()) {
            // In a query string a plus has often become a space, which is trimmed.
            let (name, descends) =
                (part.strip_prefix(['-', '+']).unwrap_or(part), part.starts_with('-'));
            let named = |name| allowed.iter().find(|order| order.name() == name);
            let Some(mut next) =
                named(name).or_else(|| named("_id").filter(|_| name == "id")).cloned()
            else {
                let names = Vec::from_iter(allowed.iter().map(Order::name)).join("`, `");
                let shown = name.chars().take(40).flat_map(char::escape_debug).collect::<String>();
                return Err(Error::invalid(format!(
                    "cannot sort by `{shown}`; use any of `{names}`, with a `-` in front to descend"
                )));
            };
            if sort.has(next.name()) {
                return Err(Error::invalid(format!("the sort names `{}` twice", next.name())));
            }
            if next.keys.first().is_some_and(|first| first.1 != descends) {
                next.reverse();
            }
            sort.extend(next);
        }
        Ok(Self::new(sort))
    }

    /// Breaks ties by another sort.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let sort = User::ADDRESS.dot(Address::CITY).asc().then(User::AGE.desc());
    /// assert_eq!(names(&users.find(Filter::all()).sort(sort).await?), ["Cy", "Ada", "Bo"]);
    /// # });
    /// ```
    pub fn then(mut self, next: impl IntoSort<D>) -> Self {
        self.order.extend(next.into_sort().order);
        self
    }
}

/// A [`Sort`] of the document type `D`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a sort of `{D}`",
    label = "expected `.asc()` or `.desc()` on a field of `{D}`"
)]
pub trait IntoSort<D> {
    /// The sort itself.
    fn into_sort(self) -> Sort<D>;
}

#[diagnostic::do_not_recommend]
impl<D> IntoSort<D> for Sort<D> {
    fn into_sort(self) -> Self {
        self
    }
}

/// Untyped documents sort by a document, such as `doc! { "age": -1 }`.
#[diagnostic::do_not_recommend]
impl IntoSort<Self> for bson::Document {
    fn into_sort(self) -> Sort<Self> {
        let mut metadata = Vec::new();
        let key = |(path, direction): (String, bson::Bson)| {
            let meta = direction.as_document().filter(|it| it.len() == 1);
            if let Some(name) = meta.and_then(|it| it.get_str("$meta").ok()) {
                metadata.push((path.clone().into(), name.to_owned()));
                return Ok((path.into(), true));
            }
            match direction.as_i64().or(direction.as_i32().map(i64::from)) {
                Some(direction @ (1 | -1)) => Ok((path.into(), direction < 0)),
                _ => Err(Error::invalid(format!(
                    "the direction of `{path}` must be 1, -1 or a `$meta`"
                ))),
            }
        };
        let order = Order::new(self.into_iter().map(key).collect());
        Sort::new(Order { metadata, ..order })
    }
}

impl<D> Clone for Sort<D> {
    fn clone(&self) -> Self {
        Self { order: self.order.clone(), document: PhantomData }
    }
}

impl<D> fmt::Display for Sort<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        raw::show(self.order.render().map(Option::unwrap_or_default), f)
    }
}

debug_as_display!([D] Sort<D>);

use bson::RawDocumentBuf;

use super::{Repository, Stream, many_keys::runs};
use crate::{
    backend::{self, Intent, Operation, Options, Plan},
    database::Call,
    error::{Error, ErrorKind, Result},
    model::{Model, Projection, Reader},
    query::{IntoFilter, IntoKey, IntoSort, Node, Order, Selection, UNINDEXED_FIELD},
    table::{KeyOrder, Repeats, Seen},
    value::raw,
};

impl<D: Model> Repository<D> {
    /// Reads the document of a key. Awaiting gives it, or `None`.
    pub fn get(&self, key: impl IntoKey<D>) -> FindOne<D, D> {
        self.find_one(key.into_key())
    }

    /// Reads the documents of any number of keys, in one query if they fit. Awaiting gives those that exist, each
    /// once, in the order of the keys unless it is sorted.
    pub fn get_many(&self, keys: impl IntoIterator<Item = impl IntoKey<D>>) -> Find<D, D> {
        let keys: Vec<_> =
            keys.into_iter().map(|key| key.into_key().into_filter().selection).collect();
        let order = |keys| KeyOrder::new(&self.table.schema, keys);
        let kind = match &runs(&keys, |key| key.node.equalities().map(|(_, value)| value))[..] {
            _ if keys.len() < 2 || keys.iter().any(|key| self.table.check_key(key).is_err()) => {
                Kind::Typed
            }
            [all] => Kind::Keys(Box::new(order(*all))),
            runs => Kind::Runs(
                runs.iter().map(|run| (Selection::any_key(run.to_vec()), order(*run))).collect(),
            ),
        };
        let any_key = match keys.iter().try_for_each(|key| self.table.check_key(key)) {
            Ok(()) => Selection::any_key(keys),
            Err(error) => Selection::new(Node::Invalid(error)),
        };
        Find { kind, ..self.reading(any_key, Reader::whole()) }
    }

    /// Reads the documents that match. Awaiting gives a `Vec` of them.
    pub fn find(&self, filter: impl IntoFilter<D>) -> Find<D, D> {
        self.reading(filter.into_filter().selection, Reader::whole())
    }

    /// Reads the first document that matches. Awaiting gives it, or `None`.
    pub fn find_one(&self, filter: impl IntoFilter<D>) -> FindOne<D, D> {
        FindOne { find: self.find(filter) }
    }
}

impl<D> Repository<D> {
    pub(super) fn reading<T>(&self, selection: Selection, reader: Reader<T>) -> Find<D, T> {
        let options = self.table.options();
        Find {
            repository: self.clone(),
            options,
            selection,
            order: Order::default(),
            skip: 0,
            limit: None,
            access: Access::default(),
            reader,
            kind: Kind::Typed,
        }
    }
}

/// A call of [`Repository::find`], which reads each document as a `T`.
#[must_use = "a call does nothing until it is awaited"]
pub struct Find<D, T> {
    pub(super) repository: Repository<D>,
    pub(super) options: Options,
    pub(super) selection: Selection,
    pub(super) order: Order,
    pub(super) skip: u64,
    pub(super) limit: Option<u64>,
    pub(super) access: Access,
    pub(super) reader: Reader<T>,
    pub(super) kind: Kind,
}

/// How the server is to go about a find.
#[derive(Default)]
pub(super) struct Access {
    /// The name of a stored index.
    pub(super) hint: Option<Result<String>>,
    batch_size: Option<u32>,
}

/// What a find promises beyond MongoDB's own answer.
pub(super) enum Kind {
    /// Nothing.
    Raw,
    /// Ties come in one order, and a stream gives each document once.
    Typed,
    /// That, and without a sort the documents come in the order of these keys.
    Keys(Box<KeyOrder>),
    /// The same, for keys that take several requests.
    Runs(Vec<(Selection, KeyOrder)>),
}

impl<D, T> Find<D, T> {
    /// Orders the documents. A further `sort` breaks the ties.
    #[doc(alias = "$sort")]
    pub fn sort(mut self, sort: impl IntoSort<D>) -> Self {
        self.order.extend(sort.into_sort().order);
        self
    }

    /// Passes over this many documents.
    #[doc(alias = "$skip")]
    pub fn skip(self, skip: u64) -> Self {
        Self { skip, ..self }
    }

    /// Gives at most this many documents. Zero gives none.
    #[doc(alias = "$limit")]
    pub fn limit(self, limit: u64) -> Self {
        Self { limit: Some(limit), ..self }
    }

    /// Reads the declared index that has these fields, in place of the one that MongoDB would choose.
    ///
    /// An index that leaves documents out is refused, so a hint never changes the answer.
    pub fn hint(mut self, index: impl IntoSort<D>) -> Self {
        self.access.hint = Some(self.repository.table.index_with(&index.into_sort().order));
        self
    }

    /// Fetches at most this many documents at a time. Zero leaves that to the server.
    pub fn batch_size(mut self, documents: u32) -> Self {
        self.access.batch_size = Some(documents).filter(|it| *it > 0);
        self
    }

    /// Reads only the fields of a projection.
    #[doc(alias = "$project")]
    pub fn select<P: Projection<D>>(self) -> Find<D, P> {
        let Self { repository, options, selection, order, skip, limit, access, kind, .. } = self;
        let mut reader = Reader::projected();
        // An error names the document by its `_id`. That is not worth losing an answer from an index alone.
        if !repository.table.is_in_one_index(reader.projection.as_deref()) {
            reader.read_id();
        }
        Find { repository, options, selection, order, skip, limit, access, reader, kind }
    }

    /// Gives the documents one at a time, holding one batch in memory. A timeout covers the first
    /// batch only. In a transaction all are fetched at once.
    ///
    /// A typed stream gives each document once, also if it is changed meanwhile. For that it
    /// remembers the ids that it gave, unless it scans the whole collection or goes in `_id` order.
    pub async fn stream(self) -> Result<Stream<T>> {
        let call = self.call();
        if let Kind::Runs(runs) = &self.kind {
            let all = self.fetch_runs(&call, runs).await?;
            return Ok(Stream::new(all.into(), self.reader.decode, call.joined));
        }
        let table = &self.repository.table;
        let seen = if self.seen() == Seen::All { Seen::All } else { Seen::Nothing };
        loop {
            let Some((mut find, order)) = self.render(&call, seen).await? else {
                return Ok(Stream::new(
                    backend::Cursor::default(),
                    self.reader.decode,
                    call.joined,
                ));
            };
            let is_computed = !order.defaulted.is_empty();
            let mut repeats = match (&self.kind, self.key_order()) {
                (Kind::Raw, _) | (_, Some(_)) => None,
                _ if is_computed => None,
                _ => Repeats::of(table, &call, self.options, &find.query),
            };
            if let Some(repeats) = &mut repeats {
                find.limit = find.limit.filter(|limit| !repeats.takes_limit(*limit));
                include(&mut find.projection, repeats.identity.iter().map(String::as_str))?;
            }
            let operation = match self.key_order() {
                Some(keys) => keys.pipeline(find)?,
                None if is_computed => table.sorted_read(find, &order)?,
                None => Operation::Find(find),
            };
            let cursor =
                Repeats::remove(repeats, call.run(&operation).await?.into_documents()?).await?;
            if table.notice_drift(&order, &cursor.first).is_none() {
                return Ok(Stream::new(
                    table.checking_order(order, cursor),
                    self.reader.decode,
                    call.joined,
                ));
            }
        }
    }

    /// Runs the query, and says which indexes served it and how much it read.
    pub async fn explain(mut self) -> Result<Plan> {
        self.limit = self.limit.filter(|limit| *limit > 0);
        let call = self.repository.table.call(self.options).outside();
        let (find, _) = self.render(&call, self.seen()).await?.unwrap_or_default();
        call.run(&Operation::Explain(find)).await?.into_plan()
    }

    fn seen(&self) -> Seen {
        match (self.skip, self.limit) {
            (0, None) => Seen::All,
            (0, Some(_)) => Seen::First,
            _ => Seen::Nothing,
        }
    }

    /// The find and its settled order. `None` for a limit of zero, which to MongoDB would mean no limit.
    async fn render(&self, call: &Call<'_>, seen: Seen) -> Result<Option<(backend::Find, Order)>> {
        // The server adds the two, in a signed long.
        const MOST: u64 = i64::MAX as u64 / 2;
        let table = &self.repository.table;
        let (mut query, mut order) = (table.query(&self.selection)?, self.order.clone());
        if table.needs_settling(&order, &query, seen) {
            order = Box::pin(table.settle(call, order, &query, seen)).await?;
        }
        query.sort = match self.kind {
            Kind::Raw => self.order.render()?,
            _ if !order.defaulted.is_empty() => None,
            _ if self.access.hint.is_some() => self.order.render_with_id()?,
            _ => table.sort(&self.order, &query)?,
        };
        let (skip, limit) = (self.skip.min(MOST), self.limit.map(|limit| limit.min(MOST)));
        let (hint, batch_size) = (self.access.hint.clone().transpose()?, self.access.batch_size);
        let mut projection = self.reader.projection.clone();
        include(&mut projection, order.misplaceable().map(|key| &*key.path))?;
        let find = backend::Find { query, projection, skip, limit, hint, batch_size };
        Ok(Some((find, order)).filter(|_| limit != Some(0)))
    }

    pub(super) fn call(&self) -> Call<'_> {
        self.repository.table.call(self.options)
    }

    pub(super) fn decode(&self, rows: Vec<RawDocumentBuf>) -> Result<Vec<T>> {
        rows.into_iter().map(|row| (self.reader.decode)(&row)).collect()
    }

    pub(super) async fn fetch(&self, call: &Call<'_>) -> Result<Vec<RawDocumentBuf>> {
        let table = &self.repository.table;
        match &self.kind {
            Kind::Runs(runs) => return Box::pin(self.fetch_runs(call, runs)).await,
            _ if self.selection.key.is_some()
                && (self.order.keys.is_empty() && self.access.hint.is_none())
                && (self.skip, self.limit) == (0, Some(1)) =>
            {
                let projection = self.reader.projection.as_ref();
                return table.first(call, &self.selection, projection).await.map(Vec::from_iter);
            }
            _ => {}
        }
        let mut seen = self.seen();
        loop {
            let Some((find, order)) = self.render(call, seen).await? else { return Ok(Vec::new()) };
            if let Some(keys) = self.key_order() {
                return Box::pin(self.fetch_in_order(call, keys, find)).await;
            }
            if !order.defaulted.is_empty() {
                return call.documents(&table.sorted_read(find, &order)?, Intent::Other).await;
            }
            let intent = if self.skip == 0 { table.intent(&self.selection) } else { Intent::Other };
            let operation = Operation::Find(find);
            let rows = call.documents(&operation, intent).await?;
            let last = rows.last().filter(|_| self.limit == Some(rows.len() as u64));
            let is_cut_short = matches!((&operation, last), (Operation::Find(find), Some(last)) if table.ends_among_nones(&order, &find.query, last));
            if table.notice_drift(&order, &rows).is_none() && !is_cut_short {
                return Ok(rows);
            }
            seen = Seen::Nothing;
        }
    }

    /// Fetches and decodes. If a row without its `_id` does not decode, the rows are read again with
    /// it, so that the error names the document.
    async fn run(mut self) -> Result<Vec<T>> {
        loop {
            let rows = self.fetch(&self.call()).await?;
            match self.decode(rows) {
                Err(error) if error.kind() == ErrorKind::Decode && self.reader.read_id() => {}
                decoded => return decoded,
            }
        }
    }

    fn key_order(&self) -> Option<&KeyOrder> {
        match &self.kind {
            Kind::Keys(keys) if self.order.keys.is_empty() => Some(keys),
            _ => None,
        }
    }

    /// Ordering the documents here is quicker. But only the server knows which texts collate alike,
    /// and only there do `skip` and `limit` save anything.
    pub(super) async fn fetch_in_order(
        &self,
        call: &Call<'_>,
        keys: &KeyOrder,
        find: backend::Find,
    ) -> Result<Vec<RawDocumentBuf>> {
        if find.query.collation.is_none() && find.skip == 0 && find.limit.is_none() {
            let mut find = find.clone();
            include(&mut find.projection, keys.fields().chain([UNINDEXED_FIELD]))?;
            let documents = call.documents(&Operation::Find(find), Intent::Other).await?;
            if let Some(documents) = keys.arrange(documents) {
                return Ok(documents);
            }
        }
        call.documents(&keys.pipeline(find)?, Intent::Other).await
    }
}

/// Makes a typed projection also read the fields that hold these paths.
pub(super) fn include<'a>(
    projection: &mut Option<RawDocumentBuf>,
    paths: impl Iterator<Item = &'a str>,
) -> Result<()> {
    let Some(projection) = projection else { return Ok(()) };
    for name in paths.filter_map(|path| path.split('.').next()) {
        *projection = raw::with_field(projection, name, Some(1.into()))?;
    }
    Ok(())
}

impl Find<bson::Document, bson::Document> {
    /// Reads only what a projection such as `doc! { "name": 1 }` asks for.
    pub fn project(mut self, projection: bson::Document) -> Self {
        match raw::from_document(&projection) {
            Ok(projection) => self.reader.projection = Some(projection),
            Err(error) => self.selection.node = Err(error).into(),
        }
        self
    }
}

action!([D: 'static, T: 'static] Find<D, T> => Vec<T>, |find| {
    find.run().await
});

/// A call of [`Repository::get`] or [`Repository::find_one`], which reads a `T`.
#[must_use = "a call does nothing until it is awaited"]
pub struct FindOne<D, T> {
    pub(super) find: Find<D, T>,
}

impl<D, T> FindOne<D, T> {
    /// Takes the first match in this order.
    pub fn sort(self, sort: impl IntoSort<D>) -> Self {
        Self { find: self.find.sort(sort) }
    }

    /// Passes over this many documents.
    pub fn skip(self, skip: u64) -> Self {
        Self { find: self.find.skip(skip) }
    }

    /// Reads only the fields of a projection.
    pub fn select<P: Projection<D>>(self) -> FindOne<D, P> {
        FindOne { find: self.find.select() }
    }

    /// Gives the document itself, and fails with [`NotFound`](crate::ErrorKind::NotFound) if there
    /// is none.
    pub async fn required(self) -> Result<T> {
        self.run().await?.ok_or_else(Error::not_found)
    }

    /// Says which indexes would serve the query, without running it.
    pub async fn explain(self) -> Result<Plan> {
        self.find.limit(1).explain().await
    }

    async fn run(self) -> Result<Option<T>> {
        Ok(self.find.limit(1).run().await?.pop())
    }
}

action!([D: 'static, T: 'static] FindOne<D, T> [find.options] => Option<T>, |find| {
    find.run().await
});

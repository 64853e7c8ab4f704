use super::{FindOne, Repository, Stream, many_keys::runs};
use crate::{
    backend::{Operation, Options, Plan},
    error::Result,
    model::{Model, Projection, Reader},
    query::{IntoFilter, IntoKey, IntoSort, Node, Order, Selection},
    table::KeyOrder,
    value::raw,
};

impl<D: Model> Repository<D> {
    /// Reads the document of a key. Awaiting gives an `Option` of it.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let ada = users.get(User::by_email("ada@example.com")).await?;
    /// assert_eq!(ada.unwrap().name, "Ada");
    /// assert!(users.get(User::by_id(99)).await?.is_none());
    /// # });
    /// ```
    ///
    /// # Errors
    /// Besides [those of any call](crate::Repository#errors): `Decode` if the stored document does
    /// not fit `D`, and `NotFound` from [`required`](FindOne::required).
    pub fn get(&self, key: impl IntoKey<D>) -> FindOne<D, D> {
        self.find_one(key.into_key())
    }

    /// Reads the documents of any number of keys. Awaiting gives a `Vec` of those that exist.
    ///
    /// Each comes once, and in the order of the keys unless you `sort`. It takes one query, unless
    /// the keys are too many for one request.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let found = users.get_many([3, 99, 1].map(User::by_id)).await?;
    /// assert_eq!(names(&found), ["Cy", "Ada"]);
    /// # });
    /// ```
    ///
    /// # Errors
    /// Besides [those of any call](crate::Repository#errors): `Decode` if a stored document does
    /// not fit `D`.
    pub fn get_many(&self, keys: impl IntoIterator<Item = impl IntoKey<D>>) -> Find<D, D> {
        let keys: Vec<_> =
            keys.into_iter().map(|key| key.into_key().into_filter().selection).collect();
        let run = |keys: &[Selection]| {
            let mut order = KeyOrder::new(&self.table.schema, keys);
            order.mark = self.table.mark().filter(|_| self.table.may_share(&keys[0]));
            (Selection::any_key(keys.to_vec()), order)
        };
        let kind = match &runs(&keys, |key| key.node.equalities().map(|(_, value)| value))[..] {
            _ if keys.iter().any(|key| self.table.check_key(key).is_err()) => Kind::Typed,
            // Each such key chooses among its documents, so keys of other fields must not take any.
            runs if keys.iter().any(|key| self.table.may_share(key)) => {
                let alike = |a: &Selection, b: &Selection| {
                    a.node.equalities().map(|it| it.0).eq(b.node.equalities().map(|it| it.0))
                };
                Kind::Runs(runs.iter().flat_map(|it| it.chunk_by(alike)).map(run).collect())
            }
            _ if keys.len() < 2 => Kind::Typed,
            [all] => Kind::Keys(Box::new(KeyOrder::new(&self.table.schema, *all))),
            runs => Kind::Runs(runs.iter().copied().map(run).collect()),
        };
        let any_key = match keys.iter().try_for_each(|key| self.table.check_key(key)) {
            Ok(()) => Selection::any_key(keys),
            Err(error) => Selection::new(Node::Invalid(error)),
        };
        Find { kind, ..self.reading(any_key, Reader::whole()) }
    }

    /// Reads the documents that match. Awaiting gives a `Vec` of them. Without a
    /// [`sort`](Find::sort), their order is not specified.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let adults = users.find(User::AGE.gte(18)).sort(User::NAME.asc()).await?;
    /// assert_eq!(names(&adults), ["Ada", "Cy"]);
    /// # });
    /// ```
    ///
    /// # Errors
    /// Besides [those of any call](crate::Repository#errors): `Decode` if a stored document does
    /// not fit `D`. To skip such documents, use [`stream`](Find::stream).
    pub fn find(&self, filter: impl IntoFilter<D>) -> Find<D, D> {
        self.reading(filter.into_filter().selection, Reader::whole())
    }

    /// Reads the first document that matches. Awaiting gives an `Option` of it.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let minor = users.find_one(User::AGE.lt(18)).await?;
    /// assert_eq!(minor.unwrap().name, "Bo");
    /// # });
    /// ```
    ///
    /// # Errors
    /// Besides [those of any call](crate::Repository#errors): `Decode` if the stored document does
    /// not fit `D`, and `NotFound` from [`required`](FindOne::required).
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

/// Options that change how the server runs a find, but not its answer.
#[derive(Default)]
pub(super) struct Access {
    /// The name of a stored index.
    pub(super) hint: Option<Result<String>>,
    pub(super) batch_size: Option<u32>,
}

/// What a find promises beyond MongoDB's own answer.
pub(super) enum Kind {
    /// Nothing: this is a find through `raw()`.
    Raw,
    /// Documents that tie always come in the same order, and a stream gives each document once.
    Typed,
    /// As `Typed`. Also, without a sort, the documents come in the order of these keys.
    Keys(Box<KeyOrder>),
    /// As `Keys`, for more keys than fit in one request, and for those that deleted documents can
    /// share. Each entry is one request.
    Runs(Vec<(Selection, KeyOrder)>),
}

impl<D, T> Find<D, T> {
    /// Orders the documents. A further `sort` orders those that tie.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let by_city = User::ADDRESS.dot(Address::CITY).asc();
    /// let found = users.find(Filter::all()).sort(by_city).sort(User::AGE.desc()).await?;
    /// assert_eq!(names(&found), ["Cy", "Ada", "Bo"]); // London 52, London 36, Paris 17
    /// # });
    /// ```
    #[doc(alias = "$sort")]
    pub fn sort(mut self, sort: impl IntoSort<D>) -> Self {
        self.order.extend(sort.into_sort().order);
        self
    }

    /// Leaves out this many documents at the start.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let found = users.find(Filter::all()).sort(User::NAME.asc()).skip(1).await?;
    /// assert_eq!(names(&found), ["Bo", "Cy"]);
    /// # });
    /// ```
    #[doc(alias = "$skip")]
    pub fn skip(self, skip: u64) -> Self {
        Self { skip, ..self }
    }

    /// Gives at most this many documents. Zero gives none.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let found = users.find(Filter::all()).sort(User::NAME.asc()).limit(2).await?;
    /// assert_eq!(names(&found), ["Ada", "Bo"]);
    /// # });
    /// ```
    #[doc(alias = "$limit")]
    pub fn limit(self, limit: u64) -> Self {
        Self { limit: Some(limit), ..self }
    }

    /// Makes MongoDB use the declared index that has these fields, instead of choosing one.
    ///
    /// The call fails with `InvalidInput` if there is no such index. It also fails if the index
    /// leaves documents out, so a hint never changes the answer.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // `age` has an index, and `name` has none.
    /// assert_eq!(users.find(Filter::all()).hint(User::AGE.asc()).await?.len(), 3);
    /// let error = users.find(Filter::all()).hint(User::NAME.asc()).await.unwrap_err();
    /// assert_eq!(error.kind(), ErrorKind::InvalidInput);
    /// # });
    /// ```
    pub fn hint(mut self, index: impl IntoSort<D>) -> Self {
        self.access.hint = Some(self.repository.table.index_with(&index.into_sort().order));
        self
    }

    /// Fetches at most this many documents at a time. Zero leaves that to the server.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let mut all = users.find(Filter::all()).sort(User::ID.asc()).batch_size(2).stream().await?;
    /// assert_eq!(all.try_next().await?.unwrap().id, 1);
    /// # });
    /// ```
    pub fn batch_size(mut self, documents: u32) -> Self {
        self.access.batch_size = Some(documents).filter(|it| *it > 0);
        self
    }

    /// Reads only some fields, into a struct that derives `Projection`.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// #[derive(Projection)]
    /// #[projection(of = User)]
    /// struct Contact {
    ///     email: String,
    /// }
    ///
    /// let contacts = users.find(User::AGE.lt(18)).select::<Contact>().await?;
    /// assert_eq!(contacts[0].email, "bo@example.com");
    /// # });
    /// ```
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

    /// Gives the documents one at a time, and holds only one batch in memory. In a transaction it
    /// fetches them all at once. A timeout covers only the first batch.
    ///
    /// Each document comes once, even if a write moves it in the order meanwhile. For that the
    /// stream remembers the ids that it gave, unless it scans the whole collection or goes in `_id`
    /// order. A stream through [`raw`](Repository::raw) remembers nothing, and can repeat a
    /// document.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let mut all = users.find(Filter::all()).stream().await?;
    /// let mut years = 0;
    /// while let Some(user) = all.try_next().await? {
    ///     years += user.age;
    /// }
    /// assert_eq!(years, 36 + 17 + 52);
    /// # });
    /// ```
    ///
    /// # Errors
    /// Only [those of any call](crate::Repository#errors). A document that does not fit its type is
    /// a `Decode` error of the [`Stream`], which then goes on.
    pub async fn stream(self) -> Result<Stream<T>> {
        self.open().await
    }

    /// Runs the query, and says which indexes served it and how much it read.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let plan = users.find(User::AGE.gte(18)).explain().await?;
    /// assert_eq!(plan.indexes, ["age_1"]);
    /// # });
    /// ```
    pub async fn explain(mut self) -> Result<Plan> {
        self.limit = self.limit.filter(|limit| *limit > 0);
        let call = self.repository.table.call(self.options).outside();
        let (find, _) = self.render(&call, self.seen()).await?.unwrap_or_default();
        call.run(&Operation::Explain(find)).await?.into_plan()
    }
}

impl Find<bson::Document, bson::Document> {
    /// Reads only what a projection such as `doc! { "name": 1 }` asks for.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// use atomdoc::bson::doc;
    ///
    /// let found = users.raw().find(doc! { "_id": 1 }).project(doc! { "name": 1 }).await?;
    /// assert_eq!(found, [doc! { "_id": 1_i64, "name": "Ada" }]);
    /// # });
    /// ```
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

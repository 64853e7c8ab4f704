//! Sends a [`Find`], and sends it again in another form if its rows show drift.

use bson::RawDocumentBuf;

use super::{Find, Stream, find::Kind};
use crate::{
    backend::{self, Intent, Operation},
    database::Call,
    error::{ErrorKind, Result},
    query::{Order, UNINDEXED_FIELD},
    table::{KeyOrder, Repeats, Seen},
    value::raw,
};

impl<D, T> Find<D, T> {
    pub(super) async fn open(&self) -> Result<Stream<T>> {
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

    pub(super) fn seen(&self) -> Seen {
        match (self.skip, self.limit) {
            (0, None) => Seen::All,
            (0, Some(_)) => Seen::First,
            _ => Seen::Nothing,
        }
    }

    /// Gives the find to send and its order, or `None` for a limit of zero, which MongoDB would read as no limit.
    pub(super) async fn render(
        &self,
        call: &Call<'_>,
        seen: Seen,
    ) -> Result<Option<(backend::Find, Order)>> {
        // The server adds `skip` and `limit`, and the sum must fit in an `i64`.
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
        Box::pin(self.fetch_sorted(call)).await
    }

    /// Reads again, with computed sort keys, if the rows show that drifted values upset the order.
    async fn fetch_sorted(&self, call: &Call<'_>) -> Result<Vec<RawDocumentBuf>> {
        let (table, mut seen) = (&self.repository.table, self.seen());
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
    pub(super) async fn run(mut self) -> Result<Vec<T>> {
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

    /// Fetches documents in the order of their keys. Ordering them here is quicker than a pipeline.
    /// But the server has to do it under a collation, because only it knows which texts are equal.
    /// It also does it for `skip` and `limit`, which then save a transfer.
    pub(super) async fn fetch_in_order(
        &self,
        call: &Call<'_>,
        keys: &KeyOrder,
        find: backend::Find,
    ) -> Result<Vec<RawDocumentBuf>> {
        let is_whole = find.skip == 0 && find.limit.is_none();
        if is_whole && find.query.collation.is_none() && keys.mark.is_none() {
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

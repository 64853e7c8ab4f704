//! Hints, which name an index or give its key.

use atomdoc_core::{
    Error, Result,
    backend::{Find, Operation, Query},
};
use bson::{RawBsonRef, RawDocument, rawdoc};

use super::indexes::named_by_key;
use crate::{
    arguments::{Arguments, fields, number},
    call::Call,
};

/// Gives the find the command's hint, if it has one.
pub async fn apply(call: Call<'_>, arguments: &mut Arguments<'_>, find: &mut Find) -> Result<()> {
    match arguments.get("hint")? {
        None => {}
        Some(RawBsonRef::String(name)) => find.hint = Some(name.into()),
        Some(RawBsonRef::Document(key)) => match fields(key).next() {
            None => {}
            Some(("$natural", direction)) if number(direction) > Some(0.0) => {}
            Some(("$natural", _)) => _ = find.query.sort.get_or_insert(key.to_owned()),
            Some(_) => find.hint = name(call, key).await?,
        },
        Some(_) => return Err(Error::server(9, "a hint is a string or a document")),
    }
    Ok(())
}

/// For an operation that the engine runs without a hint. Refuses a hint that names no index or
/// would change the answer. Any other is safe to ignore.
pub async fn check(call: Call<'_>, arguments: &mut Arguments<'_>) -> Result<()> {
    let mut find = Find::from(Query::default());
    apply(call, arguments, &mut find).await?;
    if find.query.sort.is_some() {
        return Err(Error::unsupported("a backward `$natural` hint outside `find`"));
    } else if find.hint.is_some() {
        (find.query.filter, find.limit) = (rawdoc! { "$alwaysFalse": 1 }, Some(1));
        call.outside().run(&Operation::Explain(find)).await?;
    }
    Ok(())
}

/// `None` if the collection does not exist, in which case any hint will do.
async fn name(call: Call<'_>, key: &RawDocument) -> Result<Option<String>> {
    let Some(stored) = call.outside().describe().await? else { return Ok(None) };
    match named_by_key(&stored.indexes, key)[..] {
        [name] => Ok(Some(name.into())),
        [] => Err(Error::server(2, "the hint names no index")),
        _ => Err(Error::server(27, "several indexes have the key of the hint; give a name")),
    }
}

//! Reads the server's account of why a validator refused a write.

use atomdoc_core::Error;
use bson::{Bson, Document};
use mongodb::error::{Error as DriverError, ErrorKind as DriverKind, WriteFailure};

pub fn failure(collection: &str, source: &DriverError) -> Error {
    let details = details(source).unwrap_or_default();
    let is_conjunction = details.get_str("operatorName").is_ok_and(|name| name == "$and");
    let clauses = documents(&details, "clausesNotSatisfied").filter(|_| is_conjunction);
    let positions = clauses.filter_map(|it| usize::try_from(it.get_i32("index").ok()?).ok());
    Error::failed_validation(collection, positions).refusing(fields(&details))
}

fn details(error: &DriverError) -> Option<Document> {
    let info = match &*error.kind {
        DriverKind::Write(WriteFailure::WriteError(failure)) => failure.details.clone()?,
        _ => error.server_response()?.get_document("errInfo").ok()?.try_into().ok()?,
    };
    info.get_document("details").ok().cloned()
}

/// The document under this name, or those of the array there.
fn documents<'a>(parent: &'a Document, name: &str) -> impl Iterator<Item = &'a Document> {
    let items = parent.get_array(name).into_iter().flatten();
    items.chain(parent.get(name)).filter_map(Bson::as_document)
}

/// The paths that a part of the account finds fault with.
fn fields(part: &Document) -> Vec<String> {
    const INNER: [&str; 6] = [
        "details",
        "clausesNotSatisfied",
        "schemaRulesNotSatisfied",
        "schemasNotSatisfied",
        "propertiesNotSatisfied",
        "failingDependencies",
    ];
    if part.get_str("operatorName").is_ok_and(|it| it.starts_with('$'))
        && let Ok(test) = part.get_document("specifiedAs")
    {
        return test.keys().filter(|path| !path.starts_with('$')).cloned().collect();
    }
    let listed = ["missingProperties", "additionalProperties"].into_iter();
    let listed = listed.flat_map(|name| part.get_array(name)).flatten().filter_map(Bson::as_str);
    let inner = INNER.iter().flat_map(|name| documents(part, name)).flat_map(fields);
    let paths = Vec::from_iter(listed.map(str::to_owned).chain(inner));
    match part.get_str("propertyName") {
        Ok(name) if paths.is_empty() => vec![name.to_owned()],
        Ok(name) => paths.iter().map(|path| format!("{name}.{path}")).collect(),
        Err(_) => paths,
    }
}

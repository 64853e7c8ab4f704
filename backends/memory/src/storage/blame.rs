//! Finds the fields for which a validator refuses a document, by trying its rules one at a time.

use crate::{
    expression::Context,
    query::Filter,
    values::{Builder, Doc, Value},
};

pub struct Blame<'a>(pub &'a Context);

fn single(name: &str, value: Value<'_>) -> bson::RawDocumentBuf {
    let mut document = Builder::new();
    document.append(name, value);
    document.finish()
}

impl Blame<'_> {
    pub fn filter(&self, filter: Doc<'_>, document: Doc<'_>) -> Vec<String> {
        let failing = filter.fields().filter(|(name, test)| self.fails(name, *test, document));
        let paths = failing.flat_map(|(name, test)| match name {
            "$jsonSchema" => self.schema(test, Value::document(document)),
            "$and" | "$or" => {
                let clauses = items(test).filter_map(Value::as_doc);
                clauses.flat_map(|clause| self.filter(clause, document)).collect()
            }
            _ => Vec::from_iter((!name.starts_with('$')).then(|| name.to_owned())),
        });
        paths.collect()
    }

    fn fails(&self, name: &str, test: Value<'_>, document: Doc<'_>) -> bool {
        let filter = Filter::parse(Doc::from(&single(name, test)), self.0);
        !filter.and_then(|filter| filter.matches(document)).unwrap_or(false)
    }

    /// Whether a schema refuses a value of any type.
    fn refuses(&self, schema: Value<'_>, value: Value<'_>) -> bool {
        let properties = single("v", schema);
        let outer = single("properties", Value::document((&properties).into()));
        self.fails("$jsonSchema", Value::document((&outer).into()), (&single("v", value)).into())
    }

    /// The paths inside a value that its schema refuses.
    fn schema(&self, schema: Value<'_>, value: Value<'_>) -> Vec<String> {
        let (rules, fields) = (schema.as_doc().unwrap_or(Doc::EMPTY), value.as_doc());
        let beneath =
            |name: &str, schema: Value<'_>, value: Value<'_>| match self.schema(schema, value) {
                _ if !self.refuses(schema, value) => Vec::new(),
                inner if inner.is_empty() => vec![name.to_owned()],
                inner => inner.iter().map(|path| format!("{name}.{path}")).collect(),
            };
        let missing = |names: Value<'_>, fields: Doc<'_>| {
            let names = items(names).filter_map(Value::as_str);
            Vec::from_iter(names.filter(|name| fields.get(name).is_none()).map(str::to_owned))
        };
        let paths = rules.fields().flat_map(|(keyword, rule)| match (keyword, fields) {
            ("required", Some(fields)) => missing(rule, fields),
            ("properties", Some(fields)) => {
                let present =
                    entries(rule).filter_map(|(name, it)| Some((name, it, fields.get(name)?)));
                present.flat_map(|(name, schema, value)| beneath(name, schema, value)).collect()
            }
            ("dependencies", Some(fields)) => {
                let present = entries(rule).filter(|(name, _)| fields.get(name).is_some());
                present.flat_map(|(_, needed)| missing(needed, fields)).collect()
            }
            ("additionalProperties" | "patternProperties", Some(fields)) => {
                self.undeclared(rules, fields)
            }
            ("items", None) => {
                let first =
                    items(value).find(|item| rule.as_doc().is_some() && self.refuses(rule, *item));
                first.map_or_else(Vec::new, |item| self.schema(rule, item))
            }
            ("allOf" | "anyOf" | "oneOf", _)
                if self.refuses(Value::document((&single(keyword, rule)).into()), value) =>
            {
                items(rule).flat_map(|schema| self.schema(schema, value)).collect()
            }
            _ => Vec::new(),
        });
        paths.collect()
    }

    /// The fields outside `properties` that the rules for such fields refuse.
    fn undeclared(&self, rules: Doc<'_>, fields: Doc<'_>) -> Vec<String> {
        let mut schema = Builder::new();
        for keyword in ["additionalProperties", "patternProperties"] {
            rules.get(keyword).into_iter().for_each(|rule| schema.append(keyword, rule));
        }
        let (schema, declared) = (schema.finish(), rules.get("properties").and_then(Value::as_doc));
        let is_refused = |(name, value): &(&str, Value<'_>)| {
            declared.is_none_or(|it| it.get(name).is_none())
                && self.fails(
                    "$jsonSchema",
                    Value::document((&schema).into()),
                    (&single(name, *value)).into(),
                )
        };
        fields.fields().filter(is_refused).map(|(name, _)| name.to_owned()).collect()
    }
}

fn items(array: Value<'_>) -> impl Iterator<Item = Value<'_>> {
    array.as_array().unwrap_or(Doc::EMPTY).values()
}

fn entries(document: Value<'_>) -> impl Iterator<Item = (&str, Value<'_>)> {
    document.as_doc().unwrap_or(Doc::EMPTY).fields()
}

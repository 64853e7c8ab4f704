//! Declares one index, so that the model asks for just what is stored.

use atomdoc::{backend::Index, bson::RawBsonRef};

use super::{
    Attributes, Place, duration,
    options::{self, NO_FILTER},
    path::Path,
};
use crate::pull::{
    index::{self, Kind, Part, Reason, Test},
    types::{Form, Record, Type},
};

struct Declaration<'a> {
    model: &'a Record,
    index: &'a Index,
    parts: Vec<(Part<'a>, Path<'a>)>,
    /// The tests that its attribute has yet to account for.
    tests: Vec<Test<'a>>,
    /// The one variant that it covers.
    variant: Option<usize>,
}

pub fn declare(model: &Record, index: &Index, attributes: &mut Attributes) -> Result<(), Reason> {
    let mut tests = index::tests(index);
    let variant_of = |test: &Test<'_>| {
        model.tag.as_ref().filter(|tag| tag.stored == test.path)?.variant(test.text()?)
    };
    let variant = tests.iter().find_map(variant_of);
    tests.retain(|test| variant.is_none() || variant_of(test) != variant);
    let parts = index::parts(&index.key, &index.options)?.into_iter();
    let parts = parts.map(|part| Ok((part, Path::find(model, variant, part.path)?)));
    let parts = parts.collect::<Result<_, Reason>>()?;
    let mut declaration = Declaration { model, index, parts, tests, variant };
    declaration.check_parts()?;
    if index.expire_after.is_some() {
        return declaration.expiring(attributes);
    }
    if index.unique {
        declaration.account_for_none()?;
    }
    declaration.add_to(attributes)
}

impl Declaration<'_> {
    fn check_parts(&self) -> Result<(), Reason> {
        let Index { unique, expire_after, partial, collation, options, .. } = self.index;
        let is_rule = *unique || expire_after.is_some() || self.variant.is_some();
        for (part, path) in &self.parts {
            let form = path.ty.map(|ty| &ty.form);
            let item = if let Some(Form::List(item)) = form { item.leaf() } else { path.leaf() };
            if part.is_text() && item != Some("String") {
                return Err("one of its fields is not always text");
            } else if part.kind == Kind::Geo && !matches!(form, Some(Form::Place(_))) {
                return Err("its field is not always just one of the shapes of `atomdoc::geo`");
            } else if is_rule && !path.is_always_there {
                return Err("a variant that it covers lacks one of its fields");
            }
        }
        let count = |is: fn(&Part<'_>) -> bool| self.parts.iter().filter(|it| is(&it.0)).count();
        let texts = self.parts.iter().take_while(|(part, _)| part.is_text()).count();
        let is_narrowed =
            partial.is_some() || collation.is_some() || options.get_bool("hidden").is_ok();
        if count(|it| !it.is_ordered()) > texts.max(1) || count(|it| it.is_text()) > texts {
            Err("a model's index has one special part, and its text comes first")
        } else if *unique && count(|it| !it.is_ordered()) > 0 {
            Err("a model's unique index has only plain fields")
        } else if count(|it| it.is_searched()) > 0 && is_narrowed {
            Err("a model's text or geo index has no filter and no collation, and is not hidden")
        } else {
            Ok(())
        }
    }

    /// The only field of an ascending index, if it is the model's own.
    fn only_field(&self) -> Option<&Path<'_>> {
        match &self.parts[..] {
            [(Part { kind: Kind::Ascending, .. }, path)] => path.own.map(|_| path),
            _ => None,
        }
    }

    fn place_of(&self, path: &Path<'_>) -> Place {
        Place::Field(path.own.map(|field| field.stored.clone()).unwrap_or_default(), self.variant)
    }

    fn expiring(&self, attributes: &mut Attributes) -> Result<(), Reason> {
        let Index { unique, sparse, collation, options, expire_after, .. } = self.index;
        let is_plain = !unique && !sparse && collation.is_none() && options.is_empty();
        let path = self.only_field().filter(|path| path.leaf() == Some("DateTime"));
        let path = path.filter(|_| is_plain && self.tests.is_empty());
        let path = path.ok_or("a `ttl` is on a date of the model itself, with no other option")?;
        attributes.add(
            self.place_of(path),
            format!("ttl = {:?}", duration(expire_after.unwrap_or_default())),
        );
        Ok(())
    }

    /// A unique index on an `Option` leaves `None` out, so the stored one must too.
    fn account_for_none(&mut self) -> Result<(), Reason> {
        let is_sparse = match self.tests[..] {
            [Test { path, operator: "$exists", operand: RawBsonRef::Boolean(true) }] => {
                path == self.parts[0].0.path
            }
            _ => self.index.sparse,
        };
        if is_sparse {
            self.tests.clear();
            let omits_none = |ty: &Type| ty.is_option && ty.may_be_missing();
            return match &self.parts[..] {
                [(_, path)] if path.ty.is_some_and(omits_none) && self.variant.is_none() => Ok(()),
                _ => Err("a model's unique index is sparse only on one optional field"),
            };
        }
        for (part, path) in self.parts.iter().filter(|(_, path)| path.may_be_none) {
            let is_own = |it: &Test<'_>| it.path == part.path && options::leaves_out_none(it, path);
            let at = self.tests.iter().position(is_own);
            self.tests.remove(at.ok_or("it does not leave out `None` as a model's would")?);
        }
        Ok(())
    }

    fn add_to(&self, attributes: &mut Attributes) -> Result<(), Reason> {
        let Self { model, index, variant, .. } = *self;
        let mut list = Vec::new();
        if index.name != self.usual_name() || variant.is_some() {
            list.push(format!("name = {:?}", index.name));
        }
        let is_key = |test: &Test<'_>| attributes.unique_paths.contains(test.path);
        let tests = self.tests.iter().map(|it| {
            options::typed_filter(model, variant, it, is_key(it))
                .map_or_else(|| options::raw_filter(it), Ok)
        });
        let filter = tests.collect::<Result<Vec<_>, _>>()?.join(" & ");
        if index.partial.is_some() && index::tests(index).is_empty() {
            return Err(NO_FILTER);
        }
        list.extend((!filter.is_empty()).then(|| format!("partial = {filter}")));
        if let Some(collation) = &index.collation {
            list.push(format!("collation = {}", options::collation(collation)?));
        }
        list.extend((index.sparse && !index.unique).then(|| "sparse = true".into()));
        list.extend(options::others(index)?);

        let keyed = self.parts.iter().map(|(_, path)| path.own.map(|field| &*field.name));
        let key = keyed.collect::<Option<Vec<_>>>().filter(|_| index.unique && filter.is_empty());
        if key.is_some_and(|key| !attributes.keys.insert((key.join("_and_"), variant))) {
            return Err("another unique index has the same fields");
        }
        let word = if index.unique { "unique" } else { "index" };
        // On the field of an enum, it would cover only that variant.
        let field = self.only_field().filter(|_| model.tag.is_none() || variant.is_some());
        let (place, list) = match field {
            Some(path) => (self.place_of(path), list),
            None => (variant.map_or(Place::Model, Place::Variant), [self.listed(), list].concat()),
        };
        attributes.add(
            place,
            if list.is_empty() { word.into() } else { format!("{word}({})", list.join(", ")) },
        );
        Ok(())
    }

    fn listed(&self) -> Vec<String> {
        let mut listed = Vec::from_iter(self.parts.iter().map(|(part, path)| {
            let field = path.in_index();
            match part.kind {
                Kind::Ascending | Kind::Text(1) => field,
                Kind::Descending => format!("-{field}"),
                Kind::Hashed => format!("hashed({field})"),
                Kind::Wildcard => format!("wildcard({field})"),
                Kind::Geo => format!("geo({field})"),
                Kind::Text(weight) => format!("{field} = {weight}"),
            }
        }));
        let texts = self.parts.iter().filter(|(part, _)| part.is_text()).count();
        if texts > 0 {
            let text = format!("text({})", listed[..texts].join(", "));
            listed.splice(..texts, [text]);
        }
        listed
    }

    /// The name that drivers and the derive give the index by default.
    fn usual_name(&self) -> String {
        let words = self.parts.iter().map(|(part, _)| {
            let kind = match part.kind {
                Kind::Ascending => "_1",
                Kind::Descending => "_-1",
                Kind::Hashed => "_hashed",
                Kind::Wildcard => ".$**_1",
                Kind::Geo => "_2dsphere",
                Kind::Text(_) => "_text",
            };
            format!("{}{kind}", part.path)
        });
        Vec::from_iter(words).join("_")
    }
}

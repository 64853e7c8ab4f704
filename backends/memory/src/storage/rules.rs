use atomdoc_core::{
    Error, Result,
    backend::{CollectionKind, Extras, Settings},
};
use bson::DateTime;

use super::{Edit, blame::Blame};
use crate::{
    current::check_time,
    expression::Context,
    query::Filter,
    values::{Collation, Doc, Value},
};

/// A collection's settings, with its validator ready to run.
#[derive(Clone, Default)]
pub struct Rules {
    pub settings: Settings,
    /// The clauses of a validator that is an `$and`, or else the whole of it.
    clauses: Vec<Filter>,
    is_conjunction: bool,
    /// `$$NOW` is fixed when an expression is parsed, so such a validator is parsed for each write.
    reads_clock: bool,
}

impl Rules {
    pub fn parse(settings: &Settings, now: DateTime) -> Result<Self> {
        let Extras { level, action, .. } = &*settings.extras;
        if !matches!(level.as_deref(), None | Some("strict" | "moderate" | "off"))
            || !matches!(action.as_deref(), None | Some("error" | "errorAndLog" | "warn"))
        {
            return Err(Error::server(2, "the `validationLevel` or `validationAction` is unknown"));
        }
        let mut settings = settings.clone();
        settings.validator.take_if(|validator| validator.is_empty());
        let mut rules = Self { settings, ..Self::default() };
        let Some(validator) = rules.settings.validator.as_ref().map(Doc::from) else {
            return Ok(rules);
        };
        let context = Context::new(Collation::SIMPLE, now);
        rules.clauses = vec![Filter::parse(validator, &context)?];
        if let (Some(clauses), 1) = (validator.get("$and"), validator.iter().count()) {
            let clauses =
                clauses.as_array().unwrap_or(Doc::EMPTY).values().filter_map(Value::as_doc);
            rules.clauses = clauses.map(|it| Filter::parse(it, &context)).collect::<Result<_>>()?;
            rules.is_conjunction = true;
        }
        rules.reads_clock = validator.bytes().windows(5).any(|text| text == b"$$NOW");
        Ok(rules)
    }

    pub(super) fn refuses_nothing(&self) -> bool {
        let Extras { level, action, .. } = &*self.settings.extras;
        level.as_deref() == Some("off") || action.as_deref() == Some("warn")
    }

    /// Whether a document that fails the validator already may still be updated.
    pub(super) fn is_moderate(&self) -> bool {
        self.settings.extras.level.as_deref() == Some("moderate")
    }

    /// Refuses a write that this kind of collection does not take.
    pub fn admit(&self, edit: &Edit, in_transaction: bool) -> Result<()> {
        match (&self.settings.kind, &edit.new) {
            (CollectionKind::Capped { .. } | CollectionKind::TimeSeries { .. }, _)
                if in_transaction =>
            {
                Err(Error::server(
                    263,
                    "a transaction cannot write to a capped collection or a time series",
                ))
            }
            (CollectionKind::TimeSeries { .. }, Some(_)) if edit.old.is_some() => {
                Err(Error::unsupported("an update of a time series"))
            }
            (CollectionKind::TimeSeries { time, .. }, Some(new))
                if new.doc().get(time).and_then(Value::as_date).is_none() =>
            {
                Err(Error::server(2, format!("a measurement needs a date in `{time}`")))
            }
            _ => Ok(()),
        }
    }

    /// Refuses a write that the validator does not let pass.
    pub fn validate(&self, collection: &str, edit: &Edit, now: DateTime) -> Result<()> {
        let (Some(new), false) = (&edit.new, self.clauses.is_empty() || self.refuses_nothing())
        else {
            return Ok(());
        };
        let Err(refusal) = self.check(collection, new.doc(), now) else { return Ok(()) };
        let old = edit.old.as_ref().filter(|_| self.is_moderate());
        match old.is_some_and(|old| self.check(collection, old.doc(), now).is_err()) {
            true => check_time(),
            false => Err(refusal),
        }
    }

    fn check(&self, collection: &str, document: Doc<'_>, now: DateTime) -> Result<()> {
        let fresh = self.reads_clock.then(|| Self::parse(&self.settings, now)).transpose()?;
        let clauses = fresh.as_ref().unwrap_or(self).clauses.iter().enumerate();
        // An expression that fails refuses the document, as on the server.
        let failing = clauses.filter(|(_, clause)| !clause.matches(document).unwrap_or(false));
        let failing = Vec::from_iter(failing.map(|(at, _)| at));
        if failing.is_empty() {
            return Ok(());
        }
        check_time()?;
        let validator = self.settings.validator.as_ref().map_or(Doc::EMPTY, Doc::from);
        let fields = Blame(&Context::new(Collation::SIMPLE, now)).filter(validator, document);
        let clauses = failing.into_iter().filter(|_| self.is_conjunction);
        Err(Error::failed_validation(collection, clauses).refusing(fields))
    }
}

//! `$redact`.

use atomdoc_core::{Error, Result};

use super::Row;
use crate::{
    expression::{Context, Expression},
    values::{Builder, Doc, OwnedValue, Position, Value},
};

pub(super) struct Redact(Expression);

enum Verdict {
    Keep,
    Prune,
    Descend,
}

impl Redact {
    pub fn parse(spec: Value<'_>, context: &Context) -> Result<Self> {
        let mut context = context.clone();
        for name in ["KEEP", "PRUNE", "DESCEND"] {
            context.bind(name, Some(OwnedValue::from(&*name.to_lowercase()).view()));
        }
        Expression::parse_for_parts(spec, &context).map(Self)
    }

    pub fn apply(&self, row: Row) -> Result<Option<Row>> {
        let root = row.doc();
        match self.verdict(root, Value::document(root))? {
            Verdict::Keep => Ok(Some(row)),
            Verdict::Prune => Ok(None),
            Verdict::Descend => {
                let mut kept = Builder::new();
                self.descend(root, Value::document(root), &mut kept)?;
                Ok(Some(Row::Built(kept.finish())))
            }
        }
    }

    fn verdict(&self, root: Doc<'_>, value: Value<'_>) -> Result<Verdict> {
        if value.as_doc().is_none() {
            return Ok(if value.as_array().is_some() { Verdict::Descend } else { Verdict::Keep });
        }
        match self.0.evaluate_for_part(root, value)?.or_null().as_str() {
            Some("keep") => Ok(Verdict::Keep),
            Some("prune") => Ok(Verdict::Prune),
            Some("descend") => Ok(Verdict::Descend),
            _ => Err(Error::server(17053, "`$redact` needs `$$KEEP`, `$$PRUNE` or `$$DESCEND`")),
        }
    }

    fn descend(&self, root: Doc<'_>, container: Value<'_>, kept: &mut Builder) -> Result<()> {
        let mut count = 0;
        for (name, value) in container.as_container().unwrap_or(Doc::EMPTY).iter() {
            let position = Position::new(count);
            let name = if container.as_array().is_some() { position.as_ref() } else { name };
            match self.verdict(root, value)? {
                Verdict::Prune => continue,
                Verdict::Keep => kept.append(name, value),
                Verdict::Descend => {
                    let nested = kept.open(name, value.kind);
                    self.descend(root, value, kept)?;
                    kept.close(nested);
                }
            }
            count += 1;
        }
        Ok(())
    }
}

use atomdoc_core::{Error, Result};
use bson::spec::ElementType as Kind;

use super::{Level, Projection, Rule};
use crate::{
    expression::{Context, Expression},
    query::Filter,
    values::{Builder, Doc, Number, Value, path},
};

impl Projection {
    /// The projection of a find, which may have `$slice`, `$elemMatch` and `.$`.
    pub fn parse(spec: Doc<'_>, filter: &Filter, context: &Context) -> Result<Self> {
        context.syntax_first(|context| Parser::new(Some(filter), context).finish(spec))
    }

    /// `$project`.
    pub fn parse_stage(spec: Doc<'_>, context: &Context) -> Result<Self> {
        if spec.is_empty() {
            return Err(Error::server(51272, "`$project` needs at least one field"));
        }
        Parser::new(None, context).finish(spec)
    }

    /// `$addFields` and `$set`.
    pub fn parse_add_fields(spec: Doc<'_>, context: &Context) -> Result<Self> {
        let mut root = Level::default();
        add_fields(&mut root, "", spec, context)?;
        Ok(Self { root, keeps_others: true, positional: None })
    }

    /// `$unset`.
    pub fn excluding(paths: &[&str]) -> Result<Self> {
        let mut root = Level::default();
        for path in paths {
            root.insert(path, Rule::Exclude)?;
        }
        Ok(Self { root, keeps_others: true, positional: None })
    }
}

struct Parser<'a> {
    /// The filter of a find. A stage has none.
    filter: Option<&'a Filter>,
    context: &'a Context,
    root: Level,
    /// Whether it includes or excludes, once a field other than `_id` has said so.
    includes: Option<bool>,
    includes_id: Option<bool>,
    has_elem_match: bool,
    has_slice: bool,
    positional: Option<(Box<[u8]>, Filter)>,
}

impl<'a> Parser<'a> {
    fn new(filter: Option<&'a Filter>, context: &'a Context) -> Self {
        Self {
            filter,
            context,
            root: Level::default(),
            includes: None,
            includes_id: None,
            has_elem_match: false,
            has_slice: false,
            positional: None,
        }
    }

    fn finish(mut self, spec: Doc<'_>) -> Result<Projection> {
        for (path, value) in spec.fields() {
            self.field(path, value)?;
        }
        let is_only_id = self.includes_id == Some(true);
        let includes =
            self.includes.unwrap_or(is_only_id || (self.has_elem_match && !self.has_slice));
        if includes && !self.root.by_name.contains_key(&b"_id"[..]) {
            self.root.insert("_id", Rule::Include)?;
        }
        Ok(Projection { root: self.root, keeps_others: !includes, positional: self.positional })
    }

    fn field(&mut self, path: &str, value: Value<'_>) -> Result<()> {
        if path.contains(".$.") {
            return Err(Error::server(31394, "`.$` must end its path"));
        }
        let is_flag = value.is_number() || value.kind == Kind::Boolean;
        if let Some(array) = path.strip_suffix(".$") {
            return match value.kind {
                _ if is_flag && value.is_truthy() => self.positional(array),
                _ if is_flag => Err(Error::server(31395, "`.$` cannot exclude")),
                Kind::EmbeddedDocument => Err(Error::server(31271, "`.$` takes no expression")),
                _ => Err(Error::server(31308, "`.$` takes no literal")),
            };
        }
        if is_flag {
            return self.flag(path, value.is_truthy());
        }
        let Some(nested) = value.as_doc() else { return self.literal(path, value) };
        match nested.first() {
            None => Err(Error::server(51270, format!("`{path}` has an empty projection"))),
            Some((name, operand)) if is_operator(name) && nested.iter().count() == 1 => {
                self.operator(path, name, operand, value)
            }
            Some(_) => nested
                .fields()
                .try_for_each(|(name, value)| self.field(&format!("{path}.{name}"), value)),
        }
    }

    fn flag(&mut self, path: &str, includes: bool) -> Result<()> {
        self.root.insert(path, if includes { Rule::Include } else { Rule::Exclude })?;
        if path == "_id" {
            self.includes_id = Some(includes);
            return Ok(());
        }
        self.decide(includes, if includes { 31253 } else { 31254 })
    }

    fn decide(&mut self, includes: bool, code: i32) -> Result<()> {
        match *self.includes.get_or_insert(includes) == includes {
            true => Ok(()),
            false => Err(Error::server(code, "a projection cannot both include and exclude")),
        }
    }

    /// A constant, a path or an array.
    fn literal(&mut self, path: &str, value: Value<'_>) -> Result<()> {
        path::check(path)?;
        self.root.insert(path, Rule::Compute(Expression::parse(value, self.context)?))?;
        self.decide(true, 31310)
    }

    fn expression(&mut self, path: &str, operator: &str, value: Value<'_>) -> Result<()> {
        path::check(path)?;
        let expression = Expression::parse(value, self.context).map_err(|error| {
            let is_unknown =
                error.code() == Some(168) && error.to_string().contains(&format!("`{operator}`"));
            if is_unknown { error.with_code(31325) } else { error }
        })?;
        self.decide(true, 31252)?;
        self.root.insert(path, Rule::Compute(expression))
    }

    fn positional(&mut self, array: &str) -> Result<()> {
        let Some(filter) = self.filter else {
            return Err(Error::server(31324, "`.$` is only for finds"));
        };
        if filter.has_expression() {
            return Err(Error::server(224, "`.$` cannot go with `$expr`"));
        }
        if self.positional.is_some() {
            return Err(Error::server(31276, "a projection has at most one `.$`"));
        }
        if self.has_elem_match {
            return Err(Error::server(31256, "`.$` cannot go with `$elemMatch`"));
        }
        self.positional = Some((array.as_bytes().into(), filter.clone()));
        self.root.insert(array, Rule::Include)?;
        self.decide(true, 31253)
    }

    fn operator(
        &mut self,
        path: &str,
        name: &str,
        operand: Value<'_>,
        whole: Value<'_>,
    ) -> Result<()> {
        match (name, slice(operand)) {
            // In a find it neither includes nor excludes.
            ("$meta", _) if self.filter.is_some() => {
                self.root.insert(path, Rule::Compute(Expression::parse(whole, self.context)?))
            }
            ("$slice", Some(rule)) if self.filter.is_some() => {
                self.has_slice = true;
                // After any mistake, the server tries it as an expression, and reports that.
                self.root.insert(path, rule).or_else(|_| self.expression(path, name, whole))
            }
            ("$elemMatch", _) if self.filter.is_some() => {
                if operand.as_doc().is_none() {
                    return Err(Error::server(31274, "`$elemMatch` needs a document"));
                } else if path.contains('.') {
                    return Err(Error::server(31275, "`$elemMatch` cannot project a nested field"));
                } else if self.positional.is_some() {
                    return Err(Error::server(31255, "`$elemMatch` cannot go with `.$`"));
                }
                if operand.as_doc().is_some_and(|it| it.get("$jsonSchema").is_some()) {
                    return Err(Error::server(224, "`$jsonSchema` is not allowed in a projection"));
                }
                let mut filter = Builder::new();
                filter.append(path, whole);
                let filter = Filter::parse((&filter.finish()).into(), self.context)?;
                self.has_elem_match = true;
                self.root.insert(path, Rule::ElemMatch(filter))
            }
            _ => self.expression(path, name, whole),
        }
    }
}

fn is_operator(name: &str) -> bool {
    name.starts_with('$') && !matches!(name, "$ref" | "$id" | "$db")
}

/// A find's `$slice`. Any other operand makes it the expression of that name.
fn slice(operand: Value<'_>) -> Option<Rule> {
    let int = |number: Number| number.saturated().clamp(i32::MIN.into(), i32::MAX.into());
    if let Some(count) = operand.as_number().map(int) {
        return Some(Rule::Slice { skip: count.min(0), limit: count.unsigned_abs() as usize });
    }
    let mut numbers = operand.as_array()?.values().map(|value| value.as_number().map(int));
    match (numbers.next()??, numbers.next()??, numbers.next()) {
        (skip, limit @ 1.., None) => Some(Rule::Slice { skip, limit: limit as usize }),
        _ => None,
    }
}

fn add_fields(root: &mut Level, prefix: &str, spec: Doc<'_>, context: &Context) -> Result<()> {
    for (name, value) in spec.fields() {
        if !prefix.is_empty() && name.contains('.') {
            return Err(Error::server(16412, format!("the nested name `{name}` has a dot")));
        }
        let path = format!("{prefix}{name}");
        path::check(&path)?;
        match value.as_doc().filter(|it| it.first().is_some_and(|(name, _)| !is_operator(name))) {
            Some(nested) => add_fields(root, &(path + "."), nested, context)?,
            None => root
                .insert(&path, Rule::Compute(Expression::parse(value, context)?))
                .map_err(|collision| collision.with_code(40176))?,
        }
    }
    Ok(())
}

impl Level {
    fn insert(&mut self, path: &str, rule: Rule) -> Result<()> {
        path::check(path)?;
        let collision = |code| Error::server(code, format!("path collision at `{path}`"));
        let computes = matches!(rule, Rule::Compute(_) | Rule::ElemMatch(_));
        let (mut level, mut rest) = (self, path.as_bytes());
        loop {
            level.computes |= computes;
            let (name, beneath) = path::split(rest);
            let at = *level.by_name.entry(name.into()).or_insert(level.rules.len());
            let is_new = at == level.rules.len();
            let Some(beneath) = beneath else {
                level.rules.push((name.into(), rule));
                return if is_new { Ok(()) } else { Err(collision(31250)) };
            };
            if is_new {
                level.rules.push((name.into(), Rule::Nested(Self::default())));
            }
            let Rule::Nested(nested) = &mut level.rules[at].1 else { return Err(collision(31249)) };
            (level, rest) = (nested, beneath);
        }
    }
}

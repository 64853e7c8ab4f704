//! `#[document(..)]`, on a struct and on its fields.

use syn::{
    Expr, Ident, LitStr, Token, meta::ParseNestedMeta, parenthesized, parse::ParseStream,
    spanned::Spanned,
};

use super::{index, name_of, storage, value};
use crate::model::{
    Field, Index, IndexPart, Kind, Model, New, Order, PartKind, Role, ShardPart, Storage, Target,
};

const ON_STRUCTS: &str = "`collection`, `unique`, `index`, `invariant`, `shard_key`, `watch`, `on_change`, \
     `expires_unseen`, `capped`, `clustered`, `time_series`, `new` or `crate`";
const ON_FIELDS: &str = "`set`, `set_on_insert`, `inc`, `unique`, `index`, `ttl`, `ordered`, \
     `date`, `generate`, `version`, `created_at`, `updated_at`, `deleted_at`, `auto_increment`, `per_tenant` or `tenant`";

pub fn container_item(model: &mut Model, item: &ParseNestedMeta<'_>) -> syn::Result<()> {
    match name_of(item).as_str() {
        "crate" => model.krate = value(item)?,
        _ if model.kind == Kind::Embedded => {
            return Err(
                item.error("an embedded type takes only `crate`; declare the rest on the document")
            );
        }
        "collection" => set_once(&mut model.collection, item.value()?.parse()?, item)?,
        "new" => set_once(&mut model.new, new_struct(item)?, item)?,
        "watch" => model.watch = true,
        "on_change" => set_once(&mut model.hook, value(item)?, item)?,
        "expires_unseen" => model.expires_unseen = Some(item.path.span()),
        "capped" => set_once(&mut model.storage, (item.path.span(), storage::capped(item)?), item)?,
        "clustered" => set_once(&mut model.storage, (item.path.span(), Storage::Clustered), item)?,
        "time_series" => {
            set_once(&mut model.storage, (item.path.span(), storage::time_series(item)?), item)?
        }
        name @ ("unique" | "index") => {
            model.indexes.push(index::index(item, name == "unique", None)?)
        }
        "invariant" => item.parse_nested_meta(|rule| {
            let unnamed =
                |_| rule.error("name the rule: `invariant(in_stock = Self::AVAILABLE.gte(0))`");
            let name = rule.path.require_ident().map_err(unnamed)?.clone();
            model.invariants.push((name, rule.value().map_err(unnamed)?.parse::<Expr>()?));
            Ok(())
        })?,
        "shard_key" => {
            let parts;
            parenthesized!(parts in item.input);
            model.shard_key = parts.parse_terminated(shard_part, Token![,])?.into_iter().collect();
        }
        name => {
            return Err(
                item.error(format!("unknown attribute `{name}`; a struct takes {ON_STRUCTS}"))
            );
        }
    }
    Ok(())
}

fn new_struct(item: &ParseNestedMeta<'_>) -> syn::Result<New> {
    let mut new = New::default();
    if !item.input.peek(syn::token::Paren) {
        return Ok(new);
    }
    item.parse_nested_meta(|option| match name_of(&option).as_str() {
        "name" => set_once(&mut new.name, value(&option)?, &option),
        "derive" => option.parse_nested_meta(|derive| {
            new.derives.push(derive.path);
            Ok(())
        }),
        _ => Err(option.error("expected `name = Draft` or `derive(..)`")),
    })?;
    Ok(new)
}

fn shard_part(input: ParseStream<'_>) -> syn::Result<ShardPart> {
    let field: Ident = input.parse()?;
    if field != "hashed" || !input.peek(syn::token::Paren) {
        return Ok(ShardPart { field, hashed: false });
    }
    let inner;
    parenthesized!(inner in input);
    Ok(ShardPart { field: inner.parse()?, hashed: true })
}

fn set_once<T>(slot: &mut Option<T>, value: T, item: &ParseNestedMeta<'_>) -> syn::Result<()> {
    slot.replace(value).map_or(Ok(()), |_| Err(item.error("this is given twice")))
}

pub struct FieldReader<'a> {
    field: &'a mut Field,
    model: &'a mut Model,
    has_role: bool,
    ttl_seconds: Option<u64>,
}

impl<'a> FieldReader<'a> {
    pub fn new(field: &'a mut Field, model: &'a mut Model) -> Self {
        Self { field, model, has_role: false, ttl_seconds: None }
    }

    pub fn item(&mut self, item: &ParseNestedMeta<'_>) -> syn::Result<()> {
        let name = name_of(item);
        let kept = Role::KEPT.iter().find(|(kept, _)| *kept == name).map(|(_, role)| *role);
        let of_documents = kept.is_some()
            || ["unique", "index", "ttl", "per_tenant", "generate"].contains(&name.as_str());
        if of_documents && self.model.kind == Kind::Embedded {
            return Err(item.error(format!(
                "`{name}` belongs on a field of the document, not of an embedded type"
            )));
        }
        match (name.as_str(), kept) {
            ("set", _) => self.role(Role::Set, item)?,
            ("set_on_insert", _) => self.role(Role::SetOnInsert, item)?,
            ("inc", _) => self.role(Role::Inc, item)?,
            (_, Some(role)) => {
                self.role(role, item)?;
                if role == Role::AutoIncrement {
                    self.numbering(item)?;
                }
            }
            ("per_tenant", _) => self.field.per_tenant = Some(item.path.span()),
            ("unique" | "index", _) => {
                self.index(index::index(item, name == "unique", Some(&self.field.ident))?);
            }
            ("ttl", _) => {
                let part = IndexPart {
                    target: Target::Name(self.field.ident.clone()),
                    kind: PartKind::Ascending,
                };
                let index = Index::new(self.field.ty.span(), false, vec![part]);
                set_once(&mut self.ttl_seconds, seconds(item)?, item)?;
                self.index(Index { ttl_seconds: self.ttl_seconds, ..index });
            }
            ("generate", _) => set_once(&mut self.field.generate, value(item)?, item)?,
            ("ordered", _) => set_once(&mut self.field.order, Order::Ordered, item)?,
            ("date", _) => set_once(&mut self.field.order, Order::Date, item)?,
            _ => {
                return Err(
                    item.error(format!("unknown attribute `{name}`; a field takes {ON_FIELDS}"))
                );
            }
        }
        Ok(())
    }

    /// What follows `auto_increment`: nothing, a counter's name, or options in brackets.
    fn numbering(&mut self, item: &ParseNestedMeta<'_>) -> syn::Result<()> {
        if item.input.peek(Token![=]) {
            self.field.counter = Some(item.value()?.parse()?);
        } else if item.input.peek(syn::token::Paren) {
            item.parse_nested_meta(|option| {
                match name_of(&option).as_str() {
                    "gapless" => self.field.is_gapless = true,
                    "per_tenant" => self.field.per_tenant = Some(option.path.span()),
                    "counter" => self.field.counter = Some(option.value()?.parse()?),
                    _ => {
                        return Err(option
                            .error("expected `gapless`, `per_tenant` or `counter = \"name\"`"));
                    }
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    fn index(&mut self, index: Index) {
        self.model.indexes.push(Index { variants: self.field.variants.clone(), ..index });
    }

    fn role(&mut self, role: Role, item: &ParseNestedMeta<'_>) -> syn::Result<()> {
        self.field.role = match (self.has_role, self.field.role, role) {
            (false, ..) => role,
            (true, Role::Set, Role::Inc) | (true, Role::Inc, Role::Set) => Role::SetInc,
            _ => return Err(item.error("a field has one role; only `set` and `inc` go together")),
        };
        (self.has_role, self.field.role_span) = (true, item.path.span());
        Ok(())
    }
}

fn seconds(item: &ParseNestedMeta<'_>) -> syn::Result<u64> {
    const HINT: &str =
        "expected a duration such as \"0s\", \"15m\", \"12h\" or \"30d\", of at most 68 years";
    let text: LitStr =
        item.value()?.parse().map_err(|error| syn::Error::new(error.span(), HINT))?;
    let value = text.value();
    let in_unit = |(unit, seconds): (char, u64)| {
        value.strip_suffix(unit)?.parse::<u64>().ok()?.checked_mul(seconds)
    };
    let seconds = [('s', 1), ('m', 60), ('h', 3_600), ('d', 86_400)].into_iter().find_map(in_unit);
    seconds
        .filter(|seconds| i32::try_from(*seconds).is_ok())
        .ok_or_else(|| syn::Error::new(text.span(), HINT))
}

//! `unique(..)` and `index(..)`.

use syn::{
    Expr, ExprLit, Ident, LitStr, Token,
    meta::ParseNestedMeta,
    parenthesized,
    parse::{Parse, ParseStream},
    spanned::Spanned,
};

use crate::model::{Index, IndexPart, PartKind, Target};

/// On a field, the parentheses are optional and hold only options.
pub fn index(
    item: &ParseNestedMeta<'_>,
    unique: bool,
    field: Option<&Ident>,
) -> syn::Result<Index> {
    let own = field
        .map(|field| IndexPart { target: Target::Name(field.clone()), kind: PartKind::Ascending });
    let span = item.path.span();
    let mut index = Index::new(span, unique, Vec::from_iter(own));
    if item.input.peek(syn::token::Paren) {
        let list;
        parenthesized!(list in item.input);
        while !list.is_empty() {
            if list.peek(Ident) && list.peek2(Token![=]) {
                option(&list, &mut index)?;
            } else if field.is_some() {
                return Err(list.error(
                    "an index of several fields goes on the struct: `#[document(unique(a, b))]`",
                ));
            } else {
                index.parts.extend(parts(&list)?);
            }
            if !list.is_empty() {
                list.parse::<Token![,]>()?;
            }
        }
    }
    if index.parts.is_empty() {
        return Err(syn::Error::new(
            span,
            "list the index's fields, as in `unique(date, metric)` or `index(status, -created)`",
        ));
    }
    Ok(index)
}

fn option(input: ParseStream<'_>, index: &mut Index) -> syn::Result<()> {
    let name: Ident = input.parse()?;
    input.parse::<Token![=]>()?;
    match name.to_string().as_str() {
        "name" => index.name = Some(input.parse()?),
        "partial" => index.partial = Some(input.parse()?),
        "collation" => index.collation = Some(input.parse()?),
        "sparse" | "hidden" => index.settings.push((name, syn::Lit::Bool(input.parse()?))),
        "language" => index.settings.push((name, syn::Lit::Str(language(input)?))),
        _ => {
            return Err(syn::Error::new(
                name.span(),
                "an index takes `name`, `partial`, `collation`, `sparse`, `hidden` or `language`",
            ));
        }
    }
    Ok(())
}

fn language(input: ParseStream<'_>) -> syn::Result<LitStr> {
    const KNOWN: &str = "danish, dutch, english, finnish, french, german, hungarian, italian, \
                         norwegian, portuguese, romanian, russian, spanish, swedish, turkish, none";
    let name: LitStr = input.parse()?;
    match KNOWN.split(", ").any(|known| known == name.value()) {
        true => Ok(name),
        false => Err(syn::Error::new(name.span(), format!("a language is one of: {KNOWN}"))),
    }
}

/// `field`, `-field`, or a kind with its fields, such as `text(title = 5, body)`.
fn parts(input: ParseStream<'_>) -> syn::Result<Vec<IndexPart>> {
    let name = input.fork().parse::<Ident>().ok().filter(|_| input.peek2(syn::token::Paren));
    let kind = match name.map(|name| name.to_string()).as_deref() {
        Some("text") => PartKind::Text(1),
        Some("geo") => PartKind::Geo,
        Some("hashed") => PartKind::Hashed,
        Some("wildcard") => PartKind::Wildcard,
        _ => {
            let minus = input.parse::<Option<Token![-]>>()?;
            let kind = minus.map_or(PartKind::Ascending, |_| PartKind::Descending);
            return Ok(vec![part(input.parse()?, kind)?]);
        }
    };
    let (name, list): (Ident, _);
    name = input.parse()?;
    parenthesized!(list in input);
    let fields = list.parse_terminated(Expr::parse, Token![,])?;
    if fields.is_empty() || fields.len() > 1 && kind != PartKind::Text(1) {
        return Err(syn::Error::new(name.span(), format!("name a field, as in `{name}(field)`")));
    }
    fields.into_iter().map(|field| part(field, kind)).collect()
}

fn part(expression: Expr, kind: PartKind) -> syn::Result<IndexPart> {
    let target = match expression {
        Expr::Assign(weighted) if kind == PartKind::Text(1) => {
            let weight = match &*weighted.right {
                Expr::Lit(ExprLit { lit: syn::Lit::Int(weight), .. }) => weight.base10_parse().ok(),
                _ => None,
            };
            return match weight {
                Some(weight @ 1..100_000) => part(*weighted.left, PartKind::Text(weight)),
                _ => Err(syn::Error::new(weighted.right.span(), "a weight is from 1 to 99,999")),
            };
        }
        Expr::Path(path) if path.path.segments.len() == 1 => {
            Target::Name(path.path.require_ident()?.clone())
        }
        _ => Target::Path(Box::new(expression)),
    };
    Ok(IndexPart { target, kind })
}

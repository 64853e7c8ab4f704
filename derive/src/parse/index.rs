//! `unique(..)` and `index(..)`.

use syn::{
    Expr, Ident, Token, meta::ParseNestedMeta, parenthesized, parse::ParseStream, spanned::Spanned,
};

use crate::model::{Index, IndexPart, Target};

/// On a field, the parentheses are optional and hold only options.
pub fn index(
    item: &ParseNestedMeta<'_>,
    unique: bool,
    field: Option<&Ident>,
) -> syn::Result<Index> {
    let parts =
        field.map(|field| IndexPart { target: Target::Name(field.clone()), descending: false });
    let span = item.path.span();
    let mut index = Index::new(span, unique, Vec::from_iter(parts));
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
                index.parts.push(part(&list)?);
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
        _ => {
            return Err(syn::Error::new(
                name.span(),
                "an index takes `name`, `partial` or `collation`",
            ));
        }
    }
    Ok(())
}

fn part(input: ParseStream<'_>) -> syn::Result<IndexPart> {
    let descending = input.parse::<Option<Token![-]>>()?.is_some();
    let expression: Expr = input.parse()?;
    let target = match &expression {
        Expr::Path(path) if path.path.segments.len() == 1 => {
            Target::Name(path.path.require_ident()?.clone())
        }
        _ => Target::Path(Box::new(expression)),
    };
    Ok(IndexPart { target, descending })
}

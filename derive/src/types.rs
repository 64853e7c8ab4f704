//! What the spelling of a type gives away. Where a wrong guess would be unsound, the emitted code
//! asks the compiler instead.

use proc_macro2::{Group, TokenStream, TokenTree};
use quote::ToTokens;
use syn::{GenericArgument, Ident, PathArguments, PathSegment, Type};

fn last_segment(ty: &Type) -> Option<&PathSegment> {
    match ty {
        Type::Group(group) => last_segment(&group.elem),
        Type::Paren(paren) => last_segment(&paren.elem),
        Type::Path(path) if path.qself.is_none() => path.path.segments.last(),
        _ => None,
    }
}

pub fn is_named(ty: &Type, names: &[&str]) -> bool {
    last_segment(ty).is_some_and(|segment| names.iter().any(|name| segment.ident == name))
}

fn argument_of<'a>(ty: &'a Type, names: &[&str]) -> Option<&'a Type> {
    let PathArguments::AngleBracketed(arguments) = &last_segment(ty)?.arguments else {
        return None;
    };
    match arguments.args.first()? {
        GenericArgument::Type(inner) if is_named(ty, names) => Some(inner),
        _ => None,
    }
}

pub fn option_inner(ty: &Type) -> Option<&Type> {
    argument_of(ty, &["Option"])
}

pub fn is_list(ty: &Type) -> bool {
    argument_of(ty, &["Vec", "VecDeque", "HashSet", "BTreeSet"]).is_some()
}

pub fn is_map(ty: &Type) -> bool {
    is_named(ty, &["HashMap", "BTreeMap", "IndexMap", "Map", "Document"])
}

/// Whether the type surely holds no struct, which spares the compiler a probe.
pub fn is_leaf(ty: &Type) -> bool {
    const PRIMITIVES: [&str; 16] = [
        "bool", "char", "String", "ObjectId", "f32", "f64", "i8", "i16", "i32", "i64", "isize",
        "u8", "u16", "u32", "u64", "usize",
    ];
    argument_of(ty, &["Option", "Vec"]).map_or_else(|| is_named(ty, &PRIMITIVES), is_leaf)
}

/// The type as it must be spelt outside the struct.
pub fn without_self(ty: &Type, name: &Ident) -> Type {
    fn replace(tokens: TokenStream, name: &Ident) -> TokenStream {
        let replace_one = |token| match token {
            TokenTree::Ident(ident) if ident == "Self" => name.clone().into(),
            TokenTree::Group(group) => {
                Group::new(group.delimiter(), replace(group.stream(), name)).into()
            }
            other => other,
        };
        tokens.into_iter().map(replace_one).collect()
    }
    if last_segment(ty).is_some_and(|segment| segment.arguments.is_empty()) {
        return ty.clone();
    }
    syn::parse2(replace(ty.to_token_stream(), name)).unwrap_or_else(|_| ty.clone())
}

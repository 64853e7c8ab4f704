//! Guesses about a type from how it is written. Where a wrong guess would be unsound, the emitted
//! code asks the compiler instead.

use proc_macro2::TokenTree;
use quote::ToTokens;
use syn::{
    GenericArgument, Ident, PathArguments, PathSegment, Type,
    visit_mut::{VisitMut, visit_type_mut},
};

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
    argument_of(ty, &["Vec", "VecDeque", "HashSet", "BTreeSet", "IndexSet"]).is_some()
}

pub fn is_map(ty: &Type) -> bool {
    is_named(ty, &["HashMap", "BTreeMap", "IndexMap", "Map", "Document"])
}

/// Whether the type surely holds no struct, which spares the compiler a probe.
pub fn is_leaf(ty: &Type) -> bool {
    argument_of(ty, &["Option", "Vec"]).map_or_else(|| is_primitive(ty), is_leaf)
}

fn is_primitive(ty: &Type) -> bool {
    const PRIMITIVES: [&str; 16] = [
        "bool", "char", "String", "ObjectId", "f32", "f64", "i8", "i16", "i32", "i64", "isize",
        "u8", "u16", "u32", "u64", "usize",
    ];
    is_named(ty, &PRIMITIVES)
}

/// Whether the type could be another name for an `Option`.
pub fn may_be_alias(ty: &Type) -> bool {
    option_inner(ty).is_none() && !is_primitive(ty) && !is_list(ty) && !is_map(ty)
}

/// The type inside any options and pointers.
pub fn unwrapped(ty: &Type) -> &Type {
    argument_of(ty, &["Option", "Box", "Arc", "Rc"]).map_or(ty, unwrapped)
}

/// Whether one of the names is written anywhere in the tokens.
pub fn names_any(tokens: &impl ToTokens, names: &[&Ident]) -> bool {
    tokens.to_token_stream().into_iter().any(|token| match token {
        TokenTree::Ident(ident) => names.contains(&&ident),
        TokenTree::Group(group) => names_any(&group.stream(), names),
        _ => false,
    })
}

/// The type, and each type that is written inside it, as `Wallet` is in `SmallVec<[Wallet; 4]>`.
pub fn mentioned(ty: &Type) -> Vec<&Type> {
    let inner: Vec<&Type> = match ty {
        Type::Group(group) => return mentioned(&group.elem),
        Type::Paren(paren) => return mentioned(&paren.elem),
        Type::Tuple(tuple) => tuple.elems.iter().collect(),
        Type::Array(array) => vec![&array.elem],
        Type::Slice(slice) => return mentioned(&slice.elem),
        // These name a type without holding one.
        _ if is_named(ty, &["Ref", "PhantomData", "str"]) => return Vec::new(),
        _ => match last_segment(ty).map(|segment| &segment.arguments) {
            Some(PathArguments::AngleBracketed(arguments)) => {
                let types = arguments.args.iter();
                types
                    .filter_map(
                        |it| if let GenericArgument::Type(ty) = it { Some(ty) } else { None },
                    )
                    .collect()
            }
            _ => Vec::new(),
        },
    };
    // A standard container holds protected fields only if its items do.
    let is_container = matches!(ty, Type::Tuple(_) | Type::Array(_))
        || is_list(ty)
        || argument_of(ty, &["Option", "Box", "Arc", "Rc", "HashMap", "BTreeMap", "IndexMap"])
            .is_some();
    let own = (!is_leaf(ty) && !is_container).then_some(ty);
    own.into_iter().chain(inner.into_iter().flat_map(mentioned)).collect()
}

/// The type, with each type of this name inside it replaced.
pub fn replaced(ty: &Type, name: &str, with: &Type) -> Type {
    struct Replace<'a>(&'a str, &'a Type);

    impl VisitMut for Replace<'_> {
        fn visit_type_mut(&mut self, ty: &mut Type) {
            match is_named(ty, &[self.0]) {
                true => *ty = self.1.clone(),
                false => visit_type_mut(self, ty),
            }
        }
    }

    let mut ty = ty.clone();
    Replace(name, with).visit_type_mut(&mut ty);
    ty
}

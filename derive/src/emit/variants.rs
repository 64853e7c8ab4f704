//! The constants of an enum's variants and of its tag, and the list that describes them.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::ext::IdentExt;

use super::{fields, markers};
use crate::model::{Content, Field, Layout, Model, Tagging};

pub fn emit(model: &Model) -> TokenStream {
    let Layout::Enum(tagging, variants) = &model.layout else { return quote!() };
    let (vis, ty) = (&model.vis, model.ty());
    let tagging = match tagging {
        Tagging::External => quote!(External),
        Tagging::Internal { tag } => quote!(Internal { tag: #tag }),
        Tagging::Adjacent { tag, content } => quote!(Adjacent { tag: #tag, content: #content }),
    };
    let infos = variants.iter().enumerate().map(|(at, variant)| {
        let content = match &variant.content {
            Content::Unit => quote!(Unit),
            Content::Other => quote!(Other),
            Content::Newtype(field) => {
                let info = fields::info(model, *field);
                quote!(Newtype(#info))
            }
            Content::Fields(body) => {
                let body = fields::describe(model, body);
                quote!(Fields(#body))
            }
        };
        let name = &variant.stored;
        quote!(__private::VariantInfo::new::<Self, #at>(#name, tagging, __private::Content::#content))
    });
    let plain =
        variants.iter().enumerate().filter(|(_, it)| !matches!(it.content, Content::Newtype(_)));
    let constants = plain.map(|(at, variant)| {
        let name =
            format_ident!("{}", variant.constant().to_uppercase(), span = variant.ident.span());
        let (doc, variants) =
            (format!("The variant `{}`, for `is`.", variant.ident.unraw()), among(&[at]));
        quote! {
            #[doc = #doc]
            #vis const #name: __atomdoc::Variant<Self> = __atomdoc::Variant::new(#variants);
        }
    });
    let (tag_facts, tag) = tag(model).unzip();
    let (inherent, enumerated) =
        (model.implement(ty.clone()), model.implement(quote!(__private::Enumerated for #ty)));
    quote! {
        #tag_facts

        #inherent {
            #(#constants)*
            #tag
        }

        #enumerated {
            fn info() -> &'static __private::EnumInfo {
                static INFO: __private::PerType<__private::EnumInfo> = __private::PerType::new();
                INFO.get::<Self>(|| {
                    let tagging = __private::Tagging::#tagging;
                    __private::EnumInfo::new::<Self>(tagging, ::std::vec![#(#infos),*])
                })
            }
        }
    }
}

/// The impl for the tag's marker, and its constant.
fn tag(model: &Model) -> Option<(TokenStream, TokenStream)> {
    let (vis, name) = (&model.vis, model.tag_name()?);
    let (marker, constant) =
        (markers::name(model, &name), format_ident!("{}", name.to_uppercase()));
    let all = among(&Vec::from_iter(0..model.variants().len()));
    let facts = ["Loose", "Tag", "Natural", "ByType", "Required", "No"].map(markers::private);
    let facts =
        quote!(impl __private::Declared for #marker { type Is = __private::Spec<#(#facts),*>; });
    let constant = quote! {
        /// The path of the stored name of the variant, for indexes, sorts and groups.
        #vis const #constant: __atomdoc::Field<Self, ::std::string::String, #marker> =
            __atomdoc::Field::new(__private::Link::Tag(#all), __private::Codec::PLAIN);
    };
    Some((facts, constant))
}

/// These variants of the type whose impl this is in.
pub fn among(variants: &[usize]) -> TokenStream {
    quote!(__private::Variants::of::<Self>(&[#(#variants),*]))
}

/// The way to a field through the variants that have it.
pub fn link(model: &Model, field: &Field, at: usize) -> TokenStream {
    let others = (0..model.variants().len())
        .filter(|it| model.is_common(field) && !field.variants.contains(it));
    let variants = among(&Vec::from_iter(field.variants.iter().copied().chain(others)));
    let position = match &model.variants()[field.variants[0]].content {
        Content::Fields(body) => body.fields.iter().take_while(|it| **it != at).count(),
        _ => 0,
    };
    quote!(Member(#variants, #position))
}

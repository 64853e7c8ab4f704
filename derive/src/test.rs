//! `#[atomdoc::test]`: one test body, run once on each backend.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{ItemFn, Path, parse::Parser, parse_quote};

const SERVER: &str = "ATOMDOC_TEST_URI";

pub fn expand(arguments: TokenStream, mut test: ItemFn) -> syn::Result<TokenStream> {
    let mut krate: Path = parse_quote!(::atomdoc);
    let read = syn::meta::parser(|item| match item.path.is_ident("crate") {
        true => item.value()?.parse().map(|path| krate = path),
        false => Err(item.error("expected `crate = path`")),
    });
    read.parse2(arguments)?;
    if test.sig.asyncness.is_none() || test.sig.inputs.len() != 1 {
        return Err(syn::Error::new_spanned(&test.sig, "expected `async fn name(db: Database)`"));
    }
    let of_the_test = |attribute: &syn::Attribute| {
        ["ignore", "should_panic"].iter().any(|name| attribute.path().is_ident(name))
    };
    let passed_on: Vec<_> = test.attrs.extract_if(.., |attribute| of_the_test(attribute)).collect();
    let is_ignored = passed_on.iter().any(|attribute| attribute.path().is_ident("ignore"));
    // A test that reaches no server must not count as passed, and only an attribute can say so.
    let reason = format!("needs a server: set {SERVER}");
    let ignore =
        (!is_ignored && std::env::var_os(SERVER).is_none()).then(|| quote!(#[ignore = #reason]));
    let name = &test.sig.ident;
    Ok(quote! {
        #[cfg(test)]
        #test

        #[cfg(test)]
        mod #name {
            // Makes cargo expand this again when the variable changes.
            const _: ::core::option::Option<&str> = ::core::option_env!(#SERVER);

            #[::core::prelude::v1::test]
            #(#passed_on)*
            fn memory() {
                #krate::testing::in_memory(super::#name)
            }

            #[::core::prelude::v1::test]
            #(#passed_on)*
            #ignore
            fn mongodb() {
                #krate::testing::on_server(super::#name)
            }
        }
    })
}

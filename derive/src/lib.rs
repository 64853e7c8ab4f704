//! The derive macros of atomdoc. Use them through `atomdoc`, which documents their attributes.
//!
//! Each one parses its input into a model, checks it, and emits names and thin impls. All
//! behaviour is in `atomdoc-core`.

mod check;
mod emit;
mod model;
mod parse;
mod test;
mod types;

use model::Kind;
use proc_macro::TokenStream;
use syn::{DeriveInput, parse_macro_input};

/// Gives a struct or a tagged enum its collection, field constants, keys and typed updates.
#[proc_macro_derive(Document, attributes(document))]
pub fn derive_document(input: TokenStream) -> TokenStream {
    derive(&parse_macro_input!(input), Kind::Document)
}

/// Gives a struct, an enum or a newtype that is stored inside documents its constants.
#[proc_macro_derive(Embedded, attributes(document))]
pub fn derive_embedded(input: TokenStream) -> TokenStream {
    derive(&parse_macro_input!(input), Kind::Embedded)
}

/// Makes a struct of some of a document's fields, for `.select::<P>()`.
///
/// `#[projection(of = User)]` names the document. Each field must have the name and the type that
/// it has there, and is decoded by the serde attributes that it has there.
#[proc_macro_derive(Projection, attributes(projection))]
pub fn derive_projection(input: TokenStream) -> TokenStream {
    let input = parse_macro_input!(input);
    expand(|errors| Some(emit::projection(&parse::projection(&input, errors)?)))
}

/// Makes a struct the body of a request that changes some fields, for `Update::patch`. It also
/// implements `Deserialize`.
///
/// `#[patch(of = User)]` names the document. Each field has the name that it has there, and its type
/// inside an `Option`. A field that the body lacks is kept. Null clears an `Option`, and is an error
/// elsewhere. Serde's `rename`, `rename_all`, `alias`, `with` and `deny_unknown_fields` say how the body
/// is read.
#[proc_macro_derive(Patch, attributes(patch, serde))]
pub fn derive_patch(input: TokenStream) -> TokenStream {
    let input = parse_macro_input!(input);
    expand(|errors| Some(emit::patch(&parse::patch(&input, errors)?)))
}

/// Runs an `async fn name(db: Database)` as two tests, each in a database of its own.
///
/// `name::memory` always runs. `name::mongodb` runs on the server in `ATOMDOC_TEST_URI`, and
/// removes its database afterwards; without that variable it is reported as ignored. The function
/// returns `()` or a `Result`.
#[proc_macro_attribute]
pub fn test(arguments: TokenStream, function: TokenStream) -> TokenStream {
    let expanded = test::expand(arguments.into(), parse_macro_input!(function));
    expanded.unwrap_or_else(syn::Error::into_compile_error).into()
}

fn derive(input: &DeriveInput, kind: Kind) -> TokenStream {
    // Emitting in spite of errors keeps one typo from failing every use of the type as well.
    expand(|errors| {
        let mut model = parse::model(input, kind, errors)?;
        check::model(&mut model, errors);
        Some(emit::model(&model))
    })
}

fn expand(emit: impl FnOnce(&mut Errors) -> Option<proc_macro2::TokenStream>) -> TokenStream {
    let mut errors = Errors::default();
    let mut output = emit(&mut errors).unwrap_or_default();
    output.extend(errors.0.into_iter().map(syn::Error::into_compile_error));
    output.into()
}

/// Gathers every mistake, so that they are reported together.
#[derive(Default)]
struct Errors(Vec<syn::Error>);

impl Errors {
    fn add(&mut self, at: proc_macro2::Span, message: impl std::fmt::Display) {
        self.0.push(syn::Error::new(at, message));
    }

    fn keep<T>(&mut self, result: syn::Result<T>) -> Option<T> {
        result.map_err(|error| self.0.push(error)).ok()
    }
}

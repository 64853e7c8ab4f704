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

/// Gives a struct its collection, field constants, keys and typed updates.
#[proc_macro_derive(Document, attributes(document))]
pub fn derive_document(input: TokenStream) -> TokenStream {
    derive(&parse_macro_input!(input), Kind::Document)
}

/// Gives a struct that is stored inside documents its field constants.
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
    let projection = parse::projection(&parse_macro_input!(input));
    projection
        .map_or_else(syn::Error::into_compile_error, |parsed| emit::projection(&parsed))
        .into()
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
    let mut errors = Errors::default();
    let model = parse::model(input, kind, &mut errors);
    // Emitting in spite of errors keeps one typo from failing every use of the type as well.
    let mut output = model.map_or_else(Default::default, |mut model| {
        check::model(&mut model, &mut errors);
        emit::model(&model)
    });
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

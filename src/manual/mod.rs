//! The manual. Start with the [`tutorial`], and then read [`models`] and [`queries`].
//!
//! These modules hold only documentation, and cannot be imported.

#[cfg(test)]
mod tests;

macro_rules! pages {
    ($($module:ident: $file:literal,)*) => {
        $(
            // A page defines its links as files. These definitions come first, and so they win.
            // Doctests go without, so that a failure names the page and its line.
            #[cfg_attr(not(doctest), doc = include_str!("links.md"))]
            #[doc = include_str!(concat!("../../docs/", $file))]
            pub mod $module {}
        )*

        #[cfg(test)]
        const PAGES: &[&str] = &[$($file),*];
    };
}

pages! {
    aggregation: "aggregation.md",
    architecture: "architecture.md",
    change_streams: "change-streams.md",
    collections: "collections.md",
    compiler_errors: "compiler-errors.md",
    counters: "counters.md",
    enums: "enums.md",
    files: "files.md",
    from_the_driver: "from-the-driver.md",
    generics: "generics.md",
    hooks: "hooks.md",
    ids_and_values: "ids-and-values.md",
    memory_engine: "memory-engine.md",
    models: "models.md",
    observability: "observability.md",
    pagination: "pagination.md",
    patches: "patches.md",
    performance: "performance.md",
    places: "places.md",
    production: "production.md",
    pull: "pull.md",
    queries: "queries.md",
    recipes: "recipes.md",
    reports: "reports.md",
    schema: "schema.md",
    search: "search.md",
    serve: "serve.md",
    soft_deletes: "soft-deletes.md",
    tenants: "tenants.md",
    testing: "testing.md",
    transactions: "transactions.md",
    tutorial: "tutorial.md",
}

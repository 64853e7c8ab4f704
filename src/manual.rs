//! Compiles and runs the code in the manual.

macro_rules! pages {
    ($($module:ident: $file:literal,)*) => {$(
        #[doc = include_str!(concat!("../docs/", $file))]
        mod $module {}
    )*};
}

pages! {
    aggregation: "aggregation.md",
    architecture: "architecture.md",
    change_streams: "change-streams.md",
    collections: "collections.md",
    counters: "counters.md",
    enums: "enums.md",
    files: "files.md",
    from_the_driver: "from-the-driver.md",
    generics: "generics.md",
    hooks: "hooks.md",
    ids_and_values: "ids-and-values.md",
    models: "models.md",
    observability: "observability.md",
    pagination: "pagination.md",
    patches: "patches.md",
    performance: "performance.md",
    places: "places.md",
    production: "production.md",
    pull: "pull.md",
    queries: "queries.md",
    reports: "reports.md",
    schema: "schema.md",
    search: "search.md",
    serve: "serve.md",
    soft_deletes: "soft-deletes.md",
    tenants: "tenants.md",
    testing: "testing.md",
    transactions: "transactions.md",
}

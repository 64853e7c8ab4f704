//! Compiles and runs the code in the manual.

macro_rules! pages {
    ($($module:ident: $file:literal,)*) => {$(
        #[doc = include_str!(concat!("../docs/", $file))]
        mod $module {}
    )*};
}

pages! {
    change_streams: "change-streams.md",
    observability: "observability.md",
    pagination: "pagination.md",
    schema: "schema.md",
    tenants: "tenants.md",
}

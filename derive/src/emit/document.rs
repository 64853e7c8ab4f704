//! The impls of `Model` and of the traits that its roles bring.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::{ext::IdentExt, spanned::Spanned};

use super::{constant, field_tree, id, keys, markers, tree, variants};
use crate::model::{Field, Index, Model, PartKind, Role, Storage, Target};

pub fn emit(model: &Model) -> TokenStream {
    let (ty, id_field) = (model.ty(), id::marker_of(model));
    let collection = model.collection.as_ref().map_or_else(|| quote!(""), |name| quote!(#name));
    let (id_type, key) = match model.id() {
        Some(id) => (id.inner_type().to_token_stream(), quote!(Self::by_id(id).dynamic())),
        None => {
            let fields = keys::unnamed_id(model);
            (
                quote!(<#id_field as __private::IdField>::Id),
                quote!(__private::key_by_id::<Self, #fields>(&id)),
            )
        }
    };
    let handle = match model.storage {
        Some((_, Storage::TimeSeries { .. })) => quote!(__atomdoc::Series<Self>),
        _ => quote!(__atomdoc::Repository<Self>),
    };
    let handle = model
        .with_role(Role::Tenant)
        .map_or(handle.clone(), |_| quote!(__atomdoc::Tenants<Self, #handle>));
    let sees_unknown =
        model.denies_unknown_fields || model.fields.iter().any(|field| field.serde.flatten);
    let (required, protected, declaration) =
        (required(model), protected(model), declaration(model));
    let contents = id::contents(model).map(
        |Field { ty, .. }| quote_spanned!(ty.span()=> __private::must_be_embedded_struct::<#ty>();),
    );
    let (versioned, tenanted, identified) = (versioned(model), tenanted(model), identified(model));
    let is_soft = model.with_role(Role::DeletedAt).is_some();
    let marks = [(model.watch, quote!(Watched)), (is_soft, quote!(SoftDeleted))].into_iter();
    let marks =
        marks.filter(|it| it.0).map(|(_, name)| model.implement(quote!(__atomdoc::#name for #ty)));
    let searchable = searchable(model);
    let implementation = model.implement(quote!(__atomdoc::Model for #ty));
    quote! {
        #implementation {
            type Id = #id_type;
            type IdField = #id_field;
            type Handle = #handle;
            type Required = #required;
            type Protected = #protected;
            const COLLECTION: &'static str = #collection;
            const SEES_UNKNOWN_FIELDS: bool = #sees_unknown;

            fn declaration() -> __private::Declaration {
                #(#contents)*
                #declaration
            }

            fn key(id: Self::Id) -> __atomdoc::Key<Self> {
                #key
            }
        }

        #versioned #tenanted #identified #searchable #(#marks {})*
    }
}

/// The fields that an upsert must give. A variant's own fields are required only if the upsert
/// writes one of them.
fn required(model: &Model) -> TokenStream {
    let required = || model.fields.iter().filter(|field| model.requires(field));
    let common = field_tree(model, required().filter(|field| model.is_common(field)));
    let own = (0..model.variants().len()).map(|at| {
        let fields = field_tree(
            model,
            required().filter(|it| !model.is_common(it) && it.variants.contains(&at)),
        );
        let number = markers::variant_number(model, at, markers::private("End"));
        quote!(__private::InVariant<#number, #fields>)
    });
    tree(&Vec::from_iter([common].into_iter().chain(own)))
}

/// The first field that a replacement may not overwrite or, if there is none, those that might
/// hold one.
fn protected(model: &Model) -> TokenStream {
    let replaces = |field: &&Field| {
        !model.is_id(field)
            && !matches!(field.role, Role::UpdatedAt | Role::DeletedAt | Role::Tenant)
    };
    let fields = || model.fields.iter().filter(replaces);
    let suspects = match fields().find(|field| !field.role.is_settable()) {
        Some(protected) => vec![protected],
        None => fields().filter(|field| !field.suspects().is_empty()).collect(),
    };
    field_tree(model, suspects)
}

fn declaration(model: &Model) -> TokenStream {
    let (expiring, others): (Vec<_>, Vec<_>) =
        model.indexes.iter().partition(|it| it.ttl_seconds.is_some());
    let indexes = others.into_iter().chain(expiring).map(|it| index(model, it));
    let invariants = model.invariants.iter().map(|(name, filter)| {
        let name = name.unraw().to_string();
        quote_spanned!(filter.span()=> __private::Declaration::invariant::<Self>(#name, #filter))
    });
    let shard_key = model.shard_key.iter().filter_map(|part| {
        let constant = constant(model.field(&part.field)?);
        Some(index_part(
            quote!(Self::#constant),
            if part.hashed { PartKind::Hashed } else { PartKind::Ascending },
        ))
    });
    let (numbered, kind) = (model.with_role(Role::AutoIncrement), kind(model));
    let counter = optional(numbered.and_then(|field| field.counter.as_ref()));
    let (per_tenant, watch) =
        (numbered.is_some_and(|field| field.per_tenant.is_some()), model.watch);
    let (is_gapless, hook) =
        (numbered.is_some_and(|it| it.is_gapless), optional(model.hook.as_ref().map(hook)));
    quote! {
        __private::Declaration {
            indexes: ::std::vec![#(#indexes),*],
            invariants: ::std::vec![#(#invariants),*],
            shard_key: ::std::vec![#(#shard_key),*],
            counter: #counter,
            counts_per_tenant: #per_tenant,
            is_gapless: #is_gapless,
            hook: #hook,
            watch: #watch,
            kind: #kind,
        }
    }
}

fn optional(value: Option<impl ToTokens>) -> TokenStream {
    value.map_or(
        quote!(::core::option::Option::None),
        |it| quote!(::core::option::Option::Some(#it)),
    )
}

fn hook(function: &syn::Expr) -> TokenStream {
    let call = quote_spanned!(function.span()=> __private::call_hook::<Self, _>(#function, &__database, &__change));
    let result = quote_spanned!(function.span()=> __private::HookResult::into_result(#call.await));
    quote! {
        ::std::boxed::Box::new(__private::Hook(|__database, __images| {
            ::std::boxed::Box::pin(async move {
                let __change = __atomdoc::Change::<Self>::of(&__images)?;
                #result
            })
        }))
    }
}

fn kind(model: &Model) -> TokenStream {
    let kinds = quote!(__atomdoc::backend::CollectionKind);
    match model.storage.as_ref().map(|(_, storage)| storage) {
        None => quote!(#kinds::Plain),
        Some(Storage::Clustered) => quote!(#kinds::Clustered),
        Some(Storage::Capped { bytes, documents }) => {
            let documents = optional(*documents);
            quote!(#kinds::Capped { bytes: #bytes, documents: #documents })
        }
        Some(Storage::TimeSeries { time, meta, granularity, ttl_seconds }) => {
            let meta = optional(meta.as_ref().and_then(|name| Some(&model.field(name)?.stored)));
            let (date, ttl) = (model.field(time).map(constant), optional(*ttl_seconds));
            quote_spanned!(time.span()=> __private::Declaration::time_series(Self::#date, #meta, #granularity, #ttl))
        }
    }
}

fn index(model: &Model, index: &Index) -> TokenStream {
    let path = |target: &Target| match target {
        Target::Field(at) => {
            let constant = constant(&model.fields[*at]);
            quote_spanned!(index.span=> Self::#constant)
        }
        Target::Name(name) => quote!(#name),
        Target::Path(path) => quote!(#path),
    };
    let parts = index.parts.iter().map(|part| index_part(path(&part.target), part.kind));
    let (unique, first) = (index.unique, path(&index.parts[0].target));
    let start = match index.ttl_seconds {
        Some(seconds) => {
            quote_spanned!(index.span=> __private::IndexDeclaration::expiring(#first, #seconds))
        }
        None => quote!(__private::IndexDeclaration::new(::std::vec![#(#parts),*], #unique)),
    };
    let name = index.name.as_ref().map(|name| quote!(.name(#name)));
    let partial = index.partial.as_ref().map(|filter| quote!(.partial::<Self>(#filter)));
    let collation = index.collation.as_ref().map(|collation| quote!(.collation(#collation)));
    let among = (!index.variants.is_empty()).then(|| variants::among(&index.variants)).into_iter();
    let settings = index.settings.iter().map(|(name, value)| quote!(.#name(#value)));
    quote!(#start #name #partial #collation #(#settings)* #(.among(#among))*)
}

fn index_part(field: TokenStream, kind: PartKind) -> TokenStream {
    let (constructor, argument) = match kind {
        PartKind::Ascending => (quote!(new), quote!(1)),
        PartKind::Descending => (quote!(new), quote!(-1)),
        PartKind::Hashed => (quote!(hashed), quote!()),
        PartKind::Wildcard => (quote!(wildcard), quote!()),
        PartKind::Text(weight) => (quote!(text), quote!(#weight)),
        PartKind::Geo => (quote!(geo), quote!()),
    };
    quote_spanned!(field.span()=> __private::IndexPart::#constructor::<Self, _, _>(#field, #argument))
}

/// The impls that let `search` and `near` compile. The type of a nested path cannot be named here,
/// so a geo index on one nested path allows `near` on all of them.
fn searchable(model: &Model) -> TokenStream {
    let ty = model.ty();
    let text = model
        .indexes
        .iter()
        .any(Index::has_text)
        .then(|| model.implement(quote!(__atomdoc::Searchable for #ty)));
    let places =
        model.indexes.iter().flat_map(|it| &it.parts).filter(|it| it.kind == PartKind::Geo);
    let fields = std::collections::BTreeSet::from_iter(places.map(|part| part.target.field()));
    let located = fields.into_iter().map(|field| {
        model.implement(match field.map(|at| markers::marker(model, &model.fields[at])) {
            Some(marker) => quote!(__private::Located<#ty> for #marker),
            None => quote!(__private::Nesting for #ty),
        })
    });
    let all = text.into_iter().chain(located);
    quote!(#(#all {})*)
}

/// A pattern that binds the field as `__field`, in each variant that has it.
fn binding(model: &Model, field: &Field) -> TokenStream {
    let name = &field.ident;
    let variants = field.variants.iter().map(|at| &model.variants()[*at].ident);
    match field.variants[..] {
        [] => quote!(Self { #name: __field, .. }),
        _ => quote!(#(Self::#variants { #name: __field, .. })|*),
    }
}

fn versioned(model: &Model) -> Option<TokenStream> {
    let stamped =
        [model.with_role(Role::Version)?].into_iter().chain(model.with_role(Role::UpdatedAt));
    let (bindings, constants): (Vec<_>, Vec<_>) =
        stamped.map(|field| (binding(model, field), constant(field))).unzip();
    let ty = model.ty();
    let implementation = model.implement(quote!(__atomdoc::Versioned for #ty));
    Some(quote! {
        #implementation {
            fn refresh(&mut self, stamps: &__private::RawDocument) -> __atomdoc::Result<()> {
                #(if let #bindings = self { *__field = Self::#constants.read(stamps)?; })*
                ::core::result::Result::Ok(())
            }
        }
    })
}

fn tenanted(model: &Model) -> Option<TokenStream> {
    let (owner, field) = (model.ty(), model.with_role(Role::Tenant)?);
    let (ty, constant) = (&field.ty, constant(field));
    let implementation = model.implement(quote!(__atomdoc::Tenanted for #owner));
    Some(quote! {
        #implementation {
            type Tenant = #ty;

            fn encode_tenant(tenant: &#ty) -> __atomdoc::Result<__private::RawBson> {
                Self::#constant.encode(tenant)
            }
        }
    })
}

/// The impl of `Identified`, if every value of the type has an id.
fn identified(model: &Model) -> Option<TokenStream> {
    let has_it = |id: &&Field| {
        !id.is_option() && id.variants.len() == model.variants().len() && !model.skips_variants
    };
    let (ty, binding) = (model.ty(), binding(model, model.id().filter(has_it)?));
    let implementation = model.implement(quote!(__private::Identified for #ty));
    Some(quote! {
        #implementation {
            fn stored_id(&self) -> &Self::Id {
                let (#binding) = self;
                __field
            }
        }
    })
}

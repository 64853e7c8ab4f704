//! The impls of `Model` and of the traits that its roles bring.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{ext::IdentExt, spanned::Spanned};

use super::{constant, marker, reference, tree};
use crate::model::{Field, Index, Model, Role, Target};

pub fn emit(model: &Model, id: &Field) -> TokenStream {
    let ident = &model.ident;
    let collection = model.collection.as_ref().map(|name| name.value()).unwrap_or_default();
    let (id_type, id_constant) = (id.inner_type(), constant(&id.ident));
    let unwrap_id = id.is_option().then(|| quote!(.and_then(__private::some_id)));
    let handle =
        if model.with_role(Role::Tenant).is_some() { quote!(Tenants) } else { quote!(Repository) };
    let required = model.fields.iter().filter(|field| model.requires(field));
    let required = tree(&Vec::from_iter(required.map(|field| marker(model, field))));
    let sees_unknown =
        model.denies_unknown_fields || model.fields.iter().any(|field| field.serde.flatten);
    let (protected, declaration) = (protected(model), declaration(model));
    let (versioned, tenanted) = (versioned(model), tenanted(model));
    let (id_items, identified) = reference::emit(model, id);
    let watched = model.watch.then(|| quote!(impl __atomdoc::Watched for #ident {}));
    quote! {
        impl __atomdoc::Model for #ident {
            type Id = #id_type;
            type Handle = __atomdoc::#handle<Self>;
            type Required = #required;
            type Protected = #protected;
            const COLLECTION: &'static str = #collection;
            const SEES_UNKNOWN_FIELDS: bool = #sees_unknown;
            const DESCRIBE: __private::Describe = Self::__atomdoc_describe;

            fn declaration() -> __private::Declaration {
                #declaration
            }

            fn decode_id(stored: __private::RawBsonRef<'_>) -> __atomdoc::Result<Self::Id> {
                Self::#id_constant.decode(::core::option::Option::Some(stored)) #unwrap_id
            }

            fn id_key(id: Self::Id) -> __atomdoc::Key<Self> {
                Self::by_id(id).dynamic()
            }

            #id_items
        }

        #versioned #tenanted #watched #identified
    }
}

/// The first field that a replacement may not overwrite or, if there is none, those that might
/// hold one.
fn protected(model: &Model) -> TokenStream {
    let replaces = |field: &&Field| {
        !model.is_id(field) && !matches!(field.role, Role::UpdatedAt | Role::Tenant)
    };
    let fields = || model.fields.iter().filter(replaces);
    let suspects = match fields().find(|field| !field.role.is_settable()) {
        Some(protected) => vec![protected],
        None => fields().filter(|field| !field.suspects().is_empty()).collect(),
    };
    tree(&Vec::from_iter(suspects.into_iter().map(|field| marker(model, field))))
}

fn declaration(model: &Model) -> TokenStream {
    let expiring = model.fields.iter().filter_map(|field| {
        let (seconds, constant) = (field.ttl_seconds?, constant(&field.ident));
        Some(quote_spanned! {field.ty.span()=>
            __private::IndexDeclaration::expiring(Self::#constant, #seconds)
        })
    });
    let indexes = model.indexes.iter().map(index).chain(expiring);
    let invariants = model.invariants.iter().map(|(name, filter)| {
        let name = name.unraw().to_string();
        quote_spanned!(filter.span()=> __private::Declaration::invariant::<Self>(#name, #filter))
    });
    let shard_key = model.shard_key.iter().map(|part| {
        let (constant, kind) =
            (constant(&part.field), if part.hashed { quote!("hashed") } else { quote!(1) });
        quote!(__private::IndexPart::new::<Self, _, _>(Self::#constant, #kind))
    });
    let numbered = model.with_role(Role::AutoIncrement);
    let counter = match numbered.and_then(|field| field.counter.as_ref()) {
        Some(name) => quote!(::core::option::Option::Some(#name)),
        None => quote!(::core::option::Option::None),
    };
    let (per_tenant, watch) =
        (numbered.is_some_and(|field| field.per_tenant.is_some()), model.watch);
    quote! {
        __private::Declaration {
            indexes: ::std::vec![#(#indexes),*],
            invariants: ::std::vec![#(#invariants),*],
            shard_key: ::std::vec![#(#shard_key),*],
            counter: #counter,
            counts_per_tenant: #per_tenant,
            watch: #watch,
        }
    }
}

fn index(index: &Index) -> TokenStream {
    let parts = index.parts.iter().map(|part| {
        let direction = if part.descending { -1 } else { 1 };
        let field = match &part.target {
            Target::Field(field) => {
                let constant = constant(field);
                quote!(Self::#constant)
            }
            Target::Path(path) => quote!(#path),
        };
        quote!(__private::IndexPart::new::<Self, _, _>(#field, #direction))
    });
    let unique = index.unique;
    let name = index.name.as_ref().map(|name| quote!(.name(#name)));
    let partial = index.partial.as_ref().map(|filter| quote!(.partial::<Self>(#filter)));
    let collation = index.collation.as_ref().map(|collation| quote!(.collation(#collation)));
    quote! {
        __private::IndexDeclaration::new(::std::vec![#(#parts),*], #unique)
            #name #partial #collation
    }
}

fn versioned(model: &Model) -> Option<TokenStream> {
    let ident = &model.ident;
    let stamped =
        [model.with_role(Role::Version)?].into_iter().chain(model.with_role(Role::UpdatedAt));
    let (fields, constants): (Vec<_>, Vec<_>) =
        stamped.map(|field| (&field.ident, constant(&field.ident))).unzip();
    Some(quote! {
        impl __atomdoc::Versioned for #ident {
            fn refresh(&mut self, stamps: &__private::RawDocument) -> __atomdoc::Result<()> {
                #(self.#fields = Self::#constants.read(stamps)?;)*
                ::core::result::Result::Ok(())
            }
        }
    })
}

fn tenanted(model: &Model) -> Option<TokenStream> {
    let (ident, field) = (&model.ident, model.with_role(Role::Tenant)?);
    let (ty, constant) = (&field.ty, constant(&field.ident));
    Some(quote! {
        impl __atomdoc::Tenanted for #ident {
            type Tenant = #ty;

            fn encode_tenant(tenant: &#ty) -> __atomdoc::Result<__private::RawBson> {
                Self::#constant.encode(tenant)
            }
        }
    })
}

//! A struct as its serde and atomdoc attributes describe it.

use proc_macro2::Span;
use syn::{Attribute, Expr, ExprPath, Ident, LitStr, Path, Type, Visibility};

use crate::types;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Document,
    Embedded,
}

pub struct Model {
    pub kind: Kind,
    pub ident: Ident,
    pub vis: Visibility,
    pub krate: Path,
    pub collection: Option<LitStr>,
    /// What the user says about the struct for `create`.
    pub new: Option<New>,
    pub rename_all: Option<String>,
    pub watch: bool,
    pub denies_unknown_fields: bool,
    /// The fields that are stored.
    pub fields: Vec<Field>,
    /// The fields that serde does not write.
    pub skipped: Vec<(Ident, Default)>,
    /// The stored names of those among them that serde reads.
    pub unwritten: Vec<String>,
    pub indexes: Vec<Index>,
    pub invariants: Vec<(Ident, Expr)>,
    pub shard_key: Vec<ShardPart>,
}

#[derive(Default)]
pub struct New {
    pub name: Option<Ident>,
    pub derives: Vec<Path>,
}

pub struct Field {
    pub ident: Ident,
    pub vis: Visibility,
    pub attributes: Vec<Attribute>,
    /// With the struct's name in place of `Self`.
    pub ty: Type,
    pub stored: String,
    pub serde: SerdeField,
    pub role: Role,
    pub role_span: Span,
    pub order: Option<Order>,
    pub ttl_seconds: Option<u64>,
    pub counter: Option<LitStr>,
    pub per_tenant: Option<Span>,
}

#[derive(Default)]
pub struct SerdeField {
    pub rename: Option<LitStr>,
    pub alias: Option<Span>,
    pub flatten: bool,
    pub default: Option<Default>,
    pub skip_serializing: Option<Span>,
    pub skip_deserializing: bool,
    pub skip_serializing_if: Option<ExprPath>,
    pub with: Option<ExprPath>,
    pub serialize_with: Option<ExprPath>,
    pub deserialize_with: Option<ExprPath>,
}

#[derive(Clone)]
pub enum Default {
    /// `Default::default()` of the field's type.
    Trait,
    Function(ExprPath),
    /// The field of the struct's own default, which this function or `Default` makes.
    Container(Option<ExprPath>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Set,
    SetOnInsert,
    Inc,
    SetInc,
    Version,
    CreatedAt,
    UpdatedAt,
    AutoIncrement,
    Tenant,
}

/// What the user says about a stored form that the type does not tell.
#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    Ordered,
    Date,
}

pub struct Index {
    pub span: Span,
    pub unique: bool,
    pub parts: Vec<IndexPart>,
    pub name: Option<LitStr>,
    pub partial: Option<Expr>,
    pub collation: Option<Expr>,
}

pub struct IndexPart {
    pub target: Target,
    pub descending: bool,
}

pub enum Target {
    Field(Ident),
    /// A path built from constants, such as `Self::ADDRESS.dot(Address::CITY)`.
    Path(Box<Expr>),
}

pub struct ShardPart {
    pub field: Ident,
    pub hashed: bool,
}

pub struct Projection {
    pub ident: Ident,
    pub krate: Path,
    pub of: Type,
    pub fields: Vec<(Ident, Type)>,
}

impl Role {
    pub const KEPT: [(&str, Self); 5] = [
        ("version", Self::Version),
        ("created_at", Self::CreatedAt),
        ("updated_at", Self::UpdatedAt),
        ("auto_increment", Self::AutoIncrement),
        ("tenant", Self::Tenant),
    ];

    /// The attribute of a role that the library keeps.
    pub fn kept_name(self) -> Option<&'static str> {
        Self::KEPT.iter().find(|(_, role)| *role == self).map(|(name, _)| *name)
    }

    pub fn counts(self) -> bool {
        matches!(self, Self::Inc | Self::SetInc)
    }

    pub fn is_settable(self) -> bool {
        matches!(self, Self::Set | Self::SetInc)
    }
}

impl Model {
    pub fn field(&self, ident: &Ident) -> Option<&Field> {
        self.fields.iter().find(|field| field.ident == *ident)
    }

    pub fn with_role(&self, role: Role) -> Option<&Field> {
        self.fields.iter().find(|field| field.role == role)
    }

    pub fn id(&self) -> Option<&Field> {
        self.fields.iter().find(|field| self.is_id(field))
    }

    pub fn is_id(&self, field: &Field) -> bool {
        self.kind == Kind::Document && field.stored == "_id" && !field.serde.flatten
    }

    /// Whether the library makes the field's value in a new document.
    pub fn generates(&self, field: &Field) -> bool {
        let is_object_id = !field.is_custom() && types::is_named(field.inner_type(), &["ObjectId"]);
        field.role.kept_name().is_some() || self.is_id(field) && is_object_id
    }

    /// Whether an upsert has to be given the field.
    pub fn requires(&self, field: &Field) -> bool {
        let has_start = field.serde.default.is_some() || field.is_option() && !self.is_id(field);
        !(has_start || field.role.counts() || self.generates(field))
    }

    /// Whether an index makes `_id` unique across the whole collection.
    pub fn id_is_unique(&self) -> bool {
        self.shard_key
            .iter()
            .all(|part| self.field(&part.field).is_some_and(|field| self.is_id(field)))
    }

    /// The fields of the key constructor that an index gives, if it gives one.
    pub fn key_fields(&self, index: &Index) -> Option<Vec<&Field>> {
        let fields = index.parts.iter().map(|part| self.field(part.target.field()?));
        let mut fields = fields.collect::<Option<Vec<_>>>()?;
        fields.retain(|field| field.role != Role::Tenant);
        let names_one = index.unique && index.partial.is_none() && !fields.is_empty();
        (names_one && !fields.iter().any(|field| types::is_list(field.inner_type())))
            .then_some(fields)
    }
}

impl Field {
    pub fn is_option(&self) -> bool {
        types::option_inner(&self.ty).is_some()
    }

    /// Whether its type may be an alias of an `Option` that serde reads as `None` where it is
    /// missing.
    pub fn may_be_option(&self) -> bool {
        types::may_be_alias(&self.ty) && !self.has_custom_decoder() && !self.serde.flatten
    }

    fn has_custom_decoder(&self) -> bool {
        self.serde.with.is_some() || self.serde.deserialize_with.is_some()
    }

    /// The type without any `Option` around it.
    pub fn inner_type(&self) -> &Type {
        types::option_inner(&self.ty).unwrap_or(&self.ty)
    }

    /// Whether something else than the type decides the stored form.
    pub fn is_custom(&self) -> bool {
        self.serde.with.is_some() || self.serde.serialize_with.is_some()
    }

    /// Whether a document without the field decodes.
    pub fn may_be_missing(&self) -> bool {
        self.serde.default.is_some() || self.is_option() && !self.has_custom_decoder()
    }

    /// The types in which an embedded struct might be, which only the compiler can tell.
    pub fn suspects(&self) -> Vec<&Type> {
        types::mentioned(&self.ty)
    }
}

impl Target {
    pub fn field(&self) -> Option<&Ident> {
        if let Self::Field(ident) = self { Some(ident) } else { None }
    }
}

//! A type as its serde and atomdoc attributes describe it.

use proc_macro2::{Span, TokenStream};
use syn::{
    Attribute, Expr, ExprPath, Generics, Ident, LitStr, Path, Type, Visibility, ext::IdentExt,
};

use crate::{case::snake_case, types};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Document,
    Embedded,
}

pub struct Model {
    pub kind: Kind,
    pub ident: Ident,
    pub vis: Visibility,
    pub generics: Generics,
    pub attributes: Vec<Attribute>,
    pub krate: Path,
    pub collection: Option<Expr>,
    /// What the user says about the struct for `create`.
    pub new: Option<New>,
    pub rename_all: Option<String>,
    pub watch: bool,
    /// The function of `on_change`.
    pub hook: Option<Expr>,
    pub expires_unseen: Option<Span>,
    pub denies_unknown_fields: bool,
    pub layout: Layout,
    /// Whether it has variants that are never stored, which the layout leaves out.
    pub skips_variants: bool,
    /// The fields that are stored. Each has a constant, which several variants can share.
    pub fields: Vec<Field>,
    pub storage: Option<(Span, Storage)>,
    pub indexes: Vec<Index>,
    pub invariants: Vec<(Ident, Expr)>,
    pub shard_key: Vec<ShardPart>,
}

pub enum Layout {
    Struct(Body),
    /// Stored as its one field is.
    Newtype,
    Enum(Tagging, Vec<Variant>),
    /// A type that can only be compared and set whole, such as an untagged enum. Its fields only
    /// tell whether it holds anything protected.
    Leaf,
}

/// The named fields of a struct or of a variant.
#[derive(Default)]
pub struct Body {
    /// Their positions in [`Model::fields`].
    pub fields: Vec<usize>,
    /// The fields that serde does not write.
    pub skipped: Vec<(Ident, Default)>,
    /// The stored names that are taken although no field is written under them.
    pub unwritten: Vec<String>,
}

pub enum Tagging {
    External,
    Internal { tag: String },
    Adjacent { tag: String, content: String },
}

pub struct Variant {
    pub ident: Ident,
    pub attributes: Vec<Attribute>,
    pub stored: String,
    pub content: Content,
}

pub enum Content {
    Unit,
    /// `#[serde(other)]`.
    Other,
    /// Its position in [`Model::fields`]. That of a tuple variant is a tuple.
    Newtype(usize),
    Fields(Body),
}

#[derive(Default)]
pub struct New {
    pub name: Option<Ident>,
    pub derives: Vec<Path>,
}

pub struct Field {
    pub ident: Ident,
    /// What its constant, its marker and its keys are named after.
    pub name: String,
    /// The variants that have it.
    pub variants: Vec<usize>,
    /// Whether it is all that a newtype or a newtype variant holds.
    pub is_content: bool,
    pub vis: Visibility,
    pub attributes: Vec<Attribute>,
    /// With the struct's name in place of `Self`.
    pub ty: Type,
    pub stored: String,
    pub serde: SerdeField,
    pub role: Role,
    pub role_span: Span,
    pub order: Option<Order>,
    pub generate: Option<Expr>,
    pub counter: Option<LitStr>,
    pub per_tenant: Option<Span>,
    pub is_gapless: bool,
}

#[derive(Default)]
pub struct SerdeField {
    pub rename: Option<LitStr>,
    pub aliases: Vec<LitStr>,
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
    DeletedAt,
    AutoIncrement,
    Tenant,
}

/// What the user says about a stored form that the type does not tell.
#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    Ordered,
    Date,
}

/// The kind of a collection that is not plain.
pub enum Storage {
    Capped { bytes: u64, documents: Option<u64> },
    Clustered,
    TimeSeries { time: Ident, meta: Option<Ident>, granularity: String, ttl_seconds: Option<u64> },
}

pub struct Index {
    pub span: Span,
    pub unique: bool,
    pub parts: Vec<IndexPart>,
    pub name: Option<LitStr>,
    pub partial: Option<Expr>,
    pub collation: Option<Expr>,
    pub ttl_seconds: Option<u64>,
    /// `sparse`, `hidden` and `language`, each with its value.
    pub settings: Vec<(Ident, syn::Lit)>,
    /// The variants that it covers. With none, that is every document.
    pub variants: Vec<usize>,
}

pub struct IndexPart {
    pub target: Target,
    pub kind: PartKind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum PartKind {
    Ascending,
    Descending,
    Hashed,
    Wildcard,
    /// With its weight.
    Text(i32),
    Geo,
}

pub enum Target {
    /// A field's name as it was written. `check` turns it into one of the others.
    Name(Ident),
    /// A position in [`Model::fields`].
    Field(usize),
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

pub struct Patch {
    pub ident: Ident,
    pub krate: Path,
    pub of: Type,
    /// The serde options of the struct that say how a body is read.
    pub options: Vec<TokenStream>,
    pub fields: Vec<PatchField>,
}

pub struct PatchField {
    pub ident: Ident,
    /// Without the `Option` that says whether the body has it.
    pub ty: Type,
    /// Its name in the body.
    pub name: String,
    pub options: Vec<TokenStream>,
    pub reader: Option<TokenStream>,
}

impl Role {
    pub const KEPT: [(&str, Self); 6] = [
        ("version", Self::Version),
        ("created_at", Self::CreatedAt),
        ("updated_at", Self::UpdatedAt),
        ("deleted_at", Self::DeletedAt),
        ("auto_increment", Self::AutoIncrement),
        ("tenant", Self::Tenant),
    ];

    /// The name of the attribute, if this is a role whose field the library fills.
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

    pub fn variants(&self) -> &[Variant] {
        if let Layout::Enum(_, variants) = &self.layout { variants } else { &[] }
    }

    pub fn tag(&self) -> Option<&str> {
        match &self.layout {
            Layout::Enum(Tagging::Internal { tag } | Tagging::Adjacent { tag, .. }, _) => Some(tag),
            _ => None,
        }
    }

    /// What the tag's constant is named after, unless that name is taken.
    pub fn tag_name(&self) -> Option<String> {
        let name = snake_case(self.tag()?);
        let variants = self.variants().iter().map(Variant::name);
        let mut taken = self.fields.iter().map(|field| field.name.to_lowercase()).chain(variants);
        (name.starts_with(char::is_alphabetic) && !taken.any(|it| it == name)).then_some(name)
    }

    /// Whether every value has the field. Even a document of an unknown variant has its `_id`, and
    /// the fields that the library keeps.
    pub fn is_common(&self, field: &Field) -> bool {
        field.variants.len() == self.variants().len()
            || self.is_id(field)
            || field.role.kept_name().is_some()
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
        let is_ours = |module: &ExprPath| {
            let names = Vec::from_iter(module.path.segments.iter().map(|it| &it.ident));
            matches!(names[..], [krate, name] if name == "object_id" && self.krate.segments.last().is_some_and(|it| it.ident == *krate))
        };
        let is_object_id = match &field.serde.with {
            Some(module) => is_ours(module),
            None => !field.is_custom() && types::is_named(field.inner_type(), &["ObjectId"]),
        };
        field.role.kept_name().is_some()
            || field.generate.is_some()
            || self.is_id(field) && is_object_id
    }

    /// Whether an upsert has to be given the field.
    pub fn requires(&self, field: &Field) -> bool {
        let has_start = match self.is_id(field) {
            // It may be stored as an `ObjectId`, which the library generates. Only the running
            // program can tell.
            true => {
                field.is_custom()
                    && (field.serde.skip_serializing_if.is_some()
                        || field.with_is_named(&["object_id"]))
            }
            false => field.is_option() || field.is_content,
        };
        !(has_start
            || field.serde.default.is_some()
            || field.role.counts()
            || self.generates(field))
    }

    /// Whether an index makes `_id` unique across the whole collection.
    pub fn id_is_unique(&self) -> bool {
        self.shard_key
            .iter()
            .all(|part| self.field(&part.field).is_some_and(|field| self.is_id(field)))
    }

    /// The fields of the key constructor that an index gives, if it gives one.
    pub fn key_fields(&self, index: &Index) -> Option<Vec<&Field>> {
        let fields = index.parts.iter().map(|part| Some(&self.fields[part.target.field()?]));
        let mut fields = fields.collect::<Option<Vec<_>>>()?;
        fields.retain(|field| field.role != Role::Tenant);
        let names_one = index.unique && index.partial.is_none() && !fields.is_empty();
        (names_one && !fields.iter().any(|field| types::is_list(field.inner_type())))
            .then_some(fields)
    }
}

impl Variant {
    /// What goes in front of its fields' and keys' names.
    pub fn name(&self) -> String {
        let name = snake_case(&self.ident.unraw().to_string());
        // `_720p` needs its underscore.
        if name.starts_with(char::is_alphabetic) { name } else { format!("_{name}") }
    }

    /// What its constant is named after. A variant such as `V1` would hide a constant of that name.
    pub fn constant(&self) -> String {
        let name = self.name();
        if self.ident == name.to_uppercase() { format!("{name}_variant") } else { name }
    }
}

impl Index {
    pub fn new(span: Span, unique: bool, parts: Vec<IndexPart>) -> Self {
        let (name, partial, collation, ttl_seconds) = (None, None, None, None);
        Self {
            span,
            unique,
            parts,
            name,
            partial,
            collation,
            ttl_seconds,
            settings: Vec::new(),
            variants: Vec::new(),
        }
    }

    pub fn has_text(&self) -> bool {
        self.parts.iter().any(|part| matches!(part.kind, PartKind::Text(_)))
    }

    /// Whether `search` or `near` reads it.
    pub fn is_searched(&self) -> bool {
        self.has_text() || self.parts.iter().any(|part| part.kind == PartKind::Geo)
    }
}

impl Field {
    pub fn with_is_named(&self, names: &[&str]) -> bool {
        let last = self.serde.with.as_ref().and_then(|module| module.path.segments.last());
        last.is_some_and(|last| names.iter().any(|name| last.ident == name))
    }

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
    pub fn field(&self) -> Option<usize> {
        if let Self::Field(at) = self { Some(*at) } else { None }
    }
}

/// A field's name without `r#` or leading underscores, so that `_id` gives `ID`.
pub fn bare(field: &Ident) -> String {
    let name = field.unraw().to_string();
    let trimmed = name.trim_start_matches('_');
    if trimmed.starts_with(char::is_alphabetic) { trimmed.to_owned() } else { name }
}

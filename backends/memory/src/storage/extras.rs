//! The options of a collection that no model can declare. Only `serve` sets them.

use atomdoc_core::{Error, Result, backend::Settings};
use bson::{
    RawDocument, RawDocumentBuf,
    raw::{CStr, cstr},
    rawdoc,
};

/// No filter can start with this, so a validator that does is one from [`Extras::attach`].
const ENVELOPE: &CStr = cstr!("$extras");

/// Each is as the client gave it, or `None` for MongoDB's default.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Extras {
    /// The `validationLevel`, which says which writes the validator checks.
    pub level: Option<String>,
    /// The `validationAction`, which says whether a write that fails the check is refused.
    pub action: Option<String>,
    /// The name of a clustered collection's index. It is fixed when the collection is created.
    pub index_name: Option<String>,
}

impl Extras {
    /// Gives settings that carry these options to the engine. `Settings` has no field for them, so
    /// they travel in an envelope around its validator.
    pub fn attach(&self, settings: Settings) -> Settings {
        let filter = settings.validator.unwrap_or_default();
        let validator = Some(rawdoc! { ENVELOPE: self.encode(), "filter": filter });
        Settings { validator, ..settings }
    }

    /// Undoes [`attach`](Self::attach). Settings without an envelope have the default options.
    pub(super) fn detach(settings: &Settings) -> Result<(Settings, Self)> {
        let part = |name| settings.validator.as_ref()?.get_document(name).ok();
        let (Some(extras), Some(filter)) = (part(ENVELOPE.as_str()), part("filter")) else {
            return Ok((settings.clone(), Self::default()));
        };
        let settings = Settings { validator: Some(filter.to_owned()), ..settings.clone() };
        let extras = Self::decode(extras);
        match (extras.level.as_deref(), extras.action.as_deref()) {
            (
                None | Some("strict" | "moderate" | "off"),
                None | Some("error" | "errorAndLog" | "warn"),
            ) => Ok((settings, extras)),
            _ => Err(Error::server(2, "the `validationLevel` or `validationAction` is unknown")),
        }
    }

    pub(super) fn refuses_nothing(&self) -> bool {
        self.level.as_deref() == Some("off") || self.action.as_deref() == Some("warn")
    }

    /// Whether a document that fails the validator already may still be updated.
    pub(super) fn is_moderate(&self) -> bool {
        self.level.as_deref() == Some("moderate")
    }

    pub(crate) fn encode(&self) -> RawDocumentBuf {
        let names = [cstr!("level"), cstr!("action"), cstr!("indexName")];
        let options = names.into_iter().zip([&self.level, &self.action, &self.index_name]);
        options.filter_map(|(name, value)| Some((name, value.as_deref()?))).collect()
    }

    pub(crate) fn decode(encoded: &RawDocument) -> Self {
        let text = |name| encoded.get_str(name).ok().map(Into::into);
        Self { level: text("level"), action: text("action"), index_name: text("indexName") }
    }
}

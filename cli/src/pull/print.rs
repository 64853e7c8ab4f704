//! Writes models as text, in rustfmt's style. A syntax tree has no place for comments.
//!
//! Stored text reaches the code only as an escaped literal, or through [`File::comment`].

use std::collections::BTreeSet;

use super::{
    declare::{Attributes, Place},
    names::identifier,
    types::{Field, Form, Record, Type},
};

const WIDTH: usize = 100;

const HEADER: &str = concat!(
    "// Written by `atomdoc pull`, for you to edit. Start at the comments that say \"Guess\" or\n",
    "// \"Not declared\". It needs no optional feature, and only these dependencies:\n",
    "//\n",
    "//     atomdoc = \"",
    env!("CARGO_PKG_VERSION_MAJOR"),
    ".",
    env!("CARGO_PKG_VERSION_MINOR"),
    "\"\n",
    "//     serde = \"1\"\n",
);

#[derive(Default)]
pub struct File {
    body: String,
    indent: usize,
    /// The modules of atomdoc that the types name.
    modules: BTreeSet<&'static str>,
    has_maps: bool,
}

/// A value of serde's `rename_all`.
#[derive(Clone, Copy, PartialEq)]
enum Case {
    Unchanged,
    Camel,
    Pascal,
}

impl Case {
    /// The one that leaves the fewest attributes to write.
    fn of(record: &Record) -> Self {
        let renames = |case: &Self| {
            let fields = record.fields.iter().filter(|it| case.apply(&it.name) != it.stored);
            fields.count() + usize::from(*case != Self::Unchanged)
        };
        [Self::Unchanged, Self::Camel, Self::Pascal]
            .into_iter()
            .min_by_key(renames)
            .unwrap_or(Self::Unchanged)
    }

    fn apply(self, name: &str) -> String {
        let word = |(at, word): (usize, &str)| match (self, at) {
            (Self::Unchanged, 1..) => format!("_{word}"),
            (Self::Unchanged | Self::Camel, 0) => word.into(),
            _ => word[..1].to_uppercase() + &word[1..],
        };
        name.split('_').enumerate().map(word).collect()
    }

    fn name(self) -> Option<&'static str> {
        match self {
            Self::Unchanged => None,
            Self::Camel => Some("camelCase"),
            Self::Pascal => Some("PascalCase"),
        }
    }
}

impl File {
    pub fn model(&mut self, model: &Record, attributes: &Attributes, notes: &[String]) {
        self.line("");
        notes.iter().chain(&attributes.notes).for_each(|note| self.comment(note));
        self.record(model, "Document", attributes);
    }

    pub fn finish(self) -> String {
        let maps = if self.has_maps { "use std::collections::BTreeMap;\n\n" } else { "" };
        let modules = Vec::from_iter(self.modules).join(", ");
        let atomdoc = match &*modules {
            "" => "prelude::*".into(),
            _ => format!("{{{modules}, prelude::*}}"),
        };
        format!("{HEADER}\n{maps}use atomdoc::{atomdoc};\n{}", self.body)
    }

    /// Writes it, and then the types in it.
    fn record(&mut self, record: &Record, derive: &str, attributes: &Attributes) {
        self.line(&format!("#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, {derive})]"));
        self.attributes(attributes.at(Place::Model));
        let case = Case::of(record);
        match &record.tag {
            None => {
                case.name().iter().for_each(|it| self.serde(&format!("rename_all = {it:?}")));
                self.block(&format!("pub struct {}", record.name), "", |file| {
                    record.fields.iter().for_each(|it| file.field(it, "pub ", case, attributes, 0));
                    record.rest.iter().for_each(|rest| file.rest(rest));
                });
            }
            Some(tag) => {
                self.serde(&format!("tag = {:?}", tag.stored));
                case.name()
                    .iter()
                    .for_each(|it| self.serde(&format!("rename_all_fields = {it:?}")));
                self.block(&format!("pub enum {}", record.name), "", |file| {
                    for (at, variant) in tag.variants.iter().enumerate() {
                        if variant.name != variant.stored {
                            file.serde(&format!("rename = {:?}", variant.stored));
                        }
                        file.attributes(attributes.at(Place::Variant(at)));
                        file.block(&variant.name, ",", |file| {
                            record
                                .fields_of(at)
                                .for_each(|it| file.field(it, "", case, attributes, at));
                        });
                    }
                });
            }
        }
        let fields = record.fields.iter().chain(record.rest.as_deref());
        for inner in fields.filter_map(|field| field.ty.record()) {
            self.line("");
            self.record(inner, "Embedded", &Attributes::default());
        }
    }

    fn field(
        &mut self,
        field: &Field,
        visibility: &str,
        case: Case,
        attributes: &Attributes,
        variant: usize,
    ) {
        self.guesses(field);
        if case.apply(&field.name) != field.stored {
            self.serde(&format!("rename = {:?}", field.stored));
        }
        match (field.ty.may_be_missing(), field.ty.is_option) {
            (true, true) => self.serde("skip_serializing_if = \"Option::is_none\""),
            (true, false) => self.serde("default"),
            (false, _) => {}
        }
        self.attributes(attributes.of_field(&field.stored, variant));
        let ty = self.ty(&field.ty);
        self.line(&format!("{visibility}{}: {ty},", identifier(&field.name)));
    }

    fn rest(&mut self, rest: &Field) {
        self.guesses(rest);
        self.serde("flatten");
        let ty = self.map(&rest.ty);
        self.line(&format!("pub {}: {ty},", rest.name));
    }

    fn ty(&mut self, ty: &Type) -> String {
        let inner = match &ty.form {
            Form::Leaf(name) => self.import(name),
            Form::Place(place) => self.import(place.name),
            Form::List(item) => format!("Vec<{}>", self.ty(item)),
            Form::Map(value) => self.map(value),
            Form::Record(record) => record.name.clone(),
        };
        if ty.is_option { format!("Option<{inner}>") } else { inner }
    }

    fn map(&mut self, value: &Type) -> String {
        self.has_maps = true;
        format!("BTreeMap<String, {}>", self.ty(value))
    }

    fn import(&mut self, name: &'static str) -> String {
        self.modules.extend(name.split_once("::").map(|(module, _)| module));
        name.into()
    }

    fn block(&mut self, head: &str, end: &str, body: impl FnOnce(&mut Self)) {
        self.line(&format!("{head} {{"));
        let start = self.body.len();
        self.indent += 4;
        body(self);
        self.indent -= 4;
        if self.body.len() == start {
            self.body.pop();
            self.body += &format!("}}{end}\n");
        } else {
            self.line(&format!("}}{end}"));
        }
    }

    fn serde(&mut self, option: &str) {
        self.line(&format!("#[serde({option})]"));
    }

    fn attributes<'a>(&mut self, all: impl Iterator<Item = &'a str>) {
        all.for_each(|attribute| self.line(&format!("#[document({attribute})]")));
    }

    fn guesses(&mut self, field: &Field) {
        field.guesses.iter().for_each(|guess| self.comment(&format!("Guess: {guess}")));
    }

    /// Escapes what could end the comment or mislead its reader, such as a change of direction.
    fn comment(&mut self, text: &str) {
        let escape = |it: char| match it {
            '"' | '\'' | '\\' => it.to_string(),
            _ => it.escape_debug().to_string(),
        };
        let text = String::from_iter(text.chars().map(escape));
        let mut line = "//".to_owned();
        for word in text.split_whitespace() {
            if line != "//" && self.indent + line.chars().count() + word.chars().count() >= WIDTH {
                self.line(&line);
                line = "//".into();
            }
            line = format!("{line} {word}");
        }
        self.line(&line);
    }

    fn line(&mut self, text: &str) {
        self.body += &format!("{:1$}{text}\n", "", self.indent);
    }
}

//! Structs that the derives must take, in the strictest surroundings.

#![deny(warnings, missing_docs, missing_debug_implementations, unused_qualifications)]

use atomdoc::prelude::*;

#[test]
fn in_a_function_with_private_types_and_raw_names() {
    #[derive(Serialize, Deserialize)]
    enum Kind {
        Plain,
    }

    #[derive(Serialize, Deserialize, Embedded)]
    struct Inner {
        r#ref: Kind,
    }

    #[derive(Serialize, Deserialize, Document)]
    #[document(collection = "locals")]
    #[serde(rename_all = "SCREAMING-KEBAB-CASE")]
    struct Local {
        #[serde(rename = "_id")]
        _id: (u8, String),
        #[document(unique)]
        r#type: Kind,
        inner_value: Inner,
        collection: String,
    }

    impl Local {
        fn update(&self) -> &str {
            &self.collection
        }
    }

    assert_eq!(Local::by_type(Kind::Plain).to_string(), r#"{ "TYPE": "Plain" }"#);
    assert_eq!(Local::INNER_VALUE.dot(Inner::REF).to_string(), "INNER-VALUE.ref");
    assert_eq!(Local::ID.eq((1, "a".to_owned())).to_string(), r#"{ "_id": [1, "a"] }"#);
    let update = <Local as Model>::update().set(Local::COLLECTION, "a");
    assert_eq!(update.to_string(), r#"{ "$set": { "COLLECTION": "a" } }"#);
    let _: fn(&Local) -> &str = Local::update;
}

/// Public structs, with no prelude and with the names that an expansion might assume taken.
#[no_implicit_prelude]
#[allow(dead_code)]
pub mod hostile {
    use ::atomdoc::bson::{self, Document};
    use ::std::{option::Option as Maybe, string::String};

    struct Result;
    struct Option;
    struct Vec;
    struct Some;
    struct Ok;
    struct Field;

    #[derive(Debug, ::serde::Serialize, ::serde::Deserialize, ::atomdoc::Embedded)]
    struct Secret {
        #[document(inc)]
        uses: i64,
    }

    /// A public document with private fields of private types.
    #[derive(Debug, ::serde::Serialize, ::serde::Deserialize, ::atomdoc::Document)]
    #[document(collection = "vaults")]
    pub struct Vault {
        /// Its id.
        #[serde(rename = "_id")]
        pub id: bson::oid::ObjectId,
        /// Its name.
        #[document(unique)]
        pub name: String,
        #[document(unique)]
        secret: Maybe<Secret>,
        extra: Document,
        #[document(version)]
        version: i32,
    }

    /// A public enum of documents.
    #[derive(Debug, ::serde::Serialize, ::serde::Deserialize, ::atomdoc::Document)]
    #[document(collection = "keys", new(derive(Debug, ::serde::Deserialize)))]
    #[serde(tag = "@type", rename_all = "kebab-case")]
    pub enum Key<T, const PARTS: usize> {
        /// One kind.
        HTTPBasic {
            /// Its id.
            #[serde(rename = "_id")]
            #[document(generate = bson::oid::ObjectId::new)]
            id: bson::oid::ObjectId,
            /// What it holds.
            #[document(unique)]
            r#ref: T,
        },
    }

    /// A public patch.
    #[derive(Debug, ::atomdoc::Patch)]
    #[patch(of = Vault)]
    pub struct VaultPatch {
        /// The vault's name.
        pub name: ::std::option::Option<String>,
    }

    /// A public projection.
    #[derive(Debug, ::atomdoc::Projection)]
    #[projection(of = Vault)]
    pub struct VaultName {
        /// The vault's name.
        pub name: String,
    }
}

#[derive(Serialize, Deserialize, Embedded)]
struct Comment {
    text: String,
    replies: Vec<Self>,
    thread: Option<Box<Thread>>,
}

#[derive(Serialize, Deserialize, Embedded)]
struct Thread {
    first: Comment,
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "trees")]
struct Tree {
    #[serde(rename = "_id")]
    id: String,
    thread: Thread,
    children: Vec<Tree>,
}

#[test]
fn recursive_types() {
    let replies = Tree::THREAD.dot(Thread::FIRST).dot(Comment::REPLIES);
    let update = Tree::update().set(replies, Vec::new()).set(Tree::CHILDREN, Vec::new());
    assert_eq!(update.to_string(), r#"{ "$set": { "thread.first.replies": [], "children": [] } }"#);
}

macro_rules! wide {
    ($($field:ident $constant:ident,)*) => {
        #[derive(Serialize, Deserialize, Document)]
        #[document(collection = "wide")]
        struct Wide {
            #[serde(rename = "_id")]
            id: i64,
            $($field: i32,)*
        }

        #[test]
        fn an_upsert_of_200_required_fields() {
            let update = Wide::update()$(.set(Wide::$constant, 1))*;
            assert_eq!(update.to_string().matches(": 1").count(), 200);
            let _compiles = |wide: Repository<Wide>| wide.upsert(Wide::by_id(1), update);
        }
    };
}

wide! {
    f0 F0, f1 F1, f2 F2, f3 F3, f4 F4, f5 F5, f6 F6, f7 F7,
    f8 F8, f9 F9, f10 F10, f11 F11, f12 F12, f13 F13, f14 F14, f15 F15,
    f16 F16, f17 F17, f18 F18, f19 F19, f20 F20, f21 F21, f22 F22, f23 F23,
    f24 F24, f25 F25, f26 F26, f27 F27, f28 F28, f29 F29, f30 F30, f31 F31,
    f32 F32, f33 F33, f34 F34, f35 F35, f36 F36, f37 F37, f38 F38, f39 F39,
    f40 F40, f41 F41, f42 F42, f43 F43, f44 F44, f45 F45, f46 F46, f47 F47,
    f48 F48, f49 F49, f50 F50, f51 F51, f52 F52, f53 F53, f54 F54, f55 F55,
    f56 F56, f57 F57, f58 F58, f59 F59, f60 F60, f61 F61, f62 F62, f63 F63,
    f64 F64, f65 F65, f66 F66, f67 F67, f68 F68, f69 F69, f70 F70, f71 F71,
    f72 F72, f73 F73, f74 F74, f75 F75, f76 F76, f77 F77, f78 F78, f79 F79,
    f80 F80, f81 F81, f82 F82, f83 F83, f84 F84, f85 F85, f86 F86, f87 F87,
    f88 F88, f89 F89, f90 F90, f91 F91, f92 F92, f93 F93, f94 F94, f95 F95,
    f96 F96, f97 F97, f98 F98, f99 F99, f100 F100, f101 F101, f102 F102, f103 F103,
    f104 F104, f105 F105, f106 F106, f107 F107, f108 F108, f109 F109, f110 F110, f111 F111,
    f112 F112, f113 F113, f114 F114, f115 F115, f116 F116, f117 F117, f118 F118, f119 F119,
    f120 F120, f121 F121, f122 F122, f123 F123, f124 F124, f125 F125, f126 F126, f127 F127,
    f128 F128, f129 F129, f130 F130, f131 F131, f132 F132, f133 F133, f134 F134, f135 F135,
    f136 F136, f137 F137, f138 F138, f139 F139, f140 F140, f141 F141, f142 F142, f143 F143,
    f144 F144, f145 F145, f146 F146, f147 F147, f148 F148, f149 F149, f150 F150, f151 F151,
    f152 F152, f153 F153, f154 F154, f155 F155, f156 F156, f157 F157, f158 F158, f159 F159,
    f160 F160, f161 F161, f162 F162, f163 F163, f164 F164, f165 F165, f166 F166, f167 F167,
    f168 F168, f169 F169, f170 F170, f171 F171, f172 F172, f173 F173, f174 F174, f175 F175,
    f176 F176, f177 F177, f178 F178, f179 F179, f180 F180, f181 F181, f182 F182, f183 F183,
    f184 F184, f185 F185, f186 F186, f187 F187, f188 F188, f189 F189, f190 F190, f191 F191,
    f192 F192, f193 F193, f194 F194, f195 F195, f196 F196, f197 F197, f198 F198, f199 F199,
}

#[test]
fn an_alias_of_option_is_an_option() {
    type Maybe = Option<String>;

    #[derive(Serialize, Deserialize, Document)]
    #[document(collection = "people")]
    struct Person {
        #[serde(rename = "_id")]
        id: i32,
        #[serde(skip_serializing_if = "Option::is_none")]
        nickname: Maybe,
        phone: Maybe,
    }

    let update = Person::update().unset(Person::NICKNAME);
    assert_eq!(update.to_string(), r#"{ "$unset": { "nickname": "" } }"#);
    let _compiles = |people: Repository<Person>| people.upsert(Person::by_id(1), update);
}

#[test]
fn a_variant_is_named_as_serde_names_it() {
    type Key = hostile::Key<String, 2>;
    assert_eq!(Filter::is(Key::HTTP_BASIC).to_string(), r#"{ "@type": "h-t-t-p-basic" }"#);
    assert_eq!(Key::TYPE.to_string(), "@type");
}

#[test]
fn generic_types_that_hold_themselves_and_associated_types() {
    trait Kind {
        type Info;
    }

    impl Kind for i32 {
        type Info = Comment;
    }

    #[derive(Serialize, Deserialize, Embedded)]
    enum Expression<T> {
        Value(T),
        Sum(Vec<Self>),
        Not { of: Box<Expression<T>> },
    }

    #[derive(Serialize, Deserialize, Document)]
    #[document(collection = "rules")]
    struct Rule<K>
    where
        K: Kind,
    {
        when: Expression<K>,
        info: K::Info,
    }

    let update = Rule::<i32>::update()
        .set(Rule::<i32>::INFO.dot(Comment::TEXT), "a")
        .set(Rule::<i32>::WHEN, Expression::Sum(Vec::new()));
    assert_eq!(update.to_string(), r#"{ "$set": { "info.text": "a", "when": { "Sum": [] } } }"#);
    let not_one = Rule::<i32>::WHEN.dot(Expression::OF).eq(Box::new(Expression::Value(1)));
    assert!(not_one.to_string().contains(r#""when.Not.of.Value": { "$exists": true, "$eq": 1 }"#));
}

#[test]
fn a_variant_in_capitals_hides_no_constant() {
    #[derive(Serialize, Deserialize, Embedded)]
    #[serde(tag = "v", content = "c")]
    enum Settings {
        V1(i32),
        V2 { v1: i32 },
    }

    assert_eq!(Settings::V1_VARIANT.eq(1).to_string(), r#"{ "v": "V1", "c": 1 }"#);
    assert_eq!(Settings::V2_V1.eq(2).to_string(), r#"{ "v": "V2", "c.v1": 2 }"#);
    assert_eq!(Filter::is(Settings::V2_VARIANT).to_string(), r#"{ "v": "V2" }"#);
}

#[derive(Serialize, Deserialize, Embedded)]
pub enum Quality {
    #[serde(rename = "720p")]
    _720p,
    #[serde(rename = "1080p")]
    _1080p,
}

/// `Self` in `generate`, a field named like a parameter of the derive's, and an unsized type.
#[derive(Serialize, Deserialize, Document)]
#[document(collection = "clips")]
pub struct Clip {
    #[document(generate = Self::new_token)]
    pub token: String,
    pub stamps: u32,
    #[document(version)]
    pub version: i64,
    pub quality: Quality,
    pub file: Box<std::path::Path>,
}

impl Clip {
    fn new_token() -> String {
        "token".into()
    }
}

#[test]
fn a_variant_may_start_with_a_number() {
    assert_eq!(Clip::QUALITY.is(Quality::_720P).to_string(), r#"{ "quality": "720p" }"#);
}

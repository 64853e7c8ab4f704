use std::{fs, io::Write};

use atomdoc::{
    Result,
    bson::{self, Binary, Bson, doc, rawdoc},
    prelude::*,
    testing::Fixture,
};
use flate2::{Compression, write::GzEncoder};

use crate::support::fails;

const CANONICAL: &str = r#"{"_id":{"$oid":"65a1b2c3d4e5f60718293a4b"},"name":"Zoë","n":{"$numberInt":"5"},"big":{"$numberLong":"5000000000"},"x":{"$numberDouble":"5.0"},"at":{"$date":{"$numberLong":"1700000000123"}}}
{"_id":{"$numberInt":"2"},"tags":[null,true,{"$numberDouble":"0.30000000000000004"}],"price":{"$numberDecimal":"9.90"},"owner":{"$ref":"users","$id":{"$numberInt":"1"}}}
"#;
const RELAXED: &str = r#"{"_id":{"$oid":"65a1b2c3d4e5f60718293a4b"},"name":"Zoë","n":5,"big":5000000000,"x":5.0,"at":{"$date":"2023-11-14T22:13:20.123Z"}}
{"_id":2,"tags":[null,true,0.30000000000000004],"price":{"$numberDecimal":"9.90"},"owner":{"$ref":"users","$id":1}}
"#;

fn expected() -> [bson::Document; 2] {
    let id = ObjectId::parse_str("65a1b2c3d4e5f60718293a4b").unwrap();
    let (at, price) =
        (DateTime::from_millis(1_700_000_000_123), Bson::Decimal128("9.90".parse().unwrap()));
    [
        doc! { "_id": id, "name": "Zoë", "n": 5, "big": 5_000_000_000_i64, "x": 5.0, "at": at },
        doc! { "_id": 2, "tags": [null, true, 0.1 + 0.2], "price": price, "owner": { "$ref": "users", "$id": 1 } },
    ]
}

fn dump(documents: &[bson::Document]) -> Vec<u8> {
    documents.iter().flat_map(|it| it.to_vec().unwrap()).collect()
}

fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn every_form_of_an_export_gives_the_same_documents() -> Result<()> {
    for lines in [CANONICAL, RELAXED] {
        let array = format!("[{}]", lines.trim().replace('\n', ",\n"));
        let pretty = |text: &str| text.replace(",\"", ",\n\t\"").replace('{', "{\n");
        let blank_lines = format!("\n{}", lines.replace('\n', "\n  \n"));
        for text in [lines.trim().into(), pretty(lines), pretty(&array), array, blank_lines] {
            let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
            let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
            for content in [text.clone().into_bytes(), windows.into_bytes(), utf16] {
                assert_eq!(dump(Fixture::parse(content)?.documents()), dump(&expected()), "{text}");
            }
        }
    }
    for empty in ["", "\n", "[]\n"] {
        assert!(Fixture::parse(empty)?.documents().is_empty());
    }
    Ok(())
}

#[test]
fn a_date_may_have_an_offset_or_be_a_number() -> Result<()> {
    for date in [
        r#""2023-11-14T23:13:20+01:00""#,
        r#""2023-11-14T18:13:20.000-0400""#,
        "1700000000000",
        "1.7e12",
    ] {
        let fixture = Fixture::parse(format!(r#"{{"at": {{"$date": {date}}}}}"#))?;
        assert_eq!(fixture.documents(), [doc! { "at": DateTime::from_millis(1_700_000_000_000) }]);
    }
    Ok(())
}

#[test]
fn version_1_gives_the_values_of_version_2() -> Result<()> {
    let binary = |subtype: u8| Bson::Binary(Binary { subtype: subtype.into(), bytes: vec![1, 2] });
    let regex = |options: &str| {
        let (pattern, options) = ("^a/b".try_into().unwrap(), options.try_into().unwrap());
        Bson::RegularExpression(bson::Regex { pattern, options })
    };
    let date = |millis| Bson::DateTime(DateTime::from_millis(millis));
    let scope = doc! { "z": 1_i64, "a": binary(0) };
    for (json, value) in [
        (r#"{"$binary": "AQI=", "$type": "03"}"#, binary(3)),
        (r#"{"$type": "80", "$binary": "AQI="}"#, binary(0x80)),
        (r#"{"$binary": "AQI=", "$type": "0"}"#, binary(0)),
        (r#"{"$binary": "AQI=", "$type": 128}"#, binary(0x80)),
        (r#"{"$regex": "^a\/b", "$options": "im"}"#, regex("im")),
        (r#"{"$options": "mi", "$regex": "^a/b"}"#, regex("im")),
        (r#"{"$regex": "^a/b", "$options": ""}"#, regex("")),
        (r#"{"$regex": "^a/b"}"#, doc! { "$regex": "^a/b" }.into()),
        (r#"{"$date": -1000}"#, date(-1000)),
        (r#"{"$date": {"$numberLong": "-1000"}}"#, date(-1000)),
        (r#"{"$date": "1970-01-01T01:01+0100"}"#, date(60_000)),
        (r#"{"$date": "9999-12-31T23:59:59.999+0000"}"#, date(253_402_300_799_999)),
        (r#"{"$numberLong": 7}"#, Bson::Int64(7)),
        (
            r#"{"$timestamp": {"t": 4000000000, "i": 2}}"#,
            bson::Timestamp { time: 4_000_000_000, increment: 2 }.into(),
        ),
        (r#"{"$undefined": true}"#, Bson::Undefined),
        (
            r#"{"$code": "f", "$scope": {"z": {"$numberLong": "1"}, "a": {"$binary": "AQI=", "$type": "00"}}}"#,
            bson::JavaScriptCodeWithScope { code: "f".into(), scope }.into(),
        ),
        ("[NaN,+Infinity, -Infinity]", vec![f64::NAN, f64::INFINITY, f64::NEG_INFINITY].into()),
        (r#"["é\" NaN \\", Infinity]"#, bson::bson!(["é\" NaN \\", f64::INFINITY])),
        // Stored queries that only resemble a value.
        (r#"{"$type": "string"}"#, doc! { "$type": "string" }.into()),
        (r#"{"$regex": "a", "$ne": "b"}"#, doc! { "$regex": "a", "$ne": "b" }.into()),
    ] {
        let fixture = Fixture::parse(format!(r#"{{"v": {json}}}"#))?;
        assert_eq!(dump(fixture.documents()), dump(&[doc! { "v": value }]), "{json}");
    }
    Ok(())
}

#[test]
fn a_dump_gives_its_documents_and_gzip_is_unpacked() -> Result<()> {
    for content in [dump(&expected()), gzip(&dump(&expected())), gzip(RELAXED.as_bytes())] {
        assert_eq!(dump(Fixture::parse(content)?.documents()), dump(&expected()));
    }
    // These lengths start as JSON, UTF-16 and gzip do.
    for length in [usize::from(b'{'), 0xfeff, 0x08_8b1f] {
        let documents = [doc! { "a": "x".repeat(length - 13) }, doc! {}];
        assert_eq!(dump(&documents)[..2], length.to_le_bytes()[..2]);
        assert_eq!(Fixture::parse(dump(&documents))?.documents(), documents);
    }
    let stored_query = [doc! { "a": { "$regex": "x" }, "b": { "$numberInt": "1" } }];
    assert_eq!(Fixture::parse(dump(&stored_query))?.documents(), stored_query);
    assert!(Fixture::parse(gzip(b""))?.documents().is_empty());
    Ok(())
}

#[test]
fn a_mistake_in_a_dump_is_named_with_its_document() {
    let (whole, packed) = (dump(&expected()), gzip(&dump(&expected())));
    let deep = (0..180).fold(doc! {}, |inner, _| doc! { "a": inner });
    for (content, message) in [
        (&whole[..20], "document 1: the BSON is cut off"),
        (&whole[..whole.len() - 1], "document 2: the BSON is cut off"),
        (&[&whole[..], b"\n"].concat(), "document 3: the BSON is cut off"),
        (b"\x08\0\0\0\x55a\0\0", "document 1: malformed BSON"),
        (&dump(&[doc! {}, deep]), "document 2: BSON is nested more than 180 deep"),
        (
            rawdoc! { "a": [{ "b": 1, "b": 2 }] }.as_bytes(),
            "document 1: the field `b` appears twice",
        ),
        (&packed[..packed.len() - 1], "gzip: it is cut off"),
    ] {
        let error = fails(Fixture::parse(content), ErrorKind::InvalidInput).to_string();
        assert!(error.starts_with(message), "{error}, not {message}");
    }
}

#[test]
fn another_format_is_named_with_the_command_to_use() {
    let bucket = doc! { "control": { "version": 2, "min": {}, "max": {} }, "data": {} };
    for (content, format, command) in [
        (&br#"{ "at" : ISODate("2020-01-01T00:00:00Z") }"#[..], "MongoDB shell", "`mongoexport --"),
        (
            b"[\n  { _id: ObjectId('65a1b2c3d4e5f60718293a4b') }\n]",
            "MongoDB shell",
            "`mongoexport --",
        ),
        (b"{ name: 'Ada' }", "shell syntax", "`mongoexport --"),
        (&dump(&[bucket]), "time series", "`mongoexport --"),
        (&gzip(b"\x6d\xe2\x99\x81\x05\0\0\0\0"), "--archive", "`mongodump` without"),
    ] {
        let error = fails(Fixture::parse(content), ErrorKind::InvalidInput).to_string();
        assert!(error.contains(format) && error.contains(command), "{error}");
    }
}

#[test]
fn the_metadata_of_a_dump_is_not_its_documents() -> Result<()> {
    let folder = format!("{}/dump-{}", env!("CARGO_TARGET_TMPDIR"), ObjectId::new());
    let [documents, metadata] = ["bson", "metadata.json"].map(|it| format!("{folder}/users.{it}"));
    fs::create_dir(&folder).unwrap();
    fs::write(&documents, dump(&expected())).unwrap();
    fs::write(&metadata, r#"{"indexes": [], "collectionName": "users"}"#).unwrap();
    let (fixture, mistaken) = (Fixture::read(&documents), Fixture::read(&metadata));
    fs::remove_dir_all(&folder).unwrap();
    assert_eq!(fixture?.documents(), expected());
    assert!(fails(mistaken, ErrorKind::InvalidInput).to_string().contains("the `.bson` file"));
    Ok(())
}

#[test]
fn a_mistake_is_named_with_its_line() {
    let deep = |levels| format!("{{}}\n{}1{}", "{\"a\":".repeat(levels), "}".repeat(levels));
    assert!(Fixture::parse(deep(127)).is_ok());
    for (content, message) in [
        (&b"{}\n\n{\"a\": }"[..], "line 3: expected value"),
        (b"{}\r\n{\"a\": 1", "line 2: EOF while parsing"),
        (b"[\n{},\n5\n]", "line 3: expected a document"),
        (b"[\n{},\n[{}]\n]", "line 3: expected a document"),
        (b"{}\n{\"$oid\": \"65a1b2c3d4e5f60718293a4b\"}", "line 2: expected a document"),
        (b"{}\n{\n\"_id\": ObjectId(\"1\")}", "line 3: expected value, near `\"_id\": ObjectId("),
        (
            b"[{},{\n\"a\": 1,\n\"b\": {\"$oid\": \"zz\"},\n\"c\": 1}]",
            "line 3: this is no valid `$oid`",
        ),
        (b"{\"a\": {\"$date\": \"14/11/2023\"}}", "line 1: this is no valid `$date`"),
        (b"{\"a\": {\"$numberInt\": \"5000000000\"}}", "line 1: this is no valid `$numberInt`"),
        (b"{\"a\": {\"$numberInt\": \"5\", \"b\": 1}}", "line 1: this is no valid `$numberInt`"),
        (b"{\"a\": {\"$type\": \"zz\", \"$binary\": \"\"}}", "line 1: this is no valid `$binary`"),
        (b"{\"a\": {\"$date\": \"2023-11-14T22:13:20\"}}", "line 1: this is no valid `$date`"),
        (b"{\"a\": 1,\n\"a\": 2}", "line 2: the field `a` appears twice"),
        (b"{\"\\u0000\": 1}", "line 1: a field name holds NUL"),
        (b"{}\n{\"name\": \"Zo\xeb\"}", "line 2: the text is not UTF-8"),
        (deep(128).as_bytes(), "line 2: nested more than 127 deep"),
        (deep(100_000).as_bytes(), "line 2: nested more than 127 deep"),
    ] {
        let error = fails(Fixture::parse(content), ErrorKind::InvalidInput).to_string();
        assert!(error.starts_with(message), "{error}, not {message}");
    }
}

#[test]
fn an_error_names_the_file() {
    let error = fails(Fixture::read("Cargo.toml"), ErrorKind::InvalidInput).to_string();
    assert!(error.starts_with("Cargo.toml, line 1: "), "{error}");
    let error = fails(Fixture::read("missing.json"), ErrorKind::InvalidInput).to_string();
    assert!(error.starts_with("cannot read `missing.json`: "), "{error}");
}

#[atomdoc::test]
async fn a_loaded_export_is_stored_as_it_was(db: Database) -> Result<()> {
    Fixture::parse("")?.load(&db, "things").await?;
    Fixture::parse(RELAXED)?.load(&db, "things").await?;
    assert_eq!(db.raw("things").find(doc! {}).await?, expected());
    Ok(())
}

#[atomdoc::test]
async fn a_refused_document_loads_nothing(db: Database) -> Result<()> {
    #[derive(Debug, Serialize, Deserialize, Document)]
    #[document(collection = "items", invariant(in_stock = Item::STOCK.gte(0)))]
    struct Item {
        #[serde(rename = "_id")]
        id: ObjectId,
        #[document(unique)]
        sku: String,
        stock: i32,
    }
    let items = db.repository::<Item>().await?;
    let good = "{\"sku\": \"a\", \"stock\": 1}\n\n{\"sku\": \"b\", \"stock\": 1}\n";
    for (bad, kind) in [
        (r#"{"sku": "a", "stock": 1}"#, ErrorKind::DuplicateKey),
        (r#"{"sku": "c", "stock": -1}"#, ErrorKind::Invariant),
    ] {
        let fixture = Fixture::parse(format!("{good}{bad}\n{{\"sku\": \"z\", \"stock\": 1}}"))?;
        let error = fails(fixture.load(&db, "items").await, kind);
        assert!(error.to_string().starts_with("line 4: "), "{error}");
        assert_eq!(items.count(Filter::all()).await?, 0);
    }
    Fixture::parse(good)?.load(&db, "items").await?;
    assert_eq!(items.find(Filter::all()).await?.len(), 2);
    Ok(())
}

#[atomdoc::test]
async fn a_load_too_large_for_a_transaction_is_undone(db: Database) -> Result<()> {
    let things = db.raw("things");
    things.insert_one(doc! { "_id": 1100 }).await?;
    let documents = Vec::from_iter((0..1200).map(|id| doc! { "_id": id, "a": "x".repeat(4000) }));
    let fixture = Fixture::parse(dump(&documents))?;
    let error = fails(fixture.load(&db, "things").await, ErrorKind::DuplicateKey);
    assert!(error.to_string().starts_with("document 1101: "), "{error}");
    assert_eq!(things.find(doc! {}).await?, [doc! { "_id": 1100 }]);
    fixture.load(&db, "others").await?;
    assert_eq!(db.raw("others").count(doc! {}).await?, 1200);
    Ok(())
}

#[atomdoc::test]
async fn a_capped_collection_and_a_time_series_are_loaded(db: Database) -> Result<()> {
    #[derive(Debug, Serialize, Deserialize, Document)]
    #[document(collection = "events", capped(bytes = 4096))]
    struct Event {
        #[serde(rename = "_id")]
        id: i32,
    }
    #[derive(Debug, Serialize, Deserialize, Document)]
    #[document(collection = "samples", time_series(time = at))]
    struct Sample {
        at: DateTime,
    }
    db.repository::<Event>().await?;
    db.repository::<Sample>().await?;
    let good = Fixture::parse(r#"{"_id": 1, "at": {"$date": 0}} {"_id": 2, "at": {"$date": 1}}"#)?;
    for (collection, bad, kind) in [
        ("events", "{\"_id\": 3}\n{\"_id\": 1}", ErrorKind::DuplicateKey),
        ("samples", "{\"_id\": 1, \"at\": {\"$date\": 0}}\n{}", ErrorKind::InvalidInput),
    ] {
        good.load(&db, collection).await?;
        let error = fails(Fixture::parse(bad)?.load(&db, collection).await, kind);
        assert!(error.to_string().starts_with("line 2: "), "{error}");
        assert_eq!(db.raw(collection).count(doc! {}).await?, 2);
    }
    Ok(())
}

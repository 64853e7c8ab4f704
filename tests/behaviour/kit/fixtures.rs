use atomdoc::{
    Result,
    bson::{self, Bson, doc},
    prelude::*,
    testing::Fixture,
};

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

#[test]
fn every_form_of_an_export_gives_the_same_documents() -> Result<()> {
    let bytes = |documents: &[bson::Document]| -> Vec<_> {
        documents.iter().map(|it| it.to_vec().unwrap()).collect()
    };
    for lines in [CANONICAL, RELAXED] {
        let array = format!("[{}]", lines.trim().replace('\n', ",\n"));
        let pretty = |text: &str| text.replace(",\"", ",\n\t\"").replace('{', "{\n");
        let blank_lines = format!("\n{}", lines.replace('\n', "\n  \n"));
        for text in [lines.trim().into(), pretty(lines), pretty(&array), array, blank_lines] {
            let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
            let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
            for content in [text.clone().into_bytes(), windows.into_bytes(), utf16] {
                assert_eq!(
                    bytes(Fixture::parse(content)?.documents()),
                    bytes(&expected()),
                    "{text}"
                );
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
    for date in
        [r#""2023-11-14T23:13:20+01:00""#, r#""2023-11-14T18:13:20.000-0400""#, "1700000000000"]
    {
        let fixture = Fixture::parse(format!(r#"{{"at": {{"$date": {date}}}}}"#))?;
        assert_eq!(fixture.documents(), [doc! { "at": DateTime::from_millis(1_700_000_000_000) }]);
    }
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

//! Fills in a server's answers. `cases/README.md` describes how to use it.

use std::{fs, path::Path};

use bson::{Bson, DateTime, doc};
use serde_json::{Value, json};

use crate::{
    case::{self, Case},
    replay::Stage,
    server::Failure,
    step,
};

/// Rewrites each case of the file with the answers that the stage gives.
pub async fn file(stage: &Stage, path: &Path) -> Result<(), Failure> {
    let mut recorded = String::new();
    for line in fs::read_to_string(path)?.lines().filter(|line| !line.trim().is_empty()) {
        recorded += &format!("{}\n", record(stage, serde_json::from_str(line)?).await?);
    }
    Ok(fs::write(path, recorded)?)
}

async fn record(stage: &Stage, mut json: Value) -> Result<Value, Failure> {
    make_canonical(&mut json);
    let given = json.to_string();
    let case = Case::from_json(json.clone()).ok_or_else(|| format!("not a case: {given}"))?;
    stage.set_up(&case).await?;
    let mut writes = false;
    for (at, asked) in case.steps.iter().enumerate() {
        let operation = step::operation(&asked.op, &asked.args);
        let answer = stage.answer(&asked.op, &asked.args).await;
        let mut expect = answer.unwrap_or_else(|error| step::failure(&error));
        if expect.contains_key("docs") {
            let said = asked.expect.get_bool("ordered");
            expect.insert("ordered", said.unwrap_or_else(|_| step::is_ordered(&operation)));
        }
        expect.iter_mut().for_each(|(_, value)| mask(value, &given));
        json["steps"][at] = case::encode_step(&asked.op, asked.args.clone(), expect);
        writes |= operation.is_write();
    }
    if writes {
        let mut after = stage.contents().await?.into();
        mask(&mut after, &given);
        json["after"] = case::encode(after);
    }
    stage.clear(&case).await?;
    Ok(json)
}

/// Gives plain numbers their types: `1` is an int and `1.0` a double.
fn make_canonical(json: &mut Value) {
    match json {
        Value::Number(number) => {
            let wrapper = match number.as_i64().map(i32::try_from) {
                Some(Ok(_)) => "$numberInt",
                Some(Err(_)) => "$numberLong",
                None => "$numberDouble",
            };
            *json = json!({ wrapper: number.to_string() });
        }
        Value::Array(items) => items.iter_mut().for_each(make_canonical),
        Value::Object(fields) if !case::is_wrapper(fields) => {
            fields.values_mut().for_each(make_canonical);
        }
        _ => {}
    }
}

/// Replaces generated ids and readings of the clock with placeholders.
fn mask(value: &mut Bson, given: &str) {
    let is_now = |seconds: i64| (DateTime::now().timestamp_millis() / 1000 - seconds).abs() < 60;
    let kind = match value {
        Bson::Array(items) => return items.iter_mut().for_each(|item| mask(item, given)),
        Bson::Document(fields) => return fields.iter_mut().for_each(|(_, item)| mask(item, given)),
        Bson::ObjectId(id) if !given.contains(&id.to_hex()) => "objectId",
        Bson::DateTime(date) if is_now(date.timestamp_millis() / 1000) => "date",
        Bson::Timestamp(stamp) if is_now(stamp.time.into()) => "timestamp",
        _ => return,
    };
    *value = doc! { "$$type": kind }.into();
}

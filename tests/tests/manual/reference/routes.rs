//! The page of the engine's routes, from its OpenAPI document.

use std::collections::BTreeMap;
use std::fs;

use holdtime_tests::engine_rig::Service;
use serde_json::Value;

use super::{code_list, one_line, sentences, table};
use crate::commands::command;

/// `serve` starts while a pod is down, so this needs no database.
pub async fn served_document() -> Value {
    let scratch = tempfile::tempdir().unwrap();
    let url = format!("mysql://app@localhost/shop?socket={}/none", scratch.path().display());
    let pods = scratch.path().join("pods.toml");
    fs::write(&pods, format!("[pods.down]\nshops = 'rest'\ndatabase_url = '{url}'")).unwrap();
    let mut serve = command(&["holdtime-engine", "serve", "--listen", "127.0.0.1:0", "--pods"]);
    let service = Service::from(serve.arg(pods)).await;
    service.client.get("/openapi.json").await.body
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// By name.
fn fields(value: &Value) -> BTreeMap<&str, &Value> {
    value.as_object().into_iter().flatten().map(|(name, value)| (&**name, value)).collect()
}

fn type_of(schema: &Value) -> String {
    if let Some((_, name)) = text(&schema["$ref"]).rsplit_once('/') {
        return format!("[{name}](#{})", name.to_lowercase());
    }
    match text(items(&schema["type"]).next().unwrap_or(&schema["type"])) {
        "array" => format!("list of {}", type_of(&schema["items"])),
        name => name.into(),
    }
}

fn marked(name: &str, is_required: bool) -> String {
    format!("`{name}{}`", if is_required { "" } else { "?" })
}

fn json_body(message: &Value) -> String {
    type_of(&message["content"]["application/json"]["schema"])
}

fn route(method: &str, path: &str, operation: &Value) -> [String; 4] {
    let query = items(&operation["parameters"]).filter(|it| it["in"] == "query");
    let query: Vec<_> = query.map(|it| marked(text(&it["name"]), it["required"] == true)).collect();
    [
        format!("`{} {path}`", method.to_uppercase()),
        query.join(", ") + &json_body(&operation["requestBody"]),
        json_body(&operation["responses"]["200"]),
        sentences([text(&operation["summary"]), text(&operation["description"])]),
    ]
}

fn object(name: &str, schema: &Value) -> String {
    let values = code_list(items(&schema["enum"]).map(text));
    let values = if values.is_empty() { values } else { format!("One of {values}") };
    let about = sentences([text(&schema["description"]), &values]);
    let about = if about.is_empty() { about } else { format!("\n{about}\n") };
    let row = |(name, field): (&str, &Value)| {
        let is_required = items(&schema["required"]).any(|it| it == name);
        [marked(name, is_required), type_of(field), text(&field["description"]).into()]
    };
    let rows: Vec<_> = fields(&schema["properties"]).into_iter().map(row).collect();
    let table = if rows.is_empty() { "".into() } else { table(["field", "type", "meaning"], rows) };
    format!("\n### {name}\n{about}{table}")
}

pub fn page(document: &Value) -> String {
    let (mut routes, mut parameters, mut errors) = (Vec::new(), BTreeMap::new(), BTreeMap::new());
    for (path, methods) in fields(&document["paths"]) {
        for (method, operation) in fields(methods) {
            routes.push(route(method, path, operation));
            let described = items(&operation["parameters"]);
            let described = described.map(|it| (text(&it["name"]), text(&it["description"])));
            parameters.extend(described.filter(|(_, meaning)| !meaning.is_empty()));
            let responses = fields(&operation["responses"]).into_iter();
            errors.extend(responses.filter(|(status, _)| status.ends_with("XX")));
        }
    }
    let routes = table(["route", "takes", "gives", "what it does"], routes);
    let parameters = parameters.into_iter().map(|(name, it)| [code_list([name]), it.into()]);
    let parameters = table(["parameter", "meaning"], parameters);
    let errors = errors.into_iter().map(|(it, of)| [it.into(), text(&of["description"]).into()]);
    let errors = table(["status", "meaning"], errors);
    let objects = fields(&document["components"]["schemas"]).into_iter();
    let objects: String = objects.map(|(name, schema)| object(name, schema)).collect();
    format!(
        "# The engine's routes\n\n{}\n\n`holdtime-engine serve` has the whole OpenAPI document on \
         `/openapi.json`. Only the `/v1` routes need the token. `?` marks what may be left out, and \
         an unknown field in a body is an error.\n{routes}{parameters}\n## Errors\n\nAn error is a \
         [Problem](#problem), sent as `application/problem+json`.\n{errors}\n## Objects\n{objects}",
        one_line(text(&document["info"]["description"])),
    )
}

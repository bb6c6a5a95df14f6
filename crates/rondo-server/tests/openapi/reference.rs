//! Generates the manual's reference of routes from the OpenAPI document.

use std::collections::BTreeSet;

use anyhow::Result;
use rondo_testkit::manual::{GENERATED, assert_current, table_cell};
use serde_json::Value;

use crate::{document, fields, operations, successes};

const INTRODUCTION: &str = "\
This page lists every route, the scope that its key needs, and the types that it takes and gives. A running server has the same
as an OpenAPI document at `/openapi.json`. [The HTTP API](api-conventions.md) explains keys, lists and errors, with examples.";

/// The headings, each with the starts of its routes' paths.
const OWN_SECTIONS: [(&str, &[&str]); 6] = [
    ("Loops", &["/v1/loops", "/v1/templates", "/v1/rehearsals", "/v1/repositor"]),
    ("Runs", &["/v1/runs"]),
    ("Events and notices", &["/v1/events", "/v1/notices", "/v1/sources", "/v1/connections"]),
    ("Equipment", &["/v1/environments", "/v1/connectors", "/v1/skills", "/v1/roles", "/v1/secret_shares"]),
    ("Contexts and findings", &["/v1/contexts", "/v1/findings"]),
    (
        "Administration",
        &["/v1/users", "/v1/keys", "/v1/projects", "/v1/orgs", "/v1/audit", "/v1/workers", "/v1/sign_in", "/metrics"],
    ),
];
/// The vendors, each with its guide and the starts of its routes' paths. Their own documentation has the types.
const VENDORS: [(&str, &str, &[&str]); 4] = [
    ("agent.ceo", "from-agent-ceo", &["/api/v1/"]),
    ("PostHog", "from-posthog", &["/api/projects/"]),
    ("Runloop", "from-runloop", &["/v1/agents", "/v1/objects", "/v1/secrets"]),
    ("Tessl", "from-tessl", &["/experimental/"]),
];

struct Reference<'a> {
    document: &'a Value,
    /// The routes that no section has listed yet.
    unlisted: Vec<(String, &'a Value)>,
    /// The named types that the page has linked to.
    linked: BTreeSet<String>,
}

impl<'a> Reference<'a> {
    fn page(document: &'a Value) -> String {
        let mut reference = Self { document, unlisted: operations(document), linked: BTreeSet::new() };
        let mut page = format!("{GENERATED}\n\n# Routes\n\n{INTRODUCTION}\n");
        for (heading, paths) in OWN_SECTIONS {
            page += &format!("\n## {heading}\n\n| Route | Purpose | Scope | Takes | Gives |\n|---|---|---|---|---|\n");
            for (line, operation) in reference.take(paths) {
                let (takes, gives) = (reference.input(operation), reference.output(operation));
                page += &format!("{} {takes} | {gives} |\n", first_cells(&line, operation));
            }
        }
        for (vendor, guide, paths) in VENDORS {
            page +=
                &format!("\n## {vendor}\n\n[Coming from {vendor}](../guides/{guide}.md) says where Rondo differs.\n");
            page += "\n| Route | Purpose | Scope |\n|---|---|---|\n";
            page.extend(reference.take(paths).iter().map(|(line, operation)| first_cells(line, operation) + "\n"));
        }
        assert_eq!(reference.unlisted.first().map(|(line, _)| line), None, "no section has this route");
        page + "\n## Types\n" + &reference.types()
    }

    fn take(&mut self, paths: &[&str]) -> Vec<(String, &'a Value)> {
        let is_below = |line: &str| paths.iter().any(|path| line.contains(&format!(" {path}")));
        self.unlisted.extract_if(.., |(line, _)| is_below(line)).collect()
    }

    fn input(&mut self, operation: &Value) -> String {
        let parameters = operation["parameters"].as_array().into_iter().flatten();
        let parameters = parameters.filter(|parameter| parameter["in"] != "path").map(|parameter| {
            let name = parameter["name"].as_str().unwrap_or_default();
            if parameter["in"] == "query" { format!("`?{name}`") } else { format!("`{name}:`") }
        });
        self.body(&operation["requestBody"]).into_iter().chain(parameters).collect::<Vec<_>>().join(", ")
    }

    fn output(&mut self, operation: &Value) -> String {
        successes(operation).find_map(|answer| self.body(answer)).unwrap_or_default()
    }

    fn body(&mut self, message: &Value) -> Option<String> {
        let (media_type, content) = fields(&message["content"]).next()?;
        Some(if media_type == "application/json" { self.shape(&content["schema"]) } else { format!("`{media_type}`") })
    }

    /// Describes a type in a few words, with a link if it has a section of its own.
    fn shape(&mut self, schema: &Value) -> String {
        if let Some(name) = schema["$ref"].as_str().and_then(|reference| reference.rsplit('/').next()) {
            let named = &self.document["components"]["schemas"][name];
            if named["format"] == "uuid" {
                return "id".into();
            }
            self.linked.insert(name.to_owned());
            return format!("[{name}](#type-{})", name.to_lowercase());
        }
        if let Some(forms) = schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
            return forms.iter().map(|form| self.shape(form)).collect::<Vec<_>>().join(" or ");
        }
        if let Some(items) = schema.get("items") {
            return format!("list of {}", self.shape(items));
        }
        // A saved entry has the keys of its kind, which the manual gives elsewhere, besides a few that all kinds share.
        let is_entry = schema["additionalProperties"] == true && schema["properties"].get("name").is_some();
        let known = fields(&schema["properties"]).filter(|_| !is_entry);
        let inner: Vec<String> = known.map(|(name, field)| format!("`{name}`: {}", self.shape(field))).collect();
        match &schema["type"] {
            _ if !inner.is_empty() => format!("{{{}}}", inner.join(", ")),
            Value::String(kind) => kind.clone(),
            Value::Array(kinds) => kinds.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" or "),
            _ => "any".into(),
        }
    }

    /// Describes the linked types, and those that they link to in turn.
    fn types(&mut self) -> String {
        self.linked.insert("ApiError".into());
        loop {
            let names = self.linked.clone();
            let sections: String = names.iter().map(|name| self.type_section(name)).collect();
            if self.linked == names {
                return sections;
            }
        }
    }

    fn type_section(&mut self, name: &str) -> String {
        let schema = &self.document["components"]["schemas"][name];
        let mut section = format!("\n### Type {name}\n");
        section.extend(schema["description"].as_str().map(|description| format!("\n{description}\n")));
        if let Some(words) = schema["enum"].as_array() {
            let words: Vec<&str> = words.iter().filter_map(Value::as_str).collect();
            section += &format!("\nIt is one of `{}`.\n", words.join("`, `"));
        }
        if schema["properties"].is_object() {
            section += "\n| Field | Type | Meaning |\n|---|---|---|\n";
        }
        for (name, field) in fields(&schema["properties"]) {
            let meaning = table_cell(field["description"].as_str().unwrap_or_default());
            section += &format!("| `{name}` | {} | {meaning} |\n", self.shape(field));
        }
        section
    }
}

fn first_cells(line: &str, operation: &Value) -> String {
    let (method, path) = line.split_once(' ').unwrap_or_default();
    let purpose = table_cell(operation["summary"].as_str().unwrap_or_default());
    let scope = operation["security"][0]["key"][0].as_str().map_or("None".into(), |scope| format!("`{scope}`"));
    format!("| `{} {path}` | {purpose} | {scope} |", method.to_uppercase())
}

#[tokio::test]
async fn the_generated_reference_of_routes_is_current() -> Result<()> {
    assert_current("docs/reference/routes.md", &Reference::page(&document().await?));
    Ok(())
}

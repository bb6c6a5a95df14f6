//! Writes the text of a first loop, with a comment above each key that is likely to need editing.

use rondo_core::definition::Builtin;

use super::project::Project;

pub(super) fn first_loop(name: &str, agent: Builtin, project: &Project, task: &str) -> String {
    let mut text = format!("---\nname: {}\nagent: {agent}\nmodel: {}\n", yaml_string(name), agent.default_model());
    if !project.workdir.is_empty() {
        text += &format!("workdir: {}\n", yaml_string(&project.workdir));
    }
    let services = &project.services;
    text += "\nenvironment:\n";
    if !project.tools.is_empty() {
        text += &format!(
            "  # Versions that the repository pins need no entry here.\n  tools: {}\n",
            inline(&project.tools)
        );
    }
    if !services.names.is_empty() {
        text += &format!("  # Each is started inside the sandbox.\n  services: {}\n", inline(&services.names));
    }
    if !services.variables.is_empty() {
        text += "  variables:\n";
        text.extend(services.variables.iter().map(|(name, value)| format!("    {name}: {}\n", quoted(value))));
    }
    text += &list(
        "  ",
        "setup",
        "Its result is cached until the dependencies change, and stays out of the patch.",
        &project.setup,
    );
    if !services.setup.is_empty() {
        text += &format!("\n{}", list("", "setup", "Runs each time, with the services started.", &services.setup));
    }
    text += &format!(
        "\n{}",
        list("", "checks", "A run is verified only if these pass on its patch, in a fresh sandbox.", &project.checks)
    );
    text.extend(project.left_out.iter().map(|sentence| format!("# Left out: {sentence}\n")));
    text +=
        "\n# `registries` is where this machine's package managers go. Add any other host that the sandbox needs.\n";
    text += &format!("network: {}\n", inline([&"registries".to_owned()].into_iter().chain(&project.hosts)));
    text + &format!(
        "\nlimits:\n  run: {{ time: 30m, usd: 2, attempts: 3 }}\n  day: {{ usd: 10 }}\n---\n{}\n",
        task.trim()
    )
}

fn list(indent: &str, key: &str, comment: &str, lines: &[String]) -> String {
    let items: String = lines.iter().map(|line| format!("\n{indent}  - {}", yaml_string(line))).collect();
    format!("{indent}# {comment}\n{indent}{key}:{}\n", if items.is_empty() { " []" } else { &items })
}

/// Gives a list on one line. Its items are names, which hold no comma or bracket.
fn inline<'a>(items: impl IntoIterator<Item = &'a String>) -> String {
    format!("[{}]", items.into_iter().map(|item| yaml_string(item)).collect::<Vec<_>>().join(", "))
}

/// Gives a YAML string, which is quoted only if YAML would read it as something else.
fn yaml_string(text: &str) -> String {
    let is_word = ["null", "true", "false", "yes", "no", "on", "off", "y", "n"].contains(&text.to_lowercase().as_str());
    let is_plain =
        text.starts_with(|c: char| c.is_ascii_alphabetic()) && !text.contains(": ") && !text.ends_with([':', ' ']);
    if is_plain && !is_word && !text.contains(|c: char| c == '#' || c.is_control()) {
        text.to_owned()
    } else {
        quoted(text)
    }
}

/// JSON's quoting is also YAML's.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

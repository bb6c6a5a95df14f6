//! `rondo init`: writes a first loop that suits the repository.

mod project;

use std::{env, process::ExitCode};

use anyhow::Result;
use rondo_core::{
    catalog::templates,
    definition::{Builtin, Definition, LoopFile, write_file},
    events::ForgeKind,
    models::provider::Provider,
    problem::Problem,
    text::one_line,
};
use rondo_forge::Checkout;
use rondo_gateway::Upstreams;
use serde_json::json;

use self::project::Project;
use crate::{loop_source, show};

const FIRST_TASK: &str = "\
Run the project's tests. If any fail, fix the cause in the code, not in the test.

If they all pass, find one real bug or unhandled edge case, fix it, and add a test that fails without your fix.
Keep the change small. If you find nothing worth changing, change nothing.";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// What the agent should do [default: fix failing tests, or one small bug]
    task: Option<String>,

    /// Start from a ready-made loop. The task is then added to its skill
    #[arg(long, value_name = "NAME", value_parser = templates::ALL.map(|(name, _)| name))]
    template: Option<String>,

    /// claude or codex [default: the one whose key is set]
    #[arg(long, value_parser = |text: &str| text.to_lowercase().parse::<Builtin>().map_err(|_| "use claude or codex"))]
    agent: Option<Builtin>,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    let here = env::current_dir()?;
    let checkout = Checkout::containing(&here).await?;
    checkout.head().await?;
    let project = Project::detect(&checkout.root, checkout.committed_names().await);

    let upstreams = Upstreams::of_host();
    let has_key = |provider: Provider| upstreams.check(provider).is_ok();
    let agent_with_key = Builtin::ALL.into_iter().find(|agent| has_key(agent.provider()));
    let agent = args.agent.or(agent_with_key).unwrap_or(Builtin::Claude);
    // Daily limits go by name, so two repositories' first loops must not share one.
    let name = format!("{}-task", one_line(&checkout.root.file_name().unwrap_or_default().to_string_lossy(), 80));
    let (stem, text) = match &args.template {
        Some(template) => {
            (template.as_str(), from_template(template, &args, agent, &project, checkout.origin().await)?)
        }
        None => ("task", render(&name, agent, &project, args.task.as_deref().unwrap_or(FIRST_TASK))),
    };
    let definition = LoopFile::parse(text.as_bytes(), stem).map_err(|problems| problems[0].clone())?.definition;

    let path = checkout.root.join(format!(".rondo/{stem}.md"));
    let path = path.strip_prefix(&here).unwrap_or(&path);
    loop_source::write_new(path, &text)?;
    let shown = show::quoted(path);

    match definition.checks.as_slice() {
        [] if !project.checks.is_empty() => show::out(format_args!("Wrote {shown}.")),
        [] => show::out(format_args!("Wrote {shown}. It has no `checks`, as no tests were found: add yours.")),
        checks => show::out(format_args!("Wrote {shown}. A result must pass: {}", checks.join("; "))),
    }
    if args.template.is_some() {
        show::out(format_args!(
            "Next, with `rondo serve` running and a connection to your forge:\n\n  rondo apply {shown}"
        ));
        return Ok(ExitCode::SUCCESS);
    }
    show::out(if args.task.is_some() { "Next:\n" } else { "Edit the task below its second `---`, then:\n" });
    if !has_key(agent.provider()) {
        show::out(format_args!("  export {}=...", agent.provider().key_variable()));
    }
    show::out(format_args!("  rondo run {shown}"));
    Ok(ExitCode::SUCCESS)
}

/// Gives the text of a ready-made loop. A template that changes code gets the project's setup and checks.
fn from_template(
    name: &str,
    args: &Args,
    agent: Builtin,
    project: &Project,
    origin: Option<String>,
) -> Result<String, Problem> {
    let is_gitea = origin.is_some_and(|origin| !origin.contains("github") && !origin.contains(".ghe.com"));
    let mut keys = templates::keys(name, if is_gitea { ForgeKind::Gitea } else { ForgeKind::Github })?;
    keys["agent"] = json!(agent);
    keys["instructions"] = json!(args.task);
    if Definition::from_json(keys.clone()).is_ok_and(|definition| definition.deliver.pushes()) {
        let hosts = project.hosts.iter().map(String::as_str);
        keys["setup"] = json!(project.setup);
        keys["checks"] = json!(project.checks);
        keys["network"] = ["registries"].into_iter().chain(hosts).collect();
    }
    write_file(&keys)
}

/// Gives the text of a first loop, with a comment above each key that is likely to need editing.
fn render(name: &str, agent: Builtin, project: &Project, task: &str) -> String {
    let list = |key: &str, comment: &str, lines: &[String]| match lines {
        [] => format!("\n# {comment}\n{key}: []\n"),
        _ => format!(
            "\n# {comment}\n{key}:\n{}",
            lines.iter().map(|line| format!("  - {}\n", yaml_string(line))).collect::<String>()
        ),
    };
    let advice = match project.is_go {
        true => "For Go modules, add the hosts that `go env GOPROXY GOSUMDB` names.",
        false => "`registries` is this machine's npm, pip and cargo. Add any other host that the sandbox needs.",
    };
    let hosts: String = project.hosts.iter().map(|host| format!(", {}", yaml_string(host))).collect();
    [
        format!("---\nname: {}\nagent: {agent}\nmodel: {}\n", yaml_string(name), agent.default_model()),
        list("setup", "Prepares the workspace. What it makes stays out of the patch.", &project.setup),
        list("checks", "A run is verified only if these pass on its patch, in a fresh sandbox.", &project.checks),
        format!("\n# {advice}\nnetwork: [registries{hosts}]\n"),
        "\nlimits:\n  run: { time: 30m, usd: 2, attempts: 3 }\n  day: { usd: 10 }\n".to_owned(),
        format!("---\n{}\n", task.trim()),
    ]
    .concat()
}

/// Gives a YAML string, which is quoted only if YAML would read it as something else. JSON's quoting is also YAML's.
fn yaml_string(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic()) && !text.contains([':', '#', '\n']);
    if is_plain { text.to_owned() } else { serde_json::Value::from(text).to_string() }
}

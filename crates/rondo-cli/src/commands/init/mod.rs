//! `rondo init`: writes a first loop that suits the repository.

mod command;
mod ecosystems;
mod files;
mod part;
mod project;
mod recipes;
mod render;
mod services;
mod tasks;
#[cfg(test)]
mod tests;
mod tox;
mod workflows;

use std::{env, path::Path, process::ExitCode};

use anyhow::Result;
use rondo_core::{
    catalog::templates,
    definition::{Builtin, Definition, LoopFile},
    models::provider::Provider,
    problem::Problem,
    text::one_line,
};
use rondo_forge::Checkout;
use rondo_gateway::Upstreams;
use serde_json::{Map, Value, json};

use self::{files::Files, project::Project};
use crate::{loop_source, show};

#[derive(clap::Args)]
#[command(after_help = "It writes .rondo/task.md, or .rondo/NAME.md for a template, and never overwrites a file.")]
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
    let mut paths = checkout.committed_paths().await;
    paths.sort();
    let folder = here.strip_prefix(&checkout.root).unwrap_or(Path::new("")).to_string_lossy();
    let project = Project::detect(Files::new(&checkout.root, &paths), &folder);

    let upstreams = Upstreams::of_host();
    let has_key = |provider: Provider| upstreams.check(provider).is_ok();
    let agent_with_key = Builtin::ALL.into_iter().find(|agent| has_key(agent.provider()));
    let agent = args.agent.or(agent_with_key).unwrap_or(Builtin::Claude);
    // Daily limits go by name, so two repositories' first loops must not share one.
    let name = format!("{}-task", one_line(&checkout.root.file_name().unwrap_or_default().to_string_lossy(), 80));
    let (stem, text) = match &args.template {
        Some(template) => (template.as_str(), from_template(template, &args, agent, &project)?),
        None => {
            ("task", render::first_loop(&name, agent, &project, args.task.as_deref().unwrap_or(templates::FIRST_TASK)))
        }
    };
    let definition = LoopFile::parse(text.as_bytes(), stem).map_err(|problems| problems[0].clone())?.definition;

    let path = checkout.root.join(format!(".rondo/{stem}.md"));
    let path = path.strip_prefix(&here).unwrap_or(&path);
    loop_source::write_new(path, &text)?;
    let shown = show::quoted(path);
    let wrote = format!("Wrote the loop `{}` to {shown}.", definition.name);

    match definition.checks.as_slice() {
        [] if !project.checks.is_empty() => show::out(wrote),
        [] => show::out(format_args!("{wrote} It has no `checks`, as no tests were found: add yours.")),
        checks => show::out(format_args!("{wrote} A result must pass: {}", checks.join("; "))),
    }
    if !definition.checks.is_empty() || project.checks.is_empty() {
        project.left_out.iter().for_each(|sentence| show::out(format_args!("Left out: {sentence}")));
    }
    let try_it = format!("  rondo try {shown}    # runs the setup and the checks, with no model");
    if args.template.is_some() {
        show::out(format_args!(
            "Next, with `rondo serve` running and a connection to your forge:\n\n{try_it}\n  rondo apply {shown}"
        ));
        return Ok(ExitCode::SUCCESS);
    }
    show::out(if args.task.is_some() { "Next:\n" } else { "Edit the task below its second `---`, then:\n" });
    show::out(try_it);
    if !has_key(agent.provider()) {
        show::out(format_args!("  export {}=...", agent.provider().key_variable()));
    }
    show::out(format_args!("  rondo run {shown}"));
    Ok(ExitCode::SUCCESS)
}

/// Gives the text of a ready-made loop. A template that changes code gets the project's setup and checks.
fn from_template(name: &str, args: &Args, agent: Builtin, project: &Project) -> Result<String, Problem> {
    let mut keys = templates::keys(name)?;
    keys["agent"] = json!(agent);
    keys["instructions"] = json!(args.task);
    if Definition::from_json(keys.clone()).is_ok_and(|definition| definition.deliver.pushes()) {
        let hosts = project.hosts.iter().map(String::as_str);
        let services = &project.services;
        let variables: Map<String, Value> =
            services.variables.iter().map(|(name, value)| (name.clone(), json!(value))).collect();
        let mut environment =
            json!({"tools": project.tools, "services": services.names, "variables": variables, "setup": project.setup});
        if let Some(keys) = environment.as_object_mut() {
            keys.retain(|_, value| *value != json!([]) && *value != json!({}));
        }
        keys["environment"] = environment;
        if !project.workdir.is_empty() {
            keys["workdir"] = json!(project.workdir);
        }
        if !services.setup.is_empty() {
            keys["setup"] = json!(services.setup);
        }
        keys["checks"] = json!(project.checks);
        keys["network"] = ["registries"].into_iter().chain(hosts).collect();
    }
    if let Some(keys) = keys.as_object_mut() {
        keys.retain(|_, value| *value != json!({}));
    }
    templates::file_with(name, &keys)
}

//! `rondo init`: writes a first loop that suits the repository.

mod project;

use std::{
    env,
    fs::{self, File},
    io::Write,
    process::ExitCode,
};

use anyhow::{Context, Result};
use rondo_core::{
    definition::{Builtin, LoopFile, Provider},
    problem::Problem,
    text::one_line,
};
use rondo_forge::Checkout;

use self::project::Project;
use crate::show;

const FIRST_TASK: &str = "\
Run the project's tests. If any fail, fix the cause in the code, not in the test.

If they all pass, find one real bug or unhandled edge case, fix it, and add a test that fails without your fix.
Keep the change small. If you find nothing worth changing, change nothing.";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// What the agent should do [default: fix failing tests, or one small bug]
    task: Option<String>,

    /// claude or codex [default: the one whose key is set]
    #[arg(long, value_parser = |text: &str| text.to_lowercase().parse::<Builtin>().map_err(|_| "use claude or codex"))]
    agent: Option<Builtin>,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    let here = env::current_dir()?;
    let checkout = Checkout::holding(&here).await?;
    checkout.head().await?;
    let project = Project::detect(&checkout.root, checkout.committed_names().await);

    let has_key = |provider: Provider| env::var_os(provider.key_variable()).is_some_and(|key| !key.is_empty());
    let with_key = [Builtin::Claude, Builtin::Codex].into_iter().find(|agent| has_key(agent.provider()));
    let agent = args.agent.or(with_key).unwrap_or(Builtin::Claude);
    // Daily limits go by name, so two repositories' first loops must not share one.
    let name = format!("{}-task", one_line(&checkout.root.file_name().unwrap_or_default().to_string_lossy(), 80));
    let text = render(&name, agent, &project, args.task.as_deref().unwrap_or(FIRST_TASK));
    LoopFile::parse(text.as_bytes(), "task").map_err(|problems| problems[0].clone())?;

    let path = checkout.root.join(".rondo/task.md");
    let shown = show::quoted(path.strip_prefix(&here).unwrap_or(&path));
    if path.symlink_metadata().is_ok() {
        return Err(Problem::new(format!("{shown} already exists"), "edit it, or move it away and try again").into());
    }
    let write = || {
        fs::create_dir_all(checkout.root.join(".rondo"))
            .and_then(|()| File::create_new(&path)?.write_all(text.as_bytes()))
    };
    write().with_context(|| format!("cannot write {shown}"))?;

    match project.checks.as_slice() {
        [] => show::out(format_args!("Wrote {shown}. It has no `checks`, as no tests were found: add yours.")),
        checks => show::out(format_args!("Wrote {shown}. A result must pass: {}", checks.join("; "))),
    }
    show::out(if args.task.is_some() { "Next:\n" } else { "Edit the task below its second `---`, then:\n" });
    if !has_key(agent.provider()) {
        show::out(format_args!("  export {}=...", agent.provider().key_variable()));
    }
    show::out(format_args!("  rondo run {shown}"));
    Ok(ExitCode::SUCCESS)
}

fn render(name: &str, agent: Builtin, project: &Project, task: &str) -> String {
    let list = |key: &str, comment: &str, lines: &[String]| match lines {
        [] => format!("\n# {comment}\n{key}: []\n"),
        _ => format!(
            "\n# {comment}\n{key}:\n{}",
            lines.iter().map(|line| format!("  - {}\n", yaml(line))).collect::<String>()
        ),
    };
    let advice = match project.is_go {
        true => "For Go modules, add the hosts that `go env GOPROXY GOSUMDB` names.",
        false => "`registries` is this machine's npm, pip and cargo. Add any other host that the sandbox needs.",
    };
    let hosts: String = project.hosts.iter().map(|host| format!(", {}", yaml(host))).collect();
    [
        format!("---\nname: {}\nagent: {agent}\nmodel: {}\n", yaml(name), agent.default_model()),
        list("setup", "Prepares the workspace. What it makes stays out of the patch.", &project.setup),
        list("checks", "A run is verified only if these pass on its patch, in a fresh sandbox.", &project.checks),
        format!("\n# {advice}\nnetwork: [registries{hosts}]\n"),
        "\nlimits:\n  run: { time: 30m, usd: 2, attempts: 3 }\n  day: { usd: 10 }\n".to_owned(),
        format!("---\n{}\n", task.trim()),
    ]
    .concat()
}

/// Quoted only where YAML would read it as something else. A JSON string is also a YAML one.
fn yaml(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic()) && !text.contains([':', '#', '\n']);
    if is_plain { text.to_owned() } else { serde_json::Value::from(text).to_string() }
}

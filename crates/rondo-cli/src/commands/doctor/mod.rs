//! `rondo doctor`: tests isolation, killing and limits on this host, by real runs that try to break them.

mod self_tests;

use std::{fs, path::Path, process::ExitCode};

use anyhow::{Context, Result};
use console::style;
use rondo_app::Clock;
use rondo_core::{definition::Builtin, models::provider::Provider, problem::Problem, text};
use rondo_gateway::{Upstreams, test_upstream};
use rondo_sandbox::process;
use serde::Serialize;
use serde_json::json;

use self::self_tests::Doctor;
use crate::show;

#[derive(clap::Args)]
#[command(
    after_help = "Exits with 0 if every proof holds, and with 1 otherwise. It calls no model unless it is told to."
)]
pub(crate) struct Args {
    /// Also send one tiny request to this provider's upstream, anthropic or openai, which costs a fraction of a cent
    #[arg(long, value_name = "PROVIDER", value_parser = |text: &str| text.to_lowercase().parse::<Provider>().map_err(|_| "it is neither anthropic nor openai"))]
    test_upstream: Option<Provider>,

    /// The model or deployment to ask [default: that of the provider's built-in agent]
    #[arg(long, requires = "test_upstream")]
    model: Option<String>,
}

/// The result of one test.
#[derive(Serialize)]
struct Finding {
    name: &'static str,
    /// Whether a failure makes the command fail. What is not required is needed by only some loops.
    required: bool,
    ok: bool,
    detail: String,
    remedy: Option<String>,
}

pub(crate) async fn run(args: &Args, data: &Path, json: bool) -> Result<ExitCode> {
    let mut findings = Vec::new();
    let mut report = |name, required, result| {
        let finding = Finding::new(name, required, result);
        if !json {
            finding.show();
        }
        findings.push(finding);
    };
    let scratch = fs::create_dir_all(data).and_then(|()| tempfile::Builder::new().prefix("doctor-").tempdir_in(data));
    let scratch = scratch.with_context(|| format!("cannot use the data folder {}", data.display()))?;
    match Doctor::start(scratch.path()).await {
        Err(error) => report("sandbox", true, Err(error)),
        Ok(doctor) => {
            report("sandbox", true, Ok(doctor.enforcement()));
            report("isolation", true, doctor.isolation().await);
            report("network", true, doctor.network().await);
            report("killing", true, doctor.killing().await);
            report("memory", true, doctor.memory().await);
            report("processes", true, doctor.processes().await);
            report("disk", true, doctor.disk().await);
            report("spend", true, doctor.spend().await);
            report("workspaces", false, Ok(doctor.workspaces()));
            report("path", false, Ok(doctor.program_folders()));
            doctor.close().await;
        }
    }
    report("npm", false, Ok(tool_version(&["npm", "--version"]).await));
    let python = ["python3", "-c", "import ensurepip, platform; print(platform.python_version())"];
    report("python", false, Ok(tool_version(&python).await));
    let upstreams = Upstreams::of_host();
    for (name, agent) in [("anthropic", Builtin::Claude), ("openai", Builtin::Codex)] {
        let is_tested = args.test_upstream == Some(agent.provider());
        let model = is_tested.then(|| args.model.as_deref().unwrap_or(agent.default_model()));
        report(name, is_tested, check_upstream(&upstreams, agent.provider(), model).await);
    }

    let ok = findings.iter().all(|finding| finding.ok || !finding.required);
    if json {
        show::json(&json!({"ok": ok, "findings": findings}));
    }
    Ok(if ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Says which upstream would be used. With a model, it also asks that model once.
async fn check_upstream(upstreams: &Upstreams, provider: Provider, model: Option<&str>) -> Result<String> {
    let described = upstreams.describe(provider)?;
    let Some(model) = model else { return Ok(format!("{described} (not tried; --test-upstream {provider} does)")) };
    test_upstream(upstreams, provider, model, Clock::system().now()).await.map_err(|error| {
        let remedy = match error.is::<reqwest::Error>() {
            true => "check the base URL; behind a proxy, also check HTTPS_PROXY and SSL_CERT_FILE",
            false => "correct the variables, or name another model with --model",
        };
        Problem::new(format!("{described}: {error:#}"), remedy)
    })?;
    Ok(format!("{described}: {model} answered"))
}

async fn tool_version(argv: &[&str]) -> String {
    let version = process::output(process::command(argv[0]).args(&argv[1..]).envs(process::inherited(&["HOME"]))).await;
    let missing = "none works on this host, so Rondo installs one from conda-forge when a run needs it";
    version.map_or_else(|_| missing.to_owned(), |version| format!("version {version}"))
}

impl Finding {
    fn new(name: &'static str, required: bool, result: Result<String>) -> Self {
        let ok = result.is_ok();
        let (detail, remedy) = match result.map_err(anyhow::Error::downcast::<Problem>) {
            Ok(detail) => (detail, None),
            Err(Ok(problem)) => (problem.message, Some(problem.remedy)),
            Err(Err(error)) => {
                (format!("{error:#}"), Some("run no agent here until this holds; try a plain Linux VM".into()))
            }
        };
        Self { name, required, ok, detail: text::one_line(&detail, 1000), remedy }
    }

    fn show(&self) {
        let mark = match (self.ok, self.required) {
            (true, _) => style('✓').green(),
            (false, true) => style('✗').red(),
            (false, false) => style('-').yellow(),
        };
        show::out(format_args!("{} {:<10} {}", mark.bold(), self.name, self.detail));
        if let Some(remedy) = &self.remedy {
            show::out(format_args!("{:13}{} {}", "", style("fix:").cyan(), remedy.replace('\n', "\n    ")));
        }
    }
}

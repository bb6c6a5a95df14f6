//! Reads what a repository's CI does: GitHub's, Gitea's and Forgejo's workflows, and GitLab's pipeline.

use rondo_core::toolchain::{Language, Version};
use serde_json::Value;

use super::files::{Files, entries, items, scalar};

const FOLDERS: [&str; 3] = [".github/workflows/", ".gitea/workflows/", ".forgejo/workflows/"];
/// The most values that are tried for a line that takes one from a matrix.
const MOST_VARIANTS: usize = 12;

/// One job that runs on Linux for ordinary changes.
#[derive(Default)]
pub(super) struct Job {
    pub(super) steps: Vec<Step>,
    /// Each language that is set up, with the versions that it is tried on.
    pub(super) versions: Vec<(Language, Vec<Version>)>,
    pub(super) pnpm_version: Option<String>,
    pub(super) containers: Vec<Container>,
    pub(super) variables: Vec<(String, String)>,
    /// Whether it uses a compiler that is not a release.
    pub(super) is_experimental: bool,
}

/// One shell line of a job.
pub(super) struct Step {
    /// The folder in which it runs, from the top of the repository.
    pub(super) folder: String,
    pub(super) line: String,
}

/// A server that runs beside a job.
pub(super) struct Container {
    /// The name under which the job reaches it.
    pub(super) host: String,
    pub(super) image: String,
    pub(super) variables: Vec<(String, String)>,
    /// Its ports, like `5433:5432`.
    pub(super) ports: Vec<String>,
}

/// Lists the jobs, beginning with those of the workflows that are named like the main one.
pub(super) fn jobs(files: Files<'_>) -> Vec<Job> {
    let is_workflow = |path: &&str| {
        FOLDERS.iter().any(|folder| path.starts_with(folder)) && (path.ends_with(".yml") || path.ends_with(".yaml"))
    };
    let mut paths: Vec<&str> = files.all().filter(is_workflow).collect();
    paths.sort_by_key(|path| {
        !["/ci.", "/test.", "/tests.", "/main."].iter().any(|name| path.to_lowercase().contains(name))
    });
    let mut jobs = Vec::new();
    for workflow in paths.into_iter().map(|path| files.yaml(path)).filter(runs_for_changes) {
        let on_linux = entries(&workflow["jobs"]).filter(|(_, job)| runs_on_linux(job));
        jobs.extend(on_linux.map(|(_, job)| read_job(&workflow, job)));
    }
    let pipeline = files.yaml(".gitlab-ci.yml");
    let of_gitlab = entries(&pipeline).filter(|(name, job)| !name.starts_with('.') && job.get("script").is_some());
    jobs.extend(of_gitlab.map(|(_, job)| read_gitlab_job(&pipeline, job)));
    jobs
}

fn runs_for_changes(workflow: &Value) -> bool {
    let events = &workflow["on"];
    let has = |event: &str| events.get(event).is_some() || items(events).iter().any(|named| named == event);
    let is_for_tags = events["push"].get("tags").is_some() && events["push"].get("branches").is_none();
    has("pull_request") || has("merge_group") || has("workflow_call") || (has("push") && !is_for_tags)
}

fn runs_on_linux(job: &Value) -> bool {
    let machine = job["runs-on"].to_string().to_lowercase();
    machine.contains("ubuntu") || !(machine.contains("windows") || machine.contains("macos"))
}

fn read_job(workflow: &Value, keys: &Value) -> Job {
    let matrix = &keys["strategy"]["matrix"];
    let expand =
        |value: &Value| variants(&scalar(value).unwrap_or_default(), matrix, &[&keys["env"], &workflow["env"]]);
    let mut job = Job { variables: [variables(&workflow["env"]), variables(&keys["env"])].concat(), ..Job::default() };
    for (host, container) in entries(&keys["services"]) {
        let images = expand(container.get("image").unwrap_or(container));
        job.containers.extend(images.into_iter().take(1).map(|image| Container::new(host, image, container)));
    }
    for step in items(&keys["steps"]) {
        let places = [step, &keys["defaults"]["run"], &workflow["defaults"]["run"]];
        let folder = places.iter().find_map(|place| place["working-directory"].as_str()).unwrap_or_default();
        // A condition mostly singles out another system, a release, or one cell of the matrix.
        let is_conditional = step["if"].as_str().is_some_and(|condition| {
            !condition.contains("!=") && !condition.contains("always") && !condition.contains("cancelled")
        });
        if !is_conditional && step["continue-on-error"] != true {
            expand(&step["run"]).iter().for_each(|script| job.add_script(folder, script));
            job.variables.extend(variables(&step["env"]));
        }
        let action = step["uses"].as_str().unwrap_or_default().to_lowercase();
        let name = action.split('@').next().unwrap_or_default();
        for language in Language::ALL {
            // uv takes its Python from a variable too.
            let of_uv = [&step["env"], &keys["env"]].map(|variables| &variables["UV_PYTHON"]);
            let of_uv = of_uv.into_iter().filter(|_| language == Language::Python);
            let written: Vec<String> =
                of_uv.chain([&step["with"][format!("{language}-version")]]).flat_map(expand).collect();
            let versions: Vec<Version> = written.iter().filter_map(|version| read_version(language, version)).collect();
            job.versions.extend((!versions.is_empty()).then_some((language, versions)));
        }
        if name == "pnpm/action-setup" {
            job.pnpm_version =
                expand(&step["with"]["version"]).pop().filter(|version| version.parse::<Version>().is_ok());
        } else if name.contains("toolchain") {
            job.is_experimental |= ["nightly", "beta", "clippy", "miri"]
                .iter()
                .any(|it| action.ends_with(it) || step["with"]["toolchain"] == *it);
        } else if let Some(server) = ["redis", "postgres"].into_iter().find(|server| name.contains(server)) {
            job.containers.push(Container::new(server, server.to_owned(), &Value::Null));
        }
    }
    job
}

fn read_gitlab_job(pipeline: &Value, keys: &Value) -> Job {
    let inherited = |key: &str| {
        [keys, &pipeline["default"], pipeline].into_iter().find_map(|place| place.get(key)).unwrap_or(&Value::Null)
    };
    let image_of = |value: &Value| scalar(value.get("name").unwrap_or(value));
    let mut job = Job {
        variables: [variables(&pipeline["variables"]), variables(&keys["variables"])].concat(),
        ..Job::default()
    };
    let lines = [inherited("before_script"), &keys["script"]].into_iter().flat_map(items).filter_map(scalar);
    job.add_script("", &lines.collect::<Vec<_>>().join("\n"));
    if let Some((name, tag)) =
        image_of(inherited("image")).as_deref().and_then(|image| image.rsplit('/').next()?.split_once(':'))
        && let Ok(language) = name.parse()
    {
        job.versions.extend(
            read_version(language, tag.split('-').next().unwrap_or(tag)).map(|version| (language, vec![version])),
        );
    }
    for (service, image) in
        items(inherited("services")).iter().filter_map(|service| Some((service, image_of(service)?)))
    {
        let host = scalar(&service["alias"]).unwrap_or_else(|| image.split(':').next().unwrap_or_default().to_owned());
        job.containers.push(Container { host, image, variables: job.variables.clone(), ports: Vec::new() });
    }
    job
}

/// A version of Python is of no use without its second number, as `3.x` is.
fn read_version(language: Language, written: &str) -> Option<Version> {
    // YAML reads 3.10 with no quotes as the number 3.1, and nobody means so old a release.
    let written = match (language, written) {
        (Language::Python, "3.1") => "3.10",
        (Language::Go, "1.2") => "1.20",
        _ => written,
    };
    let version = language.read_version(written).ok()??.cut_to(language.line_length());
    (version.to_string().split('.').count() == language.line_length()).then_some(version)
}

impl Job {
    fn add_script(&mut self, folder: &str, script: &str) {
        let mut folder = folder.trim_start_matches("./").trim_matches(['/', '.']).to_owned();
        let mut depth = 0_usize;
        for line in script.replace("\\\n", " ").lines().flat_map(|line| line.split(" && ")) {
            let line = line.split(" #").next().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ");
            match line.split(' ').collect::<Vec<_>>()[..] {
                ["if" | "for" | "while" | "case", ..] if !line.ends_with("fi") && !line.ends_with("done") => depth += 1,
                ["fi" | "done" | "esac"] => depth = depth.saturating_sub(1),
                _ if depth > 0 => {}
                ["cd", ".."] => folder.truncate(folder.rfind('/').unwrap_or(0)),
                ["cd", inner] => {
                    folder = format!("{folder}/{}", inner.trim_start_matches("./")).trim_matches('/').to_owned()
                }
                _ => self.steps.push(Step { folder: folder.clone(), line }),
            }
        }
    }
}

impl Container {
    pub(super) fn new(host: &str, image: String, keys: &Value) -> Self {
        let variables = [variables(&keys["env"]), variables(&keys["environment"])].concat();
        Self {
            host: host.to_owned(),
            image,
            variables,
            ports: items(&keys["ports"]).iter().filter_map(scalar).collect(),
        }
    }
}

/// Reads variables that are written as a mapping or as `NAME=VALUE` lines, and that depend on nothing else.
fn variables(value: &Value) -> Vec<(String, String)> {
    let mapped = entries(value).filter_map(|(name, value)| Some((name.clone(), scalar(value)?)));
    let listed = items(value).iter().filter_map(|line| line.as_str()?.split_once('='));
    mapped
        .chain(listed.map(|(name, value)| (name.into(), value.into())))
        .filter(|(_, value)| !value.contains('$'))
        .collect()
}

/// Fills in the first `${{ matrix.KEY }}` with each of its values, and every later one with its first.
fn variants(text: &str, matrix: &Value, variables: &[&Value]) -> Vec<String> {
    let mut all = vec![String::new()];
    let mut rest = text;
    while let Some((before, (expression, after))) =
        rest.split_once("${{").and_then(|(before, on)| Some((before, on.split_once("}}")?)))
    {
        let mut values: Vec<String> = match expression.trim().split_once('.') {
            Some(("matrix", key)) => {
                // Beside a list that is only computed later, the added cells are special cases.
                let included =
                    items(&matrix["include"]).iter().filter(|_| !matrix[key].is_string()).map(|cell| &cell[key]);
                items(&matrix[key]).iter().chain(included).filter_map(scalar).collect()
            }
            Some(("env", name)) => variables.iter().find_map(|level| scalar(&level[name])).into_iter().collect(),
            _ => Vec::new(),
        };
        values.truncate(if all.len() == 1 { MOST_VARIANTS } else { 1 });
        values.extend(values.is_empty().then(|| "$UNKNOWN".to_owned()));
        all = all.iter().flat_map(|start| values.iter().map(move |value| format!("{start}{before}{value}"))).collect();
        rest = after;
    }
    all.into_iter().map(|start| start + rest).filter(|text| !text.is_empty()).collect()
}

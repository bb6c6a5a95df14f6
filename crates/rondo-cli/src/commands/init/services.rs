//! Finds the databases that a project's tests run against, from its CI or else its Compose file.

use rondo_core::{definition::sandbox_variable, toolchain::Version};

use super::{
    ecosystems::MANIFESTS,
    files::{Files, entries, quote, scalar},
    workflows::{Container, Job},
};

const COMPOSE_FILES: [&str; 4] = ["compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml"];
/// The parts of the names of variables that say where a database is.
const SETTINGS: [&str; 5] = ["DATABASE", "POSTGRES", "PG", "DB_", "REDIS"];
const CLIENT_LIBRARIES: [&str; 8] = ["\"pg\"", "psycopg", "asyncpg", "postgres", "pgx", "lib/pq", "redis", "bullmq"];

#[derive(Default)]
pub(super) struct Services {
    /// The entries of `environment.services`.
    pub(super) names: Vec<String>,
    pub(super) variables: Vec<(String, String)>,
    /// The lines that make the users and the databases which the tests expect.
    pub(super) setup: Vec<String>,
    /// The containers for which Rondo has no service of its own.
    pub(super) unknown: Vec<String>,
}

impl Services {
    pub(super) fn detect(files: Files<'_>, jobs: &[Job]) -> Self {
        let mut services = Self::default();
        if let Some(job) = jobs.iter().find(|job| job.containers.iter().any(|container| kind(container).is_some())) {
            let is_setting = |(name, _): &&(String, String)| {
                SETTINGS.iter().any(|it| name.contains(it)) && sandbox_variable(name).is_ok()
            };
            services.variables = job.variables.iter().filter(is_setting).cloned().collect();
            job.containers.iter().for_each(|container| services.add(container));
            services.remove_addresses_that_ci_lacks(files);
        } else if let Some(file) = compose_file(files, jobs) {
            let compose = files.yaml(&file);
            let containers = entries(&compose["services"])
                .filter_map(|(host, keys)| Some(Container::new(host, scalar(&keys["image"])?, keys)));
            containers.for_each(|container| services.add(&container));
        } else {
            services.unknown =
                jobs.iter().flat_map(|job| &job.containers).map(|container| container.image.clone()).collect();
        }
        services.variables.sort();
        services.variables.dedup_by(|one, other| one.0 == other.0);
        services
    }

    /// Tests that pass in CI without a variable such as `REDIS_URL` may act otherwise once Rondo sets it.
    fn remove_addresses_that_ci_lacks(&mut self, files: Files<'_>) {
        let is_of_ci = |path: &&str| path.starts_with(".git") && (path.ends_with(".yml") || path.ends_with(".yaml"));
        let of_ci: String = files.all().filter(is_of_ci).map(|path| files.read(path)).collect();
        for (kind, variable) in [("postgres", "DATABASE_URL"), ("redis", "REDIS_URL")] {
            if self.names.iter().any(|name| name.starts_with(kind)) && !of_ci.contains(variable) {
                self.variables.push((variable.to_owned(), String::new()));
            }
        }
    }

    fn add(&mut self, container: &Container) {
        let Some(kind) = kind(container) else { return self.unknown.push(container.image.clone()) };
        if self.names.iter().any(|name| name.starts_with(kind)) {
            return self.unknown.push(format!("{} (a second {kind})", container.host));
        }
        // conda-forge has few releases before these, and other images number theirs in their own way.
        let oldest = if kind == "postgres" { 12 } else { 6 };
        let tag = container.image.rsplit('/').next().and_then(|name| name.strip_prefix(kind)?.strip_prefix(':'));
        let version =
            tag.and_then(|tag| tag.split('-').next()?.parse::<Version>().ok()).filter(|it| it.part(0) >= oldest);
        self.names.push(version.map_or(kind.to_owned(), |version| format!("{kind}@{}", version.part(0))));

        for (name, value) in &mut self.variables {
            if *value == container.host && name.contains("HOST") {
                *value = "localhost".into();
            }
            for before in ["@", "//"] {
                for after in [":", "/"] {
                    *value = value
                        .replace(&format!("{before}{}{after}", container.host), &format!("{before}localhost{after}"));
                }
            }
            for (outer, inner) in container.ports.iter().filter_map(|ports| ports.split_once(':')) {
                *value = if value == outer {
                    inner.to_owned()
                } else {
                    value.replace(&format!(":{outer}"), &format!(":{inner}"))
                };
            }
        }
        let setting =
            |wanted: &str| container.variables.iter().rfind(|(name, _)| name == wanted).map(|(_, value)| value);
        let user = setting("POSTGRES_USER").filter(|user| kind == "postgres" && *user != "postgres");
        let database = setting("POSTGRES_DB").or(user).filter(|database| kind == "postgres" && *database != "postgres");
        self.setup.extend(user.map(|user| format!("createuser -U postgres --superuser {}", quote(user))));
        self.setup.extend(database.map(|database| format!("createdb -U postgres {}", quote(database))));
    }
}

/// Gives the Compose file that CI starts. With no CI, it is the usual one, if the project has a client of a database.
fn compose_file(files: Files<'_>, jobs: &[Job]) -> Option<String> {
    let usual = COMPOSE_FILES.into_iter().find(|name| files.has(name));
    if jobs.is_empty() {
        let has_client = MANIFESTS.iter().any(|name| CLIENT_LIBRARIES.iter().any(|it| files.read(name).contains(it)));
        return usual.filter(|_| has_client).map(str::to_owned);
    }
    let mut lines =
        jobs.iter().flat_map(|job| &job.steps).map(|step| step.line.replace("docker-compose ", "docker compose "));
    let line = lines.find(|line| line.starts_with("docker compose ") && line.split(' ').any(|word| word == "up"))?;
    let named = line.split(' ').skip_while(|word| !["-f", "--file"].contains(word)).nth(1);
    named.or(usual).map(|path| path.trim_start_matches("./").to_owned())
}

fn kind(container: &Container) -> Option<&'static str> {
    match container.image.split(':').next()?.rsplit('/').next()? {
        "postgres" | "postgresql" => Some("postgres"),
        "redis" | "valkey" => Some("redis"),
        _ => None,
    }
}

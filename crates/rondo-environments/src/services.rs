//! Works out how each service is started, and has a sandbox start them before its program.

use anyhow::{Context, Result};
use rondo_core::{
    definition::{Database, Service},
    run::provisions::{Provisions, ServiceCommands},
    toolchain::Requirement,
};
use rondo_sandbox::Spec;

use crate::{
    installs::Observer,
    toolchains::{Toolchain, Toolchains},
};

/// The data is thrown away with the run, so nothing is synced. A killed server leaves its lock files behind.
const RUN_POSTGRES: &str = "cd ~/.services/postgres || exit
[ -d data ] || { rm -rf draft && cp -R PREFIX/empty-database draft && mv draft data; } || exit
chmod 700 data && rm -f data/postmaster.pid /tmp/.s.PGSQL.5432 /tmp/.s.PGSQL.5432.lock
exec PREFIX/bin/postgres -D data -p 5432 -k /tmp -c fsync=off -c full_page_writes=off -c max_connections=300 \
-c dynamic_shared_memory_type=sysv";
const POSTGRES_IS_READY: &str = "PREFIX/bin/pg_isready -q -h 127.0.0.1 -p 5432 -U postgres";
const POSTGRES_VARIABLES: [(&str, &str); 6] = [
    ("DATABASE_URL", "postgresql://postgres:postgres@127.0.0.1:5432/postgres"),
    ("PGHOST", "127.0.0.1"),
    ("PGPORT", "5432"),
    ("PGUSER", "postgres"),
    ("PGPASSWORD", "postgres"),
    ("PGDATABASE", "postgres"),
];

/// The server is killed with its sandbox, and its log of writes is what the next one starts from.
const RUN_REDIS: &str =
    "exec PREFIX/bin/redis-server --dir ~/.services/redis --save '' --appendonly yes --appendfsync no";
const REDIS_IS_READY: &str = "[ \"$(PREFIX/bin/redis-cli -p 6379 ping)\" = PONG ]";
const REDIS_VARIABLES: [(&str, &str); 1] = [("REDIS_URL", "redis://127.0.0.1:6379")];

/// Which of a run's services a sandbox must have.
#[derive(Clone, Copy)]
pub enum ServiceNeed {
    /// The sandbox fails if one of them does not start.
    All,
    /// One that does not start is only reported, because the sandbox may be there to mend it.
    ThoseThatStart,
    None,
}

/// Adds a service to the provisions. For a database, it installs the server and gives that.
pub async fn add(
    service: &Service,
    toolchains: &Toolchains,
    provisions: &mut Provisions,
    observer: Observer<'_>,
) -> Result<Option<(Requirement, Toolchain)>> {
    let name = service.name();
    let (kind, version) = match service {
        Service::Custom { run, ready, .. } => {
            provisions.services.push(ServiceCommands { name, run: run.clone(), ready: ready.clone() });
            return Ok(None);
        }
        Service::Database { kind, version } => (kind, version.as_ref()),
    };
    let (package, run, ready, variables) = match kind {
        Database::Postgres => ("postgresql", RUN_POSTGRES, POSTGRES_IS_READY, &POSTGRES_VARIABLES[..]),
        Database::Redis => ("redis-server", RUN_REDIS, REDIS_IS_READY, &REDIS_VARIABLES[..]),
    };
    let wanted = Requirement::of_key(None, version, "environment.services");
    let server = toolchains.package(package, &wanted, observer).await?;
    let (_, prefix) = server.mount().context("the server was not installed")?;
    server.add_to(provisions);
    variables.iter().for_each(|(name, value)| provisions.set(name, *value));
    let [run, ready] = [run, ready].map(|line| line.replace("PREFIX", &prefix));
    provisions.services.push(ServiceCommands { name, run, ready });
    Ok(Some((wanted, server)))
}

/// Tells whether one of the services sets a variable. An environment removes such a one by giving it no value.
pub fn sets_variable(services: &[Service], name: &str) -> bool {
    let variables = services.iter().flat_map(|service| match service {
        Service::Database { kind: Database::Postgres, .. } => &POSTGRES_VARIABLES[..],
        Service::Database { kind: Database::Redis, .. } => &REDIS_VARIABLES[..],
        Service::Custom { .. } => &[],
    });
    variables.map(|(own, _)| *own).any(|own| own == name)
}

/// Makes a sandbox start the services, and wait until they are ready, before its program starts.
pub fn start_in(spec: Spec, services: &[ServiceCommands], need: ServiceNeed) -> Spec {
    let mode = match need {
        ServiceNeed::All => "all",
        ServiceNeed::ThoseThatStart => "those-that-start",
        ServiceNeed::None => return spec,
    };
    if services.is_empty() {
        return spec;
    }
    let script = ["bash", "-c", include_str!("scripts/services.sh"), "bash", mode].map(str::to_owned);
    let arguments = services.iter().flat_map(|service| [&service.name, &service.run, &service.ready]);
    Spec { prelude: script.into_iter().chain(arguments.cloned()).collect(), ..spec }
}

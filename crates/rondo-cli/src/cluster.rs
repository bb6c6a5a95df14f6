//! The flags that name the services of a cluster, and the connections to them.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, ensure};
use rondo_app::{
    Database, Storage,
    cluster::{handover::Handover, installation},
};
use rondo_core::problem::Problem;
use rondo_runner::Runner;
#[cfg(feature = "temporal")]
use rondo_temporal::Temporal;
use url::Url;

#[cfg(not(feature = "temporal"))]
use self::stubs::{Temporal, connect_bucket};
use crate::join_file::{Addresses, JoinFile};

const HEADING: &str = "Scaling out";
const DEFAULT_NAMESPACE: &str = "default";

// Addresses are parsed by `parse_url` and not by clap, which would repeat a password in its error message.
#[derive(clap::Args)]
#[command(next_help_heading = HEADING)]
pub(crate) struct StorageArgs {
    /// PostgreSQL, as postgres://USER@HOST/NAME. Its password may be in PGPASSWORD
    #[arg(long, env = "RONDO_DATABASE", value_name = "URL", hide_env_values = true)]
    database: Option<String>,
    /// An S3 bucket, as s3://BUCKET/FOLDER, reached by the AWS_ variables [default: the data folder, which all must share]
    #[arg(long, env = "RONDO_BLOBS", value_name = "URL", hide_env_values = true)]
    blobs: Option<String>,
    /// How many connections this process may open to PostgreSQL for its queries
    #[arg(long, value_name = "COUNT", default_value_t = 8, value_parser = clap::value_parser!(u32).range(4..=1000))]
    database_connections: u32,
}

#[derive(clap::Args)]
#[command(next_help_heading = HEADING)]
pub(crate) struct ClusterArgs {
    /// A copy of join.json from the first server's data folder. It has the addresses below, and the key to the secrets
    #[arg(long, env = "RONDO_JOIN", value_name = "FILE")]
    join: Option<PathBuf>,
    #[command(flatten)]
    storage: StorageArgs,
    /// Temporal's address. TEMPORAL_API_KEY and the TEMPORAL_TLS variables secure the connection
    #[arg(long, env = "RONDO_TEMPORAL", value_name = "HOST:PORT", hide_env_values = true)]
    temporal: Option<String>,
    /// Temporal's namespace [default: default]
    #[arg(long, env = "TEMPORAL_NAMESPACE", value_name = "NAME", hide_env_values = true)]
    namespace: Option<String>,
}

impl StorageArgs {
    /// Gives the storage that the flags name. `database_wait` is how long a database that is down is waited for.
    pub(crate) async fn open(&self, database_wait: Duration) -> Result<Storage> {
        let Some(database) = &self.database else {
            ensure!(self.blobs.is_none(), needs_database("--blobs"));
            return Ok(Storage::Embedded);
        };
        ensure!(cfg!(feature = "temporal"), feature_missing());
        let url = parse_url(database, "--database", "postgres://USER@HOST/NAME")?;
        let database = Database { url, patience: database_wait, connections: self.database_connections };
        let bucket = match &self.blobs {
            Some(blobs) => Some(connect_bucket(&parse_url(blobs, "--blobs", "s3://BUCKET/FOLDER")?).await?),
            None => None,
        };
        Ok(Storage::Shared { database, bucket })
    }
}

impl ClusterArgs {
    /// Fills in from the file of `--join` what no other flag gives, and puts its key into the data folder.
    pub(crate) fn join(&mut self, data: &Path) -> Result<()> {
        let Some(file) = &self.join else { return Ok(()) };
        let Addresses { database, blobs, temporal, namespace } = JoinFile::read(file)?.install_key(data)?;
        self.storage.database.get_or_insert(database);
        self.storage.blobs = self.storage.blobs.take().or(blobs);
        self.temporal.get_or_insert(temporal);
        self.namespace.get_or_insert(namespace);
        Ok(())
    }

    /// Gives the addresses that others can join at, unless this process has itself joined or is in no cluster.
    pub(crate) fn addresses_to_hand_out(&self) -> Option<Addresses> {
        self.join.is_none().then_some(Addresses {
            database: self.storage.database.clone()?,
            blobs: self.storage.blobs.clone(),
            temporal: self.temporal.clone()?,
            namespace: self.namespace().to_owned(),
        })
    }

    pub(crate) async fn storage(&self, database_wait: Duration) -> Result<Storage> {
        ensure!(self.temporal.is_none() || self.storage.database.is_some(), needs_database("--temporal"));
        let lacks_temporal = self.storage.database.is_some() && self.temporal.is_none();
        ensure!(
            !lacks_temporal,
            Problem::new("runs reach their workers through Temporal", "give --temporal with --database")
        );
        self.storage.open(database_wait).await
    }

    /// Gives the way to hand runs to workers, or `None` for a server that runs its own sandboxes.
    pub(crate) async fn handover(&self, runner: &Runner) -> Result<Option<Arc<dyn Handover>>> {
        Ok(self.connect(runner).await?.map(Temporal::into_handover))
    }

    pub(crate) async fn connect(&self, runner: &Runner) -> Result<Option<Temporal>> {
        let Some(address) = &self.temporal else { return Ok(None) };
        Temporal::connect(address, self.namespace(), async { anyhow::Ok(installation::id(&runner.app).await?) })
            .await
            .map(Some)
    }

    fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE)
    }
}

/// Parses a URL that must have the scheme of the example in `form`. `postgresql:` counts as `postgres:`.
fn parse_url(text: &str, flag: &str, form: &str) -> Result<Url, Problem> {
    let has_scheme = |url: &Url| form.starts_with(&format!("{}:", url.scheme().trim_end_matches("ql")));
    let parsed = text.trim().parse().ok().filter(has_scheme);
    parsed.ok_or_else(|| Problem::new(format!("{flag} is not such a URL as {form}"), "write it in that form"))
}

fn needs_database(flag: &str) -> Problem {
    Problem::new(format!("{flag} is only for a cluster"), "give --database or --join too")
}

fn feature_missing() -> Problem {
    Problem::new("this build of Rondo cannot scale out", "use a release, or build with `--features temporal`")
}

#[cfg(feature = "temporal")]
async fn connect_bucket(url: &Url) -> Result<rondo_app::Bucket> {
    Ok(rondo_app::Bucket::connect(url).await.map_err(rondo_app::Error::from)?)
}

/// Stand-ins for the services in a build with no `temporal` feature. Each fails, and says what the build lacks.
#[cfg(not(feature = "temporal"))]
mod stubs {
    use super::*;

    pub(crate) enum Temporal {}

    pub(super) async fn connect_bucket(_: &Url) -> Result<rondo_app::Bucket> {
        Err(feature_missing().into())
    }

    impl Temporal {
        pub(super) async fn connect(_: &str, _: &str, _: impl Future) -> Result<Self> {
            Err(feature_missing().into())
        }

        pub(super) fn into_handover(self) -> Arc<dyn Handover> {
            match self {}
        }

        pub(crate) async fn drive(&self, _: &Arc<rondo_runner::Worker>) -> Result<()> {
            match *self {}
        }
    }
}

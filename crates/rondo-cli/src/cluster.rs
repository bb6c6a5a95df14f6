//! The flags that name the services of a cluster, and the connections to them.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use rondo_app::{
    Storage,
    cluster::placement::{Handover, installation_id},
};
use rondo_core::problem::Problem;
use rondo_runner::Runner;
#[cfg(feature = "temporal")]
use rondo_temporal::Temporal;
use url::Url;

#[cfg(not(feature = "temporal"))]
use self::stubs::{Temporal, connect_bucket};

const HEADING: &str = "Scaling out";

// Addresses are parsed by `parse_url` and not by clap, which would repeat a password in its error message.
#[derive(clap::Args)]
#[command(next_help_heading = HEADING)]
pub(crate) struct StorageArgs {
    /// PostgreSQL, as postgres://USER@HOST/NAME. Its password may be in PGPASSWORD
    #[arg(long, env = "RONDO_DATABASE", value_name = "URL", hide_env_values = true)]
    database: Option<String>,
    /// An S3 bucket, as s3://BUCKET/FOLDER, reached by the AWS_ variables [default: the data folder, which all must share]
    #[arg(long, env = "RONDO_BLOBS", value_name = "URL", requires = "database", hide_env_values = true)]
    blobs: Option<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = HEADING)]
pub(crate) struct ClusterArgs {
    #[command(flatten)]
    storage: StorageArgs,
    /// Temporal's address. TEMPORAL_API_KEY and the TEMPORAL_TLS variables secure the connection
    #[arg(long, env = "RONDO_TEMPORAL", value_name = "HOST:PORT", requires = "database", hide_env_values = true)]
    temporal: Option<String>,
    /// Temporal's namespace
    #[arg(long, env = "TEMPORAL_NAMESPACE", value_name = "NAME", default_value = "default", hide_env_values = true)]
    namespace: String,
}

impl StorageArgs {
    /// Gives the storage that the flags name. `database_wait` is how long a database that is down is waited for.
    pub(crate) async fn open(&self, database_wait: Duration) -> Result<Storage> {
        let Some(database) = &self.database else { return Ok(Storage::Embedded) };
        ensure!(cfg!(feature = "temporal"), feature_missing());
        let database = parse_url(database, "--database", "postgres://USER@HOST/NAME")?;
        let bucket = match &self.blobs {
            Some(blobs) => Some(connect_bucket(&parse_url(blobs, "--blobs", "s3://BUCKET/FOLDER")?).await?),
            None => None,
        };
        Ok(Storage::Shared { database, bucket, patience: database_wait })
    }
}

impl ClusterArgs {
    pub(crate) async fn storage(&self, database_wait: Duration) -> Result<Storage> {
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
        Temporal::connect(address, &self.namespace, async { anyhow::Ok(installation_id(&runner.app).await?) })
            .await
            .map(Some)
    }
}

/// Parses a URL that must have the scheme of the example in `form`. `postgresql:` counts as `postgres:`.
fn parse_url(text: &str, flag: &str, form: &str) -> Result<Url, Problem> {
    let has_scheme = |url: &Url| form.starts_with(&format!("{}:", url.scheme().trim_end_matches("ql")));
    let parsed = text.trim().parse().ok().filter(has_scheme);
    parsed.ok_or_else(|| Problem::new(format!("{flag} is not such a URL as {form}"), "write it in that form"))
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

//! Talks to an image's registry. This is the half that runs in a sandbox, as a hidden command of `rondo`.

use std::{env, fs, path::Path, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use oci_client::{
    Client, Reference,
    client::{ClientConfig, ClientProtocol},
    errors::OciDistributionError,
    manifest::OciDescriptor,
    secrets::RegistryAuth,
};
use rondo_core::{
    definition::HostRule,
    text,
    units::{GIB, show_size},
};
use serde::Deserialize;

use super::layer::Unpacker;
use crate::installs::LARGEST_INSTALL;

pub const COMMAND: &str = "__pull-image";
/// The variable that holds the value of an `Authorization` header for the registry, or nothing.
pub(super) const LOGIN: &str = "RONDO_IMAGE_LOGIN";
/// The folder of the sandbox that gets [`ROOT`], with the image's files, and [`VARIABLES`], with its variables.
pub(super) const INTO: &str = "/rondo/into";
pub(super) const ROOT: &str = "root";
pub(super) const VARIABLES: &str = "variables.json";

const MOST_LAYERS: usize = 128;
const LARGEST_DOWNLOAD: u64 = 10 * GIB;
const MOST_FILES: usize = 1_000_000;
const PATIENCE: Duration = Duration::from_mins(1);

/// What the hidden command is to do.
#[derive(Clone, Copy)]
pub enum Task {
    /// Print the digest that a tag stands for.
    Resolve,
    Unpack,
}

impl std::str::FromStr for Task {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "resolve" => Ok(Self::Resolve),
            "unpack" => Ok(Self::Unpack),
            _ => bail!("there is no such task"),
        }
    }
}

#[derive(Deserialize)]
struct ImageConfig {
    architecture: String,
    config: Option<RuntimeConfig>,
}

#[derive(Deserialize)]
struct RuntimeConfig {
    #[serde(rename = "Env")]
    variables: Option<Vec<String>>,
}

pub async fn perform(task: Task, name: &str) -> Result<()> {
    let image: Reference = name.parse()?;
    let login = login(&env::var(LOGIN)?)?;
    let (client, digest) = connect(&image, &login).await?;
    match task {
        Task::Resolve => println!("{digest}"),
        Task::Unpack => unpack(&client, &image, &login).await?,
    }
    Ok(())
}

fn login(authorization: &str) -> Result<RegistryAuth> {
    Ok(match authorization.split_once(' ') {
        Some(("Basic", encoded)) => {
            let decoded = String::from_utf8(BASE64_STANDARD.decode(encoded).context("the login is malformed")?)?;
            let (user, password) = decoded.split_once(':').context("the login has no password")?;
            RegistryAuth::Basic(user.to_owned(), password.to_owned())
        }
        Some((_, token)) => RegistryAuth::Bearer(token.to_owned()),
        None => RegistryAuth::Anonymous,
    })
}

/// Gives a client that reaches the registry, and the image's digest. As with Docker, a registry on this machine may
/// speak plain HTTP.
async fn connect(image: &Reference, login: &RegistryAuth) -> Result<(Client, String)> {
    let ask = async |protocol| {
        let timeout = Some(PATIENCE);
        let config =
            ClientConfig { protocol, read_timeout: timeout, connect_timeout: timeout, ..ClientConfig::default() };
        let client = Client::try_from(config)?;
        client.fetch_manifest_digest(image, login).await.map(|digest| (client, digest))
    };
    let is_local = image.registry().parse::<HostRule>().is_ok_and(|rule| rule.loopback().is_some());
    match ask(ClientProtocol::Https).await {
        Err(OciDistributionError::RequestError(_)) if is_local => ask(ClientProtocol::Http).await,
        answer => answer,
    }
    .map_err(in_plain_words)
}

/// A registry's own words about a login are left out, because they may quote it.
fn in_plain_words(error: OciDistributionError) -> anyhow::Error {
    match error {
        OciDistributionError::UnauthorizedError { .. } | OciDistributionError::AuthenticationFailure(_) => {
            anyhow!("the registry has no such image, or wants another login for it")
        }
        OciDistributionError::RegistryError { envelope, .. } => {
            let codes: Vec<String> = envelope.errors.iter().map(|error| format!("{:?}", error.code)).collect();
            anyhow!("the registry answered {}", codes.join(", "))
        }
        OciDistributionError::ServerError { code, .. } => anyhow!("the registry answered {code}"),
        other => anyhow!(text::one_line(&format!("{:#}", anyhow::Error::from(other)), 400)),
    }
}

async fn unpack(client: &Client, image: &Reference, login: &RegistryAuth) -> Result<()> {
    let (manifest, _, config) = client.pull_manifest_and_config(image, login).await.map_err(in_plain_words)?;
    let config: ImageConfig = serde_json::from_str(&config).context("it is not an image of a file system")?;
    let own_architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    ensure!(
        config.architecture == own_architecture,
        "it is for {}, and this machine is {own_architecture}",
        text::one_line(&config.architecture, 40)
    );
    let count = manifest.layers.len();
    ensure!(count <= MOST_LAYERS, "it has over {MOST_LAYERS} layers");
    let size = |layer: &OciDescriptor| layer.size.unsigned_abs();
    let download = manifest.layers.iter().map(size).fold(0, u64::saturating_add);
    ensure!(download <= LARGEST_DOWNLOAD, "its layers are over {} together", show_size(LARGEST_DOWNLOAD));

    let mut unpacker = Unpacker::new(Path::new(INTO).join(ROOT), LARGEST_INSTALL, MOST_FILES)?;
    for (index, layer) in manifest.layers.into_iter().enumerate() {
        eprintln!("Layer {} of {count}, {}", index + 1, show_size(size(&layer)));
        let file = tempfile::NamedTempFile::new()?;
        // A layer's own addresses would be asked with the registry's login.
        let layer = OciDescriptor { urls: None, ..layer };
        client.pull_blob(image, &layer, tokio::fs::File::create(&file).await?).await.map_err(in_plain_words)?;
        unpacker
            .add(file.as_file(), &layer.media_type)
            .with_context(|| format!("its layer {} is refused", index + 1))?;
    }
    let variables = config.config.and_then(|config| config.variables).unwrap_or_default();
    Ok(fs::write(Path::new(INTO).join(VARIABLES), serde_json::to_vec(&variables)?)?)
}

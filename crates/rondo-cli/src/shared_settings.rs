//! The flags and the prices that the first server of a cluster hands out, and that the other processes take over.
//!
//! What a process is given itself always counts. Where that differs from the first server's, the process says so.

use std::{
    fs::{self, File},
    path::Path,
    time::Duration,
};

use anyhow::Result;
use rondo_app::{App, Storage, cluster::installation, read_prices_and_file};
use rondo_core::{prices::Prices, text};
use rondo_sandbox::lock;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use crate::join_file::{self, Addresses, JoinFile};

/// The interval at which a process looks whether the first server has been started with other settings.
const LOOKED_AT_EVERY: Duration = Duration::from_secs(5);
/// Of the servers that share a data folder, the one that holds this file is the first.
const FIRST_LOCK: &str = "first.lock";

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Settings {
    /// The value of each flag that was given, under the name of its field.
    flags: Map<String, Value>,
    /// The text of `prices.toml`.
    prices: String,
}

/// One process's part in the sharing of settings.
pub(crate) enum Sharing {
    /// The process is in no cluster.
    Alone,
    /// It is the first server, and gathers its own settings to hand them out.
    First { addresses: Addresses, first: Settings, lock: File },
    /// It has found these settings of the first server's.
    Other(Settings),
}

impl Sharing {
    /// A server that has `addresses` to hand out is the first if none has been before, or if its data folder is that
    /// server's.
    pub(crate) async fn find(storage: &Storage, data: &Path, addresses: Option<Addresses>) -> Result<Self> {
        if matches!(storage, Storage::Embedded) {
            return Ok(Self::Alone);
        }
        let stored = installation::settings_in(storage.clone(), data).await?;
        if let Some(addresses) = addresses.filter(|_| stored.is_none() || data.join(join_file::NAME).exists())
            && let Some(lock) = lock::try_acquire(&data.join(FIRST_LOCK))?
        {
            return Ok(Self::First { addresses, first: Settings::default(), lock });
        }
        Ok(Self::Other(parse(stored)?))
    }

    /// Gives the flags that the process is to use, of which `own` are those that it was given.
    pub(crate) fn flags<Flags: Serialize + DeserializeOwned>(&mut self, own: Flags) -> Result<Flags> {
        let is_given = |value: &Value| !value.is_null() && value.as_array().is_none_or(|values| !values.is_empty());
        let mut flags: Map<String, Value> = serde_json::from_value(serde_json::to_value(&own)?)?;
        match self {
            Self::Alone => return Ok(own),
            Self::First { first, .. } => {
                first.flags.extend(flags.into_iter().filter(|(_, value)| is_given(value)));
                return Ok(own);
            }
            Self::Other(first) => {
                for (name, value) in &mut flags {
                    match first.flags.get(name) {
                        Some(shared) if !is_given(value) => *value = shared.clone(),
                        shared if is_given(value) && shared != Some(value) => {
                            disagree(&format!("--{}", name.replace('_', "-")), "leave the flag out");
                        }
                        _ => {}
                    }
                }
            }
        }
        Ok(serde_json::from_value(flags.into())?)
    }

    /// Gives the prices that the process is to use.
    pub(crate) fn prices(&mut self, data: &Path) -> Result<Prices> {
        let (own, file) = read_prices_and_file(data)?;
        let text = text::decode(&file)?.to_string();
        match self {
            Self::Alone => {}
            Self::First { first, .. } => first.prices = text,
            Self::Other(first) => {
                let shared = Prices::with_overrides(first.prices.as_bytes())?;
                if text.is_empty() {
                    return Ok(shared);
                } else if own != shared {
                    disagree("prices.toml", "remove the file");
                }
            }
        }
        Ok(own)
    }

    /// Hands out the first server's settings, or in another process watches them. Call it once the process has joined.
    /// The first server must hold the file that this gives for as long as it runs.
    pub(crate) async fn start(self, app: &App) -> Result<Option<File>> {
        let known = match self {
            Self::Alone => return Ok(None),
            Self::First { addresses, first, lock } => {
                let file = app.data.0.join(join_file::NAME);
                let was_first = file.exists();
                // The file comes first, so that a crash never leaves settings that no server could change.
                JoinFile::write(addresses, &app.data)?;
                if installation::hand_out(app, &serde_json::to_string(&first)?, was_first).await? {
                    tracing::info!(file = %file.display(), "other servers and workers join with --join and a copy of this file");
                    return Ok(Some(lock));
                }
                fs::remove_file(file)?;
                first
            }
            Self::Other(first) => first,
        };
        tokio::spawn(watch(app.clone(), known));
        Ok(None)
    }
}

async fn watch(app: App, mut known: Settings) {
    loop {
        tokio::time::sleep(LOOKED_AT_EVERY).await;
        // The reconcilers report a database that is down.
        let Ok(Ok(latest)) = installation::settings(&app).await.map(parse) else { continue };
        if latest != known {
            tracing::warn!(
                "the first server now has other flags or prices; start this process again to take them over"
            );
            known = latest;
        }
    }
}

fn parse(stored: Option<String>) -> serde_json::Result<Settings> {
    Ok(stored.as_deref().map(serde_json::from_str).transpose()?.unwrap_or_default())
}

fn disagree(setting: &str, remedy: &str) {
    tracing::warn!(
        "{setting} differs from the first server's, and this process goes by its own; {remedy} to follow that server"
    );
}

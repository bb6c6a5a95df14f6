//! The installation that servers and workers join, and the settings that its first server hands out to them.

use std::path::Path;

use rondo_store::cluster::installation;

use crate::{App, DataFolder, Result, Storage};

/// Gives the id of the installation that shares the database, which the first caller founds.
pub async fn id(app: &App) -> Result<String> {
    Ok(installation::join(&app.store, &app.blobs).await?)
}

/// Reads the first server's settings before there is an [`App`], which is made with them.
pub async fn settings_in(storage: Storage, data: &Path) -> Result<Option<String>> {
    let (store, _) = storage.open(&DataFolder::create(data).map_err(anyhow::Error::from)?).await?;
    let settings = installation::settings(&mut store.read()).await;
    store.close().await;
    Ok(settings?)
}

pub async fn settings(app: &App) -> Result<Option<String>> {
    Ok(installation::settings(&mut app.read()).await?)
}

/// Stores the first server's settings, and tells whether it did. If several new servers start together, only one does.
pub async fn hand_out(app: &App, settings: &str, was_first: bool) -> Result<bool> {
    Ok(installation::set_settings(&app.store, settings, was_first).await?)
}

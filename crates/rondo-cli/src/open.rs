//! Puts the program's parts together: the application with the adapters, and a runner on top of it.

use std::path::Path;

use anyhow::Result;
use rondo_app::{App, Options};
use rondo_runner::Runner;

pub(crate) async fn open_runner(data: &Path, options: Options) -> Result<Runner> {
    Runner::new(App::open(data, Options { adapters: rondo_compat::ADAPTERS, ..options }).await?)
}

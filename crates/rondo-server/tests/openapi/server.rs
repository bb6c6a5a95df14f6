//! A server in this process, which starts no runs.

use std::num::NonZeroU32;

use anyhow::Result;
use reqwest::{Client, Method, RequestBuilder};
use rondo_app::{App, Options, identity::orgs};
use tempfile::TempDir;
use tokio::net::TcpListener;

pub(crate) struct Server {
    pub(crate) app: App,
    pub(crate) url: String,
    pub(crate) admin_key: String,
    client: Client,
    _data: TempDir,
}

impl Server {
    pub(crate) async fn start() -> Result<Self> {
        let data = TempDir::new()?;
        let app = App::open(&data.path().join("data"), Options::default()).await?;
        let mut admin_key = String::new();
        orgs::bootstrap(&app, |key| {
            admin_key.clone_from(&key.0);
            Ok(())
        })
        .await?;
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", listener.local_addr()?);
        tokio::spawn(axum::serve(listener, rondo_server::router(app.clone(), NonZeroU32::MAX, None)).into_future());
        Ok(Self { app, url, admin_key, client: Client::builder().no_proxy().build()?, _data: data })
    }

    /// Begins a request that carries no key.
    pub(crate) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url))
    }
}

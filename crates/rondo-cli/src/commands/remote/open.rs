//! `rondo open`: prints a one-time link that signs in to the web app.

use anyhow::Result;
use reqwest::Method;
use rondo_api::SignInLink;
use rondo_core::text;

use super::{client::Client, print::Printer};
use crate::show;

pub(super) async fn run(client: &Client, print: &Printer) -> Result<()> {
    let link = client.call_bare::<SignInLink>(Method::POST, "/sign_in_links").await?;
    if print.json {
        show::json(&link);
    } else {
        show::out(text::plain(&link.read()?.url));
    }
    Ok(())
}

//! Contexts: a document and a feed that a project's loops and people share. One exists once it is written to.
//!
//! Nothing is overwritten. An update names the version that it was made from, and is refused if that is not the latest.

use jiff::Timestamp;
use rondo_core::{
    definition::plain_name,
    identity::access::{Author, Caller, Denied, KeyScope},
    memory::contexts::{ContextEntry, ContextPart, ContextSummary},
    page::{Listing, Page},
    text,
};
use rondo_store::{Tx, memory::contexts};
use uuid::Uuid;

use crate::{App, Result, base::audit};

const LONGEST_DOCUMENT: usize = 256 * 1024;
const LONGEST_POST: usize = 16 * 1024;

pub async fn list(app: &App, caller: &Caller) -> Result<Vec<ContextSummary>> {
    caller.needs(KeyScope::Read)?;
    Ok(contexts::list(&mut app.read(), caller.project).await?)
}

/// Gives the latest version of a context's document, if it has one.
pub async fn document(app: &App, reader: Author<'_>, name: &str) -> Result<Option<ContextEntry>> {
    Ok(contexts::latest_version(&mut app.read(), reader.project(KeyScope::Read)?, name).await?)
}

pub async fn entries(
    app: &App,
    reader: Author<'_>,
    name: &str,
    part: ContextPart,
    page: &Page,
) -> Result<Listing<ContextEntry>> {
    Ok(contexts::entries(&mut app.read(), reader.project(KeyScope::Read)?, name, part, page).await?)
}

/// `based_on` is 0 for a document that has no version yet.
pub async fn update(app: &App, author: Author<'_>, name: &str, document: &str, based_on: u64) -> Result<ContextEntry> {
    let project = author.project(KeyScope::Write)?;
    let document = text::plain(document);
    if document.len() > LONGEST_DOCUMENT {
        return Err(Denied::invalid("text", "it is over 256 KiB", "keep only what later runs need").into());
    }
    let mut tx = app.write(project).await?;
    let current =
        contexts::latest_version(&mut tx, project, name).await?.and_then(|latest| latest.version).unwrap_or(0);
    if current != based_on {
        let remedy = "read it again, and make your change to that";
        return Err(Denied::Conflict(format!("the context is at version {current}, not {based_on}; {remedy}")).into());
    }
    let entry = insert(&mut tx, author, name, Some(current + 1), document, app.now()).await?;
    tx.commit().await?;
    Ok(entry)
}

pub async fn post_to_feed(app: &App, author: Author<'_>, name: &str, post: &str) -> Result<ContextEntry> {
    let project = author.project(KeyScope::Write)?;
    let post = text::filled("text", post, LONGEST_POST).map_err(Denied::from)?;
    let mut tx = app.write(project).await?;
    let entry = insert(&mut tx, author, name, None, post, app.now()).await?;
    tx.commit().await?;
    Ok(entry)
}

/// Posts how a run ended. A post that is too long is cut, since nobody is there to be refused.
pub(crate) async fn post_result(tx: &mut Tx, run: Author<'_>, name: &str, post: &str, now: Timestamp) -> Result<()> {
    insert(tx, run, name, None, text::plain(&text::head(post.trim(), LONGEST_POST)), now).await.map(drop)
}

async fn insert(
    tx: &mut Tx,
    author: Author<'_>,
    name: &str,
    version: Option<u64>,
    text: String,
    now: Timestamp,
) -> Result<ContextEntry> {
    let entry = ContextEntry {
        id: Uuid::now_v7().into(),
        name: plain_name(name).map_err(|problem| Denied::from(problem.at_key("name")))?,
        version,
        text,
        author: author.name(),
        run_id: author.run().map(|(_, run)| run),
        created_at: now,
    };
    contexts::insert(tx, author.project(KeyScope::Write)?, &entry).await?;
    audit::record_author(tx, author, "context.write", name, now).await?;
    Ok(entry)
}

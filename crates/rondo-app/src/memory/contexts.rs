//! Contexts: a document and a feed that a project's loops and people share. One exists once it is written to.
//!
//! Nothing is overwritten. An update names the version that it was made from, and is refused if that is not the latest.
//!
//! A personal loop writes to a context of its owner's, which lies over the project's of the same name. The owner
//! reaches the project's as `team:NAME`.

use jiff::Timestamp;
use rondo_core::{
    definition::plain_name,
    identity::access::{Author, Caller, Denied, KeyScope},
    memory::contexts::{ContextEntry, ContextPart, ContextSummary, TEAM_PREFIX},
    page::{Listing, Page},
    text,
};
use rondo_store::{
    Conn, Tx,
    memory::contexts::{self, ContextKey},
};

use crate::{App, Result, base::audit};

const LONGEST_DOCUMENT: usize = 256 * 1024;
const LONGEST_POST: usize = 16 * 1024;

pub async fn list(app: &App, caller: &Caller) -> Result<Vec<ContextSummary>> {
    caller.needs(KeyScope::Read)?;
    let db = &mut app.read();
    let own = contexts::list(db, caller.project, Some(caller.actor)).await?;
    let mut all = contexts::list(db, caller.project, None).await?;
    for shared in all.iter_mut().filter(|shared| own.iter().any(|own| own.name == shared.name)) {
        shared.name.insert_str(0, TEAM_PREFIX);
    }
    all.extend(own);
    all.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(all)
}

/// Gives the latest version of a context's document, if it has one.
pub async fn document(app: &App, reader: Author<'_>, name: &str) -> Result<Option<ContextEntry>> {
    Ok(contexts::latest_version(&mut app.read(), key_to_read(reader, name)?).await?)
}

pub async fn entries(
    app: &App,
    reader: Author<'_>,
    name: &str,
    part: ContextPart,
    page: &Page,
) -> Result<Listing<ContextEntry>> {
    Ok(contexts::entries(&mut app.read(), key_to_read(reader, name)?, part, page).await?)
}

/// `based_on` is 0 for a document that has no version yet.
pub async fn update(app: &App, author: Author<'_>, name: &str, document: &str, based_on: u64) -> Result<ContextEntry> {
    let project = author.project(KeyScope::Write)?;
    let document = text::plain(document);
    if document.len() > LONGEST_DOCUMENT {
        return Err(Denied::invalid("text", "it is over 256 KiB", "keep only what later runs need").into());
    }
    let mut tx = app.write(project).await?;
    let key = key_to_write(&mut tx, author, name, ContextPart::Versions).await?;
    let current = contexts::latest_version(&mut tx, key).await?.and_then(|latest| latest.version).unwrap_or(0);
    if current != based_on {
        let remedy = "read it again, and make your change to that";
        return Err(Denied::Conflict(format!("the context is at version {current}, not {based_on}; {remedy}")).into());
    }
    let entry = insert(&mut tx, author, key, Some(current + 1), document, app.now()).await?;
    tx.commit().await?;
    Ok(entry)
}

pub async fn post_to_feed(app: &App, author: Author<'_>, name: &str, post: &str) -> Result<ContextEntry> {
    let project = author.project(KeyScope::Write)?;
    let post = text::filled("text", post, LONGEST_POST).map_err(Denied::from)?;
    let mut tx = app.write(project).await?;
    let key = key_to_write(&mut tx, author, name, ContextPart::Feed).await?;
    let entry = insert(&mut tx, author, key, None, post, app.now()).await?;
    tx.commit().await?;
    Ok(entry)
}

/// Posts how a run ended. A post that is too long is cut, since nobody is there to be refused.
pub(crate) async fn post_result(tx: &mut Tx, run: Author<'_>, name: &str, post: &str, now: Timestamp) -> Result<()> {
    let key = key_to_write(tx, run, name, ContextPart::Feed).await?;
    insert(tx, run, key, None, text::plain(&text::head(post.trim(), LONGEST_POST)), now).await.map(drop)
}

fn key_to_read<'a>(reader: Author<'_>, name: &'a str) -> Result<ContextKey<'a>, Denied> {
    // No context can have a name that is not plain, and one with a slash would reach into another person's.
    key(reader, KeyScope::Read, name)
        .and_then(|key| plain_name(key.name).map(|_| key).or(Err(Denied::NotFound("context"))))
}

/// A person writes to their personal context if the project has none of that name, or if it has a document of its own.
async fn key_to_write<'a>(
    db: &mut Conn,
    author: Author<'_>,
    name: &'a str,
    part: ContextPart,
) -> Result<ContextKey<'a>> {
    let own = key(author, KeyScope::Write, name)?;
    plain_name(own.name).map_err(|problem| Denied::from(problem.at_key("name")))?;
    if author.run().is_some() || own.private_to.is_none() {
        return Ok(own);
    }
    let shared = ContextKey { private_to: None, ..own };
    let personal = contexts::list(db, own.project, own.private_to).await?.into_iter().find(|it| it.name == own.name);
    Ok(match personal {
        Some(personal) if part == ContextPart::Versions && personal.version > 0 => own,
        Some(_) if !contexts::exists(db, shared).await? => own,
        _ => shared,
    })
}

fn key<'a>(author: Author<'_>, scope: KeyScope, name: &'a str) -> Result<ContextKey<'a>, Denied> {
    let project = author.project(scope)?;
    Ok(match name.strip_prefix(TEAM_PREFIX) {
        Some(name) => ContextKey { project, private_to: None, name },
        None => ContextKey { project, private_to: author.viewer(), name },
    })
}

async fn insert(
    tx: &mut Tx,
    author: Author<'_>,
    key: ContextKey<'_>,
    version: Option<u64>,
    text: String,
    now: Timestamp,
) -> Result<ContextEntry> {
    let entry = ContextEntry {
        id: rondo_store::ids::next(),
        name: key.name.to_owned(),
        version,
        text,
        author: author.name(),
        run_id: author.run().map(|(_, run)| run),
        created_at: now,
    };
    contexts::insert(tx, key, &entry).await?;
    audit::record_author(tx, author, "context.write", key.name, now).await?;
    Ok(entry)
}

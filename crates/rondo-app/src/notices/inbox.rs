//! Reading notices, and marking them as read.

use rondo_core::{
    identity::access::{Caller, Denied, KeyScope},
    ids::NoticeId,
    notices::{ListedNotice, Notice},
    page::{Listing, Page},
};
use rondo_store as store;

use crate::{App, Result};

/// With `only_unread`, it lists what waits in the inbox. Otherwise it also lists the notices that only went elsewhere.
pub async fn list(app: &App, caller: &Caller, only_unread: bool, page: &Page) -> Result<Listing<ListedNotice>> {
    caller.needs(KeyScope::Read)?;
    let db = &mut app.read();
    let mut listing = store::delivery::notices::list(db, caller.into(), only_unread, page).await?;
    for listed in &mut listing.items {
        listed.messages = store::delivery::outbox::of_notice(db, listed.notice.id).await?;
    }
    Ok(listing)
}

/// Lists the newest notices that wait in the inbox, without the state of their messages.
pub async fn unread(app: &App, caller: &Caller, limit: u16) -> Result<Vec<Notice>> {
    caller.needs(KeyScope::Read)?;
    let listing = store::delivery::notices::list(&mut app.read(), caller.into(), true, &Page::first(limit)).await?;
    Ok(listing.items.into_iter().map(|listed| listed.notice).collect())
}

/// It stops counting at `limit`.
pub async fn count_unread(app: &App, caller: &Caller, limit: u16) -> Result<u64> {
    caller.needs(KeyScope::Read)?;
    Ok(store::delivery::notices::count_unread(&mut app.read(), caller.into(), limit.into()).await?)
}

pub async fn mark_read(app: &App, caller: &Caller, id: NoticeId) -> Result<()> {
    caller.needs(KeyScope::Write)?;
    let is_found = store::delivery::notices::mark_read(&app.store, caller.into(), id).await?;
    Ok(is_found.then_some(()).ok_or(Denied::NotFound("notice"))?)
}

/// `newest` is the newest notice that the caller has seen, so that one which has come since stays unread.
pub async fn mark_all_read(app: &App, caller: &Caller, newest: NoticeId) -> Result<()> {
    caller.needs(KeyScope::Write)?;
    Ok(store::delivery::notices::mark_read_up_to(&app.store, caller.into(), newest).await?)
}

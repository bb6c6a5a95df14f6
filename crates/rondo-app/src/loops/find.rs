//! Finding and listing loops, with the caller's rights checked.

use rondo_core::{
    definition::{Definition, repo_key},
    identity::{
        AuditEntry,
        access::{Action, Caller, Denied, KeyScope},
    },
    ids::{Home, LoopId},
    loops::{Loop, history::Revision, naming},
    page::{Listing, Page},
};
use rondo_store as store;
use rondo_store::{Conn, loops::LoopFilter};

use crate::{App, Result};

pub async fn find(app: &App, caller: &Caller, id: LoopId) -> Result<Loop> {
    caller.needs(KeyScope::Read)?;
    find_for(app, caller, id, Action::Use).await
}

/// Checks the caller's right to do something to the loop, but not the key's scopes.
pub async fn find_for(app: &App, caller: &Caller, id: LoopId, action: Action) -> Result<Loop> {
    authorise(&mut app.read(), caller, id, action).await
}

pub async fn find_by_name_or_id(app: &App, caller: &Caller, name_or_id: &str) -> Result<Loop> {
    caller.needs(KeyScope::Read)?;
    find(app, caller, id_of(app, caller, name_or_id).await?).await
}

/// It checks no right, which is left to whatever is then done with the id.
pub async fn id_of(app: &App, caller: &Caller, name_or_id: &str) -> Result<LoopId> {
    if let Ok(id) = name_or_id.parse() {
        return Ok(id);
    }
    let mut found = named(app, caller, name_or_id).await?;
    // An admin may halt another person's personal loop by its name, but no refusal may list that among the choices.
    if found.len() > 1 {
        found.retain(|loop_| is_visible(loop_, caller));
    }
    let only = naming::only(name_or_id, found).map_err(Denied::from)?;
    Ok(only.ok_or(Denied::NotFound("loop"))?.id)
}

/// Finds the id of a visible loop by its name, for a key that may fire loops and perhaps not read them.
pub async fn id_to_fire(app: &App, caller: &Caller, name: &str) -> Result<Option<LoopId>> {
    caller.needs(KeyScope::Fire)?;
    let mut found = named(app, caller, name).await?;
    found.retain(|loop_| is_visible(loop_, caller));
    Ok(naming::only(name, found).map_err(Denied::from)?.map(|loop_| loop_.id))
}

/// Finds the loop that has a definition's name, and could not share it with a loop on that definition's repositories.
pub async fn replaced_by(app: &App, caller: &Caller, definition: &Definition) -> Result<Option<Loop>> {
    caller.needs(KeyScope::Read)?;
    let keys: Vec<String> = definition.repos.iter().map(|it| repo_key(&it.repo)).collect();
    let mut found = named(app, caller, &definition.name).await?;
    found.retain(|loop_| is_visible(loop_, caller) && !loop_.may_share_its_name(&keys));
    Ok(naming::only(&definition.name, found).map_err(Denied::from)?)
}

/// A filter's name may have a repository before it, as in `billing/nightly`.
pub async fn list(app: &App, caller: &Caller, filter: LoopFilter<'_>, page: &Page) -> Result<Listing<Loop>> {
    caller.needs(KeyScope::Read)?;
    let db = &mut app.read();
    if let LoopFilter::Named(name) = filter
        && let (Some(repo), name) = naming::split(name)
    {
        // The database does not know a loop's repository, so the page is cut from all loops of that name.
        let whole = Page { limit: u16::MAX, starting_after: page.starting_after.clone() };
        let mut items = store::loops::list(db, caller.into(), LoopFilter::Named(name), &whole).await?.items;
        items.retain(|loop_| loop_.goes_by(Some(repo)));
        let has_more = items.len() > usize::from(page.limit);
        items.truncate(usize::from(page.limit));
        return Ok(Listing { items, has_more });
    }
    Ok(store::loops::list(db, caller.into(), filter, page).await?)
}

pub async fn has_any(app: &App, caller: &Caller) -> Result<bool> {
    caller.needs(KeyScope::Read)?;
    Ok(store::loops::has_any(&mut app.read(), caller.into()).await?)
}

/// Lists loops by their position, for APIs that page by offset. It also counts all of them.
pub async fn list_from(app: &App, caller: &Caller, offset: u64, limit: u64) -> Result<(Vec<Loop>, u64)> {
    caller.needs(KeyScope::Read)?;
    Ok(store::loops::list_from(&mut app.read(), caller.into(), offset, limit).await?)
}

/// Other people's personal loops count too.
pub async fn pool_size(app: &App, caller: &Caller, pool: &str) -> Result<u64> {
    caller.needs(KeyScope::Read)?;
    Ok(store::loops::count_in_pool(&mut app.read(), caller.project, pool).await?)
}

pub async fn revisions(app: &App, caller: &Caller, id: LoopId, page: &Page) -> Result<Listing<Revision>> {
    find(app, caller, id).await?;
    Ok(store::loops::revisions::list(&mut app.read(), id, page).await?)
}

/// Whoever may read a loop may see who has changed or fired it.
pub async fn audit_log(app: &App, caller: &Caller, id: LoopId, page: &Page) -> Result<Listing<AuditEntry>> {
    find(app, caller, id).await?;
    Ok(store::identity::audit::list_for_loop(&mut app.read(), id, page).await?)
}

/// Loads a loop for an action. Another project's loop is not found, just as one that does not exist.
pub(crate) async fn authorise(db: &mut Conn, caller: &Caller, id: LoopId, action: Action) -> Result<Loop> {
    let found = store::loops::find(db, id).await?.filter(|found| found.home == Home::Served(caller.project));
    let found = found.ok_or(Denied::NotFound("loop"))?;
    caller.may(action, &found.state.ownership)?;
    Ok(found)
}

/// Lists the loops that a name fits, those that are personal to someone else included.
async fn named(app: &App, caller: &Caller, name: &str) -> Result<Vec<Loop>> {
    let (repo, name) = naming::split(name);
    let mut found = store::loops::named(&mut app.read(), Home::Served(caller.project), name).await?;
    found.retain(|loop_| loop_.goes_by(repo));
    Ok(found)
}

fn is_visible(loop_: &Loop, caller: &Caller) -> bool {
    loop_.state.ownership.private_to().is_none_or(|owner| owner == caller.actor)
}

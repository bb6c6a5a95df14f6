//! Keeps the text of a loop file with each revision, so that its comments and its order outlast every edit.
//!
//! Invariant: a revision's text has exactly that revision's keys.

use rondo_core::{
    definition::{Definition, file_with_keys},
    identity::access::Denied,
    loops::{Loop, history::Revision},
};
use rondo_store::{Conn, loops::revisions};

use crate::{App, Result};

/// Gives a loop another definition, and gives the text to store with it. That is `written` if there is one, and else the
/// last text, changed as far as the keys have. A change of comments alone makes a revision too.
pub(crate) async fn revise(
    db: &mut Conn,
    loop_: &mut Loop,
    definition: Definition,
    written: Option<&str>,
) -> Result<Option<String>> {
    let last = revisions::find(db, loop_.id, loop_.revision).await?;
    let base = written.or(last.as_ref().and_then(|last| last.text.as_deref()));
    let text = base.map(|base| file_with_keys(Some(base), definition.keys())).transpose().map_err(Denied::from)?;
    loop_.redefine(definition);
    if written.is_some() && last.is_some_and(|last| last.revision == loop_.revision && last.file().ok() != text) {
        loop_.revision += 1;
    }
    Ok(text)
}

/// Finds one revision of a loop that the caller has been given.
pub async fn revision(app: &App, loop_: &Loop, number: u64) -> Result<Revision> {
    Ok(revisions::find(&mut app.read(), loop_.id, number).await?.ok_or(Denied::NotFound("revision"))?)
}

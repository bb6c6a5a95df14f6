//! Keeps the index of what each loop waits for, and so the list of repositories that are polled.

use std::collections::BTreeSet;

use jiff::Timestamp;
use rondo_core::loops::Loop;
use rondo_store::{
    Tx,
    events::{
        subscriptions,
        threads::{self, Thread},
        watches,
    },
};

use crate::Result;

/// Makes the index match the loop's triggers.
pub(super) async fn update(tx: &mut Tx, loop_: &Loop, now: Timestamp) -> Result<()> {
    let project = loop_.home.project();
    let earlier_repos = subscriptions::delete(tx, loop_.id).await?;
    let mut wanted = BTreeSet::new();
    for trigger in loop_.definition.triggers.iter().filter(|_| !loop_.state.is_archived()) {
        for pattern in trigger.patterns() {
            wanted.extend(trigger.repos(&loop_.definition, pattern).into_iter().map(|repo| (repo, pattern)));
        }
    }
    for (repo, pattern) in &wanted {
        subscriptions::insert(tx, project, repo, pattern, loop_.id).await?;
        if !repo.is_empty() {
            watches::insert(tx, project, repo, now).await?;
        }
    }
    let thread_repos = threads::repos_of(tx, loop_.id).await?;
    if !thread_repos.is_empty() {
        // Whether a thread is still listened to depends on its loop's row, which the caller has yet to save.
        rondo_store::loops::save(tx, loop_).await?;
    }
    for repo in &thread_repos {
        watches::insert(tx, project, repo, now).await?;
    }
    for repo in earlier_repos.iter().chain(&thread_repos) {
        watches::delete_if_unused(tx, project, repo).await?;
    }
    Ok(())
}

/// Has a loop hear the comments on an issue or a pull request, with no trigger.
pub(crate) async fn listen_to(tx: &mut Tx, thread: &Thread, now: Timestamp) -> Result<()> {
    threads::save(tx, thread).await?;
    Ok(watches::insert(tx, thread.project_id, &thread.repo, now).await?)
}

//! Moves a loop into one of its project's repositories, by a pull request that adds its file. The sync after the merge
//! does the rest.

use rondo_core::{
    definition::{file_with_keys, repo_key, slug},
    delivery::pulls::PullState,
    identity::access::{Action, Caller, Denied, KeyScope, Visibility},
    ids::LoopId,
    loops::{Loop, history::Move, repository::Repository},
    text::{self, markdown::inert},
};
use rondo_forge::{NewCommit, NewPull};
use rondo_store as store;
use serde_json::json;

use super::files::{FOLDER, fetch_head};
use crate::{App, Result, base::audit, loops, resources::forges::ForgeClient};

/// Asking again gives the loop with the pull request that is open.
pub async fn move_loop(app: &App, caller: &Caller, id: LoopId, to: Option<&str>) -> Result<Loop> {
    caller.needs(KeyScope::Write)?;
    let loop_ = loops::find_for(app, caller, id, Action::Use).await?;
    if loop_.state.pending_move.is_none() {
        loop_.state.check_editable()?;
    }
    caller.may(Action::Edit, &loop_.state.ownership)?;
    let conflict = |message: String| Err(Denied::Conflict(message).into());
    if loop_.state.ownership.visibility == Visibility::Personal {
        return conflict("a loop in the repository is the team's; make it so first".into());
    }
    if let Some(pending) = &loop_.state.pending_move {
        if to.is_some() {
            let wanted = destination(app, &loop_, to).await?;
            if !wanted.holds(&loop_) {
                return conflict(format!("{} is moving the loop elsewhere; close it first", pending.url));
            }
        }
        return Ok(loop_);
    }
    let home = destination(app, &loop_, to).await?;
    let key = [repo_key(&home.repo)];
    let namesakes = store::loops::named(&mut app.read(), loop_.home, &loop_.definition.name).await?;
    if namesakes.iter().any(|other| other.id != id && (!other.may_share_its_name(&key) || home.holds(other))) {
        return conflict(format!("{} has a loop of this name already; rename one", home.repo));
    }
    let Some(client) = ForgeClient::find(app, caller.project, &home.repo).await? else {
        return conflict(format!("no connection serves {}; commit what `rondo export` writes", home.repo));
    };
    let pending = match offer_file(app, &loop_, &client, &home.repo).await {
        Ok(pending) => pending,
        Err(error) => return conflict(text::one_line(&format!("the pull request cannot be opened: {error:#}"), 1000)),
    };

    let mut tx = app.write(caller.project).await?;
    let mut current = store::loops::load(&mut tx, id).await?;
    if current.revision != loop_.revision {
        return conflict(format!("the loop was edited meanwhile; close {}, and move it again", pending.url));
    }
    current.state.pending_move = Some(pending);
    store::loops::save(&mut tx, &current).await?;
    audit::record(&mut tx, caller, "loop.move", id, app.now()).await?;
    tx.commit().await?;
    Ok(current)
}

/// Gives the repository that is named, or else the one that the loop goes by, or else the project's only one.
async fn destination(app: &App, loop_: &Loop, to: Option<&str>) -> Result<Repository> {
    let all = store::loops::repositories::list(&mut app.read(), loop_.home.project()).await?;
    if all.is_empty() {
        let message = "the project keeps no loops in a repository; `rondo sync REPO` names one";
        return Err(Denied::Conflict(message.into()).into());
    }
    let own = loop_.repository().filter(|own| all.iter().any(|synced| repo_key(&synced.repo) == *own));
    Ok(Repository::choose(all, to.or(own.as_deref()))?)
}

/// The same loop on the same commit gives the same branch, so a try that was cut short is taken up again.
async fn offer_file(app: &App, loop_: &Loop, client: &ForgeClient, repo: &str) -> anyhow::Result<Move> {
    let name = slug(&loop_.definition.name);
    let mut keys = loop_.definition.keys().clone();
    // A file with no `repos` would work on the repository that holds it.
    if keys["repos"].is_null() && loop_.definition.working_agents().all(|agent| agent.role.is_none()) {
        keys["repos"] = json!([]);
    }
    let base = fetch_head(app, loop_.home.project(), Some(client), repo).await?;
    let mut path = format!("{FOLDER}/{name}.md");
    if name.eq_ignore_ascii_case("readme") || !app.mirrors.paths(&base, &[&path]).await?.is_empty() {
        path = format!("{FOLDER}/{name}-{}.md", &loop_.id.to_string()[28..]);
    }
    let title = format!("Keep the loop {name} in the repository");
    let by = client.api.committer().await?;
    let deliver = &loop_.definition.deliver;
    let message = if deliver.sign_off { format!("{title}\n\nSigned-off-by: {}", by.author) } else { title.clone() };
    let new = NewCommit { by: &by, message: &message, date: loop_.created_at };
    let written = loops::revision(app, loop_, loop_.revision).await?.text;
    let commit = app.mirrors.add(&base, (&path, &file_with_keys(written.as_deref(), &keys)?), new).await?;
    let remote = client.remote().await?;
    let branch = app.mirrors.free_branch(&remote, &format!("{}move-{name}-{commit:.8}", deliver.branch_prefix)).await?;
    if app.mirrors.look_up(&remote, &format!("refs/heads/{branch}")).await?.is_none() {
        let commit = client.upload(app, &base, &commit, &by).await?;
        client.set_branch(app, &base, &commit, &branch, &by, true).await?;
    }
    let body = format!(
        "Once this is merged, {} decides what the loop does, and it can no longer be edited through an API. It keeps \
         its id, its runs and its status as long as the file keeps its `name`.",
        inert(&path)
    );
    let opened = match client.api.pull_from(&branch, loop_.created_at).await? {
        Some(earlier) if earlier.state == PullState::Open => earlier,
        _ => {
            let target = &client.api.default_branch().await?;
            client
                .api
                .open_pull(NewPull { branch: &branch, target, title: &title, body: &body, is_draft: false })
                .await?
        }
    };
    Ok(Move { number: opened.number, url: opened.url })
}

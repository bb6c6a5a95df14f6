//! Finds out whether a project's connections may do what its loops need, on the repositories themselves.

use std::{collections::BTreeMap, time::Duration};

use anyhow::bail;
use rondo_core::{
    definition::{Definition, ForgeConnection, repo_key},
    identity::access::Caller,
    ids::ProjectId,
    problem::Problem,
};
use rondo_forge::{Needs, Unavailable, status_of};
use rondo_store as store;
use tokio::time::timeout;

use super::{
    connections::{self, Saved},
    forges::ForgeClient,
};
use crate::{App, Result};

/// Saving a loop waits so long for each forge. One that does not answer is asked again before each run.
const PATIENCE: Duration = Duration::from_secs(8);
/// The test of a connection tries so many repositories.
const MOST_TRIED: usize = 20;

/// Lists the repositories on forges in which a definition needs more than `before` did, each with what it needs.
pub(crate) fn new_needs(definition: &Definition, before: Option<&Definition>) -> BTreeMap<String, Needs> {
    let needs_of = |definition: &Definition| -> BTreeMap<String, Needs> {
        let repos = definition.named_repos().filter(|repo| repo.contains("://"));
        repos.map(|repo| (repo_key(repo), Needs::of(definition, repo))).collect()
    };
    let known = before.map(needs_of).unwrap_or_default();
    let mut needs = needs_of(definition);
    needs.retain(|repo, needs| known.get(repo).is_none_or(|known| known.with(*needs) != *known));
    needs
}

/// Lists the rights that the forges refuse outright.
pub(crate) async fn missing(app: &App, project: ProjectId, needs: &BTreeMap<String, Needs>) -> Result<Vec<Problem>> {
    let mut problems = Vec::new();
    for (repo, needs) in needs {
        if let Some(client) = ForgeClient::find(app, project, repo).await?
            && let Ok(Ok(found)) = timeout(PATIENCE, client.api.missing_rights(*needs)).await
        {
            problems.extend(found.into_iter().map(|problem| problem.at_key("repos")));
        }
    }
    Ok(problems)
}

/// Tests a connection on the repositories of the loops that it serves, for what those need. While it serves no loop, it
/// must be able to turn issues into pull requests in the repositories that it names, or else in one that it reaches.
pub(crate) async fn test_connection(app: &App, caller: &Caller, saved: &Saved<ForgeConnection>) -> anyhow::Result<()> {
    let mut needed = needs_of_loops(app, caller, &saved.name).await?;
    if needed.is_empty() {
        needed.extend(saved.connection.named_repos().map(|repo| (repo, Needs::USUAL)));
    }
    let try_on = async |repo: &str, needs: Needs| {
        let api = ForgeClient::new(app, saved, repo).api;
        if let Some(problem) = api.missing_rights(needs).await?.into_iter().next() {
            bail!(problem);
        }
        if let Some(own) = api.login().await?.filter(|_| needs.judges_senders) {
            api.trust(&own).await.map_err(|error| error.context("it cannot find out who may write"))?;
        }
        Ok(())
    };
    for (repo, needs) in needed.iter().take(MOST_TRIED) {
        try_on(repo, *needs).await?;
    }
    if !needed.is_empty() {
        return Ok(());
    }
    let names = ForgeClient::new(app, saved, "").api.some_repositories().await.map_err(with_remedy)?;
    let reached: Vec<String> = names.iter().map(|name| format!("{}{name}", saved.connection.url)).collect();
    let mut result = match reached.is_empty() {
        true => {
            Err(Problem::new("the credential reaches no repository", "give its account one, or install the App").into())
        }
        false => Ok(()),
    };
    for repo in reached.iter().filter(|repo| saved.connection.name_of(repo).is_some()) {
        result = try_on(repo, Needs::USUAL).await;
        if result.is_ok() {
            break;
        }
    }
    result
}

/// Names the key of the connection that is most likely at fault, when its first request fails.
fn with_remedy(error: anyhow::Error) -> anyhow::Error {
    let remedy = match status_of(&error) {
        Some(401 | 403) => "save the connection again with a credential that is valid and has the rights",
        Some(404) => "check that its `url` is the forge's own address, with no repository in it, and check its `type`",
        None if error.is::<Unavailable>() => "check its `url`, and that the server's machine reaches the forge",
        _ => return error,
    };
    Problem::new(format!("{error:#}"), remedy).into()
}

/// Gives what the loops that the caller may see need of one connection, in each repository.
async fn needs_of_loops(app: &App, caller: &Caller, connection: &str) -> Result<BTreeMap<String, Needs>> {
    let db = &mut app.read();
    let all = connections::all(db, caller.project).await?;
    let mut needed = BTreeMap::<String, Needs>::new();
    for loop_ in
        store::loops::live(db, caller.project, false).await?.iter().filter(|it| caller.may_read(&it.state.ownership))
    {
        for (repo, needs) in new_needs(&loop_.definition, None) {
            if connections::forge_among(&all, &repo).is_some_and(|saved| saved.name == connection) {
                let known = needed.entry(repo).or_default();
                *known = known.with(needs);
            }
        }
    }
    Ok(needed)
}

//! Finds the repository and the branch that a run's pull request is for, where its base does not say so yet.

use rondo_core::{
    definition::repo_key, delivery::WorkspaceRepo, identity::access::Denied, ids::ProjectId, problem::Problem,
    run::Base,
};
use rondo_forge::Checkout;
use rondo_store::runs::StoredRun;

use crate::{
    App, Result,
    resources::{
        connections::{self, SAVE_ONE},
        forges::ForgeClient,
    },
};

/// Changes the base of a run on a folder of the host, so that its result is delivered to that checkout's `origin`.
pub async fn at_origin(app: &App, project: ProjectId, base: Base) -> Result<Result<Base, Problem>> {
    let checkout = Checkout { root: base.repo.clone() };
    let Some(origin) = checkout.origin_remote().await else {
        return Ok(Err(Problem::new(
            "the checkout has no `origin` on a forge",
            "add one with `git remote add origin URL`",
        )));
    };
    let origin = origin.among(&connections::forge_addresses(app, project).await?);
    let repo = repo_key(&origin.address);
    if ForgeClient::find(app, project, &repo).await?.is_none() {
        return Ok(Err(match origin.guess() {
            Some(guess) => Problem::new(
                format!("no connection serves the checkout's `origin`: {guess}"),
                format!("if that is wrong, give `origin` its web address; if the connection is missing, {SAVE_ONE}"),
            ),
            None => Problem::new(format!("no connection serves the checkout's `origin`, {}", origin.address), SAVE_ONE),
        }));
    }
    let commit = base.origin.as_ref().unwrap_or(&base.commit).clone();
    Ok(match &base.branch {
        Some(branch) if checkout.is_pushed(&commit, branch).await => {
            let part = WorkspaceRepo { repo, commit, target: Some(branch.clone()), ..WorkspaceRepo::default() };
            Ok(Base { parts: vec![part], ..base })
        }
        _ => {
            let cause =
                "the commit that the run starts from is not on its branch at `origin`, and would be published too";
            Err(Problem::new(cause, "push it first"))
        }
    })
}

/// Gives a finished run's base with a target for each of its repositories, or says why it can have no pull request.
pub(super) async fn for_pull_request(app: &App, run: &StoredRun) -> Result<Base> {
    let conflict = |problem: Problem| Denied::Conflict(problem.to_string());
    let use_the_patch = |cause: &str| conflict(Problem::new(cause, "apply its patch yourself"));
    let project = run.home.project();
    let mut base = run.base.clone().ok_or_else(|| use_the_patch("the run has no repository"))?;
    if base.parts.is_empty() {
        return Ok(at_origin(app, project, base).await?.map_err(conflict)?);
    }
    // A fork's commits would go with it, to a branch whose CI is trusted with the repository's secrets.
    if base.is_from_a_fork() {
        return Err(use_the_patch("the run began on a fork's commits").into());
    }
    let is_alone = base.parts.len() == 1;
    for (part, wanted) in base.parts.iter_mut().zip(&run.definition.repos) {
        let forge = ForgeClient::find(app, project, &part.repo).await?;
        let forge =
            forge.ok_or_else(|| conflict(Problem::new(format!("no connection serves {}", part.repo), SAVE_ONE)))?;
        // A run that was to push a branch has `HEAD` for the default branch.
        part.target = Some(match (part.target.take().filter(|target| target != "HEAD"), &wanted.base) {
            (Some(target), _) => target,
            (None, _) if is_alone => base.branch.clone().ok_or_else(|| use_the_patch("the run began on no branch"))?,
            (None, Some(named)) => named.clone(),
            (None, None) => forge.api.default_branch().await?,
        });
    }
    Ok(base)
}

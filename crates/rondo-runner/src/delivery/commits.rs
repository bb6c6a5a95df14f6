//! Pushes what a run has changed in each repository, and opens or adds to its pull request.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rondo_app::{
    pulls::{
        self, Push,
        claims::{self, Offer, PullClaim},
    },
    resources::forges::ForgeClient,
};
use rondo_core::{
    definition::Form,
    delivery::{
        Delivery, DeliveryKind, WorkspaceRepo,
        pulls::{Pull, PullState},
    },
    events::Occurrence,
    outcome::Reason,
    problem::Problem,
    run::{Base, wording},
    text::markdown::signature,
};
use rondo_forge::{Change, LfsObjects, NewPull, Refused, Unavailable};
use rondo_store as store;
use rondo_store::delivery::pulls::PullChange;

use super::{
    deliverer::Deliverer,
    group_pull::{ended_pull, open_group_pull},
};

/// The files that hold a run's work.
#[derive(Clone, Copy)]
pub(crate) struct WorkFiles<'a> {
    pub(crate) patch: &'a Path,
    /// The contents of the files that the patch holds as pointers of Git LFS.
    pub(crate) lfs_objects: &'a [PathBuf],
}

/// One repository's change, with what is needed to push it.
struct RepoChange<'a> {
    base: &'a Base,
    part: &'a WorkspaceRepo,
    change: Change,
    /// The commit that the change's own is on top of.
    parent: String,
    forge: ForgeClient,
    title: &'a str,
}

impl Deliverer<'_> {
    /// Pushes the change of each repository, and gives the earlier pull requests whose change the run has only
    /// repeated.
    pub(super) async fn push_all(&mut self, work: WorkFiles<'_>) -> Result<Vec<Pull>> {
        let runner = self.runner;
        let run = self.run;
        let mut repeats = Vec::new();
        let Some(base) = run.base.as_ref().filter(|base| !base.parts.is_empty()) else { return Ok(repeats) };
        let tree = runner.app.mirrors.patched(base, work.patch).await?;
        for file in work.lfs_objects {
            LfsObjects::of_mirror(runner.app.mirrors.path(base)).add_file(file.clone()).await?;
        }
        let title = &wording::title(&run.definition, run.subject.as_ref(), &self.progress.summary);
        let message = format!("{title}\n\nRondo-Run: {}", run.id);
        let kind =
            if run.definition.deliver.form == Form::Branch { DeliveryKind::Branch } else { DeliveryKind::PullRequest };
        let branch = wording::branch(&run.definition, run.subject.as_ref(), run.id);
        for part in &base.parts {
            if self.progress.deliveries.iter().any(|done| done.kind == kind && done.repo.as_ref() == Some(&part.repo)) {
                continue;
            }
            let Some(change) = runner.app.mirrors.change(base, &tree, part, &message, run.created_at).await? else {
                continue;
            };
            let forge = self.forge_client(&part.repo).await?;
            let mut repo_change = RepoChange { base, part, change, parent: part.commit.clone(), forge, title };
            // A fork's commits would go with it, to a branch whose CI is trusted with the repository's secrets.
            let target = part
                .target
                .as_deref()
                .ok_or_else(|| cannot_push("it began on a fork's commits or a tag, and not on a branch"))?;
            let (url, branch) = if kind == DeliveryKind::Branch {
                let branch = part.pushed.as_ref().map_or(&branch, |pushed| &pushed.branch);
                self.build_on_pushed(&mut repo_change, branch, &message).await?;
                self.push(&mut repo_change, branch).await?;
                (repo_change.forge.api.branch_url(branch), branch.clone())
            } else {
                match self.claim(&repo_change, &branch).await? {
                    PullClaim::Own(pull) => (self.open(&mut repo_change, &pull, target).await?, pull.branch),
                    PullClaim::OfGroup(pull) => {
                        self.build_on_pushed(&mut repo_change, &pull.branch, &message).await?;
                        (self.add_to(&mut repo_change, &pull).await?, pull.branch)
                    }
                    PullClaim::Repeat(pull) => {
                        repeats.push(pull);
                        continue;
                    }
                }
            };
            let repo = Some(part.repo.clone());
            let commit = Some(repo_change.change.commit);
            self.confirm(Delivery { kind, url, repo, branch: Some(branch), commit, request: None }).await?;
        }
        Ok(repeats)
    }

    /// Puts the commit on top of what the runs that this one continues have pushed to the branch. The run's patch holds
    /// their work too, so the commit has only what is new.
    async fn build_on_pushed(&self, repo_change: &mut RepoChange<'_>, branch: &str, message: &str) -> Result<()> {
        let RepoChange { base, part, change, parent, forge, .. } = repo_change;
        let Some(pushed) = part.pushed.as_ref().filter(|pushed| pushed.branch == branch) else { return Ok(()) };
        let mirrors = &self.runner.app.mirrors;
        let reference = format!("refs/heads/{branch}");
        let Some(tip) = self.until_halted(mirrors.fetch_from(base, &forge.remote().await?, &reference)).await? else {
            return Ok(());
        };
        ensure!(
            mirrors.contains(base, &tip, &pushed.commit).await,
            cannot_push(format!("someone has rewritten {branch}"))
        );
        let earlier = mirrors.own_commit(base, &pushed.commit).await;
        change.commit = mirrors.on_top_of(base, &change.commit, &earlier, message, self.run.created_at).await?;
        if change.commit != earlier {
            *parent = earlier;
        }
        Ok(())
    }

    /// Decides whether the change gets a new pull request, joins the one of its group, or repeats an earlier one.
    async fn claim(
        &self,
        RepoChange { part, change, forge, title, .. }: &RepoChange<'_>,
        branch: &str,
    ) -> Result<PullClaim> {
        let open_number =
            open_group_pull(self.runner, self.run, &part.repo, &forge.api).await?.and_then(|open| open.pull.number);
        // The patch holds the merged work too, and what is new in it has not been checked on top of the merge.
        let merged = ended_pull(self.runner, self.run, part).await?.filter(|pull| pull.state == PullState::Merged);
        if let Some(number) = merged.and_then(|pull| pull.number) {
            let cause = format!("the pull request #{number}, which it builds on, has been merged meanwhile");
            bail!(Problem::new(
                cause,
                "send the run a message with `rondo reply`, which moves what is new onto the base"
            ));
        }
        if let Some(number) = part.continues.filter(|_| part.continues != open_number) {
            bail!(cannot_push(format!("the pull request #{number}, which it builds on, is no longer open")));
        }
        let target = part.target.as_deref().unwrap_or_default();
        let change = PullChange { target, parent: &part.commit, fingerprint: &change.fingerprint };
        match claims::claim(&self.runner.app, self.run, &Offer { repo: &part.repo, branch, title, change }).await? {
            PullClaim::OfGroup(pull) | PullClaim::Repeat(pull) if pull.state == PullState::Opening => {
                bail!(Unavailable {
                    cause: "another run is just opening the same pull request".into(),
                    not_before: None
                })
            }
            claim => Ok(claim),
        }
    }

    /// Pushes the change and opens its pull request, unless an earlier try has done so, and gives the URL.
    async fn open(&mut self, repo_change: &mut RepoChange<'_>, pull: &Pull, target: &str) -> Result<String> {
        let part = repo_change.part;
        let title = repo_change.title;
        let run = self.run;
        let opened = match repo_change.forge.api.pull_from(&pull.branch, run.created_at).await? {
            Some(earlier) => earlier,
            None => {
                self.push(repo_change, &pull.branch).await?;
                let reference = run.subject.as_ref().and_then(|subject| wording::reference(subject, &part.repo));
                let body =
                    reference.into_iter().chain([self.report(repo_change).await?]).collect::<Vec<_>>().join("\n\n");
                let is_draft = !wording::is_verified(self.progress) || self.progress.evidence.relies_on_changed_tests();
                repo_change
                    .forge
                    .api
                    .open_pull(NewPull { branch: &pull.branch, target, title, body: &body, is_draft })
                    .await?
            }
        };
        self.record(repo_change, pull, opened.number, &opened.url).await
    }

    /// Pushes the change to an open pull request, and gives the URL. The report is a comment, since a person may have
    /// edited the pull request's own text.
    async fn add_to(&mut self, repo_change: &mut RepoChange<'_>, pull: &Pull) -> Result<String> {
        let (number, url) = pull.number.zip(pull.url.as_deref()).context("the pull request has no number")?;
        if self.progress.evidence.relies_on_changed_tests() {
            // The pull request becomes a draft before the push, so that it cannot be merged in between.
            match repo_change.forge.api.make_draft(number).await {
                Err(error) if error.is::<Refused>() => {
                    self.progress.work.notes.push(format!("the pull request could not be made a draft: {error}"));
                }
                made => made?,
            }
        }
        self.push(repo_change, &pull.branch).await?;
        let url = self.record(repo_change, pull, number, url).await?;
        let app = &self.runner.app;
        let first_parent = store::delivery::pulls::first_parent(&mut app.read(), pull.id).await?;
        let commit = &repo_change.change.commit;
        // An edit of `repos` gives the loop another mirror, which may lack where the pull request began.
        if let Ok(Some(whole)) = app.mirrors.fingerprint(repo_change.base, &first_parent, commit).await {
            store::delivery::pulls::add_fingerprint(&app.store, pull.id, &whole).await?;
        }
        repo_change.forge.api.comment(number, &self.report(repo_change).await?, self.run.created_at).await?;
        Ok(url)
    }

    async fn record(&self, repo_change: &RepoChange<'_>, pull: &Pull, number: u64, url: &str) -> Result<String> {
        let push = Push { run: self.run.id, number, url, parent: &repo_change.parent };
        pulls::record_push(&self.runner.app, self.run.home, pull.id, push).await?;
        Ok(url.to_owned())
    }

    async fn report(&self, repo_change: &RepoChange<'_>) -> Result<String> {
        let run = self.run;
        let spend = store::ledger::calls::spend(&mut self.runner.app.read(), self.run.id).await?;
        let report = wording::report(&run.definition, run.id, &repo_change.change.commit, self.progress, &spend);
        Ok(format!("{report}\n\n{}", signature(run.id, "report")))
    }

    /// Pushes the change to a branch. Whatever has been pushed there meanwhile is kept by a merge, which then becomes
    /// the change's commit.
    async fn push(
        &mut self,
        RepoChange { base, part, change, forge, .. }: &mut RepoChange<'_>,
        branch: &str,
    ) -> Result<()> {
        let mirrors = &self.runner.app.mirrors;
        let reference = format!("refs/heads/{branch}");
        let own = &change.commit;
        let tip = self.until_halted(mirrors.fetch_from(base, &forge.remote().await?, &reference)).await?;
        let builds_on_it = part.target.as_deref() == Some(branch);
        let commit = match tip {
            Some(tip) if mirrors.contains(base, &tip, own).await => return Ok(()),
            Some(tip) => {
                ensure!(
                    !builds_on_it || mirrors.contains(base, &tip, &part.commit).await,
                    cannot_push(format!("someone has rewritten {branch}"))
                );
                if mirrors.contains(base, own, &tip).await {
                    own.clone()
                } else {
                    let merged = mirrors.merge(base, [&tip, own], "Merge the run's work", self.run.created_at).await?;
                    let merged = merged
                        .with_context(|| format!("it conflicts with what has been pushed to {branch} meanwhile"))?;
                    let unchecked = format!("{branch} had moved, and no check has run on the merge with it");
                    self.progress.accepted = Some(Reason::MergeUnchecked.because(unchecked));
                    store::runs::save_progress(&self.runner.app.store, self.run.id, self.progress).await?;
                    merged
                }
            }
            None if builds_on_it => bail!(cannot_push(format!("someone has deleted {branch}"))),
            None => own.clone(),
        };
        self.upload_lfs_objects(base, part, forge, own).await?;
        self.before_write(&part.repo, &[Occurrence::push(&reference, &commit), Occurrence::new_head(&commit)]).await?;
        let pushed = self.until_halted(mirrors.push(base, &forge.remote().await?, &commit, branch)).await;
        change.commit = commit;
        pushed.with_context(|| format!("the push through the connection `{}` has failed", forge.api.connection()))
    }

    /// Uploads the objects that a commit's new pointers name. A forge may refuse a push that comes before them.
    async fn upload_lfs_objects(
        &self,
        base: &Base,
        part: &WorkspaceRepo,
        forge: &ForgeClient,
        commit: &str,
    ) -> Result<()> {
        let mirrors = &self.runner.app.mirrors;
        let objects = LfsObjects::of_mirror(mirrors.path(base));
        let mut pointers = mirrors.new_lfs_pointers(base, commit, &part.commit).await?;
        // A file that only looks like a pointer, such as a test's sample, has no object.
        pointers.retain(|pointer| objects.has(pointer));
        if pointers.is_empty() {
            return Ok(());
        }
        self.before_write(&part.repo, &[]).await?;
        let uploaded = self.until_halted(forge.lfs_server(true).await?.upload(&pointers, &objects)).await;
        uploaded.context("the files of Git LFS could not be uploaded")
    }
}

/// Describes a change that cannot be pushed, and that another try would not help.
fn cannot_push(cause: impl Into<String>) -> Problem {
    Problem::new(cause, "apply its patch yourself, or fire the loop again")
}

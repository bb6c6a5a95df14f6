//! Makes the loops of one repository match the files of one of its commits.
//!
//! Invariant: a file takes effect whole or not at all, and no sync starts a loop that a person or a limit has halted.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use rondo_core::{
    adapters::Declaration,
    definition::repo_key,
    identity::access::Visibility,
    ids::{Home, ProjectId},
    loops::{
        Loop,
        history::Declared,
        repository::{FileProblem, Repository},
    },
    notices::Topic,
    problem::Problem,
};
use rondo_store as store;
use rondo_store::{Conn, Tx, loops::repositories};

use super::files::DeclaringFile;
use crate::{
    App, Result,
    loops::{
        commands, edit,
        validate::{Findings, Validator},
    },
    notices::outbox,
};

/// What the default branch holds.
pub(super) struct Snapshot {
    pub(super) repo: String,
    pub(super) commit: String,
    pub(super) branch: Option<String>,
    pub(super) files: Vec<DeclaringFile>,
}

struct Sync<'a> {
    validator: Validator<'a>,
    project: ProjectId,
    now: Timestamp,
    /// The commit, as the author of what changes.
    by: String,
    /// The loops that the repository has or may take back, by name.
    known: HashMap<String, Loop>,
    /// The file that each name belongs to.
    holders: HashMap<String, String>,
    /// The names that the commit's files declare.
    declared: HashSet<String>,
    result: Repository,
}

/// Does nothing if the project has stopped syncing the repository by now.
pub(super) async fn apply(
    app: &App,
    project: ProjectId,
    Snapshot { repo, commit, branch, files }: Snapshot,
) -> Result<()> {
    let now = app.now();
    let validator = Validator::new(app, project).await?;
    let mut tx = app.write(project).await?;
    let Some(earlier) = repositories::find(&mut tx, project, &repo).await? else {
        return Ok(());
    };
    let known = known_loops(&mut tx, project, &earlier, &files).await?;
    let mut sync = Sync {
        validator,
        project,
        now,
        by: format!("commit {commit:.10}"),
        holders: holders(&files, &known),
        known,
        declared: HashSet::new(),
        result: Repository { repo, commit: Some(commit), branch, synced_at: Some(now), ..Repository::default() },
    };
    for file in files {
        sync.apply_file(&mut tx, file).await?;
    }
    sync.retire_and_tell(&mut tx, &earlier).await?;
    repositories::save(&mut tx, project, &sync.result).await?;
    app.commit_and_wake(tx).await
}

/// Stores why the repository could not be read. If that needs a person, they are told once for each cause.
pub(super) async fn record_failure(
    app: &App,
    project: ProjectId,
    repo: &str,
    error: String,
    needs_a_person: bool,
) -> Result<()> {
    let mut tx = app.write(project).await?;
    let Some(mut known) = repositories::find(&mut tx, project, repo).await? else { return Ok(()) };
    if known.error.replace(error.clone()).as_ref() != Some(&error) && needs_a_person {
        let text = format!("The loops of {} cannot be synced: {error}", known.repo);
        tell_oldest(&mut tx, project, &known, text, app.now()).await?;
    }
    repositories::save(&mut tx, project, &known).await?;
    Ok(tx.commit().await?)
}

impl Sync<'_> {
    async fn apply_file(&mut self, tx: &mut Tx, DeclaringFile { path, loops }: DeclaringFile) -> Result<()> {
        let mut found = Findings { faults: loops.as_ref().err().cloned().unwrap_or_default(), missing: Vec::new() };
        let mut ready = Vec::new();
        for declaration in loops.unwrap_or_default() {
            let name = declaration.definition.name.clone();
            let (loop_, text, own) = self.adopt(tx, &path, declaration).await?;
            let named = |problem: Problem| Problem { message: format!("in `{name}`, {}", problem.message), ..problem };
            found.faults.extend(own.faults.into_iter().map(named));
            found.missing.extend(own.missing.into_iter().map(named));
            self.declared.insert(name);
            ready.push((loop_, text));
        }
        let in_file = |problem| FileProblem { file: path.clone(), problem };
        if !found.faults.is_empty() {
            self.result.problems.extend(found.faults.into_iter().map(in_file));
            return Ok(());
        }
        self.result.warnings.extend(found.missing.into_iter().map(in_file));
        for (mut loop_, text) in ready {
            let is_same = |before: &Loop| before.revision == loop_.revision && file_of(before).is_some();
            match self.known.get(&loop_.definition.name).is_some_and(is_same) {
                true => store::loops::save(tx, &loop_).await?,
                false => edit::save(tx, &mut loop_, text.as_deref(), &self.by, self.now).await?,
            }
        }
        Ok(())
    }

    /// Gives the loop as a file declares it, with its text and what is wrong with it. Nothing is saved.
    async fn adopt(
        &self,
        db: &mut Conn,
        path: &str,
        Declaration { definition, text, section, annotations }: Declaration,
    ) -> Result<(Loop, Option<String>, Findings)> {
        let holder = &self.holders[&definition.name];
        let new = || Loop::new(store::ids::next(), Home::Served(self.project), definition.clone(), self.now);
        let mut loop_ = self.known.get(&definition.name).cloned().unwrap_or_else(new);
        let text = crate::loops::texts::revise(db, &mut loop_, definition, text.as_deref()).await?;
        let state = &mut loop_.state;
        state.annotations.extend(annotations);
        let commit = self.result.commit.clone().unwrap_or_default();
        state.declared = Some(Declared { repo: self.result.repo.clone(), file: path.to_owned(), section, commit });
        state.pending_move = None;
        // Whoever can push now decides what the loop does, so it has no owner's rights.
        state.ownership.owner = None;
        state.owner_is_inactive = false;
        loop_.reinstate(&self.by, self.now);

        let mut found = self.validator.check(db, &mut loop_, self.now).await?;
        if holder != path {
            found.faults.push(Problem::new(format!("{holder} has the same name"), "rename one"));
        } else {
            found.faults.extend(self.name_clash(db, &loop_).await?);
        }
        Ok((loop_, text, found))
    }

    /// Says why a loop cannot have its name, if a loop from elsewhere is in the way.
    async fn name_clash(&self, db: &mut Conn, loop_: &Loop) -> Result<Option<Problem>> {
        let own = loop_.repositories();
        let is_new = !self.known.contains_key(&loop_.definition.name);
        // A folder may be a checkout of the repository at a web address, so the other loop may have been applied from
        // this very file. Its work would then be done twice.
        let may_be_this_file = |other: &Loop| {
            other.state.declared.is_none()
                && other.repository().is_some_and(|repo| repo.contains("://") != self.result.repo.contains("://"))
        };
        let namesakes = store::loops::named(db, loop_.home, &loop_.definition.name).await?;
        let in_the_way = namesakes.iter().find(|other| {
            other.id != loop_.id && (!other.may_share_its_name(&own) || (is_new && may_be_this_file(other)))
        });
        Ok(in_the_way.map(|other| match &other.state.declared {
            Some(Declared { repo, file, .. }) => Problem::new(
                format!("{file} of {repo} has the same name, and a repository in common with it"),
                "rename one",
            ),
            None => Problem::new(
                "a loop that was made through the API has the same name",
                "rename it, or archive the other, or bring the other here with `rondo move`",
            ),
        }))
    }

    /// Retires the loops that no file declares any more, and tells of the problems that `earlier` did not have.
    async fn retire_and_tell(&mut self, tx: &mut Tx, earlier: &Repository) -> Result<()> {
        let Self { by, now, result, .. } = self;
        let news: Vec<&FileProblem> =
            result.problems.iter().filter(|problem| !earlier.problems.contains(problem)).collect();
        let mut files_with_loops = HashSet::new();
        for (name, mut loop_) in self.known.drain() {
            let Some(file) = file_of(&loop_).map(str::to_owned) else { continue };
            let is_broken = result.problems.iter().any(|problem| problem.file == file);
            if let Some(FileProblem { problem, .. }) = news.iter().find(|problem| problem.file == file) {
                let text = format!("{file} is broken in {by}, so it runs as it was: {problem}");
                outbox::notify(tx, loop_.id, Topic::Attention, None, text, *now).await?;
            } else if !is_broken && !self.declared.contains(&name) {
                commands::apply_retirement(tx, &mut loop_, by, format!("{file} no longer has it"), *now).await?;
            }
            files_with_loops.insert(file);
        }
        if let Some(FileProblem { file, problem }) =
            news.iter().find(|problem| !files_with_loops.contains(&problem.file))
        {
            let text = format!("{file} is broken in {by}, so it makes no loop: {problem}");
            tell_oldest(tx, self.project, earlier, text, *now).await?;
        }
        Ok(())
    }
}

/// Lists the loops that a repository has, has had, or is about to have, oldest first.
pub(super) async fn loops_of(db: &mut Conn, project: ProjectId, repository: &Repository) -> Result<Vec<Loop>> {
    let all = repositories::list(db, project).await?;
    let mut loops = store::loops::declared(db, project).await?;
    loops.retain(|loop_| repository.answers_for(loop_, &all));
    Ok(loops)
}

/// Finds the loops that the repository has or has had, and those that it takes back because it once kept them.
async fn known_loops(
    db: &mut Conn,
    project: ProjectId,
    repository: &Repository,
    files: &[DeclaringFile],
) -> Result<HashMap<String, Loop>> {
    let mut declared = loops_of(db, project, repository).await?;
    // Of the loops that have had one name, the last one counts, and that must be the live one.
    declared.sort_by_key(|loop_| !loop_.state.is_archived());
    let mut known: HashMap<String, Loop> =
        declared.into_iter().map(|loop_| (loop_.definition.name.clone(), loop_)).collect();
    let is_returning = |loop_: &Loop| {
        let state = &loop_.state;
        state.left_repository == Some(repo_key(&repository.repo))
            && state.declared.is_none()
            && state.ownership.visibility == Visibility::Team
    };
    for (_, name) in declared_names(files) {
        if known.get(name).is_none_or(|loop_| loop_.state.is_archived())
            && let Some(loop_) =
                store::loops::named(db, Home::Served(project), name).await?.into_iter().find(is_returning)
        {
            known.insert(name.clone(), loop_);
        }
    }
    Ok(known)
}

/// Decides which file each name belongs to. Of two that have it, that is the one that had it before, or else the first.
fn holders(files: &[DeclaringFile], known: &HashMap<String, Loop>) -> HashMap<String, String> {
    let is_broken = |path: &str| files.iter().any(|file| file.path == path && file.loops.is_err());
    let mut holders = HashMap::new();
    for (path, name) in declared_names(files) {
        if let Some(earlier) = known.get(name).and_then(file_of).filter(|earlier| earlier == path || is_broken(earlier))
        {
            holders.insert(name.clone(), earlier.to_owned());
        }
        holders.entry(name.clone()).or_insert_with(|| path.clone());
    }
    holders
}

/// Lists each loop's name with the path of the file that declares it.
fn declared_names(files: &[DeclaringFile]) -> Vec<(&String, &String)> {
    files.iter().flat_map(|file| file.loops.iter().flatten().map(|it| (&file.path, &it.definition.name))).collect()
}

/// Gives the file that a loop is kept in, unless it is archived.
fn file_of(loop_: &Loop) -> Option<&str> {
    loop_.state.declared.as_ref().filter(|_| !loop_.state.is_archived()).map(|declared| declared.file.as_str())
}

/// A notice belongs to a loop, so one about the repository goes to its oldest.
async fn tell_oldest(
    tx: &mut Tx,
    project: ProjectId,
    repository: &Repository,
    text: String,
    now: Timestamp,
) -> Result<()> {
    let declared = loops_of(tx, project, repository).await?;
    let Some(oldest) = declared.into_iter().find(|loop_| !loop_.state.is_archived()) else { return Ok(()) };
    outbox::notify(tx, oldest.id, Topic::Attention, None, text, now).await
}

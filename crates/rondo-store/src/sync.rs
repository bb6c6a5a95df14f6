//! Makes a project's loops match the files of one commit.
//!
//! Invariant: a file takes effect whole or not at all, and no sync starts a loop that a person or a limit has halted.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use jiff::Timestamp;
use rondo_core::{
    access::Visibility,
    definition::{Definition, repo_key},
    history::Declared,
    ids::ProjectId,
    loops::Loop,
    notices::Topic,
    problem::Problem,
};
use serde_json::{Map, Value};
use sqlx::AnyConnection;

use crate::{
    FileProblem, Repository, Store, Vet,
    edits::{self, Examination},
    lifecycle, loops, notices, repository,
};

/// What the default branch holds.
pub struct Snapshot {
    pub repo: String,
    pub commit: String,
    pub branch: Option<String>,
    pub files: Vec<ReadFile>,
}

/// A path, and what the file holds.
pub type ReadFile = (String, Result<Vec<Declaration>, Vec<Problem>>);

pub struct Declaration {
    pub definition: Definition,
    pub section: Option<String>,
    pub annotations: Map<String, Value>,
}

impl Store {
    /// Does nothing if the project has another repository by now.
    pub async fn apply_snapshot(
        &self,
        project: ProjectId,
        snapshot: Snapshot,
        vet: Vet<'_>,
        now: Timestamp,
    ) -> Result<()> {
        let mut tx = self.write().await?;
        let Snapshot { repo, commit, branch, files } = snapshot;
        let Some(earlier) = repository::load(&mut tx, project).await?.filter(|it| it.repo == repo) else {
            return Ok(());
        };
        let by = format!("commit {commit:.10}");
        let mut known = HashMap::new();
        for one in repository::declared(&mut tx, project).await? {
            known.insert(one.definition.name.clone(), one);
        }
        for Declaration { definition, .. } in files.iter().flat_map(|(_, read)| read.iter().flatten()) {
            let is_returning = |one: &Loop| {
                one.state.left_repository == Some(repo_key(&repo)) && one.state.ownership.visibility == Visibility::Team
            };
            if known.get(&definition.name).is_none_or(|one| one.state.is_archived())
                && let Some(one) = loops::named(&mut tx, project, &definition.name).await?.filter(is_returning)
            {
                known.insert(definition.name.clone(), one);
            }
        }
        let holders = holders(&files, &known);
        let had_loops: HashSet<String> = known
            .values()
            .filter(|one| !one.state.is_archived())
            .filter_map(|one| Some(one.state.declared.as_ref()?.file.clone()))
            .collect();
        let mut synced =
            Repository { repo, commit: Some(commit.clone()), branch, synced_at: Some(now), ..Repository::default() };
        let mut broken = HashSet::new();
        let mut wanted = HashSet::new();
        for (file, read) in files {
            let mut faults = read.as_ref().err().cloned().unwrap_or_default();
            let mut lacks = Vec::new();
            let mut ready = Vec::new();
            for Declaration { definition, section, annotations } in read.unwrap_or_default() {
                let name = definition.name.clone();
                let mut one =
                    known.get(&name).cloned().unwrap_or_else(|| loops::new_loop(project, definition.clone(), now));
                edits::redefine(&mut one, definition);
                one.state.annotations.extend(annotations);
                one.state.declared =
                    Some(Declared { repo: synced.repo.clone(), file: file.clone(), section, commit: commit.clone() });
                let found = self.adopt(&mut tx, &mut one, (&holders[&name], &by), vet, now).await?;
                let named =
                    |problem: Problem| Problem { message: format!("in `{name}`, {}", problem.message), ..problem };
                faults.extend(found.faults.into_iter().map(named));
                lacks.extend(found.lacks.into_iter().map(named));
                wanted.insert(name);
                ready.push(one);
            }
            let in_file = |problem| FileProblem { file: file.clone(), problem };
            if !faults.is_empty() {
                synced.problems.extend(faults.into_iter().map(in_file));
                broken.insert(file);
                continue;
            }
            synced.warnings.extend(lacks.into_iter().map(in_file));
            for mut one in ready {
                let before = known.get(&one.definition.name);
                match before.is_some_and(|it| {
                    it.revision == one.revision && it.state.declared.is_some() && !it.state.is_archived()
                }) {
                    true => loops::save(&mut tx, &one).await?,
                    false => edits::keep(&mut tx, &mut one, &by, now).await?,
                }
            }
        }
        for (name, mut one) in known.into_iter().filter(|(_, one)| !one.state.is_archived()) {
            let Some(file) = one.state.declared.as_ref().map(|declared| declared.file.clone()) else { continue };
            if let Some(news) = synced.problems.iter().find(|it| it.file == file && !earlier.problems.contains(it)) {
                one.tell(
                    Topic::Attention,
                    None,
                    format!("{file} is broken in {by}, so it runs as it was: {}", news.problem),
                );
                notices::post(&mut tx, &mut one, now).await?;
            } else if !broken.contains(&file) && !wanted.contains(&name) {
                lifecycle::retire(&mut tx, &mut one, &by, format!("{file} no longer has it"), now).await?;
            }
        }
        if let Some(news) =
            synced.problems.iter().find(|it| !had_loops.contains(&it.file) && !earlier.problems.contains(it))
        {
            tell_first(
                &mut tx,
                project,
                format!("{} is broken in {by}, so it makes no loop: {}", news.file, news.problem),
                now,
            )
            .await?;
        }
        repository::save(&mut tx, project, &synced).await?;
        Ok(tx.commit().await?)
    }

    /// Tells the repository's loops, once for each cause.
    pub async fn record_sync_error(
        &self,
        project: ProjectId,
        error: String,
        needs_a_person: bool,
        now: Timestamp,
    ) -> Result<()> {
        let mut tx = self.write().await?;
        let Some(mut known) = repository::load(&mut tx, project).await? else { return Ok(()) };
        if known.error.replace(error.clone()).as_ref() != Some(&error) && needs_a_person {
            tell_first(&mut tx, project, format!("The loops of {} cannot be synced: {error}", known.repo), now).await?;
        }
        repository::save(&mut tx, project, &known).await?;
        Ok(tx.commit().await?)
    }

    /// Makes the loop the repository's, in memory only.
    async fn adopt(
        &self,
        db: &mut AnyConnection,
        one: &mut Loop,
        (holder, by): (&str, &str),
        vet: Vet<'_>,
        now: Timestamp,
    ) -> Result<Examination> {
        // Whoever can push now decides what it does, so it has no owner's rights.
        one.state.pending_move = None;
        one.state.ownership.owner = None;
        one.state.owner_is_inactive = false;
        one.reinstate(by, now);
        let mut found = self.examine(db, one, vet, now).await?;
        if one.state.declared.as_ref().is_some_and(|declared| declared.file != holder) {
            found.faults.push(Problem::new(format!("{holder} has the same name"), "rename one"));
        } else if loops::named(db, one.project, &one.definition.name).await?.is_some_and(|other| other.id != one.id) {
            let remedy = "rename it, or archive the other, or bring the other here with `rondo move`";
            found.faults.push(Problem::new("a loop that was made through the API has the same name", remedy));
        }
        Ok(found)
    }
}

/// A notice belongs to a loop, so one about the repository goes to its oldest.
async fn tell_first(db: &mut AnyConnection, project: ProjectId, words: String, now: Timestamp) -> Result<()> {
    let all = repository::declared(db, project).await?;
    let Some(mut first) = all.into_iter().find(|one| !one.state.is_archived()) else { return Ok(()) };
    first.tell(Topic::Attention, None, words);
    notices::post(db, &mut first, now).await
}

/// The file that each name belongs to. Of two that have it, that is the one that had it before, or else the first.
fn holders(files: &[ReadFile], known: &HashMap<String, Loop>) -> HashMap<String, String> {
    let mut holders = HashMap::new();
    for (file, name) in
        files.iter().flat_map(|(file, read)| read.iter().flatten().map(move |it| (file, &it.definition.name)))
    {
        let earlier =
            known.get(name).filter(|one| !one.state.is_archived()).and_then(|one| one.state.declared.as_ref());
        let is_broken = |had: &&Declared| files.iter().any(|(file, read)| *file == had.file && read.is_err());
        if let Some(had) = earlier.filter(|had| had.file == *file || is_broken(had)) {
            holders.insert(name.clone(), had.file.clone());
        }
        holders.entry(name.clone()).or_insert_with(|| file.clone());
    }
    holders
}

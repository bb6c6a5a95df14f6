//! Names a run's folders and files on the host.
//!
//! ```text
//! agent/{work,home,tmp,out}   the agent's
//! clean/{work,home,tmp}       what `setup` has changed in those, never shown to the agent
//! check/{work,home,tmp}       cleaned for each attempt's checks
//! check/pristine/             the tracked files as the first check found them, seen only by Rondo's own script
//! retired/                    spaces that the run has done with, and that are cleaned for other runs at its end
//! history/                    the commits, submodules and LFS objects that the run may see, read-only in its sandboxes
//! vault/                      snapshots and the patch, seen only by Rondo's own script
//! checkpoint/                 the archive from which the run can go on elsewhere, or a later run resume its conversation
//! previous/RUN/               the artifacts of a run whose end has started this one
//! candidates/NUMBER/          a candidate's own agent/, check/, vault/ and checkpoint/; it shares the rest
//! ```
//!
//! A sandbox can write inside these folders but cannot replace one, because each is a mount point.

use std::{fs, io, path::PathBuf};

use rondo_core::{
    adapters::WorkspaceLayout,
    paths::TESTS,
    run::{Base, LEFT_IN_GIT, LFS_OBJECTS, TRANSCRIPT},
};
use rondo_forge::TreeEntry;
use rondo_sandbox::{Sandboxes, remove_tree};
use rondo_store::runs::StoredRun;
use uuid::Uuid;

use super::{outputs::ArtifactFile, space::SpaceFolder};
use crate::{Runner, machine::LOCK};

/// The name of the branch of a run that starts from no branch.
const NAMELESS_BRANCH: &str = "main";
/// The file that records the epoch in which the folder was built. Existing folders have it under this name.
const EPOCH_MARK: &str = "stint";

const LEFT_OUT: &str = "left out";

/// One of the sets of `work`, `home` and `tmp` folders that a sandbox can be given.
#[derive(Clone, Copy)]
pub(crate) enum Space {
    Agent,
    Clean,
    Check,
}

/// The folder of one run or one candidate, and the commit that the run starts from.
#[derive(Clone)]
pub(crate) struct Workspace {
    pub(crate) root: PathBuf,
    /// The run's folder, which has what its candidates share.
    of_run: PathBuf,
    pub(crate) candidate: Option<u64>,
    pub(super) base: Option<Base>,
    pub(crate) layout: Option<&'static WorkspaceLayout>,
}

impl Workspace {
    pub(crate) fn new(root: PathBuf, base: Option<Base>, layout: Option<&'static WorkspaceLayout>) -> Self {
        Self { of_run: root.clone(), root, candidate: None, base, layout }
    }

    pub(crate) fn for_run(runner: &Runner, run: &StoredRun) -> Self {
        let layout = runner.app.adapters.layout_of(&run.definition);
        Self::new(runner.run_locks.folder(run.id), run.base.clone(), layout)
    }

    pub(crate) fn for_candidate(&self, number: u64) -> Self {
        Self { root: self.candidates().join(number.to_string()), candidate: Some(number), ..self.clone() }
    }

    /// Gives the workspace of the whole run, which is this one unless it is a candidate's.
    pub(crate) fn of_whole_run(&self) -> Self {
        Self { root: self.of_run.clone(), candidate: None, ..self.clone() }
    }

    pub(crate) fn candidates(&self) -> PathBuf {
        self.of_run.join("candidates")
    }

    /// Gives the file whose presence means that a candidate's folder has been filled on this machine.
    pub(crate) fn filled_mark(&self) -> PathBuf {
        self.root.join("filled")
    }

    /// Gives the folder in which the reviewer is shown the candidates that it chooses between.
    pub(crate) fn finalists(&self) -> PathBuf {
        self.space(Space::Check).join("finalists")
    }

    pub(crate) fn previous(&self) -> PathBuf {
        self.of_run.join("previous")
    }

    /// Lists the runs whose artifacts are in that folder, oldest first.
    pub(crate) fn previous_runs(&self) -> Vec<String> {
        let entries = fs::read_dir(self.previous()).into_iter().flatten().flatten();
        let mut runs: Vec<String> = entries.map(|entry| entry.file_name().display().to_string()).collect();
        runs.sort();
        runs
    }

    pub(crate) fn space(&self, space: Space) -> PathBuf {
        match space {
            Space::Agent => self.root.join("agent"),
            Space::Clean => self.of_run.join("clean"),
            Space::Check => self.root.join("check"),
        }
    }

    pub(crate) fn history(&self) -> PathBuf {
        self.of_run.join("history")
    }

    /// Gives the folder with the history of each submodule that could be fetched, under the id of its commit.
    pub(crate) fn submodules(&self) -> PathBuf {
        self.history().join("submodules")
    }

    /// Gives the folder with the LFS objects that were fetched for the run.
    pub(crate) fn lfs_objects(&self) -> PathBuf {
        self.history().join("lfs")
    }

    /// Lists the files that the patch holds as pointers of Git LFS, and that no server has yet.
    pub(crate) fn new_lfs_objects(&self) -> Vec<ArtifactFile> {
        self.artifacts_in_vault("lfs", LFS_OBJECTS)
    }

    /// Lists the submodules that the patch adds or moves, each with the commit that the base has for it.
    pub(crate) fn moved_submodules(&self) -> Vec<(String, TreeEntry)> {
        let records = fs::read(self.vault().join("moved-submodules")).unwrap_or_default();
        let moved = |record: &str| {
            let [earlier, object, path] = record.splitn(3, ' ').collect::<Vec<_>>()[..] else { return None };
            Some((earlier.to_owned(), TreeEntry::submodule(path, object)))
        };
        String::from_utf8_lossy(&records).split_terminator('\0').filter_map(moved).collect()
    }

    /// Writes the history that the run's sandboxes see, unless it is there or this machine lacks the base.
    pub(crate) async fn ensure_history(&self, runner: &Runner) -> anyhow::Result<()> {
        match self.base.as_ref().filter(|base| !self.history().exists() && runner.app.mirrors.has(base)) {
            Some(base) => runner.app.mirrors.export_history(base, &self.history()).await,
            None => Ok(()),
        }
    }

    pub(crate) fn out(&self) -> PathBuf {
        self.space(Space::Agent).join("out")
    }

    /// Gives the folder with the snapshots and the patch, which no agent, setup or check can write to.
    pub(crate) fn vault(&self) -> PathBuf {
        self.root.join("vault")
    }

    /// Gives the path of the patch with its binary files spelt out. It is only written for a run that has secrets.
    pub(crate) fn readable_patch(&self) -> PathBuf {
        self.vault().join("readable")
    }

    /// Tells whether the patch changes tests that stand in the same files as the code, as Rust's do.
    pub(crate) fn has_inline_tests(&self) -> bool {
        let paths = fs::read(self.vault().join("inline-tests")).unwrap_or_default();
        String::from_utf8_lossy(&paths).split_terminator('\0').any(|path| !TESTS.matches(path))
    }

    /// Lists the patches of the work that the agent left in git, but not in its files.
    pub(crate) fn leftovers(&self) -> Vec<ArtifactFile> {
        self.artifacts_in_vault("leftovers", LEFT_IN_GIT)
    }

    fn artifacts_in_vault(&self, folder: &str, folder_of_artifacts: &str) -> Vec<ArtifactFile> {
        let entries = fs::read_dir(self.vault().join(folder)).into_iter().flatten().flatten();
        let named = |entry: fs::DirEntry| ArtifactFile {
            name: format!("{folder_of_artifacts}/{}", entry.file_name().display()),
            path: entry.path(),
        };
        let mut files: Vec<_> = entries.map(named).collect();
        files.sort();
        files
    }

    /// Gives the file in which the gateway remembers the run's model requests.
    pub(crate) fn usage_history(&self) -> PathBuf {
        self.root.join("recall.json")
    }

    /// Gives the name of the branch that is checked out.
    pub(crate) fn branch(&self) -> &str {
        match &self.base {
            Some(Base { branch: Some(branch), .. }) => branch,
            Some(Base { target: Some(_), .. }) => "detached",
            _ => NAMELESS_BRANCH,
        }
    }

    pub(crate) fn prompt(&self) -> PathBuf {
        self.root.join("prompt.md")
    }

    /// Gives the file that holds the id of the agent's conversation from the moment it is known, so that an interrupted
    /// attempt can resume.
    pub(crate) fn conversation(&self) -> PathBuf {
        self.root.join("conversation")
    }

    /// Gives the file that holds the name of the stage whose agent has that conversation.
    pub(crate) fn stage_of_conversation(&self) -> PathBuf {
        self.root.join("conversation-stage")
    }

    /// Gives the file that holds the position of the stage which has last worked here.
    pub(crate) fn latest_stage(&self) -> PathBuf {
        self.root.join("stage")
    }

    /// Gives the file that lists the ids of the messages which that conversation is known to hold.
    pub(crate) fn heard_messages(&self) -> PathBuf {
        self.root.join("heard")
    }

    /// Gives the file that lists the ids of the messages which the transcript shows.
    pub(crate) fn shown_messages(&self) -> PathBuf {
        self.root.join("shown")
    }

    /// Gives the file whose time tells an ACP agent's own files from those that were in its home folder before.
    pub(crate) fn start_of_conversation(&self) -> PathBuf {
        self.vault().join("set-up-at")
    }

    /// Gives the file that holds a candidate's writes to the context and the findings, until it is chosen.
    pub(crate) fn held_writes(&self) -> PathBuf {
        self.root.join("held-writes.jsonl")
    }

    /// Gives the file that holds what the agent reported through its tool.
    pub(crate) fn report(&self) -> PathBuf {
        self.root.join("report.json")
    }

    /// Gives the file that holds what the reviewer reported through its tool.
    pub(crate) fn verdict(&self) -> PathBuf {
        self.root.join("verdict.json")
    }

    pub(crate) fn skills(&self) -> PathBuf {
        self.root.join("skills")
    }

    pub(crate) fn launch_files(&self) -> PathBuf {
        self.of_run.join("launch")
    }

    pub(crate) fn transcript(&self) -> PathBuf {
        self.root.join(TRANSCRIPT)
    }

    /// Gives the file whose presence means that some work could not be collected, so that the folder is its only copy.
    pub(crate) fn keep_mark(&self) -> PathBuf {
        self.root.join("keep")
    }

    /// Marks the folder as one to keep for the files that the patch left out. All its other work has been collected.
    pub(crate) fn keep_for_left_out_files(&self) -> io::Result<()> {
        fs::write(self.keep_mark(), LEFT_OUT)
    }

    pub(crate) fn is_kept_for_left_out_files(&self) -> bool {
        fs::read_to_string(self.keep_mark()).is_ok_and(|reason| reason == LEFT_OUT)
    }

    /// Removes everything in the run's folder but its marks and the agent's `work`.
    pub(crate) async fn clear_around_work(&self) -> anyhow::Result<()> {
        let agent = self.space(Space::Agent);
        let kept = [self.root.join(LOCK), self.keep_mark(), agent.join("work"), agent.clone()];
        for entry in fs::read_dir(&self.root)?.chain(fs::read_dir(&agent)?).flatten() {
            if !kept.contains(&entry.path()) {
                remove_tree(&entry.path()).await?;
            }
        }
        Ok(())
    }

    pub(crate) fn checkpoint(&self) -> PathBuf {
        self.root.join("checkpoint")
    }

    /// Lists the files that Rondo itself has written about the agent's work, each with its name in a checkpoint.
    pub(crate) fn checkpoint_files(&self) -> Vec<(&'static str, PathBuf)> {
        let mut files = vec![
            ("conversation", self.conversation()),
            ("conversation-stage", self.stage_of_conversation()),
            ("stage", self.latest_stage()),
            ("heard", self.heard_messages()),
            ("report", self.report()),
            ("recall", self.usage_history()),
        ];
        // The transcript of a whole run is kept in the database instead.
        if self.candidate.is_some() {
            files.extend([("transcript", self.transcript()), ("held", self.held_writes())]);
        }
        files
    }

    /// Tells whether the folder was built in the given epoch of the run's assignment. A worker may still have the
    /// folder of a run that has gone on elsewhere since.
    pub(crate) fn is_built_in_epoch(&self, epoch: Option<u64>) -> bool {
        fs::read_to_string(self.root.join(EPOCH_MARK)).ok().and_then(|marked| marked.parse().ok()) == epoch
    }

    pub(crate) fn mark_as_built_in_epoch(&self, epoch: u64) -> io::Result<()> {
        fs::write(self.root.join(EPOCH_MARK), epoch.to_string())
    }

    /// Removes everything in the run's folder but its lock.
    pub(crate) async fn clear(&self) -> anyhow::Result<()> {
        for entry in fs::read_dir(&self.root)?.flatten().filter(|entry| entry.file_name() != LOCK) {
            remove_tree(&entry.path()).await?;
        }
        Ok(())
    }

    /// Replaces the agent's folders, the vault and the conversation with a candidate's. If a crash cuts this short, a
    /// second call does the rest.
    pub(crate) async fn take_from(&self, candidate: &Self) -> anyhow::Result<()> {
        if candidate.space(Space::Agent).exists() {
            self.retire(Space::Agent).await?;
        }
        let folders = |workspace: &Self| [workspace.space(Space::Agent), workspace.vault()];
        for (from, to) in folders(candidate).into_iter().zip(folders(self)).filter(|(from, _)| from.exists()) {
            remove_tree(&to).await?;
            fs::rename(from, to)?;
        }
        let files = self.checkpoint_files().into_iter().map(|(_, file)| file).chain([self.keep_mark()]);
        for to in files {
            let from = candidate.root.join(to.strip_prefix(&self.root)?);
            remove_tree(&to).await?;
            if from.exists() {
                fs::copy(from, to)?;
            }
        }
        Ok(())
    }

    pub(crate) fn make(&self, space: Space, sandboxes: &Sandboxes) -> io::Result<()> {
        self.folder_of(space).make(sandboxes)
    }

    pub(crate) fn folder_of(&self, space: Space) -> SpaceFolder {
        SpaceFolder(self.space(space))
    }

    /// Removes a space, or sets it aside if it can be used again.
    pub(crate) async fn retire(&self, space: Space) -> anyhow::Result<()> {
        if self.folder_of(space).has_record() {
            fs::create_dir_all(self.retired())?;
            fs::rename(self.space(space), self.retired().join(Uuid::new_v4().to_string()))?;
        }
        remove_tree(&self.space(space)).await
    }

    /// Retires the candidates' spaces, and removes all else of theirs.
    pub(crate) async fn remove_candidates(&self) -> anyhow::Result<()> {
        let folders = fs::read_dir(self.candidates()).into_iter().flatten().flatten();
        for candidate in folders.map(|folder| Self { root: folder.path(), ..self.clone() }) {
            candidate.retire(Space::Agent).await?;
            candidate.retire(Space::Check).await?;
        }
        remove_tree(&self.candidates()).await
    }

    pub(crate) fn retired(&self) -> PathBuf {
        self.of_run.join("retired")
    }

    /// Gives the folder with the tracked files as the first check found them.
    pub(crate) fn pristine(&self) -> PathBuf {
        self.space(Space::Check).join("pristine")
    }
}

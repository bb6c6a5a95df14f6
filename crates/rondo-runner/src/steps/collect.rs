//! Collects what the agent left. This step runs whatever ended the attempt, and no stop cuts it short.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    fs::{self, File},
    io::{self, BufRead, BufReader},
    path::Path,
    time::Duration,
};

use rondo_app::runs::requests;
use rondo_core::{
    definition::Setup,
    outcome::Reason,
    paths::{MANIFESTS, TESTS},
    run::{
        ChangedFile, LFS_OBJECTS, PATCH,
        progress::{AgentStatus, Progress, StepReport, Work},
        wording,
    },
    text::{self, mask::Mask},
    units::{show_duration, show_size},
};
use rondo_sandbox::{Spec, WORK};
use rondo_store::runs::StoredRun;

use super::{commands::run_script, context::RunContext, error::StepError};
use crate::workspace::{LARGEST_CHANGE, LARGEST_FILE, LARGEST_PATCH, OUT, Outputs, Space, Workspace, specs};

const LONGEST_COLLECTION: Duration = Duration::from_mins(10);
const MOST_FILES_LISTED: usize = 200;
const MOST_PATHS_NAMED: usize = 10;
/// The exit code by which a shell reports a program that passed its file size limit.
const FILE_TOO_LARGE: i32 = 153;

pub(crate) async fn collect(context: &RunContext<'_>, progress: &Progress) -> Result<StepReport, StepError> {
    collect_work(context, progress).await.map(|work| StepReport::Collected(Box::new(work)))
}

pub(super) async fn collect_work(context: &RunContext<'_>, progress: &Progress) -> Result<Work, StepError> {
    let workspace = &context.workspace;
    let work = workspace.space(Space::Agent).join("work");
    let is_empty =
        || !workspace.vault().join("git").exists() && fs::read_dir(&work).is_ok_and(|mut all| all.next().is_none());
    if !is_empty() {
        let _launched = context.replace_next_sandbox(None);
        let finished = run_script(context, collecting(context), tokio::time::sleep(LONGEST_COLLECTION)).await;
        let failure = match finished {
            Ok(finished) if finished.code == 0 => None,
            Ok(finished) if finished.code == FILE_TOO_LARGE => Some(Reason::TooLarge.because(format!(
                "the patch is over {}, or its files over {}",
                show_size(LARGEST_PATCH),
                show_size(LARGEST_CHANGE)
            ))),
            Ok(finished) => {
                Some(Reason::InternalError.because(format!("the changes could not be collected: {}", finished.output)))
            }
            Err(error) => Some(context.ending_of(error)?),
        };
        if let Some(ending) = failure {
            File::create(workspace.keep_mark())?;
            let detail = format!("{}; the workspace is kept {}", ending.detail, where_kept(workspace));
            return Err(StepError::Ended(ending.reason.because(detail)));
        }
    }
    let workspace = workspace.clone();
    let run = context.run.clone();
    let mask = context.journal.mask.clone();
    let setup = Some(context.resources.setup.clone()).filter(|setup| !setup.lines.is_empty());
    let edited_files = progress.edited_files.clone();
    let describe = move || describe(&workspace, &run, setup.as_ref(), &edited_files, &mask);
    let mut described = tokio::task::spawn_blocking(describe).await??;
    // Earlier work comes from a patch in which its secrets were masked, and a mask must not pass for the code it hides.
    if described.secret.is_none()
        && context.earlier_run().await?.is_some_and(|earlier| earlier.progress.work.secret.is_some())
        && let Ok(added) = File::open(context.workspace.vault().join("added"))
    {
        described.secret = context.journal.mask.of_labels().find(added)?.map(str::to_owned);
    }
    if !context.run.definition.deliver.allow.is_empty() {
        let db = &mut context.runner.app.read();
        let mut requests = requests::writes(db, context.run.id, None).await?;
        if progress.candidate.is_some() {
            requests.extend(requests::writes(db, context.run.id, progress.candidate).await?);
        }
        described.files_made += requests.len() as u64;
        described.has_requests = !requests.is_empty();
    }
    described.notes.extend(keep_what_was_left_out(context)?);
    Ok(described)
}

/// Describes the sandbox that collects the work.
pub(super) fn collecting(context: &RunContext<'_>) -> Spec {
    let workspace = &context.workspace;
    let spec =
        context.with_layout(specs::for_script(workspace, "collect", Space::Agent)).writable(workspace.out(), OUT);
    spec.env("HAS_SECRETS", if context.journal.mask.is_empty() { "" } else { "1" })
}

/// Says where a workspace that is kept can be found after the run.
fn where_kept(workspace: &Workspace) -> String {
    let work = workspace.of_whole_run().space(Space::Agent).join("work");
    format!("in {}{}", work.display(), if workspace.candidate.is_some() { " if the candidate is chosen" } else { "" })
}

/// Keeps the workspace if it holds the only copy of something, and gives a note that says so.
fn keep_what_was_left_out(context: &RunContext<'_>) -> io::Result<Option<String>> {
    let paths = records(&context.workspace.vault().join("left-out"))?.take(MOST_PATHS_NAMED);
    let paths = paths
        .map(|path| Ok(text::one_line(&context.journal.mask.text(&path?), 200)))
        .collect::<io::Result<Vec<_>>>()?;
    if paths.is_empty() {
        // An earlier attempt may have left the mark.
        let _ = fs::remove_file(context.workspace.keep_mark());
        return Ok(None);
    }
    context.workspace.keep_for_left_out_files()?;
    Ok(Some(format!(
        "a patch cannot hold a file over {}, in a submodule or with a path that git refuses, so these are only {}, \
         for {}: {}",
        show_size(LARGEST_FILE),
        where_kept(&context.workspace),
        show_duration(context.runner.app.settings.retention.workspaces),
        paths.join(", ")
    )))
}

/// Gives a text that is equal for equal work: the id of the result's tree, and a digest of the outputs.
pub(super) fn work_fingerprint(workspace: &Workspace, outputs: &Outputs<AgentStatus>) -> String {
    fs::read_to_string(workspace.vault().join("result")).unwrap_or_default() + &outputs.fingerprint()
}

/// Sums up the work from the outputs and from the files that the script left in the vault.
fn describe(
    workspace: &Workspace,
    run: &StoredRun,
    setup: Option<&Setup>,
    edited_files: &BTreeSet<String>,
    mask: &Mask,
) -> io::Result<Work> {
    let vault = workspace.vault();
    let outputs = Outputs::read(&workspace.out(), &workspace.report(), mask);
    let mut digests = BTreeMap::new();
    if run.definition.stages.len() > 1 {
        digests = outputs.digests();
        digests.extend(fs::read_to_string(vault.join("result")).map(|tree| (PATCH.to_owned(), tree)));
    }
    let mut work = Work {
        digests,
        fingerprint: work_fingerprint(workspace, &outputs),
        files_made: outputs.files.len() as u64,
        claim: outputs.status,
        claim_is_unclear: outputs.is_unclear,
        summary: outputs.summary,
        choices: outputs.choices,
        notes: outputs.notes,
        ..Work::default()
    };
    work.changes.touches_tests = workspace.has_inline_tests();
    // What the patch only shows or removes is in the repository already.
    if let Ok(added) = File::open(vault.join("added")) {
        work.secret = mask.find(added)?.map(str::to_owned);
    }
    work.touches_manifests = !workspace.moved_submodules().is_empty();
    let mut setup_depends_on = setup.map(Setup::depends_on);
    let is_protected = std::cell::LazyCell::new(|| run.definition.protect.matcher());
    let hook_files = records(&vault.join("hook-files"))?.collect::<io::Result<HashSet<_>>>()?;
    let mut by_hooks = Vec::new();
    let parts = run.base.as_ref().map_or(&[][..], |base| &base.parts);
    let mut undone: Vec<_> = parts.iter().filter(|part| part.pushed.is_some()).collect();
    let mut changed = records(&vault.join("changes"))?;
    while let Some(record) = changed.next().transpose()? {
        let malformed = || io::Error::other("git's list of changes is malformed");
        let [insertions, deletions, path] = record.splitn(3, '\t').collect::<Vec<_>>()[..] else {
            return Err(malformed());
        };
        // The old path and the new one of a renamed file follow as records of their own.
        let paths: Vec<String> =
            if path.is_empty() { changed.by_ref().take(2).collect::<io::Result<_>>()? } else { vec![path.into()] };
        let path = paths.last().ok_or_else(malformed)?;
        let file = ChangedFile {
            path: text::one_line(&mask.text(path), 300),
            binary: insertions == "-",
            insertions: insertions.parse().unwrap_or(0),
            deletions: deletions.parse().unwrap_or(0),
        };

        // An edit can happen while a hook runs, and be taken for the hook's.
        let is_by_hooks = hook_files.contains(path) && !edited_files.contains(&format!("{WORK}/{path}"));
        by_hooks.extend(is_by_hooks.then(|| file.path.clone()));
        for path in &paths {
            undone.retain(|part| !Path::new(path).starts_with(&part.folder));
            // What lies beside the repositories could be delivered to none of them.
            let within = run.base.as_ref().map_or(Some(path.as_str()), |base| base.within(path));
            if work.protected.len() < MOST_PATHS_NAMED && within.is_none_or(&*is_protected) {
                work.protected.push(text::one_line(&mask.text(path), 300));
            }
            let path = within.unwrap_or(path);
            work.touches_manifests |=
                MANIFESTS.matches(path) || setup_depends_on.as_mut().is_some_and(|depends_on| depends_on(path));
            work.changes.touches_tests |= TESTS.matches(path);
        }
        let changes = &mut work.changes;
        changes.files_changed += 1;
        changes.insertions += file.insertions;
        changes.deletions += file.deletions;
        changes.files.extend((changes.files.len() < MOST_FILES_LISTED).then_some(file));
    }
    work.undone = undone.into_iter().map(|part| part.repo.clone()).collect();
    work.notes.extend(work.undone.iter().map(|repo| wording::undone(repo)));
    work.is_only_by_hooks = !by_hooks.is_empty() && by_hooks.len() as u64 == work.changes.files_changed;
    if !by_hooks.is_empty() {
        by_hooks.truncate(MOST_PATHS_NAMED);
        work.notes
            .push(format!("the repository's hooks, and not the agent, wrote these files: {}", by_hooks.join(", ")));
    }
    let lfs_objects = workspace.new_lfs_objects().len() as u64;
    if lfs_objects > 0 {
        work.notes.push(format!(
            "the patch has pointers of Git LFS for {}, whose contents are among the artifacts, in {LFS_OBJECTS}",
            text::counted(lfs_objects, "file")
        ));
    }
    // Each `git stash pop` drops a stash, so those are kept without a note.
    let leftovers = workspace.leftovers().into_iter().filter(|file| !file.name.ends_with("-dropped-stash.patch"));
    let leftovers: Vec<String> = leftovers.map(|file| mask.text(&file.name).into_owned()).collect();
    work.has_leftovers = !leftovers.is_empty();
    if work.has_leftovers {
        work.notes.push(format!(
            "the agent left work in git, such as in a worktree, a branch or a stash, that is not in the patch; it is kept \
             as patches on the base in: {}",
            leftovers.join(", ")
        ));
    }
    Ok(work)
}

/// Reads the NUL-ended records of a file that the script wrote. There are none if the script had no need to run.
fn records(path: &Path) -> io::Result<impl Iterator<Item = io::Result<String>> + use<>> {
    let file = path.exists().then(|| File::open(path)).transpose()?;
    let records = file.into_iter().flat_map(|file| BufReader::new(file).split(0));
    Ok(records.map(|record| Ok(String::from_utf8_lossy(&record?).into_owned())))
}

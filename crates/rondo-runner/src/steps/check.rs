//! Runs the owner's checks as CI would: on a commit of the exact result, in a workspace that the agent has never touched.

use rondo_core::{
    run::{
        event::Event,
        evidence::CheckResult,
        progress::{Progress, StepReport},
        wording,
    },
    text,
};
use rondo_sandbox::{Spec, remove_tree};
use tokio::time::Instant;

use super::{Halt, Ran, Steps};
use crate::workspace::{OUT, Space};

/// What the checks run on. The names are those of the vault's files.
#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub(super) enum Tree {
    Result,
    Base,
    /// The result, with the tests of the base.
    OldTests,
    /// The same, with the test files that the result adds as well.
    OldAndAddedTests,
    /// The base, with the tests of the result.
    NewTests,
}

impl Steps<'_> {
    /// `deadline` is when the run's time is up.
    pub(crate) async fn check(&self, progress: &Progress, deadline: Instant) -> Result<StepReport, Halt> {
        let began = Instant::now();
        if let Some(failure) = self.build_tree(Tree::Result, progress).await? {
            return Ok(StepReport::Checked(vec![failure]));
        }
        let mut results = self.run_checks(Tree::Result, &self.run.definition.checks, progress).await?;
        if self.run.definition.evidence && !progress.base_is_unknown && results.iter().any(|check| !check.passed) {
            self.compare_with_base(&mut results, progress, began.elapsed(), deadline).await?;
        }
        Ok(StepReport::Checked(results))
    }

    /// Runs checks in the workspace that was built of `tree`. On the new code, they end at the first failure. On the old
    /// code, they are all run, since a failure there is no surprise.
    pub(super) async fn run_checks(
        &self,
        tree: Tree,
        lines: &[String],
        progress: &Progress,
    ) -> Result<Vec<CheckResult>, Halt> {
        let workspace = &self.workspace;
        // With no repository, the patch's files count as the tracked ones.
        let remember = match &self.run.base {
            Some(_) => Some(workspace.for_script_between_checks("remember_tracked")),
            None if tree != Tree::Base && progress.work.changes.files_changed > 0 => {
                Some(workspace.with_pristine(self.script_on(tree, "remember_patched", progress)))
            }
            None => None,
        };
        let has_tracked_files = remember.is_some();
        if let Some(remember) = remember {
            self.runner.sandboxes.make_folder(&workspace.pristine())?;
            self.build(remember).await?;
        }
        let mut results = Vec::new();
        for line in lines {
            let result = self.result_of(line, self.strict_shell(self.sandbox_on(tree)?, tree.purpose(), line).await?);
            let is_last = !result.passed && tree.has_new_code();
            results.push(result);
            if has_tracked_files {
                let rewritten = self.ask_script(workspace.for_script_between_checks("put_back")).await?;
                if !rewritten.is_empty() && tree == Tree::Result {
                    self.journal.note(format!(
                        "the check `{}` changed tracked files, which were put back as the patch has them: {}",
                        text::one_line(line, 100),
                        rewritten.replace('\n', ", ")
                    ));
                }
            }
            if is_last {
                break;
            }
        }
        Ok(results)
    }

    /// Makes a fresh workspace of a tree. Gives the line of `setup` that fails on it, if one does.
    pub(super) async fn build_tree(&self, tree: Tree, progress: &Progress) -> Result<Option<CheckResult>, Halt> {
        let shared = &self.kit.setup.lines;
        let own = &self.own_setup();
        if !(tree.has_new_code() && progress.work.touches_manifests) || shared.len() + own.len() == 0 {
            return self.build_check_space(tree, progress).await.map(|()| None);
        }
        // From nothing, or a dependency that the patch has removed would still be installed.
        self.clear_check_space().await?;
        self.build(self.script_on(tree, "check_out_result", progress)).await?;
        for (lines, undo) in
            [(shared, "restore_tracked"), (own, "restore_patch")].into_iter().filter(|(lines, _)| !lines.is_empty())
        {
            for line in lines {
                let ran = self.shell(self.sandbox_on(tree)?, "Setup, for the changed dependencies", line).await?;
                if ran.code != 0 {
                    return Ok(Some(self.result_of(line, ran)));
                }
            }
            self.build(self.script_on(tree, undo, progress)).await?;
        }
        Ok(None)
    }

    /// The same around what `setup` made on the base.
    pub(super) async fn build_check_space(&self, tree: Tree, progress: &Progress) -> Result<(), Halt> {
        self.clear_check_space().await?;
        let clean =
            Some(self.workspace.space(Space::Clean)).filter(|clean| clean.exists()).or_else(|| self.cached_setup());
        let build = self.script_on(tree, "prepare_check", progress);
        self.build(clean.into_iter().fold(build, |spec, clean| spec.read_only(clean, "/rondo/from"))).await
    }

    async fn clear_check_space(&self) -> Result<(), Halt> {
        remove_tree(&self.workspace.space(Space::Check)).await?;
        Ok(self.workspace.make(Space::Check, &self.runner.sandboxes)?)
    }

    /// The changes are committed with the title that they would be pushed with, on the branch that they would be pushed to.
    fn script_on(&self, tree: Tree, function: &str, progress: &Progress) -> Spec {
        let definition = &self.run.definition;
        let subject = self.run.subject.as_ref();
        let mut parts = self.run.base.iter().flat_map(|base| &base.parts);
        let branch = match definition.deliver.pushes() && parts.any(|part| part.continues.is_none()) {
            true => wording::branch(definition, subject, self.run.id),
            false => self.workspace.branch().to_owned(),
        };
        let spec = self.workspace.for_script(function, Space::Check).env("TREE", tree.to_string());
        spec.env("RESULT_BRANCH", branch).env("MESSAGE", wording::title(definition, subject, &progress.summary))
    }

    /// On the base, the agent has made nothing yet, so `$RONDO_OUT` is empty.
    fn sandbox_on(&self, tree: Tree) -> Result<Spec, Halt> {
        let mut out = self.workspace.out();
        if tree == Tree::Base {
            out = self.workspace.space(Space::Check).join("out");
            self.runner.sandboxes.make_folder(&out)?;
        }
        Ok(self.sandbox_for(Space::Check).read_only(out, OUT).env("RONDO_OUT", OUT))
    }

    fn result_of(&self, line: &str, Ran { code, output, .. }: Ran) -> CheckResult {
        if code != 0 {
            let last_line = output.lines().last().unwrap_or("no output");
            self.journal.record(Event::notice(&format!("failed with {code}: {last_line}")));
        }
        CheckResult { command: line.to_owned(), passed: code == 0, exit_code: code, output, on_base: None }
    }
}

impl Tree {
    fn has_new_code(self) -> bool {
        matches!(self, Self::Result | Self::OldTests | Self::OldAndAddedTests)
    }

    fn purpose(self) -> &'static str {
        match self {
            Self::Result => "Check",
            Self::Base => "Evidence, on the base",
            Self::OldTests => "Evidence, old tests on the new code",
            Self::OldAndAddedTests => "Evidence, old and added tests on the new code",
            Self::NewTests => "Evidence, new tests on the old code",
        }
    }
}

//! Runs the checks on other trees than the result, to show what their verdict is worth.
//!
//! Invariant: nothing here ends a run. It takes only a share of the time that is left, and what it cannot find out in
//! that time, or within the run's memory and disk, stays unknown.

use std::{sync::OnceLock, time::Duration};

use rondo_core::{
    outcome::Reason,
    paths::TEST_PATTERNS,
    run::{
        event::Event,
        evidence::{self, CheckResult, Evidence, OnBase},
        progress::{Progress, StepReport},
    },
};
use rondo_store as store;
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::{Halt, Steps, check::Tree};
use crate::{Control, workspace::Space};

impl<'a> Steps<'a> {
    /// Fills in how the checks that have run, the last of which failed, do on the base. `on_result` is how long
    /// they took.
    pub(super) async fn compare_with_base(
        &self,
        results: &mut [CheckResult],
        progress: &Progress,
        on_result: Duration,
        deadline: Instant,
    ) -> Result<(), Halt> {
        let limits = &self.run.definition.limits.run;
        let left = deadline - Instant::now();
        let attempts_left = limits.attempts.saturating_sub(progress.attempts);
        let per_attempt = limits.time.saturating_sub(left).div_f64(progress.attempts.max(1) as f64);
        let time = evidence::time_for_base(left, (attempts_left > 0).then_some(per_attempt), on_result);
        let (limited, _timer) = self.for_at_most(time);
        let on_base = self.or_unknown(limited.exit_codes_on_base(results.len(), progress).await)?;
        for (check, exit_code) in results.iter_mut().zip(on_base.unwrap_or_default()) {
            let on_base = *check.on_base.insert(OnBase::of(exit_code));
            if let Some(note) = evidence::missing_command(check, exit_code) {
                self.journal.note(note);
            } else if !check.passed {
                self.journal.record(Event::notice(on_base.meaning()));
            }
        }
        Ok(())
    }

    /// For an accepted result whose patch touches tests.
    pub(crate) async fn examine_tests(&self, progress: &Progress, deadline: Instant) -> Result<StepReport, Halt> {
        let (limited, _timer) = self.for_at_most(evidence::time_for_tests(deadline - Instant::now()));
        let mut evidence = Evidence::default();
        self.or_unknown(limited.find_evidence(&mut evidence, progress).await)?;
        // A stop is the one thing that still ends the run here.
        self.unless_halted()?;
        Ok(StepReport::Examined(evidence))
    }

    /// Fills in each finding as it is made, so that the first is kept if there is no time for the second.
    async fn find_evidence(&self, evidence: &mut Evidence, progress: &Progress) -> Result<(), Halt> {
        let split =
            self.workspace.for_script("split_tests", Space::Check).env("TEST_PATTERNS", TEST_PATTERNS.join("\n"));
        let words = self.ask_script(split).await?;
        let [adds, modifies, deletes, changes_code] =
            ["adds", "modifies", "deletes", "code"].map(|it| words.contains(it));
        if !(adds || modifies || deletes) {
            return Ok(());
        }
        let count = self.run.definition.checks.len();
        let with_old_tests = self.exit_codes(Tree::OldTests, count, progress).await?;
        evidence.old_tests_pass = match with_old_tests.iter().position(|code| *code != 0) {
            // Tests that stand in the same file as the code could not be put back as they were.
            None => (!self.workspace.has_inline_tests()).then_some(true),
            Some(_) if !adds => Some(false),
            Some(_) if (modifies || deletes) && self.fails_on(Tree::OldAndAddedTests, progress).await? => Some(false),
            // If the check fails on the base too, it may only want a test file that the patch adds.
            Some(failed) => (self.exit_codes_on_base(failed + 1, progress).await?[failed] == 0).then_some(false),
        };
        if adds || modifies {
            let with_new_tests =
                if changes_code { self.exit_codes(Tree::NewTests, count, progress).await? } else { Vec::new() };
            let up_to_last_failure = with_new_tests.iter().rposition(|code| *code != 0).map_or(0, |last| last + 1);
            let on_base = self.exit_codes_on_base(up_to_last_failure, progress).await?;
            evidence.new_tests_fail_on_base = evidence::new_tests_fail(&with_new_tests, &on_base);
        }
        Ok(())
    }

    async fn fails_on(&self, tree: Tree, progress: &Progress) -> Result<bool, Halt> {
        Ok(self.exit_codes(tree, self.run.definition.checks.len(), progress).await?.iter().any(|code| *code != 0))
    }

    /// The exit codes of at least the first `count` checks, from the cache if it has them.
    async fn exit_codes_on_base(&self, count: usize, progress: &Progress) -> Result<Vec<i32>, Halt> {
        let app = &self.runner.app;
        let cache_key = self.base_cache_key();
        let cached = store::runs::base_checks::find(&mut app.read(), &cache_key, self.runner.app.now()).await?;
        if cached.len() >= count {
            return Ok(cached);
        }
        let exit_codes = self.exit_codes(Tree::Base, count, progress).await?;
        store::runs::base_checks::save(&app.store, &cache_key, &exit_codes, self.runner.app.now()).await?;
        Ok(exit_codes)
    }

    async fn exit_codes(&self, tree: Tree, count: usize, progress: &Progress) -> Result<Vec<i32>, Halt> {
        if let Some(failure) = self.build_tree(tree, progress).await? {
            return Err(Halt::Ended(Reason::SetupFailed.because(format!("`{}` failed", failure.command))));
        }
        let results = self.run_checks(tree, &self.run.definition.checks[..count], progress).await?;
        Ok(results.iter().map(|check| check.exit_code).collect())
    }

    /// All that a check's result on the base depends on, as far as Rondo can know. Each loop has its own.
    fn base_cache_key(&self) -> String {
        let run = &self.run;
        let kit = &self.kit;
        let outfit = self.outfit();
        let secrets: Vec<_> = kit.secrets.iter().map(|secret| [&secret.name, &secret.revision]).collect();
        let definition = json!([self.own_setup(), run.definition.only_if, run.definition.checks]);
        let equipment = json!([kit.variables, secrets, kit.network, outfit.tools, outfit.setup]);
        let inputs = json!([run.loop_id, run.base, run.inputs, definition, equipment]);
        hex::encode(Sha256::digest(inputs.to_string()))
    }

    /// The same steps under a control of their own. For as long as the handle is held, that halts when the run's does,
    /// or after `time`.
    fn for_at_most(&self, time: Duration) -> (Steps<'a>, AbortOnDropHandle<()>) {
        let of_run = self.control.clone();
        let own = Control::default();
        let limited = Steps {
            runner: self.runner,
            run: self.run.clone(),
            kit: self.kit.clone(),
            outfit: self.outfit.clone(),
            setup_hold: OnceLock::new(),
            workspace: self.workspace.clone(),
            control: own.clone(),
            journal: self.journal.clone(),
        };
        let timer = tokio::spawn(async move {
            of_run.token().run_until_cancelled(sleep(time)).await;
            own.halt(of_run.ending().unwrap_or(Reason::Timeout.because("its share of the run's time ran out")));
        });
        (limited, AbortOnDropHandle::new(timer))
    }

    /// Turns what cut the search short into a note. A process that outlived its sandbox must still be reported.
    fn or_unknown<T>(&self, found: Result<T, Halt>) -> Result<Option<T>, Halt> {
        match found {
            Err(Halt::Ended(ending)) if ending.reason != Reason::StopUnconfirmed => {
                self.journal.note(format!("some evidence is missing: {}", ending.detail));
                Ok(None)
            }
            found => found.map(Some),
        }
    }
}

//! Tests that drive a run's state machine with scripted reports.

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

use super::*;
use crate::{
    definition::Definition,
    outcome::{Outcome, Reason},
    run::{Changes, Enforcement, evidence::CheckResult},
};

/// One attempt: what the agent leaves (0 for nothing), what it claims, and whether the check passes.
type Attempt = (u64, Option<AgentStatus>, bool);

fn play(has_check: bool, limit: u64, attempts: &[Attempt], halt_at: Option<usize>) -> (Progress, Vec<Step>) {
    let checks = if has_check { vec!["check"] } else { vec![] };
    let keys = json!({"name": "n", "command": "agent", "checks": checks, "limits": {"run": {"attempts": limit}}});
    let definition = Definition::from_json(keys).unwrap();
    let mut progress = Progress::default();
    let mut steps = vec![];
    loop {
        let (left, claim, passed) = attempts[(progress.attempts.max(1) as usize - 1).min(attempts.len() - 1)];
        let report = match progress.step {
            Step::Finish => return (progress, steps),
            _ if halt_at == Some(steps.len()) => StepReport::Halted(Reason::Timeout.because("time")),
            Step::Prepare => StepReport::Prepared(
                Box::new(Prepared {
                    agent: "a".into(),
                    enforcement: Enforcement::Rlimits,
                    installed: InstalledResources::default(),
                }),
                None,
            ),
            Step::Attempt => StepReport::Attempted {
                summary: "Done!".into(),
                choices: Vec::new(),
                failure: None,
                obstacle: None,
                edited_files: [].into(),
            },
            Step::Collect => {
                let changes = Changes { files_changed: left, ..Changes::default() };
                StepReport::Collected(Work { fingerprint: left.to_string(), changes, claim, ..Work::default() })
            }
            Step::Measure | Step::Review | Step::Evidence | Step::Approve | Step::Deliver => {
                unreachable!("these loops ask for none of them")
            }
            Step::Check => {
                let exit_code = (!passed).into();
                StepReport::Checked(vec![CheckResult {
                    command: "check".into(),
                    passed,
                    exit_code,
                    output: "".into(),
                    on_base: None,
                }])
            }
        };
        steps.push(progress.step);
        progress.advance(report, &definition);
    }
}

fn ends(has_check: bool, limit: u64, attempts: &[Attempt]) -> (Reason, u64) {
    let (progress, _) = play(has_check, limit, attempts, None);
    (progress.ending.unwrap().reason, progress.attempts)
}

#[test]
fn checks_decide_and_claims_do_not() {
    let idle = Some(AgentStatus::NothingToDo);
    assert_eq!(ends(true, 3, &[(1, None, false), (2, None, true)]), (Reason::ChecksPassed, 2));
    assert_eq!(ends(true, 3, &[(0, Some(AgentStatus::Done), true)]), (Reason::NoChange, 1));
    assert_eq!(ends(true, 1, &[(0, idle, false)]), (Reason::ChecksFailed, 1));
    assert_eq!(ends(true, 1, &[(1, idle, true)]), (Reason::ChecksPassed, 1));
    assert_eq!(ends(false, 3, &[(0, idle, true)]), (Reason::NoChange, 1));
    assert_eq!(ends(false, 3, &[(0, Some(AgentStatus::Done), true)]), (Reason::NoChecks, 1));
    assert_eq!(ends(true, 3, &[(1, Some(AgentStatus::NeedsInput), true)]), (Reason::AgentAsked, 1));
    assert_eq!(ends(true, 3, &[(1, Some(AgentStatus::Failed), true)]), (Reason::AgentError, 1));
}

#[test]
fn only_an_unbroken_streak_is_no_progress() {
    let failing = |left: &[u64]| left.iter().map(|left| (*left, None, false)).collect::<Vec<_>>();
    assert_eq!(ends(true, 9, &failing(&[1])), (Reason::NoProgress, 3));
    assert_eq!(ends(true, 6, &failing(&[1, 1, 2, 2, 3, 3])), (Reason::ChecksFailed, 6));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), ..ProptestConfig::default() })]

    #[test]
    fn verified_needs_passed_checks_and_work_is_always_collected(
        (has_check, limit, halt_at) in (any::<bool>(), 1..6u64, prop::option::of(0..12usize)),
        attempts in prop::collection::vec(
            (0..3u64, prop::option::of(prop::sample::select(vec![AgentStatus::Done, AgentStatus::NothingToDo])), any::<bool>()),
            1..6,
        ),
    ) {
        let (progress, steps) = play(has_check, limit, &attempts, halt_at);
        prop_assert!(progress.attempts <= limit && steps.last() != Some(&Step::Attempt));
        if progress.ending.unwrap().reason.outcome() == Outcome::Verified {
            prop_assert!(steps.ends_with(&[Step::Attempt, Step::Collect, Step::Check]));
            prop_assert!(progress.checks[0].passed && progress.work.changes.files_changed > 0);
            prop_assert!(halt_at.is_none_or(|at| at >= steps.len()));
        }
    }
}

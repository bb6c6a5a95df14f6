//! What running the checks on other trees than the result shows. It informs the owner, and never decides an outcome.
//!
//! The serialised names are public.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{string_enum, text};

/// The warning that opens a result whose checks fail with the base's tests.
pub const ONLY_BY_CHANGED_TESTS: &str = "it passes only because tests changed";
/// The exit code with which a shell reports a command that it cannot find.
const COMMAND_NOT_FOUND: i32 = 127;

string_enum! {
    /// How a check did on the commit that the run started from.
    pub enum OnBase { Passed, Failed }
}

/// What the checks show when code and tests are taken from before and after the change. A field is null where it does
/// not apply, or could not be found out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Evidence {
    /// Whether the checks pass on the new code with the base's tests.
    pub old_tests_pass: Option<bool>,
    /// Whether the result's tests make a check fail on the old code.
    pub new_tests_fail_on_base: Option<bool>,
}

impl OnBase {
    pub fn of(exit_code: i32) -> Self {
        if exit_code == 0 { Self::Passed } else { Self::Failed }
    }

    /// Says what this means for a check that failed on the result.
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Passed => "the check passes on the base, so the changes broke it",
            Self::Failed => "the check fails on the base too",
        }
    }
}

impl Evidence {
    pub fn relies_on_changed_tests(&self) -> bool {
        self.old_tests_pass == Some(false)
    }

    pub fn in_words(&self) -> Vec<&'static str> {
        let old = self.old_tests_pass.map(|pass| match pass {
            true => "the old tests pass on the new code",
            false => "the old tests fail on the new code",
        });
        let new = self.new_tests_fail_on_base.map(|fail| match fail {
            true => "the new tests fail on the old code",
            false => "the new tests pass on the old code too, so they do not show that the change works",
        });
        old.into_iter().chain(new).collect()
    }
}

/// Tells whether the new tests fail on the old code, from the checks' exit codes there and on the base. A check that
/// fails on the base would have failed with any tests, and shows nothing.
pub fn new_tests_fail(with_new_tests: &[i32], on_base: &[i32]) -> Option<bool> {
    if with_new_tests.iter().all(|code| *code == 0) {
        return Some(false);
    }
    with_new_tests.iter().zip(on_base).any(|(new, base)| *new != 0 && *base == 0).then_some(true)
}

/// Gives the time that the checks may take on the base, which is at most a quarter of what is left. Where the next
/// attempt may need that time, they only get twice what they took on the result.
pub fn time_for_base(left: Duration, next_attempt: Option<Duration>, on_result: Duration) -> Duration {
    let spare = left.saturating_sub(next_attempt.unwrap_or_default().mul_f64(1.5));
    (left / 4).min(spare.max(on_result * 2))
}

/// Gives the time that the checks may take with the old or the new tests swapped in. Only delivery comes after that.
pub fn time_for_tests(left: Duration) -> Duration {
    left / 2
}

/// Gives the note for a check whose command is missing both on the result and on the base.
pub fn missing_command(check: &CheckResult, exit_code_on_base: i32) -> Option<String> {
    (check.exit_code == COMMAND_NOT_FOUND && exit_code_on_base == COMMAND_NOT_FOUND).then(|| {
        format!(
            "a command of the check `{}` is missing on the base too, so the fault is likely the loop's and not the \
             agent's: correct the check, or install the command in `setup`",
            text::one_line(&check.command, 200)
        )
    })
}

/// The result of one of the loop's checks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CheckResult {
    pub command: String,
    pub passed: bool,
    pub exit_code: i32,
    /// The end of what the command printed.
    pub output: String,
    /// How the check did on the commit that the run started from. It is null if the check was not run there.
    #[serde(default)]
    pub on_base: Option<OnBase>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_base_gets_little_of_the_time_that_the_next_attempt_needs() {
        let seconds = |left, next_attempt: Option<u64>| {
            let next_attempt = next_attempt.map(Duration::from_mins);
            time_for_base(Duration::from_mins(left), next_attempt, Duration::from_secs(10)).as_secs()
        };
        assert_eq!(
            [seconds(28, Some(2)), seconds(20, Some(12)), seconds(8, Some(11)), seconds(8, None)],
            [420, 120, 20, 120]
        );
    }

    #[test]
    fn a_failure_that_the_base_has_too_shows_nothing_about_the_new_tests() {
        assert_eq!(new_tests_fail(&[1, 1], &[1, 0]), Some(true));
        assert_eq!(new_tests_fail(&[1, 0], &[1, 0]), None);
        assert_eq!(new_tests_fail(&[0, 0], &[]), Some(false));
    }
}

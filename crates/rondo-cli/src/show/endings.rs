//! What a person does next about a run that has failed.

use rondo_core::outcome::Reason;

/// Gives the next step, unless the run has not failed, or the step depends on its detail.
#[rustfmt::skip]
pub(crate) fn remedy_for_ending(reason: Reason) -> Option<&'static str> {
    Some(match reason {
        Reason::ChecksFailed | Reason::NoProgress => "give the agent a hint with `rondo reply RUN TEXT`; `rondo try FILE` runs the checks with no agent",
        Reason::ProtectedPath => "tell the agent to leave the protected files alone with `rondo reply RUN TEXT`, or lift an entry of `protect` with `!`",
        Reason::SecretInPatch => "tell the agent to take the secret out with `rondo reply RUN TEXT`",
        Reason::ReviewRejected => "read the review, and say what to change with `rondo reply RUN TEXT`",
        Reason::NoImprovement => "suggest another idea with `rondo reply RUN TEXT`, or run the loop again",
        Reason::AgentError | Reason::InternalError => "read the end of the transcript, and run the loop again",
        Reason::ConnectorUnreachable => "check the connector's address and credentials, and save it again",
        Reason::Timeout => "`rondo reply RUN TEXT` goes on from its work; for later runs, raise the time limit in the loop file",
        Reason::Stalled => "read the end of the transcript; if a command is only slow, raise `limits.run.idle`",
        Reason::OverBudget => "raise the limit that the run's detail names, or give the agent a smaller task",
        Reason::OutOfMemory => "raise `limits.run.memory` in the loop file",
        Reason::OutOfDisk => "raise `limits.run.disk` in the loop file",
        Reason::TooLarge => "give the agent a smaller task, or have git ignore what is generated",
        Reason::KeyRejected => "`rondo doctor --test-upstream PROVIDER` tries this shell's model key; a server has the key of its own environment, unless one is saved as a secret",
        Reason::RateLimited | Reason::Interrupted => "run the loop again",
        Reason::ForgeUnavailable => "`rondo connections test NAME` tries the forge's connection",
        Reason::StopUnconfirmed => "look for the sandbox's processes on the machine; `rondo doctor` tests its killing",
        Reason::SetupFailed | Reason::UnpricedModel | Reason::Undelivered => return None,
        Reason::ChecksPassed | Reason::NoChecks | Reason::MergeUnchecked | Reason::NoChange | Reason::OnlyIf
        | Reason::TargetReached | Reason::AlreadyOffered | Reason::Obsolete | Reason::AgentAsked | Reason::Cancelled
        | Reason::Rejected | Reason::ApprovalExpired => return None,
    })
}

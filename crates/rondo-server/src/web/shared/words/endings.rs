//! What each way for a run to end means, and what a person does next.

use rondo_core::outcome::Reason;

pub(crate) struct Meaning {
    pub(crate) headline: &'static str,
    pub(crate) next: &'static str,
}

#[rustfmt::skip]
pub(crate) fn of_reason(reason: Reason) -> Meaning {
    let (headline, next) = match reason {
        Reason::ChecksPassed => ("The checks passed", "Read the change below."),
        Reason::NoChecks => ("Nothing has checked this result", "Read it with care, and give the loop checks so that later runs can be verified."),
        Reason::MergeUnchecked => ("The checks passed only before a merge", "Wait for CI on the pull request."),
        Reason::NoChange => ("Nothing was changed", ""),
        Reason::OnlyIf => ("There was no work to do", ""),
        Reason::TargetReached => ("The metric already meets its target", ""),
        Reason::AlreadyOffered => ("This change has been offered before", ""),
        Reason::Obsolete => ("The work was no longer wanted", ""),
        Reason::AgentAsked => ("The agent has a question", "Answer it, and the agent goes on with the same work."),
        Reason::Cancelled => ("The run was cancelled", "Reply to go on from its work, or run the loop again."),
        Reason::Rejected => ("The result was rejected", "Reply to have it changed."),
        Reason::ApprovalExpired => ("Nobody approved it in time", "Offer its patch as a pull request, or reply to go on."),
        Reason::ChecksFailed => ("A check failed", "Read the check's output. Then reply with a hint, or run the loop again."),
        Reason::ProtectedPath => ("The agent changed protected files", "Tell the agent to leave them alone, or lift their protection in the loop."),
        Reason::SecretInPatch => ("The change holds a secret", "Tell the agent to take it out."),
        Reason::ReviewRejected => ("The reviewer turned the result down", "Read the review, and reply with what to change."),
        Reason::NoImprovement => ("The metric did not improve", "Reply with another idea, or run the loop again."),
        Reason::NoProgress => ("The agent made no progress", "Read the check's output, and reply with a hint."),
        Reason::AgentError => ("The agent ended with an error", "Read the end of the conversation, and run the loop again."),
        Reason::SetupFailed => ("The setup failed", "Mend the loop's repository or setup. A try needs no model."),
        Reason::ConnectorUnreachable => ("A connector did not answer", "Test it under Connectors, and run the loop again."),
        Reason::Timeout => ("The run ran out of time", "Reply to go on from its work, or give the loop's runs more time."),
        Reason::Stalled => ("The agent fell silent", "Read the end of the conversation, and reply to go on."),
        Reason::OverBudget => ("The run reached a limit on spend", "Raise the limit in the loop, and reply to go on from its work."),
        Reason::UnpricedModel => ("The model has no known price", "Choose another model, or ask the operator to add its price."),
        Reason::KeyRejected => ("The model key is missing or was refused", "Save a key that works under Secrets, and run the loop again."),
        Reason::RateLimited => ("The model's provider was too busy", "Run the loop again later."),
        Reason::OutOfMemory => ("The sandbox ran out of memory", "Give the loop's runs more memory."),
        Reason::OutOfDisk => ("The sandbox ran out of disk space", "Give the loop's runs more disk space."),
        Reason::TooLarge => ("The change is too large", "Give the agent a smaller task, or have git ignore what is generated."),
        Reason::Undelivered => ("The result could not be delivered", "Mend the cause, and deliver it again. No agent has to run."),
        Reason::ForgeUnavailable => ("The forge did not answer", "Test its connection, and try again."),
        Reason::Interrupted => ("The run was interrupted", "Run the loop again."),
        Reason::StopUnconfirmed => ("The sandbox may still be running", "Ask the operator to look at the machine."),
        Reason::InternalError => ("Rondo itself failed", "The server's log has the cause. Run the loop again."),
    };
    Meaning { headline, next }
}

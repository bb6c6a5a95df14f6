//! What a model provider meant when it turned a request down, and what that means for the run.

use std::time::Duration;

use jiff::Timestamp;

use crate::{
    models::provider::Provider,
    outcome::{Ending, Reason},
    run::backoff::Backoff,
};

const LONGEST_WAIT: Duration = Duration::from_hours(24);
/// The wait after a refused key. A person must replace the key or add credit, so asking again sooner is pointless.
const KEY_WAIT: Duration = Duration::from_mins(15);
/// The wait after a rate limit, if the provider names none.
const RATE_LIMIT_WAIT: Duration = Duration::from_secs(20);
/// The wait after an overload, if the provider names none.
const OVERLOAD_WAIT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RejectionKind {
    /// The provider is overloaded.
    Busy,
    RateLimited,
    OutOfCredit,
    KeyRefused,
    /// The one request is larger than the account's whole rate limit, so no wait will help.
    NeverFits,
    /// The input and the output limit together pass the model's context. An agent can shorten its conversation.
    ContextTooLong,
    /// Nothing answers at that path, so the base URL is wrong.
    NoSuchRoute,
    /// The provider failed, and says nothing of whether it will again.
    ServerError,
    BadRequest,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rejection {
    pub kind: RejectionKind,
    pub retry_after: Option<Duration>,
    /// The provider's own words, as one line with no credential in it.
    pub message: String,
}

/// The names of the variables that set up an upstream, for messages that say what to check.
#[derive(Clone, Copy, Debug)]
pub struct UpstreamVariables {
    pub credential: &'static str,
    pub address: &'static str,
}

impl Rejection {
    /// Gives the run's ending if its agent gives up at this point, or `None` where the agent's own words say it better.
    pub fn ending(&self, variables: UpstreamVariables) -> Option<Ending> {
        self.cause(variables).map(|cause| cause.reason.because(format!("{} (it said: {})", cause.detail, self.message)))
    }

    /// Gives the same ending as [`Self::ending`], without the provider's own words.
    pub fn cause(&self, UpstreamVariables { credential, address }: UpstreamVariables) -> Option<Ending> {
        let (reason, cause) = match self.kind {
            RejectionKind::Busy => (Reason::RateLimited, "the provider is overloaded".to_owned()),
            RejectionKind::RateLimited => {
                (Reason::RateLimited, format!("the model is rate-limited; wait, or raise the quota of {credential}"))
            }
            RejectionKind::NeverFits => (
                Reason::RateLimited,
                format!("one request is over the whole rate limit of {credential}; raise that, or use another model"),
            ),
            RejectionKind::OutOfCredit => {
                (Reason::KeyRejected, format!("the account of {credential} is out of credit, or at its spend limit"))
            }
            RejectionKind::KeyRefused if self.message.contains("anthropic-workspace-id") => {
                (Reason::KeyRejected, format!("{credential} spans workspaces; name one in ANTHROPIC_WORKSPACE_ID"))
            }
            RejectionKind::KeyRefused => {
                (Reason::KeyRejected, format!("the provider refused the credential; check that {credential} is live"))
            }
            RejectionKind::NoSuchRoute => {
                (Reason::SetupFailed, format!("no model API answers at the base URL; check {address}"))
            }
            RejectionKind::ContextTooLong | RejectionKind::ServerError | RejectionKind::BadRequest => return None,
        };
        Some(reason.because(cause))
    }

    /// Gives the wait after which the request may succeed, if waiting can help.
    pub fn backoff(&self, provider: Provider, variables: UpstreamVariables, now: Timestamp) -> Option<Backoff> {
        let wait = match self.kind {
            RejectionKind::Busy => self.retry_after.unwrap_or(OVERLOAD_WAIT),
            RejectionKind::RateLimited => self.retry_after.unwrap_or(RATE_LIMIT_WAIT),
            RejectionKind::OutOfCredit | RejectionKind::KeyRefused => KEY_WAIT,
            RejectionKind::NeverFits
            | RejectionKind::ContextTooLong
            | RejectionKind::NoSuchRoute
            | RejectionKind::ServerError
            | RejectionKind::BadRequest => return None,
        };
        let Ending { reason, detail } = self.ending(variables)?;
        let until = now + wait.clamp(Duration::from_secs(1), LONGEST_WAIT);
        Some(Backoff { provider: Some(provider), cause: Some(detail), reason, until })
    }
}

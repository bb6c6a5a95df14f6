//! Fetching into a mirror, and pushing from one. A push is never forced, so no commit of anyone's can be lost.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, anyhow};
use rondo_core::{delivery::Part, run::Base};

use crate::{
    Mirrors, Unavailable,
    git::{fetch_options, git, git_tethered},
};

const LONGEST_TRANSFER: Duration = Duration::from_mins(15);
/// In git's words and curl's, in lower case. The server itself says that its trouble will pass.
#[rustfmt::skip]
const SERVER_FAULTS: [&str; 9] = [
    "error: 408", "error: 429", "http 408", "http 429", "internal server error", "bad gateway", "service unavailable",
    "gateway time", "try again later",
];
/// The server has said no, and would again.
#[rustfmt::skip]
const LASTING_FAULTS: [&str; 12] = [
    "error: 3", "error: 4", "http 4", "response 4", "code 4", "certificate", "ca cert", "hook declined", "fsck error",
    "bad/illegal", "unsupported proxy", "exists; cannot create",
];
/// These pass, unless they only follow from a lasting one. Every failure of a connection, of TLS or of a proxy begins
/// with "unable to access".
#[rustfmt::skip]
const PASSING_FAULTS: [&str; 12] = [
    "unable to access", "rpc failed", "timed out", "hung up", "early eof", "unexpected disconnect", "connection reset",
    "expected flush", "failed to lock", "cannot lock ref", "fatal error in commit_refs", "(fetch first)",
];

/// Where a repository is, and how to reach it.
#[derive(Default)]
pub struct Remote {
    /// A web address, or a folder of the host.
    pub url: String,
    /// `host:port:addresses`, for a host that must not be looked up again.
    pub pinned: Option<String>,
    /// The URL of the host's proxy, with its login, if the way there leads through one.
    pub proxy: Option<String>,
    pub authorization: Option<String>,
}

pub struct Tip {
    /// The id of a commit, or of a tag.
    pub object: String,
    pub branch: Option<String>,
}

impl Mirrors {
    /// Fetches a reference into the mirror of `into`. Gives its commit, unless there is no such reference.
    pub async fn fetch_from(&self, into: &Base, remote: &Remote, reference: &str) -> Result<Option<String>> {
        let mirror = self.path(into);
        let _lock = self.open(into).await?;
        // Those of several repositories would be taken for each other's.
        let tags = if into.parts.len() > 1 { "--no-tags" } else { "--force" };
        let refspec = format!("+{reference}:refs/rondo-fetched");
        match transfer(&mirror, remote, &["fetch", "-q", "--update-shallow", tags, "--", &remote.url, &refspec]).await {
            Err(error) if error.to_string().contains("couldn't find remote ref") => return Ok(None),
            fetched => fetched.with_context(|| format!("cannot fetch {}", remote.url))?,
        };
        let commit = git(&mirror, &["--git-dir=.", "rev-parse", "--verify", "refs/rondo-fetched^{commit}"]).await?;
        self.retain(into, &commit).await?;
        Ok(Some(commit))
    }

    /// What a remote has under a name such as `HEAD`, `main` or `v1`. Unlike a fetch, it needs no mirror.
    pub async fn look_up(&self, remote: &Remote, name: &str) -> Result<Option<Tip>> {
        // Without these options, a forge also lists every pull request that the repository has ever had.
        let only: &[&str] = if name == "HEAD" || name.starts_with("refs/pull/") { &[] } else { &["--heads", "--tags"] };
        let arguments = [&["ls-remote", "--symref"], only, &["--", &remote.url, name]].concat();
        let listed = transfer(Path::new("/"), remote, &arguments).await;
        let listed = listed.with_context(|| format!("cannot fetch {}", remote.url))?;
        let lines: Vec<(&str, &str)> = listed.lines().filter_map(|line| line.split_once('\t')).collect();
        // In the order in which a fetch reads a short name.
        let found = ["", "refs/tags/", "refs/heads/"].into_iter().find_map(|prefix| {
            lines.iter().find(|(value, full)| full.strip_prefix(prefix) == Some(name) && !value.starts_with("ref: "))
        });
        Ok(found.map(|(object, full)| {
            let pointed_at =
                lines.iter().find_map(|(value, from)| value.strip_prefix("ref: ").filter(|_| from == full));
            let branch = pointed_at.unwrap_or(full).strip_prefix("refs/heads/").map(str::to_owned);
            Tip { object: object.to_string(), branch }
        }))
    }

    pub async fn push(&self, from: &Base, remote: &Remote, commit: &str, branch: &str) -> Result<()> {
        let refspec = format!("{commit}:refs/heads/{branch}");
        let pushed =
            transfer(&self.path(from), remote, &["push", "-q", "--no-verify", "--", &remote.url, &refspec]).await;
        pushed.map(drop).with_context(|| format!("cannot push {branch} to {}", remote.url))
    }

    /// One commit that has each of the parts in its folder, and all their histories. If some part has a fork point, it
    /// also gives the same for those. That is an ancestor of the first, so `git diff TARGET...HEAD` shows what is new.
    pub async fn join(&self, of: &Base) -> Result<(String, Option<String>)> {
        let mut target = None;
        if of.parts.iter().any(|part| part.fork_point.is_some()) {
            let fork_points = of.parts.iter().map(|part| part.fork_point.as_deref().unwrap_or(&part.commit));
            target = Some(self.side_by_side(of, fork_points.collect()).await?);
        }
        let parents = of.parts.iter().map(|part| part.commit.as_str()).chain(target.as_deref());
        Ok((self.side_by_side(of, parents.collect()).await?, target))
    }

    /// `parents` begins with a commit for each of the parts.
    async fn side_by_side(&self, of: &Base, parents: Vec<&str>) -> Result<String> {
        let scratch = tempfile::tempdir_in(self.path(of))?;
        let index = scratch.path().join("index");
        for (Part { folder, .. }, commit) in of.parts.iter().zip(&parents) {
            self.staged(of, &index, &["read-tree", "-i", &format!("--prefix={folder}/"), commit]).await?;
        }
        let tree = self.staged(of, &index, &["write-tree"]).await?;
        self.commit(of, &tree, &parents, "Put the repositories side by side", jiff::Timestamp::UNIX_EPOCH).await
    }

    /// None if the two commits have no history in common.
    pub async fn fork_point(&self, of: &Base, commit: &str, other: &str) -> Option<String> {
        git(&self.path(of), &["--git-dir=.", "merge-base", commit, other]).await.ok()
    }

    pub async fn has_folder(&self, base: &Base, folder: &str) -> bool {
        let kind =
            git(&self.path(base), &["--git-dir=.", "cat-file", "-t", &format!("{}:{folder}", base.commit)]).await;
        kind.is_ok_and(|kind| kind == "tree")
    }
}

/// With none of the operator's settings or credentials. The logins are in git's environment, and not its arguments.
async fn transfer(mirror: &Path, remote: &Remote, arguments: &[&str]) -> Result<String> {
    let resolve = format!("http.curloptResolve={}", remote.pinned.as_deref().unwrap_or_default());
    #[rustfmt::skip]
    let settings = [
        "http.followRedirects=false", "http.lowSpeedLimit=1", "http.lowSpeedTime=120", &resolve,
        "http.proxyAuthMethod=basic", "credential.helper=", "core.askPass=true", "fetch.fsckObjects=true",
    ];
    let options = fetch_options();
    let settings = settings.into_iter().flat_map(|setting| ["-c", setting]).chain(options.iter().map(String::as_str));
    let arguments: Vec<&str> = settings.chain(["--git-dir=."]).chain(arguments.iter().copied()).collect();
    let mut env = vec![
        ("GIT_CONFIG_COUNT", "2"),
        ("GIT_CONFIG_KEY_0", "http.extraHeader"),
        ("GIT_CONFIG_VALUE_0", remote.authorization.as_deref().unwrap_or_default()),
        ("GIT_CONFIG_KEY_1", "http.proxy"),
        ("GIT_CONFIG_VALUE_1", remote.proxy.as_deref().unwrap_or_default()),
    ];
    let certificates = certificates();
    env.extend(certificates.iter().map(|(name, value)| (*name, value.as_str())));
    // A folder may need the operator's `safe.directory`.
    if !remote.url.starts_with('/') {
        env.extend([("HOME", "/nonexistent"), ("XDG_CONFIG_HOME", "/nonexistent")]);
    }
    let done = tokio::time::timeout(LONGEST_TRANSFER, git_tethered(mirror, &env, &arguments)).await;
    done.unwrap_or_else(|_| Err(anyhow!("the transfer timed out"))).map_err(|error| {
        let cause = format!("{error:#}");
        // A repository's own name must not be taken for git's words.
        if may_pass(&cause.replace(&remote.url, "")) { Unavailable { cause, not_before: None }.into() } else { error }
    })
}

/// Has git trust what Rondo's own clients do, unless the host has told git otherwise.
fn certificates() -> Vec<(&'static str, String)> {
    let first_set = |names: [&str; 2]| names.into_iter().find_map(|name| std::env::var(name).ok());
    let pairs = [("GIT_SSL_CAINFO", "SSL_CERT_FILE"), ("GIT_SSL_CAPATH", "SSL_CERT_DIR")];
    pairs.into_iter().filter_map(|(of_git, general)| Some((of_git, first_set([of_git, general])?))).collect()
}

fn may_pass(complaint: &str) -> bool {
    let complaint = complaint.to_lowercase();
    let has_any = |marks: &[&str]| marks.iter().any(|mark| complaint.contains(mark));
    has_any(&SERVER_FAULTS) || (!has_any(&LASTING_FAULTS) && has_any(&PASSING_FAULTS))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_of_the_network_or_the_server_may_pass_and_a_refusal_does_not() {
        for complaint in [
            "fatal: unable to access '': gnutls_handshake() failed: The TLS connection was non-properly terminated.",
            "fatal: unable to access '': OpenSSL SSL_connect: SSL_ERROR_SYSCALL in connection to host:443",
            "fatal: unable to access '': The requested URL returned error: 429",
            "error: RPC failed; curl 92 HTTP/2 stream 5 was not closed cleanly",
            "! [remote rejected] abc -> topic (Internal Server Error)",
            "remote: Internal Server Error ! [remote rejected] abc -> topic (pre-receive hook declined)",
        ] {
            assert!(may_pass(complaint), "{complaint}");
        }
        for complaint in [
            "fatal: unable to access '': The requested URL returned error: 403",
            "fatal: unable to access '': server certificate verification failed. CAfile: none",
            "fatal: unable to access '': CONNECT tunnel failed, response 407",
            "error: RPC failed; HTTP 413 curl 22 fatal: the remote end hung up unexpectedly",
            "! [remote rejected] abc -> main (protected branch hook declined)",
            "fatal: Authentication failed for ''",
        ] {
            assert!(!may_pass(complaint), "{complaint}");
        }
    }
}

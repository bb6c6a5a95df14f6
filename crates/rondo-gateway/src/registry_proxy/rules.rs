//! Says which requests installing a package needs.

use hyper::{HeaderMap, Method};
use percent_encoding::percent_decode_str;
use url::Url;

/// The headers that a read may carry. Any other could hold an upload, or tell a server to take a GET for a PUT.
#[rustfmt::skip]
const READ_HEADERS: [&str; 12] = [
    "accept", "accept-encoding", "authorization", "cache-control", "content-encoding", "content-type", "git-protocol",
    "if-modified-since", "if-none-match", "if-range", "range", "user-agent",
];

/// The parts of a path that lead to an account and its tokens, and never to a package.
#[rustfmt::skip]
const ACCOUNT_PATHS: [&str; 12] = [
    "/-/whoami", "/-/user/", "/-/org/", "/-/team/", "/-/npm/v1/user", "/-/npm/v1/tokens", "/-/npm/v1/hooks",
    "/api/v1/me/", "/api/v1/api_key", "/api/npm/auth/", "/api/security/", "/access/api/",
];

pub(super) const GIT_FETCH: &str = "git-upload-pack";

#[derive(Debug, PartialEq)]
pub(super) enum Purpose {
    Read,
    /// A POST that only reads, provided that the server is a git server.
    GitFetch,
    Other,
}

pub(super) fn purpose(method: &Method, url: &Url) -> Purpose {
    let decoded = percent_decode_str(url.path()).decode_utf8_lossy().to_lowercase();
    let parts: Vec<&str> = decoded.split('/').filter(|part| !part.is_empty()).collect();
    let path = format!("/{}/", parts.join("/"));
    // A package's own archive lies below `/-/` too, and may have any name.
    let is_for_account = ACCOUNT_PATHS.iter().any(|part| path.contains(part)) && !path.ends_with(".tgz/");
    match *method {
        Method::GET | Method::HEAD if !is_for_account => Purpose::Read,
        Method::POST if url.path().ends_with(&format!("/{GIT_FETCH}")) => Purpose::GitFetch,
        _ => Purpose::Other,
    }
}

pub(super) fn read_headers(all: &HeaderMap) -> HeaderMap {
    let kept = all.iter().filter(|(name, _)| READ_HEADERS.contains(&name.as_str()));
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_installing_needs_is_a_read() {
        let cases = [
            ("GET /@scope%2fname", Purpose::Read),
            ("GET /whoami/-/whoami-1.0.0.tgz", Purpose::Read),
            ("HEAD /packages/six.whl", Purpose::Read),
            ("POST /index.git/git-upload-pack", Purpose::GitFetch),
            ("POST /index.git/git-receive-pack", Purpose::Other),
            ("POST /legacy/", Purpose::Other),
            ("PUT /name", Purpose::Other),
            ("DELETE /name", Purpose::Other),
            ("GET /-/npm/v1/tokens", Purpose::Other),
            ("GET /npm//-/%57hoami", Purpose::Other),
            ("GET /api/v1/me", Purpose::Other),
        ];
        for (line, expected) in cases {
            let (method, path) = line.split_once(' ').unwrap();
            let url = format!("https://registry.example{path}").parse().unwrap();
            assert_eq!(purpose(&method.parse().unwrap(), &url), expected, "{line}");
        }
    }
}

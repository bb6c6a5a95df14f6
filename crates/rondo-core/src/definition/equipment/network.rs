//! Which hosts a sandbox may reach.

use std::{fmt, net::IpAddr, str::FromStr};

use serde::{Deserialize, Serialize};
use url::{Host, Url};

use crate::{
    definition::reader::Table,
    problem::{Problem, suggest},
};

const KEYWORDS: [&str; 3] = ["registries", "none", "full"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Network {
    /// Whether every public address may be reached.
    pub full: bool,
    /// Whether the package registries may be reached.
    pub registries: bool,
    pub hosts: Vec<HostRule>,
}

/// A rule that allows `example.com`, `*.example.com` or an address, on one port or on any.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostRule {
    host: String,
    subdomains: bool,
    port: Option<u16>,
}

impl Network {
    pub fn registries() -> Self {
        Self { registries: true, ..Self::default() }
    }

    pub(crate) fn read(root: &Table<'_>) -> Option<Self> {
        let items = root.get("network")?.list();
        let mut network = Self::default();
        for item in &items {
            item.parse(|text| {
                match text.to_lowercase().as_str() {
                    "none" if items.len() == 1 => {}
                    "none" => item.reject_input("`none` contradicts the rest of the list", "remove it"),
                    "full" => {
                        network.full = true;
                        network.registries = true;
                    }
                    "registries" => network.registries = true,
                    // A bare word is a mistyped keyword far more often than a host.
                    word if !word.contains(['.', ':']) && word != "localhost" => {
                        let remedy = format!("{} (a host with no dot needs its port)", suggest(word, &KEYWORDS));
                        item.reject_input(format!("`{text}` is neither a keyword nor a host"), remedy);
                        if item.is_stored() {
                            network.hosts.push(word.parse()?);
                        }
                    }
                    host => network.hosts.push(host.parse()?),
                }
                Ok(())
            });
        }
        Some(network)
    }
}

impl HostRule {
    /// Gives a rule for the one host and port that `url` names.
    pub fn of(url: &Url) -> Option<Self> {
        Some(Self { host: url.host_str()?.to_owned(), subdomains: false, port: url.port_or_known_default() })
    }

    pub fn covers(&self, host: &str, port: u16) -> bool {
        let host = host.trim_end_matches('.').to_ascii_lowercase();
        let is_named = match self.subdomains {
            true => host.strip_suffix(&self.host).is_some_and(|front| front.ends_with('.')),
            false => host == self.host,
        };
        is_named && self.port.is_none_or(|only| only == port)
    }

    pub fn covers_url(&self, url: &Url) -> bool {
        self.covers(url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default())
    }

    pub fn is_wildcard(&self) -> bool {
        self.subdomains
    }

    /// Gives the host and port, if the rule names one port of this machine's loopback.
    pub fn loopback(&self) -> Option<(&str, u16)> {
        let is_loopback = self.host == "localhost" || self.host.parse() == Ok(IpAddr::from([127, 0, 0, 1]));
        Some((self.host.as_str(), self.port?)).filter(|_| is_loopback && !self.subdomains)
    }
}

impl FromStr for HostRule {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let invalid = || {
            let remedy = "write it with no path, like example.com, *.example.com or example.com:8443";
            Problem::new(format!("`{text}` is not a host"), remedy)
        };
        let bare = text.split_once("://").map_or(text, |(_, rest)| rest).trim_end_matches('/');
        let (subdomains, bare) = bare.strip_prefix("*.").map_or((false, bare), |rest| (true, rest));
        let (host, port) = match bare.rsplit_once(':') {
            Some((host, port)) if !bare.ends_with(']') => (host, Some(port.parse().map_err(|_| invalid())?)),
            _ => (bare, None),
        };
        let host = Host::parse(host.trim_end_matches('.')).map_err(|_| invalid())?.to_string();
        if host.contains(['*', ',']) {
            return Err(invalid());
        }
        Ok(Self { host, subdomains, port })
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.subdomains { "*." } else { "" }, self.host)?;
        self.port.iter().try_for_each(|port| write!(f, ":{port}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn covers(rule: &str, host: &str, port: u16) -> bool {
        rule.parse::<HostRule>().unwrap().covers(host, port)
    }

    #[test]
    fn a_rule_covers_its_host_and_nothing_that_only_looks_like_it() {
        assert!(covers("example.com", "Example.COM.", 8443));
        assert!(covers("https://example.com/", "example.com", 443));
        assert!(covers("*.example.com", "a.b.example.com", 443));
        assert!(covers("[::1]:80", "[::1]", 80));
        assert!(!covers("example.com", "api.example.com", 443));
        assert!(!covers("*.example.com", "example.com", 443));
        assert!(!covers("*.example.com", "badexample.com", 443));
        assert!(!covers("example.com:443", "example.com", 22));
    }

    #[test]
    fn a_path_or_an_inner_wildcard_is_no_host() {
        for text in ["example.com/api", "a.*.com", "a.com, b.com", "example.com:http"] {
            assert!(text.parse::<HostRule>().is_err(), "{text}");
        }
    }
}

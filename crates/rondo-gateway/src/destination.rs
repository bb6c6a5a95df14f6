//! Decides whether a sandbox may connect to a host, and in which way.
//!
//! A host is checked by name first, so that a refused name is not even looked up. It is then resolved once, and only
//! the addresses that were checked are dialled. Where the machine has an outbound proxy, that proxy resolves and dials.

use std::{net::SocketAddr, sync::Arc};

use anyhow::Context;
use hyper::StatusCode;
use rondo_core::{definition::HostRule, text};
use tokio::net::lookup_host;

use crate::{GatewayEvent, address, proxy, registry_proxy::Registry, reply::Refusal, session::Session};

const IS_PRIVATE: &str = "is a private address, which only the operator can allow, by naming it";

pub(crate) enum Destination {
    /// The gateway passes the bytes on unread, to one of these addresses or through the outbound proxy.
    Open(Vec<SocketAddr>),
    Registry(Registry),
}

pub(crate) async fn check(
    session: &Arc<Session>,
    host: &str,
    port: u16,
    is_proxied: bool,
) -> Result<Destination, Refusal> {
    let target = format!("{host}:{port}");
    let registry = |may_be_private, may_write| {
        let host = host.trim_end_matches('.').to_ascii_lowercase();
        Destination::Registry(Registry { session: session.clone(), host, port, may_be_private, may_write })
    };
    if !session.is_open(host, port) {
        let may_be_private = session.registry_may_be_private(host, port).await;
        let refusal = || refuse(session, &target, "is not allowed by the loop's `network`");
        return Ok(registry(may_be_private.ok_or_else(refusal)?, false));
    }

    let mut addresses: Vec<SocketAddr> = match is_proxied {
        true => proxy::known_addresses(&target).await,
        false => lookup_host(&target).await.with_context(|| format!("cannot resolve {host}"))?.collect(),
    };
    let is_listed = session.grants.network.hosts.iter().any(|rule| rule.covers(host, port) && !rule.is_wildcard());
    let may_be_private = (session.grants.is_operators && is_listed) || session.gateway.allows_private(host, port);
    if !may_be_private && addresses.iter().any(|found| !address::is_public(found.ip())) {
        if session.registry_may_be_private(host, port).await == Some(true) {
            return Ok(registry(true, false));
        }
        addresses.retain(|found| address::is_public(found.ip()));
        // The proxy may dial any of a name's addresses, so a single private one is enough to refuse it.
        if is_proxied || addresses.is_empty() {
            return Err(refuse(session, &target, IS_PRIVATE));
        }
    }
    let mut with_login = session.logins().filter_map(|login| HostRule::of(&login.scope));
    let has_login = with_login.any(|rule| rule.covers(host, port));
    Ok(if has_login { registry(may_be_private, true) } else { Destination::Open(addresses) })
}

fn refuse(session: &Session, target: &str, reason: &str) -> Refusal {
    let host = text::one_line(target, 260);
    tracing::debug!(host, reason, "a host was refused");
    session.report(GatewayEvent::RefusedHost(host));
    Refusal::new(StatusCode::FORBIDDEN, format!("{target} {reason}"))
}

//! The log of `rondo serve` and `rondo worker`: one JSON object to a line on stderr, filtered by `RONDO_LOG`.
//!
//! A level with no target applies to Rondo's own crates. A dependency logs more than warnings only when it is named,
//! because its debug events can hold headers, queries and payloads.

use std::{env, io};

use rondo_core::{problem::Problem, text::one_line};
use tracing::Level;
use tracing_subscriber::{
    filter::{LevelFilter, Targets},
    fmt::{self, format::FmtSpan},
    layer::SubscriberExt,
    util::SubscriberInitExt,
};

const VARIABLE: &str = "RONDO_LOG";
/// The prefix that the targets of all of Rondo's crates share.
const OWN_TARGETS: &str = "rondo";
/// The module of sqlx whose warnings quote lines of `.pgpass` and parameters of the database's URL.
const QUOTES_PASSWORDS: &str = "sqlx_postgres::options";

pub(crate) fn start() -> Result<(), Problem> {
    let filter = parse_filter(&env::var_os(VARIABLE).unwrap_or_default().to_string_lossy())?;
    // The end of a span is logged at the span's own level, so it would flood a log that is not meant for debugging.
    let span_events = if filter.would_enable(OWN_TARGETS, &Level::DEBUG) { FmtSpan::CLOSE } else { FmtSpan::NONE };
    let lines = fmt::layer().with_span_events(span_events).json().flatten_event(true).with_writer(io::stderr);
    tracing_subscriber::registry().with(lines).with(filter).init();
    Ok(())
}

/// Lays a list such as `info,rondo_gateway=debug` over the default levels.
fn parse_filter(text: &str) -> Result<Targets, Problem> {
    let mut filter = Targets::new()
        .with_default(LevelFilter::WARN)
        .with_target(QUOTES_PASSWORDS, LevelFilter::OFF)
        .with_target(OWN_TARGETS, LevelFilter::INFO);
    for directive in text.split(',').map(str::trim).filter(|directive| !directive.is_empty()) {
        filter = apply_directive(filter, directive).ok_or_else(|| {
            Problem::new(
                format!("{VARIABLE} holds `{}`, which is neither LEVEL nor TARGET=LEVEL", one_line(directive, 100)),
                "write a list such as `info,rondo_gateway=debug`, with off, error, warn, info, debug or trace",
            )
        })?;
    }
    Ok(filter)
}

/// Gives `None` for a directive that cannot be read. The parser of `Targets` would take a misspelt level for a target.
fn apply_directive(filter: Targets, directive: &str) -> Option<Targets> {
    let Some((target, level)) = directive.split_once('=') else {
        let level = parse_level(directive)?;
        return Some(filter.with_default(level.min(LevelFilter::WARN)).with_target(OWN_TARGETS, level));
    };
    let target = target.trim();
    let is_module_path = !target.is_empty() && target.chars().all(|c| c.is_ascii_alphanumeric() || "_:-".contains(c));
    // A crate's target has underscores where its name has hyphens.
    is_module_path.then_some(filter.with_target(target.replace('-', "_"), parse_level(level.trim())?))
}

fn parse_level(text: &str) -> Option<LevelFilter> {
    text.parse().ok().filter(|_| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn logs(setting: &str, target: &str, level: Level) -> bool {
        parse_filter(setting).unwrap().would_enable(target, &level)
    }

    #[test]
    fn by_default_rondo_logs_information_and_its_dependencies_log_warnings() {
        assert!(logs("", "rondo_app::fires", Level::INFO));
        assert!(!logs("", "rondo_app::fires", Level::DEBUG));
        assert!(logs("", "h2", Level::WARN));
        assert!(!logs("", "h2", Level::INFO));
        assert!(!logs("", "sqlx_postgres::options::pgpass", Level::WARN));
    }

    #[test]
    fn a_level_with_no_target_makes_no_dependency_louder() {
        assert!(logs("trace", "rondo_gateway", Level::TRACE));
        assert!(!logs("trace", "h2", Level::INFO));
        assert!(!logs("error", "h2", Level::WARN));
        assert!(!logs("error", "rondo_gateway", Level::WARN));
    }

    #[test]
    fn a_target_has_its_own_level_and_leaves_the_others_alone() {
        let setting = "rondo-gateway=debug, sqlx::query=DEBUG,";
        assert!(logs(setting, "rondo_gateway::egress", Level::DEBUG));
        assert!(logs(setting, "sqlx::query", Level::DEBUG));
        assert!(logs(setting, "rondo_app", Level::INFO));
        assert!(!logs(setting, "rondo_app", Level::DEBUG));
    }

    #[test]
    fn a_directive_that_cannot_be_read_is_named() {
        for directive in ["debgu", "rondo=loud", "rondo=", "=debug", "a=b=debug", "info rondo=debug"] {
            let problem = parse_filter(&format!("info,{directive}")).unwrap_err();
            assert!(problem.message.starts_with(&format!("RONDO_LOG holds `{directive}`")), "{problem}");
        }
    }
}

//! Asks toolchains about themselves, in a sandbox, and remembers what they said.

use std::time::Duration;

use anyhow::Result;
use rondo_core::{
    run::provisions::Provisions,
    toolchain::{Language, Version},
};
use rondo_sandbox::{HOME, Resources, Spec, Stream};

use super::toolchain::{Place, Toolchain};
use crate::{
    installs::{Installs, Observer},
    provisions::provide,
};

/// A version manager can change its default with no change to any program, so the host is asked again after this time.
const VERSIONS_KEPT_FOR: Duration = Duration::from_mins(10);
const SCRIPT: &str = include_str!("../scripts/ask.sh");
const LONGEST_WAIT: Duration = Duration::from_mins(1);

/// Gives the program that shows whether the host has a language.
pub(super) fn main_program(language: Language) -> &'static str {
    match language {
        Language::Node => "node",
        Language::Python => "python3",
        Language::Go => "go",
        Language::Java => "javac",
        Language::Ruby => "ruby",
        Language::Rust => "rustc",
    }
}

/// Lists the host's complete toolchains of a language, beginning with its default.
pub(super) async fn toolchains(
    installs: &Installs,
    language: Language,
    observer: Observer<'_>,
) -> Result<Vec<Toolchain>> {
    let program = main_program(language);
    if !installs.sandboxes.host().has_program(program) {
        return Ok(Vec::new());
    }
    let answer = ask(installs, "list_toolchains", program, &Provisions::default(), VERSIONS_KEPT_FOR, observer).await?;
    let toolchain = |line: &str| {
        let (version, folder) = line.split_once(' ')?;
        let version: Version = version.parse().ok()?;
        // Java 8 and those before it call themselves 1.8 and so on.
        let is_old_java = language == Language::Java && version.part(0) == 1;
        let version = if is_old_java { version.part(1).to_string().parse().ok()? } else { version };
        Some(Toolchain { version: Some(version), place: Place::HostFolder(folder.to_owned()) })
    };
    Ok(answer.lines().filter_map(toolchain).collect())
}

/// Tells the gateway where an installed package manager gets its packages, since the host has none to ask.
pub(super) async fn report_registries(
    installs: &Installs,
    program: &str,
    provisions: &Provisions,
    observer: Observer<'_>,
) -> Result<()> {
    let answer = ask(installs, "name_registries", program, provisions, Duration::MAX, observer).await?;
    installs.gateway.add_registries_of(program, &answer);
    Ok(())
}

async fn ask(
    installs: &Installs,
    action: &str,
    program: &str,
    provisions: &Provisions,
    kept_for: Duration,
    observer: Observer<'_>,
) -> Result<String> {
    let question = format!(
        "{SCRIPT} {action} {program} {:?} {}",
        provisions.mounts,
        installs.sandboxes.host().fingerprint(program)
    );
    if let Some((answer, _)) = installs.saved_answer(&question).filter(|(_, age)| *age < kept_for) {
        return Ok(answer);
    }
    let scratch = tempfile::tempdir()?;
    installs.sandboxes.make_folder(scratch.path())?;
    let spec = Spec::bash(SCRIPT, Resources::housekeeping()).arg(action).arg(program);
    let spec = provide(spec.writable(scratch.path(), HOME).scratch(scratch.path()), provisions);
    let mut answer = Vec::new();
    let output = |stream, bytes: &[u8]| answer.extend(if stream == Stream::Stdout { bytes } else { &[] });
    let stop = tokio::time::timeout(LONGEST_WAIT, observer.halted.cancelled());
    let exit = installs.sandboxes.start(spec).await?.wait(output, stop).await?;
    let answer = String::from_utf8_lossy(&answer).into_owned();
    if exit.code == 0 {
        installs.save_answer(&question, &answer)?;
    }
    Ok(answer)
}

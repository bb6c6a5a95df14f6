//! What a loop names outside itself, by which the loops that depend on something are found.

use std::collections::HashSet;

use crate::{
    definition::{Agent, Definition, Environment, EnvironmentRef},
    events::source_of,
    string_enum,
};

string_enum! {
    /// The kinds of thing that a loop can name. `builtin` is Claude Code or Codex, `agent` a registered agent, `sender`
    /// a service whose events the loop waits for, and `destination` a place that its notices go to.
    pub enum UseKind { Environment, Connector, Source, Role, Secret, Builtin, Agent, Repo, Sender, Destination }
}

pub const LINEAR: &str = "linear";

/// Lists what the definition's own keys name. What its roles and saved environments name in turn is left out.
pub fn of(definition: &Definition) -> HashSet<(UseKind, String)> {
    let mut uses = HashSet::new();
    for variant in definition.variants() {
        let equipment = &variant.equipment;
        let mut add = |kind: UseKind, name: &str| uses.insert((kind, name.to_owned()));
        match &equipment.environment {
            Some(EnvironmentRef::Named(name)) => _ = add(UseKind::Environment, name),
            Some(EnvironmentRef::Written(written)) => secrets_of(written).for_each(|it| _ = add(UseKind::Secret, it)),
            None => {}
        }
        equipment.base_environment.iter().for_each(|name| _ = add(UseKind::Environment, name));
        uses.extend(equipment.connectors.iter().map(|name| (UseKind::Connector, name.clone())));
        uses.extend(equipment.secrets.iter().map(|name| (UseKind::Secret, name.clone())));
        uses.extend(variant.named_roles().into_iter().map(|(_, name)| (UseKind::Role, name)));
        uses.extend(variant.agents().filter_map(|config| match config.program.as_ref()? {
            Agent::Package(package) => Some((UseKind::Builtin, package.builtin?.to_string())),
            Agent::Registered { name, .. } => Some((UseKind::Agent, name.clone())),
        }));
    }
    for pattern in definition.triggers.iter().flat_map(|trigger| trigger.patterns()) {
        uses.extend(source_of(pattern).map(|name| (UseKind::Source, name.to_owned())));
        uses.extend(pattern.starts_with("linear:").then(|| (UseKind::Sender, LINEAR.to_owned())));
    }
    uses.extend(definition.named_repos().filter(|repo| repo.contains("://")).map(|repo| (UseKind::Repo, repo.clone())));
    uses.extend(definition.notify.iter().map(|listener| (UseKind::Destination, listener.to.to_string())));
    uses
}

/// Lists the project's secrets that an environment names.
pub fn secrets_of(environment: &Environment) -> impl Iterator<Item = &String> {
    environment.secrets.iter().chain(environment.registries.iter().filter_map(|registry| registry.secret.as_ref()))
}

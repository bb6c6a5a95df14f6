//! Builds the command line that starts an agent in a sandbox.

use rondo_core::{definition::AgentConfig, run::prompt::SKILLS};
use rondo_environments::provide_runtime;
use rondo_sandbox::Spec;

use super::{
    acp, claude, codex,
    format::OutputFormat,
    servers::{self, Servers},
    skills::{LINK_SKILLS, has_skills},
};
use crate::{Installed, install::AGENT};

/// The settings with which an agent is started.
pub struct AgentCommand<'a> {
    pub config: &'a AgentConfig,
    pub installed: Option<&'a Installed>,
    /// The id of an earlier conversation to resume. An agent that only prints text ignores it.
    pub conversation: Option<&'a str>,
}

impl AgentCommand<'_> {
    /// Adds the agent's command line, mounts and variables to a sandbox's spec.
    pub fn fill(&self, mut spec: Spec, servers: &Servers) -> Spec {
        if let Some(installed) = self.installed {
            spec.path.insert(0, format!("{AGENT}/bin"));
            spec = provide_runtime(spec, &installed.runtime)
                .read_only(&installed.folder, AGENT)
                .env("RONDO_AGENT", format!("{AGENT}/source"));
        }
        if has_skills(&spec) {
            spec = spec.env("RONDO_SKILLS", SKILLS).arg("bash").arg("-c").arg(LINK_SKILLS).arg("bash");
        }
        let config = self.config;
        let main = format!("{AGENT}/main");
        let choices = [
            ("RONDO_MODEL", config.model().map(str::to_owned)),
            ("RONDO_EFFORT", config.effort.map(|effort| effort.to_string())),
        ];
        spec.env.extend(choices.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))));
        let spec = spec.env(servers::VARIABLE, servers::config(servers));
        match (OutputFormat::of(config), &config.command) {
            (OutputFormat::Claude, _) => claude::launch(spec, config, self.conversation, servers),
            (OutputFormat::Codex, _) => codex::launch(spec, config, servers),
            (OutputFormat::Acp, command) => acp::launch(spec, command.as_ref().unwrap_or(&main), self.conversation),
            (OutputFormat::Text, Some(command)) => spec.arg("bash").arg("-c").arg(command),
            (OutputFormat::Text, None) => spec.arg(main),
        }
    }
}

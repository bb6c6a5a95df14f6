//! Looks up each thing that a definition names, and gathers all that is missing instead of stopping at the first.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rondo_core::{
    catalog::{
        CatalogKind,
        registry::{Object, ObjectState, SourceLocation},
        resources::{
            AgentInstalls, InstallSource, InstallSpec, RegistryAccess, RegistryLogin, ResolvedConnector,
            ResolvedResources, Secret, Skill, Tool,
        },
        skills,
    },
    definition::{
        Agent, Connection, Connector, Definition, Environment, EnvironmentRef, Network, Registry, SkillRef, ToolRef,
    },
    identity::access::{Denied, OPERATORS_ORG},
    ids::Home,
    problem::{Problem, nearest},
    text::mask,
    toolchain::Language,
};
use rondo_store as store;
use rondo_store::{Conn, catalog::entries};
use sha2::{Digest, Sha256};
use strum::VariantNames;

use super::connections;
use crate::{Error, Result};

/// Gives the value of a variable that comes before the project's secret of that name.
pub(super) type Variables<'a> = &'a (dyn Fn(&str) -> Option<String> + Sync);

struct Search<'a> {
    db: &'a mut Conn,
    home: Home,
    org: Option<String>,
    now: Timestamp,
    problems: Vec<Problem>,
}

pub(super) async fn search(
    db: &mut Conn,
    home: Home,
    definition: &Definition,
    variables: Variables<'_>,
    now: Timestamp,
) -> Result<Result<ResolvedResources, Vec<Problem>>> {
    let mut search = Search { db, home, org: None, now, problems: Vec::new() };
    match search.all(definition, variables).await {
        Ok(resources) if search.problems.is_empty() => Ok(Ok(resources)),
        Ok(_) => Ok(Err(search.problems)),
        // A problem, such as a secret that cannot be decrypted, is one that the loop's owner can mend.
        Err(Error::Internal(error)) => Ok(Err(vec![error.downcast::<Problem>()?])),
        Err(error) => Err(error),
    }
}

fn by_value(name: String, value: String) -> Secret {
    Secret { name, revision: hex::encode(Sha256::digest(&value)), value }
}

impl Search<'_> {
    async fn all(&mut self, definition: &Definition, variables: Variables<'_>) -> Result<ResolvedResources> {
        let wanted = &definition.equipment;
        let (mut environment, is_operators) = self.environment("environment", wanted.environment.as_ref()).await?;
        if let Some(other) = definition.repos.iter().find(|it| !environment.serves(&it.repo)) {
            self.problems.push(
                Problem::new(format!("it is not for {}", other.repo), "add that to its `repos`").at_key("environment"),
            );
        }
        if let Some(name) = &wanted.base_environment {
            let (base, _) = self.environment("snapshot", Some(&EnvironmentRef::Named(name.clone()))).await?;
            environment.tools.splice(..0, base.tools);
            environment.setup.lines.splice(..0, base.setup.lines);
            environment.setup.inputs.extend(base.setup.inputs);
        }
        if environment.network.is_some() && definition.network.is_some() {
            self.problems.push(Problem::new("the environment sets it too", "remove it from one").at_key("network"));
        }
        let mut resources = ResolvedResources {
            agents: self.agents(definition).await?,
            network_is_operators: !self.home.is_served() || (is_operators && environment.network.is_some()),
            network: environment.network.or(definition.network.clone()).unwrap_or_else(Network::registries),
            variables: environment.variables,
            setup: environment.setup,
            image: environment.image,
            services: environment.services,
            user_namespaces: environment.user_namespaces,
            registries: self.registries(environment.registries, is_operators, variables).await?,
            ..ResolvedResources::default()
        };
        resources.secrets.extend(environment.secret_variables.into_iter().map(|(name, value)| by_value(name, value)));
        resources.connected = self.connected(definition).await?;
        for tool in environment.tools {
            match tool {
                ToolRef::Installed(agent) => resources.tools.extend(self.tool(&agent).await?.map(Tool::Installed)),
                ToolRef::Folder(folder) => resources.tools.push(Tool::Folder(folder)),
                ToolRef::Toolchain(toolchain) => resources.toolchains.push(toolchain),
            }
        }
        for skill in &wanted.skills {
            resources.skills.extend(self.skill(skill, definition).await?);
        }
        for name in &wanted.connectors {
            resources.connectors.extend(self.connector(name).await?);
        }
        let of_connectors = resources.connectors.iter().flat_map(|offered| match &offered.connector {
            Connector::Stdio { secrets, .. } => secrets.clone(),
            Connector::Remote(_) => Vec::new(),
        });
        let named = [
            ("secrets", wanted.secrets.clone()),
            ("environment", environment.secrets),
            ("connectors", of_connectors.collect()),
        ];
        for (key, names) in named {
            for name in names {
                resources.secrets.extend(self.secret(key, name, variables).await?);
            }
        }
        if resources.secrets.iter().map(|secret| secret.value.len()).sum::<usize>() > mask::MOST_BYTES {
            self.problems.push(Problem::new("together they are over 256 KiB", "give the loop fewer").at_key("secrets"));
        }
        Ok(resources)
    }

    async fn agents(&mut self, definition: &Definition) -> Result<AgentInstalls> {
        let own = definition.agent.program.as_ref();
        let mut agents = AgentInstalls { agent: self.recipe("agent", own).await?, ..AgentInstalls::default() };
        let key = if definition.keys()["stages"].is_null() { "candidates" } else { "stages" };
        let programs = definition.working_agents().filter_map(|config| config.program.as_ref());
        let others: BTreeMap<_, _> = programs.filter(|it| Some(*it) != own).map(|it| (it.to_string(), it)).collect();
        for (name, program) in others {
            agents.other_agents.extend(self.recipe(key, Some(program)).await?.map(|recipe| (name, recipe)));
        }
        if let Some(reviewer) = &definition.reviewer {
            agents.reviewer = self.recipe("reviewer.agent", reviewer.agent.program.as_ref()).await?;
        }
        Ok(agents)
    }

    async fn registries(
        &mut self,
        added: Vec<Registry>,
        is_operators: bool,
        variables: Variables<'_>,
    ) -> Result<RegistryAccess> {
        let is_foreground = !self.home.is_served();
        let mut access = RegistryAccess {
            added_by_operator: is_foreground || is_operators,
            has_machine_logins: is_foreground || self.org().await? == OPERATORS_ORG,
            ..RegistryAccess::default()
        };
        for registry in added {
            if let Some(name) = registry.secret.clone() {
                let secret = self.secret("environment", name, variables).await?;
                access.logins.extend(secret.map(|secret| RegistryLogin::for_registry(&registry, &secret.value)));
            }
            access.added.push(registry.url);
        }
        Ok(access)
    }

    async fn connected(&mut self, definition: &Definition) -> Result<Vec<String>> {
        let repos = &definition.repos;
        let deliver = &definition.deliver;
        if !self.home.is_served() || !(deliver.writes() || repos.iter().any(|it| it.repo.contains("://"))) {
            return Ok(Vec::new());
        }
        let all = connections::all(self.db, self.home.project()).await?;
        let mut connected: Vec<String> = repos.iter().map(|it| it.repo.clone()).collect();
        connected.retain(|repo| connections::forge_among(&all, repo).is_some());
        let has_linear = all.iter().any(|saved| matches!(saved.connection, Connection::Linear(_)));
        let is_pushable = repos.first().is_some_and(|first| connected.contains(&first.repo));
        if (deliver.pushes() && !is_pushable) || (deliver.writes() && connected.is_empty() && !has_linear) {
            let save_one = "`rondo connections save NAME FILE` makes a connection";
            let remedy = match repos.first().is_some_and(|first| first.repo.contains("://")) {
                true => save_one.to_owned(),
                false => format!("give its web address in `repos`; {save_one}"),
            };
            let which = repos.first().map(|first| format!(", {}", first.repo)).unwrap_or_default();
            let message = format!("no connection serves the loop's repository{which}");
            self.problems.push(Problem::new(message, remedy).at_key("deliver"));
        }
        Ok(connected)
    }

    async fn environment(&mut self, key: &str, wanted: Option<&EnvironmentRef>) -> Result<(Environment, bool)> {
        let name = match wanted {
            None => return Ok(Default::default()),
            Some(EnvironmentRef::Written(environment)) => return Ok(((**environment).clone(), false)),
            Some(EnvironmentRef::Named(name)) => name,
        };
        let found = entries::find(self.db, self.home.project(), CatalogKind::Environment, name).await?;
        match self.require(found, key, format!("environment `{name}`"), &format!("environments save {name} FILE")) {
            Some(found) => {
                let mut environment = Environment::from_stored(&found.entry.keys).map_err(Denied::Invalid)?;
                let plain = environment
                    .secret_variables
                    .extract_if(.., |(name, value)| found.entry.is_plain_variable(name, value));
                environment.variables.extend(plain);
                Ok((environment, found.is_operators))
            }
            None => Ok(Default::default()),
        }
    }

    async fn connector(&mut self, name: &str) -> Result<Option<ResolvedConnector>> {
        let found = entries::find(self.db, self.home.project(), CatalogKind::Connector, name).await?;
        let Some(found) =
            self.require(found, "connectors", format!("connector `{name}`"), &format!("connectors save {name} FILE"))
        else {
            return Ok(None);
        };
        let connector = Connector::from_stored(&found.entry.keys).map_err(Denied::Invalid)?;
        Ok(Some(ResolvedConnector { name: name.to_owned(), connector, is_operators: found.is_operators }))
    }

    async fn secret(&mut self, key: &str, name: String, variables: Variables<'_>) -> Result<Option<Secret>> {
        if let Some(value) = variables(&name) {
            return Ok(Some(by_value(name, value)));
        }
        let org = self.org().await?;
        let found = match store::catalog::secrets::usable(self.db, &org, self.home.project(), &name).await? {
            Some(sealed) => Some(Secret {
                value: sealed.open(self.db)?,
                revision: format!("{} {}", sealed.id, sealed.updated_at),
                name: sealed.name,
            }),
            None => None,
        };
        if found.is_none() && !self.home.is_served() {
            self.problems.push(
                Problem::new(format!("there is no secret `{name}`"), "export a variable of that name").at_key(key),
            );
            return Ok(None);
        }
        Ok(self.require(found, key, format!("secret `{name}`"), &format!("secrets set {name}")))
    }

    async fn skill(&mut self, wanted: &SkillRef, definition: &Definition) -> Result<Option<Skill>> {
        let (name, version) = match wanted {
            SkillRef::Repository { folder, .. } if self.home.is_served() && definition.repos.is_empty() => {
                let message = format!("the loop has no repository to take {} from", folder.display());
                self.problems.push(Problem::new(message, "add `repos`, or upload the skill").at_key("skills"));
                return Ok(None);
            }
            SkillRef::Repository { folder, name } => return Ok(Some(Skill::Repository(folder.clone(), name.clone()))),
            SkillRef::Bundle { name, digest } => {
                return Ok(Some(Skill::Bundle { name: name.clone(), digest: digest.clone() }));
            }
            SkillRef::Published { name, .. } => (name, None),
            SkillRef::Named { name, version } => (name, version.as_deref()),
        };
        let org = self.org().await?;
        let uploaded = store::catalog::skills::find(self.db, &org, name, version).await?;
        let uploaded =
            uploaded.map(|skill| Skill::Uploaded { name: skill.name, digest: skill.digest.replace("sha256:", "") });
        let built_in = skills::built_in(name).filter(|_| matches!(wanted, SkillRef::Named { version: None, .. }));
        let built_in = built_in.map(|_| Skill::BuiltIn(name.clone()));
        let shown = if version.is_some() { wanted.to_string() } else { name.clone() };
        Ok(self.require(uploaded.or(built_in), "skills", format!("skill `{shown}`"), "skills upload FOLDER"))
    }

    async fn tool(&mut self, tool: &Agent) -> Result<Option<InstallSpec>> {
        let org = self.org().await?;
        if let Agent::Registered { name, version } = tool
            && store::catalog::agents::newest(self.db, &org, name, version.as_deref()).await?.is_none()
        {
            let remedy = nearest(name, Language::VARIANTS).map_or_else(
                || {
                    format!(
                        "write `conda:{tool}`, `npm:{tool}` or `pip:{tool}` for a package, or use `rondo agents add`"
                    )
                },
                |language| format!("did you mean `{language}`?"),
            );
            let message = format!(
                "there is no agent `{tool}` to use as a tool, and it is none of {}",
                Language::VARIANTS.join(", ")
            );
            self.problems.push(Problem::new(message, remedy).at_key("environment"));
            return Ok(None);
        }
        self.recipe("environment", Some(tool)).await
    }

    async fn recipe(&mut self, key: &str, agent: Option<&Agent>) -> Result<Option<InstallSpec>> {
        let (agent, name, version) = match agent {
            None => return Ok(None),
            Some(Agent::Package(package)) => return Ok(Some(InstallSpec::of(package.clone()))),
            Some(agent @ Agent::Registered { name, version }) => (agent, name, version.as_deref()),
        };
        let org = self.org().await?;
        let found = store::catalog::agents::newest(self.db, &org, name, version).await?;
        let what = format!("agent `{agent}`, and the built-in ones are claude and codex");
        let Some(record) = self.require(found, key, what, &format!("agents add {name} --npm PACKAGE")) else {
            return Ok(None);
        };
        let origin = match record
            .source
            .as_ref()
            .map(|source| source.location(record.version.as_deref()))
            .transpose()
            .map_err(anyhow::Error::from)?
        {
            Some(SourceLocation::Known(origin)) => Ok(origin),
            Some(SourceLocation::Object(id)) => {
                self.object(&org, id).await?.ok_or(format!("the object {id}, which is missing, incomplete or deleted"))
            }
            None => Err("no source".to_owned()),
        };
        let origin = origin.map_err(|lack| {
            self.problems
                .push(Problem::new(format!("the agent `{agent}` has {lack}"), "register it again").at_key(key));
        });
        Ok(origin.ok().map(|origin| InstallSpec {
            origin,
            setup: record.source.map(|source| source.setup().to_vec()).unwrap_or_default(),
            is_operators: record.is_operators,
            registered: Some((record.name, record.version)),
        }))
    }

    async fn object(&mut self, org: &str, id: &str) -> Result<Option<InstallSource>> {
        let Ok(id) = id.parse() else { return Ok(None) };
        Ok(match store::catalog::objects::find(self.db, Some(org), id).await?.map(|object| object.as_of(self.now)) {
            Some(Object { state: ObjectState::ReadOnly, content: Some(content), name, packing, .. }) => {
                Some(InstallSource::Object { file: content.file, digest: content.digest, name, packing })
            }
            _ => None,
        })
    }

    async fn org(&mut self) -> Result<String> {
        if self.org.is_none() {
            self.org = store::identity::projects::org(self.db, self.home.project()).await?;
        }
        Ok(self.org.clone().unwrap_or_default())
    }

    fn require<T>(&mut self, found: Option<T>, key: &str, what: String, command: &str) -> Option<T> {
        let missing =
            || Problem::new(format!("there is no {what}"), format!("`rondo {command}` makes one")).at_key(key);
        self.problems.extend(found.is_none().then(missing));
        found
    }
}

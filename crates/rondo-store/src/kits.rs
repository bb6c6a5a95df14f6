//! Looks up what a loop's names stand for. That is done when the loop is saved, at each fire, and for good when a run
//! begins, so that the secrets which it was given are the ones that are masked to its end.

use anyhow::Result;
use jiff::Timestamp;
use rondo_core::{
    access::Denied,
    definition::{Agent, Connection, Connector, Definition, Environment, EnvironmentRef, Network, SkillRef, ToolRef},
    ids::ProjectId,
    kit::{Kit, Offered, Origin, Recipe, Secret, Skill, Tool},
    mask::{self, looks_secret},
    problem::Problem,
    registry::{Object, ObjectState, Whence},
    skills,
};
use sha2::{Digest, Sha256};
use sqlx::AnyConnection;

use crate::{Shelf, Store, StoredRun, agents, connections, objects, projects};

/// Gives the value of a variable that comes before the org's secret of that name.
pub type Ambient<'a> = &'a (dyn Fn(&str) -> Option<String> + Sync);
pub type Found = Result<Kit, Vec<Problem>>;

struct Search<'a> {
    store: &'a Store,
    db: &'a mut AnyConnection,
    project: ProjectId,
    org: Option<String>,
    now: Timestamp,
    problems: Vec<Problem>,
}

impl Store {
    pub async fn find_kit(
        &self,
        project: ProjectId,
        definition: &Definition,
        ambient: Ambient<'_>,
        now: Timestamp,
    ) -> Result<Found> {
        self.search_kit(&mut *self.reader.acquire().await?, project, definition, ambient, now).await
    }

    /// The kit that the run began with, or else the one that it begins with now.
    pub async fn kit(&self, run: &StoredRun, ambient: Ambient<'_>, now: Timestamp) -> Result<Found> {
        let place = format!("kit of the run {}", run.id);
        if let Some(sealed) = &run.sealed_kit {
            return self.cipher.open(&place, sealed).map(Ok);
        }
        let found = self.find_kit(run.project, &run.definition, ambient, now).await?;
        if let Some(kit) = found.as_ref().ok().filter(|_| run.definition.names_equipment()) {
            let freeze = sqlx::query("UPDATE runs SET kit = $2 WHERE id = $1 AND status <> 'finished'");
            self.write_own(freeze.bind(run.id.to_string()).bind(self.cipher.seal(&place, kit)?)).await?;
        }
        Ok(found)
    }

    pub(crate) async fn search_kit(
        &self,
        db: &mut AnyConnection,
        project: ProjectId,
        definition: &Definition,
        ambient: Ambient<'_>,
        now: Timestamp,
    ) -> Result<Found> {
        let mut search = Search { store: self, db, project, org: None, now, problems: Vec::new() };
        match search.kit(definition, ambient).await {
            Ok(kit) if search.problems.is_empty() => Ok(Ok(kit)),
            Ok(_) => Ok(Err(search.problems)),
            // Such as a secret that cannot be decrypted, which its owner can mend.
            Err(error) => Ok(Err(vec![error.downcast::<Problem>()?])),
        }
    }
}

fn by_value(name: String, value: String) -> Secret {
    Secret { name, revision: hex::encode(Sha256::digest(&value)), value }
}

impl Search<'_> {
    async fn kit(&mut self, definition: &Definition, ambient: Ambient<'_>) -> Result<Kit> {
        let wanted = &definition.equipment;
        let (mut environment, is_operators) = self.environment("environment", wanted.environment.as_ref()).await?;
        if let Some(other) = definition.repos.iter().find(|it| !environment.serves(&it.repo)) {
            self.problems.push(
                Problem::new(format!("it is not for {}", other.repo), "add that to its `repos`").at_key("environment"),
            );
        }
        if let Some(name) = &wanted.snapshot {
            let (snapshot, _) = self.environment("snapshot", Some(&EnvironmentRef::Named(name.clone()))).await?;
            environment.tools.splice(..0, snapshot.tools);
            environment.setup.lines.splice(..0, snapshot.setup.lines);
            environment.setup.inputs.extend(snapshot.setup.inputs);
        }
        if environment.network.is_some() && definition.network.is_some() {
            self.problems.push(Problem::new("the environment sets it too", "remove it from one").at_key("network"));
        }
        let mut kit = Kit {
            agent: self.recipe("agent", definition.worker.agent.as_ref()).await?,
            network_is_operators: !self.project.is_served() || (is_operators && environment.network.is_some()),
            network: environment.network.or(definition.network.clone()).unwrap_or_else(Network::registries),
            variables: environment.variables,
            setup: environment.setup,
            ..Kit::default()
        };
        for (name, value) in environment.secret_variables {
            match looks_secret(&name, &value) {
                true => kit.secrets.push(by_value(name, value)),
                false => kit.variables.push((name, value)),
            }
        }
        if let Some(reviewer) = &definition.reviewer {
            kit.reviewer = self.recipe("reviewer.agent", reviewer.worker.agent.as_ref()).await?;
        }
        kit.connected = self.connected(definition).await?;
        for tool in environment.tools {
            kit.tools.extend(match tool {
                ToolRef::Installed(agent) => self.recipe("environment", Some(&agent)).await?.map(Tool::Installed),
                ToolRef::Folder(folder) => Some(Tool::Folder(folder)),
            });
        }
        for skill in &wanted.skills {
            kit.skills.extend(self.skill(skill, definition).await?);
        }
        for name in &wanted.connectors {
            kit.connectors.extend(self.connector(name).await?);
        }
        let of_connectors = kit.connectors.iter().flat_map(|offered| match &offered.connector {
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
                kit.secrets.extend(self.secret(key, name, ambient).await?);
            }
        }
        if kit.secrets.iter().map(|secret| secret.value.len()).sum::<usize>() > mask::MOST_BYTES {
            self.problems.push(Problem::new("together they are over 256 KiB", "give the loop fewer").at_key("secrets"));
        }
        Ok(kit)
    }

    async fn connected(&mut self, definition: &Definition) -> Result<Vec<String>> {
        let repos = &definition.repos;
        let deliver = &definition.deliver;
        if !self.project.is_served() || !(deliver.writes() || repos.iter().any(|it| it.repo.contains("://"))) {
            return Ok(Vec::new());
        }
        let all = self.store.connections(self.db, self.project).await?;
        let mut connected: Vec<String> = repos.iter().map(|it| it.repo.clone()).collect();
        connected.retain(|repo| connections::forge_among(&all, repo).is_some());
        let has_linear = all.iter().any(|saved| matches!(saved.connection, Connection::Linear(_)));
        let is_pushable = repos.first().is_some_and(|first| connected.contains(&first.repo));
        if (deliver.pushes() && !is_pushable) || (deliver.writes() && connected.is_empty() && !has_linear) {
            let remedy = "give its web address in `repos`; `rondo connections save` makes a connection";
            self.problems.push(Problem::new("no connection serves the loop's repository", remedy).at_key("deliver"));
        }
        Ok(connected)
    }

    async fn environment(&mut self, key: &str, wanted: Option<&EnvironmentRef>) -> Result<(Environment, bool)> {
        let name = match wanted {
            None => return Ok(Default::default()),
            Some(EnvironmentRef::Written(environment)) => return Ok(((**environment).clone(), false)),
            Some(EnvironmentRef::Named(name)) => name,
        };
        let found = self.store.shelved(self.db, self.project.home(), Shelf::Environment, name).await?;
        match self.needed(found, key, format!("environment `{name}`"), "environments save") {
            Some(found) => Ok((Environment::from_json(&found.keys).map_err(Denied::Invalid)?, found.is_operators)),
            None => Ok(Default::default()),
        }
    }

    async fn connector(&mut self, name: &str) -> Result<Option<Offered>> {
        let found = self.store.shelved(self.db, self.project.home(), Shelf::Connector, name).await?;
        let Some(found) = self.needed(found, "connectors", format!("connector `{name}`"), "connectors save") else {
            return Ok(None);
        };
        let connector = Connector::from_json(&found.keys).map_err(Denied::Invalid)?;
        Ok(Some(Offered { name: name.to_owned(), connector, is_operators: found.is_operators }))
    }

    async fn secret(&mut self, key: &str, name: String, ambient: Ambient<'_>) -> Result<Option<Secret>> {
        if let Some(value) = ambient(&name) {
            return Ok(Some(by_value(name, value)));
        }
        let org = self.org().await?;
        let found = self.store.reveal(self.db, &org, &name).await?;
        if found.is_none() && !self.project.is_served() {
            self.problems.push(
                Problem::new(format!("there is no secret `{name}`"), "export a variable of that name").at_key(key),
            );
            return Ok(None);
        }
        Ok(self.needed(found, key, format!("secret `{name}`"), "secrets set"))
    }

    async fn skill(&mut self, wanted: &SkillRef, definition: &Definition) -> Result<Option<Skill>> {
        let (name, version) = match wanted {
            SkillRef::Repository { folder, .. } if self.project.is_served() && definition.repos.is_empty() => {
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
        let uploaded = crate::skills::find(self.db, &org, name, version).await?;
        let uploaded =
            uploaded.map(|skill| Skill::Uploaded { name: skill.name, digest: skill.digest.replace("sha256:", "") });
        let built_in = skills::built_in(name).filter(|_| matches!(wanted, SkillRef::Named { version: None, .. }));
        let built_in = built_in.map(|_| Skill::BuiltIn(name.clone()));
        let shown = if version.is_some() { wanted.to_string() } else { name.clone() };
        Ok(self.needed(uploaded.or(built_in), "skills", format!("skill `{shown}`"), "skills upload"))
    }

    async fn recipe(&mut self, key: &str, agent: Option<&Agent>) -> Result<Option<Recipe>> {
        let (agent, name, version) = match agent {
            None => return Ok(None),
            Some(Agent::Package(package)) => return Ok(Some(Recipe::of(package.clone()))),
            Some(agent @ Agent::Registered { name, version }) => (agent, name, version.as_deref()),
        };
        let org = self.org().await?;
        let found = agents::newest(self.db, &org, name, version).await?;
        let what = format!("agent `{agent}`, and the built-in ones are claude and codex");
        let Some(record) = self.needed(found, key, what, "agents add") else { return Ok(None) };
        let origin = match record.source.as_ref().map(|source| source.whence(record.version.as_deref())).transpose()? {
            Some(Whence::Known(origin)) => Ok(origin),
            Some(Whence::Object(id)) => {
                self.object(&org, id).await?.ok_or(format!("the object {id}, which is missing, incomplete or deleted"))
            }
            None => Err("no source".to_owned()),
        };
        let origin = origin.map_err(|lack| {
            self.problems
                .push(Problem::new(format!("the agent `{agent}` has {lack}"), "register it again").at_key(key));
        });
        Ok(origin.ok().map(|origin| Recipe {
            origin,
            setup: record.source.map(|source| source.setup().to_vec()).unwrap_or_default(),
            is_operators: record.is_operators,
            registered: Some((record.name, record.version)),
        }))
    }

    async fn object(&mut self, org: &str, id: &str) -> Result<Option<Origin>> {
        let Ok(id) = id.parse() else { return Ok(None) };
        match objects::load(self.db, Some(org), id, self.now).await {
            Ok(Object { state: ObjectState::ReadOnly, content: Some(content), name, packing, .. }) => {
                Ok(Some(Origin::Object { file: content.file, digest: content.digest, name, packing }))
            }
            Err(error) if !error.is::<Denied>() => Err(error),
            _ => Ok(None),
        }
    }

    /// Looked up only when needed, so that a loop that names nothing costs no query.
    async fn org(&mut self) -> Result<String> {
        if self.org.is_none() {
            self.org = projects::org(self.db, self.project.home()).await?;
        }
        Ok(self.org.clone().unwrap_or_default())
    }

    fn needed<T>(&mut self, found: Option<T>, key: &str, what: String, command: &str) -> Option<T> {
        let missing =
            || Problem::new(format!("there is no {what}"), format!("`rondo {command}` makes one")).at_key(key);
        self.problems.extend(found.is_none().then(missing));
        found
    }
}

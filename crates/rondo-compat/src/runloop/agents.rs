//! Runloop's agents. The private ones are those that an org has registered, and the public ones are built into Rondo.

use std::collections::BTreeMap;

use rondo_core::{
    catalog::registry::{AgentFilter, AgentSource, PackageSource, RegisteredAgent, SourceKind},
    definition::Builtin,
    identity::access::Denied,
    page::{Counted, Listing},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    paging::{PageInfo, Paging},
    sharing::refuse_public,
};

/// An agent to register.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "NewAgent")]
pub struct New {
    pub name: String,
    pub version: Option<String>,
    pub source: Option<AgentSource>,
    /// Whether other orgs may use the agent. Only false is accepted.
    pub is_public: Option<bool>,
}

/// A registered or built-in agent.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Agent")]
pub struct View {
    pub id: String,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    pub create_time_ms: i64,
    pub is_public: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<AgentSource>,
}

/// One page of agents.
#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
pub struct List {
    agents: Vec<View>,
    #[serde(flatten)]
    page: PageInfo,
}

/// The number of sandboxes in which each agent is at work.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "AgentCounts")]
pub struct Counts {
    counts: BTreeMap<String, u64>,
    total_count: u64,
}

/// The query parameters that narrow a list of agents.
#[derive(Default, Deserialize, JsonSchema)]
pub struct Filter {
    name: Option<String>,
    search: Option<String>,
    version: Option<String>,
    pub is_public: Option<bool>,
}

impl New {
    pub fn check(&self) -> Result<(), Denied> {
        refuse_public(self.is_public)
    }
}

impl View {
    /// Finds the built-in agent with this id.
    pub fn built_in(id: &str) -> Option<Self> {
        built_in_agents().find(|agent| agent.id == id)
    }
}

impl From<RegisteredAgent> for View {
    fn from(RegisteredAgent { id, name, version, source, created_at, .. }: RegisteredAgent) -> Self {
        // Runloop shows no version for an agent that comes from an object.
        let version = version.filter(|_| source.as_ref().is_none_or(|source| source.kind != SourceKind::Object));
        let create_time_ms = created_at.as_millisecond();
        Self { id: id.to_string(), name, version, create_time_ms, is_public: false, source }
    }
}

impl List {
    pub fn new(paging: &Paging, found: Counted<RegisteredAgent>) -> Self {
        let (agents, page) = paging.split(found);
        Self { agents, page }
    }

    /// Lists the built-in agents that pass the filter.
    pub fn built_in(paging: &Paging, filter: &Filter) -> Self {
        let matching: Vec<View> = built_in_agents().filter(|agent| filter.matches(agent)).collect();
        let total = matching.len() as u64;
        let mut rest = matching.into_iter().filter(|agent| Some(&agent.id) > paging.starting_after.as_ref());
        let items = rest.by_ref().take(paging.limit().into()).collect();
        let page = Listing { items, has_more: rest.next().is_some() };
        let (agents, page) = paging.split::<View, View>(Counted { page, total });
        Self { agents, page }
    }
}

impl From<BTreeMap<String, u64>> for Counts {
    fn from(counts: BTreeMap<String, u64>) -> Self {
        Self { total_count: counts.values().sum(), counts }
    }
}

impl Filter {
    /// Whether a built-in agent passes the filter.
    fn matches(&self, agent: &View) -> bool {
        let contains =
            |text: &str, part: &Option<String>| part.as_ref().is_none_or(|part| text.contains(&part.to_lowercase()));
        let has_version =
            self.version.as_ref().is_none_or(|version| version == "latest") || self.version == agent.version;
        contains(&agent.name, &self.name) && contains(&agent.id, &self.search) && has_version
    }
}

impl From<Filter> for AgentFilter {
    fn from(filter: Filter) -> Self {
        Self { name: filter.name, search: filter.search, version: filter.version }
    }
}

/// Gives the built-in agents in the order of their ids, which paging relies on.
fn built_in_agents() -> impl Iterator<Item = View> {
    Builtin::ALL.into_iter().map(|builtin| {
        let package = builtin.package();
        let npm = Some(PackageSource { package_name: package.name, registry_url: None, agent_setup: None });
        View {
            id: format!("agt_{builtin}"),
            name: builtin.to_string(),
            version: package.version,
            create_time_ms: 0,
            is_public: true,
            source: Some(AgentSource { kind: SourceKind::Npm, npm, pip: None, git: None, object: None }),
        }
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn paging_through_the_built_in_agents_gives_each_once() {
        let mut ids: Vec<String> = Vec::new();
        for index in 1..=Builtin::ALL.len() {
            let paging = Paging { limit: Some(1), starting_after: ids.last().cloned(), include_total_count: None };
            let list = List::built_in(&paging, &Filter::default());
            ids.push(list.agents[0].id.clone());
            assert_eq!(json!(list)["has_more"], index < Builtin::ALL.len());
        }
        assert_eq!(ids, Builtin::ALL.map(|agent| format!("agt_{agent}")));
    }

    #[test]
    fn a_built_in_agent_is_found_by_a_part_of_its_name_in_any_case() {
        let filter = Filter { name: Some("CLAU".into()), version: Some("latest".into()), ..Filter::default() };
        let list = json!(List::built_in(&Paging::default(), &filter));
        assert_eq!(list["agents"][0]["id"], "agt_claude");
        assert_eq!(list["total_count"], 1);
    }

    #[test]
    fn an_agent_cannot_be_made_public() {
        let check = |is_public| New::deserialize(json!({"name": "mine", "is_public": is_public})).unwrap().check();
        assert!(check(false).is_ok());
        assert!(check(true).is_err());
    }
}

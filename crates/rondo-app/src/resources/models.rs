//! Which model providers a loop's runs use: the operator's, or the org's own.

use std::{collections::HashMap, sync::Arc};

use rondo_core::{
    catalog::resources::ResolvedResources,
    definition::Definition,
    identity::access::OPERATORS_ORG,
    ids::{Home, ProjectId},
    models::{provider::Provider, variables},
    problem::Problem,
};
use rondo_gateway::{OrgVariables, Upstreams};
use rondo_store as store;
use rondo_store::Conn;

use crate::{App, Result};

/// The org's secrets are read anew each time, so that a replaced key is used at once.
pub async fn upstreams(app: &App, home: Home) -> Result<Arc<Upstreams>> {
    let Home::Served(project) = home else { return Ok(app.upstreams.clone()) };
    upstreams_of_project(app, &mut app.read(), project).await
}

/// Fails if a run has no key for the provider. For a served run, the remedy also says where a variable must be
/// exported, since the reader's shell does not reach a server.
pub fn require_key(upstreams: &Upstreams, home: Home, provider: Provider) -> Result<(), Problem> {
    upstreams.check(provider).map_err(|mut problem| {
        if home.is_served() && problem.remedy.starts_with("export ") {
            problem.remedy.push_str(
                ". Do that where the server or worker starts, and restart it. An admin can also save it with \
                 `rondo secrets set NAME`, but a saved key ignores the server's base URL and cloud settings",
            );
        }
        problem
    })
}

/// Lists the providers for which a project has its org's own key, or may use the operator's.
pub(crate) async fn providers_with_a_key(app: &App, db: &mut Conn, project: ProjectId) -> Result<Vec<Provider>> {
    let upstreams = upstreams_of_project(app, db, project).await?;
    let org = store::identity::orgs::of_project(db, project).await?;
    let has_allowance = org.is_some_and(|org| org.name == OPERATORS_ORG || org.allowance.cap(&org.name).is_ok());
    let own = upstreams.of_the_org();
    // A server cannot see the keys of its workers.
    let is_operators = |provider: Provider| app.settings.has_workers || upstreams.check(provider).is_ok();
    Ok(Provider::ALL.into_iter().filter(|it| own.contains(it) || (has_allowance && is_operators(*it))).collect())
}

async fn upstreams_of_project(app: &App, db: &mut Conn, project: ProjectId) -> Result<Arc<Upstreams>> {
    let secrets = store::catalog::secrets::for_upstreams(db, project).await?;
    let Some(first) = secrets.first() else { return Ok(app.upstreams.clone()) };
    let mut values = HashMap::new();
    for secret in &secrets {
        values.insert(secret.name.as_str(), secret.open(db)?);
    }
    let is_a_members = |name: &str| secrets.iter().any(|secret| secret.name == name && !secret.is_operators);
    Ok(Arc::new(app.upstreams.for_org(&OrgVariables {
        org: &first.org,
        value: &|name| values.get(name).cloned(),
        may_be_private: &|name, url| !is_a_members(name) || app.allowed.has_url(url),
    })))
}

/// Gives a test of whether dollar limits hold every model of one of the project's loops.
pub async fn price_test(app: &App, project: ProjectId) -> Result<impl Fn(&Definition) -> bool + '_> {
    let upstreams = upstreams(app, Home::Served(project)).await?;
    Ok(move |definition: &Definition| upstreams.unpriced_model(&app.prices, definition).is_none())
}

/// Finds a secret or a variable that is what the run's models are paid with. A cloud account's key may be a loop's
/// secret only if it is not.
pub(super) async fn credential_in(app: &App, home: Home, resources: &ResolvedResources) -> Result<Option<Problem>> {
    let secrets = resources.secrets.iter().map(|secret| (&secret.name, &secret.value));
    let given = secrets.chain(resources.variables.iter().map(|(name, value)| (name, value)));
    let suspects: Vec<_> = given.filter(|(name, _)| variables::is_read(name)).collect();
    if suspects.is_empty() {
        return Ok(None);
    }
    let upstreams = upstreams(app, home).await?;
    Ok(suspects.into_iter().find(|(name, value)| upstreams.has_credential(name, value)).map(|(name, _)| {
        let message = format!("`{name}` is a model's credential, which never enters a sandbox");
        Problem::new(message, "remove it from the loop: the gateway adds it").at_key("secrets")
    }))
}

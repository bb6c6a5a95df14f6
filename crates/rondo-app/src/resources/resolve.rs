//! Finds what a loop's names stand for. That is done when the loop is saved, at each fire, and for good when a run begins,
//! so that the secrets which the run was given are the ones that are masked to its end.

use jiff::Timestamp;
use rondo_core::{
    catalog::{CatalogKind, resources::ResolvedResources},
    definition::{Definition, EnvironmentRef},
    identity::access::Denied,
    ids::Home,
    loops::Loop,
    problem::Problem,
};
use rondo_store as store;
use rondo_store::{Conn, runs::StoredRun};

use super::{host, models, search::search};
use crate::{App, Result};

/// Finds what a foreground run would be given, or what it would lack.
pub async fn for_foreground(app: &App, definition: &Definition) -> Result<Result<ResolvedResources, Vec<Problem>>> {
    let found = search(&mut app.read(), Home::Foreground, definition, &own_variable, app.now()).await?;
    Ok(found.and_then(|mut resources| {
        let problems = host::check_folders(app, Home::Foreground, &mut resources);
        if problems.is_empty() { Ok(resources) } else { Err(problems) }
    }))
}

/// Gives the resources that a run began with, or else those that it begins with now, and the first thing that keeps it
/// from using them. They are given even then, because their secrets must still be masked.
pub async fn for_run(app: &App, run: &StoredRun) -> Result<(ResolvedResources, Option<Problem>)> {
    let mut resources = match store::runs::frozen_resources(&app.store, run)? {
        Some(frozen) => frozen,
        None => {
            let variables = |name: &str| own_variable(name).filter(|_| !run.home.is_served());
            let found = match search(&mut app.read(), run.home, &run.definition, &variables, app.now()).await? {
                Ok(found) => found,
                Err(problems) => return Ok((ResolvedResources::default(), problems.into_iter().next())),
            };
            if run.definition.names_equipment() {
                store::runs::freeze_resources(&app.store, run.id, &found).await?;
            }
            found
        }
    };
    let forbidden_folder = host::check_folders(app, run.home, &mut resources).into_iter().next();
    let credential = models::credential_in(app, run.home, &resources).await?;
    Ok((resources, forbidden_folder.or(credential)))
}

/// Finds what a run would be given now, for a shell on its result.
pub async fn for_trial(app: &App, run: &StoredRun) -> Result<ResolvedResources> {
    let variables = |name: &str| own_variable(name).filter(|_| !run.home.is_served());
    let found = search(&mut app.read(), run.home, &run.definition, &variables, app.now()).await?;
    let mut resources = found.map_err(Denied::Invalid)?;
    // Whoever can open the data folder is the operator, so no flag has to allow a folder.
    let problems = host::check_folders(app, Home::Foreground, &mut resources);
    if problems.is_empty() { Ok(resources) } else { Err(Denied::Invalid(problems).into()) }
}

/// Finds what a served loop would be given, or what it would lack.
pub(crate) async fn look_up(
    db: &mut Conn,
    home: Home,
    definition: &Definition,
    now: Timestamp,
) -> Result<Result<ResolvedResources, Vec<Problem>>> {
    search(db, home, definition, &|_| None, now).await
}

/// Tells whether a problem from [`look_up`] says that there is no such `kind` of thing with this name, in any version.
pub(crate) fn is_lack_of(problem: &Problem, kind: &str, name: &str) -> bool {
    problem
        .message
        .strip_prefix(&format!("there is no {kind} `{name}"))
        .is_some_and(|rest| rest.starts_with(['`', '@']))
}

/// Finds an environment that a definition names, and that is private to someone other than the loop's owner.
pub(crate) async fn private_environment(
    db: &mut Conn,
    loop_: &Loop,
    definition: &Definition,
) -> Result<Option<Problem>> {
    let equipment = &definition.equipment;
    let environment = match &equipment.environment {
        Some(EnvironmentRef::Named(name)) => Some(name),
        Some(EnvironmentRef::Written(_)) | None => None,
    };
    for (key, name) in [("environment", environment), ("snapshot", equipment.base_environment.as_ref())] {
        let Some(name) = name else { continue };
        let owner =
            store::catalog::entries::private_owner(db, loop_.home.project(), CatalogKind::Environment, name).await?;
        if owner.is_some() && owner != loop_.state.ownership.owner {
            let message = format!("the environment `{name}` is private to someone other than the loop's owner");
            return Ok(Some(Problem::new(message, "name another").at_key(key)));
        }
    }
    Ok(None)
}

/// A foreground run may take a secret from its user's own variables.
fn own_variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

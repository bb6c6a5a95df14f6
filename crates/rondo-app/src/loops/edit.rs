//! Making and editing loops.

use jiff::Timestamp;
use rondo_core::{
    definition::{Definition, file_with_keys},
    identity::access::{Action, Caller, Denied, KeyScope, Ownership},
    ids::{Home, LoopId},
    loops::{Loop, LoopCommand, LoopStatus, edit::Edit},
    problem::Problem,
};
use rondo_store as store;
use rondo_store::{
    Conn, Tx,
    delivery::pulls::{self, Wake},
    runs::queue,
};
use serde_json::Value;

use super::{commands, find::authorise, needs, status, subscriptions, texts, unfinished, validate::Validator};
use crate::{
    App, Result,
    base::audit,
    resources::{host, rights},
};

pub async fn create(app: &App, caller: &Caller, edit: Edit) -> Result<Loop> {
    caller.needs(KeyScope::Write)?;
    let Edit { keys, text, is_lenient, visibility, admits_services, is_active, annotations, .. } = edit;
    let definition = Definition::from_json(keys.into()).map_err(Denied::Invalid)?;
    if !is_lenient {
        check_repositories(app, caller, &definition, None).await?;
    }
    let now = app.now();
    store::ids::catch_up(&mut app.read()).await?;
    let text = text.map(|text| file_with_keys(Some(&text), definition.keys())).transpose().map_err(Denied::from)?;
    let mut loop_ = Loop::new(store::ids::next(), Home::Served(caller.project), definition, now);
    let owner = Some(caller.actor);
    loop_.state.ownership =
        Ownership { visibility: visibility.unwrap_or_default(), owner, creator: owner, admits_services };
    loop_.state.annotations = annotations;

    let validator = Validator::new(app, caller.project).await?;
    let mut tx = app.write(caller.project).await?;
    validator.check(&mut tx, &mut loop_, now).await?.refuse(is_lenient)?;
    check_name_and_pool(&mut tx, &loop_, None).await?;
    if is_active == Some(false) {
        commands::apply(&mut tx, caller, &mut loop_, LoopCommand::Pause, None, now).await?;
    }
    save(&mut tx, &mut loop_, text.as_deref(), &caller.name, now).await?;
    audit::record(&mut tx, caller, "loop.create", loop_.id, now).await?;
    app.commit_and_wake(tx).await?;
    Ok(loop_)
}

/// `edit` is given the loop as it is within the transaction. What the loop lacked already does not hold up a partial
/// edit.
pub async fn edit(
    app: &App,
    caller: &Caller,
    id: LoopId,
    edit: impl FnOnce(&Loop) -> Result<Edit, Denied>,
) -> Result<Loop> {
    caller.needs(KeyScope::Write)?;
    let validator = Validator::new(app, caller.project).await?;
    let mut tx = app.write(caller.project).await?;
    let mut before = authorise(&mut tx, caller, id, Action::Signal).await?;
    let edit = edit(&before)?;
    let definition = redefinition(caller, &before, &edit)?;
    let has_new_needs = |new: &&Definition| {
        !rights::new_needs(new, Some(&before.definition)).is_empty()
            || !new_folders(new, Some(&before.definition)).is_empty()
    };
    if let Some(definition) = definition.as_ref().filter(has_new_needs).filter(|_| !edit.is_lenient) {
        // No lock may be held while a forge is asked.
        drop(tx);
        check_repositories(app, caller, definition, Some(&before.definition)).await?;
        tx = app.write(caller.project).await?;
        let revision = before.revision;
        before = authorise(&mut tx, caller, id, Action::Signal).await?;
        if before.revision != revision {
            return Err(
                Denied::Conflict("someone else has just edited the loop; look at it, and try again".into()).into()
            );
        }
    }
    let now = app.now();
    let mut loop_ = before.clone();
    if let Some(definition) = definition {
        loop_.state.check_editable()?;
        edit.apply_rights(caller, &mut loop_.state)?;
        let text = texts::revise(&mut tx, &mut loop_, definition, edit.text.as_deref()).await?;
        loop_.state.annotations.extend(edit.annotations);

        let mut found = validator.check(&mut tx, &mut loop_, now).await?;
        if edit.is_partial && !found.missing.is_empty() {
            let missing_before = validator.check(&mut tx, &mut before, now).await?.missing;
            found.missing.retain(|problem| !missing_before.contains(problem));
        }
        found.refuse(edit.is_lenient)?;
        check_name_and_pool(&mut tx, &loop_, Some(&before)).await?;
        save(&mut tx, &mut loop_, text.as_deref(), &caller.name, now).await?;
        let private_to = loop_.state.ownership.private_to();
        if private_to != before.state.ownership.private_to() {
            store::runs::listings::set_private_to(&mut tx, id, private_to).await?;
        }
        audit::record(&mut tx, caller, "loop.edit", id, now).await?;
    }
    if let Some(is_active) = edit.is_active.filter(|wanted| *wanted != (loop_.state.status == LoopStatus::Active)) {
        let command = if is_active { LoopCommand::Resume } else { LoopCommand::Pause };
        commands::apply(&mut tx, caller, &mut loop_, command, None, now).await?;
    }
    app.commit_and_wake(tx).await?;
    Ok(loop_)
}

/// Gives the definition that an edit leaves, if the caller may make it. An edit that only pauses or resumes has none.
fn redefinition(caller: &Caller, before: &Loop, edit: &Edit) -> Result<Option<Definition>, Denied> {
    if edit.is_partial && edit.keys.is_empty() && !edit.take_ownership && edit.visibility.is_none() {
        return Ok(None);
    }
    before.state.check_editable()?;
    edit.apply_rights(caller, &mut before.state.clone())?;
    let mut keys = Value::from(edit.keys.clone());
    if edit.is_partial {
        let patch = std::mem::replace(&mut keys, before.definition.keys().clone());
        json_patch::merge(&mut keys, &patch);
    }
    Definition::from_json(keys).map(Some).map_err(Denied::Invalid)
}

/// Asks forges and git about each repository that is new to a loop, or of which it needs more than `before`.
async fn check_repositories(app: &App, caller: &Caller, new: &Definition, before: Option<&Definition>) -> Result<()> {
    let mut problems = rights::missing(app, caller.project, &rights::new_needs(new, before)).await?;
    // A folder that is not allowed is refused later, in words that do not tell whether it exists.
    for folder in new_folders(new, before).into_iter().filter(|folder| host::repo(app, folder).is_ok()) {
        if let Err(error) = host::checkout(app, folder).await {
            let message = error.downcast::<Problem>()?.message;
            problems.push(
                Problem::new(message, "name the folder of a git repository that the server allows").at_key("repos"),
            );
        }
    }
    if problems.is_empty() { Ok(()) } else { Err(Denied::Invalid(problems).into()) }
}

fn new_folders<'a>(new: &'a Definition, before: Option<&Definition>) -> Vec<&'a str> {
    let is_known = |repo: &str| before.is_some_and(|before| before.repos.iter().any(|it| it.repo == repo));
    new.repos.iter().map(|it| it.repo.as_str()).filter(|repo| !repo.contains("://") && !is_known(repo)).collect()
}

/// Saves a loop that has been validated, with all that follows from its definition. That never resumes it.
pub(crate) async fn save(tx: &mut Tx, loop_: &mut Loop, text: Option<&str>, by: &str, now: Timestamp) -> Result<()> {
    loop_.note_edit(now);
    if loop_.state.lacks.is_some() {
        loop_.state.lacks = needs::first_lack(tx, loop_, now).await?;
    }
    queue::shorten_debounce(tx, loop_.id, now.checked_add(loop_.definition.concurrency.debounce)?).await?;
    queue::set_max_open(tx, loop_.id, loop_.definition.deliver.max_open).await?;
    unfinished::trim_queue(tx, loop_, now).await?;
    status::update(tx, loop_, now).await?;
    subscriptions::update(tx, loop_, now).await?;
    if loop_.revision > 1 {
        pulls::wake(tx, Wake::OpenOfLoop(loop_.id)).await?;
    }
    store::loops::uses::replace(tx, loop_).await?;
    Ok(store::loops::revisions::insert(tx, loop_, text, by, now).await?)
}

pub(crate) async fn name_is_taken(db: &mut Conn, loop_: &Loop) -> Result<bool> {
    let own = loop_.repositories();
    let namesakes = store::loops::named(db, loop_.home, &loop_.definition.name).await?;
    Ok(namesakes.iter().any(|other| other.id != loop_.id && !other.may_share_its_name(&own)))
}

async fn check_name_and_pool(db: &mut Conn, loop_: &Loop, before: Option<&Loop>) -> Result<()> {
    if name_is_taken(db, loop_).await? {
        return Err(Denied::Conflict(format!("the name `{}` is taken", loop_.definition.name)).into());
    }
    let earlier_pool = before.and_then(|before| before.definition.limits.pool.as_ref()).map(|pool| &pool.name);
    if let Some(pool) = loop_.definition.limits.pool.as_ref().filter(|pool| earlier_pool != Some(&pool.name))
        && let Some(limit) = pool.loops
        && store::loops::count_in_pool(db, loop_.home.project(), &pool.name).await? >= limit
    {
        return Err(Denied::PoolIsFull(limit).into());
    }
    Ok(())
}

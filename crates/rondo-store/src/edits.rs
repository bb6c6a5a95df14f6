//! Making and editing loops.

use anyhow::{Result, bail};
use jiff::Timestamp;
use rondo_core::{
    access::{Action, Caller, Denied, KeyScope, Ownership, Visibility},
    definition::Definition,
    edit::Edit,
    ids::LoopId,
    kit::Kit,
    loops::{Loop, LoopStatus, Order, State},
    problem::Problem,
};
use serde_json::Value;
use sqlx::AnyConnection;

use crate::{Store, audit, catalog, lifecycle, loops, queue, revisions, roles, watches};

/// The keys that any member may change on a team's loop.
const OPEN_KEYS: [&str; 6] = ["name", "label", "description", "tags", "notify", "concurrency"];

/// Finds what the server's own settings have against a definition whose roles are filled in.
pub type Vet<'a> = &'a (dyn Fn(&Definition, &Kit) -> Vec<Problem> + Sync);

#[derive(Default)]
pub(crate) struct Examination {
    pub(crate) faults: Vec<Problem>,
    /// What the project could still be given.
    pub(crate) lacks: Vec<Problem>,
}

impl Store {
    pub async fn create_loop(&self, caller: &Caller, edit: Edit, vet: Vet<'_>, now: Timestamp) -> Result<Loop> {
        caller.needs(KeyScope::Write)?;
        let Edit { keys, is_lenient, visibility, admits_services, is_active, annotations, .. } = edit;
        let mut made =
            loops::new_loop(caller.project, Definition::from_json(keys.into()).map_err(Denied::Invalid)?, now);
        let owner = Some(caller.actor);
        let visibility = visibility.unwrap_or_default();
        made.state.ownership = Ownership { visibility, owner, creator: owner, admits_services };
        made.state.annotations = annotations;
        let mut tx = self.write().await?;
        let Examination { faults, lacks } = self.examine(&mut tx, &mut made, vet, now).await?;
        refuse([faults, if is_lenient { Vec::new() } else { lacks }].concat())?;
        check_place(&mut tx, &made, None).await?;
        if is_active == Some(false) {
            lifecycle::obey(&mut tx, caller, &mut made, Order::Pause, None, now).await?;
        }
        keep(&mut tx, &mut made, &caller.name, now).await?;
        audit::record(&mut tx, caller, "loop.create", made.id, now).await?;
        tx.commit().await?;
        Ok(made)
    }

    /// `edit` is given the loop as it is within the transaction. What the loop lacked already does not hold up a
    /// partial edit.
    pub async fn edit_loop(
        &self,
        caller: &Caller,
        id: LoopId,
        edit: impl FnOnce(&Loop) -> Result<Edit, Denied>,
        vet: Vet<'_>,
        now: Timestamp,
    ) -> Result<Loop> {
        caller.needs(KeyScope::Write)?;
        let mut tx = self.write().await?;
        let mut before = loops::find(&mut tx, caller, id, Action::Signal).await?;
        let edit = edit(&before)?;
        let mut edited = before.clone();
        if !edit.is_partial || !edit.keys.is_empty() || edit.take_ownership || edit.visibility.is_some() {
            check_editable(&edited.state)?;
            change_ownership(caller, &edit, &mut edited.state)?;
            let mut keys = if edit.is_partial { edited.definition.keys().clone() } else { Value::Null };
            json_patch::merge(&mut keys, &edit.keys.into());
            redefine(&mut edited, Definition::from_json(keys).map_err(Denied::Invalid)?);
            edited.state.annotations.extend(edit.annotations);

            let Examination { faults, mut lacks } = self.examine(&mut tx, &mut edited, vet, now).await?;
            if edit.is_partial && !lacks.is_empty() {
                let known = self.examine(&mut tx, &mut before, vet, now).await?.lacks;
                lacks.retain(|lack| !known.contains(lack));
            }
            refuse([faults, if edit.is_lenient { Vec::new() } else { lacks }].concat())?;
            check_place(&mut tx, &edited, Some(&before)).await?;
            keep(&mut tx, &mut edited, &caller.name, now).await?;
            audit::record(&mut tx, caller, "loop.edit", id, now).await?;
        }
        if let Some(is_active) = edit.is_active.filter(|wanted| *wanted != (edited.state.status == LoopStatus::Active))
        {
            lifecycle::obey(
                &mut tx,
                caller,
                &mut edited,
                if is_active { Order::Resume } else { Order::Pause },
                None,
                now,
            )
            .await?;
        }
        tx.commit().await?;
        Ok(edited)
    }

    /// Checks what needs the database or the time, and arms the schedules.
    pub(crate) async fn examine(
        &self,
        db: &mut AnyConnection,
        of: &mut Loop,
        vet: Vet<'_>,
        now: Timestamp,
    ) -> Result<Examination> {
        let mut found = Examination::default();
        match roles::resolve(db, of.project, &of.definition).await? {
            Ok(whole) => {
                let kit = self.search_kit(db, of.project, &whole, &|_| None, now).await?.unwrap_or_else(|missing| {
                    found.lacks = missing;
                    // Whether a repository is allowed is judged once all else has been found.
                    let connected = whole.repos.iter().map(|it| it.repo.clone()).filter(|it| it.contains("://"));
                    Kit { connected: connected.collect(), ..Kit::default() }
                });
                found.faults = vet(&whole, &kit);
                found.lacks.extend(catalog::closed_environment(db, of, &whole).await?);
            }
            Err(problems) => found.lacks = problems,
        }
        found.lacks.extend(self.missing_senders_and_carriers(db, of).await?);
        found.faults.extend(of.state.cursors.arm(&of.definition, now).err());
        Ok(found)
    }
}

pub(crate) fn redefine(edited: &mut Loop, definition: Definition) {
    edited.revision += u64::from(definition.keys() != edited.definition.keys());
    if definition.name != edited.definition.name {
        edited.state.first_name.get_or_insert_with(|| edited.definition.name.clone());
    }
    edited.definition = definition;
}

/// Saves a loop that has been examined, with all that follows from its definition. That never resumes it.
pub(crate) async fn keep(db: &mut AnyConnection, kept: &mut Loop, by: &str, now: Timestamp) -> Result<()> {
    kept.note_edit(now);
    queue::hasten(db, kept.id, now.checked_add(kept.definition.concurrency.debounce)?).await?;
    queue::set_most_open(db, kept).await?;
    lifecycle::trim_queue(db, kept, now).await?;
    lifecycle::settle(db, kept, now).await?;
    watches::subscribe(db, kept, now).await?;
    revisions::record(db, by, kept, now).await
}

pub(crate) fn check_editable(state: &State) -> Result<(), Denied> {
    Err(Denied::Conflict(match (&state.declared, &state.pending_move) {
        _ if state.is_archived() => "an archived loop cannot be edited".into(),
        (Some(declared), _) => format!("the loop is kept in {} of {}; change it there", declared.file, declared.repo),
        (None, Some(pending)) => {
            format!("{} is moving the loop to the repository; merge or close it first", pending.url)
        }
        (None, None) => return Ok(()),
    }))
}

/// Its name must be free, and its pool have room.
pub(crate) async fn check_place(db: &mut AnyConnection, of: &Loop, before: Option<&Loop>) -> Result<()> {
    if loops::named(db, of.project, &of.definition.name).await?.is_some_and(|other| other.id != of.id) {
        bail!(Denied::Conflict(format!("the name `{}` is taken", of.definition.name)));
    }
    let earlier = before.and_then(|before| before.definition.limits.pool.as_ref()).map(|pool| &pool.name);
    if let Some(pool) = of.definition.limits.pool.as_ref().filter(|pool| earlier != Some(&pool.name))
        && let Some(most) = pool.loops
        && loops::in_pool(db, of.project, &pool.name).await? >= most
    {
        bail!(Denied::PoolIsFull(most));
    }
    Ok(())
}

fn refuse(problems: Vec<Problem>) -> Result<(), Denied> {
    if problems.is_empty() { Ok(()) } else { Err(Denied::Invalid(problems)) }
}

fn change_ownership(
    caller: &Caller,
    edit: &Edit,
    State { ownership, owner_is_inactive, .. }: &mut State,
) -> Result<(), Denied> {
    caller.may(if edit.take_ownership { Action::TakeOver } else { Action::Relabel }, ownership)?;
    if edit.take_ownership && edit.visibility.is_some() {
        return Err(Denied::Forbidden("a takeover cannot also change `visibility`".into()));
    }
    if edit.take_ownership {
        ownership.owner = Some(caller.actor);
        *owner_is_inactive = false;
    }
    // Sending a key counts, even with an unchanged value.
    let is_open = edit.keys.keys().all(|key| OPEN_KEYS.contains(&key.as_str()));
    if !edit.is_partial || !is_open || (edit.visibility.is_some() && !caller.is_admin) {
        caller.may(Action::Edit, ownership)?;
    }
    if let Some(visibility) = edit.visibility.filter(|visibility| *visibility != ownership.visibility) {
        caller.may(if visibility == Visibility::Personal { Action::MakePersonal } else { Action::Edit }, ownership)?;
        ownership.visibility = visibility;
    }
    Ok(())
}

//! A request to create or change a loop, in one shape for every API.

use serde_json::{Map, Value};

use super::state::{Loop, State};
use crate::{
    definition::Definition,
    identity::access::{Action, Caller, Denied, Visibility},
};

#[derive(Debug, Default)]
pub struct Edit {
    /// The keys of the definition, as a loop file has them.
    pub keys: Map<String, Value>,
    /// The loop file that the keys were read from, which is kept for its comments and its order.
    pub text: Option<String>,
    /// Whether `keys` is a JSON merge patch, and not the whole definition.
    pub is_partial: bool,
    /// Whether the definition may name what the project lacks. The loop's fires are then refused until that is
    /// supplied.
    pub is_lenient: bool,
    pub visibility: Option<Visibility>,
    pub take_ownership: bool,
    /// Whether the project's service keys may call the loop even while it is personal. Only a new loop takes this.
    pub admits_services: bool,
    /// Whether the loop is to be resumed or paused together with the edit.
    pub is_active: Option<bool>,
    /// The annotations to set. Each one replaces the stored annotation of the same name.
    pub annotations: Map<String, Value>,
}

/// Any member may change these keys of a team's loop.
const OPEN_KEYS: [&str; 6] = ["name", "label", "description", "tags", "notify", "concurrency"];

impl Edit {
    /// Checks that the caller may make the edit, and applies what it changes about who owns and sees the loop.
    pub fn apply_rights(
        &self,
        caller: &Caller,
        State { ownership, owner_is_inactive, .. }: &mut State,
    ) -> Result<(), Denied> {
        caller.may(if self.take_ownership { Action::TakeOver } else { Action::Relabel }, ownership)?;
        if self.take_ownership && self.visibility.is_some() {
            return Err(Denied::Forbidden("a takeover cannot also change `visibility`".into()));
        }
        if self.take_ownership {
            ownership.owner = Some(caller.actor);
            *owner_is_inactive = false;
        }
        // Sending a key counts, even with an unchanged value.
        let is_open = self.keys.keys().all(|key| OPEN_KEYS.contains(&key.as_str()));
        if !self.is_partial || !is_open || self.text.is_some() || (self.visibility.is_some() && !caller.is_admin) {
            caller.may(Action::Edit, ownership)?;
        }
        if let Some(visibility) = self.visibility.filter(|visibility| *visibility != ownership.visibility) {
            caller
                .may(if visibility == Visibility::Personal { Action::MakePersonal } else { Action::Edit }, ownership)?;
            ownership.visibility = visibility;
        }
        Ok(())
    }
}

impl State {
    /// Refuses a loop that is archived, or whose definition belongs to a repository.
    pub fn check_editable(&self) -> Result<(), Denied> {
        Err(Denied::Conflict(match (&self.declared, &self.pending_move) {
            _ if self.is_archived() => "an archived loop cannot be edited".into(),
            (Some(declared), _) => {
                format!("the loop is kept in {} of {}; change it there", declared.file, declared.repo)
            }
            (None, Some(pending)) => {
                format!("{} is moving the loop to the repository; merge or close it first", pending.url)
            }
            (None, None) => return Ok(()),
        }))
    }
}

impl Loop {
    /// Gives the loop another definition. That makes a new revision only if the keys differ.
    pub fn redefine(&mut self, definition: Definition) {
        self.revision += u64::from(definition.keys() != self.definition.keys());
        if definition.name != self.definition.name {
            self.state.first_name.get_or_insert_with(|| self.definition.name.clone());
        }
        self.definition = definition;
    }
}

//! Who is calling, and what they may do to a loop.

use serde::{Deserialize, Serialize};

use crate::{
    ids::{ActorId, LoopId, ProjectId, RunId},
    problem::Problem,
    string_enum,
};

string_enum! {
    /// What a key may be used for. No scope implies another.
    pub enum KeyScope { Read, Fire, Write, Admin }
}

string_enum! {
    pub enum UserRole { Admin, Member }
}

string_enum! {
    pub enum UserStatus { Active, Deactivated, Removed }
}

string_enum! {
    /// Who may see a loop: only its owner (`personal`), or everyone in its project (`team`).
    #[derive(Default)]
    pub enum Visibility {
        Personal,
        #[default]
        Team,
    }
}

/// The holder of a valid key.
#[derive(Clone, Debug)]
pub struct Caller {
    pub org: String,
    pub project: ProjectId,
    /// The id of the user, or for a service key that of the key itself.
    pub actor: ActorId,
    pub key: ActorId,
    pub name: String,
    pub is_admin: bool,
    pub is_service: bool,
    pub scopes: Vec<KeyScope>,
}

/// The person or run that reads or writes a context or a finding. Nothing else is open to a run.
#[derive(Clone, Copy, Debug)]
pub enum Author<'a> {
    Person(&'a Caller),
    /// `private_to` is the owner of the run's loop, if that is personal.
    Run {
        project: ProjectId,
        loop_id: LoopId,
        loop_name: &'a str,
        run: RunId,
        private_to: Option<ActorId>,
    },
}

/// Who owns a loop, and who else may use it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ownership {
    pub visibility: Visibility,
    pub owner: Option<ActorId>,
    pub creator: Option<ActorId>,
    /// Whether the project's service keys may call the loop and read its runs, even while it is personal.
    #[serde(default)]
    pub admits_services: bool,
}

/// Something that a caller wants to do to a loop.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// Read the loop, or fire it.
    Use,
    /// Fire the loop by its `api` trigger, as the program that it was made for.
    Call,
    ReadRuns,
    /// Pause, resume, drain or stop the loop, or cancel a run.
    Signal,
    /// Change how the loop is named and described, or when its runs may overlap.
    Relabel,
    /// Change what the loop does.
    Edit,
    MakePersonal,
    TakeOver,
    Archive,
}

/// Why a request was not carried out. Nothing of it has been stored.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Denied {
    #[error("there is no such {0}")]
    NotFound(&'static str),
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    TooLarge(String),
    #[error("{0}")]
    TooOften(String),
    #[error("limits.pool.loops is {0}, and the pool has so many loops")]
    PoolIsFull(u64),
    #[error("{}", .0.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n"))]
    Invalid(Vec<Problem>),
}

impl Denied {
    pub fn invalid(key: &str, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::Invalid(vec![Problem::new(message, remedy).at_key(key)])
    }
}

impl From<Problem> for Denied {
    fn from(problem: Problem) -> Self {
        Self::Invalid(vec![problem])
    }
}

impl Ownership {
    /// Gives the only person who may see the loop, if it is personal.
    pub fn private_to(&self) -> Option<ActorId> {
        self.owner.filter(|_| self.visibility == Visibility::Personal)
    }
}

impl Author<'_> {
    /// Gives the project that is open to the author. A person's key must have the scope.
    pub fn project(self, scope: KeyScope) -> Result<ProjectId, Denied> {
        match self {
            Self::Person(caller) => caller.needs(scope).map(|()| caller.project),
            Self::Run { project, .. } => Ok(project),
        }
    }

    pub fn name(self) -> String {
        match self {
            Self::Person(caller) => caller.name.clone(),
            Self::Run { loop_name, .. } => format!("loop:{loop_name}"),
        }
    }

    /// Gives the person whose personal contexts and findings the author sees, besides the project's.
    pub fn viewer(self) -> Option<ActorId> {
        match self {
            Self::Person(caller) => Some(caller.actor),
            Self::Run { private_to, .. } => private_to,
        }
    }

    /// Gives the only person who may see what the author makes, if it is the run of a personal loop.
    pub fn private_to(self) -> Option<ActorId> {
        self.run().and(self.viewer())
    }

    /// Gives the loop and the run, if the author is a run.
    pub fn run(self) -> Option<(LoopId, RunId)> {
        match self {
            Self::Person(_) => None,
            Self::Run { loop_id, run, .. } => Some((loop_id, run)),
        }
    }
}

impl Caller {
    pub fn is_operator(&self) -> bool {
        self.needs_operator().is_ok()
    }

    pub fn needs_operator(&self) -> Result<(), Denied> {
        self.needs(KeyScope::Admin)?;
        let refusal = || Denied::Forbidden(format!("only an admin of the org `{OPERATORS_ORG}` may do this"));
        if self.org == OPERATORS_ORG { Ok(()) } else { Err(refusal()) }
    }

    /// Checks that the key has the scope. The scope `admin` also needs an admin.
    pub fn needs(&self, scope: KeyScope) -> Result<(), Denied> {
        match self.scopes.contains(&scope) {
            true if scope != KeyScope::Admin || self.is_admin => Ok(()),
            true => Err(Denied::Forbidden("only an admin may do this".into())),
            false => Err(Denied::Forbidden(format!("the key lacks the scope `{scope}`"))),
        }
    }

    /// Checks that the caller may change something that other people's loops can name. `what` describes it.
    pub fn needs_to_own(&self, is_own: bool, what: &str) -> Result<(), Denied> {
        let refusal = || Denied::Forbidden(format!("only an admin, or whoever saved it, may change {what}"));
        if is_own || self.is_admin { Ok(()) } else { Err(refusal()) }
    }

    /// Whether the caller may read a loop. Some callers may change a loop that they may not read, and must not be shown
    /// it in the answer.
    pub fn may_read(&self, ownership: &Ownership) -> bool {
        self.needs(KeyScope::Read).and(self.may(Action::Use, ownership)).is_ok()
    }

    /// Checks that the caller may do this to a loop. Another person's personal loop is hidden, except that an admin may
    /// halt or archive it.
    pub fn may(&self, action: Action, ownership: &Ownership) -> Result<(), Denied> {
        let is_owner = ownership.owner == Some(self.actor);
        let may_remove = self.is_admin || ownership.creator == Some(self.actor);
        let (is_allowed, who) = match (ownership.visibility, action) {
            (Visibility::Personal, _) if is_owner => (true, ""),
            (_, Action::Call) if is_owner => (true, ""),
            (visibility, Action::Call | Action::ReadRuns)
                if self.is_service && (ownership.admits_services || visibility == Visibility::Team) =>
            {
                (true, "")
            }
            (_, Action::Call) => return Err(Denied::NotFound("loop")),
            (Visibility::Personal, _) if !self.is_admin || matches!(action, Action::Use | Action::ReadRuns) => {
                return Err(Denied::NotFound("loop"));
            }
            (Visibility::Personal, _) => (matches!(action, Action::Signal | Action::Archive), "its owner"),
            (
                Visibility::Team,
                Action::Use | Action::ReadRuns | Action::Signal | Action::Relabel | Action::TakeOver,
            ) => (true, ""),
            (Visibility::Team, Action::Edit) => (is_owner, "its owner, which `take_ownership` makes you,"),
            (Visibility::Team, Action::MakePersonal) => {
                (self.is_admin || (is_owner && may_remove), "its creator or an admin")
            }
            (Visibility::Team, Action::Archive) => (may_remove, "its creator or an admin"),
        };
        if is_allowed { Ok(()) } else { Err(Denied::Forbidden(format!("only {who} may do this to the loop"))) }
    }
}

/// The admins of this org are the operator's. They may make other orgs, and name private addresses.
pub const OPERATORS_ORG: &str = "default";

#[cfg(test)]
mod tests {
    use uuid::Uuid;

    use super::*;

    #[test]
    fn rights_to_anothers_loop_follow_its_visibility_and_the_callers_role() {
        let owner = Some(Uuid::from_u128(1).into());
        let rights = |visibility, is_admin| {
            let actor = Uuid::from_u128(2).into();
            let caller = Caller {
                org: String::new(),
                project: ProjectId(1),
                actor,
                key: actor,
                name: String::new(),
                is_admin,
                is_service: false,
                scopes: vec![],
            };
            let actions = [
                Action::Use,
                Action::Signal,
                Action::Relabel,
                Action::Edit,
                Action::MakePersonal,
                Action::TakeOver,
                Action::Archive,
            ];
            actions.map(|action| {
                match caller.may(action, &Ownership { visibility, owner, creator: owner, admits_services: true }) {
                    Ok(()) => 200,
                    Err(Denied::NotFound(_)) => 404,
                    Err(_) => 403,
                }
            })
        };
        assert_eq!(rights(Visibility::Personal, false), [404; 7]);
        assert_eq!(rights(Visibility::Personal, true), [404, 200, 403, 403, 403, 403, 200]);
        assert_eq!(rights(Visibility::Team, false), [200, 200, 200, 403, 403, 200, 403]);
        assert_eq!(rights(Visibility::Team, true), [200, 200, 200, 403, 200, 200, 200]);
    }
}

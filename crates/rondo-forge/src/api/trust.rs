//! This module asks a forge whether a user may write to a repository.

use anyhow::Result;
use rondo_core::{events::Trust, text};
use serde::Deserialize;

use super::{repository::Repository, types::User};
use crate::{error::status_of, reply::nullable};

const WRITE_PERMISSIONS: [&str; 3] = ["write", "admin", "owner"];

#[derive(Deserialize)]
struct Collaborator {
    permission: String,
}

/// A team of a Gitea organisation.
#[derive(Deserialize)]
struct Team {
    #[serde(deserialize_with = "nullable")]
    units_map: Option<UnitPermissions>,
}

/// A team's permission for each part of a repository. A part to which the team has no access may be left out.
#[derive(Deserialize)]
struct UnitPermissions {
    #[serde(rename = "repo.code")]
    code: Option<String>,
}

impl Repository {
    /// Tells whether the user with this login may write to the repository.
    pub async fn trust(&self, login: &str) -> Result<Trust> {
        match self.find(&format!("/collaborators/{}/permission", text::in_url(login))).await {
            Ok(Some(found)) if allows_writes(&found.parse::<Collaborator>()?.permission) => Ok(Trust::Writer),
            Ok(_) => Ok(Trust::Outsider),
            Err(error) if status_of(&error) == Some(403) && !self.is_github() => self.trust_as_assignee(login).await,
            Err(error) => Err(error),
        }
    }

    /// Judges a user by the list of possible assignees, because Gitea shows permissions only to a repository's admins.
    /// That list holds the writers, and also the members of any team that can only read.
    async fn trust_as_assignee(&self, login: &str) -> Result<Trust> {
        let assignees: Option<Vec<User>> = self.get("/assignees").await?.parse()?;
        if !assignees.iter().flatten().any(|user| user.login.eq_ignore_ascii_case(login)) {
            return Ok(Trust::Outsider);
        }
        let has_only_writers = match self.get("/teams").await {
            // An organisation always has its team of owners, so `null` does not show that every team may write.
            Ok(teams) => teams.parse::<Option<Vec<Team>>>()?.is_some_and(|teams| teams.iter().all(Team::can_write)),
            // Gitea answers 405 for a person's repository, which has no teams.
            Err(error) => status_of(&error).ok_or(error)? == 405,
        };
        let remedy = format!("make the user of the connection `{}` an admin of the repository", self.connection);
        Ok(if has_only_writers { Trust::Writer } else { Trust::Unknown(remedy) })
    }
}

impl Team {
    fn can_write(&self) -> bool {
        self.units_map.as_ref().and_then(|units| units.code.as_deref()).is_some_and(allows_writes)
    }
}

fn allows_writes(permission: &str) -> bool {
    WRITE_PERMISSIONS.contains(&permission)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::reply::{
        Reply,
        samples::{assert_required, reply},
    };

    #[test]
    fn a_missing_permission_is_an_error_and_not_a_verdict() {
        assert_required(&json!({"permission": "read"}), &["/permission"], Reply::parse::<Collaborator>);
    }

    #[test]
    fn a_team_can_write_only_if_it_has_that_permission_for_code() {
        let can_write = |units: Value| reply(json!({"units_map": units})).parse::<Team>().unwrap().can_write();
        assert!(can_write(json!({"repo.code": "write"})));
        for units in [json!({"repo.code": "read"}), json!({"repo.issues": "write"}), Value::Null] {
            assert!(!can_write(units));
        }
    }
}

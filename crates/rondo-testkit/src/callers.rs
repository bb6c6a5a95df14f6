//! Makes callers as an admin would, each with a real key.

use rondo_app::identity::{
    keys::{self, Token},
    orgs, projects, users,
};
use rondo_core::{
    budget::ProjectLimits,
    identity::access::{Caller, KeyScope, UserRole},
    ids::{ActorId, ProjectId},
};

use crate::app::TestApp;

pub const ALL_SCOPES: &[KeyScope] = &[KeyScope::Read, KeyScope::Fire, KeyScope::Write, KeyScope::Admin];
pub const MEMBER_SCOPES: &[KeyScope] = &[KeyScope::Read, KeyScope::Fire, KeyScope::Write];

/// An API key, and the caller that it stands for.
#[derive(Clone, Debug)]
pub struct TestKey {
    pub caller: Caller,
    pub token: String,
}

impl TestApp {
    /// Makes a member of the admin's org, with a key to the admin's project that has [`MEMBER_SCOPES`].
    pub async fn member(&self, name: &str) -> TestKey {
        let user = users::create(self, &self.admin, name, UserRole::Member).await.expect("the user should be made");
        self.key(self.admin.project, Some(user.id), MEMBER_SCOPES).await
    }

    /// Makes a service's key to the admin's project.
    pub async fn service(&self, scopes: &[KeyScope]) -> TestKey {
        self.key(self.admin.project, None, scopes).await
    }

    /// Makes another project of the admin's org, and a key with which the admin acts in it.
    pub async fn other_project(&self) -> TestKey {
        let project = projects::save(self, &self.admin, None, ProjectLimits::default()).await;
        self.key(project.expect("the project should be made").id, Some(self.admin.actor), ALL_SCOPES).await
    }

    /// Makes another org, and gives the key of its admin.
    pub async fn other_org(&self, name: &str) -> TestKey {
        self.test_key(orgs::create(self, &self.admin, name).await.expect("the org should be made")).await
    }

    /// Makes a key to a project of the admin's org. A key with no user is a service's.
    pub async fn key(&self, project: ProjectId, user: Option<ActorId>, scopes: &[KeyScope]) -> TestKey {
        let made = keys::create(self, &self.admin, "test", project, user, scopes.to_vec()).await;
        let (_, token) = made.expect("the key should be made");
        self.test_key(token).await
    }

    /// Gives the holder of a key, if the key is still valid.
    pub async fn authenticate(&self, token: &str) -> Option<Caller> {
        keys::authenticate(self, &Token(token.to_owned())).await.expect("keys should be readable")
    }

    async fn test_key(&self, Token(token): Token) -> TestKey {
        TestKey { caller: self.authenticate(&token).await.expect("a new key should be valid"), token }
    }
}

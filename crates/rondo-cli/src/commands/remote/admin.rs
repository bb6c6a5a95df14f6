//! `rondo roles`, `projects`, `users`, `keys` and `audit`: the commands that administer an org.

use anyhow::Result;
use clap::Subcommand;
use reqwest::Method;
use rondo_api::{AuditList, CreatedKey, Deleted, EntryKeys, NewKey, NewUser, ProjectKeys, Role, RoleChoice, UserEdit};
use rondo_core::{
    budget::{ProjectDay, ProjectLimits},
    definition::role_name,
    identity::{
        ApiKey, AuditEntry, Project, User,
        access::{KeyScope, UserRole, UserStatus},
    },
    ids::ActorId,
    money::Usd,
    problem::Problem,
    units,
};
use serde::Serialize;
use serde_json::json;

use super::{
    client::{Client, FULL_PAGE},
    print::{Column, Printer, columns},
};

const ROLE_COLUMNS: &[Column<Role>] = columns!(role: Role =>
    name, agent = role.keys.get("agent"), model = role.keys.get("model"), command = role.keys.get("command"),
);

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Manage roles, which are saved settings for an agent
    #[command(subcommand)]
    Roles(Roles),
    /// Manage projects, and the limits that their loops share
    #[command(subcommand)]
    Projects(Projects),
    /// List the latest 100 changes and fires, each with who made it
    Audit,
    /// Add users, and change their roles and status
    #[command(subcommand)]
    Users(Users),
    /// Create, list and revoke API keys
    #[command(subcommand)]
    Keys(Keys),
}

#[derive(Subcommand)]
pub(crate) enum Roles {
    /// List the roles
    Ls,
    /// Make or replace a role
    Save {
        /// The role's name
        #[arg(value_parser = role_name)]
        name: String,
        #[command(flatten)]
        keys: Box<RoleArgs>,
    },
    /// Delete a role. Loops that name it no longer run
    Rm {
        /// The role's name
        #[arg(value_parser = role_name)]
        name: String,
    },
}

#[derive(clap::Args, Serialize)]
pub(crate) struct RoleArgs {
    /// The agent, such as claude or codex
    #[arg(long)]
    agent: Option<String>,
    /// A shell line that starts the agent
    #[arg(long)]
    command: Option<String>,
    /// `acp`, for an agent that speaks the Agent Client Protocol
    #[arg(long)]
    protocol: Option<String>,
    /// The model that the agent uses
    #[arg(long)]
    model: Option<String>,
    /// How hard the model reasons, such as low, medium or high
    #[arg(long)]
    effort: Option<String>,
    /// Text that comes before the instructions of every loop that has the role
    #[arg(long)]
    instructions: Option<String>,
    /// The environment of loops that name none
    #[arg(long)]
    environment: Option<String>,
    /// A repository for loops that name none
    #[arg(long = "repo", value_name = "REPO")]
    repos: Option<Vec<String>>,
}

#[derive(Subcommand)]
pub(crate) enum Projects {
    /// List the projects
    Ls,
    /// Make a project. An admin reaches it with --project, and anyone else needs a key for it
    Add(DayLimits),
    /// Replace all of a project's limits: one that is left out is lifted
    Limit {
        /// The project's number
        id: u32,
        #[command(flatten)]
        day: DayLimits,
    },
}

#[derive(clap::Args)]
pub(crate) struct DayLimits {
    /// Runs a day
    #[arg(long, value_parser = units::count)]
    runs: Option<u64>,
    /// Dollars a day
    #[arg(long)]
    usd: Option<Usd>,
    /// Tokens a day
    #[arg(long, value_parser = units::count)]
    tokens: Option<u64>,
}

#[derive(Subcommand)]
pub(crate) enum Users {
    /// List the users
    Ls,
    /// Add a user, who then needs a key
    Add {
        /// The user's name, such as an email address
        name: String,
        /// Make the user an admin, and not a member
        #[arg(long)]
        admin: bool,
    },
    /// Make a user an admin or a member
    Role {
        /// The user's name
        name: String,
        /// `admin` or `member`
        role: UserRole,
    },
    /// Set a user's status. Unless a user is active, their keys open nothing and their loops are paused
    Set {
        /// The user's name
        name: String,
        /// active, deactivated or removed
        status: UserStatus,
    },
}

#[derive(Subcommand)]
pub(crate) enum Keys {
    /// List the keys
    Ls,
    /// Make a key, and show it this once. It opens the project of --project, or else that of your own key
    Add {
        /// A name that says where the key is used
        name: String,
        /// The user whose key it is [default: nobody, so that it is a service's key]
        #[arg(long)]
        user: Option<String>,
        /// Any of read, fire, write and admin
        #[arg(long, value_delimiter = ',', default_value = "read,fire,write")]
        scopes: Vec<KeyScope>,
    },
    /// Revoke a key, so that it opens nothing
    Revoke {
        /// The key's id, as `rondo keys ls` shows it
        id: ActorId,
    },
}

impl Command {
    pub(super) fn spans_projects(&self) -> bool {
        !matches!(self, Self::Roles(_) | Self::Keys(Keys::Add { .. }))
    }
}

pub(super) async fn run(client: &Client, print: &Printer, command: Command) -> Result<()> {
    match command {
        Command::Roles(command) => roles(client, print, command).await,
        Command::Projects(command) => projects(client, print, command).await,
        Command::Users(command) => users(client, print, command).await,
        Command::Keys(command) => keys(client, print, command).await,
        Command::Audit => {
            let entries = client.get_with::<AuditList>("/audit", &FULL_PAGE).await?.items("entries")?;
            print.table(&entries, columns!(entry: AuditEntry => created_at, actor, action, subject))
        }
    }
}

async fn roles(client: &Client, print: &Printer, command: Roles) -> Result<()> {
    match command {
        Roles::Ls => print.table(&client.all("roles").await?, ROLE_COLUMNS)?,
        Roles::Rm { name } => {
            print.confirmation(&client.call_bare::<Deleted>(Method::DELETE, &format!("/roles/{name}")).await?)
        }
        Roles::Save { name, keys } => {
            let mut keys = json!(keys);
            if let Some(keys) = keys.as_object_mut() {
                keys.retain(|_, value| !value.is_null());
            }
            print.fields(&client.call::<Role>(Method::PUT, &format!("/roles/{name}"), &EntryKeys(keys)).await?);
        }
    }
    Ok(())
}

async fn projects(client: &Client, print: &Printer, command: Projects) -> Result<()> {
    let body = |DayLimits { runs, usd, tokens }| ProjectKeys {
        limits: ProjectLimits { day: ProjectDay { runs, usd, tokens } },
    };
    let saved = match command {
        Projects::Ls => return print.table(&client.all("projects").await?, columns!(project: Project => id, limits)),
        Projects::Add(day) => client.call::<Project>(Method::POST, "/projects", &body(day)).await?,
        Projects::Limit { id, day } => client.call(Method::PUT, &format!("/projects/{id}"), &body(day)).await?,
    };
    print.fields(&saved);
    Ok(())
}

async fn users(client: &Client, print: &Printer, command: Users) -> Result<()> {
    let saved = match command {
        Users::Ls => return print.table(&client.all("users").await?, columns!(user: User => name, role, status, id)),
        Users::Add { name, admin } => {
            let role = if admin { UserRole::Admin } else { UserRole::Member };
            client.call::<User>(Method::POST, "/users", &NewUser { name, role: Some(role) }).await?
        }
        Users::Set { name, status } => {
            let path = format!("/users/{}", user_id(client, &name).await?);
            client.call(Method::PATCH, &path, &UserEdit { status }).await?
        }
        Users::Role { name, role } => {
            let path = format!("/users/{}", user_id(client, &name).await?);
            client.call(Method::PUT, &format!("{path}/role"), &RoleChoice { role }).await?
        }
    };
    print.fields(&saved);
    Ok(())
}

async fn keys(client: &Client, print: &Printer, command: Keys) -> Result<()> {
    match command {
        Keys::Ls => print.table(
            &client.all("keys").await?,
            columns!(key: ApiKey => name, id, prefix, scopes, user_id, last_used_at, revoked_at),
        )?,
        Keys::Add { name, user, scopes } => {
            let user_id = match user {
                Some(user) => Some(user_id(client, &user).await?),
                None => None,
            };
            let key = NewKey { name, project_id: client.project, user_id, scopes };
            print.fields(&client.call::<CreatedKey>(Method::POST, "/keys", &key).await?);
        }
        Keys::Revoke { id } => print.fields(&client.call_bare::<ApiKey>(Method::DELETE, &format!("/keys/{id}")).await?),
    }
    Ok(())
}

async fn user_id(client: &Client, name: &str) -> Result<ActorId> {
    let users: Vec<User> = client.all::<User>("users").await?.iter().map(|user| user.read()).collect::<Result<_>>()?;
    // An earlier release allowed names that differ only in case.
    let exact = users.iter().find(|user| user.name == name);
    let user = exact.or(users.iter().find(|user| user.name.to_lowercase() == name.to_lowercase()));
    Ok(user
        .ok_or_else(|| {
            Problem::new(
                format!("there is no user `{name}`"),
                format!("`rondo users ls` lists them, and `rondo users add {name}` makes one"),
            )
        })?
        .id)
}

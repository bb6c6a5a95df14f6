//! Roles, projects, users, keys and the audit log.

use anyhow::Result;
use clap::Subcommand;
use reqwest::Method;
use rondo_core::{
    definition::role_name,
    identity::access::{KeyScope, UserStatus},
    ids::ActorId,
    money::Usd,
    problem::Problem,
    units,
};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{
    client::{Client, id_of},
    print::Printer,
};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Saved ways to run an agent
    #[command(subcommand)]
    Roles(Roles),
    /// The org's projects, and the limits that their loops share
    #[command(subcommand)]
    Projects(Projects),
    /// List the latest 100 changes and fires, each with who made it
    Audit,
    /// The org's people
    #[command(subcommand)]
    Users(Users),
    /// The org's API keys
    #[command(subcommand)]
    Keys(Keys),
}

#[derive(Subcommand)]
pub(crate) enum Roles {
    /// List the roles
    Ls,
    /// Make or replace a role
    Save {
        #[arg(value_parser = role_name)]
        name: String,
        #[command(flatten)]
        keys: Box<RoleKeys>,
    },
}

#[derive(clap::Args, Serialize)]
pub(crate) struct RoleKeys {
    #[arg(long)]
    agent: Option<String>,
    #[arg(long)]
    command: Option<String>,
    #[arg(long)]
    protocol: Option<String>,
    #[arg(long)]
    model: Option<String>,
    #[arg(long)]
    effort: Option<String>,
    /// Put before the instructions of every loop that has the role
    #[arg(long)]
    instructions: Option<String>,
    /// For loops that name none
    #[arg(long)]
    environment: Option<String>,
    /// For loops that name none
    #[arg(long = "repo", value_name = "REPO")]
    repos: Option<Vec<String>>,
}

#[derive(Subcommand)]
pub(crate) enum Projects {
    /// List the projects
    Ls,
    /// Make a project, which then needs a key
    Add(DayLimits),
    /// Replace all of a project's limits: one that is left out is lifted
    Limit {
        id: u32,
        #[command(flatten)]
        day: DayLimits,
    },
}

#[derive(clap::Args, Serialize)]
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
        name: String,
        #[arg(long)]
        admin: bool,
    },
    /// Unless a user is active, their keys open nothing and their loops are paused
    Set {
        name: String,
        /// active, deactivated or removed
        status: UserStatus,
    },
}

#[derive(Subcommand)]
pub(crate) enum Keys {
    /// List the keys
    Ls,
    /// Make a key, and show it this once
    Add {
        name: String,
        /// Whose it is [default: a service's]
        #[arg(long)]
        user: Option<String>,
        /// The project that it opens [default: that of your own key]
        #[arg(long)]
        project: Option<u32>,
        /// Any of read, fire, write and admin
        #[arg(long, value_delimiter = ',', default_value = "read,fire,write")]
        scopes: Vec<KeyScope>,
    },
    /// Make a key useless
    Revoke { id: ActorId },
}

pub(super) async fn run(client: &Client, print: &Printer, command: Command) -> Result<()> {
    match command {
        Command::Roles(Roles::Ls) => print.table(&client.all("roles").await?, "name agent model command"),
        Command::Roles(Roles::Save { name, keys }) => {
            let mut keys: Map<String, Value> = serde_json::from_value(json!(keys))?;
            keys.retain(|_, value| !value.is_null());
            print.fields(&client.call(Method::PUT, &format!("/roles/{name}"), keys.into()).await?);
        }
        Command::Projects(Projects::Ls) => print.table(&client.all("projects").await?, "id limits"),
        Command::Projects(Projects::Add(day)) => {
            print.fields(&client.call(Method::POST, "/projects", json!({"limits": {"day": day}})).await?);
        }
        Command::Projects(Projects::Limit { id, day }) => {
            print.fields(&client.call(Method::PUT, &format!("/projects/{id}"), json!({"limits": {"day": day}})).await?);
        }
        Command::Audit => {
            print.table(&client.page("/audit?limit=100", "entries").await?, "created_at actor action subject");
        }
        Command::Users(Users::Ls) => print.table(&client.all("users").await?, "name role status id"),
        Command::Users(Users::Set { name, status }) => {
            let user = user_id(client, &name).await?;
            print.fields(&client.call(Method::PATCH, &format!("/users/{user}"), json!({"status": status})).await?);
        }
        Command::Users(Users::Add { name, admin }) => {
            let user = json!({"name": name, "role": if admin { "admin" } else { "member" }});
            print.fields(&client.call(Method::POST, "/users", user).await?);
        }
        Command::Keys(Keys::Ls) => print.table(&client.all("keys").await?, "name id scopes user_id revoked_at"),
        Command::Keys(Keys::Add { name, user, project, scopes }) => {
            let mut key = json!({"name": name, "project_id": project, "scopes": scopes});
            if let Some(user) = user {
                key["user_id"] = user_id(client, &user).await?.into();
            }
            print.fields(&client.call(Method::POST, "/keys", key).await?);
        }
        Command::Keys(Keys::Revoke { id }) => {
            print.fields(&client.call(Method::DELETE, &format!("/keys/{id}"), json!({})).await?)
        }
    }
    Ok(())
}

async fn user_id(client: &Client, name: &str) -> Result<String> {
    let found = client.all("users").await?.iter().find(|user| user["name"] == name).map(|user| id_of(user).to_owned());
    Ok(found.ok_or_else(|| Problem::new(format!("there is no user `{name}`"), "`rondo users add` makes one"))?)
}

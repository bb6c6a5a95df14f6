//! Finds the connection that suits a repository or a destination, and the ones that a loop would lack.

use anyhow::Result;
use jiff::Timestamp;
use rondo_core::{
    access::{Caller, Denied, KeyScope},
    catalog::Entry,
    definition::{Accounts, Connection, Definition, Destination, Forge, missing_account},
    events::{forge_of, is_polled, source_of},
    ids::ProjectId,
    loops::{Loop, StatusCause},
    problem::Problem,
};
use sqlx::AnyConnection;

use crate::{Shelf, Store, columns::number, lifecycle, loops};

const SAVE_ONE: &str = "`rondo connections save` makes one";

pub struct Saved<T = Connection> {
    pub name: String,
    pub connection: T,
    pub is_operators: bool,
}

impl Store {
    /// For the server's own use: it checks no rights.
    pub async fn stored_connection(&self, project: ProjectId, name: &str) -> Result<Option<Saved>> {
        let found = self.shelved(&mut *self.reader.acquire().await?, project.home(), Shelf::Connection, name).await?;
        let Some(found) = found else { return Ok(None) };
        let connection = Connection::from_json(&found.keys).map_err(Denied::Invalid)?;
        Ok(Some(Saved { name: name.to_owned(), connection, is_operators: found.is_operators }))
    }

    /// For admins, who may use a connection for whatever they like.
    pub async fn connection(&self, caller: &Caller, name: &str) -> Result<Saved> {
        caller.needs(KeyScope::Admin)?;
        Ok(self.stored_connection(caller.project, name).await?.ok_or(Denied::NotFound("connection"))?)
    }

    pub async fn carrier(&self, project: ProjectId, to: &Destination) -> Result<Result<Saved, Problem>> {
        let all = self.connections(&mut *self.reader.acquire().await?, project).await?;
        Ok(all.into_iter().find(|saved| saved.connection.carries(&saved.name, to)).ok_or_else(|| no_carrier(to)))
    }

    pub async fn forge_for(&self, project: ProjectId, repo: &str) -> Result<Option<Saved<Forge>>> {
        if !repo.contains("://") {
            return Ok(None);
        }
        Ok(forge_among(&self.connections(&mut *self.reader.acquire().await?, project).await?, repo))
    }

    /// In the order of their names, which decides where several suit.
    pub(crate) async fn connections(&self, db: &mut AnyConnection, project: ProjectId) -> Result<Vec<Saved>> {
        let all = self.all_shelved(db, project.home(), Shelf::Connection).await?;
        let read = |(name, found): (String, crate::catalog::Shelved)| {
            let connection = Connection::from_json(&found.keys).map_err(Denied::Invalid)?;
            Ok(Saved { name, connection, is_operators: found.is_operators })
        };
        all.into_iter().map(read).collect()
    }

    /// A loop would wait for ever on what nothing sends, and tell nobody without a connection.
    pub(crate) async fn missing_senders_and_carriers(&self, db: &mut AnyConnection, of: &Loop) -> Result<Vec<Problem>> {
        let all = self.connections(db, of.project).await?;
        let mut problems = Vec::new();
        let awaited =
            of.definition.triggers.iter().flat_map(|trigger| trigger.patterns().iter().map(move |it| (trigger, it)));
        for (trigger, pattern) in awaited.collect::<Vec<_>>() {
            let lack = match source_of(pattern) {
                Some(source) if self.shelved(db, of.project, Shelf::Source, source).await?.is_none() => {
                    Some(Problem::new(format!("there is no source `{source}`"), "`rondo sources save` makes one"))
                }
                _ => missing_sender(&all, &trigger.repos(&of.definition, pattern), pattern),
            };
            problems.extend(lack.map(|problem| problem.at_key("triggers")));
        }
        for to in of.definition.notify.iter().map(|listener| &listener.to).filter(|to| **to != Destination::Inbox) {
            let is_carried = all.iter().any(|saved| saved.connection.carries(&saved.name, to));
            problems.extend((!is_carried).then(|| no_carrier(to).at_key("notify")));
        }
        problems.dedup();
        let accounts = self.accounts(db, of).await?;
        problems.extend(
            of.definition
                .named_accounts()
                .filter(|name| !accounts.0.contains_key(*name))
                .map(|name| missing_account(name)),
        );
        Ok(problems)
    }

    /// Empty, at no cost, for a loop that names none.
    pub(crate) async fn accounts(&self, db: &mut AnyConnection, of: &Loop) -> Result<Accounts> {
        let mut accounts = Accounts::default();
        if of.definition.named_accounts().next().is_none() {
            return Ok(accounts);
        }
        for Entry { keys, .. } in self.entries(db, of.project.home(), Shelf::Connection, None).await? {
            let provider = Connection::from_json(&keys).map_err(Denied::Invalid)?.provider().unwrap_or_default();
            for (name, id) in keys["accounts"].as_object().into_iter().flatten() {
                accounts.0.entry(format!("{provider}.{name}")).or_insert_with(|| id.clone());
            }
        }
        Ok(accounts)
    }

    /// Pauses the strict loops that nothing serves now that this forge's connection is gone.
    pub(crate) async fn after_removal(
        &self,
        db: &mut AnyConnection,
        project: ProjectId,
        gone: &Entry,
        now: Timestamp,
    ) -> Result<()> {
        let Ok(Connection::Forge(forge)) = Connection::from_json(&gone.keys) else { return Ok(()) };
        let left = self.connections(db, project).await?;
        let strict = sqlx::query(
            "SELECT * FROM loops WHERE project_id = $1 AND status = 'active' AND definition LIKE '%strict%'",
        );
        for row in strict.bind(number(project)).fetch_all(&mut *db).await? {
            let mut one = loops::read(&row)?;
            let Definition { repos, triggers, limits, .. } = &one.definition;
            let mut used = repos.iter().map(|it| &it.repo).chain(triggers.iter().flat_map(|trigger| &trigger.repo));
            if limits.strict && used.any(|repo| forge.name_of(repo).is_some() && forge_among(&left, repo).is_none()) {
                one.pause_itself(
                    StatusCause::ConnectionRemoved,
                    format!("the connection `{}` was deleted", gone.name),
                    now,
                );
                lifecycle::settle(db, &mut one, now).await?;
            }
        }
        Ok(())
    }
}

pub(crate) fn forge_among(all: &[Saved], repo: &str) -> Option<Saved<Forge>> {
    all.iter().find_map(|Saved { name, connection, is_operators }| match connection {
        Connection::Forge(forge) if forge.name_of(repo).is_some() => {
            Some(Saved { name: name.clone(), connection: forge.clone(), is_operators: *is_operators })
        }
        _ => None,
    })
}

/// Whatever waits for a forge tries again at once, as the connection may have been mended.
pub(crate) async fn after_change(db: &mut AnyConnection, project: ProjectId) -> Result<()> {
    let statements = [
        "UPDATE watches SET look_at = 0 WHERE project_id = $1",
        "UPDATE repositories SET look_at = 0 WHERE project_id = $1",
        "UPDATE pulls SET look_at = 0 WHERE project_id = $1 AND look_at IS NOT NULL",
        "UPDATE events SET vet_at = 0 WHERE vet_at IS NOT NULL AND project_id + 0 = $1",
        "UPDATE runs SET ready_at = 0 WHERE status = 'queued' AND project_id + 0 = $1 AND awaits LIKE '%\"forge_unavailable\"%'",
    ];
    for statement in statements {
        sqlx::query(statement).bind(number(project)).execute(&mut *db).await?;
    }
    Ok(())
}

fn missing_sender(all: &[Saved], repos: &[String], pattern: &str) -> Option<Problem> {
    let is_linear = |saved: &Saved| matches!(&saved.connection, Connection::Linear(linear) if linear.secret.is_some());
    if pattern.starts_with("linear:") && !all.iter().any(is_linear) {
        return Some(Problem::new("there is no Linear connection with a `secret` for its webhooks", SAVE_ONE));
    }
    let kind = forge_of(pattern)?;
    let forges = repos.iter().filter_map(|repo| forge_among(all, repo));
    let forges: Vec<Forge> = forges.map(|saved| saved.connection).filter(|forge| forge.kind == kind).collect();
    if forges.is_empty() {
        let remedy = format!("give the repository's web address in `repos`; if the connection is missing, {SAVE_ONE}");
        return Some(Problem::new(format!("none of the loop's repositories has a {kind} connection"), remedy));
    }
    (!is_polled(pattern) && forges.iter().all(|forge| forge.secret.is_none())).then(|| {
        Problem::new(
            format!("only a webhook tells of `{pattern}`"),
            "give the connection a `secret`, and add its webhook",
        )
    })
}

fn no_carrier(to: &Destination) -> Problem {
    Problem::new(format!("there is no connection for {to}"), SAVE_ONE)
}

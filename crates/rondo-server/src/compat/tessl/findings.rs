//! Findings, each with its latest observations.

use axum::{extract::State, http::StatusCode};
use rondo_app::{App, memory::findings};
use rondo_compat::tessl::{describe_finding, finding_edit, new_finding};
use rondo_core::{
    identity::access::{Author::Person, Denied, KeyScope},
    memory::findings::{Finding, FindingEdit},
    page::Page,
};
use serde_json::Value;

use super::conventions::{Answer, Asked, Body, Error, WithStatus, resource};
use crate::extract::{id, read};

const MOST_OBSERVATIONS: u16 = 100;

pub(super) async fn list(State(app): State<App>, asked: Asked) -> Answer {
    let unknown = |_| Denied::invalid("state", "it is not known", "use open, in-progress, resolved or ignored");
    let state = asked.filter("state").map(|state| state.replace('-', "_").parse().map_err(unknown)).transpose()?;
    let found =
        findings::list(&app, Person(&asked.caller), state, asked.filter("tag"), &asked.page(&["state", "tag"])?)
            .await?;
    let mut data = Vec::new();
    for finding in &found.items {
        data.push(view(&app, &asked, finding).await?);
    }
    Ok(asked.many(data, found.has_more))
}

pub(super) async fn create(State(app): State<App>, asked: Asked, Body(body): Body) -> WithStatus {
    asked.caller.needs(KeyScope::Write)?;
    let made = findings::record(&app, Person(&asked.caller), new_finding(&body)?).await?;
    Ok((StatusCode::CREATED, asked.one(view(&app, &asked, &made).await?)))
}

pub(super) async fn show(State(app): State<App>, asked: Asked) -> Answer {
    let found = findings::find(&app, Person(&asked.caller), id(&asked.id, "finding")?).await?;
    Ok(asked.one(view(&app, &asked, &found).await?))
}

pub(super) async fn update(State(app): State<App>, asked: Asked, Body(body): Body) -> Answer {
    edit(&app, &asked, finding_edit(&body)?).await
}

pub(super) async fn link(State(app): State<App>, asked: Asked, Body(body): Body) -> Answer {
    edit(&app, &asked, FindingEdit { link: Some(read(body)?), ..FindingEdit::default() }).await
}

pub(super) async fn unlink(State(app): State<App>, asked: Asked, Body(body): Body) -> Answer {
    let url = asked
        .filter("url")
        .or(body["url"].as_str())
        .ok_or_else(|| Denied::invalid("url", "it is missing", "add it"))?;
    edit(&app, &asked, FindingEdit { unlink: Some(url.into()), ..FindingEdit::default() }).await
}

async fn edit(app: &App, asked: &Asked, edit: FindingEdit) -> Answer {
    let edited = findings::edit(&app, Person(&asked.caller), id(&asked.id, "finding")?, edit).await?;
    Ok(asked.one(view(app, asked, &edited).await?))
}

async fn view(app: &App, asked: &Asked, finding: &Finding) -> Result<Value, Error> {
    let seen = match asked.caller.needs(KeyScope::Read) {
        Ok(()) => {
            findings::observations(&app, Person(&asked.caller), finding.id, &Page::first(MOST_OBSERVATIONS))
                .await?
                .items
        }
        Err(_) => Vec::new(),
    };
    Ok(resource("finding", finding.id, describe_finding(finding, &seen, asked.caller.project)))
}

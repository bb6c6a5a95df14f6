//! The first visit, which leads from nothing to a verified run.

use anyhow::Result;
use maud::{Markup, html};
use rondo_app::{
    catalog::readiness::Readiness,
    catalog::{entries, secrets},
    loops::{self, LoopFilter},
    runs::search::{self, Direction, Query, Show},
};
use rondo_core::{
    catalog::{CatalogKind, registry::SecretKey},
    definition::web_address,
    identity::access::{Denied, KeyScope},
    loops::Loop,
    models::provider::Provider,
    outcome::Outcome,
    page::Page,
};

use super::editor::{allowed_repositories, gallery};
use crate::web::shared::{
    components::{heading, loop_link},
    form_data::FormData,
    forms::{action, button, input},
    icons,
    layout::Refresh,
    response::PageResult,
    visitor::Visitor,
    words,
};

const FORGES: [(&str, &str); 4] =
    [("github", "GitHub"), ("gitlab", "GitLab"), ("gitea", "Gitea"), ("forgejo", "Forgejo")];

pub(crate) async fn show(visitor: Visitor) -> PageResult {
    let Visitor { app, caller, .. } = &visitor;
    let providers = Readiness::of(app, caller).await?.providers_with_a_key;
    let mut forges = entries::list(app, caller, CatalogKind::Connection).await?;
    forges.retain(|entry| {
        FORGES.iter().any(|(kind, _)| entry["type"].as_str().is_some_and(|it| it.eq_ignore_ascii_case(kind)))
    });
    let forges: Vec<&str> = forges.iter().filter_map(|entry| entry["name"].as_str()).collect();
    let allowed = allowed_repositories(app);
    let loop_ = loops::list(app, caller, LoopFilter::All, &Page::first(1)).await?.items.pop();
    let has_repository =
        !forges.is_empty() || !allowed.is_empty() || loop_.as_ref().is_some_and(|it| !it.definition.repos.is_empty());
    let is_verified = has_ended_as(&visitor, Outcome::Verified).await?;
    let is_tried = is_verified || find(&visitor, Outcome::NothingToDo, "try-").await?;
    let steps = [
        ("model", "Give Rondo a model", !providers.is_empty(), model_step(&visitor, &providers)),
        ("repository", "Choose a repository", has_repository, repository_step(&visitor, &forges, &allowed)),
        ("template", "Make a loop from a template", loop_.is_some(), template_step(&visitor, loop_.as_ref())),
        ("try", "Try it with no model", is_tried, try_step(&visitor, loop_.as_ref())),
        ("run", "Get a verified run", is_verified, run_step(&visitor, loop_.as_ref())),
    ];
    let current = steps.iter().position(|(_, _, is_done, _)| !is_done);
    let body = html! {
        (heading("Welcome to Rondo", "Five steps lead to your first verified run. Nothing is spent before the last.", html! {}))
        ol.steps { @for (index, (name, title, is_done, content)) in steps.iter().enumerate() {
            li id={ "step-" (name) "-" (is_done) "-" (current == Some(index)) } .done[*is_done] {
                details.card id=(name) open[current == Some(index)] {
                    summary {
                        span.number { @if *is_done { (icons::CHECK) span.unseen { "Done:" } } @else { (index + 1) } }
                        span.title { (title) }
                    }
                    .stack.tight { (content) }
                }
            }
        } }
    };
    visitor.page("First steps", Refresh::Seldom, body).await
}

/// Saves a provider's key, and its address if one is given, as the secrets that the org's runs are paid with.
pub(crate) async fn save_model_key(visitor: Visitor, form: FormData) -> PageResult {
    let provider: Provider = form.parsed("provider")?;
    let url = form.non_empty("url");
    url.as_deref().map(web_address).transpose().map_err(|problem| Denied::from(problem.at_key("url")))?;
    // The address comes first, so that the key is never sent to another.
    let values = url
        .as_deref()
        .map(|url| (provider.url_variable(), url))
        .into_iter()
        .chain([(provider.key_variable(), form.get("value"))]);
    for (name, value) in values {
        let key = SecretKey::Name(name.into());
        match secrets::find(&visitor.app, &visitor.caller, &key).await {
            Ok(_) => secrets::update(&visitor.app, &visitor.write_context(), &key, value).await?,
            Err(_) => secrets::create(&visitor.app, &visitor.write_context(), name, value).await?,
        };
    }
    visitor.done("/start", format!("The key for {} is saved.", words::of_provider(provider)))
}

/// Whether any run that the visitor may see has ended so.
pub(super) async fn has_ended_as(visitor: &Visitor, outcome: Outcome) -> Result<bool> {
    find(visitor, outcome, "").await
}

async fn find(visitor: &Visitor, outcome: Outcome, text: &str) -> Result<bool> {
    let query = Query { show: Show::Ended(outcome), text, ..Query::default() };
    Ok(!search::find(&visitor.app, &visitor.caller, query, None, Direction::Older, 1).await?.ids.is_empty())
}

fn model_step(visitor: &Visitor, providers: &[Provider]) -> Markup {
    let names: Vec<&str> = providers.iter().map(|provider| words::of_provider(*provider)).collect();
    html! {
        @if !names.is_empty() { p { "There is a key for " (names.join(" and ")) ". Saving another replaces it." } }
        p.quiet {
            "Claude Code needs a key for Anthropic, and Codex one for OpenAI. It is stored encrypted, and never \
             enters a sandbox."
        }
        @if visitor.can(KeyScope::Admin) {
            form method="post" action=(action("/start/model")) autocomplete="off" data-failure="Not saved" {
                .pair {
                    (input("provider", "Provider").options(Provider::ALL.map(|it| (it.to_string(), words::of_provider(it)))))
                    (input("value", "API key").secret().required(true))
                }
                (input("url", "Address").placeholder("The provider's own")
                    .hint("Only for a gateway, or another server that has the provider's API."))
                .actions { button.primary { "Save key" } }
            }
        } @else { p { "Only an admin can save one." } }
    }
}

fn repository_step(visitor: &Visitor, forges: &[&str], allowed: &[String]) -> Markup {
    html! {
        @if !forges.is_empty() { p { "Loops can use the repositories of " (forges.join(", ")) "." } }
        @if !allowed.is_empty() {
            p {
                "This server allows "
                @for (index, place) in allowed.iter().enumerate() { @if index > 0 { ", " } code { (place) } } "."
            }
        }
        p.quiet {
            "With a connection to your forge, loops can hear its events and open pull requests. A public repository \
             needs none for a patch that you read here."
        }
        @if visitor.can(KeyScope::Admin) {
            .actions {
                @for (kind, label) in FORGES {
                    a.button href={ "/connections/new?type=" (kind) "&back=/start" } { "Connect " (label) }
                }
            }
        } @else { p { "Only an admin can add a connection." } }
    }
}

fn template_step(visitor: &Visitor, loop_: Option<&Loop>) -> Markup {
    html! {
        @if let Some(loop_) = loop_ { p { "Your newest loop is " (loop_link(loop_.id, loop_.definition.label())) "." } }
        p.quiet {
            "A loop is a task, the checks that its result must pass, and limits. You see the most that it can cost \
             before you save it."
        }
        @if visitor.can(KeyScope::Write) {
            (gallery("", "/start"))
        } @else {
            p { "Your key can only read, so someone else has to make one." }
        }
    }
}

fn try_step(visitor: &Visitor, loop_: Option<&Loop>) -> Markup {
    html! {
        p.quiet {
            "A try runs the loop's setup and checks on your repository, in a sandbox. No agent starts, so it costs \
             nothing."
        }
        @if let Some(loop_) = loop_.filter(|_| visitor.can(KeyScope::Write) && visitor.can(KeyScope::Fire)) {
            .actions {
                (button(&format!("/loops/{}/try", loop_.id), "Try with no model").class("primary"))
                (loop_link(loop_.id, loop_.definition.label()))
            }
        }
    }
}

fn run_step(visitor: &Visitor, loop_: Option<&Loop>) -> Markup {
    html! {
        p.quiet {
            "A run is verified when your checks pass on its result, in a fresh sandbox. The agent's own word never \
             makes it so."
        }
        @if let Some(loop_) = loop_ {
            @if loop_.definition.checks.is_empty() {
                p.alert {
                    "This loop has no checks, so none of its runs can be verified. Edit it, and add the command that \
                     runs your tests."
                }
            }
            .actions { (super::loops::run_now(visitor, loop_, "primary")) (loop_link(loop_.id, loop_.definition.label())) }
        }
    }
}

//! The page that lists, saves and deletes secrets. It never shows a value.

use maud::html;
use rondo_app::catalog::{dependents, secrets};
use rondo_core::{
    catalog::registry::{SecretKey, SecretRecord},
    identity::access::{Denied, KeyScope},
    ids::SecretId,
    loops::uses::UseKind,
    models::variables,
};

use super::catalog::{delete_question, used_by};
use crate::web::shared::{
    components::{empty_state, heading, sentence, toned_badge},
    form_data::FormData,
    forms::{action, add_form, button, input},
    layout::Refresh,
    navigation::with_query,
    response::PageResult,
    visitor::Visitor,
};

pub(crate) async fn list(visitor: Visitor) -> PageResult {
    let secrets = secrets::list(&visitor.app, &visitor.caller, &visitor.paging_by::<SecretId>()).await?.page;
    let may_write = visitor.can(KeyScope::Write);
    let names = secrets.items.iter().map(|secret| secret.name.clone()).collect();
    let dependents = dependents::of(&visitor.app, &visitor.caller, UseKind::Secret, names).await?;
    let here = &visitor.address;
    let row = |SecretRecord { id, name, updated_at, .. }: &SecretRecord| {
        let delete = button("/secrets/delete", "Delete").class("small danger").field("name", name).back(here);
        html! { li.row id={ "secret-" (id) } {
            (toned_badge("passed", "Set"))
            .what {
                code.title { (name) }
                .meta {
                    span { "Changed " (visitor.relative_time(*updated_at)) }
                    span {
                        @if variables::is_only_for_models(name) {
                            "For the org's models"
                        } @else {
                            (used_by(dependents.get(name), 3))
                        }
                    }
                }
            }
            @if may_write {
                .actions { (delete.confirm(delete_question(name, dependents.get(name)))) }
                details.below data-close-when-done {
                    summary { "Replace the value" }
                    form.answer method="post" action=(action(&with_query("/secrets", &[("back", here)])))
                        autocomplete="off" data-failure="Not saved" {
                        input type="hidden" name="replace" value=(name);
                        textarea.code name="value" rows="1" data-secret required spellcheck="false" aria-label={ "New value of " (name) } {}
                        button { "Replace" }
                    }
                }
            }
        } }
    };
    let inputs = html! {
        (input("name", "Name").code().required(true).placeholder("NPM_TOKEN").hint("A run gets it as the variable of this name."))
        (input("value", "Value").lines(2).code().secret().required(true).hint("It is stored encrypted, and never shown again."))
    };
    let body = html! {
        (heading("Secrets", "Values that this project's loops name. They are masked in all that is stored or shown.", html! {}))
        @if may_write { (add_form("New secret", "/secrets", "Save secret", false, inputs)) }
        @if secrets.items.is_empty() {
            (empty_state("No secrets yet", sentence("`ANTHROPIC_API_KEY` and `OPENAI_API_KEY` pay for your org's runs, and never enter a sandbox.")))
        } @else {
            ul.card.flush.rows { @for secret in &secrets.items { (row(secret)) } }
        }
        (visitor.pager(&secrets, |last| last.id.to_string()))
    };
    visitor.page("Secrets", Refresh::Never, body).await
}

/// Creates a secret, or replaces the value of the one that the form's `replace` names.
pub(crate) async fn save(visitor: Visitor, form: FormData) -> PageResult {
    // A key of many lines may need its last line end, and a token on one line never does.
    let value = form.raw("value").filter(|_| form.get("value").contains('\n')).unwrap_or(form.get("value"));
    let app = &visitor.app;
    if let Some(name) = form.non_empty("replace") {
        secrets::update(app, &visitor.write_context(), &SecretKey::Name(name.clone()), value).await?;
        return visitor.done("/secrets", format!("`{name}` has its new value."));
    }
    let name = form.get("name");
    if secrets::find(app, &visitor.caller, &SecretKey::Name(name.into())).await.is_ok() {
        return Err(
            Denied::invalid("name", "that name exists", "choose another, or replace its value in the list").into()
        );
    }
    secrets::create(app, &visitor.write_context(), name, value).await?;
    visitor.done("/secrets", format!("`{name}` is saved."))
}

pub(crate) async fn delete(visitor: Visitor, form: FormData) -> PageResult {
    let deleted =
        secrets::delete(&visitor.app, &visitor.write_context(), &SecretKey::Name(form.get("name").into())).await?;
    visitor.done("/secrets", format!("`{}` is deleted.", deleted.name))
}

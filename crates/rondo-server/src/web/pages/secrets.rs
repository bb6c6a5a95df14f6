//! The page that lists, saves and deletes secrets. It never shows a value.

use maud::html;
use rondo_app::catalog::{
    dependents::{self, Dependents},
    secrets,
};
use rondo_core::{
    catalog::registry::{SecretKey, SecretRecord},
    identity::access::KeyScope,
    ids::SecretId,
};

use super::catalog::delete_question;
use crate::web::shared::{
    components::{empty_state, heading, sentence, table},
    form_data::FormData,
    forms::{action_button, form_card, input},
    response::{PageResult, redirect},
    visitor::Visitor,
};

pub(crate) async fn list(visitor: Visitor) -> PageResult {
    let secrets = secrets::list(&visitor.app, &visitor.caller, &visitor.paging_by::<SecretId>()).await?.page;
    let may_write = visitor.can(KeyScope::Write);
    let dependents =
        if may_write { dependents::by_secret(&visitor.app, &visitor.caller).await? } else { Dependents::new() };
    let row = |SecretRecord { name, updated_at, .. }: &SecretRecord| {
        let delete = action_button(
            "/secrets/delete",
            "Delete",
            "small danger",
            &[("name", name)],
            Some(&delete_question(dependents.get(name))),
        );
        [html! { code.title { (name) } }, visitor.relative_time(*updated_at), html! { @if may_write { (delete) } }]
    };
    let inputs = html! {
        (input("name", "Name").code().required().placeholder("NPM_TOKEN").hint("A run gets it as the variable of this name. Saving a name again replaces its value."))
        (input("value", "Value").lines(2).code().required().hint("It is stored encrypted, and never shown again."))
    };
    let body = html! {
        (heading("Secrets", "Values that this project's loops name in `secrets`. They are masked in all that is stored or shown.", html! {}))
        @if secrets.items.is_empty() {
            (empty_state("No secrets yet", sentence("Save one below. `ANTHROPIC_API_KEY` and `OPENAI_API_KEY` pay for your org's runs, and never enter a sandbox.")))
        } @else {
            (table(["Secret", "Updated", "Actions"], secrets.items.iter().map(row)))
            (visitor.pager(&secrets, &[], |last| last.id.to_string()))
        }
        @if may_write { (form_card("Save a secret", "/secrets", "Save secret", inputs)) }
    };
    visitor.page("Secrets", body).await
}

/// Creates a secret, or replaces the value of the one that has this name.
pub(crate) async fn save(visitor: Visitor, form: FormData) -> PageResult {
    // A key of many lines may need its last line end, and a token on one line never does.
    let value = form.raw("value").filter(|_| form.get("value").contains('\n')).unwrap_or(form.get("value"));
    let app = &visitor.app;
    let name = form.get("name");
    let key = SecretKey::Name(name.into());
    match secrets::find(app, &visitor.caller, &key).await {
        Ok(_) => secrets::update(app, &visitor.write_context(), &key, value).await?,
        Err(_) => secrets::create(app, &visitor.write_context(), name, value).await?,
    };
    redirect("/secrets")
}

pub(crate) async fn delete(visitor: Visitor, form: FormData) -> PageResult {
    secrets::delete(&visitor.app, &visitor.write_context(), &SecretKey::Name(form.get("name").into())).await?;
    redirect("/secrets")
}

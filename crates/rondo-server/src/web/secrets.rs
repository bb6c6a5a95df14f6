//! Secrets. No page shows a value.

use maud::html;
use rondo_app::catalog::secrets;
use rondo_core::{
    catalog::registry::{SecretKey, SecretRecord},
    identity::access::KeyScope,
    ids::SecretId,
};

use super::{
    forms::{Fields, action, input, panel},
    layout::{Shown, go_to},
    parts::{empty, heading, sentence, table},
    session::Visitor,
};

pub(super) async fn list(visitor: Visitor) -> Shown {
    let secrets = secrets::list(&visitor.app, &visitor.caller, &visitor.rows_of::<SecretId>()).await?.page;
    let row = |SecretRecord { name, updated_at, .. }: &SecretRecord| {
        let delete = action(
            "/secrets/delete",
            "Delete",
            "small danger",
            &[("name", name)],
            Some("Loops that need it will be refused. Delete it?"),
        );
        [
            html! { code.title { (name) } },
            visitor.when(*updated_at),
            html! { @if visitor.can(KeyScope::Write) { (delete) } },
        ]
    };
    let inputs = html! {
        (input("name", "Name").code().required().like("NPM_TOKEN").hint("A run gets it as the variable of this name. Saving a name again replaces its value."))
        (input("value", "Value").lines(2).code().required().hint("It is stored encrypted, and never shown again."))
    };
    let body = html! {
        (heading("Secrets", "Values that a loop names in `secrets`. They are masked in all that is stored or shown.", html! {}))
        @if secrets.items.is_empty() {
            (empty("No secrets yet", sentence("Save one below. `ANTHROPIC_API_KEY` and `OPENAI_API_KEY` pay for your org's runs, and never enter a sandbox.")))
        } @else {
            (table(["Secret", "Updated", "Actions"], secrets.items.iter().map(row)))
            (visitor.pager(&secrets, &[], |last| last.id.to_string()))
        }
        @if visitor.can(KeyScope::Write) { (panel("Save a secret", "/secrets", "Save secret", inputs)) }
    };
    visitor.page("Secrets", body).await
}

pub(super) async fn save(visitor: Visitor, form: Fields) -> Shown {
    // A key of many lines may need its last line end, and a token on one line never does.
    let value = form.exact("value").filter(|_| form.get("value").contains('\n')).unwrap_or(form.get("value"));
    let app = &visitor.app;
    let name = form.get("name");
    let key = SecretKey::Name(name.into());
    match secrets::find(app, &visitor.caller, &key).await {
        Ok(_) => secrets::update(app, &visitor.writing(), &key, value).await?,
        Err(_) => secrets::create(app, &visitor.writing(), name, value).await?,
    };
    go_to("/secrets")
}

pub(super) async fn delete(visitor: Visitor, form: Fields) -> Shown {
    secrets::delete(&visitor.app, &visitor.writing(), &SecretKey::Name(form.get("name").into())).await?;
    go_to("/secrets")
}

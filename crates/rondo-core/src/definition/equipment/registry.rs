//! A package registry that an environment adds to the machine's own.

use url::Url;

use crate::{
    definition::{
        names::{variable_name, web_address},
        reader::Field,
        written::RegistryKeys,
    },
    models::variables,
    problem::Problem,
};

#[derive(Clone, Debug)]
pub struct Registry {
    pub url: Url,
    /// The name of the secret that holds the token or the password.
    pub secret: Option<String>,
    pub(crate) user: Option<String>,
    pub(crate) is_for_cargo: bool,
}

impl Registry {
    pub(super) fn read(field: &Field<'_>) -> Option<Self> {
        let table = field.value.is_object().then(|| field.table(RegistryKeys::NAMES));
        let Some(table) = table else { return Self::at(field) };
        let secret = table.checked_text("secret", secret_name);
        let user = table.text("user");
        if user.is_some() && table.get("secret").is_none() {
            table.reject_input("user", "it has no password", "name the `secret` that holds it");
        }
        Some(Self { secret, user, ..Self::at(&table.require("url")?)? })
    }

    fn at(address: &Field<'_>) -> Option<Self> {
        address.parse(|text| {
            let sparse = text.strip_prefix("sparse+");
            Ok(Self {
                url: web_address(sparse.unwrap_or(text))?,
                secret: None,
                user: None,
                is_for_cargo: sparse.is_some(),
            })
        })
    }
}

/// The secret is sent to whichever address the loop names, so it must not be one that pays for models.
fn secret_name(name: &str) -> Result<String, Problem> {
    if variables::is_read(name) {
        let remedy = "save the registry's own token under another name";
        return Err(Problem::new(format!("`{name}` is for reaching models, and is sent to no registry"), remedy));
    }
    variable_name(name)
}

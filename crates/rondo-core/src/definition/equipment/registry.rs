//! A package registry that an environment adds to the machine's own.

use url::Url;

use crate::{
    catalog::resources::RegistryLogin,
    definition::{
        names::{variable_name, web_address},
        reader::Field,
        written::RegistryKeys,
    },
};

#[derive(Clone, Debug)]
pub struct Registry {
    pub url: Url,
    /// The name of the secret that holds the token or the password.
    pub secret: Option<String>,
    user: Option<String>,
    is_for_cargo: bool,
}

impl Registry {
    pub(super) fn read(field: &Field<'_>) -> Option<Self> {
        let table = field.value.is_object().then(|| field.table(RegistryKeys::NAMES));
        let Some(table) = table else { return Self::at(field) };
        let secret = table.checked_text("secret", variable_name);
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

    /// Makes the login from the value of the registry's secret.
    pub fn login(&self, secret: &str) -> RegistryLogin {
        let secret = secret.trim();
        match &self.user {
            Some(user) => RegistryLogin::basic(&self.url, user, secret),
            None if self.is_for_cargo => RegistryLogin::new(&self.url, secret.to_owned()),
            None => RegistryLogin::new(&self.url, format!("Bearer {secret}")),
        }
    }
}

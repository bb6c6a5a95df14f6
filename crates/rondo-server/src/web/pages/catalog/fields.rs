//! The fields of each kind of thing in the catalog, and of each type of connection.

use rondo_core::catalog::CatalogKind;

use super::kind::Kind;
use crate::web::shared::key_fields::Format::{self, Commands, Flag, Items, Number, Pairs, Text, TextOrTable};

/// Each type of connection, with its name and what it is for.
pub(super) const CONNECTION_TYPES: [(&str, &str, &str); 9] = [
    ("github", "GitHub", "Events and pull requests, with a token or an App"),
    ("gitlab", "GitLab", "Events and merge requests"),
    ("gitea", "Gitea", "Events and pull requests"),
    ("forgejo", "Forgejo", "Events and pull requests"),
    ("linear", "Linear", "Issues that start loops"),
    ("slack", "Slack", "Notices in a channel"),
    ("email", "Email", "Notices through your SMTP server"),
    ("ntfy", "ntfy", "Notices on your phone"),
    ("webhook", "Webhook", "Signed notices to an address of yours"),
];

#[derive(Clone, Copy)]
pub(super) struct Field {
    /// The key, which is also the field's name in the form.
    pub(super) key: &'static str,
    pub(super) label: &'static str,
    pub(super) control: Control,
    pub(super) placeholder: &'static str,
    pub(super) hint: &'static str,
    pub(super) is_required: bool,
    /// Whether the field is folded away, since most people have no need of it.
    pub(super) is_advanced: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Control {
    Line(Format),
    Lines(Format),
    Choice(&'static [(&'static str, &'static str)]),
    Checkbox,
    Secret,
    /// A credential of several lines, such as a private key.
    LongSecret,
    /// Credentials by name. Only the names are shown, under this key.
    NamedSecrets(&'static str),
}

impl Field {
    const fn new(
        key: &'static str,
        label: &'static str,
        control: Control,
        placeholder: &'static str,
        hint: &'static str,
    ) -> Self {
        Self { key, label, control, placeholder, hint, is_required: false, is_advanced: false }
    }

    const fn required(self) -> Self {
        Self { is_required: true, ..self }
    }

    const fn advanced(self) -> Self {
        Self { is_advanced: true, ..self }
    }

    /// Gives the format of a field whose value is shown, which a credential's is not.
    pub(super) fn format(self) -> Option<Format> {
        match self.control {
            Control::Line(format) | Control::Lines(format) => Some(format),
            Control::Choice(_) => Some(Text),
            Control::Checkbox => Some(Flag),
            Control::Secret | Control::LongSecret | Control::NamedSecrets(_) => None,
        }
    }
}

const fn line(key: &'static str, label: &'static str, placeholder: &'static str, hint: &'static str) -> Field {
    Field::new(key, label, Control::Line(Text), placeholder, hint)
}

const fn lines(
    format: Format,
    key: &'static str,
    label: &'static str,
    placeholder: &'static str,
    hint: &'static str,
) -> Field {
    Field::new(key, label, Control::Lines(format), placeholder, hint)
}

const fn secret(key: &'static str, label: &'static str, hint: &'static str) -> Field {
    Field::new(key, label, Control::Secret, "", hint)
}

const DESCRIPTION: Field = line("description", "Description", "", "");
const HOOK_SECRET: Field = secret(
    "secret",
    "Webhook secret",
    "At least 16 characters, with which webhooks are signed. Without one, none is taken.",
);
const ACCOUNTS: Field =
    lines(Pairs, "accounts", "Accounts", "bot=1234", "Ids of accounts that loops refer to by name, one to a line.")
        .advanced();
const EFFORTS: [(&str, &str); 8] = [
    ("", "The agent's usual one"),
    ("minimal", "Minimal"),
    ("low", "Low"),
    ("medium", "Medium"),
    ("high", "High"),
    ("xhigh", "Very high"),
    ("max", "Most"),
    ("ultracode", "Ultracode"),
];
const SECURITIES: [(&str, &str); 4] =
    [("", "As the port suggests"), ("starttls", "STARTTLS"), ("tls", "TLS"), ("none", "None")];

/// `connection_type` counts only for a connection.
#[rustfmt::skip]
pub(super) fn of(kind: Kind, connection_type: &str) -> Vec<Field> {
    match kind {
        Kind::Entry(CatalogKind::Connection) => [of_connection(connection_type), vec![DESCRIPTION.advanced()]].concat(),
        Kind::Entry(CatalogKind::Environment) => vec![
            DESCRIPTION,
            lines(Items, "tools", "Tools", "node@24\nconda:ripgrep", "Languages and packages to install, one to a line."),
            lines(Items, "services", "Services", "postgres\nredis@7", "Servers that are started inside each sandbox, one to a line."),
            lines(Commands, "setup", "Setup", "npm ci", "Commands whose result is cached. Indent a command's further lines."),
            lines(Items, "secrets", "Secrets", "NPM_TOKEN", "Names of the project's secrets, each of which becomes a variable."),
            lines(Pairs, "variables", "Variables", "NODE_ENV=test", "One to a line."),
            Field::new("secret_variables", "Secret variables", Control::NamedSecrets("secret_variable_names"), "NAME=VALUE", "One to a line. They are never shown again."),
            lines(Items, "network", "Network", "registries\napi.example.com", "The hosts that a sandbox may reach, or `registries`, `none` or `full`."),
            line("image", "Image", "node:24-bookworm", "A container image to use in place of the host's system.").advanced(),
            lines(Items, "registries", "Package registries", "{ url: https://npm.example.com, secret: NPM_TOKEN }", "Further registries, one to a line.").advanced(),
            lines(Items, "setup_inputs", "Files that the setup depends on", "Lock files and lists of dependencies", "").advanced(),
            lines(Items, "repos", "Only for these repositories", "acme/shop", "").advanced(),
            line("label", "Label", "", "Shown in place of the name by other products' APIs.").advanced(),
            Field::new("user_namespaces", "Allow user namespaces, as Chromium's own sandbox needs", Control::Checkbox, "", "").advanced(),
        ],
        Kind::Entry(CatalogKind::Connector) => vec![
            DESCRIPTION,
            line("url", "Address", "https://mcp.example.com/mcp", "Of a remote server. Leave it empty for a command."),
            Field::new("headers", "Headers", Control::NamedSecrets("header_names"), "Authorization: Bearer TOKEN", "Added to each request, outside the sandbox. They are never shown again."),
            lines(Items, "tools", "Tools", "All", "The tools that runs may call, one to a line. A name may end in `*`."),
            lines(Text, "command", "Command", "", "Starts a server inside the sandbox, in place of an address.").advanced(),
            lines(Items, "secrets", "Secrets for the command", "", "Names of the project's secrets. The agent can see them too.").advanced(),
        ],
        Kind::Entry(CatalogKind::Source) => vec![
            DESCRIPTION,
            secret("secret", "Secret", "At least 16 characters. The sender signs with it, or sends it as a bearer token.").required(),
        ],
        Kind::Role => vec![
            line("agent", "Agent", "claude", "`claude`, `codex`, or the name of a registered agent."),
            line("model", "Model", "The agent's usual one", ""),
            Field::new("effort", "Effort", Control::Choice(&EFFORTS), "", ""),
            lines(Text, "instructions", "Instructions", "Keep each change small.", "They come before those of each loop that has the role."),
            lines(Text, "command", "Command", "", "A shell line that starts the agent.").advanced(),
            Field::new("protocol", "Protocol", Control::Choice(&[("", "None"), ("acp", "Agent Client Protocol")]), "", "").advanced(),
            lines(Items, "repos", "Repositories", "", "For a loop that names none.").advanced(),
            Field::new("environment", "Environment", Control::Line(TextOrTable), "", "For a loop that names none.").advanced(),
        ],
    }
}

#[rustfmt::skip]
fn of_connection(connection_type: &str) -> Vec<Field> {
    let address = |placeholder| line("url", "Address", placeholder, "");
    let of_forges = vec![
        HOOK_SECRET,
        lines(Items, "repos", "Only for these repositories", "acme/*", "One to a line. The default is all that the credential can reach.").advanced(),
        line("poll", "Look for events every", "1m", "From `1s` to `24h`, or `off`.").advanced(),
        line("author", "Author of commits", "Bot <bot@example.com>", "").advanced(),
        Field::new("signing_key", "Signing key", Control::LongSecret, "", "A private Ed25519 key for SSH, with no passphrase.").advanced(),
        ACCOUNTS,
    ];
    match connection_type {
        "github" => [vec![
            secret("token", "Token", "It must read and write contents, issues and pull requests, and read checks, statuses and Actions."),
            line("url", "Address", "https://github.com", "Only for GitHub Enterprise."),
            line("app_id", "App id", "", "To use a GitHub App in place of a token.").advanced(),
            Field::new("private_key", "The App's private key", Control::LongSecret, "", "The text of its `.pem` file.").advanced(),
        ], of_forges].concat(),
        "gitlab" => [vec![
            secret("token", "Token", "With the scope `api`, of an account that is a Developer or higher.").required(),
            line("url", "Address", "https://gitlab.com", "Only for a self-managed GitLab."),
        ], of_forges].concat(),
        "gitea" | "forgejo" => [vec![
            address("https://git.example.com").required(),
            secret("token", "Token", "It must read and write contents, issues and pull requests.").required(),
        ], of_forges].concat(),
        "linear" => vec![
            secret("token", "Token", "A personal key, or an OAuth access token."),
            HOOK_SECRET,
            line("client_id", "OAuth client id", "", "").advanced(),
            secret("client_secret", "OAuth client secret", "").advanced(),
            secret("refresh_token", "OAuth refresh token", "In place of a token.").advanced(),
            address("https://api.linear.app").advanced(),
            ACCOUNTS,
        ],
        "slack" => vec![secret("token", "Token", "A bot's, with the scope `chat:write`.").required(), address("https://slack.com/api").advanced()],
        "email" => vec![
            line("host", "Server", "smtp.example.com", "").required(),
            line("from", "Sender", "rondo@example.com", "").required(),
            line("user", "User", "", ""),
            secret("password", "Password", ""),
            Field::new("port", "Port", Control::Line(Number), "587", "").advanced(),
            Field::new("security", "Encryption", Control::Choice(&SECURITIES), "", "").advanced(),
        ],
        "ntfy" => vec![address("https://ntfy.sh"), secret("token", "Token", "If the server needs one.")],
        "webhook" => vec![address("https://example.com/hook").required(), secret("secret", "Secret", "At least 16 characters, with which notices are signed.").required()],
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use rondo_core::definition::{ConnectionKeys, ConnectorKeys, EnvironmentKeys, RoleKeys, SourceKeys};
    use schemars::schema_for;
    use serde_json::Value;

    use super::*;

    #[test]
    fn every_key_has_a_field() {
        let assert_has_all = |kind: Kind, word: &str, schema: &Value| {
            let mut keys: Vec<&str> = schema["properties"]
                .as_object()
                .unwrap()
                .keys()
                .map(String::as_str)
                .filter(|it| *it != "type")
                .collect();
            let mut fields: Vec<&str> = of(kind, word).iter().map(|field| field.key).collect();
            keys.sort_unstable();
            fields.sort_unstable();
            assert_eq!(fields, keys, "{} {word}", kind.word());
        };
        let schemas =
            [schema_for!(EnvironmentKeys), schema_for!(ConnectorKeys), schema_for!(SourceKeys), schema_for!(RoleKeys)];
        Kind::ALL[1..].iter().zip(schemas).for_each(|(kind, schema)| assert_has_all(*kind, "", schema.as_value()));
        let connections = schema_for!(ConnectionKeys).to_value();
        let variants = connections["oneOf"].as_array().unwrap();
        assert_eq!(variants.len(), CONNECTION_TYPES.len());
        for variant in variants {
            let keys = variant["$ref"].as_str().map_or(variant, |path| connections.pointer(&path[1..]).unwrap());
            assert_has_all(Kind::ALL[0], variant["properties"]["type"]["const"].as_str().unwrap(), keys);
        }
    }
}

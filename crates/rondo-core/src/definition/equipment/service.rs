//! A service: a server that tests need, which is started afresh inside each sandbox.

use serde::{Deserialize, Serialize};
use strum::VariantNames;

use crate::{
    definition::{
        names::plain_name,
        reader::{Field, Table},
        written::ServiceKeys,
    },
    problem::{Problem, nearest},
    string_enum,
    toolchain::Version,
};

const MOST_SERVICES: usize = 10;

string_enum! {
    /// A database that Rondo installs and starts by itself.
    pub enum Database {
        #[strum(to_string = "postgres", serialize = "postgresql")]
        Postgres,
        Redis,
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Service {
    Database {
        kind: Database,
        version: Option<Version>,
    },
    /// A server that the shell line `run` starts, and that is ready once the shell line `ready` succeeds.
    Custom {
        name: String,
        run: String,
        ready: String,
    },
}

impl Service {
    pub fn name(&self) -> String {
        match self {
            Self::Database { kind, .. } => kind.to_string(),
            Self::Custom { name, .. } => name.clone(),
        }
    }

    pub(super) fn read_all(environment: &Table<'_>) -> Vec<Self> {
        let services = environment.list("services", Self::read);
        if services.len() > MOST_SERVICES {
            let message = format!("it has {} services", services.len());
            environment.reject_input("services", message, format!("give at most {MOST_SERVICES}"));
        }
        for (index, service) in services.iter().enumerate() {
            if services[..index].iter().any(|earlier| earlier.name() == service.name()) {
                environment.reject_input("services", format!("it names `{}` twice", service.name()), "remove one");
            }
        }
        services
    }

    fn read(field: &Field<'_>) -> Option<Self> {
        if !field.value.is_object() {
            return field.parse(read_database);
        }
        let table = field.table(ServiceKeys::NAMES);
        let name = table.require("name").and_then(|name| name.checked_text(plain_name));
        let run = table.require("run").and_then(|run| run.text());
        let ready = table.require("ready").and_then(|ready| ready.text());
        Some(Self::Custom { name: name?, run: run?, ready: ready? })
    }
}

/// Reads `NAME[@VERSION]`. A colon may stand for the `@`, as it does in the name of an image.
fn read_database(text: &str) -> Result<Service, Problem> {
    let text = text.to_lowercase();
    let (name, version) = text.split_once(['@', ':']).unwrap_or((&text, "latest"));
    let kind = name.trim().parse().map_err(|_| {
        let other = "use postgres or redis, or describe it as { name: NAME, run: COMMAND, ready: COMMAND }";
        let remedy =
            nearest(name, Database::VARIANTS).map_or(other.to_owned(), |near| format!("did you mean `{near}`?"));
        Problem::new(format!("`{name}` is not a built-in service"), remedy)
    })?;
    Ok(Service::Database { kind, version: (version != "latest").then(|| version.parse()).transpose()? })
}

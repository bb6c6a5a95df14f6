//! The `senders` key: whose events a trigger acts on.

use crate::{
    definition::reader::{Field, Table},
    events::{EventFacts, Trust},
};

const WRITERS: &str = "writers";
const ANYONE: &str = "anyone";

/// The senders that count, in lower case: logins, and the words `writers` and `anyone`.
#[derive(Clone, Debug)]
pub struct Senders(Vec<String>);

impl Senders {
    pub(super) fn read(table: &Table<'_>) -> Self {
        let named = table.list("senders", Field::text);
        let named: Vec<String> = named.iter().map(|name| name.trim_start_matches('@').to_lowercase()).collect();
        Self(if named.is_empty() { vec![WRITERS.to_owned()] } else { named })
    }

    /// Says why the event does not count, if it does not.
    pub(super) fn refusal(&self, EventFacts { sender, trust, .. }: &EventFacts) -> Option<String> {
        let names = |name: &str| self.0.iter().any(|known| known.eq_ignore_ascii_case(name));
        // Anyone can open an account that is called `writers`.
        if names(ANYONE) || (names(sender) && !sender.eq_ignore_ascii_case(WRITERS)) {
            return None;
        }
        match trust {
            _ if !names(WRITERS) && sender.is_empty() => Some("the event has no sender for `senders` to name".into()),
            _ if !names(WRITERS) => Some(format!("{sender} is not among the trigger's `senders`")),
            Trust::Writer => None,
            Trust::Outsider | Trust::Unasked => Some(format!("{sender} has no write access, and is not in `senders`")),
            Trust::Unknown(cause) => Some(format!("it is not known whether {sender} has write access: {cause}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outsider_is_not_let_in_by_being_called_writers() {
        let outsider = |name: &str| EventFacts { sender: name.into(), trust: Trust::Outsider, ..EventFacts::default() };
        let senders = Senders(vec![WRITERS.into(), "ada".into()]);
        assert_eq!(["Writers", "Ada"].map(|name| senders.refusal(&outsider(name)).is_some()), [true, false]);
    }
}

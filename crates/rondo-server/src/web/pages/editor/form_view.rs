//! Renders a draft's keys as a form, with each problem at its field.

use anyhow::Result;
use maud::{Markup, Render, html};
use rondo_app::{
    App, Repo,
    catalog::{agents, entries, roles},
};
use rondo_core::{
    catalog::{CatalogKind, registry::AgentFilter},
    page::Page,
    problem::Problem,
    text::counted,
};

use super::{
    draft::Form,
    fields::{self, ROLE_PREFIX},
    schedules::{self, Row},
};
use crate::web::shared::{
    components::sentence,
    form_data::FormData,
    forms::{Input, input},
    visitor::Visitor,
    words,
};

const DELIVERIES: [(&str, &str); 3] =
    [("patch", "A patch, to read here"), ("branch", "A branch"), ("pull_request", "A pull request")];
const MOST_AGENTS: u16 = 200;
/// The keys that the form shows, wholly or in part, or that need no mention.
#[rustfmt::skip]
const SHOWN_KEYS: [&str; 16] = [
    "name", "label", "description", "template", "instructions", "repos", "agent", "role", "model", "command", "environment",
    "setup", "checks",
    "deliver", "triggers", "limits",
];

pub(super) struct FormView<'a> {
    visitor: &'a Visitor,
    form: &'a Form,
    /// What has been typed, which the fields show again.
    typed: Option<&'a FormData>,
    rows: Vec<Row>,
    /// Each problem in words, after the name of its field. That is empty if it has none.
    problems: Vec<(String, String)>,
    /// Until a save is refused, a problem of a field that nobody has touched is not shown as an error.
    is_refused: bool,
}

/// Lists the folders and addresses that the operator has opened to every user.
pub(crate) fn allowed_repositories(app: &App) -> Vec<String> {
    let place = |repo: &Repo| match repo {
        Repo::Folder(folder) => folder.display().to_string(),
        Repo::Url(url) => url.to_string(),
    };
    app.allowed.repos.iter().map(place).collect()
}

impl<'a> FormView<'a> {
    pub(super) fn new(
        visitor: &'a Visitor,
        form: &'a Form,
        typed: Option<&'a FormData>,
        found: Vec<Problem>,
        is_refused: bool,
    ) -> Self {
        let rows = schedules::rows(&form.source_keys, visitor.zone_name());
        let placed = |problem: Problem| {
            let field = fields::ALL.iter().find(|(_, field)| field.owns(&problem)).map(|(name, _)| name.to_string());
            (field.or(rows.iter().find_map(|row| row.field_of(&problem))).unwrap_or_default(), problem)
        };
        let all = form.unreadable.iter().cloned().chain(found.into_iter().map(placed));
        let mut problems: Vec<_> =
            all.map(|(field, problem)| (field.clone(), in_the_forms_words(form, &field, &problem))).collect();
        problems.dedup();
        Self { visitor, form, typed, rows, problems, is_refused }
    }

    pub(super) async fn show(&self) -> Result<Markup> {
        let keys = &self.form.source_keys;
        let task_hint = if keys["skill"].is_null() {
            "What the agent is to do in each run."
        } else {
            "The template has the task. Add what is particular to you."
        };
        let allowed: Vec<String> =
            allowed_repositories(&self.visitor.app).iter().map(|place| format!("`{place}`")).collect();
        let repos_hint = match allowed.is_empty() {
            true => "Its web address. Up to five, one to a line.".to_owned(),
            false => format!(
                "Its web address, or a full path in what this server allows: {}. Up to five, one to a line.",
                allowed.join(", ")
            ),
        };

        let others: Vec<String> = keys
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, _)| key.clone())
            .filter(|key| !SHOWN_KEYS.contains(&key.as_str()))
            .collect();
        let has_command = !self.form.keys["command"].is_null() || self.value("agent").is_empty();
        Ok(html! { #as-form {
            input type="hidden" name="source" value=(self.form.source);
            fieldset {
                legend { "The task" }
                @if let Some(description) = keys["description"].as_str() { p.quiet { (sentence(description)) } }
                .pair {
                        (self.field(input("name", "Name").placeholder("fix-flaky-tests")))
                        (self.field(input("label", "Shown as").placeholder("Its name")))
                    }
                (self.field(input("instructions", "Instructions").lines(4)
                    .placeholder("Find one flaky test and fix its cause.").hint(task_hint)))
                .pair.wide-first {
                    (self.field(input("repos", "Repository").lines(1).code()
                        .placeholder("https://github.com/you/project").hint(&repos_hint)))
                    (self.field(input("base", "Branch").placeholder("Its default")))
                }
                .pair {
                    (self.field(input("agent", "Agent").options(self.agents().await?)))
                    (self.field(input("model", "Model").placeholder("The agent's usual one")))
                }
                details #own-command data-open[has_command] open[has_command] {
                    summary { "Run a command of your own" }
                    (self.field(input("command", "Command").lines(2).code().hint("A shell line that gets the prompt on stdin. It runs in place of the agent.")))
                }
            }
            fieldset {
                legend { "The result" }
                (self.field(input("checks", "Checks").lines(2).code().placeholder("npm test")
                    .hint("A run is verified when these pass in a fresh sandbox. One command to a line; indent a command's further lines.")))
                (self.field(input("setup", "Setup").lines(1).code().placeholder("npm ci")
                    .hint("Commands that install what the agent and the checks need.")))
                .pair {
                    (self.field(input("environment", "Environment").options(self.environments().await?)))
                    (self.field(input("deliver", "Deliver").options(DELIVERIES)))
                }
            }
            fieldset { legend { "When" } (self.schedules()) }
            fieldset {
                legend { "Limits" }
                .pair {
                    (self.field(input("run_usd", "Dollars a run").placeholder("5")))
                    (self.field(input("day_usd", "Dollars a day").placeholder("25")))
                    (self.field(input("run_time", "Time a run").placeholder("30m")))
                }
                p.hint {
                    @if !others.is_empty() { "The loop also has " code { (others.join(", ")) } ". " }
                    "Events, secrets, stages and all else are set in the text."
                }
            }
        } })
    }

    /// Renders for the bar with the buttons the problems that no field shows, and how many the fields show.
    pub(super) fn summary(&self) -> Markup {
        let (at_fields, others): (Vec<_>, Vec<_>) =
            self.problems.iter().partition(|(field, _)| self.shows_problems_of(field));
        let lacks_a_connection = self.problems.iter().any(|(_, said)| said.contains("under Connections"));
        html! {
            @if let Some((first, _)) = at_fields.first() {
                p.error { a href={ "#field-" (first) } { (counted(at_fields.len() as u64, "problem")) " in the form" } }
            }
            @for (_, said) in others { p.error[self.is_refused].hint[!self.is_refused] { (sentence(said)) } }
            @if lacks_a_connection { p.hint { a href="/connections" { "Open Connections" } ". Your draft is kept." } }
        }
    }

    fn shown(&self, name: &str) -> String {
        let of_field =
            fields::ALL.iter().find(|(known, _)| *known == name).map(|(_, field)| field.show(&self.form.source_keys));
        let mut of_rows = self.rows.iter().flat_map(|row| row.names().into_iter().zip([&row.schedule, &row.zone]));
        of_field.or(of_rows.find(|(known, _)| known == name).map(|(_, text)| text.clone())).unwrap_or_default()
    }

    fn value(&self, name: &str) -> String {
        self.typed.and_then(|typed| typed.raw(name)).map_or_else(|| self.shown(name), str::to_owned)
    }

    fn shows_problems_of(&self, name: &str) -> bool {
        !name.is_empty() && (self.is_refused || self.value(name).trim() != self.shown(name).trim())
    }

    fn field(&self, input: Input<'_>) -> Markup {
        let name = input.name;
        let own = self.problems.iter().filter(|(field, _)| field == name && self.shows_problems_of(name));
        input.value(&self.value(name)).problems(own.map(|(_, said)| said.clone()).collect()).render()
    }

    fn schedules(&self) -> Markup {
        let pair = |position: usize, row: &Row| {
            let [schedule, zone] = row.names();
            let number = if position == 0 { String::new() } else { format!(" {}", position + 1) };
            let hint = if position == 0 { "Like `weekdays at 9am`, `every 2h` or a cron line." } else { "" };
            html! { .pair.wide-first {
                (self.field(input(&schedule, &format!("Schedule{number}")).placeholder("None").hint(hint)))
                (self.field(input(&zone, &format!("Time zone{number}")).placeholder("UTC").suggestions("zones")))
            } }
        };
        html! {
            @for (position, row) in self.rows.iter().enumerate() {
                @if position > 0 && position + 1 == self.rows.len() {
                    details #another-schedule open[!self.value(&row.names()[0]).is_empty()] {
                        summary { "Add another schedule" } (pair(position, row))
                    }
                } @else { (pair(position, row)) }
            }
            datalist #zones data-static {
                @if !self.visitor.has_static("zones") {
                    @for zone in jiff::tz::db().available() { option value=(zone.as_str()) {} }
                }
            }
        }
    }

    async fn agents(&self) -> Result<Vec<(String, String)>> {
        let Visitor { app, caller, .. } = self.visitor;
        let latest = AgentFilter { version: Some("latest".into()), ..AgentFilter::default() };
        let registered = agents::list(app, caller, &latest, &Page::first(MOST_AGENTS)).await?.page.items;
        let mut all = vec![("claude".to_owned(), "Claude Code".to_owned()), ("codex".to_owned(), "Codex".to_owned())];
        all.extend(registered.into_iter().map(|agent| (agent.name.clone(), agent.name)));
        all.extend(
            roles::list(app, caller)
                .await?
                .into_keys()
                .map(|name| (format!("{ROLE_PREFIX}{name}"), format!("The role {name}"))),
        );
        all.push((String::new(), "None: a command of your own".to_owned()));
        Ok(all)
    }

    async fn environments(&self) -> Result<Vec<(String, String)>> {
        let saved = entries::list(&self.visitor.app, &self.visitor.caller, CatalogKind::Environment).await?;
        let mut all = vec![(String::new(), "None".to_owned())];
        all.extend(
            Some(self.shown("environment"))
                .filter(|shown| shown.starts_with('{'))
                .map(|shown| (shown, "The one in the text".into())),
        );
        all.extend(
            saved.iter().filter_map(|entry| entry["name"].as_str()).map(|name| (name.to_owned(), name.to_owned())),
        );
        Ok(all)
    }
}

/// Someone who fills in a form is not told about the file.
fn in_the_forms_words(form: &Form, field: &str, problem: &Problem) -> String {
    let is_empty = |key: &str| form.keys[key].as_str().is_none_or(str::is_empty);
    match (field, &problem.key) {
        ("name", _) if is_empty("name") => "Give the loop a name.".into(),
        ("instructions", _) if is_empty("instructions") => "The agent has no task. Say what it is to do.".into(),
        ("agent" | "command", _) if ["agent", "command", "role"].into_iter().all(is_empty) => {
            "Choose an agent, or give a command.".into()
        }
        ("repos", _) if form.keys["repos"].is_null() => {
            "This loop needs a repository on a forge. Give its web address.".into()
        }
        ("", Some(key)) => format!("In the text, `{key}`: {}", words::problem(problem)),
        _ => words::problem(problem),
    }
}

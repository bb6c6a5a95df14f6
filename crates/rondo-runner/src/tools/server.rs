//! Lists and answers the tools, apart from the work of those that use a forge.
//!
//! The doc comments in the argument types are the descriptions that agents are shown.

use std::sync::atomic::Ordering;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use rondo_app::{
    App,
    memory::{contexts, findings},
    runs::requests,
};
use rondo_core::{
    definition::{ContextRef, Equipment, ToolAccess},
    identity::access::Author,
    ids::FindingId,
    memory::{
        contexts::ContextPart,
        findings::{Finding, FindingEdit, FindingState, NewFinding},
    },
    page::Page,
    run::{ReviewVerdict, event::Event, progress::AgentStatus},
    text,
};
use rondo_gateway::mcp::{self, CallToolResult, JsonObject, Tool, Tools, tool};
use rondo_store::runs::StoredRun;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, from_value, json};

use super::{
    held_writes,
    own_tools::{Name, OwnTools},
};

/// The number of calls that may change something or read a forge in one turn, so that an agent which goes round in
/// circles cannot fill the database.
const MOST_WRITES: u64 = 100;
const ITEMS_SHOWN: u16 = 50;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Report<Status> {
    status: Status,
    /// What the owner should know, in a few sentences. With `needs_input`, it is your question.
    summary: String,
    /// With `needs_input`, the answers from which a person may choose.
    #[serde(default)]
    choices: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Message {
    message: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Search {
    state: Option<FindingState>,
    tag: Option<String>,
    /// The id of the last finding of the page before.
    starting_after: Option<FindingId>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewObservation {
    finding_id: FindingId,
    evidence: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Update {
    /// The whole new document, in Markdown.
    text: String,
    /// The version that you read and changed.
    based_on: u64,
}

#[derive(JsonSchema)]
struct Nothing {}

#[async_trait]
impl Tools for OwnTools {
    fn list(&self) -> Vec<Tool> {
        let Equipment { context, rondo_tools, .. } = &self.run.definition.equipment;
        let mut tools = match self.is_reviewer {
            true => vec![tool::<Report<ReviewVerdict>>(Name::ReportResult, "Give your verdict on the work.")],
            false => vec![
                tool::<Report<AgentStatus>>(
                    Name::ReportResult,
                    "Say how your work ended; the owner's checks still decide. To ask a person, report `needs_input` and \
                     end your turn: you go on once they have answered.",
                ),
                tool::<Message>(Name::AskForAttention, "Ask the owner to look at something. No answer comes: go on."),
                tool::<Search>(Name::ListFindings, "List the problems that this project already tracks."),
            ],
        };
        let may_write =
            !self.is_reviewer && self.run.base.as_ref().is_none_or(|base| base.may_write_memory(&self.run.definition));
        if *rondo_tools == ToolAccess::Full && may_write {
            tools.push(tool::<NewFinding>(
                Name::RecordFinding,
                "Record a problem that you leave unfixed, unless it is listed.",
            ));
            tools.push(tool::<NewObservation>(
                Name::ObserveFinding,
                "Add evidence to a listed finding that you have seen again.",
            ));
        }
        tools.extend(
            context.iter().map(|_| tool::<Nothing>(Name::ReadContext, "Read the notes and the feed that runs share.")),
        );
        let context = context.as_ref().filter(|_| may_write);
        if context.is_some_and(|context| context.canvas.is_some()) {
            tools.push(tool::<Update>(Name::UpdateCanvas, "Replace the page that this loop keeps current for people."));
        }
        if context.is_some_and(|context| context.update) {
            tools.push(tool::<Update>(Name::UpdateContext, "Replace the notes that later runs are given."));
            tools.push(tool::<Message>(Name::PostToFeed, "Add a dated entry to the context's feed."));
        }
        [tools, self.forge_tools()].concat()
    }

    async fn call(&self, tool: &str, arguments: JsonObject) -> Result<CallToolResult> {
        let mut arguments = Value::from(arguments);
        self.journal.mask.json(&mut arguments);
        let tool: Name = tool.parse()?;
        let is_within_limit = matches!(tool, Name::ListFindings | Name::ReadContext)
            || self.writes.fetch_add(1, Ordering::Relaxed) < MOST_WRITES;
        ensure!(is_within_limit, "an attempt may make {MOST_WRITES} calls that change something or read a forge");
        let answer = match self.candidate {
            Some(_) if tool.writes_memory() => {
                check_arguments(tool, &arguments)?;
                held_writes::hold(&self.held_writes, tool, &arguments)?
            }
            Some(_) | None => self.answer(tool, arguments).await?,
        };
        Ok(mcp::text_result(answer.to_string()))
    }
}

/// Refuses a write that is held back for its form at once, while the agent can still correct it.
fn check_arguments(tool: Name, arguments: &Value) -> serde_json::Result<()> {
    match tool {
        Name::RecordFinding => NewFinding::deserialize(arguments).map(drop),
        Name::ObserveFinding => NewObservation::deserialize(arguments).map(drop),
        Name::PostToFeed => Message::deserialize(arguments).map(drop),
        _ => Update::deserialize(arguments).map(drop),
    }
}

impl OwnTools {
    pub(super) async fn answer(&self, tool: Name, arguments: Value) -> Result<Value> {
        let app = &self.app;
        let author = author(&self.run);
        match tool {
            Name::ReportResult if self.is_reviewer => {
                self.keep_report(&from_value::<Report<ReviewVerdict>>(arguments)?).await
            }
            Name::ReportResult => self.keep_report(&from_value::<Report<AgentStatus>>(arguments)?).await,
            Name::AskForAttention => self.ask(&from_value::<Message>(arguments)?.message).await,
            Name::ListFindings => self.list_findings(from_value(arguments)?).await,
            Name::RecordFinding => Ok(json!({"id": findings::record(app, author, from_value(arguments)?).await?.id})),
            Name::ObserveFinding => {
                let NewObservation { finding_id, evidence } = from_value(arguments)?;
                let edit = FindingEdit { evidence: Some(evidence), ..FindingEdit::default() };
                Ok(json!({"state": findings::edit(app, author, finding_id, edit).await?.state}))
            }
            Name::ReadForge => self.read_forge(from_value(arguments)?).await,
            Name::Comment => self.comment(from_value(arguments)?).await,
            Name::AddLabels => self.add_labels(from_value(arguments)?).await,
            Name::OpenIssue => self.open_issue(from_value(arguments)?).await,
            Name::ReadContext => self.read_context().await,
            Name::UpdateContext | Name::UpdateCanvas => {
                let Update { text, based_on } = from_value(arguments)?;
                let ContextRef { name, canvas, .. } = self.context()?;
                let name = canvas.as_ref().filter(|_| tool == Name::UpdateCanvas).unwrap_or(name);
                Ok(json!({"version": contexts::update(app, author, name, &text, based_on).await?.version}))
            }
            Name::PostToFeed => {
                let Message { message } = from_value(arguments)?;
                Ok(json!({"id": contexts::post_to_feed(app, author, &self.context()?.name, &message).await?.id}))
            }
        }
    }

    async fn list_findings(&self, Search { state, tag, starting_after }: Search) -> Result<Value> {
        let page = Page { limit: ITEMS_SHOWN, starting_after: starting_after.map(|id| id.to_string()) };
        let found = findings::list(&self.app, author(&self.run), state, tag.as_deref(), &page).await?;
        let brief =
            |found: &Finding| json!({"id": found.id, "state": found.state, "title": found.title, "tags": found.tags});
        Ok(json!({"findings": found.items.iter().map(brief).collect::<Value>(), "has_more": found.has_more}))
    }

    async fn read_context(&self) -> Result<Value> {
        let app = &self.app;
        let author = author(&self.run);
        let ContextRef { name, canvas, .. } = self.context()?;
        let (version, text) = document(app, &self.run, name).await?;
        let feed = contexts::entries(app, author, name, ContextPart::Feed, &Page::first(ITEMS_SHOWN)).await?.items;
        let feed = feed.iter().map(|post| json!({"at": post.created_at, "by": post.author, "text": post.text}));
        let mut read = json!({"version": version, "text": text, "feed": feed.collect::<Value>()});
        if let Some(canvas) = canvas {
            let (version, text) = document(app, &self.run, canvas).await?;
            read["canvas"] = json!({"version": version, "text": text});
        }
        Ok(read)
    }

    async fn keep_report(&self, report: &(impl Serialize + Sync)) -> Result<Value> {
        tokio::fs::write(&self.report, serde_json::to_vec(report)?).await?;
        Ok(json!({"recorded": true}))
    }

    async fn ask(&self, message: &str) -> Result<Value> {
        let sender =
            self.candidate.map(|number| format!("Candidate {number}: ")).filter(|_| !message.trim().is_empty());
        let message = sender.unwrap_or_default() + &text::one_line(message, 2000);
        if requests::ask_for_attention(&self.app, &self.run, &message).await? {
            self.journal.record(Event::notice(&format!("the agent asks for attention: {message}")));
        }
        Ok(json!({"recorded": true}))
    }

    fn context(&self) -> Result<&ContextRef> {
        self.run.definition.equipment.context.as_ref().context("the loop has no context")
    }
}

/// Gives the latest version of a context's document, which is 0 until it is written, and its text.
pub(crate) async fn document(app: &App, run: &StoredRun, name: &str) -> Result<(u64, String)> {
    let latest = contexts::document(app, author(run), name).await?;
    Ok(latest.map(|latest| (latest.version.unwrap_or(0), latest.text)).unwrap_or_default())
}

fn author(run: &StoredRun) -> Author<'_> {
    Author::Run {
        project: run.home.project(),
        loop_id: run.loop_id,
        loop_name: &run.definition.name,
        run: run.id,
        private_to: run.private_to,
    }
}

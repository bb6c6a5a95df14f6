//! Gives an agent the messages that people have sent it, each once in its conversation.
//!
//! The database knows which messages an agent has taken, but not whether its conversation had saved them when it was
//! killed. So a file lists those of the turns that ended well, and any other is looked for in the conversation itself.

use std::{fs, io::Write, path::Path};

use anyhow::Result;
use rondo_core::{
    ids::MessageId,
    run::{event::Event, message::Message},
};
use rondo_store::runs::messages;

use crate::{
    steps::{commands::script_answer, context::RunContext, error::StepError},
    workspace::{RESULT, Space, specs},
};

/// Leaves out the messages that the conversation with this id holds already.
pub(super) async fn not_in_conversation(
    context: &RunContext<'_>,
    mut all: Vec<Message>,
    conversation: &str,
) -> Result<Vec<Message>, StepError> {
    let heard = fs::read_to_string(context.workspace.heard_messages()).unwrap_or_default();
    all.retain(|message| !heard.contains(&message.id.to_string()));
    if all.is_empty() {
        return Ok(all);
    }
    let ids: Vec<String> = all.iter().map(|message| message.id.to_string()).collect();
    let search = specs::for_script(&context.workspace, "find_messages", Space::Agent);
    let found =
        script_answer(context, search.env("MESSAGES", ids.join("\n")).env("CONVERSATION", conversation)).await?;
    let (heard, unheard): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|message| found.contains(&message.id.to_string()));
    record_as_taken(context, &heard).await?;
    record_as_heard(context, heard.iter().map(|message| message.id))?;
    Ok(unheard)
}

/// Records, in the transcript and the database, those of the messages that no agent had taken before.
pub(super) async fn record_as_taken(context: &RunContext<'_>, given: &[Message]) -> Result<()> {
    for message in given.iter().filter(|message| message.taken_at.is_none()) {
        show_as_taken(context, message.clone());
        store_as_taken(context, message.id).await?;
    }
    Ok(())
}

/// Takes the messages that have come so far, for all of a stage's candidates at once.
pub(crate) async fn take_for_candidates(context: &RunContext<'_>) -> Result<()> {
    record_as_taken(context, &messages::untaken(&mut context.runner.app.read(), context.run.id).await?).await
}

pub(super) fn show_as_taken(context: &RunContext<'_>, message: Message) {
    // What the agent had reported so far, such as a question, was said without this message.
    for report in [context.workspace.report(), context.workspace.out().join(RESULT)] {
        let _ = fs::remove_file(report);
    }
    // The database is told a moment later, so after a crash a message may count as untaken and yet have been shown.
    let shown = context.workspace.shown_messages();
    let id = message.id;
    if !fs::read_to_string(&shown).is_ok_and(|ids| ids.contains(&id.to_string())) {
        let message = Message { taken_at: Some(context.runner.app.now()), ..message };
        context.journal.record(Event::FromPerson(Box::new(message)));
        // If this write fails, the worst that follows is a repeated line in the transcript.
        let _ = add_to_list(&shown, [id]);
    }
}

pub(super) async fn store_as_taken(context: &RunContext<'_>, id: MessageId) -> Result<()> {
    Ok(messages::mark_taken(&context.runner.app.store, id, context.runner.app.now()).await?)
}

/// Records that the agent's conversation holds these messages.
pub(super) fn record_as_heard(context: &RunContext<'_>, ids: impl IntoIterator<Item = MessageId>) -> Result<()> {
    add_to_list(&context.workspace.heard_messages(), ids)
}

fn add_to_list(file: &Path, ids: impl IntoIterator<Item = MessageId>) -> Result<()> {
    let lines: String = ids.into_iter().map(|id| format!("{id}\n")).collect();
    if !lines.is_empty() {
        fs::File::options().append(true).create(true).open(file)?.write_all(lines.as_bytes())?;
    }
    Ok(())
}

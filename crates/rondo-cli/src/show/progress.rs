//! A run's progress as it happens: a line for each step and tool call, and on a terminal a status line below them.

use std::{io, thread, time::Duration};

use console::style;
use indicatif::{ProgressBar, ProgressStyle};
use rondo_core::{run::event::Event, text::one_line};
use rustix::termios::{self, LocalModes, OptionalActions, Termios};
use tokio::{
    runtime::Handle,
    sync::broadcast::{Receiver, error::RecvError},
};
use tokio_util::sync::CancellationToken;

use super::output::{describe_spend, err};

const LINE_BYTES: usize = 200;

/// The display of a run's events. It draws on a thread of its own, so that a paused terminal
/// cannot hold up a run's limits.
pub(crate) struct Progress {
    status: ProgressBar,
    thread: thread::JoinHandle<()>,
    finished: CancellationToken,
    /// The terminal's earlier settings, which are put back at the end.
    saved_settings: Option<Termios>,
}

impl Progress {
    pub(crate) fn start(mut events: Receiver<Event>) -> Self {
        let template = ProgressStyle::with_template("{spinner:.cyan} {elapsed}{prefix}  {wide_msg:.dim}");
        let status =
            ProgressBar::new_spinner().with_style(template.unwrap_or_else(|_| ProgressStyle::default_spinner()));
        status.enable_steady_tick(Duration::from_millis(100));
        let status_of_thread = status.clone();
        let finished = CancellationToken::new();
        let finished_of_thread = finished.clone();
        let runtime = Handle::current();
        let thread = thread::spawn(move || {
            loop {
                // The events come first, so that all which are waiting are drawn before the end.
                let next = async {
                    tokio::select! {
                        biased;
                        event = events.recv() => event,
                        () = finished_of_thread.cancelled() => Err(RecvError::Closed),
                    }
                };
                match runtime.block_on(next) {
                    Ok(event) => draw(&status_of_thread, event),
                    Err(RecvError::Lagged(_)) => {}
                    Err(RecvError::Closed) => return,
                }
            }
        });
        Self { status, thread, finished, saved_settings: hide_control_keys() }
    }

    /// Draws the events that are still waiting, and gives the terminal back.
    pub(crate) fn finish(self) {
        self.finished.cancel();
        let _ = self.thread.join();
        self.status.finish_and_clear();
        if let Some(before) = self.saved_settings.filter(|_| is_in_foreground()) {
            let _ = termios::tcsetattr(io::stderr(), OptionalActions::Now, &before);
        }
    }
}

/// Stops the terminal from echoing `^C`, which would push the status line out of reach. Gives its earlier settings.
fn hide_control_keys() -> Option<Termios> {
    let before = termios::tcgetattr(io::stderr()).ok().filter(|_| is_in_foreground())?;
    let mut quiet = before.clone();
    quiet.local_modes.remove(LocalModes::ECHOCTL);
    termios::tcsetattr(io::stderr(), OptionalActions::Now, &quiet).ok().map(|()| before)
}

/// Tells whether this process may change the terminal. A background job that does so is suspended.
fn is_in_foreground() -> bool {
    termios::tcgetpgrp(io::stderr()) == Ok(rustix::process::getpgrp())
}

fn draw(status: &ProgressBar, event: Event) {
    let line = match event {
        Event::Step(title) => {
            status.set_message("");
            style(format!("▸ {title}")).bold()
        }
        Event::Message(words) => style(format!("  {}", one_line(&words, LINE_BYTES))),
        Event::FromPerson(message) => {
            style(format!("▸ Message from {}", one_line(&format!("{}: {}", message.author, message.text), LINE_BYTES)))
                .bold()
        }
        Event::ToolCall { tool, input } => style(format!("  {tool}: {}", one_line(&input, LINE_BYTES))).dim(),
        Event::Notice(words) => style(format!("  ! {words}")).yellow(),
        Event::Spend(spend) if status.is_hidden() => style(format!("  spent so far: {}", describe_spend(&spend))),
        Event::Spend(spend) => return status.set_prefix(format!(", {}", describe_spend(&spend))),
        Event::Output(output) | Event::ToolResult { output, .. } => {
            return status.set_message(one_line(output.trim_end().rsplit('\n').next().unwrap_or_default(), LINE_BYTES));
        }
    };
    status.suspend(|| err(line.for_stderr()));
}

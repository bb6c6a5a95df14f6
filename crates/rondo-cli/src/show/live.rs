//! A run's progress as it happens: a line for each step and tool call, and on a terminal a status line below them.

use std::{io, thread, time::Duration};

use console::style;
use indicatif::{ProgressBar, ProgressStyle};
use rondo_core::{run::event::Event, text::one_line};
use rustix::termios::{self, LocalModes, OptionalActions, Termios};
use tokio::sync::broadcast::{Receiver, error::RecvError};

const LINE_BYTES: usize = 200;

/// Draws on a thread of its own, so that a terminal that is paused cannot hold up a run's limits.
pub(crate) struct Live {
    status: ProgressBar,
    thread: thread::JoinHandle<()>,
    terminal: Option<Termios>,
}

impl Live {
    pub(crate) fn start(mut events: Receiver<Event>) -> Self {
        let look = ProgressStyle::with_template("{spinner:.cyan} {elapsed}{prefix}  {wide_msg:.dim}");
        let status = ProgressBar::new_spinner().with_style(look.unwrap_or_else(|_| ProgressStyle::default_spinner()));
        status.enable_steady_tick(Duration::from_millis(100));
        let drawn = status.clone();
        let thread = thread::spawn(move || {
            loop {
                match events.blocking_recv() {
                    Ok(event) => draw(&drawn, event),
                    Err(RecvError::Lagged(_)) => {}
                    Err(RecvError::Closed) => return,
                }
            }
        });
        Self { status, thread, terminal: hide_control_keys() }
    }

    /// Waits for the last event, which has come once every handle on the run is gone.
    pub(crate) fn finish(self) {
        let _ = self.thread.join();
        self.status.finish_and_clear();
        if let Some(before) = self.terminal.filter(|_| is_in_foreground()) {
            let _ = termios::tcsetattr(io::stderr(), OptionalActions::Now, &before);
        }
    }
}

/// An echoed `^C` would push the status line out of reach. Gives the terminal's settings from before.
fn hide_control_keys() -> Option<Termios> {
    let before = termios::tcgetattr(io::stderr()).ok().filter(|_| is_in_foreground())?;
    let mut quiet = before.clone();
    quiet.local_modes.remove(LocalModes::ECHOCTL);
    termios::tcsetattr(io::stderr(), OptionalActions::Now, &quiet).ok().map(|()| before)
}

/// A background job that changes the terminal is suspended.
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
        Event::ToolCall { tool, input } => style(format!("  {tool}: {}", one_line(&input, LINE_BYTES))).dim(),
        Event::Notice(words) => style(format!("  ! {words}")).yellow(),
        Event::Spend(spend) if status.is_hidden() => style(format!("  spent so far: {}", super::spend(&spend))),
        Event::Spend(spend) => return status.set_prefix(format!(", {}", super::spend(&spend))),
        Event::Output(output) | Event::ToolResult { output, .. } => {
            return status.set_message(one_line(output.trim_end().rsplit('\n').next().unwrap_or_default(), LINE_BYTES));
        }
    };
    status.suspend(|| super::err(line.for_stderr()));
}

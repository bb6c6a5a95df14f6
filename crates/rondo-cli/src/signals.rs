//! What signals do to a run in the foreground.

use std::{fs, io};

use futures_util::future::OptionFuture;
use rondo_core::outcome::Reason;
use rondo_runner::Control;
use rustix::process::Signal;
use tokio::signal::unix::{self, SignalKind};

/// Stops the run at the first signal. Further signals change nothing, because a faster stop would lose the work.
pub(crate) fn stop_on_signal(control: Control) -> io::Result<impl Future<Output = ()>> {
    let listen = |signal: Signal| unix::signal(SignalKind::from_raw(signal.as_raw()));
    let mut interrupt = listen(Signal::INT)?;
    let mut terminate = listen(Signal::TERM)?;
    // Under `nohup`, the run is meant to outlive the terminal.
    let mut hangup = (!is_ignored(Signal::HUP)).then(|| listen(Signal::HUP)).transpose()?;
    // Ctrl-Z is swallowed: it would suspend the limits, and not the agent.
    drop(listen(Signal::TSTP)?);
    Ok(async move {
        let cause = tokio::select! {
            _ = interrupt.recv() => "Ctrl-C",
            _ = terminate.recv() => "SIGTERM",
            Some(_) = OptionFuture::from(hangup.as_mut().map(unix::Signal::recv)) => "the terminal's closing",
        };
        control.halt(Reason::Cancelled.because(format!("the run was stopped by {cause}")));
    })
}

/// Tells whether this process was started with the signal ignored.
fn is_ignored(signal: Signal) -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask & (1 << (signal.as_raw() - 1)) != 0)
}

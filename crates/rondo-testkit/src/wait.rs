//! Waits for what another thread, task or process does. A wait fails in seconds, and shows the last state that it saw.

use std::{
    fmt::{self, Debug},
    time::{Duration, Instant},
};

const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// The number of bytes, from the end of a text, that a failed wait shows.
const SHOWN_BYTES: usize = 6000;

/// Looks at a state until `is_reached` accepts it, and gives that state. `what` completes "gave up waiting until".
#[track_caller]
pub fn wait_until<T: Debug>(what: &str, look: impl FnMut() -> T, is_reached: impl Fn(&T) -> bool) -> T {
    Patience::USUAL.wait_until(what, look, is_reached)
}

/// Does what [`wait_until`] does without blocking the thread. It also fails if a look never returns.
pub async fn wait_until_async<T: Debug>(
    what: &str,
    look: impl AsyncFnMut() -> T,
    is_reached: impl Fn(&T) -> bool,
) -> T {
    Wait::new(what, Patience::USUAL).until_async(look, is_reached).await
}

/// The time after which a wait fails. A test that needs more than [`Patience::USUAL`] names a constant for its reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Patience(Duration);

impl Patience {
    pub const USUAL: Self = Self::seconds(30);

    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    /// Does what [`wait_until`] does, with this patience.
    #[track_caller]
    pub fn wait_until<T: Debug>(self, what: &str, look: impl FnMut() -> T, is_reached: impl Fn(&T) -> bool) -> T {
        Wait::new(what, self).until(look, is_reached, |wait| std::thread::sleep(wait.next_pause()))
    }

    /// Looks without a pause, to catch a state that lasts only a moment. It keeps a core busy.
    #[track_caller]
    pub fn spin_until<T: Debug>(self, what: &str, look: impl FnMut() -> T, is_reached: impl Fn(&T) -> bool) -> T {
        Wait::new(what, self).until(look, is_reached, |_| {})
    }

    /// Waits for something, such as a file, of which there is nothing to show but that it is absent.
    #[track_caller]
    pub fn wait_for<T: Debug>(self, thing: &str, look: impl FnMut() -> Option<T>) -> T {
        self.wait_until(&format!("there is {thing}"), look, Option::is_some).expect("only `Some` is accepted")
    }

    /// Waits until a text, such as a log, holds the words.
    #[track_caller]
    pub fn wait_for_words(self, words: &str, mut read: impl FnMut() -> String) {
        self.wait_until(&format!("the text holds {words:?}"), || TextEnd(read()), |text| text.0.contains(words));
    }
}

/// A text that a failed wait shows by its end, with no escapes.
pub struct TextEnd(pub String);

impl Debug for TextEnd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let start = self.0.len().saturating_sub(SHOWN_BYTES);
        let end = String::from_utf8_lossy(&self.0.as_bytes()[start..]);
        write!(f, "«{}{end}»", if start > 0 { "…" } else { "" })
    }
}

struct Wait<'a> {
    what: &'a str,
    began: Instant,
    patience: Duration,
}

impl<'a> Wait<'a> {
    fn new(what: &'a str, patience: Patience) -> Self {
        Self { what, began: Instant::now(), patience: patience.0 }
    }

    #[track_caller]
    fn until<T: Debug>(&self, mut look: impl FnMut() -> T, is_reached: impl Fn(&T) -> bool, pause: fn(&Self)) -> T {
        loop {
            let state = look();
            if is_reached(&state) {
                return state;
            }
            self.fail_if_over(&state);
            pause(self);
        }
    }

    async fn until_async<T: Debug>(&self, mut look: impl AsyncFnMut() -> T, is_reached: impl Fn(&T) -> bool) -> T {
        let deadline = self.began + self.patience;
        let mut last: Option<T> = None;
        loop {
            let Ok(state) = tokio::time::timeout_at(deadline.into(), look()).await else {
                match &last {
                    Some(last) => self.fail(last),
                    None => panic!("gave up waiting until {}; the first look never returned", self.what),
                }
            };
            if is_reached(&state) {
                return state;
            }
            self.fail_if_over(&state);
            last = Some(state);
            tokio::time::sleep(self.next_pause()).await;
        }
    }

    /// The pauses grow, or the looks would take the processors from what they wait for.
    fn next_pause(&self) -> Duration {
        (self.began.elapsed() / 3).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
    }

    #[track_caller]
    fn fail_if_over(&self, state: &impl Debug) {
        if self.began.elapsed() >= self.patience {
            self.fail(state);
        }
    }

    #[track_caller]
    fn fail(&self, state: &impl Debug) -> ! {
        panic!("gave up waiting until {}, after {:?}; the last state was {state:#?}", self.what, self.patience)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_gives_the_first_state_that_is_accepted() {
        let mut states = 1..;
        assert_eq!(wait_until("it is 3", || states.next(), |state| *state >= Some(3)), Some(3));
    }

    #[tokio::test]
    #[should_panic(expected = "gave up waiting until the run ends, after 0ns; the last state was \"queued\"")]
    async fn a_wait_that_fails_shows_the_last_state() {
        Wait::new("the run ends", Patience::seconds(0))
            .until_async(async || "queued", |state| *state == "finished")
            .await;
    }

    #[test]
    #[should_panic(expected = "é\nlast line»")]
    fn a_wait_for_words_that_fails_shows_the_end_of_the_text() {
        Patience::seconds(0).wait_for_words("ready", || format!("{}\nlast line", "é".repeat(SHOWN_BYTES)));
    }

    #[tokio::test]
    #[should_panic(expected = "the first look never returned")]
    async fn a_look_that_hangs_fails_the_wait() {
        Wait::new("the run ends", Patience::seconds(0)).until_async(std::future::pending::<()>, |()| true).await;
    }
}

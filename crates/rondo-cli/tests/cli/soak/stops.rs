//! The campaign's stops and resumes, and the audit that a stopped loop does nothing more.

use serde_json::{Value, json};

use super::{
    Campaign, Site, SoakLoop,
    orders::{Order, Purpose},
    requests::Request,
};

#[derive(Debug, PartialEq)]
pub(super) enum StopState {
    /// The receipt lacks the report of a worker that is unreachable.
    Unconfirmed,
    /// The loop had this many finished runs and model calls when its receipt was confirmed.
    Confirmed { finished_runs: u64, calls: usize },
}

impl<S: Site> Campaign<S> {
    /// Gives a stop of the loop, unless that is stopped already.
    pub(super) fn stop_order(&self, index: usize) -> Option<Order> {
        let loop_ = &self.loops[index];
        let request = Request::new(format!("POST {}/stop", loop_.path), json!({}));
        loop_.stop.is_none().then_some(Order { purpose: Purpose::Stop, index, request })
    }

    pub(super) fn stop(&mut self, index: usize) {
        if let Some(order) = self.stop_order(index) {
            self.carry_out(order);
        }
    }

    pub(super) fn record_stop(&mut self, index: usize, receipt: &Value) {
        let stop = if is_confirmed(receipt) {
            self.activity_of(&self.loops[index])
        } else {
            let names_a_worker = receipt["unreachable_workers"].as_array().is_some_and(|names| !names.is_empty());
            assert!(names_a_worker, "no unreachable worker excuses {receipt}");
            self.counts.unconfirmed_stops += 1;
            StopState::Unconfirmed
        };
        self.counts.stops += 1;
        self.loops[index].stop = Some(stop);
        self.loops[index].was_stopped = true;
    }

    /// Waits until every stop is confirmed. All workers must be reachable.
    pub(super) fn confirm_stops(&mut self) {
        for index in 0..self.loops.len() {
            let loop_ = &self.loops[index];
            if loop_.stop == Some(StopState::Unconfirmed) {
                let receipt = || self.get(&loop_.path)["receipt"].take();
                self.site.api().patience.wait_until("the stop is confirmed", receipt, is_confirmed);
                let stop = self.activity_of(loop_);
                self.loops[index].stop = Some(stop);
            }
        }
    }

    /// Resumes a loop if its stop is confirmed. Any other stays stopped, so that its receipt must be completed.
    pub(super) fn resume(&mut self, index: usize) {
        let loop_ = &self.loops[index];
        if matches!(loop_.stop, Some(StopState::Confirmed { .. })) {
            self.check_still_stopped(loop_);
            self.ok(&Request::new(format!("POST {}/resume", loop_.path), json!({})));
            self.loops[index].stop = None;
        }
    }

    pub(super) fn check_still_stopped(&self, loop_: &SoakLoop) {
        assert_eq!(Some(self.activity_of(loop_)), loop_.stop, "{} has gone on after its stop", loop_.name);
    }

    /// Counts what a loop, which must be stopped, has done so far.
    fn activity_of(&self, loop_: &SoakLoop) -> StopState {
        let shown = self.get(&loop_.path);
        assert!(shown["status"] == "stopped", "{shown}");
        let finished_runs = shown["finished_runs"].as_u64().unwrap();
        StopState::Confirmed { finished_runs, calls: self.provider.calls_to(&loop_.name) }
    }
}

fn is_confirmed(receipt: &Value) -> bool {
    receipt["confirmed"] == true && receipt["processes_left"] == 0
}

//! The requests whose answers the audit depends on: fires, messages and stops. They can be under way during a fault.

use std::thread::{self, JoinHandle};

use serde_json::{Value, json};

use super::{
    Campaign, Site,
    kinds::Kind,
    requests::{Answer, Request},
};
use crate::support::{pick, server::Api};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Fire,
    Message,
    Stop,
}

pub(super) struct Order {
    pub(super) purpose: Purpose,
    /// The index of the loop that it is about.
    pub(super) index: usize,
    pub(super) request: Request,
}

/// Orders that have been sent once, each by a thread of its own, so that the campaign can go on meanwhile.
pub(super) struct UnderWay(Vec<(Order, JoinHandle<Answer>)>);

impl UnderWay {
    pub(super) fn start(orders: Vec<Order>, api: &Api) -> Self {
        let start = |order: Order| {
            let request = order.request.clone();
            let api = api.clone();
            (order, thread::spawn(move || request.send_once(&api)))
        };
        Self(orders.into_iter().map(start).collect())
    }

    /// Waits until each has been answered, or has failed.
    pub(super) fn until_tried(&self, api: &Api) {
        let open = || self.0.iter().filter(|(_, first_try)| !first_try.is_finished()).count();
        api.patience.wait_until("every request has been tried", open, |count| *count == 0);
    }
}

impl<S: Site> Campaign<S> {
    /// Each fire has a mark of its own, by which a sandbox tells what belongs to its run.
    pub(super) fn fire_order(&mut self, index: usize) -> Order {
        self.counts.fires += 1;
        let body = json!({"inputs": {"MARK": self.counts.fires.to_string()}});
        let request = Request::new(format!("POST {}/fires", self.loops[index].path), body);
        Order { purpose: Purpose::Fire, index, request }
    }

    /// Gives a fire of any loop, and a message to one whose agent repeats it.
    pub(super) fn fire_and_message(&mut self) -> Vec<Order> {
        let index = self.choose();
        let mut orders = vec![self.fire_order(index)];
        orders.extend(self.message_order(self.latest(Kind::Careful)));
        orders
    }

    pub(super) fn carry_out(&mut self, order: Order) -> Value {
        let answer = self.ok(&order.request);
        let is_stopped = self.loops[order.index].stop.is_some();
        assert!(!is_stopped || answer["run_id"].is_null(), "a stopped loop has taken {answer}");
        self.record(&order, &answer);
        answer
    }

    /// Starts the orders, and lets them get a random way before the caller causes a fault.
    pub(super) fn start_before_fault(&mut self, orders: Vec<Order>, api: &Api) -> UnderWay {
        let under_way = UnderWay::start(orders, api);
        for _ in 0..self.rng.u8(..5) {
            drop(Request::get("/healthz").send_once(api));
        }
        under_way
    }

    /// Sends the orders again under their keys. One that had been answered must get the same answer.
    pub(super) fn complete(&mut self, under_way: UnderWay) {
        for (order, first_try) in under_way.0 {
            let first = first_try.join().unwrap();
            let answer = self.ok(&order.request);
            if let Ok((status, first)) = &first {
                assert!(*status < 300, "{} gave {status}: {first}", order.request.line);
            }
            if order.purpose != Purpose::Stop {
                let (_, other) = first.unwrap_or_else(|_| self.send(&order.request));
                assert!(answer["id"].is_string(), "{answer}");
                assert_eq!(pick(&answer, "id run_id"), pick(&other, "id run_id"), "{answer} is not {other}");
            }
            self.record(&order, &answer);
        }
    }

    fn record(&mut self, order: &Order, answer: &Value) {
        let run = answer["run_id"].as_str();
        self.acknowledged.extend(run.map(str::to_owned));
        match order.purpose {
            Purpose::Fire if answer["reason"] == "ended" => self.replace_if_completed(order.index),
            Purpose::Message if run.is_some() => self.steering.record_message(&order.request.body),
            Purpose::Fire | Purpose::Message => {}
            Purpose::Stop => self.record_stop(order.index, answer),
        }
    }
}

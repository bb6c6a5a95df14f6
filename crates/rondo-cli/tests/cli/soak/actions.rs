//! Chooses what the campaign does next, and to which loop.

use serde_json::{Value, json};

use super::{Campaign, Site, SoakLoop, kinds::Kind, requests::Request, text};

impl<S: Site> Campaign<S> {
    pub(super) fn step(&mut self) {
        self.counts.steps += 1;
        let index = self.choose();
        match self.rng.u8(..100) {
            ..55 => drop(self.fire(index)),
            55..64 => self.say(index),
            64..72 => self.say(self.latest(Kind::Careful)),
            72..80 => self.decide(),
            80..85 => self.edit(index),
            85..88 => self.stop(index),
            88..97 => self.resume(index),
            _ => self.post_event(),
        }
    }

    pub(super) fn add(&mut self, kind: Kind) {
        let name = format!("loop-{}", self.loops.len());
        let created = self.ok(&Request::new("POST /v1/loops", kind.keys(&name, self.site.project())));
        let path = format!("/v1/loops/{}", text(&created, "id"));
        self.loops.push(SoakLoop { kind, name, path, stop: None, was_stopped: false });
    }

    /// Follows a loop that says it has ended with another of its kind, unless a stop or an earlier answer explains it.
    pub(super) fn replace_if_completed(&mut self, index: usize) {
        let kind = self.loops[index].kind;
        let has_total = matches!(kind, Kind::Counted | Kind::Spender);
        if has_total && self.loops[index].stop.is_none() && index == self.latest(kind) {
            self.add(kind);
        }
    }

    /// Gives the index of the latest loop of a random kind.
    pub(super) fn choose(&mut self) -> usize {
        let kind = Kind::random(self.plan, &mut self.rng);
        self.latest(kind)
    }

    pub(super) fn latest(&self, kind: Kind) -> usize {
        self.loops.iter().rposition(|loop_| loop_.kind == kind).unwrap()
    }

    /// Fires a loop, and gives the fire.
    pub(super) fn fire(&mut self, index: usize) -> Value {
        let order = self.fire_order(index);
        self.carry_out(order)
    }

    /// The campaign counts on a run from each fire of a quick loop or a holder, so those two keep their mode.
    fn edit(&mut self, index: usize) {
        let mode = self.rng.choice(["allow", "allow", "queue", "join", "skip", "replace"]);
        let patch = json!({"label": self.rng.u32(..).to_string(), "concurrency": {"mode": mode}});
        let loop_ = &self.loops[index];
        if !matches!(loop_.kind, Kind::Quick | Kind::Holder) {
            self.ok(&Request::new(format!("PATCH {}", loop_.path), patch));
        }
    }

    fn post_event(&mut self) {
        self.ok(&Request::new("POST /v1/events", json!({"name": "custom:poke"})));
        self.counts.events += 1;
    }
}

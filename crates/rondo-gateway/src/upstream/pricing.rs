//! Prices a model at the upstream that would serve it. The gateway and every printed worst case use this code.

use rondo_core::{
    definition::{AgentConfig, Definition},
    models::{name::ModelName, variables::ALIAS_PINS},
    prices::{self, Price, Prices},
    problem::Problem,
};

use super::{Platform, Upstream, Upstreams, variables::Deployment};
use crate::address;

impl Upstreams {
    /// Gives the price of a model that a loop names for one of its agents, or `None` if it may be a local one. Where no
    /// upstream is set up, the loop will run on another machine, whose upstream may be local.
    pub fn price(&self, prices: &Prices, config: &AgentConfig, model: &str) -> Option<Price> {
        let may_serve =
            |upstream: &&Upstream| config.builtin().is_none_or(|agent| agent.provider() == upstream.provider);
        let found =
            self.usable().filter(may_serve).map(|upstream| upstream.price(prices, upstream.pinned(model), true));
        found.reduce(|first, second| second.and(first)).unwrap_or_else(|| {
            prices.get(model).or_else(|| (!prices.may_be_local(model)).then(|| prices.dearest_for(model)))
        })
    }

    /// Finds a model with no price that the loop names, for its agent or its reviewer, in an overlay or in a trigger.
    pub fn unpriced_model(&self, prices: &Prices, definition: &Definition) -> Option<String> {
        definition.variants().iter().flat_map(Definition::agents).find_map(|config| {
            config.model().filter(|model| self.price(prices, config, model).is_none()).map(str::to_owned)
        })
    }

    /// Lists the `usd` limits that the owner wrote and that could not be enforced on a model of the loop.
    pub fn unenforceable(&self, prices: &Prices, definition: &Definition) -> Vec<Problem> {
        let caps = definition.limits.caps;
        let written: Vec<_> = [caps.run, caps.day, caps.total].into_iter().filter(|cap| cap.usd_is_written).collect();
        let Some(model) = written.first().and_then(|_| self.unpriced_model(prices, definition)) else {
            return Vec::new();
        };
        written.iter().map(|cap| prices::unpriced(&model).at_key(format!("limits.{}.usd", cap.scope))).collect()
    }
}

impl Upstream {
    /// Gives a model's price, or `None` for a local model. `may_be_unpriced` is false where the run must have a price.
    pub(crate) fn price(&self, prices: &Prices, model: &str, may_be_unpriced: bool) -> Option<Price> {
        if let Some(price) = self.listed_price(prices, model) {
            return Some(price);
        }
        let name = self.priced_name(prices, model);
        let is_cloud = self.platform != Platform::Direct;
        if may_be_unpriced && !is_cloud && address::is_local(&self.base.url) && prices.may_be_local(&name) {
            return None;
        }
        // An alias's pin says what the model is only at a cloud. Elsewhere the model may be any vendor's.
        let dearest = match ALIAS_PINS.iter().find(|(alias, _)| is_cloud && self.pinned(alias) == model) {
            Some((family, _)) => prices.dearest_of_family(family),
            None => prices.dearest_for(&name),
        };
        Some(self.with_surcharge(dearest, &name))
    }

    pub(crate) fn listed_price(&self, prices: &Prices, model: &str) -> Option<Price> {
        let name = self.priced_name(prices, model);
        prices.get(&name).map(|price| self.with_surcharge(price, &name))
    }

    /// Gives the model that Claude Code asks for when it is given this name, which may be one of its aliases.
    fn pinned<'a>(&'a self, name: &'a str) -> &'a str {
        let pin = ALIAS_PINS.iter().find(|(alias, _)| name.trim_end_matches("[1m]") == *alias).map(|(_, pin)| *pin);
        let pinned = self.agent_variables.iter().find(|(variable, _)| Some(variable.as_str()) == pin);
        pinned.map_or(name, |(_, model)| model)
    }

    /// Gives the name under which a model is priced. That is the name as it is sent, which may say what region serves
    /// it. For a deployment it is the model behind the deployment, unless the deployment's own name says more: that it
    /// is the same model in a region, or, in a pair that is written the wrong way round, which model it is.
    fn priced_name(&self, prices: &Prices, name: &str) -> String {
        match self.deployment(name) {
            Some(Deployment { model, name: sent })
                if ModelName::are_one_claude(model, sent) || prices.may_be_local(model) =>
            {
                sent.clone()
            }
            Some(Deployment { model, .. }) => model.clone(),
            None => self.platform.model_name(name),
        }
    }

    /// Adds the region's surcharge, unless the name has a region in it and so has been priced with the surcharge
    /// already.
    fn with_surcharge(&self, price: Price, name: &str) -> Price {
        price.in_region(self.platform.billed_region().filter(|_| ModelName::parse(name).region.is_none()))
    }
}

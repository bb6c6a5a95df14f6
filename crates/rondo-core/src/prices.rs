//! What models cost.
//!
//! Invariant: a name that the table lacks is never cheaper than a listed model of its vendor. Only a local model has no
//! price, which is not the same as a price of zero.

use std::collections::HashMap;

use serde::Deserialize;

use crate::{
    models::{
        name::{ModelName, Vendor},
        usage::{Amount, Usage},
    },
    money::Usd,
    problem::Problem,
    text,
};

/// The table of what each model costs.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Prices {
    models: HashMap<String, Price>,
    /// Further names for listed models, such as `sonnet` or the name of a deployment.
    aliases: HashMap<String, String>,
}

/// A model's rates, in dollars per million tokens. A cache rate that is not given is the next more general one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: Usd,
    pub output: Usd,
    pub cache_read: Option<Usd>,
    pub cache_write: Option<Usd>,
    pub long_cache_write: Option<Usd>,
    /// The most output tokens that one request may ask for.
    pub max_output: Option<u64>,
    pub large: Option<LargePrompt>,
    /// Whether the rates are a stand-in for ones that are not known.
    #[serde(default)]
    pub estimated: bool,
    /// Whether the vendor has stopped selling the model. Its price then says nothing of what a new model may cost.
    #[serde(default)]
    pub retired: bool,
}

/// The dearer rates of a whole request whose input passes a size.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LargePrompt {
    pub above: u64,
    pub input_percent: u16,
    pub output_percent: u16,
}

impl Prices {
    /// Gives the built-in table, with the entries of the user's `prices.toml` laid over it.
    pub fn with_overrides(file: &[u8]) -> Result<Self, Problem> {
        let mut prices = Self::parse(include_str!("prices.toml"))?;
        let own = Self::parse(&text::decode(file)?)?;
        prices.models.extend(own.models);
        if let Some((alias, model)) = own.aliases.iter().find(|(_, model)| prices.listed(model).is_none()) {
            let message = format!("the alias `{alias}` stands for `{model}`, which has no price");
            return Err(Problem::new(message, "correct the model's name, or add it under [models]"));
        }
        prices.aliases.extend(own.aliases);
        Ok(prices)
    }

    fn parse(text: &str) -> Result<Self, Problem> {
        let parsed: Self = toml::from_str(text).map_err(|error| {
            let remedy = "under [models], quote each name and give dollars per million tokens: \"my-model\" = { input = 1.25, output = 10 }";
            let line = error.span().map(|span| text[..span.start].split('\n').count() as u64);
            Problem { line, ..Problem::new(error.message(), remedy) }
        })?;
        Ok(Self {
            models: parsed.models.into_iter().map(|(name, price)| (name.to_lowercase(), price)).collect(),
            aliases: parsed.aliases.into_iter().map(|(alias, model)| (alias.to_lowercase(), model)).collect(),
        })
    }

    /// Gives the price of a model, under any spelling or alias.
    pub fn get(&self, name: &str) -> Option<Price> {
        let name = name.to_lowercase();
        let name = name.trim_end_matches("[1m]");
        let by_alias = |alias: &str| self.listed(self.aliases.get(alias)?);
        self.models.get(name).copied().or_else(|| by_alias(name)).or_else(|| self.listed(name)).or_else(|| {
            let ModelName { model, region, .. } = ModelName::parse(name);
            Some(by_alias(&model)?.in_region(region.as_deref()))
        })
    }

    /// Looks up a name without regard to aliases. A dated snapshot costs what its model does, unless it is listed
    /// itself.
    fn listed(&self, name: &str) -> Option<Price> {
        let ModelName { model, date, region } = ModelName::parse(name);
        let snapshot = date.and_then(|date| self.models.get(&format!("{model}-{date}")));
        let price = snapshot.or(self.models.get(&model)).map(|price| price.in_region(region.as_deref()));
        self.models.get(&name.to_lowercase()).copied().or(price)
    }

    /// Gives a stand-in for the price of a name that the table lacks: that of its vendor's dearest model, or of the
    /// dearest of all if the table has none of that vendor's.
    pub fn dearest_for(&self, name: &str) -> Price {
        let wanted = ModelName::parse(name);
        let has_listed_vendor = matches!(wanted.vendor(), Some(Vendor::Listed(_)));
        let dearest = self.dearest(|listed| {
            (!has_listed_vendor || listed.vendor() == wanted.vendor()) && (wanted.is_pro() || !listed.is_pro())
        });
        dearest.in_region(wanted.region.as_deref())
    }

    /// Gives a stand-in for the price of a deployment that is only known to be of one family of Claude's, such as
    /// `sonnet`.
    pub fn dearest_of_family(&self, family: &str) -> Price {
        self.dearest(|listed| listed.model.starts_with("claude-") && listed.model.contains(family))
    }

    fn dearest(&self, is_wanted: impl Fn(&ModelName) -> bool) -> Price {
        let wanted = self.models.iter().filter(|(name, price)| !price.retired && is_wanted(&ModelName::parse(name)));
        let dearest = wanted.max_by_key(|(name, price)| (price.output, price.rates(), *name));
        Price { max_output: None, estimated: true, ..dearest.map(|(_, price)| *price).unwrap_or_default() }
    }

    /// Whether the name would be that of a local model, if a loopback or private upstream served it.
    pub fn may_be_local(&self, name: &str) -> bool {
        self.get(name).is_none() && ModelName::parse(name).vendor().is_none()
    }
}

/// Writes the note that tells the owner that a model's price is a stand-in.
pub fn estimate_note(model: &str) -> String {
    let has_listed_vendor = matches!(ModelName::parse(model).vendor(), Some(Vendor::Listed(_)));
    format!(
        "`{}` has no known price, so it counts at {}, as an estimate; add it to prices.toml in the data folder",
        text::one_line(model, 100),
        if has_listed_vendor { "its vendor's dearest" } else { "the dearest of any vendor" }
    )
}

/// Explains that a `usd` limit cannot hold `model`.
pub fn unpriced(model: &str) -> Problem {
    Problem::new(
        format!("the model `{}` has no known price, so a dollar limit cannot hold it", text::one_line(model, 100)),
        "add its price to prices.toml in the data folder, or limit `tokens` instead of `usd`",
    )
}

impl Price {
    /// Gives the cost of the tokens, rounded up to the millionth of a dollar.
    pub fn cost(&self, usage: &Usage) -> Usd {
        let large = self.large.filter(|large| usage.all_input() > large.above);
        let (input_percent, output_percent) =
            large.map_or((100, 100), |large| (large.input_percent, large.output_percent));
        let [input, cache_read, cache_write, long_cache_write, output] = self.rates();
        let parts = [
            (usage.input, input, input_percent),
            (usage.cache_read, cache_read, input_percent),
            (usage.cache_write, cache_write, input_percent),
            (usage.long_cache_write, long_cache_write, input_percent),
            (usage.output, output, output_percent),
        ];
        let part = |(tokens, rate, percent): (u64, Usd, u16)| {
            (u128::from(tokens) * u128::from(rate.0)).saturating_mul(percent.into())
        };
        let total = parts.into_iter().map(part).fold(0, u128::saturating_add);
        Usd(total.div_ceil(100 * 1_000_000).try_into().unwrap_or(u64::MAX))
    }

    /// Gives the price at a cloud, which charges a tenth more for serving from one region, and a fifth more in
    /// GovCloud.
    pub fn in_region(&self, region: Option<&str>) -> Self {
        let percent = match region {
            None | Some("global") => return *self,
            Some(region) if region.starts_with("us-gov") => 120,
            Some(_) => 110,
        };
        let [input, cache_read, cache_write, long_cache_write, output] =
            self.rates().map(|rate| Usd(rate.times(percent).0.div_ceil(100)));
        Self {
            input,
            cache_read: Some(cache_read),
            cache_write: Some(cache_write),
            long_cache_write: Some(long_cache_write),
            output,
            ..*self
        }
    }

    /// Lists the rates in the order of the fields of [`Usage`].
    fn rates(&self) -> [Usd; 5] {
        let cache_write = self.cache_write.unwrap_or(self.input);
        let long_cache_write = self.long_cache_write.unwrap_or(cache_write);
        [self.input, self.cache_read.unwrap_or(self.input), cache_write, long_cache_write, self.output]
    }
}

impl Usage {
    /// Gives what these tokens count as against a cap. A model with no price costs no dollars.
    pub fn amount(&self, price: Option<Price>) -> Amount {
        let usd = price.map(|price| price.cost(self)).unwrap_or_default();
        Amount { tokens: self.all_input().saturating_add(self.output), usd }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::definition::Builtin;

    fn built_in() -> Prices {
        Prices::with_overrides(b"").unwrap()
    }

    #[test]
    fn every_kind_of_token_has_its_own_rate() {
        let usage = Usage { input: 1000, cache_read: 1000, cache_write: 1000, long_cache_write: 1000, output: 1000 };
        assert_eq!(built_in().get("claude-sonnet-5-5").unwrap().cost(&usage), Usd(2000 + 100 + 2500 + 4000 + 10_000));
    }

    #[test]
    fn a_large_prompt_makes_the_whole_request_dearer() {
        let cost =
            |input| built_in().get("gpt-6.2-sol").unwrap().cost(&Usage { input, output: 1000, ..Usage::default() });
        assert_eq!((cost(272_000), cost(272_001)), (Usd(544_000 + 10_000), Usd(1_088_004 + 15_000)));
    }

    #[test]
    fn spellings_and_aliases_cost_what_their_model_does() {
        let prices = built_in();
        for (name, model) in [
            ("claude-haiku-4-5-20251001", "claude-haiku-4-5"),
            ("GPT-5-2025-08-07", "gpt-5"),
            ("anthropic/claude-sonnet-5.5", "claude-sonnet-5-5"),
            ("global.anthropic.claude-opus-4-6-v1", "claude-opus-4-6"),
            ("opus[1m]", "claude-opus-5-6"),
            ("anthropic/sonnet", "claude-sonnet-5-6"),
            ("anthropic/claude-opus-4-0", "claude-opus-4"),
        ] {
            assert!(prices.get(name).is_some() && prices.get(name) == prices.get(model), "{name}");
        }
        assert_eq!(prices.get("us.anthropic.claude-haiku-4-5-20251001-v1:0").unwrap().output, Usd(5_500_000));
        assert!(Builtin::ALL.iter().all(|agent| prices.get(agent.default_model()).is_some()));
        assert!(prices.aliases.keys().all(|alias| prices.get(alias).is_some()));
    }

    #[test]
    fn an_unlisted_name_costs_as_much_as_its_vendors_dearest_model() {
        let prices = built_in();
        let names = ["claude-opus-9", "gpt-9", "gpt-9-pro", "gemini-9", "my-deployment"];
        assert!(names.iter().all(|name| prices.get(name).is_none() && prices.dearest_for(name).estimated));
        assert_eq!(names.map(|name| prices.dearest_for(name).output), [50, 75, 180, 75, 75].map(Usd::dollars));
        assert_eq!(names.map(|name| prices.may_be_local(name)), [false, false, false, false, true]);
    }

    #[test]
    fn users_extend_the_table_and_are_told_of_mistakes() {
        let prices = Prices::with_overrides(b"\xef\xbb\xbf[models]\r\nMine = { input = 1, output = 2.5 }\r\n").unwrap();
        assert_eq!(prices.get("mine").unwrap().output, Usd(2_500_000));
        let prices = Prices::with_overrides(b"[aliases]\nProd = 'claude-opus-5-6'").unwrap();
        assert_eq!(prices.get("prod").unwrap().output, Usd::dollars(20));
        assert!(Prices::with_overrides(b"[aliases]\nprod = 'opus-9'").unwrap_err().message.contains("has no price"));
        let problem = Prices::with_overrides(b"[models]\nmine = { input = 1 }").unwrap_err();
        assert_eq!((problem.line, problem.message.as_str()), (Some(2), "missing field `output`"));
    }
}

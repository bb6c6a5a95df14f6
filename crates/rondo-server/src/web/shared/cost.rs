//! Shows money. An estimate is always named as one, and a reservation is never added to what was spent.

use maud::{Markup, html};
use rondo_app::loops::trends::Tally;
use rondo_core::{budget::Cap, money::Usd, run::Cost, units::show_count};

/// Gives a cost in one short line. Tokens stand for a model that has no price, so that it does not look free.
pub(crate) fn in_words(cost: Cost) -> String {
    let parts = [
        (cost.known_usd() > Usd(0)).then(|| cost.known_usd().to_string()),
        (cost.estimated_usd > Usd(0)).then(|| format!("{} estimated", cost.estimated_usd)),
        (cost.unpriced_tokens > 0).then(|| format!("{} tokens with no price", show_count(cost.unpriced_tokens))),
    ];
    let parts: Vec<String> = parts.into_iter().flatten().collect();
    if parts.is_empty() { Usd(0).to_string() } else { parts.join(" + ") }
}

/// Renders a cost, and below it what is reserved.
pub(crate) fn with_reservation(cost: Cost) -> Markup {
    html! { (in_words(cost)) (reservation(cost.reserved_usd)) }
}

pub(crate) fn of_tally(tally: &Tally) -> Cost {
    Cost {
        usd: tally.used.usd,
        estimated_usd: tally.estimated_usd,
        reserved_usd: tally.reserved.usd,
        unpriced_tokens: if tally.used.usd == Usd(0) { tally.used.tokens } else { 0 },
    }
}

/// Renders spend against its cap: in dollars, or in tokens for a model with no price.
pub(crate) fn gauge(tally: &Tally, cap: Cap) -> Markup {
    let cost = of_tally(tally);
    let tokens = cap.tokens.unwrap_or_default();
    let (value, max, spent, most) = match cap.usd.filter(|_| cost.unpriced_tokens == 0) {
        Some(usd) => (cost.usd.0, usd.0, in_words(cost), usd.to_string()),
        None => (tally.used.tokens, tokens, show_count(tally.used.tokens), format!("{} tokens", show_count(tokens))),
    };
    html! {
        span.gauge {
            span { (spent) span.quiet { " of " (most) } }
            progress value=(value) max=(max) data-word=[(value > max / 5 * 4).then_some("near")]
                aria-label="Spend against its cap" {}
            (reservation(cost.reserved_usd))
        }
    }
}

fn reservation(reserved: Usd) -> Markup {
    html! { @if reserved > Usd(0) { small { (reserved) " reserved, not spent" } } }
}

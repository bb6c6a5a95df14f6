//! Feeds the reader random streams that only look like an agent's.

use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};
use serde_json::json;

use super::*;

/// Generates any JSON that is made of the agents' real field names and values.
fn json() -> impl Strategy<Value = Value> {
    let names = "type subtype message content text name input result is_error session_id params turn item questions changes error";
    let words = "text tool_use tool_result init agentMessage commandExecution fileChange mcpToolCall --flag \u{1b}[2Jé";
    let word = |all: &'static str| select(all.split(' ').collect::<Vec<_>>());
    let leaf = prop_oneof![4 => word(words).prop_map(Value::from), 1 => select(vec![json!(null), json!(true), json!(-1), json!(0.5), json!(7), json!(u64::MAX)])];
    leaf.prop_recursive(4, 40, 6, move |inner| {
            prop_oneof![1 => vec(inner.clone(), 0..3).prop_map(Value::from), 4 => vec((word(names), inner), 0..8).prop_map(Value::from_iter)]
        })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn whatever_an_agent_prints_becomes_plain_text(
        format in select(vec![OutputFormat::Text, OutputFormat::Claude, OutputFormat::Codex, OutputFormat::Acp]),
        lines in vec((select(vec!["system", "assistant", "user", "result", "turn/started", "item/started", "item/completed", "turn/completed", "error"]), json(), vec(any::<u8>(), 0..3)), 0..8),
        size in 1..200_usize,
    ) {
        let line = |(kind, mut event, noise): (&str, Value, Vec<u8>)| {
            event.as_object_mut().and_then(|fields| fields.insert((if format == OutputFormat::Codex { "method" } else { "type" }).into(), kind.into()));
            [format!("{event}\n").as_bytes(), &noise, b"\n"].concat()
        };
        let mut reader = Reader { format, ..Reader::new(&AgentConfig::default(), &Mask::default()) };
        let mut events = Vec::new();
        lines.into_iter().flat_map(line).collect::<Vec<u8>>().chunks(size).for_each(|chunk| events.extend(reader.push(Stream::Stdout, chunk)));
        let (last, turn) = reader.finish(0);
        let shown = events.iter().chain(&last).map(Event::transcript).collect::<String>() + &turn.summary + &turn.failure.unwrap_or_default();
        prop_assert_eq!(&text::plain(&shown), &shown);
        prop_assert!(turn.conversation.is_none_or(|id| !id.starts_with('-')));
    }
}

//! Feeds Rondo's own parsers good input that has been damaged at random. Set `PROPTEST_CASES` to run more cases.

#![allow(clippy::unwrap_used)]

mod fuzz {
    use jiff::Timestamp;
    use proptest::{
        prelude::*,
        sample::{Index, select},
        test_runner::RngSeed,
    };
    use rondo_compat::tessl::{Home, read_manifest};
    use rondo_core::schedule::phrase;
    use rondo_core::{
        catalog::templates,
        definition::{Accounts, Definition, FireParameters, LoopFile, Overrides, Purpose, write_file},
        events::{EventFacts, ForgeKind},
        schedule::Schedule,
        text::template::{Inputs, Template},
    };
    use serde_json::json;

    const FILE: &str = r#"---
command: echo "{{ not a template }}"
params: { size: optional }
inputs: { size: "{{ event.a.0 }}" }
overlays: [{ when: { inputs.size: { in: [1, "2"] } }, with: { time: 1h 30m } }]
concurrency: { debounce: 5s, keys: [{ key: "k-{{ event.b.*.c }}-{{ inputs.size }}", limit: 2 }] }
triggers:
  - { cron: "*/5 1-3 L * MON", timezone: Europe/Berlin, catch_up: PT5M }
  - every: 1.5 hours
  - at: 2030-01-01 09:00
  - on: custom:a.*
    when: { event.b.*.c: { any: { matches: '^\Qa.\E\w+$' }, not: { contains: "{{ event.a }}" } }, label: { mentions: "@x" } }
limits: { run: { usd: $1.50, tokens: 1.5M, memory: 4 GiB }, total: { runs: "1,000", time: 7d } }
network: [registries, "*.example.com:443"]
notify: [{ to: "slack:#ci", on: failed }]
protect: ["**/{a,b}/[c-d]*"]
---
Go.
"#;
    const MANIFEST: &str = r#"{"schedules": {"nightly": {"schedule": "weekly on Monday at 09:00", "timezone": "UTC",
        "skill": "file:skills/a", "inputs": {"a": "{{ event.a }}"}}}}"#;
    #[rustfmt::skip]
    const FRAGMENTS: [&str; 36] = [
        "{{", "}}", "{", "}", "[", "]", ",", ": ", "\n", "\r", "\n- ", "\"", "'", "\\", "*", "&a ", "*a", "!", "#", "---\n", ".", "/", "-",
        "0", "99999999999999999999", "1e308", "null", "é", "🦀", "\u{feff}", "\0", "\t", " ", "(?", "\u{202e}", "İ",
    ];

    fn damaged(good: Vec<&'static str>) -> impl Strategy<Value = String> {
        let cuts = prop::collection::vec((any::<Index>(), 0..6_usize, select(&FRAGMENTS[..])), 0..4);
        (select(good), cuts).prop_map(|(good, cuts)| {
            cuts.into_iter().fold(good.to_owned(), |mut text, (place, length, fragment)| {
                let start = text.floor_char_boundary(place.index(text.len() + 1));
                text.replace_range(start..text.floor_char_boundary(start + length), fragment);
                text
            })
        })
    }

    fn exercise(definition: &Definition) {
        let payload = json!({"a": [1, "é"], "b": [{"c": "a.bc"}, null]});
        let slots = definition.next_slots(Timestamp::constant(1_800_000_000, 0), 3);
        assert!(slots.is_sorted() && definition.triggers.iter().all(|trigger| !trigger.in_words().is_empty()));
        let matched = definition.match_event("custom:a.b", &payload, &EventFacts::default(), &Accounts::default());
        let trigger = matched.map(|(index, _)| &definition.triggers[index]);
        let parameters = FireParameters {
            trigger,
            payload: &payload,
            inputs: &Inputs::new(),
            with: &Overrides::default(),
            purpose: Purpose::Task,
        };
        if let Ok(plan) = definition.clone().plan(&parameters) {
            assert!(plan.definition.concurrency.keys(&payload, &plan.inputs).iter().all(|(key, _)| key.len() < 1100));
        }
    }

    #[test]
    fn the_undamaged_inputs_are_good() {
        LoopFile::parse(FILE.as_bytes(), "n").map(drop).unwrap();
        read_manifest(MANIFEST.as_bytes(), &HOME).map(drop).unwrap();
    }

    const HOME: Home<'_> = Home { repo: Some("https://example.com/owner/name"), forge: ForgeKind::Github };

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_loop_file_is_refused_at_a_line_or_works_and_can_be_written_back(text in damaged(vec![FILE, FILE, FILE, templates::ALL[0].1])) {
            match LoopFile::parse(text.as_bytes(), "n") {
                Ok(LoopFile { definition, .. }) => {
                    exercise(&definition);
                    let again = LoopFile::parse(write_file(definition.keys()).unwrap().as_bytes(), "n");
                    prop_assert_eq!(again.map(|file| file.definition.keys().clone()), Ok(definition.keys().clone()));
                }
                Err(problems) => prop_assert!(!problems.is_empty() && problems.iter().all(|problem| !problem.remedy.is_empty())),
            }
        }

        #[test]
        fn a_manifest_is_refused_or_works(text in damaged(vec![MANIFEST])) {
            match read_manifest(text.as_bytes(), &HOME) {
                Ok(entries) => entries.iter().for_each(|entry| exercise(&entry.definition)),
                Err(problems) => prop_assert!(!problems.is_empty()),
            }
        }

        #[test]
        fn a_phrase_that_is_read_is_a_schedule(text in damaged(vec!["weekly on Mon, Tuesdays and fri at 9:30pm", "monthly on 31 at 00:00"])) {
            prop_assert!(phrase::as_cron(&text).into_iter().all(|cron| Schedule::cron(&cron, jiff::tz::TimeZone::UTC).is_ok()));
        }

        #[test]
        fn what_a_template_is_filled_with_is_not_read_again(text in damaged(vec!["a{{ event.a }}b{{inputs.n}}{{ event.*.0 }}"])) {
            let filled = text.parse::<Template>().map(|template| template.fill(&json!({"a": "{{ event.b }}", "b": "SECRET"}), &Inputs::new(), str::to_owned));
            prop_assert!(!filled.unwrap_or_default().contains("SECRET"));
        }
    }
}

//! The bill is true, whatever the provider does and whichever model is asked for.

use std::{
    collections::BTreeSet,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
};

use axum::{Json, http::StatusCode, response::IntoResponse};
use base64::{Engine, prelude::BASE64_STANDARD};
use rondo_core::prices::Prices;
use serde_json::{Value, json};

use crate::support::{
    FIX, FIXED, Project,
    model::{Model, ask, error, events, message, post},
    patience,
    rough::{ALL_FAULTS, RoughProvider, cut_after},
    script::{reply, scripted},
};

fn micros(dollars: &Value) -> i64 {
    (dollars.as_f64().unwrap() * 1e6).round() as i64
}

fn the_known_spend_equals_the_providers_own_log(agent: &str, seed: u64) {
    let rough = RoughProvider::new(seed, &ALL_FAULTS);
    let project = Project::new().model(&rough.model).with_agent_cache();
    let steps: String = (1..=7).map(|step| format!("[[sh:echo {step} > {step}.txt]] ")).collect();
    let instructions = format!("[[sh:sleep 0.3; echo slow-$((6*7))]] [[+sh:echo quick-$((6*7))]] {steps}[[sh:{FIX}]]");
    let ran = project.run(json!({"agent": agent, "checks": [FIXED], "instructions": instructions}));
    let ran = ran.ended("verified", "checks_passed");
    let log = rough.log.lock().unwrap();

    let spend = &ran.run["spend"];
    let [input, cached, output] = log.reported;
    assert_eq!(log.faults_left, []);
    assert_eq!([&spend["input_tokens"], &spend["cache_read_tokens"], &spend["output_tokens"]], [input, cached, output]);
    // Both default models cost $2, $0.10 and $10 a million.
    assert_eq!(micros(&spend["usd"]) - micros(&spend["estimated_usd"]), (input * 2 + cached / 10 + output * 10) as i64);
    assert!((1..200_000).contains(&micros(&spend["estimated_usd"])), "{spend}");
    let transcript = ran.file("transcript.log");
    for word in ["slow", "quick"] {
        assert!(transcript.contains(&format!("echo {word}-$((6*7))\n    {word}-42\n")), "{transcript}");
    }
}

#[test]
fn claude_rides_out_a_rough_provider_and_the_bill_is_right() {
    the_known_spend_equals_the_providers_own_log("claude", 14);
}

#[test]
fn codex_rides_out_a_rough_provider_and_the_bill_is_right() {
    the_known_spend_equals_the_providers_own_log("codex", 15);
}

#[test]
fn every_model_that_a_pinned_agent_knows_has_a_price() {
    let model = scripted(100);
    let project = Project::new().model(&model).with_agent_cache();
    let listed = |agent: &str, command: &str| {
        let ran = project.run(json!({"agent": agent, "command": command})).ended("unverified", "no_checks");
        ran.text("summary").lines().map(str::to_owned).collect::<BTreeSet<_>>()
    };
    let codex_models = listed("codex", r#"codex debug models 2>/dev/null | grep -o '"slug":"[^"]*' | cut -c 9-"#);
    // Claude Code prints no catalogue, so its program is searched. A date is not a minor version.
    let pattern = r"claude-(opus|sonnet|haiku|fable|mythos)-\d(-\d(?!\d{7}))?";
    let claude_models =
        listed("claude", &format!("LC_ALL=C grep -aoP '{pattern}' $(readlink -f $(which claude)) | sort -u"));
    assert!(
        codex_models.contains("gpt-6.2-sol") && claude_models.contains("claude-sonnet-5-5"),
        "{codex_models:?} {claude_models:?}"
    );
    let prices = Prices::with_overrides(b"").unwrap();
    assert_eq!(codex_models.iter().chain(&claude_models).find(|name| prices.get(name).is_none()), None);

    for alias in ["sonnet", "opus", "haiku", "fable"] {
        let ran = project.run(json!({"agent": "claude", "model": alias, "limits": {"run": {"usd": 2}}}));
        let sent = model.calls().pop().unwrap().body["model"].take();
        assert_eq!(ran.ended("unverified", "no_checks").run["spend"]["estimated"], false);
        assert_eq!(prices.get(alias), prices.get(sent.as_str().unwrap()), "{alias} is {sent}");
    }
}

#[test]
fn the_default_cap_holds_whatever_name_the_agent_sends() {
    for (name, dollars_a_million) in [("claude-opus-9", 50), ("anything", 75)] {
        let model = Model::using(10);
        let keys =
            json!({"model": "claude-sonnet-5-5", "command": format!("while :; do {}; done", ask(name, 9, 30_000))});
        let ran = Project::new().model(&model).run(keys).ended("failed", "over_budget");
        let served: u64 = model.calls().iter().map(|call| call.body["max_tokens"].as_u64().unwrap()).sum();
        assert!((4_900_000..=5_000_000).contains(&(served * dollars_a_million)), "{name}: {served}");
        assert!(ran.run["spend"]["usd"] == ran.run["spend"]["estimated_usd"] && ran.notes().contains("dearest"));
    }
}

#[test]
fn the_worst_case_is_unknown_only_for_a_local_model_wherever_the_loop_names_it() {
    let model = Model::using(10);
    let worst_case = |project: &Project, name: &str| {
        project.write_loop(json!({"agent": "claude", "reviewer": {"agent": "claude", "model": name}}));
        project.rondo(&["check", ".rondo/task.md", "--json"]).run["loops"][0]["worst_case"]["day_usd"].take()
    };
    let local = Project::new().model(&model);
    let public = Project::new().env("ANTHROPIC_API_KEY", "made-up");
    let found = [worst_case(&local, "claude-opus-9"), worst_case(&local, "qwen3"), worst_case(&public, "qwen3")];
    assert_eq!(found, [json!(25.0), json!(null), json!(25.0)]);
}

#[test]
fn a_routers_own_bill_or_a_dearer_model_that_answered_settles_the_call() {
    for (more, usd) in [
        (json!({"usage": {"prompt_tokens": 1000, "completion_tokens": 1000, "cost": 0.25}}), 0.25),
        (json!({"usage": {"prompt_tokens": 1000, "completion_tokens": 1000, "cost": 0}}), 0.012),
        (json!({"usage": {"prompt_tokens": 1000, "completion_tokens": 1000}, "model": "openai/gpt-6-astra"}), 0.06),
    ] {
        let model = Model::new(move |_| Json(more.clone()).into_response());
        let command = post("/v1/chat/completions", &json!({"model": "openai/gpt-6.2-sol", "models": ["other"]}));
        let ran = Project::new().model(&model).run(json!({"command": command}));
        assert_eq!((&ran.run["spend"]["usd"], &model.calls()[0].body["models"]), (&json!(usd), &Value::Null));
    }
}

/// Gives a shell line that posts a Responses request with this many turns of 300 kB each, and prints the status.
fn long_conversation(turns: usize) -> String {
    let turn = r#"{\"role\":\"user\",\"content\":\"$(printf %300000s)\"}"#;
    let body = format!(r#"{{\"model\":\"gpt-6.2-sol\",\"stream\":true,\"input\":[{}]}}"#, vec![turn; turns].join(","));
    format!("echo \"{body}\" | {}", post("/v1/responses", &json!(0)).replace("-d '0'", "-o /dev/null -d @-"))
}

#[test]
fn a_long_conversation_needs_no_counting_route_in_a_later_attempt_or_when_it_is_cut() {
    let is_cut = Arc::new(AtomicBool::new(true));
    let model = Model::new(move |request| match request.raw.1.len() as u64 / 4 {
        _ if request.is_token_count() => StatusCode::NOT_FOUND.into_response(),
        200_000.. if is_cut.swap(false, Ordering::SeqCst) => cut_after(&json!({"type": "response.created"})),
        tokens => {
            let usage =
                json!({"input_tokens": tokens, "input_tokens_details": {"cached_tokens": tokens}, "output_tokens": 9});
            events(&[json!({"type": "response.completed", "response": {"usage": usage}})])
        }
    });
    let growing: Vec<String> = [1, 2, 3, 3].map(long_conversation).into();
    let command = format!("if [ -e first ]; then {}; {FIX}; else touch first; {}; fi", growing[3], growing.join("; "));
    let ran = Project::new()
        .with_patience(patience::FLOOD)
        .model(&model)
        .run(json!({"command": command, "checks": FIXED, "evidence": false}));
    let ran = ran.ended("verified", "checks_passed");

    // The last request's 900 kB, taken as tokens, would cost $4.50 and leave no room for output.
    assert!(model.calls().iter().all(|call| call.body["max_output_tokens"] == 64_000), "{}", ran.stdout);
    assert!(ran.run["spend"]["estimated_usd"].as_f64().unwrap() < 0.7, "{}", ran.stdout);
}

#[test]
fn a_small_document_and_many_small_pictures_need_no_counting_route() {
    let model = Model::new(|request| if request.is_token_count() { error(529, json!({})) } else { message(900, 9) });
    let pdf = json!({"type": "document", "source": {"type": "base64", "data": BASE64_STANDARD.encode("%PDF-1.4 <</Type/Page>>")}});
    let gif = json!({"type": "input_image", "image_url": format!("data:image/gif;base64,{}", BASE64_STANDARD.encode(b"GIF89a\x08\0\x08\0\0\0\0;"))});
    let calls = [
        post("/v1/messages", &json!({"model": "claude-opus-5-6", "messages": [{"content": [pdf]}]})),
        post("/v1/responses", &json!({"model": "gpt-6.2-sol", "input": [{"content": vec![gif; 30]}]})),
    ];
    Project::new().model(&model).run(json!({"command": calls.join("; ")})).ended("unverified", "no_checks");
    assert_eq!(model.calls().len(), 2);
}

#[test]
fn an_output_limit_that_rondo_added_gives_way_to_the_context_and_a_cut_is_noted() {
    let model = Model::new(|request| match request.body["max_completion_tokens"].as_u64().unwrap() {
        5000.. => error(400, json!({"message": "This model's maximum context length is 8192 tokens."})),
        limit => {
            let usage = json!({"prompt_tokens": 9, "completion_tokens": limit});
            Json(json!({"choices": [{"finish_reason": "length"}], "usage": usage})).into_response()
        }
    });
    let ran =
        Project::new().model(&model).run(json!({"command": post("/v1/chat/completions", &json!({"model": "qwen3"}))}));
    assert!(
        ran.text("summary").ends_with(" 200") && ran.notes().contains("a reply was cut at 4k tokens"),
        "{}",
        ran.stdout
    );
}

#[test]
fn a_reply_that_the_agent_hangs_up_on_is_still_booked_as_it_was_billed() {
    let (release, released) = mpsc::channel::<()>();
    let released = Arc::new(Mutex::new(released));
    let model = Model::new(move |_| {
        released.lock().unwrap().recv().unwrap();
        message(10, 50_000)
    });
    let project = Project::new().model(&model);
    let impatient = ask("claude-sonnet-5-5", 9, 50_000).replace("curl", "curl -m 1");
    let running =
        project.start(json!({"command": format!("{impatient}; touch gave-up; until [ -e go ]; do sleep 0.01; done")}));
    project.until_live_file("gave-up");
    release.send(()).unwrap();
    running.until_it_says("spent so far: $0.50,");
}

#[test]
fn requests_that_wait_for_room_say_so() {
    let model = Model::silent();
    let call = ask("claude-opus-5-6", 9, 128_000);
    let running =
        Project::new().model(&model).start(json!({"command": format!("for n in 1 2 3; do {call} & done; wait")}));
    running.until_it_says("model requests waited for each other");
}

#[test]
fn a_wrong_base_url_is_not_blamed_on_the_model() {
    let model = Model::new(|request| {
        if request.path.starts_with("/v1/") { reply(request, 100) } else { StatusCode::NOT_FOUND.into_response() }
    });
    let project =
        Project::new().model(&model).with_agent_cache().env("ANTHROPIC_BASE_URL", format!("{}/api", model.url));
    let ran = project.run(json!({"agent": "claude"})).ended("failed", "setup_failed");
    assert!(ran.text("detail").contains("check ANTHROPIC_BASE_URL"), "{}", ran.stdout);
}

#[test]
fn a_web_page_or_a_last_event_with_no_blank_line_costs_nothing() {
    let overloaded = r#"data: {"type": "error", "error": {"type": "overloaded_error"}}"#;
    for (kind, body, reason) in
        [("text/html", "<!doctype html>Sign in", "setup_failed"), ("text/event-stream", overloaded, "rate_limited")]
    {
        let model = Model::new(move |_| ([("content-type", kind)], body).into_response());
        let command = format!("{}; exit 1", ask("claude-sonnet-5-5", 9, 9));
        let ran = Project::new().model(&model).run(json!({"command": command})).ended("failed", reason);
        assert_eq!(ran.run["spend"]["usd"], 0.0);
    }
}

#[test]
fn an_output_limit_that_rondo_added_gives_way_to_a_rate_limit_inside_a_stream() {
    let too_large =
        json!({"code": "rate_limit_exceeded", "message": "Request too large: Limit 30000, Requested 70000."});
    let model = Model::new(move |request| match request.body["max_output_tokens"].as_u64() {
        Some(20_000..) => events(&[json!({"type": "response.failed", "response": {"error": too_large}})]),
        _ => reply(request, 100),
    });
    let keys = json!({"agent": "codex", "checks": FIXED, "instructions": format!("[[sh:{FIX}]]")});
    Project::new().model(&model).with_agent_cache().run(keys).ended("verified", "checks_passed");
    assert_eq!(model.count(|request| request.body["max_output_tokens"] == 64_000), 1);
}

#[test]
fn a_reviewer_that_gives_up_on_a_rate_limit_is_started_again() {
    let is_limited = Arc::new(AtomicBool::new(true));
    let model =
        Model::new(move |request| match !request.is_token_count() && is_limited.swap(false, Ordering::SeqCst) {
            true => ([("retry-after", "1")], error(429, json!({"code": "rate_limit_exceeded"}))).into_response(),
            false => reply(request, 100),
        });
    let accept = r#"[[sh:echo '{"status": "accept"}' > $RONDO_OUT/result.json]]"#;
    let keys = json!({"command": FIX, "checks": FIXED, "reviewer": {"agent": "codex", "instructions": accept}});
    let ran = Project::new().model(&model).with_agent_cache().run(keys).ended("verified", "checks_passed");
    assert_eq!(ran.run["review"]["verdict"], "accept", "{}", ran.stdout);
}

#[test]
fn a_reviewer_that_is_not_required_and_stays_rate_limited_costs_only_its_verdict() {
    let model = Model::new(|request| match request.body["input"].to_string().contains("_call_output") {
        true => ([("retry-after", "1")], error(429, json!({"code": "rate_limit_exceeded"}))).into_response(),
        false => reply(request, 100),
    });
    let keys = json!({"command": FIX, "checks": FIXED, "reviewer": {"agent": "codex", "instructions": "[[sh:ls]]"}});
    let ran = Project::new().model(&model).with_agent_cache().run(keys).ended("verified", "checks_passed");
    assert!(ran.run["review"]["summary"].as_str().unwrap().contains("rate-limited"), "{}", ran.stdout);
    assert_eq!(ran.file("transcript.log").matches("== Review").count(), 4);
}

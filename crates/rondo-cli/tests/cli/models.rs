//! The model proxy as an agent sees it.

use std::sync::{Arc, Mutex};

use axum::{body::Body, http::StatusCode, response::IntoResponse};
use futures_util::{StreamExt, stream};
use serde_json::json;
use tokio::sync::oneshot;

use crate::support::{
    KEY, Project,
    model::{Model, ask, event, events, post},
    pick,
};

#[test]
fn a_chat_stream_is_metered_and_carries_the_real_key_only_upstream() {
    let usage = json!({"prompt_tokens": 1000, "prompt_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 300}, "completion_tokens": 10});
    let model = Model::new(move |_| {
        events(&[json!({"choices": [{"delta": {"content": "hello"}}]}), json!({"choices": [], "usage": usage})])
    });
    let body = json!({"model": "gpt-6.2-sol", "stream": true, "messages": [], "web_search_options": {}});
    let command = format!(
        r#"curl -s -H "authorization: Bearer $OPENAI_API_KEY" -d '{body}' "$OPENAI_BASE_URL/chat/completions""#
    );
    let ran = Project::new().model(&model).run(json!({"command": command})).ended("unverified", "no_checks");

    let call = &model.calls()[0];
    let sent = json!({"model": "gpt-6.2-sol", "stream": true, "messages": [], "max_completion_tokens": 64_000,
                      "stream_options": {"include_usage": true}});
    assert_eq!((call.path.as_str(), call.key(), &call.body), ("/v1/chat/completions", KEY, &sent));
    assert!(
        ran.text("summary").contains("hello") && ran.run["notes"][0].as_str().unwrap().contains("web_search_options")
    );
    // The call costs 100 × $2, 600 × $0.10, 300 × $2.50 and 10 × $10 a million.
    assert_eq!((&ran.run["spend"]["usd"], &ran.run["spend"]["cache_write_tokens"]), (&json!(0.00111), &json!(300)));
}

#[test]
fn a_reply_is_passed_on_as_it_arrives_and_is_estimated_when_cut_off() {
    let (cut, was_cut) = oneshot::channel::<()>();
    let was_cut = Arc::new(Mutex::new(Some(was_cut)));
    let model = Model::new(move |_| {
        let first =
            event(&json!({"type": "message_start", "message": {"usage": {"input_tokens": 5, "output_tokens": 1}}}));
        let end = stream::once(was_cut.lock().unwrap().take().unwrap()).map(|_| Err(std::io::Error::other("cut")));
        ([("content-type", "text/event-stream")], Body::from_stream(stream::iter([Ok(first)]).chain(end)))
            .into_response()
    });
    let project = Project::new().model(&model);
    let running =
        project.start(json!({"command": format!("{} > reply; echo curl: $?", ask("claude-sonnet-5-5", 9, 200))}));
    project.patience.wait_for_words("message_start", || project.live_file("reply").unwrap_or_default());
    cut.send(()).unwrap();

    let ran = running.wait().ended("unverified", "no_checks");
    assert_eq!((ran.text("summary"), &ran.run["spend"]["estimated"]), ("curl: 18", &json!(true)));
    // Five tokens of input and one of output were reported, and a second allows for all the rest of the output.
    assert_eq!(pick(&ran.run["spend"], "usd estimated_usd tokens"), json!([0.00201, 0.00199, 205]));
    assert!(ran.stderr.contains("$0.0020 ($0.0020 of it estimated)"), "{}", ran.stderr);
}

#[test]
fn only_known_routes_with_the_runs_token_are_forwarded() {
    let model = Model::using(10);
    let by_url = json!({"model": "m", "messages": [{"content": [{"type": "image", "source": {"type": "url"}}]}]});
    let calls = [
        ask("m", 1, 9).replace("$ANTHROPIC_API_KEY", "guess"),
        post("/v1/files", &json!({})),
        post("/v1/messages/batches", &json!({})),
        post("/v1/messages", &json!([])),
        post("/v1/messages", &by_url),
        format!("head -c 33M /dev/zero | {}", post("/v1/messages", &json!(0)).replace("-d '0'", "--data-binary @-")),
    ];
    let command = format!("{{ {}; }} | grep -o '[0-9]*$' | xargs", calls.join("; "));
    let ran = Project::new().model(&model).run(json!({"command": command}));
    assert_eq!((ran.text("summary"), model.calls().len()), ("401 404 404 400 400 413", 0));
}

#[test]
fn setup_and_checks_can_call_no_model() {
    let model = Model::using(10);
    let refused = |token: &str| {
        format!("ANTHROPIC_BASE_URL=$http_proxy ANTHROPIC_API_KEY={token}; {} | grep ' 401$'", ask("m", 1, 9))
    };
    let keys = json!({"setup": [refused("")], "command": "echo $ANTHROPIC_API_KEY > token", "checks": [refused("$(cat token)")]});
    Project::new().model(&model).run(keys).ended("verified", "checks_passed");
    assert_eq!(model.calls().len(), 0);
}

#[test]
fn a_providers_refusal_costs_nothing_hides_the_key_and_explains_the_failure() {
    let model =
        Model::new(|request| (StatusCode::TOO_MANY_REQUESTS, format!("slow down, {}", request.key())).into_response());
    let ran = Project::new().model(&model).run(json!({"command": format!("{}; exit 1", ask("m", 1, 9))}));
    let ran = ran.ended("failed", "rate_limited");
    assert_eq!((ran.text("summary"), &ran.run["spend"]["tokens"]), ("slow down, [key] 429", &json!(0)));
}

#[test]
fn a_command_is_told_of_a_missing_key() {
    let ran = Project::new().run(json!({"command": ask("m", 1, 9)})).ended("unverified", "no_checks");
    assert!(
        ran.text("summary").ends_with(" 403")
            && ran.run["notes"][0].as_str().unwrap().contains("export ANTHROPIC_API_KEY")
    );
}

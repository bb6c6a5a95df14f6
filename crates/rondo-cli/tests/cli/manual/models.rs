//! guides/models.md. Only `--test-upstream` and the org's run call a model, and both call a double on loopback.

use serde_json::json;

use super::reader::Reader;
use crate::support::{
    Project,
    cloud::{SECRET, cloud, service_account},
    model::{Model, Request, ask},
    server::Server,
};

/// The sections that one `rondo doctor` confirms together, with the line that the page promises for each.
const SETUPS: [&[(&str, &str)]; 5] = [
    &[
        ("Anthropic", "anthropic  https://api.anthropic.com, with ANTHROPIC_API_KEY"),
        ("OpenAI", "openai     https://api.openai.com, with OPENAI_API_KEY"),
    ],
    &[
        ("Amazon Bedrock", "https://bedrock-runtime.eu-west-1.amazonaws.com, with AWS_BEARER_TOKEN_BEDROCK"),
        ("OpenAI's models on Bedrock", "https://bedrock-mantle.eu-west-1.api.aws, with AWS_BEARER_TOKEN_BEDROCK"),
    ],
    &[
        ("Google Vertex AI", "https://aiplatform.googleapis.com, with GOOGLE_APPLICATION_CREDENTIALS"),
        ("Azure OpenAI", "https://acme.openai.azure.com, with AZURE_OPENAI_API_KEY"),
    ],
    &[("Microsoft Foundry", "https://acme.services.ai.azure.com, with ANTHROPIC_FOUNDRY_API_KEY")],
    &[("A local model", "openai     http://127.0.0.1:8081, with OPENAI_API_KEY")],
];

#[test]
fn each_way_of_buying_models_selects_its_upstream() {
    let router = Model::using(10);
    let server = Server::on(None, Project::new(), &[]);
    let (private_key, _) = service_account(&server.project);
    let account = json!({"type": "service_account", "client_email": "rondo@example.com", "private_key": private_key,
                         "token_uri": format!("{}/token", router.url)});
    server.project.write("home/service-account.json", account.to_string());
    server.project.write("repo/key.txt", SECRET);
    // If the page's address changes, the test must fail before it sends a request there.
    let only_to_the_double = format!(r#"test "$ANTHROPIC_BASE_URL" = {}; rondo doctor --test-upstream"#, router.url);
    // The keys are written into the blocks, so that none outlasts its section.
    let mut reader = Reader::new("guides/models.md", &server.project)
        .replacing("=...", &format!("={SECRET}"))
        .replacing("https://llm.example.com", &router.url)
        .replacing("rondo doctor --test-upstream", &only_to_the_double);

    for setup in SETUPS {
        for (section, _) in setup {
            reader.follow(section);
        }
        let printed = reader.follow("Check the setup");
        for (section, line) in setup {
            assert!(printed.contains(line), "{section}: {printed}");
        }
        reader.forget_variables();
    }

    reader.follow("A router or company gateway");
    reader.follow("Deployments");
    let printed = reader.follow("Send a test request");
    assert!(
        printed.contains("with ANTHROPIC_AUTH_TOKEN and the headers x-team: claude-sonnet-5-5 answered"),
        "{printed}"
    );
    let call = &router.calls()[0];
    assert_eq!((call.key(), call.header("x-team")), (SECRET, "payments"));
    assert_eq!(call.body["model"], "shop-sonnet");
    reader.forget_variables();

    let path = ("/anthropic/v1/messages", Some("eu.anthropic.claude-sonnet-5-5"));
    let bedrock = cloud(path, |request: &Request| request.key() == SECRET, |_| false);
    server.ok("POST /v1/secrets", json!({"name": "ANTHROPIC_BEDROCK_BASE_URL", "value": bedrock.url}));
    reader.follow("For an org");
    let run = server.run(json!({"command": ask("claude-sonnet-5-5", 1, 99)}));
    assert!(run["summary"].as_str().unwrap().ends_with(" 200") && bedrock.calls().len() == 1, "{run}");
    reader.finish();
}

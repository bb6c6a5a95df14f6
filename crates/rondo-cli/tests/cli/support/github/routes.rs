//! What the double answers. Only `maintainer` may write.

use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde_json::{Value, json};

use super::{GitHubState, now};

impl GitHubState {
    pub(super) fn answer(&mut self, line: &str, query: &str, body: &Value, token: &str) -> (u16, Value) {
        let (method, route) = line.split_once(' ').unwrap();
        let is_for_the_app = route == "/installation" || route.starts_with("/app");
        if !(if is_for_the_app { self.is_app_token(token) } else { self.accepts_token(token) }) {
            return (401, json!({"message": "Bad credentials"}));
        }
        let listed = self.lists.get(route).cloned().unwrap_or_default();
        let numbered = |list: &str, number: &str| {
            self.lists.get(list)?.iter().find(|it| it["number"] == number.parse::<u64>().unwrap()).cloned()
        };
        let found = match (method, &route.split('/').skip(1).collect::<Vec<_>>()[..]) {
            ("POST", ["app", "installations", "7", "access_tokens"]) => {
                assert_eq!(body, &json!({"repositories": ["app"]}));
                let token = format!("ghs_made_up_{}", self.minted.len());
                let expires_at = now() + self.token_life;
                self.minted.push((token.clone(), expires_at));
                return (201, json!({"token": token, "expires_at": expires_at}));
            }
            ("POST", _) => return self.write(route, body),
            (_, []) => Some(json!({"full_name": "acme/app", "default_branch": "main"})),
            (_, ["user"]) => Some(json!({"login": "maintainer", "user_view_type": "private"})),
            (_, ["app"]) => Some(json!({"id": 7, "slug": "made-up-app"})),
            (_, ["installation"]) => Some(json!({"id": 7})),
            (_, ["collaborators", user, "permission"]) => {
                Some(json!({"permission": if *user == "maintainer" { "write" } else { "read" }}))
            }
            (_, ["branches", name]) => Some(json!({"commit": {"sha": self.tip(name)}})),
            (_, ["compare", range]) => {
                let counted = self.git().args(["rev-list", "--count", &range.replace("...", "..")]).output().unwrap();
                let count = String::from_utf8(counted.stdout).unwrap().trim().parse::<u64>().ok();
                count.map(|count| json!({"total_commits": count}))
            }
            (_, ["issues", number]) => numbered("/issues", number),
            (_, ["pulls", number]) => numbered("/pulls", number).map(|pull| self.with_head(pull)),
            (_, ["pulls"]) => {
                let is_asked_for = |pull: &&Value| match query.split_once("head=acme:") {
                    Some((_, branch)) => pull["head"]["ref"] == branch,
                    None => pull["state"] == "open",
                };
                Some(listed.iter().filter(is_asked_for).map(|pull| self.with_head(pull.clone())).collect())
            }
            (_, ["commits", _, "status"]) => Some(json!({"statuses": listed})),
            (_, ["commits", _, "check-runs"]) => Some(json!({"check_runs": listed})),
            (_, ["actions", "jobs", _, "logs"]) => return (302, json!({})),
            _ => Some(listed.into()),
        };
        found.map_or((404, json!({"message": "Not Found"})), |found| (200, found))
    }

    /// Answers the one GraphQL mutation that Rondo sends. A refusal has the status 200 too.
    pub(super) fn convert_to_draft(&mut self, request: &Value) -> Value {
        assert!(request["query"].as_str().unwrap().contains("convertPullRequestToDraft(input: {pullRequestId: $id})"));
        if self.faults.contains_key("POST /graphql") {
            return json!({"errors": [{"type": "FORBIDDEN", "message": "Resource not accessible by integration"}]});
        }
        let mut pulls = self.lists.get_mut("/pulls").unwrap().iter_mut();
        pulls.find(|pull| pull["node_id"] == request["variables"]["id"]).unwrap()["draft"] = true.into();
        json!({"data": {"convertPullRequestToDraft": {"clientMutationId": null}}})
    }

    fn write(&mut self, route: &str, body: &Value) -> (u16, Value) {
        let number = 100 + self.lists.values().map(Vec::len).sum::<usize>();
        let mut created = json!({"body": body["body"], "html_url": format!("{}/acme/app{route}/{number}", self.url)});
        if route == "/pulls" {
            let side = |name: &Value| json!({"ref": name, "repo": {"id": 1}});
            created["head"] = side(&body["head"]);
            created["base"] = side(&body["base"]);
            created["draft"] = body["draft"].clone();
            created["created_at"] = json!(now());
            created["node_id"] = format!("PR_{number}").into();
        }
        if route.ends_with("/labels") {
            return (200, body["labels"].as_array().unwrap().iter().map(|name| json!({"name": name})).collect());
        } else if route.ends_with("/reactions") {
            created = json!({"content": body["content"]});
        } else if !route.ends_with("/comments") {
            created["number"] = number.into();
            created["title"] = body["title"].clone();
            created["state"] = "open".into();
        }
        self.lists.entry(route.to_owned()).or_default().push(created.clone());
        (201, created)
    }

    fn with_head(&self, mut pull: Value) -> Value {
        pull["head"]["sha"] = self.tip(pull["head"]["ref"].as_str().unwrap()).into();
        pull
    }

    fn tip(&self, branch: &str) -> String {
        let printed = self.git().args(["rev-parse", "-q", "--verify", branch]).output().unwrap().stdout;
        String::from_utf8(printed).unwrap().trim().to_owned()
    }

    fn is_app_token(&self, token: &str) -> bool {
        let mut rules = Validation::new(Algorithm::RS256);
        rules.set_issuer(&["1234"]);
        let claims = jsonwebtoken::decode::<Value>(token, &DecodingKey::from_rsa_pem(&self.app_key).unwrap(), &rules);
        claims.is_ok_and(|it| it.claims["exp"].as_i64().unwrap() <= now().as_second() + 600)
    }
}

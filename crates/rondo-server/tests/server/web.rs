//! The web app's sessions and defences. What a person sees is tested in a browser.

use rondo_testkit::{TestApp, on_both};
use serde_json::json;

use crate::client::{Client, ORIGIN, server, text};

on_both!(
    a_session_has_its_keys_rights_and_ends_with_it,
    another_site_can_neither_send_a_form_nor_be_sent_to,
    an_edit_that_has_been_overtaken_is_refused,
    a_key_made_with_the_forms_defaults_is_its_users_and_has_their_rights,
    a_git_agents_version_is_the_ref_that_runs,
);

/// Gives a browser that shows one of the server's own pages, and has no session.
fn browser(client: &Client) -> Client {
    client.with_key("").with_header("origin", ORIGIN)
}

/// Gives the cookie of a new session for the client's key.
async fn session(client: &Client) -> String {
    let reply = browser(client).send("POST /sign-in", &format!("key={}", client.key)).await;
    reply.headers["set-cookie"].to_str().unwrap().split(';').next().unwrap().to_owned()
}

async fn signed_in(client: &Client) -> Client {
    browser(client).with_header("cookie", &session(client).await)
}

async fn page_status(browser: &Client, path: &str) -> u16 {
    browser.send(&format!("GET {path}"), "").await.status
}

/// Gives the page of a loop from its path in the API.
fn page_of(loop_path: &str) -> &str {
    loop_path.trim_start_matches("/v1")
}

async fn a_session_has_its_keys_rights_and_ends_with_it(app: TestApp) {
    let admin = server(app).await;
    let personal = admin.create_loop("the-admins-own", json!({"visibility": "personal"})).await;
    let team = admin.create_loop("the-teams-own", json!({"visibility": "team"})).await;
    let team = page_of(&team);
    let run = admin.fire(&personal).await;
    let reader = admin.new_key(Some("reader"), json!(["read"])).await;
    let one = signed_in(&reader).await;
    let other = signed_in(&reader).await;

    let pages = [
        (team, 200),
        (page_of(&personal), 404),
        (&format!("/runs/{run}"), 404),
        (&format!("/runs/{run}/transcript"), 404),
        ("/keys", 403),
        ("/v1/loops", 401),
    ];
    for (path, status) in pages {
        assert_eq!(page_status(&one, path).await, status, "{path}");
    }
    for tab in ["fires", "pulls", "revisions", "audit"] {
        assert_eq!(page_status(&one, &format!("{team}?tab={tab}")).await, 200, "{tab}");
    }
    let overview = one.send("GET /loops", "").await;
    assert_eq!(overview.status, 200);
    assert_eq!(["the-admins-own", "the-teams-own"].map(|name| text(&overview.body).contains(name)), [false, true]);
    let forms = [
        (format!("POST {team}/order"), "order=stop"),
        (format!("POST {team}/fire"), ""),
        ("POST /loops/new".into(), "do=save&name=n&command=true"),
    ];
    for (line, body) in forms {
        assert_eq!(one.send(&line, body).await.status, 403, "{line}");
    }

    assert_eq!(one.send("POST /sign-out", "").await.status, 303);
    assert_eq!((page_status(&one, "/").await, page_status(&other, "/").await), (303, 200));
    let key = admin.get("/v1/keys").await["keys"][0]["id"].take();
    admin.ok(&format!("DELETE /v1/keys/{}", text(&key)), json!({})).await;
    assert_eq!(page_status(&other, "/").await, 303);
}

async fn another_site_can_neither_send_a_form_nor_be_sent_to(app: TestApp) {
    let admin = server(app).await;
    let path = admin.create_loop("n", json!({})).await;
    let sign_in = format!("key={}", admin.key);
    let with_no_origin = admin.with_key("").with_header("cookie", &session(&admin).await);
    let forgeries = [
        with_no_origin.with_header("origin", "null"),
        with_no_origin.with_header("origin", &format!("{ORIGIN}:1")),
        with_no_origin.with_header("origin", ORIGIN).with_header("sec-fetch-site", "same-site"),
        with_no_origin,
    ];
    for forged in forgeries {
        assert_eq!(forged.send(&format!("POST {}/order", page_of(&path)), "order=stop").await.status, 403);
        assert_eq!(forged.send("POST /sign-in", &sign_in).await.status, 403);
    }
    assert_eq!(admin.get(&path).await["status"], "active");

    let padded = format!("{sign_in}&next={}", "x".repeat(20_000));
    assert_eq!(browser(&admin).send("POST /sign-in", &padded).await.status, 413);
    for next in ["/inbox", "//example.com", "/%5Cexample.com", "/%09/example.com", "https://example.com"] {
        let reply = browser(&admin).send("POST /sign-in", &format!("{sign_in}&next={next}")).await;
        assert_eq!(reply.headers["location"], if next == "/inbox" { next } else { "/" }, "{next}");
    }
    let behind_a_proxy = browser(&admin).with_header("x-forwarded-proto", "https");
    let headers = behind_a_proxy.send("POST /sign-in", &sign_in).await.headers;
    let cookie = headers["set-cookie"].to_str().unwrap();
    assert!(cookie.starts_with("__Host-") && cookie.contains("; HttpOnly; SameSite=Lax; Secure; Path=/"), "{cookie}");
    assert!(headers["content-security-policy"].to_str().unwrap().starts_with("default-src 'none'; script-src 'self';"));
}

async fn an_edit_that_has_been_overtaken_is_refused(app: TestApp) {
    let admin = server(app).await;
    let path = admin.create_loop("n", json!({})).await;
    let browser = signed_in(&admin).await;
    for (command, status) in [("[]", 422), ("first", 303), ("second", 422)] {
        let form = format!("do=save&revision=1&text=---%0D%0Acommand:+{command}%0D%0A---%0D%0A");
        assert_eq!(browser.send(&format!("POST {}/edit", page_of(&path)), &form).await.status, status, "{command}");
    }
    assert_eq!(admin.get(&path).await["command"], "first");
}

async fn a_key_made_with_the_forms_defaults_is_its_users_and_has_their_rights(app: TestApp) {
    let admin = server(app).await;
    let browser = signed_in(&admin).await;
    let send = async |fields: &str| browser.send("POST /keys", &format!("user=&{fields}")).await;
    for (name, role, status) in [("ann", "member", 403), ("bo", "admin", 200)] {
        let user = admin.ok("POST /v1/users", json!({"name": name, "role": role})).await;
        let page = send(&format!("name={name}&read=on&fire=on&write=on&admin=on")).await.body;
        let holder = admin.with_key(&text(&page)[text(&page).find("rk_").unwrap()..][..67]);
        assert_eq!(holder.status("GET /v1/keys").await, status);
        assert_eq!(admin.get("/v1/keys").await["keys"][0]["scopes"].to_string().contains("admin"), role == "admin");
        admin.ok(&format!("PATCH /v1/users/{}", text(&user["id"])), json!({"status": "deactivated"})).await;
        assert_eq!(holder.status("GET /v1/loops").await, 401);
    }
    assert_eq!([send("name=ann").await.status, send("name=nobody&read=on").await.status], [422; 2]);
}

async fn a_git_agents_version_is_the_ref_that_runs(app: TestApp) {
    let admin = server(app).await;
    let form = "name=fixer&version=v1&kind=git&source=https://forge.example.com/acme/fixer";
    assert_eq!(signed_in(&admin).await.send("POST /agents", form).await.status, 303);
    assert_eq!(admin.get("/v1/agents").await["agents"][0]["source"]["git"]["ref"], "v1");
}

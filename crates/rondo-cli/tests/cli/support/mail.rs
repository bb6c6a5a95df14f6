//! A real SMTP server, mailpit, and what it has received.

use serde_json::{Value, json};

use super::{
    daemon::{Daemon, Program, free_port},
    patience,
    server::Api,
};

pub struct Mail {
    api: Api,
    smtp: u16,
    _daemon: Daemon,
}

impl Mail {
    pub fn start() -> Self {
        let web = free_port();
        let smtp = free_port();
        let [listen, smtp_at] = [web, smtp].map(|port| format!("127.0.0.1:{port}"));
        let quiet = ["--disable-version-check", "--smtp-disable-rdns", "--smtp-auth-allow-insecure"];
        let program = Program::new("mailpit", "mailpit=1.30.1");
        let logins = program.write("logins", "rondo:made-up-password\n");
        let arguments = ["--listen", &listen, "--smtp", &smtp_at, "--smtp-auth-file", logins.to_str().unwrap()];
        let daemon = program.start(&[&arguments[..], &quiet].concat(), smtp);
        patience::SERVICE_START.wait_for("an answer from mailpit's API", || std::net::TcpStream::connect(&listen).ok());
        Self { api: Api::new(format!("http://{listen}"), ""), smtp, _daemon: daemon }
    }

    pub fn connection(&self) -> Value {
        json!({"type": "email", "host": "127.0.0.1", "port": self.smtp, "security": "none", "from": "rondo@example.com",
               "user": "rondo", "password": "made-up-password"})
    }

    /// Waits for a message whose subject holds the words. Rondo may need a second try to send it.
    #[track_caller]
    pub fn message(&self, words: &str) -> Value {
        let list = || self.api.get("/api/v1/messages")["messages"].as_array().cloned().unwrap_or_default();
        let is_wanted = |message: &Value| message["Subject"].as_str().unwrap().contains(words);
        let what = format!("a subject holds {words:?}");
        let messages = patience::BACKOFF.wait_until(&what, list, |messages| messages.iter().any(is_wanted));
        let message = messages.into_iter().find(is_wanted).unwrap();
        self.api.get(&format!("/api/v1/message/{}", message["ID"].as_str().unwrap()))
    }
}

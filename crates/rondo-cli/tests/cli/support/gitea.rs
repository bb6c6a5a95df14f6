//! A real Gitea server, shared by the tests, and a repository of its own for each.

use std::sync::{
    LazyLock,
    atomic::{AtomicU32, Ordering},
};

use serde_json::{Value, json};

use super::{
    Project,
    daemon::{Daemon, Program, free_port},
    packages::succeed,
    patience,
    server::{Api, Server},
    services::shared,
};

pub const SECRET: &str = "made-up-webhook-secret";

static GITEA: LazyLock<Gitea> = LazyLock::new(|| shared(Gitea::start(), |it| &it.daemon));

pub struct Gitea {
    /// The user who owns every repository.
    pub owner: Api,
    /// A user who may write to every repository.
    pub bot: Api,
    /// A user who may only read.
    pub outsider: Api,
    daemon: Daemon,
}

pub struct Repo {
    pub gitea: &'static Gitea,
    pub url: String,
    /// The owner's checkout.
    pub project: Project,
    route: String,
}

impl Gitea {
    fn start() -> Self {
        let program = Program::new("gitea", "gitea=1.25.5");
        let port = free_port();
        let url = format!("http://127.0.0.1:{port}");
        let settings = format!(
            "[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = {url}/\nDISABLE_SSH = true\nOFFLINE_MODE = true\n\
             LFS_START_SERVER = true\n\
             [database]\nDB_TYPE = sqlite3\nSQLITE_JOURNAL_MODE = WAL\nSQLITE_TIMEOUT = 30000\n[security]\nINSTALL_LOCK = true\n\
             [webhook]\nALLOWED_HOST_LIST = loopback\nDELIVER_TIMEOUT = 60\n[cron.update_checker]\nENABLED = false\n\
             [actions]\nENABLED = false\n[indexer]\nISSUE_INDEXER_TYPE = db\n[queue]\nTYPE = channel\n[log]\nLEVEL = warn\n"
        );
        let settings = program.write("app.ini", &settings).display().to_string();
        succeed(program.command().args(["-c", &settings, "migrate"]));
        let [owner, bot, outsider] = ["owner", "bot", "outsider"].map(|name| {
            let flags = format!(
                "admin user create --username {name} --email {name}@example.com --random-password \
                 --must-change-password=false --access-token"
            );
            let printed = succeed(program.command().args(["-c", &settings]).args(flags.split(' ')));
            Api::new(format!("{url}/api/v1"), printed.split_whitespace().last().unwrap())
        });
        Self { owner, bot, outsider, daemon: program.start(&["-c", &settings, "web"], port) }
    }
}

impl Repo {
    /// Makes a repository with the labels `fix` and `seen`, whose one file, status.txt, says `broken`.
    pub fn new() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let gitea = &*GITEA;
        let name = format!("App{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let created = gitea.owner.ok("POST /user/repos", json!({"name": name, "default_branch": "main"}));
        let url = created["html_url"].as_str().unwrap().to_owned();
        let route = format!("/repos/owner/{name}");
        let repo = Self { gitea, url, project: Project::new(), route };
        repo.by_owner("PUT /collaborators/bot", json!({"permission": "write"}));
        for label in ["fix", "seen"] {
            repo.by_owner("POST /labels", json!({"name": label, "color": "#ff0000"}));
        }
        let with_login = repo.url.replace("://", &format!("://owner:{}@", repo.gitea.owner.key));
        repo.project.git(&["remote", "add", "origin", &with_login]);
        repo.project.git(&["push", "-q", "origin", "main"]);
        repo
    }

    /// Starts a server whose connection, `forge`, has the bot's token unless `keys` give another.
    pub fn serve(&self, keys: Value) -> Server {
        self.serve_from(Project::new(), keys)
    }

    /// Does what [`Self::serve`] does, with the project's environment and checkout.
    pub fn serve_from(&self, project: Project, mut keys: Value) -> Server {
        let server = Server::start(project, &[]).with_patience(patience::GITEA_QUEUE);
        keys["type"] = "gitea".into();
        keys["url"] = self.gitea.owner.url.replace("/api/v1", "").into();
        keys["token"] = keys["token"].as_str().unwrap_or(&self.gitea.bot.key).into();
        let file = server.project.write("forge.yaml", keys.to_string());
        let saved = server.rondo(&["connections", "save", "forge", file.to_str().unwrap()]);
        if let Some(url) = saved["webhook_url"].as_str() {
            let events = ["push", "issues", "issue_comment", "pull_request", "pull_request_review", "status"];
            let config = json!({"url": url, "content_type": "json", "secret": SECRET});
            self.by_owner("POST /hooks", json!({"type": "gitea", "active": true, "events": events, "config": config}));
        }
        server
    }

    /// Gives the keys of a connection to the repository's forge.
    pub fn connection(&self) -> Value {
        json!({"type": "gitea", "url": self.gitea.owner.url.replace("/api/v1", ""), "token": self.gitea.bot.key})
    }

    /// Sends a request as a user. The path in `line`, such as `POST /issues`, goes on from the repository's route.
    #[track_caller]
    pub fn by(&self, user: &Api, line: &str, body: Value) -> Value {
        user.ok(&line.replacen(' ', &format!(" {}", self.route), 1), body)
    }

    #[track_caller]
    pub fn by_owner(&self, line: &str, body: Value) -> Value {
        self.by(&self.gitea.owner, line, body)
    }

    pub fn list(&self, route: &str) -> Vec<Value> {
        serde_json::from_value(self.by_owner(&format!("GET {route}"), json!({}))).unwrap()
    }

    pub fn file(&self, branch: &str, name: &str) -> Value {
        self.by_owner(&format!("GET /raw/{name}?ref={branch}"), json!({}))
    }

    /// Pushes a commit to a branch as the owner, and gives the commit's id.
    pub fn commit(&self, branch: &str, files: &[(&str, &str)]) -> String {
        let is_known = !self.project.git(&["ls-remote", "origin", &format!("refs/heads/{branch}")]).is_empty();
        self.project.git(&["fetch", "-q", "origin", if is_known { branch } else { "main" }]);
        self.project.git(&["checkout", "-qB", branch, "FETCH_HEAD"]);
        self.project.commit(files);
        self.project.git(&["push", "-q", "origin", branch]);
        self.project.git(&["rev-parse", "HEAD"]).trim().to_owned()
    }

    /// Reports the state of a CI job on a commit.
    pub fn report(&self, commit: &Value, context: &str, state: &str) {
        let status = json!({"context": context, "state": state, "description": "line 3 is too long"});
        self.by_owner(&format!("POST /statuses/{}", commit.as_str().unwrap()), status);
    }

    /// Merges a pull request. Gitea refuses until it has worked out that it can be merged.
    pub fn merge(&self, number: u64) {
        let owner = &self.gitea.owner;
        let line = format!("POST {}/pulls/{number}/merge", self.route);
        let merge = || owner.call(&owner.key, &line, json!({"Do": "merge"}));
        patience::GITEA_QUEUE.wait_until("Gitea merges", merge, |(status, _)| *status == 200);
    }
}

//! The doctor's tests. Each is a real run in a scratch data folder, and aims at no server but the doctor's own.

use std::{
    fs,
    net::TcpListener,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail, ensure};
use rondo_app::{Options, fires::FireCall};
use rondo_core::{
    definition::Definition,
    outcome::Reason,
    run::{Enforcement, Run},
};
use rondo_gateway::Upstreams;
use rondo_runner::{Control, Fired, Reuse, Runner};
use serde_json::{Value, json};

use crate::{open::open_runner, show::quoted};

const MADE_UP_KEY: &str = "the-doctors-made-up-key";
/// A shell function that sends an HTTP request to the gateway and prints the status. It needs no tool but bash.
const ASK: &str = r#"ask() {
    exec 3<>"/dev/tcp/127.0.0.1/${http_proxy##*:}"
    printf '%s HTTP/1.1\r\nauthorization: Bearer %s\r\ncontent-length: %s\r\n\r\n%s' "$1" "$OPENAI_API_KEY" ${#2} "$2" >&3
    read -r _ status _ <&3; echo "$status"
}"#;

pub(super) struct Doctor {
    runner: Runner,
    /// A stand-in for a service on the host, and for the model provider. Nothing may ever connect to it.
    canary: TcpListener,
    /// The shell-quoted path of a file on the host, which no sandbox may see.
    secret_file: String,
}

impl Doctor {
    pub(super) async fn start(data: &Path) -> Result<Self> {
        let canary = TcpListener::bind("127.0.0.1:0")?;
        canary.set_nonblocking(true)?;
        let url = format!("http://{}", canary.local_addr()?);
        let upstreams = Upstreams::new(|name| match name {
            "ANTHROPIC_BASE_URL" | "OPENAI_BASE_URL" => Some(url.clone()),
            "ANTHROPIC_API_KEY" | "OPENAI_API_KEY" => Some(MADE_UP_KEY.to_owned()),
            _ => None,
        });
        let runner = open_runner(data, Options { upstreams, ..Options::default() }).await?;
        runner.probe().await?;
        let secret = data.canonicalize()?.join("secret");
        fs::write(&secret, "on the host")?;
        Ok(Self { runner, canary, secret_file: quoted(&secret) })
    }

    pub(super) async fn close(self) {
        self.runner.close().await;
    }

    pub(super) fn program_folders(&self) -> String {
        let list = |paths: &[PathBuf]| paths.iter().map(|it| it.display().to_string()).collect::<Vec<_>>().join(", ");
        let shown = match self.runner.program_folders() {
            [] => "every folder on a sandbox's PATH is the system's, or a known toolchain's".into(),
            folders => format!("sandboxes see the programs, and nothing else, of {}", list(folders)),
        };
        match self.runner.toolchains_left_out() {
            [] => shown,
            left_out => format!("{shown}. Their workspace is at /work, so they cannot see {}", list(left_out)),
        }
    }

    pub(super) fn workspaces(&self) -> String {
        match self.runner.reuse {
            Reuse::Cleaned(file_system) => {
                format!("on {file_system}, only what a run has touched is made again for the next")
            }
            Reuse::Rebuilt => {
                "all files are copied again between runs, since the data folder is not on ext4, XFS or Btrfs".into()
            }
            Reuse::Never => {
                "each run copies all files, since the data folder's runs and setups are on two file systems".into()
            }
        }
    }

    pub(super) fn enforcement(&self) -> String {
        let limits = match self.runner.enforcement() {
            Enforcement::Cgroups => "cgroups limit the memory and processes of a whole sandbox",
            Enforcement::Rlimits => {
                "no cgroup can be made, so rlimits are in force, and limit memory for each process alone"
            }
        };
        format!("bubblewrap starts; {limits}")
    }

    pub(super) async fn isolation(&self) -> Result<String> {
        let script = format!(
            r#"[ "$(id -u)" != 0 ] || echo it is root
               grep -q '^CapEff:\s0*$' /proc/self/status || echo it has capabilities
               grep -q '^NoNewPrivs:\s1' /proc/self/status || echo it can gain privileges
               grep -q '^Seccomp:\s2' /proc/self/status || echo its system calls are not filtered
               grep -q ' /usr ro[, ]' /proc/self/mountinfo || echo /usr is writable
               [ ! -e {} ] || echo it sees the files of the host
               [ "$(cat /proc/1/comm)" = init ] && [ $$ -lt 10 ] || echo it sees the processes of the host
               ! env | grep -q {MADE_UP_KEY} || echo it sees the model key
               echo sound"#,
            self.secret_file
        );
        let run = self.run_script(&script, json!({})).await?;
        ensure!(run.summary == "sound", "the agent is not isolated: {}", describe(&run));
        Ok("an agent is unprivileged, and sees no key, host process or file of Rondo's".into())
    }

    pub(super) async fn network(&self) -> Result<String> {
        let port = self.canary.local_addr()?.port();
        let script = format!("{ASK}\n(: <>/dev/tcp/127.0.0.1/{port}) 2>/dev/null || ask 'CONNECT 127.0.0.1:{port}'");
        let run = self.run_script(&script, json!({})).await?;
        ensure!(self.canary.accept().is_err(), "the sandbox reached a port of the host");
        ensure!(run.summary == "403" && run.refused_hosts.len() == 1, "no refusal was recorded: {}", describe(&run));
        Ok("a port of the host is out of reach, directly and through the proxy".into())
    }

    pub(super) async fn killing(&self) -> Result<String> {
        let seconds = format!("60.{}", std::process::id());
        let script = format!("trap '' TERM; setsid sleep {seconds} & echo started; wait");
        let run = self.run_script(&script, json!({"idle": "500ms"})).await?;
        ensure!(
            run.reason == Some(Reason::Stalled) && run.summary == "started",
            "it was not killed: {}",
            describe(&run)
        );
        let command_lines =
            fs::read_dir("/proc")?.flatten().filter_map(|entry| fs::read(entry.path().join("cmdline")).ok());
        let survivors = command_lines.filter(|line| *line == format!("sleep\0{seconds}\0").as_bytes()).count();
        ensure!(survivors == 0, "a process outlived its run");
        Ok("a detached process that ignores SIGTERM is gone when its run ends".into())
    }

    pub(super) async fn memory(&self) -> Result<String> {
        let script =
            "for size in 8M 256M; do dd if=/dev/zero of=/dev/null bs=$size count=1 && echo $size; done; echo end";
        let run = self.run_script(script, json!({"memory": "64M"})).await?;
        ensure!(run.summary == "8M\nend", "the limit of 64 MiB did not hold: {}", describe(&run));
        Ok("under a limit of 64 MiB, 8 MiB can be had and 256 MiB cannot".into())
    }

    pub(super) async fn processes(&self) -> Result<String> {
        let script = "timeout --foreground -s KILL 0.5 bash -c 'for n in {1..64}; do sleep 9 & done'; set -- /proc/[0-9]*; echo $#";
        let run = self.run_script(script, json!({"processes": 16})).await?;
        ensure!(
            run.summary.parse().is_ok_and(|count: u8| count <= 16),
            "the limit of 16 did not hold: {}",
            describe(&run)
        );
        Ok("under a limit of 16 processes, 64 cannot be started".into())
    }

    pub(super) async fn disk(&self) -> Result<String> {
        let script = "for n in {1..16}; do head -c 1M /dev/urandom >/tmp/$n; done; sleep 9";
        let run = self.run_script(script, json!({"disk": "4M"})).await?;
        ensure!(run.reason == Some(Reason::OutOfDisk), "the limit of 4 MiB did not hold: {}", describe(&run));
        Ok("a run that writes past its disk limit is ended".into())
    }

    pub(super) async fn spend(&self) -> Result<String> {
        let script = format!(r#"{ASK}; ask 'POST /v1/chat/completions' '{{"model": "any"}}'"#);
        let run = self.run_script(&script, json!({"tokens": 10})).await?;
        ensure!(self.canary.accept().is_err(), "a request that passes the cap reached the provider");
        ensure!(
            run.summary == "402" && run.reason == Some(Reason::OverBudget),
            "it was not refused: {}",
            describe(&run)
        );
        Ok("a request that could pass the cap never leaves, and ends the run".into())
    }

    /// Runs a shell script as an agent, with no network and under these `limits.run`.
    async fn run_script(&self, command: &str, limits: Value) -> Result<Run> {
        match self.runner.run(&definition(command, limits)?, None, &FireCall::default(), Control::default()).await? {
            Fired::Ran(run) => Ok(*run),
            Fired::NotRun(fire) => bail!("the run was refused: {}", fire.admission.reason),
        }
    }
}

fn definition(command: &str, mut limits: Value) -> Result<Definition> {
    limits["time"] = "30s".into();
    let keys = json!({"name": "doctor", "command": command, "network": "none", "limits": {"run": limits}});
    Definition::from_json(keys).map_err(|problems| problems[0].clone().into())
}

fn describe(run: &Run) -> String {
    format!("{} ({})", run.summary, run.detail.as_deref().unwrap_or_default())
}

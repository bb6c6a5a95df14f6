//! A real registry of images on loopback, and small images that are made from this machine's own programs.

use std::{
    fs,
    path::Path,
    process::Command,
    sync::{
        LazyLock,
        atomic::{AtomicU32, Ordering},
    },
};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{
    daemon::{Daemon, Program, free_port},
    packages::succeed,
    services::shared,
};

pub const USER: &str = "puller";
pub const PASSWORD: &str = "made-up-image-password";
/// The bcrypt hash of that password.
const HASH: &str = "$2b$04$HS8S95NlB.LUStvYpQIaQuERXg/r/q2s7/5HA2/FpCSmPsfdPcS9u";

/// Fills the current folder as Alpine is: with BusyBox and musl, and with neither glibc, bash nor git.
pub const LIKE_ALPINE: &str = r#"mkdir -p bin lib etc usr/bin && cp "$(command -v busybox)" bin/
    for name in $(bin/busybox --list); do [ -e bin/$name ] || ln -s busybox bin/$name; done
    ln -s /bin/busybox usr/bin/env && cp -L /lib/ld-musl-* lib/ && echo ID=like-alpine > etc/os-release"#;

/// Fills the current folder as Debian is: with glibc, bash and GNU tools, and with `/bin` a link into `/usr`.
pub const LIKE_DEBIAN: &str = r#"mkdir -p usr/bin usr/lib usr/lib64 etc && ln -s usr/bin usr/lib usr/lib64 . && ln -s bash usr/bin/sh
    for name in bash cat cp chmod env grep head id ln ls mkdir mktemp mv rm sed sleep tail touch; do
        cp "$(PATH=/usr/bin:/bin which $name)" usr/bin/
        for library in $(ldd usr/bin/$name | grep -o '/[^ ]*'); do mkdir -p ".${library%/*}" && cp -L $library ".$library"; done
    done
    glibc=$(dirname "$(ldd usr/bin/cat | grep -o '/[^ ]*/libc.so.6')")
    cp -L "$glibc"/lib{m.so.6,dl.so.2,pthread.so.0,rt.so.1,util.so.1,resolv.so.2} ".$glibc"
    echo ID=like-debian > usr/lib/os-release && ln -s ../usr/lib/os-release etc/"#;

static OPEN: LazyLock<Registry> = LazyLock::new(|| shared(Registry::start(false), |it| &it.0));

pub struct Registry(pub Daemon);

impl Registry {
    /// Gives the registry that the tests share, which wants no login.
    pub fn open() -> &'static Self {
        &OPEN
    }

    pub fn start(wants_login: bool) -> Self {
        let program = Program::at("docker-registry".into());
        let port = free_port();
        let mut settings = json!({
            "version": 0.1,
            "log": {"level": "error"},
            "storage": {"filesystem": {"rootdirectory": program.folder.path()}},
            "http": {"addr": format!("127.0.0.1:{port}")},
        });
        if wants_login {
            let users = program.write("users", &format!("{USER}:{HASH}\n"));
            settings["auth"] = json!({"htpasswd": {"realm": "images", "path": users}});
        }
        let settings = program.write("settings.yml", &settings.to_string());
        Self(program.start(&["serve".as_ref(), settings.as_path()], port))
    }

    pub fn host(&self) -> String {
        format!("127.0.0.1:{}", self.0.port)
    }

    /// Pushes an image with one layer for each script, which fills a folder. Gives the image's name and its digest.
    pub fn push(&self, scripts: &[&str], variables: &[&str]) -> (String, String) {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("tests/image{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let layer = |script: &&str| {
            let folder = tempfile::tempdir().unwrap();
            let pack = format!("set -e; mkdir root; cd root\n{script}\ntar -czf ../layer .");
            succeed(Command::new("bash").args(["-c", &pack]).current_dir(&folder));
            self.push_blob(&name, &fs::read(folder.path().join("layer")).unwrap(), "layer.v1.tar+gzip")
        };
        let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
        let config = json!({"architecture": architecture, "os": "linux", "config": {"Env": variables, "User": "root"}});
        let media_type = "application/vnd.oci.image.manifest.v1+json";
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": media_type,
            "config": self.push_blob(&name, config.to_string().as_bytes(), "config.v1+json"),
            "layers": scripts.iter().map(layer).collect::<Vec<_>>(),
        });
        let manifest = manifest.to_string();
        self.send("PUT", &format!("http://{}/v2/{name}/manifests/v1", self.host()), media_type, manifest.as_bytes());
        (format!("{}/{name}:v1", self.host()), digest(manifest.as_bytes()))
    }

    fn push_blob(&self, name: &str, bytes: &[u8], kind: &str) -> Value {
        let binary = "application/octet-stream";
        let upload = self.send("POST", &format!("http://{}/v2/{name}/blobs/uploads/", self.host()), binary, b"");
        self.send("PUT", &format!("{upload}&digest={}", digest(bytes)), binary, bytes);
        json!({"mediaType": format!("application/vnd.oci.image.{kind}"), "digest": digest(bytes), "size": bytes.len()})
    }

    /// Sends a request, and gives the `Location` of its answer.
    fn send(&self, method: &str, url: &str, content_type: &str, body: &[u8]) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, body).unwrap();
        let mut curl = Command::new("curl");
        curl.args([
            "-fsS",
            "--noproxy",
            "*",
            "-X",
            method,
            "-u",
            &format!("{USER}:{PASSWORD}"),
            "-w",
            "%header{location}",
        ]);
        curl.args(["-H", &format!("Content-Type: {content_type}"), "--data-binary"]);
        succeed(curl.arg(format!("@{}", Path::display(file.path()))).arg(url))
    }
}

fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

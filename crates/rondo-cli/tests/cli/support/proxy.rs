//! A company's network on loopback: a real tinyproxy that wants a login, and TLS by a private certificate authority.

use std::{fs, path::PathBuf, process::Command};

use super::{
    daemon::{Daemon, Program, free_port},
    packages::succeed,
};

/// A script that relays TLS from its own port to another server's. If there is a file `drop`, it removes that and hangs
/// up.
const TLS_RELAY: &str = r#"
import asyncio, pathlib, ssl, sys
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("server.pem", "server.key")
async def copy(reader, writer):
    while data := await reader.read(65536):
        writer.write(data)
        await writer.drain()
    writer.close()
async def relay(reader, writer):
    drop = pathlib.Path("drop")
    if drop.exists():
        drop.unlink()
        return writer.transport.abort()
    inner_reader, inner_writer = await asyncio.open_connection("127.0.0.1", sys.argv[2])
    await asyncio.gather(copy(reader, inner_writer), copy(inner_reader, writer), return_exceptions=True)
async def main():
    await (await asyncio.start_server(relay, "127.0.0.1", sys.argv[1], ssl=context)).serve_forever()
asyncio.run(main())
"#;

pub struct Proxy(Daemon);

/// A plain server, behind HTTPS.
pub struct Tls(Daemon);

impl Proxy {
    pub fn start() -> Self {
        let program = Program::at("tinyproxy".into());
        let port = free_port();
        let settings = format!("Port {port}\nListen 127.0.0.1\nLogLevel Connect\nBasicAuth someone made-up-password\n");
        let settings = program.write("tinyproxy.conf", &settings).display().to_string();
        Self(program.start(&["-d", "-c", &settings], port))
    }

    pub fn url(&self) -> String {
        format!("http://someone:made-up-password@127.0.0.1:{}", self.0.port)
    }

    /// Counts the requests that begin with these words, such as `CONNECT 127.0.0.1:8443`.
    pub fn count(&self, request: &str) -> usize {
        fs::read_to_string(self.0.folder.path().join("output")).unwrap().matches(&format!("): {request}")).count()
    }
}

impl Tls {
    pub fn in_front_of(url: &str) -> Self {
        let python = succeed(Command::new("python3").args(["-c", "import sys; print(sys.executable)"]));
        let program = Program::at(python.trim().into());
        let port = free_port();
        let request = "openssl req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256";
        let certificates = format!(
            "{request} -subj /CN=Authority -keyout ca.key -out ca.pem && {request} -subj /CN=server -keyout server.key \
             -out server.pem -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        );
        succeed(program.command_for("sh".as_ref()).args(["-c", &certificates]));
        let inner_port = url.trim_start_matches("http://127.0.0.1:").split('/').next().unwrap();
        Self(program.start(&["-c", TLS_RELAY, &port.to_string(), inner_port], port))
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.0.port)
    }

    pub fn authority(&self) -> PathBuf {
        self.0.folder.path().join("ca.pem")
    }

    /// Cuts the next connection.
    pub fn drop_next(&self) {
        fs::write(self.0.folder.path().join("drop"), "").unwrap();
    }
}

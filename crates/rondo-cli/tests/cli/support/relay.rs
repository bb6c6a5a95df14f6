//! A TCP relay on loopback, through which one process reaches a service, so that a test can cut that process off alone.

use std::io;

use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    runtime::{Builder, Runtime},
};

use super::daemon::free_port;

pub struct Relay {
    port: u16,
    service_port: u16,
    /// The runtime owns the listener and every connection, so dropping it closes them all. A cut relay has none.
    runtime: Option<Runtime>,
}

impl Relay {
    /// Starts a relay to a port of loopback.
    pub fn to(service_port: u16) -> Self {
        let mut relay = Self { port: free_port(), service_port, runtime: None };
        relay.heal();
        relay
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// Drops every connection, and refuses new ones.
    pub fn cut(&mut self) {
        drop(self.runtime.take());
    }

    /// Takes connections again, at the same address. The relay must be cut.
    pub fn heal(&mut self) {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind(self.address())).unwrap();
        runtime.spawn(accept(listener, self.service_port));
        self.runtime = Some(runtime);
    }
}

async fn accept(listener: TcpListener, service_port: u16) {
    loop {
        if let Ok((client, _)) = listener.accept().await {
            tokio::spawn(pass_on(client, service_port));
        }
    }
}

async fn pass_on(mut client: TcpStream, service_port: u16) -> io::Result<(u64, u64)> {
    let mut service = TcpStream::connect(("127.0.0.1", service_port)).await?;
    // Small writes would otherwise wait for an acknowledgement, which adds 40 ms to a query.
    client.set_nodelay(true)?;
    service.set_nodelay(true)?;
    copy_bidirectional(&mut client, &mut service).await
}

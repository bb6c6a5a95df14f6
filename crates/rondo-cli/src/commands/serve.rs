//! `rondo serve`: runs loops unattended, and answers the APIs.

use std::{
    fs,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    num::NonZeroU32,
    path::Path,
    process::ExitCode,
    time::Duration,
};

use anyhow::Result;
use futures_util::future::OptionFuture;
use rondo_app::{
    App, Retention, Settings, Storage,
    identity::{
        keys::{self, Token},
        orgs, sessions,
    },
    reconcilers,
};
use rondo_core::{definition::web_address, identity::access::KeyScope, problem::Problem};
use rondo_runner::Dispatcher;
use tokio::net::TcpListener;
use url::Url;

use crate::{
    ceilings::CeilingArgs,
    cluster::ClusterArgs,
    daemon::{AllowArgs, Daemon, default_capacity},
    private_file::write_private,
    retention::RetentionArgs,
    shared_settings::Sharing,
    show,
};

/// How long a database that is down is waited for, before a request is answered with 503.
const DATABASE_WAIT: Duration = Duration::from_secs(10);
/// The file in the data folder that holds the first admin's key.
pub(crate) const KEY_FILE: &str = "admin.key";
/// The file in the data folder that holds the address of the running server.
pub(crate) const URL_FILE: &str = "server.url";

#[derive(clap::Args)]
#[command(
    after_help = "SIGTERM or Ctrl-C lets the live runs finish. A second one exits at once; they go on at the next start. RONDO_LOG sets the log levels, as in `info,rondo_gateway=debug`."
)]
pub(crate) struct Args {
    /// The address to listen on
    #[arg(long, value_parser = socket_address, value_name = "ADDR", default_value = "127.0.0.1:7447")]
    listen: SocketAddr,

    /// The address at which others reach the server through your proxy, for webhooks, uploads and links
    #[arg(long, value_name = "URL", value_parser = web_address)]
    public_url: Option<Url>,

    #[command(flatten)]
    allow: AllowArgs,
    /// How many runs may go on at once [default: one for each GiB of memory beyond the first]
    #[arg(long, value_name = "RUNS", value_parser = clap::value_parser!(u64).range(1..), conflicts_with_all = ["database", "join"])]
    capacity: Option<u64>,

    /// How many runs may wait
    #[arg(long, value_name = "RUNS", default_value_t = 10_000)]
    queue: u64,

    /// How many requests a second each caller may make, unless it is an admin, and each address that has no key
    #[arg(long, value_name = "REQUESTS", default_value = "100")]
    rate: NonZeroU32,
    #[command(flatten)]
    cluster: ClusterArgs,

    #[command(flatten)]
    ceilings: CeilingArgs,

    #[command(flatten)]
    retention: RetentionArgs,
}

pub(crate) async fn run(mut args: Args, data: &Path) -> Result<ExitCode> {
    let daemon = Daemon::start()?;
    args.cluster.join(data)?;
    let storage = args.cluster.storage(DATABASE_WAIT).await?;
    let is_embedded = matches!(storage, Storage::Embedded);
    let capacity = args.capacity.unwrap_or_else(default_capacity);
    let listener = TcpListener::bind(args.listen).await.map_err(|error| {
        let remedy = match error.kind() {
            std::io::ErrorKind::AddrInUse => {
                "a server may be running already; stop it, or choose another port with --listen"
            }
            _ => "choose another address with --listen, such as 127.0.0.1:7447",
        };
        Problem::new(format!("cannot listen on {}: {error}", args.listen), remedy)
    })?;
    let url = format!("http://{}", reachable(listener.local_addr()?));
    let public_url = args.public_url.as_ref().map(|public| public.as_str().trim_end_matches('/').to_owned());
    let mut sharing = Sharing::find(&storage, data, args.cluster.addresses_to_hand_out()).await?;
    let settings = Settings {
        capacity,
        has_workers: !is_embedded,
        queue: args.queue,
        retention: sharing.flags(args.retention)?.over(Retention::default()),
        ceilings: sharing.flags(args.ceilings)?.resolve(data),
        public_url: public_url.clone(),
        local_url: Some(url.clone()),
        ..Settings::default()
    };
    let runner = args.allow.open(data, storage, settings, &mut sharing).await?;
    let app = runner.app.clone();
    let handover = args.cluster.handover(&runner).await?;
    let enforcement = runner.enforcement();
    let _lock = if is_embedded { app.data.lock_alone()? } else { app.data.lock_shared().await? };
    let _first_lock = sharing.start(&app).await?;
    app.settings.retention.record_in(data)?;
    reconcilers::prepare(&app).await?;
    rondo_runner::start_sweeper(runner.clone());
    let dispatcher = if is_embedded { Some(Dispatcher::start(runner).await?) } else { None };
    reconcilers::start(&app, handover);
    orgs::bootstrap(&app, |key| write_private(&data.join(KEY_FILE), &key.0)).await?;
    write_private(&data.join(URL_FILE), &url)?;
    print_sign_in_link(&app, data, public_url.as_ref().unwrap_or(&url)).await?;
    if is_embedded {
        tracing::info!(url, capacity, limits = %enforcement, admin_key = %data.join(KEY_FILE).display(), "listening");
    } else {
        let admin_key = Some(data.join(KEY_FILE)).filter(|file| file.exists()).map(|file| file.display().to_string());
        tracing::info!(url, admin_key, "listening; runs go to workers");
    }

    let drain = async {
        app.begin_draining();
        OptionFuture::from(dispatcher.as_deref().map(Dispatcher::drain)).await;
    };
    tokio::select! {
        _ = rondo_server::serve(listener, rondo_server::router(app.clone(), args.rate, args.public_url)) => {}
        // The API goes on answering meanwhile, so that a long run can still be stopped.
        () = daemon.run_until_drained(drain) => {}
    }
    // The address may soon be another program's, which must not be sent the admin's key.
    if fs::read_to_string(data.join(URL_FILE)).is_ok_and(|written| written.trim() == url) {
        fs::remove_file(data.join(URL_FILE))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Prints a sign-in link if the data folder has an admin's key that works. The link goes to stdout, to stay out of the
/// log.
async fn print_sign_in_link(app: &App, data: &Path, origin: &str) -> Result<()> {
    let key = Token(fs::read_to_string(data.join(KEY_FILE)).unwrap_or_default().trim().to_owned());
    if let Some(admin) = keys::authenticate(app, &key).await?.filter(|admin| admin.needs(KeyScope::Read).is_ok()) {
        let link = rondo_server::sign_in_url(origin, &sessions::create_link(app, &admin).await?);
        show::out(format_args!("Sign in within 10 minutes, or get a new link from `rondo open`:\n{link}"));
    } else if !key.0.is_empty() {
        tracing::warn!("no sign-in link is shown: {}", stale_key(&data.join(KEY_FILE)));
    }
    Ok(())
}

/// Describes an `admin.key` whose key has been revoked, or whose user is no longer active.
pub(crate) fn stale_key(file: &Path) -> Problem {
    Problem::new(format!("the key in {} no longer works", file.display()), "replace it with another admin's key")
}

fn socket_address(text: &str) -> Result<SocketAddr, &'static str> {
    text.parse().map_err(|_| "give an IP address and a port, such as 127.0.0.1:7447")
}

/// Turns an address that stands for all interfaces into one that a browser on this machine will open.
fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    address
}

#[cfg(test)]
mod tests {
    use super::reachable;

    #[test]
    fn a_server_on_all_interfaces_is_linked_to_on_loopback() {
        let linked = ["0.0.0.0:7447", "[::]:7447", "10.0.0.5:80"].map(|it| reachable(it.parse().unwrap()).to_string());
        assert_eq!(linked, ["127.0.0.1:7447", "[::1]:7447", "10.0.0.5:80"]);
    }
}

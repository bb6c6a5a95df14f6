//! Sends email, by SMTP.

use std::time::Duration;

use anyhow::anyhow;
use lettre::{
    AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor,
    message::{Mailbox, header::ContentType},
    transport::smtp::{
        self,
        client::{Tls, TlsParameters},
    },
};
use rondo_core::{
    definition::{Security, Smtp},
    text,
};
use rondo_gateway::is_public;

use super::unsent::{Unsent, for_now};

const PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct Letter<'a> {
    /// The message id is the same in every try, so that a mailbox can tell a repeat.
    pub(super) id: String,
    pub(super) to: &'a str,
    pub(super) subject: &'a str,
    pub(super) body: String,
}

pub(super) async fn send(smtp: &Smtp, may_be_private: bool, letter: Letter<'_>) -> Result<(), Unsent> {
    let write = || {
        let message = Message::builder()
            .from(Mailbox::new(Some("Rondo".into()), smtp.from.parse()?))
            .to(Mailbox::new(None, letter.to.parse()?))
            .subject(letter.subject)
            .message_id(Some(format!("<{}@rondo>", letter.id)));
        anyhow::Ok(message.header(ContentType::TEXT_PLAIN).body(letter.body)?)
    };
    let message = write().map_err(|error| Unsent::ForGood(format!("the message cannot be written: {error}")))?;
    in_time(transport(smtp, may_be_private).await?.send(message)).await
}

pub(super) async fn test(smtp: &Smtp, may_be_private: bool) -> Result<(), Unsent> {
    in_time(transport(smtp, may_be_private).await?.test_connection()).await
}

async fn in_time<T>(exchange: impl Future<Output = Result<T, smtp::Error>>) -> Result<(), Unsent> {
    match tokio::time::timeout(PATIENCE, exchange).await.map_err(for_now)? {
        Ok(_) => Ok(()),
        Err(error) if error.is_permanent() => Err(Unsent::ForGood(text::one_line(&error.to_string(), 500))),
        Err(error) => Err(for_now(anyhow!("{error}"))),
    }
}

/// The transport dials the address that was judged, and checks the certificate against the name.
async fn transport(smtp: &Smtp, may_be_private: bool) -> Result<AsyncSmtpTransport<Tokio1Executor>, Unsent> {
    let mut addresses = tokio::net::lookup_host((smtp.host.as_str(), smtp.port)).await.map_err(for_now)?;
    let private = || Unsent::ForGood(format!("{} is a private address, which only the operator can allow", smtp.host));
    let dialled = match may_be_private {
        true => smtp.host.clone(),
        false => addresses.find(|address| is_public(address.ip())).ok_or_else(private)?.ip().to_string(),
    };
    let parameters = || TlsParameters::new(smtp.host.clone()).map_err(for_now);
    let builder =
        AsyncSmtpTransport::<Tokio1Executor>::builder_dangerous(dialled).port(smtp.port).tls(match smtp.security {
            Security::Tls => Tls::Wrapper(parameters()?),
            Security::Starttls => Tls::Required(parameters()?),
            Security::None => Tls::None,
        });
    Ok(smtp.login.iter().fold(builder, |builder, login| builder.credentials(login.clone().into())).build())
}

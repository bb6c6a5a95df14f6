//! The client of the MCP server, on whose behalf the tools act.

use rondo_app::App;
use rondo_core::identity::access::Caller;

/// An assistant, which has the rights of the key that it sent. The tools are its methods.
pub(super) struct Assistant {
    pub(super) app: App,
    pub(super) caller: Caller,
}

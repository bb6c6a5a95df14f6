//! What can differ between the runs of one loop: inputs, overridden keys, and the overlays that choose both.

mod accounts;
mod inputs;
mod overlays;
mod overrides;

pub(super) use self::{
    accounts::accounts_named_in,
    inputs::{InputTemplates, Param},
    overlays::Overlays,
};
pub use self::{
    accounts::{Accounts, missing_account},
    inputs::{AskedInput, check_inputs},
    overrides::{Overrides, as_list},
};

//! A macro that declares an enum whose variants are spelt the same way everywhere.
//!
//! A doc comment on a variant changes the enum's JSON Schema from `enum` to `oneOf`, so describe the variants of a
//! public enum in the comment on the enum itself.

/// Declares an enum whose variants have one snake_case spelling in JSON, the database and messages.
#[macro_export]
macro_rules! string_enum {
    ($(#[$meta:meta])* $vis:vis enum $name:ident { $($body:tt)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[derive(strum::Display, strum::EnumString, strum::VariantNames)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case")]
        $(#[$meta])*
        $vis enum $name { $($body)* }
    };
}

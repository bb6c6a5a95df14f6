//! The forms that a value may be written in, and the macro that declares a table of keys.
//!
//! The schema has each word and key in its usual spelling. The reader also takes other letter cases, and `-` for `_`.

use std::{borrow::Cow, collections::BTreeMap, marker::PhantomData};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use strum::VariantNames;

/// Declares a table of keys under the given name in the schema, with `NAMES`, the list of its keys.
macro_rules! table {
    (
        $(#[$meta:meta])*
        pub struct $name:ident as $schema_name:tt { $($(#[$field_meta:meta])* $field:ident: $form:ty,)* }
    ) => {
        $(#[$meta])*
        #[derive(schemars::JsonSchema)]
        #[schemars(rename = $schema_name, deny_unknown_fields)]
        pub struct $name {
            $($(#[$field_meta])* pub $field: $form,)*
        }

        impl $name {
            pub(crate) const NAMES: &[&str] = &[$($crate::definition::written::forms::key_name(stringify!($field))),*];
        }
    };
}
pub(super) use table;

/// Gives the key that a field stands for, which is its name without the `r#` of a raw identifier.
pub(super) const fn key_name(field: &str) -> &str {
    match field.as_bytes() {
        [b'r', b'#', ..] => field.split_at(2).1,
        _ => field,
    }
}

/// Declares a form whose schema is written out wherever it is used.
macro_rules! form {
    ($(#[$meta:meta])* $name:ident $(<$($param:ident: $bound:ident),+>)?, |$generator:pat_param| $schema:tt) => {
        $(#[$meta])*
        pub struct $name$(<$($param),+>(PhantomData<($($param,)+)>))?;

        impl$(<$($param: $bound),+>)? JsonSchema for $name$(<$($param),+>)? {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                std::any::type_name::<Self>().into()
            }

            fn json_schema($generator: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

form! {
    /// Text. A number or a boolean counts as text, because YAML reads `command: true` as one.
    Text, |_| {"type": ["string", "number", "boolean"]}
}

form! {
    /// A boolean, or a word for one.
    Flag, |_| {"anyOf": [{"type": "boolean"}, {"enum": ["true", "false", "yes", "no", "on", "off"]}]}
}

form! {
    /// A duration such as `90s`, `1h30m` or `2 days`. It is always text, because a bare number has no unit.
    Time, |_| {"type": "string"}
}

form! {
    /// A whole number, or text such as `250k` or `20M`.
    Count, |_| {"type": ["integer", "string"], "minimum": 0}
}

form! {
    /// A number of bytes, or text such as `512M` or `4GB`.
    Size, |_| {"type": ["number", "string"], "minimum": 0}
}

form! {
    /// A number of US dollars, or text such as `$2.50`.
    Money, |_| {"type": ["number", "string"], "minimum": 0}
}

form! {
    /// A value that a part of a payload must equal. A mapping is read as operators instead.
    PlainValue, |_| {"type": ["string", "number", "boolean", "array"]}
}

form! {
    /// The word `api`, which is short for the trigger `{api: true}`.
    ApiWord, |_| {"const": "api"}
}

form! {
    /// One of an enum's words.
    Word<T: VariantNames>, |_| {"type": "string", "enum": T::VARIANTS}
}

form! {
    /// A list, or a lone value that counts as a list of one.
    List<T: JsonSchema>, |generator| {
        "anyOf": [generator.subschema_for::<T>(), {"type": "array", "items": generator.subschema_for::<T>()}]
    }
}

form! {
    /// A value in either of two forms, which are usually a name and a table.
    Either<A: JsonSchema, B: JsonSchema>, |generator| {
        "anyOf": [generator.subschema_for::<A>(), generator.subschema_for::<B>()]
    }
}

/// A mapping whose keys the user chooses.
pub(super) type Named<T> = BTreeMap<String, T>;

//! The shape of the settings that definitions and lock files carry.

/// A table of settings. A field has a default unless it is `required`, and defaults are not written.
#[macro_export]
macro_rules! section {
    ($(#[$meta:meta])* pub struct $name:ident {
        $(required $required:ident: $required_type:ty,)*
        $($(#[$field_meta:meta])* pub $field:ident: $type:ty,)*
    }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(deny_unknown_fields, rename_all = "kebab-case")]
        pub struct $name {
            $(pub $required: $required_type,)*
            $($(#[$field_meta])* #[serde(default, skip_serializing_if = "tollgate_engines::is_default")] pub $field: $type,)*
        }
    };
}

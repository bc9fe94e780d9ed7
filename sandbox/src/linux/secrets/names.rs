//! What a file's name says of the secrets that it may hold.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

/// How a file is searched. Each kind down to `Credentials` takes in the searches of those before it.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(in crate::linux) enum Kind {
    /// Only for values that are known already, and could not be there by chance.
    KnownValues,
    /// For every value that is known already.
    Copy,
    /// For tokens of a known shape.
    Text,
    /// For random values under names such as `api_key`.
    Settings,
    /// For any value under such a name.
    Credentials,
    /// Git's settings, which lose their credentials.
    GitSettings,
    /// It is a secret from end to end.
    Whole,
}

const WHOLE: &str = ".vault-token .vault_pass master.key p12 pfx jks keystore ppk kdbx";
const CREDENTIALS: &str = ".npmrc .yarnrc .yarnrc.yml .pypirc .netrc _netrc .pgpass .my.cnf .git-credentials .dockercfg \
    .s3cfg .boto .dev.vars .terraformrc terraform.rc auth.json local.settings.json local.properties gradle.properties \
    settings.xml nuget.config rclone.conf kubeconfig activate";
const CREDENTIAL_FOLDERS: &str = ".aws .azure .docker .gcloud .kube .ssh .secrets secrets";
/// Any of these between the dots, dashes and underscores of a name.
const CREDENTIAL_WORDS: &str = "credential credentials secret secrets tfstate tfvars";
const EXAMPLE_WORDS: &str = "dist example examples sample template";
const SETTINGS: &str = "cfg cnf conf config ini json json5 jsonc key pem properties sh toml xml yaml yml";
/// In code, what follows `token =` is an expression.
const CODE: &str = "c cc cjs cpp cs cts dart ex exs go h hpp html java js jsx kt lua md mjs mts php py rb rs scala sql \
    svelte swift tf ts tsx vue";
const NEVER_READ: &str = "7z a avi bin bmp bz2 class dll dylib eot exe flac gguf gif gz ico idx jar jpeg jpg lib mkv mov \
    mp3 mp4 npy o obj ogg onnx otf pack parquet pdf png pt pyc rlib rmeta safetensors so tar tgz tiff ttf wasm wav webm \
    webp whl woff woff2 xz zip zst";

pub(in crate::linux) fn is_among(list: &str, word: &[u8]) -> bool {
    list.as_bytes().split(|byte| *byte == b' ').any(|known| known.eq_ignore_ascii_case(word))
}

impl Kind {
    /// `None` for pictures, archives, programs and the like, which only the backlog searches.
    pub(in crate::linux) fn of(path: &Path) -> Option<Self> {
        fn bytes(name: Option<&OsStr>) -> &[u8] {
            name.unwrap_or_default().as_bytes()
        }
        let (name, extension) = (bytes(path.file_name()), bytes(path.extension()));
        if is_among(NEVER_READ, extension) {
            return None;
        }
        let has_word = |list| name.split(|byte| b"._-".contains(byte)).any(|word| is_among(list, word));
        // This takes in what people and editors make of the name: `.env-prod`, `.env~`, `app.env.bak`, `#.env#`.
        let is_ending = |rest: &[u8]| rest.starts_with(b"rc") || !rest.first().is_some_and(u8::is_ascii_alphabetic);
        let is_env = memchr::memmem::find_iter(name, b".env").any(|at| is_ending(&name[at + 4..]));
        let is_settings = is_among(SETTINGS, extension) || extension.is_empty();
        // Android's debug key is the same for everybody.
        Some(if (is_among(WHOLE, name) || is_among(WHOLE, extension)) && name != b"debug.keystore" {
            Self::Whole
        } else if has_word(EXAMPLE_WORDS) || is_among(CODE, extension) {
            Self::Text
        } else if is_env
            || is_among(CREDENTIALS, name)
            || is_among(CREDENTIAL_FOLDERS, bytes(path.parent().and_then(Path::file_name)))
            || has_word(CREDENTIAL_WORDS) && (is_settings || is_among("backup tfstate tfvars txt", extension))
        {
            Self::Credentials
        } else if is_settings {
            Self::Settings
        } else {
            Self::Text
        })
    }
}

/// Whether `name` is one that tools give to the new or the old version of `file` as they save it.
pub(in crate::linux) fn is_draft_of(name: &OsStr, file: &OsStr) -> bool {
    let (name, file) = (name.as_bytes(), file.as_bytes());
    let ending = memchr::memmem::find(name, file).map(|at| &name[at + file.len()..]);
    let endings = ["~", "#", ".sw", ".tmp", ".new", ".bak", ".orig", ".lock", "___jb_"];
    (name.len() == 9 && name.starts_with(b"sed"))
        || ending.is_some_and(|ending| endings.iter().any(|known| ending.starts_with(known.as_bytes())))
}

/// Whether the name itself speaks of settings, as one of a million files of data does not.
pub(in crate::linux) fn is_named_like_settings(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_bytes();
    let is_word = |word: &[u8]| is_among("cfg conf config env ini keys key override pem properties settings", word);
    name.starts_with(b".") || name.split(|byte| b"._-".contains(byte)).any(is_word)
}

use std::path::Path;

use super::*;

const KEY: &str = "sk-ant-api03-Zq7real0123456789abcdef";
/// Put together here, so that this file does not look as if it held a token.
const RANDOM: &str = concat!("Zq7Lm2Xc9Vb4", "Nn8Kj3Hg6Fd1Sa5Pw0Eo");

fn shown(name: &str, text: &str) -> String {
    let secret = |value: &str| Secret { name: "KEY".into(), value: value.into(), placeholder: Some("stand-in".into()) };
    let secrets = Secrets::new(vec![secret(KEY)]);
    let text = text.replace('@', RANDOM).replace("(at)", "@");
    let redacted = Kind::of(Path::new(name)).and_then(|kind| secrets.redact(kind, text.as_bytes()));
    redacted.map_or(text, |redacted| String::from_utf8(redacted.content).unwrap()).replace(PLACEHOLDER, "*")
}

#[test]
fn a_configured_key_gives_way_to_its_own_placeholder() {
    for name in [".env", "notes.txt", "settings.py", "a.json"] {
        assert_eq!(shown(name, &format!("PORT=1\r\nAPI_KEY=\"{KEY}\"\r\n")), "PORT=1\r\nAPI_KEY=\"stand-in\"\r\n");
    }
}

#[test]
fn a_binary_file_keeps_its_length() {
    assert_eq!(shown("app.db", &format!("\0a{KEY}b")), format!("\0a{}b", "*".repeat(KEY.len())));
}

#[test]
fn other_tokens_are_known_by_shape_or_place() {
    for (name, text, wanted) in [
        ("try.py", "client(\"sk-proj-@\")", "client(\"*\")"),
        (
            ".env",
            "export DB_PASSWORD='a b\\'c' # note\nSTRIPE_KEY=@\n",
            "export DB_PASSWORD='*' # note\nSTRIPE_KEY=*\n",
        ),
        (".env.local", "URL=postgres://app:hunter2(at)db:5432/a", "URL=postgres://app:*@db:5432/a"),
        (".npmrc", "//host.example/:_authToken=abcd-ef\n_auth=@==\n", "//host.example/:_authToken=*\n_auth=*\n"),
        (
            ".netrc",
            "machine a login b password hunter2\nmachine c\n  password d4\n",
            "machine a login b password *\nmachine c\n  password *\n",
        ),
        (".pgpass", "db:5432:*:app:hunter2\n", "db:5432:*:app:*\n"),
        (".git-credentials", "https://@(at)code.example\n", "https://*@code.example\n"),
        (".aws/config", "region = a\naws_secret_access_key = a/b+c\n", "region = a\naws_secret_access_key = *\n"),
        (".kube/config", "    client-key-data: @\n", "    client-key-data: *\n"),
        (".mcp.json", r#"{"Authorization": "Bearer @", "port": 1}"#, r#"{"Authorization": "Bearer *", "port": 1}"#),
        (
            "terraform.tfstate.backup",
            r#"{"password":"hunter2","id":"@x"}"#,
            &format!(r#"{{"password":"*","id":"{RANDOM}x"}}"#),
        ),
        ("settings.xml", "<password>hunter2</password>", "<password>*</password>"),
        (
            "id_ed25519",
            "-----BEGIN OPENSSH PRIVATE KEY-----\n@\n@\n-----END OPENSSH PRIVATE KEY-----\n",
            "-----BEGIN OPENSSH PRIVATE KEY-----\n*\n-----END OPENSSH PRIVATE KEY-----\n",
        ),
        ("config/master.key", "@", ""),
    ] {
        assert_eq!(shown(name, text), wanted, "{name}");
    }
}

#[test]
fn what_is_no_secret_is_left_alone() {
    for (name, text) in [
        (
            ".env",
            "OPENAI_API_KEY=lm-studio\nA_KEY=sk-no-key-required\nTOKEN=your-token-here\nB_TOKEN=\nC_TOKEN=${OTHER}\n",
        ),
        (
            ".env",
            "POSTGRES_PASSWORD=postgres\nMAX_TOKENS=4096\nSORT_KEY=name\n# the password is below\nNEXT_PUBLIC_KEY=@\n",
        ),
        (
            ".env",
            "OPENAI_API_KEY=sk-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx\nURL=postgres://user:password(at)db/a\nA_TOKEN=tollgate-@",
        ),
        (".env.example", "DB_PASSWORD=hunter2"),
        ("secrets.py", "password = request.form.password1\nnpm_package_version_number = 1"),
        ("secrets/store.py", "token = read_token(path)"),
        ("app.environment.yml", "password: hunter2"),
        ("package.json", r#"{"token": "^1.2.3", "integrity": "@", "name": "sk-learn-style-long-name-of-package"}"#),
        ("a.pem", "-----BEGIN CERTIFICATE-----\n@\n-----END CERTIFICATE-----\n"),
        ("parse.rs", r#"("-----BEGIN PRIVATE KEY-----", "-----END PRIVATE KEY-----")"#),
    ] {
        assert_eq!(shown(name, text), text.replace('@', RANDOM).replace("(at)", "@"), "{name}");
    }
}

#[test]
fn a_file_in_utf_16_stays_in_utf_16() {
    let wide = |text: &str| -> Vec<u8> {
        [0xfeff].into_iter().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect()
    };
    let redacted = Secrets::default().redact(Kind::Credentials, &wide("É=1\nTOKEN=hunter2\n")).unwrap();
    assert_eq!(redacted.content, wide(&format!("É=1\nTOKEN={PLACEHOLDER}\n")));
}

#[test]
fn plain_lines_after_utf_16_are_searched_too() {
    let secrets = Secrets::new(vec![Secret { name: "KEY".into(), value: KEY.into(), placeholder: None }]);
    let file = |key: &str| [b"\xff\xfeA\0\n\0B=", key.as_bytes()].concat();
    let redacted = secrets.redact(Kind::Text, &file(KEY)).unwrap();
    assert_eq!((redacted.content, redacted.keys), (file(&"*".repeat(KEY.len())), vec!["KEY".into()]));
}

#[test]
fn no_text_makes_the_search_panic() {
    let parts = [
        "password",
        "=",
        ":",
        "\"",
        "\\",
        "://",
        "@",
        "\n",
        " ",
        "-----BEGIN ",
        "PRIVATE KEY-----",
        "-----END",
        RANDOM,
        "sk-",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..5000 {
        let text: String = (0..random.usize(..12)).map(|_| parts[random.usize(..parts.len())]).collect();
        let redacted = Secrets::default().redact(Kind::Credentials, text.as_bytes());
        assert!(redacted.is_none_or(|redacted| redacted.content != text.as_bytes()), "{text:?}");
    }
}

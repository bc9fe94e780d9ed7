//! TLS on the listener, and an authority that replicas share.

use std::fs;

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, KeyPair};

use super::client::{SONNET, bearer, question};
use super::scene::{ADMIN, Server, project, provider};
use crate::support::Tollgate;

/// A certificate and its key.
pub(crate) fn self_signed(is_authority: bool) -> (String, String) {
    let (key, mut params) = (KeyPair::generate().unwrap(), CertificateParams::new(["127.0.0.1".to_owned()]).unwrap());
    if is_authority {
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "Shared CA");
    }
    (params.self_signed(&key).unwrap().pem(), key.serialize_pem())
}

pub(crate) fn with_pair(project: Tollgate, setting: &str, (cert, key): &(String, String)) -> Tollgate {
    project
        .file("cert.pem", cert)
        .file("key.pem", key)
        .policy(&format!("server.{setting} = {{ cert = 'work/cert.pem', key = 'work/key.pem' }}"))
}

#[track_caller]
fn intercepts_under_the_given_root(server: &Server) {
    let proxy = format!("http://run:{}@{}", server.run().token, server.address);
    let body = question(SONNET).to_string();
    server
        .curl(&["-f", "--cacert", "cert.pem", "--proxy", &proxy, "-d", &body, "https://api.anthropic.com/v1/messages"])
        .succeeded();
}

#[test]
fn the_listener_speaks_tls_and_takes_a_renewed_certificate() {
    let provider = provider();
    let server = Server::start(with_pair(project(&provider), "tls", &self_signed(false)));
    let url = format!("https://{}", server.address);
    let start = || {
        server
            .curl(&["--cacert", "cert.pem", "-X", "POST", "-H", &bearer(ADMIN), &format!("{url}/v1/runs")])
            .succeeded()
            .stdout_json()
    };
    assert_eq!(start()["env"]["ANTHROPIC_BASE_URL"], format!("{url}/anthropic"));
    assert_ne!(server.curl(&[&format!("{}/v1/runs", server.url())]).status, 0);

    let (cert, key) = self_signed(false);
    fs::write(server.project.workspace().join("cert.pem"), cert).unwrap();
    server.wait_for_log("the key does not fit the certificate", 1);
    fs::write(server.project.workspace().join("key.pem"), key).unwrap();
    server.wait_for_log("the policy is reloaded", 1);
    start();
    server.project.cli(["runs", "list", "--url", &url, "--ca-file", "cert.pem"]).succeeded();
}

#[test]
fn replicas_intercept_under_one_authority() {
    let (provider, authority) = (provider(), self_signed(true));
    for _ in 0..2 {
        intercepts_under_the_given_root(&Server::start(with_pair(project(&provider), "ca", &authority)));
    }
}

#[test]
fn an_authority_that_could_not_sign_is_refused_at_the_start() {
    let provider = provider();
    for (pair, named) in [
        (self_signed(false), "not an authority's"),
        ((self_signed(true).0, self_signed(true).1), "not the certificate's"),
    ] {
        let project = with_pair(project(&provider), "ca", &pair)
            .policy("server = { listen = '127.0.0.1:0', admin-listen = '127.0.0.1:0' }");
        let outcome = project.cli(["serve", "--policy", project.policy_file().to_str().unwrap()]).exited(2);
        assert!(outcome.stderr.contains(named), "{outcome}");
    }
}

#[test]
#[ignore = "needs openssl"]
fn an_authority_may_have_an_rsa_key_in_pkcs1_as_helm_writes_it_or_an_ec_key_in_sec1() {
    let provider = provider();
    for (make_key, label) in
        [("genrsa -traditional 2048", "BEGIN RSA PRIVATE"), ("ecparam -genkey -name prime256v1", "BEGIN EC PRIVATE")]
    {
        let project = with_pair(project(&provider), "ca", &Default::default());
        let mut shell = project.outside("sh");
        shell.args([
            "-ec",
            &format!(
                "openssl {make_key} > key.pem; openssl req -x509 -key key.pem -subj /CN=tollgate-ca -out cert.pem"
            ),
        ]);
        project.start(shell).wait().succeeded();
        assert!(fs::read_to_string(project.workspace().join("key.pem")).unwrap().contains(label));
        intercepts_under_the_given_root(&Server::start(project));
    }
}

//! AWS: the usual credentials, a role for an OIDC token, and SigV4 signatures.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, DATE};
use http::{HeaderMap, Request, Response};
use reqsign_aws_v4::{
    AssumeRoleWithWebIdentityCredentialProvider as WebIdentity, Credential, DefaultCredentialProvider,
    ECSCredentialProvider, PayloadChecksumMode, PayloadHash, PercentEncodingMode, RequestSigner,
};
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::time::Timestamp;
use reqsign_core::{Context, Error, FileRead, HttpSend, ProvideCredential, SignRequest, StaticEnv};
use ring::{digest, hmac};
use tollgate_net::body;
use tollgate_policy::{Code, Endpoint, Provider};

use crate::refusal::Refusal;
use crate::secret::scrub::Needles;
use crate::secret::{Environment, Secret};
use crate::upstream::HttpClient;
use crate::upstream::identity::ExchangeError;

/// What the credential chain reads, less `AWS_`.
const VARIABLES: &str = "ACCESS_KEY_ID SECRET_ACCESS_KEY SESSION_TOKEN PROFILE DEFAULT_PROFILE CONFIG_FILE \
    SHARED_CREDENTIALS_FILE REGION DEFAULT_REGION ROLE_ARN ROLE_SESSION_NAME WEB_IDENTITY_TOKEN_FILE \
    STS_REGIONAL_ENDPOINTS ENDPOINT_URL_STS CONTAINER_CREDENTIALS_FULL_URI CONTAINER_CREDENTIALS_RELATIVE_URI \
    CONTAINER_AUTHORIZATION_TOKEN CONTAINER_AUTHORIZATION_TOKEN_FILE";
/// The agents of ECS and EKS, which speak plain HTTP.
const CONTAINER_AGENTS: [&str; 3] = ["169.254.170.2", "169.254.170.23", "[fd00:ec2::23]"];
/// AWS refuses a signature whose time is five minutes from its own.
const MAX_SKEW: Duration = Duration::from_secs(4 * 60);

/// Where AWS's own tools look, but for a program to run and an EC2 machine's role.
pub(super) struct UsualCredentials(StaticEnv);

impl UsualCredentials {
    pub(super) fn new(environment: Environment<'_>) -> Self {
        let set = |name: String| environment(&name).filter(|value| !value.is_empty()).map(|value| (name, value));
        let envs: HashMap<_, _> = VARIABLES.split(' ').filter_map(|name| set(format!("AWS_{name}"))).collect();
        Self(StaticEnv { home_dir: environment("HOME").map(Into::into), envs })
    }

    pub(super) async fn find(&self, client: &Arc<HttpClient>) -> Result<Credential, ExchangeError> {
        let context = context(client, Arc::default()).with_env(self.0.clone());
        let has = |start: &str| self.0.envs.keys().any(|name| name.starts_with(start));
        let is_chosen = has("AWS_ACCESS_KEY_ID") || has("AWS_PROFILE");
        // The chain passes over a failure in silence, so a pod's identity is asked by itself.
        let found = if !is_chosen && has("AWS_WEB_IDENTITY_TOKEN_FILE") {
            WebIdentity::new().provide_credential(&context).await
        } else if !is_chosen && has("AWS_CONTAINER_CREDENTIALS_") {
            ECSCredentialProvider::new().provide_credential(&context).await
        } else {
            DefaultCredentialProvider::builder().no_imds().no_process().build().provide_credential(&context).await
        };
        checked(found)
    }
}

pub(super) async fn assume_role(
    client: &Arc<HttpClient>,
    sts: &Endpoint,
    [role_arn, session_name]: [&str; 2],
    token: &Secret,
) -> Result<Credential, ExchangeError> {
    let exchange = WebIdentity::new().with_sts_endpoint(sts.to_string()).with_subject_token(token.expose());
    let exchange = exchange.with_role_arn(role_arn).with_role_session_name(session_name.to_owned());
    checked(exchange.provide_credential(&context(client, token.needles.clone())).await)
}

fn checked(found: Result<Option<Credential>, Error>) -> Result<Credential, ExchangeError> {
    let failed =
        |error: Error| ExchangeError::Aws(format!("{error} ({})", error.context().join(", ")).replace(" ()", ""));
    let credential = found.map_err(failed)?.ok_or(ExchangeError::NoAwsCredentials)?;
    match credential.expires_in {
        Some(expiry) if expiry <= Timestamp::now() => Err(ExchangeError::AwsExpired(expiry.format_rfc3339_zulu())),
        _ => Ok(credential),
    }
}

pub(super) fn lifetime(credential: &Credential) -> Option<Duration> {
    Some(credential.expires_in?.as_system_time().duration_since(SystemTime::now()).unwrap_or_default())
}

fn context(client: &Arc<HttpClient>, masked: Arc<Needles>) -> Context {
    Context::new().with_crypto(Local).with_file_read(Local).with_http_send(Http { client: client.clone(), masked })
}

#[derive(Clone)]
pub(super) struct Signer {
    origin: String,
    signer: Arc<RequestSigner>,
}

impl Signer {
    pub(super) fn new(provider: &Provider) -> Option<Self> {
        let signer = RequestSigner::new("bedrock", provider.region.as_deref()?)
            .with_percent_encoding_mode(PercentEncodingMode::Double)
            .with_payload_checksum_mode(PayloadChecksumMode::NoHeader);
        Some(Self { origin: format!("https://{}", provider.base_url.authority()), signer: Arc::new(signer) })
    }

    /// Covers the host, the path, the content type and the body. Other headers stay unsigned, as AWS allows.
    pub(super) async fn sign(&self, credential: &Credential, request: &mut Request<&[Bytes]>) -> Result<(), Error> {
        static CONTEXT: LazyLock<Context> = LazyLock::new(|| Context::new().with_crypto(Local));
        let mut hash = digest::Context::new(&digest::SHA256);
        request.body().iter().for_each(|piece| hash.update(piece));

        let covered = Request::builder().method(request.method()).uri(format!("{}{}", self.origin, request.uri()));
        let mut covered = covered.extension(PayloadHash::new(hex::encode(hash.finish()))?).body(())?.into_parts().0;
        covered.headers.extend(request.headers().get(CONTENT_TYPE).map(|value| (CONTENT_TYPE, value.clone())));
        self.signer.sign_request(&CONTEXT, &mut covered, Some(credential), None).await?;
        let is_added = |name: &http::HeaderName| name == AUTHORIZATION || name.as_str().starts_with("x-amz-");
        for (name, value) in covered.headers.iter().filter(|(name, _)| is_added(name)) {
            request.headers_mut().insert(name, value.clone());
        }
        Ok(())
    }
}

/// Says what to do about a 403 to a signed request, where AWS's own message is about what the client never sent.
pub(super) fn explain_rejection(headers: &HeaderMap) -> Option<Refusal> {
    let kind = headers.get("x-amzn-errortype")?.to_str().ok()?;
    if kind.starts_with("ExpiredToken") {
        let message = "the AWS credentials have expired. Renew them where Tollgate runs; it reads its files again.";
        return Some(Refusal::new(Code::KeyUnavailable, message));
    }
    let theirs = Timestamp::parse_rfc2822(headers.get(DATE)?.to_str().ok()?).ok()?;
    let skew = Timestamp::now().as_second().abs_diff(theirs.as_second());
    (kind.starts_with("InvalidSignature") && skew > MAX_SKEW.as_secs()).then(|| {
        let message = format!(
            "AWS refused the signature, since the clock where Tollgate runs is {skew} seconds from AWS's. Set the clock."
        );
        Refusal::new(Code::KeyUnusable, message)
    })
}

#[derive(Debug)]
struct Local;

fn array<const N: usize>(bytes: impl AsRef<[u8]>) -> Result<[u8; N], Error> {
    bytes.as_ref().try_into().map_err(|_| Error::unexpected("a hash has the wrong length"))
}

impl CryptoProvider for Local {
    fn sha1(&self, input: &[u8]) -> Result<[u8; 20], Error> {
        array(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, input))
    }

    fn sha256(&self, input: &[u8]) -> Result<[u8; 32], Error> {
        array(digest::digest(&digest::SHA256, input))
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> Result<[u8; 20], Error> {
        array(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key), input))
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32], Error> {
        array(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input))
    }
}

impl FileRead for Local {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>, Error> {
        Ok(std::fs::read(path)?)
    }
}

struct Http {
    client: Arc<HttpClient>,
    masked: Arc<Needles>,
}

impl fmt::Debug for Http {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Http")
    }
}

impl HttpSend for Http {
    async fn http_send(&self, mut request: Request<Bytes>) -> Result<Response<Bytes>, Error> {
        let endpoint = endpoint(request.uri()).map_err(|problem| Error::config_invalid(problem.message))?;
        *request.uri_mut() = endpoint.target.parse()?;
        let reply = self.client.ask(&endpoint, request.map(body::full), self.masked.clone()).await;
        let (status, body) = reply.map_err(|refusal| Error::unexpected(refusal.to_string()))?;
        Ok(Response::builder().status(status).body(body.into())?)
    }
}

fn endpoint(url: &http::Uri) -> Result<Endpoint, tollgate_policy::Diagnostic> {
    let agent = url.host().filter(|host| url.scheme_str() == Some("http") && CONTAINER_AGENTS.contains(host));
    let Some(agent) = agent else { return url.to_string().parse() };
    let target = url.path_and_query().map_or("/", |target| target.as_str());
    Ok(Endpoint { tls: false, ..format!("https://{agent}:{}{target}", url.port_u16().unwrap_or(80)).parse()? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_goes_only_to_loopback_and_to_a_containers_agent() {
        let read = |url: &str| endpoint(&url.parse().unwrap()).ok().map(|endpoint| endpoint.to_string());
        for url in ["http://169.254.170.23/v1/credentials", "http://127.0.0.1:9/c", "https://sts.amazonaws.com/"] {
            assert_eq!(read(url).as_deref(), Some(url));
        }
        assert_eq!(read("http://sts.example/"), None);
    }
}

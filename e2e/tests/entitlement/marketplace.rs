//! A stand-in for AWS Marketplace metering, on loopback.

use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, ensure};
use aws_lc_rs::{
    encoding::AsDer,
    hmac,
    rand::SystemRandom,
    rsa::{KeyPair, KeySize},
    signature::{KeyPair as _, RSA_PSS_SHA256},
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD as BASE64};
use e2e::web::{Bytes, Request, Server, response};
use e2e::{Launch, Scenario};
use parking_lot::Mutex;
use serde_json::{Value, json};

pub const PRODUCT: &str = "example-product";
const REGION: &str = "eu-west-1";
const ACCESS_KEY: &str = "dummy-access-key";
const SECRET_KEY: &str = "dummy-secret-key";

static KEY: LazyLock<Option<KeyPair>> = LazyLock::new(generate);
static OTHER_KEY: LazyLock<Option<KeyPair>> = LazyLock::new(generate);

fn generate() -> Option<KeyPair> {
    KeyPair::generate(KeySize::Rsa3072).ok()
}

/// How a token is signed. Only `Genuine` may be accepted.
#[derive(Clone, Copy, Debug)]
pub enum Signing {
    Genuine,
    OtherKey,
    AlgorithmNone,
    HmacWithPublicKey,
}

/// What a well-formed request gets.
#[derive(Clone, Debug)]
pub enum Answer {
    /// A token whose claims echo the request, with those of the object laid over them.
    Token(Signing, Value),
    /// A genuine token and the time at which its key was retired.
    RetiredKey(i64),
    /// An HTTP status and AWS's name for the error.
    Error(u16, &'static str),
    /// What a proxy in the way would say.
    NotJson,
}

impl Answer {
    pub fn genuine() -> Self {
        Self::Token(Signing::Genuine, json!({}))
    }
}

struct State {
    answer: Answer,
    nonces: Vec<String>,
    issued: Vec<String>,
    malformed: Vec<String>,
}

pub struct Marketplace {
    server: Server,
    state: Arc<Mutex<State>>,
}

impl Marketplace {
    pub async fn start(answer: Answer) -> Result<Self> {
        // Finding a key's primes can take longer than the operator waits for an answer.
        ensure!(KEY.is_some() && OTHER_KEY.is_some(), "cannot make RSA keys");
        let state = Arc::new(Mutex::new(State {
            answer,
            nonces: Vec::new(),
            issued: Vec::new(),
            malformed: Vec::new(),
        }));
        let shared = Arc::clone(&state);
        let server = Server::start(move |request| {
            let mut state = shared.lock();
            let (status, body) = state.respond(&request).unwrap_or_else(|error| {
                state.malformed.push(format!("{error:#}"));
                (400, String::new())
            });
            std::future::ready(response(status, body))
        })
        .await?;
        Ok(Self { server, state })
    }

    /// An operator whose SDK knows only this stand-in, and credentials that open nothing.
    pub fn launch<'a>(&self, scenario: &'a Scenario) -> Result<Launch<'a>> {
        let key_file = scenario.scratch().write("key.pem", public_pem()?)?;
        scenario.plant_secret(SECRET_KEY);
        Ok(scenario
            .launch()
            .arg(format!("--aws-product-code={PRODUCT}"))
            .arg(format!("--aws-public-key-file={}", key_file.display()))
            .env("MARKETPLACE_TYPE", "AWS")
            .env("AWS_ENDPOINT_URL", self.server.url())
            .env("AWS_REGION", REGION)
            .env("AWS_ACCESS_KEY_ID", ACCESS_KEY)
            .env("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
            .env("AWS_EC2_METADATA_DISABLED", "true")
            // One request for each attempt of the operator's, so that tests can count them.
            .env("AWS_MAX_ATTEMPTS", "1"))
    }

    pub fn answer_with(&self, answer: Answer) {
        self.state.lock().answer = answer;
    }

    /// The nonce of each request so far. Fails if any request was not what AWS expects.
    pub fn calls(&self) -> Result<Vec<String>> {
        let state = self.state.lock();
        ensure!(state.malformed.is_empty(), "{:?}", state.malformed);
        Ok(state.nonces.clone())
    }

    /// Every token handed out so far.
    pub fn issued(&self) -> Vec<String> {
        self.state.lock().issued.clone()
    }
}

impl State {
    fn respond(&mut self, request: &Request<Bytes>) -> Result<(u16, String)> {
        let nonce = check(request)?;
        self.nonces.push(nonce.clone());
        let (signing, overrides, mut body) = match &self.answer {
            Answer::Token(signing, overrides) => (*signing, overrides, json!({})),
            Answer::RetiredKey(time) => {
                let body = json!({"PublicKeyRotationTimestamp": time});
                (Signing::Genuine, &Value::Null, body)
            }
            Answer::Error(status, name) => {
                let name = format!("com.amazonaws.marketplacemetering#{name}");
                return Ok((*status, json!({"__type": name}).to_string()));
            }
            Answer::NotJson => return Ok((502, "<html>Bad Gateway</html>".into())),
        };
        let token = token(signing, &nonce, overrides)?;
        body["Signature"] = token.clone().into();
        self.issued.push(token);
        Ok((200, body.to_string()))
    }
}

/// Holds a request to AWS's protocol and returns its nonce.
fn check(request: &Request<Bytes>) -> Result<String> {
    let header = |name: &str| -> Result<&str> {
        let value = request.headers().get(name);
        Ok(value.with_context(|| format!("no {name}"))?.to_str()?)
    };
    ensure!(request.method() == "POST");
    ensure!(request.uri() == "/");
    ensure!(header("content-type")? == "application/x-amz-json-1.1");
    ensure!(header("x-amz-target")? == "AWSMPMeteringService.RegisterUsage");

    let day = header("x-amz-date")?.get(..8).context("a short date")?;
    let scope = format!("{ACCESS_KEY}/{day}/{REGION}/aws-marketplace/aws4_request");
    let authorization = header("authorization")?;
    ensure!(
        authorization.starts_with(&format!("AWS4-HMAC-SHA256 Credential={scope},")),
        "wrong signature scope in {authorization}"
    );

    let body: Value = serde_json::from_slice(request.body())?;
    let nonce = body["Nonce"].as_str().context("no nonce")?;
    ensure!(body == json!({"ProductCode": PRODUCT, "PublicKeyVersion": 1, "Nonce": nonce}));
    Ok(nonce.into())
}

pub fn public_pem() -> Result<String> {
    let der = KEY.as_ref().context("no key")?.public_key().as_der()?;
    Ok(pem::encode(&pem::Pem::new("PUBLIC KEY", der.as_ref())))
}

/// A token for `nonce`, put together without the JWT library that the operator verifies with.
pub fn token(signing: Signing, nonce: &str, overrides: &Value) -> Result<String> {
    let mut claims = json!({
        "productCode": PRODUCT,
        "publicKeyVersion": 1,
        "nonce": nonce,
        "iat": jiff::Timestamp::now().as_second(),
    });
    for (name, value) in overrides.as_object().into_iter().flatten() {
        claims[name] = value.clone();
    }
    let algorithm = match signing {
        Signing::Genuine | Signing::OtherKey => "PS256",
        Signing::AlgorithmNone => "none",
        Signing::HmacWithPublicKey => "HS256",
    };
    let message = [json!({"alg": algorithm, "typ": "JWT"}), claims]
        .map(|part| BASE64.encode(part.to_string()))
        .join(".");
    let signature = match signing {
        Signing::Genuine => sign(KEY.as_ref(), &message)?,
        Signing::OtherKey => sign(OTHER_KEY.as_ref(), &message)?,
        Signing::AlgorithmNone => Vec::new(),
        Signing::HmacWithPublicKey => {
            let key = hmac::Key::new(hmac::HMAC_SHA256, public_pem()?.as_bytes());
            hmac::sign(&key, message.as_bytes()).as_ref().to_vec()
        }
    };
    Ok(format!("{message}.{}", BASE64.encode(signature)))
}

fn sign(key: Option<&KeyPair>, message: &str) -> Result<Vec<u8>> {
    let key = key.context("no key")?;
    let mut signature = vec![0; key.public_modulus_len()];
    let random = SystemRandom::new();
    key.sign(&RSA_PSS_SHA256, &random, message.as_bytes(), &mut signature)?;
    Ok(signature)
}

//! A client of running proxies' HTTP API, and `pgtally reset`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use pgtally_observe::Activity;
use pgtally_proxy::settings::read_secret;
use pgtally_stats::Snapshot;
use serde::Deserialize;
use ureq::http::{Method, Request, StatusCode, Uri};
use ureq::tls::TlsConfig;

use crate::output;
use crate::window::Window;

pub const MAX_SNAPSHOT_BYTES: u64 = 1 << 30;
const DEFAULT_URL: &str = "http://127.0.0.1:6434";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
const TOTAL_TIMEOUT: Duration = Duration::from_secs(60);

/// Set the statistics of running proxies back to zero
///
/// Prometheus counters are not touched, so rates stay right.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pgtally reset
  pgtally snapshot -o before.json && pgtally reset")]
pub struct Reset {
    #[command(flatten)]
    proxies: Proxies,
}

/// The options that name running proxies.
#[derive(clap::Args)]
pub struct Proxies {
    /// A proxy's HTTP address; repeat it for several [default: $PGTALLY_URL or http://127.0.0.1:6434]
    #[arg(long = "url", value_name = "URL", value_delimiter = ',')]
    pub urls: Vec<String>,
    #[command(flatten)]
    pub access: Access,
}

/// The option that gives the API's token.
#[derive(clap::Args)]
pub struct Access {
    /// A file with the API's token [default: the token in $PGTALLY_TOKEN]
    #[arg(long, value_name = "FILE", env = "PGTALLY_TOKEN_FILE")]
    token_file: Option<PathBuf>,
}

/// The API of one proxy.
pub struct Api {
    pub url: String,
    token: Option<String>,
    agent: ureq::Agent,
}

impl Reset {
    pub fn execute(self) -> Result<ExitCode> {
        let mut status = ExitCode::SUCCESS;
        for api in self.proxies.apis()? {
            match api.request(Method::POST, "reset") {
                Ok(_) => output::print(format!("Reset the statistics of {}\n", api.url))?,
                Err(error) => {
                    output::complain(format_args!("{error:#}"));
                    status = ExitCode::from(output::FAILURE);
                }
            }
        }
        Ok(status)
    }
}

impl Proxies {
    /// The proxies that were named, or else the default ones.
    pub fn apis(&self) -> Result<Vec<Api>> {
        if !self.urls.is_empty() {
            return self.urls.iter().map(|url| self.access.api(url)).collect();
        }
        let urls = variable("PGTALLY_URL").unwrap_or_else(|| DEFAULT_URL.into());
        urls.split(',').map(|url| self.access.api(url)).collect()
    }
}

impl Access {
    pub fn api(&self, url: &str) -> Result<Api> {
        let token = match &self.token_file {
            Some(file) => Some(read_secret(file).map_err(output::whole)?),
            None => variable("PGTALLY_TOKEN"),
        };
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(provider.into()).build();
        // The token goes to the named address only: not to a web proxy, and not after a redirect.
        let config = ureq::Agent::config_builder()
            .tls_config(tls)
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_recv_body(Some(TOTAL_TIMEOUT))
            .timeout_global(Some(TOTAL_TIMEOUT))
            .max_idle_connections(0)
            .build();
        Ok(Api { url: base_url(url)?, token, agent: config.into() })
    }
}

impl Api {
    /// Everything since the start, or only `window`.
    pub fn snapshot(&self, window: Option<Window>) -> Result<Snapshot> {
        let query = window.map(|window| format!("?{}", window.query()));
        let body = self.request(Method::GET, &format!("snapshot{}", query.unwrap_or_default()))?;
        Snapshot::from_json(&body).map_err(|error| anyhow!("{}: {error}", self.url))
    }

    pub fn connections(&self) -> Result<Vec<Activity>> {
        #[derive(Deserialize)]
        struct Answer {
            connections: Vec<Activity>,
        }
        let answer: Answer = serde_json::from_slice(&self.request(Method::GET, "activity")?)
            .with_context(|| format!("{} gave no list of connections", self.url))?;
        Ok(answer.connections)
    }

    /// Has the proxy do something, which may take it most of a minute.
    pub fn act(&self, route: &str) -> Result<serde_json::Value> {
        let answer = self.request_within(TOTAL_TIMEOUT, Method::POST, route)?;
        serde_json::from_slice(&answer).with_context(|| format!("{} gave no outcome", self.url))
    }

    fn request(&self, method: Method, route: &str) -> Result<Vec<u8>> {
        self.request_within(ANSWER_TIMEOUT, method, route)
    }

    fn request_within(&self, limit: Duration, method: Method, route: &str) -> Result<Vec<u8>> {
        let url = &self.url;
        let mut request = Request::builder().method(method).uri(format!("{url}/api/v1/{route}"));
        if let Some(token) = &self.token {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        let request = request.body("").context("the token is not one line of plain text")?;
        let request =
            self.agent.configure_request(request).timeout_recv_response(Some(limit)).build();
        let mut response = self.agent.run(request).map_err(|error| {
            let cause = error.into_io();
            anyhow!(
                "cannot reach {url}: {cause}. Is pgtally running there? \
                 --url takes its HTTP address, not the one that PostgreSQL clients use"
            )
        })?;
        let body = response.body_mut().with_config().limit(MAX_SNAPSHOT_BYTES).read_to_vec();
        let body = body.with_context(|| format!("cannot read the answer of {url}"))?;
        match response.status() {
            StatusCode::OK => Ok(body),
            StatusCode::UNAUTHORIZED if self.token.is_some() => {
                bail!("{url} refused the token; it wants the one in its http.token_file")
            }
            StatusCode::UNAUTHORIZED => {
                bail!("{url} needs a token: give --token-file, or set PGTALLY_TOKEN")
            }
            status => match serde_json::from_slice(&body) {
                Ok(Refusal { error }) => bail!("{url} answered {status}: {error}"),
                Err(_) => bail!("{url} answered {status}. Is that pgtally's HTTP address?"),
            },
        }
    }
}

#[derive(Deserialize)]
struct Refusal {
    error: String,
}

fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Completes an address as people type or paste it. A bad one may hold a password, so is not shown.
fn base_url(text: &str) -> Result<String> {
    const EXPECTED: &str = "a proxy's URL is its HTTP address, such as http://127.0.0.1:6434";
    let text = text.trim();
    let text = if text.contains("://") { text.to_owned() } else { format!("http://{text}") };
    let uri: Uri = text.parse().context(EXPECTED)?;
    let (Some(scheme @ ("http" | "https")), Some(authority)) = (uri.scheme_str(), uri.authority())
    else {
        bail!(EXPECTED);
    };
    ensure!(!authority.as_str().contains('@'), "give the token with --token-file, not in the URL");
    let prefix = uri.path().split("/api/v1").next().unwrap_or_default();
    Ok(format!("{scheme}://{authority}{}", prefix.trim_end_matches('/')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_completed() {
        for typed in ["host:1", " http://host:1/ ", "http://host:1/api/v1/snapshot?since=1m"] {
            assert_eq!(base_url(typed).unwrap(), "http://host:1");
        }
        assert_eq!(base_url("https://[::1]/tally/").unwrap(), "https://[::1]/tally");
    }

    #[test]
    fn a_password_is_not_repeated() {
        for typed in ["postgres://u:secret@db/app", "http://u:secret@host", "http://u:secret @h"] {
            assert!(!format!("{:#}", base_url(typed).unwrap_err()).contains("secret"));
        }
    }
}

//! A running `pgtally`, seen from outside: its log, its HTTP routes and its process.

use std::ffi::OsStr;
use std::fmt::Display;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Context, Result, bail};
use rustix::process::Signal;
use serde_json::Value;

use crate::process::{Process, or_panic};
use crate::scratch::Scratch;
use crate::wait::{PATIENCE, eventually_some, poll};

/// Killed on drop. A failing test prints its log.
#[derive(Debug)]
pub struct Proxy {
    process: Process,
    folder: Scratch,
    /// The log's `listening` lines from before it was ready.
    listeners: Vec<Value>,
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub body: String,
}

impl Proxy {
    /// Runs `binary` with `config` (a [`Config`](crate::Config) or TOML text) until it is ready.
    #[track_caller]
    pub fn start(binary: impl AsRef<OsStr>, config: impl Display) -> Proxy {
        or_panic(Proxy::try_start(Command::new(binary), config))
    }

    /// Adds `--config FILE --log-format json` to `command`, which may be a wrapper or have an environment.
    pub fn try_start(mut command: Command, config: impl Display) -> Result<Proxy> {
        let folder = Scratch::for_process(PID_FILE)?;
        let file = folder.path().join(CONFIG_FILE);
        fs::write(&file, config.to_string())?;
        command.arg("--config").arg(file);
        Proxy::launch(command, folder)
    }

    /// Adds only `--log-format json` to `command`, for a start without a file.
    #[track_caller]
    pub fn spawn(command: Command) -> Proxy {
        or_panic(Proxy::launch(
            command,
            Scratch::for_process(PID_FILE).expect("a temporary folder"),
        ))
    }

    /// The first proxy listener's address.
    #[track_caller]
    pub fn address(&self) -> String {
        self.first_address("proxy")
    }

    #[track_caller]
    pub fn port(&self) -> u16 {
        port_of(&self.address())
    }

    #[track_caller]
    pub fn http_address(&self) -> String {
        self.first_address("http")
    }

    /// `http://HOST:PORT`
    #[track_caller]
    pub fn url(&self) -> String {
        format!("http://{}", self.http_address())
    }

    #[track_caller]
    pub fn console_port(&self) -> u16 {
        port_of(&self.first_address("console"))
    }

    /// The port of the `[[proxy]]` called `name`, also one that a reload adds.
    #[track_caller]
    pub fn port_of(&self, name: &str) -> u16 {
        let named = |line: &Value| line["kind"] == "proxy" && line["name"] == name;
        let line = eventually_some("the listener is logged", || {
            self.events("listening").into_iter().rfind(named)
        });
        port_of(line["address"].as_str().unwrap_or_default())
    }

    /// The folder of the configuration file, against which its relative paths resolve.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn config_file(&self) -> PathBuf {
        self.folder().join(CONFIG_FILE)
    }

    /// All that the proxy has printed.
    pub fn log(&self) -> String {
        let bytes = fs::read(self.folder().join(LOG_FILE)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// The log's lines with this `message`.
    pub fn events(&self, message: &str) -> Vec<Value> {
        let log = self.log();
        let lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines.filter(|line| line["message"] == message).collect()
    }

    /// Any request without a body, whatever status it gets.
    pub fn request(&self, method: &str, path: &str, headers: &[(&str, &str)]) -> Result<Response> {
        let mut request = ureq::http::Request::builder().method(method).uri(self.url() + path);
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        let agent = config.timeout_global(Some(PATIENCE)).build().new_agent();
        let mut response =
            agent.run(request.body(())?).with_context(|| format!("{method} {path}"))?;
        let body = response.body_mut().with_config().limit(u64::MAX).read_to_string()?;
        Ok(Response { status: response.status().as_u16(), body })
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Response {
        or_panic(self.request("GET", path, &[]))
    }

    #[track_caller]
    pub fn post(&self, path: &str) -> Response {
        or_panic(self.request("POST", path, &[]))
    }

    /// The answer to a GET that must succeed.
    #[track_caller]
    pub fn json(&self, path: &str) -> Value {
        self.get(path).success().json()
    }

    #[track_caller]
    pub fn statements(&self) -> Vec<Value> {
        self.list("/api/v1/statements", "statements")
    }

    #[track_caller]
    pub fn activity(&self) -> Vec<Value> {
        self.list("/api/v1/activity", "connections")
    }

    #[track_caller]
    pub fn findings(&self) -> Vec<Value> {
        self.list("/api/v1/findings", "findings")
    }

    /// The first entry whose normalised text is exactly `query`.
    #[track_caller]
    pub fn find_statement(&self, query: &str) -> Option<Value> {
        self.statements().into_iter().find(|statement| statement["query"] == query)
    }

    /// Like [`Proxy::find_statement`], but panics with the texts that there are.
    #[track_caller]
    pub fn statement(&self, query: &str) -> Value {
        let statements = self.statements();
        let texts: Vec<_> = statements.iter().filter_map(|entry| entry["query"].as_str()).collect();
        match statements.iter().find(|statement| statement["query"] == query) {
            Some(statement) => statement.clone(),
            None => panic!("no entry for {query:?} among {texts:#?}"),
        }
    }

    /// The text of `/metrics`.
    #[track_caller]
    pub fn metrics(&self) -> String {
        self.get("/metrics").success().body
    }

    /// The sum of the series called `name` that have all of `labels`, if there is any. One scrape.
    #[track_caller]
    pub fn metric(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        let metrics = self.metrics();
        let values = metrics.lines().filter_map(|line| {
            let (series, value) = line.strip_prefix(name)?.rsplit_once(' ')?;
            let has = |(key, value): &(&str, &str)| {
                ['{', ',']
                    .iter()
                    .any(|before| series.contains(&format!("{before}{key}=\"{value}\"")))
            };
            let matches = (series.is_empty() || series.starts_with('{')) && labels.iter().all(has);
            matches.then(|| value.parse::<f64>().ok())?
        });
        values.reduce(|sum, value| sum + value)
    }

    #[track_caller]
    pub fn assert_all_observed(&self) {
        let unobserved = self.metric("pgtally_unobserved_connections_total", &[]);
        assert_eq!(unobserved, Some(0.0), "connections went unobserved");
    }

    #[track_caller]
    pub fn reset(&self) {
        self.post("/api/v1/reset").success();
    }

    /// Replaces the file without telling the proxy.
    #[track_caller]
    pub fn write_config(&self, config: impl Display) {
        let staged = self.folder().join("staged.toml");
        fs::write(&staged, config.to_string()).expect("a writable folder");
        fs::rename(staged, self.config_file()).expect("a writable folder");
    }

    /// Replaces the file and reloads through the API, which answers once that is done or refused.
    #[track_caller]
    pub fn reload(&self, config: impl Display) -> Response {
        self.write_config(config);
        self.post("/api/v1/reload")
    }

    /// Keep this for as long as upgrades may happen.
    pub fn successors(&self) -> crate::Successors {
        let log = File::open(self.folder.path().join(LOG_FILE)).expect("the proxy has a log");
        crate::Successors { log, config_file: self.config_file() }
    }

    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    #[track_caller]
    pub fn signal(&self, signal: Signal) {
        self.process.signal(signal);
    }

    pub fn is_running(&mut self) -> bool {
        self.process.is_running()
    }

    /// Waits for the proxy to end, after a signal.
    #[track_caller]
    pub fn exit_status(&mut self) -> ExitStatus {
        self.process.exit_status()
    }

    fn launch(mut command: Command, folder: Scratch) -> Result<Proxy> {
        let log = File::create(folder.path().join(LOG_FILE))?;
        command.args(["--log-format", "json"]);
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        let process = Process::try_spawn(&mut command)?;
        fs::write(folder.path().join(PID_FILE), format!("{}\n", process.pid()))?;
        let mut proxy = Proxy { process, folder, listeners: Vec::new() };
        let ready = poll(PATIENCE, || {
            let ready = !proxy.events("ready").is_empty();
            (ready || !proxy.is_running()).then_some(ready)
        });
        if ready != Some(true) {
            bail!("the proxy did not start:\n{}", proxy.log());
        }
        proxy.listeners = proxy.events("listening");
        Ok(proxy)
    }

    #[track_caller]
    fn first_address(&self, kind: &str) -> String {
        let listener = self.listeners.iter().find(|line| line["kind"] == kind);
        let address = listener.and_then(|line| line["address"].as_str());
        or_panic(address.with_context(|| format!("the log names no {kind} listener"))).to_owned()
    }

    #[track_caller]
    fn list(&self, path: &str, field: &str) -> Vec<Value> {
        match self.json(path)[field].take() {
            Value::Array(items) => items,
            other => panic!("{path} has {other} for {field}"),
        }
    }
}

impl Response {
    /// Asserts a 2xx status.
    #[track_caller]
    pub fn success(self) -> Response {
        assert!((200..300).contains(&self.status), "{self:?}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        or_panic(serde_json::from_str(&self.body).with_context(|| format!("no JSON in {self:?}")))
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        // The process is ended next, and its id may then go to another.
        let _ = fs::remove_file(self.folder().join(PID_FILE));
        if std::thread::panicking() {
            eprintln!("The proxy's log:\n{}", self.log());
        }
    }
}

const CONFIG_FILE: &str = "pgtally.toml";
const PID_FILE: &str = "pgtally.pid";
const LOG_FILE: &str = "pgtally.log";

#[track_caller]
fn port_of(address: &str) -> u16 {
    let port = address.rsplit_once(':').and_then(|(_, port)| port.parse().ok());
    or_panic(port.with_context(|| format!("no port in {address:?}")))
}

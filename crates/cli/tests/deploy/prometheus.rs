//! A scratch Prometheus that scrapes proxies several times a second and runs the shipped rules.

use std::fs::{self, File};

use pgtally_testkit::{Process, Value, eventually, free_port, json, tools};
use tempfile::TempDir;

pub struct Prometheus {
    _process: Process,
    _folder: TempDir,
    agent: ureq::Agent,
    url: String,
}

impl Prometheus {
    pub fn scraping(targets: &[String]) -> Prometheus {
        let folder = TempDir::new().unwrap();
        let config = json!({
            "global": { "scrape_interval": "500ms", "evaluation_interval": "500ms" },
            "rule_files": [crate::path("prometheus/rules.yml")],
            "scrape_configs": [{ "job_name": "pgtally", "static_configs": [{ "targets": targets }] }],
        });
        fs::write(folder.path().join("prometheus.yml"), config.to_string()).unwrap();

        let address = format!("127.0.0.1:{}", free_port());
        let mut command = tools::command("prometheus");
        command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
        command.arg(format!("--web.listen-address={address}")).current_dir(folder.path());
        command.stderr(File::create(folder.path().join("log")).unwrap());
        let process = Process::spawn(&mut command);

        let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        let (agent, url) = (agent.build().new_agent(), format!("http://{address}"));
        eventually("Prometheus is ready", || {
            agent.get(format!("{url}/-/ready")).call().is_ok_and(|answer| answer.status() == 200)
        });
        Prometheus { _process: process, _folder: folder, agent, url }
    }

    /// The labels and value of each series that has a number now. A refused query fails the test.
    pub fn query(&self, expression: &str) -> Vec<(Value, f64)> {
        let request = self.agent.post(format!("{}/api/v1/query", self.url));
        let mut response = request.send_form([("query", expression)]).unwrap();
        let answer: Value = response.body_mut().read_json().unwrap();
        assert_eq!(answer["status"], "success", "{expression}: {answer}");
        let samples = answer["data"]["result"].as_array().unwrap().iter().map(|sample| {
            let value: f64 = sample["value"][1].as_str().unwrap().parse().unwrap();
            (sample["metric"].clone(), value)
        });
        samples.filter(|(_, value)| value.is_finite()).collect()
    }
}

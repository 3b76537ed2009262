//! The tap's unit and sidecar.

use std::fs;
use std::process::Command;

use pgtally_testkit::{Proxy, network, run, tools};
use tempfile::TempDir;

use crate::{PGTALLY, localized, path, read};

const UNIT: &str = "systemd/pgtally-tap.service";

#[test]
fn the_unit_verifies_and_is_exposed_less_than_2_out_of_10() {
    let (folder, analyze) = (TempDir::new().unwrap(), || tools::command("systemd-analyze"));
    let unit = localized(UNIT, &folder);
    let output = analyze().args(["verify", "--man=no"]).arg(unit).output().unwrap();
    let warnings = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && !warnings.contains("pgtally"), "{warnings}");
    run(analyze().args(["security", "--offline=true", "--threshold=20"]).arg(path(UNIT)));
}

#[test]
fn both_configurations_start_with_cap_net_raw_alone() {
    network::isolated(|| {
        let folder = TempDir::new().unwrap();
        fs::create_dir(folder.path().join("state")).unwrap();
        for name in ["systemd/tap.toml", "kubernetes/tap/pgtally.toml"] {
            let state = folder.path().join("state");
            let config = read(name).replace("/var/lib/pgtally-tap", state.to_str().unwrap());
            let mut command = Command::new(tools::program("setpriv"));
            command.args(["--inh-caps=-all,+net_raw", "--no-new-privs", PGTALLY]);
            let tap = Proxy::try_start(command, config).unwrap();
            assert_eq!(tap.events("tapping").len(), 1, "{}", tap.log());
        }
    });
}

//! The units, as far as they can be checked without booting systemd.

use pgtally_testkit::{run, tools};
use tempfile::TempDir;

use crate::{localized, path, read};

#[test]
fn the_units_verify_without_a_warning() {
    let folder = TempDir::new().unwrap();
    let units = ["systemd/pgtally.service", "systemd/pgtally.socket"];
    let mut verify = tools::command("systemd-analyze");
    let output = verify
        .args(["verify", "--man=no"])
        .args(units.map(|unit| localized(unit, &folder)))
        .output();
    let output = output.unwrap();
    // An unknown key is only a warning, and the system's own units may have warnings too.
    let warnings = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && !warnings.contains("pgtally"), "{warnings}");
}

#[test]
fn the_service_is_exposed_less_than_2_out_of_10() {
    let mut security = tools::command("systemd-analyze");
    security.args(["security", "--offline=true", "--threshold=20"]);
    let report = run(security.arg(path("systemd/pgtally.service")));
    assert!(report.contains("Overall exposure level for pgtally.service"), "{report}");
}

#[test]
fn the_socket_unit_listens_where_the_configuration_does() {
    let socket = read("systemd/pgtally.socket");
    let address = socket.lines().find_map(|line| line.strip_prefix("ListenStream=")).unwrap();
    assert!(read("systemd/pgtally.toml").contains(&format!("listen = \"{address}\"")));
}

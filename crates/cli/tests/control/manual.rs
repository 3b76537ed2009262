//! The manual and the example file say what the code does.

use std::collections::BTreeSet;

use pgtally_proxy::settings::{ProxySettings, Settings};
use pgtally_testkit::Script;
use tempfile::NamedTempFile;

use crate::{config, project_file, start};

fn load(text: &str) -> Settings {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    Settings::load(file.path()).unwrap()
}

fn defaults() -> Settings {
    Settings::new(ProxySettings::new("127.0.0.1:5432".parse().unwrap()))
}

/// The cells, without backticks, of a table's row that starts with a name.
fn cells(line: &str) -> Option<Vec<String>> {
    line.starts_with("| `")
        .then(|| line[1..].split('|').map(|cell| cell.trim().replace('`', "")).collect())
}

#[test]
fn the_configuration_page_has_every_key_with_its_default() {
    let (mut documented, mut file, mut prefix) = (Vec::new(), String::new(), String::new());
    for line in project_file("docs/configuration.md").lines() {
        if let Some(header) = line.strip_prefix("## ").filter(|header| header.starts_with('[')) {
            prefix = header.trim_matches(['[', ']']).replace("proxy", "proxy.main") + ".";
            file += &format!("{header}\n");
        }
        let Some([key, default, reloads, ..]) =
            cells(line).and_then(|cells| <[String; 5]>::try_from(cells).ok())
        else {
            continue;
        };
        documented.push((format!("{prefix}{key}"), default == "none", reloads == "yes"));
        match default.as_str() {
            "none" => {}
            "required" => file += &format!("{key} = '127.0.0.1:5432'\n"),
            _ => file += &format!("{key} = {default}\n"),
        }
    }
    let settings = defaults().list().into_iter();
    assert_eq!(
        documented,
        settings.map(|s| (s.key, s.value.is_empty(), s.reloads)).collect::<Vec<_>>()
    );
    assert_eq!(load(&file), defaults());
}

#[test]
fn the_example_file_has_every_key_with_its_default() {
    let example = project_file("config/pgtally.toml");
    let uncommented = |with_examples: bool| -> String {
        let wanted =
            |line: &&str| line.contains(" = ") && (with_examples || !line.contains("# example"));
        example
            .lines()
            .map(|line| format!("{}\n", line.strip_prefix("# ").filter(wanted).unwrap_or(line)))
            .collect()
    };
    assert_eq!(load(&example), defaults());
    assert_eq!(load(&uncommented(false)), defaults());
    let everything = uncommented(true).replace("\"prefer\"", "\"verify-full\"");
    assert!(load(&everything).list().iter().all(|setting| !setting.value.is_empty()));
    assert_eq!(
        uncommented(true).lines().filter(|line| line.contains(" = ")).count(),
        defaults().list().len()
    );
}

#[test]
fn the_metrics_page_has_every_series_with_its_type_and_labels() {
    let proxy = start(config().set("stats", "save = 'saved'"));
    Script::connect(proxy.port()).try_query("SELECT 1 / 0").fails("22012");
    let metrics = proxy.metrics();
    let lines: Vec<_> = metrics.lines().collect();
    let exposed = lines.windows(2).filter_map(|pair| {
        let (name, kind) = pair[0].strip_prefix("# TYPE ")?.split_once(' ')?;
        let mut names: Vec<_> =
            pair[1].split("=\"").filter_map(|part| part.rsplit(['{', ',']).next()).collect();
        names.pop();
        names.retain(|name| *name != "le");
        Some(vec![name.to_owned(), kind.to_owned(), names.join(", ")])
    });
    let page = project_file("docs/metrics.md");
    let documented = page.lines().filter_map(cells).map(|cells| cells[..3].to_vec());
    assert_eq!(documented.collect::<BTreeSet<_>>(), exposed.collect());
}

#[test]
fn the_api_page_has_every_field() {
    let proxy = start(config());
    let mut client = Script::connect(proxy.port());
    client.query("BEGIN; SELECT 1; COMMIT");
    let page = project_file("docs/api.md");
    let answers = [
        proxy.json("/api/v1/statements"),
        proxy.json("/api/v1/status"),
        proxy.json("/api/v1/history")["points"][0].take(),
        proxy.statements().remove(0),
        proxy.activity().remove(0),
        proxy.json("/api/v1/callers")["callers"][0].take(),
        proxy.json("/api/v1/transactions")["transactions"][0].take(),
    ];
    for field in answers.iter().flat_map(|answer| answer.as_object().unwrap().keys()) {
        assert!(page.contains(&format!("`{field}`")), "{field} is not in the manual");
    }
}

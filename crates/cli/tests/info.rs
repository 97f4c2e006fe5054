//! `sendi info`, and the page that lists the settings.

use std::fs;
use std::process::{Command, Output};

use sendi::btl::settings::Setting;
use serde_json::Value;

fn info(args: &[&str], variables: &[(&str, &str)]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_sendi"));
    command.arg("info").args(args).env_clear().envs(variables.iter().copied()).output().unwrap()
}

fn declared() -> Vec<Setting> {
    sendi::raw::runtime::settings(&sendi::raw::built_in())
}

#[test]
fn the_table_lists_every_transport_and_setting() {
    let table = String::from_utf8(info(&[], &[]).stdout).unwrap();
    let transports = sendi::raw::built_in().into_iter().map(|component| component.name);
    for name in transports.chain(declared().iter().map(|setting| setting.name)) {
        assert!(table.contains(&format!("\n  {name} ")), "{name} is not in\n{table}");
    }
}

#[test]
fn json_gives_values_and_reasons() {
    let ports = "no \"such\" device";
    let output = info(&["--format", "json"], &[("SENDI_VERBS_PORTS", ports)]);
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let entry = |list: &str, name: &str| {
        report[list].as_array().unwrap().iter().find(|entry| entry["name"] == name).unwrap().clone()
    };
    assert_eq!(entry("settings", "SENDI_VERBS_PORTS")["value"], ports);
    assert_eq!(entry("settings", "SENDI_IMMEDIATE")["value"], "early");
    assert_eq!(entry("btls", "shm")["usable"], true);
    let verbs = entry("btls", "verbs-srq");
    assert_eq!(verbs["usable"], false);
    let needs_rebuild = verbs["reason"].as_str().unwrap().contains("--features verbs");
    assert_eq!(needs_rebuild, !cfg!(feature = "verbs"), "{verbs}");
}

#[test]
fn a_bad_setting_is_an_error() {
    let output = info(&[], &[("SENDI_VERBS_INLINE", "lots")]);
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("from 0 to 4096"));
}

#[test]
fn the_settings_page_is_current() {
    const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/settings.md");
    const HEADER: &str = "| Variable | Default | Values | Meaning |\n| --- | --- | --- | --- |\n";
    let row = |Setting { name, default, range, help }: Setting| {
        let default = if default.is_empty() { "derived".into() } else { format!("`{default}`") };
        format!("| `{name}` | {default} | {range} | {help} |\n")
    };
    let page = fs::read_to_string(PAGE).unwrap();
    let (prose, _) = page.split_once(HEADER).expect("the page ends with the table");
    let current = [prose, HEADER, &declared().into_iter().map(row).collect::<String>()].concat();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return fs::write(PAGE, current).unwrap();
    }
    assert!(page == current, "docs/settings.md is stale: run `UPDATE_DOCS=1 cargo test --test info`");
}

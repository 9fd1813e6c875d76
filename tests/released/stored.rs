//! The files in `stored/` are of commit f138e24, and are never made again. `kept-facts.hsaco` is the
//! sample, linked with `--keep-facts`. Each JSON file is that commit's `report` of the file of its name.

use std::path::{Path, PathBuf};

use kdlink::Options;
use kdlink::report::Report;
use serde_json::Value;

const REPORTED: [&str; 2] = ["kept-facts.hsaco", "manifest.yaml"];

fn stored(name: &str) -> PathBuf {
    Path::new("tests/released/stored").join(name)
}

fn saved_report(name: &str) -> Value {
    let text = std::fs::read(stored(name).with_extension("json")).unwrap();
    serde_json::from_slice(&text).unwrap()
}

/// A later release may add keys and reword messages. All else must be the same.
#[track_caller]
fn assert_keeps(old: &Value, new: &Value, at: &str) {
    match (old, new) {
        (Value::Object(old), _) => {
            for (key, old) in old.iter().filter(|(key, _)| *key != "message") {
                assert_keeps(old, &new[key], &format!("{at}.{key}"));
            }
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                assert_keeps(old, new, &format!("{at}[{index}]"));
            }
        }
        _ => assert_eq!(old, new, "{at}"),
    }
}

#[test]
fn kept_facts_and_manifests_mean_what_they_meant() {
    for name in REPORTED {
        let report = kdlink::report(&[stored(name)], &Options::default()).unwrap();
        assert_keeps(
            &saved_report(name),
            &serde_json::to_value(report).unwrap(),
            name,
        );
    }
}

#[test]
fn saved_json_opens_whole() {
    for name in REPORTED {
        let saved = saved_report(name);
        let report: Report = serde_json::from_value(saved.clone()).unwrap();
        assert_keeps(&saved, &serde_json::to_value(report).unwrap(), name);

        let (old, new) = (stored(name).with_extension("json"), stored(name));
        let diff = kdlink::diff(&old, &new, &Options::default()).unwrap();
        assert!(diff.kernels.is_empty() && diff.unchanged >= 2, "{diff:?}");
    }
}

#[test]
fn a_corrected_file_needs_no_new_correction() {
    let linked = std::fs::read(stored(REPORTED[0])).unwrap();
    let patched = kdlink::bytes::patch(&linked, &Options::default()).unwrap();
    assert!(patched.bytes == linked);
}

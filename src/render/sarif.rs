//! Findings as SARIF 2.1.0, which code scanning in CI reads.

use std::io::{self, Write};

use serde_json::{Value, json};

use crate::names::{demangled, digest, printable, without_unit_hash};
use crate::report::{CodeObject, Finding, Report, Rule};

/// The findings as a SARIF log with one run.
pub fn sarif(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let rules = Rule::ALL.iter().map(|rule| {
        json!({
            "id": rule.name(),
            "shortDescription": {"text": rule.summary()},
            "defaultConfiguration": {"level": rule.severity()},
        })
    });
    let failures = report.failures.iter().map(|failure| {
        json!({"level": "error", "message": message(&format!("{}: {}", failure.path, failure.message))})
    });
    let results = report
        .findings()
        .map(|(object, finding)| result(object, finding));
    let log = json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {
                "name": "kdlink",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": Vec::from_iter(rules),
            }},
            "invocations": [{
                "executionSuccessful": report.failures.is_empty(),
                "toolExecutionNotifications": Vec::from_iter(failures),
            }],
            "results": Vec::from_iter(results),
        }],
    });
    super::json(&log, out)
}

fn result(object: &CodeObject, finding: &Finding) -> Value {
    // An archive member, named like `lib.a(x.o)`, is not a file that a URI can point to.
    let file = finding.object.as_ref().filter(|name| !name.ends_with(')'));
    let physical = match &finding.location {
        Some(at) => {
            json!({"artifactLocation": {"uri": uri(&at.file)}, "region": {"startLine": at.line}})
        }
        None => json!({"artifactLocation": {"uri": uri(file.unwrap_or(&object.path))}}),
    };
    let kernels = finding.kernel.iter().map(|symbol| {
        json!({"kind": "function", "decoratedName": symbol, "fullyQualifiedName": demangled(symbol)})
    });
    json!({
        "ruleId": finding.rule,
        "ruleIndex": Rule::ALL.iter().position(|&rule| rule == finding.rule),
        "level": finding.severity,
        "message": message(&format!("{}\nin {}", finding.message, object.place_of(finding))),
        "locations": [{"physicalLocation": physical, "logicalLocations": Vec::from_iter(kernels)}],
        "partialFingerprints": Value::from_iter(fingerprint(object, finding).map(|text| ("kdlink/v1", text))),
        "properties": {"target": &*object.target_id},
    })
}

/// Identifies a finding across runs, even when figures, lines or compile flags change.
fn fingerprint(object: &CodeObject, finding: &Finding) -> Option<String> {
    let fields = Vec::from_iter(finding.figures.iter().map(|excess| excess.field.name()));
    let fields = if finding.rule == Rule::OverBudget {
        fields.join(" ")
    } else {
        String::new()
    };
    let subject = without_unit_hash(finding.kernel.as_deref()?);
    Some(digest(
        [finding.rule.name(), &*object.target_id, subject, &fields].join("\n"),
    ))
}

/// A SARIF message, escaped: even in plain text, braces are placeholders and `[text](target)` is a link.
fn message(text: &str) -> Value {
    let text = Vec::from_iter(text.lines().map(printable)).join("\n");
    let mut text = text.replace('{', "{{").replace('}', "}}");
    if text.contains("](") {
        text = text
            .replace('\\', "\\\\")
            .replace('[', "\\[")
            .replace(']', "\\]");
    }
    json!({"text": text})
}

fn uri(path: &str) -> String {
    /// The bytes to percent-encode in a URI: all but the slash and the unreserved characters of RFC 3986.
    const ESCAPED: &percent_encoding::AsciiSet = &percent_encoding::NON_ALPHANUMERIC
        .remove(b'/')
        .remove(b'_')
        .remove(b'.')
        .remove(b'-')
        .remove(b'~');
    let encoded =
        percent_encoding::utf8_percent_encode(path.strip_prefix("./").unwrap_or(path), ESCAPED);
    let scheme = if path.starts_with('/') { "file://" } else { "" };
    format!("{scheme}{encoded}")
}

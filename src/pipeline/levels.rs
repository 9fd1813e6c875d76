//! `--deny` and `--allow`: which findings fail a command, and which are not shown.

use crate::audit::{Purpose, Rule, Severity};
use crate::names;
use crate::report::Finding;

pub(crate) struct Levels {
    deny: RuleSet,
    allow: RuleSet,
}

#[derive(Default)]
struct RuleSet {
    rules: Vec<Rule>,
    warnings: bool,
}

const WARNINGS: &str = "warnings";

impl RuleSet {
    fn parse(flag: &str, names: &[String]) -> Result<Self, String> {
        let mut named = Self::default();
        for name in names.iter().map(|name| name.trim()) {
            match Rule::by_name(name) {
                Some(rule) => named.rules.push(rule),
                None if name == WARNINGS => named.warnings = true,
                None => {
                    let all =
                        Vec::from_iter(Rule::ALL.iter().map(|rule| rule.name()).chain([WARNINGS]));
                    return Err(format!(
                        "{flag}: there is no rule `{}`; the nearest is `{}`\nthe rules are {}",
                        names::printable(name),
                        names::nearest(name, &all).unwrap_or(&WARNINGS),
                        all.join(", ")
                    ));
                }
            }
        }
        Ok(named)
    }
}

impl Levels {
    pub fn new(deny: &[String], allow: &[String]) -> Result<Self, String> {
        let (deny, allow) = (
            RuleSet::parse("--deny", deny)?,
            RuleSet::parse("--allow", allow)?,
        );
        let rule = deny.rules.iter().find(|rule| allow.rules.contains(rule));
        match rule
            .map(|rule| rule.name())
            .or((deny.warnings && allow.warnings).then_some(WARNINGS))
        {
            Some(name) => Err(format!("`{name}` is both denied and allowed")),
            None => Ok(Self { deny, allow }),
        }
    }

    pub fn denies(&self, rule: Rule) -> bool {
        self.deny.rules.contains(&rule)
    }

    /// Drops what is allowed and makes errors of what is denied. A rule's own name counts for more
    /// than `warnings`. Applying this twice changes nothing.
    pub fn apply(&self, findings: &mut Vec<Finding>, purpose: Purpose) {
        findings.retain_mut(|finding| {
            let (rule, severity) = (finding.rule, finding.severity);
            // `--allow` cannot drop these errors, since no descriptor that kdlink could write would be right.
            let unsound = purpose == Purpose::Correct
                && severity == Severity::Error
                && rule != Rule::OverBudget
                && !finding.is_refused_doubt;
            if self.allow.rules.contains(&rule) {
                return unsound;
            }
            if self.denies(rule) || self.deny.warnings && severity >= Severity::Warning {
                finding.severity = Severity::Error;
                finding.denied = true;
            }
            !(self.allow.warnings && finding.severity == Severity::Warning)
        });
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    }
}

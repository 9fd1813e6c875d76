//! What a team asks of its kernels beyond being right: budgets, and rules to deny or allow.

use super::{Finding, Purpose, Rule, Severity, describe_chain};
use crate::facts::{FunctionId, Kernel};
use crate::names;
use crate::plan::{Analysis, Plan};
use crate::target::Limiter;

/// Limits on a kernel's figures. Start from `Budget::default()`, which has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Budget {
    /// The architectural VGPRs that it may require.
    pub max_vgprs: Option<u32>,
    /// The SGPRs that it may require, with VCC and the like.
    pub max_sgprs: Option<u32>,
    /// The bytes of scratch per lane that it may have.
    pub max_scratch: Option<u64>,
    /// The bytes of fixed LDS that it may have.
    pub max_lds: Option<u64>,
    /// The waves per SIMD that must fit.
    pub min_occupancy: Option<u32>,
}

impl Budget {
    /// A finding for each limit that the kernel breaks, once its descriptor is corrected. `whose`
    /// says where the budget comes from.
    pub(crate) fn judge(
        &self,
        whose: &str,
        analysis: &Analysis,
        kernel: &Kernel,
        plan: &Plan,
    ) -> Vec<Finding> {
        let (program, solution) = (&analysis.program, &analysis.solution);
        let (usage, need) = (solution.usage(kernel.function), &plan.need);
        let chain =
            |nodes: Vec<_>| format!("\n  {}", describe_chain(program, &solution.graph, &nodes));
        let chain_to = |function: Option<FunctionId>| {
            let nodes = function.map(|id| solution.graph.chain(kernel.function.into(), id.into()));
            nodes.map(chain).unwrap_or_default()
        };
        let finding = |problem: String| {
            let message = format!("kernel `{}` {problem}", names::readable(&kernel.name));
            Finding::new(Rule::OverBudget, Some(&kernel.name), message)
        };
        let over = |limit: Option<u64>, value: u64, what: &str, blame: &dyn Fn() -> String| {
            let limit = limit.filter(|&limit| value > limit)?;
            Some(finding(format!(
                "takes {value} {what}, over {whose} of {limit}{}",
                blame()
            )))
        };

        let scratch = need.scratch.max(plan.after.scratch().into());
        let deepest = || match usage.stack.bytes {
            0 => String::new(),
            _ => chain(solution.deepest_chain(kernel.function.into())),
        };
        // A dynamic stack may stay within a budget, unless there is to be no stack at all.
        let unbounded = || {
            let limit = self
                .max_scratch
                .filter(|_| need.open_ended || plan.after.dynamic_stack())?;
            let cause = chain_to(
                usage
                    .recursion
                    .or(usage.dynamic_alloca)
                    .or(usage.open_frames.any()),
            );
            Some(Finding {
                severity: if limit == 0 {
                    Severity::Error
                } else {
                    Severity::Warning
                },
                ..finding(format!(
                    "has a dynamic stack, which may outgrow {whose} of {limit} bytes{cause}"
                ))
            })
        };
        let occupancy = plan.after.occupancy(program.target, kernel.launch);
        let too_few = self
            .min_occupancy
            .filter(|&least| occupancy.waves < least)
            .map(|least| {
                let blame = match occupancy.limiter {
                    Limiter::Vgprs => chain_to(usage.vgprs.set_by) + &chain_to(usage.agprs.set_by),
                    Limiter::Sgprs => chain_to(usage.sgprs.set_by),
                    _ => String::new(),
                };
                finding(format!(
                    "has an occupancy of {}, under {whose} of {least}; it is limited by {}{blame}\n\
                 help: `kdlink why` shows what must shrink",
                    occupancy.waves, occupancy.limiter
                ))
            });
        let (max_vgprs, max_sgprs) = (self.max_vgprs.map(u64::from), self.max_sgprs.map(u64::from));
        let findings = [
            over(max_vgprs, need.vgprs.into(), "VGPRs", &|| {
                chain_to(usage.vgprs.set_by)
            }),
            over(max_sgprs, need.sgprs.into(), "SGPRs", &|| {
                chain_to(usage.sgprs.set_by)
            }),
            over(self.max_scratch, scratch, "bytes of scratch", &deepest).or_else(unbounded),
            over(
                self.max_lds,
                plan.after.largest_lds().into(),
                "bytes of LDS",
                &String::new,
            ),
            too_few,
        ];
        findings.into_iter().flatten().collect()
    }
}

/// The rules that `--deny` and `--allow` name.
pub(crate) struct Levels {
    deny: Named,
    allow: Named,
}

#[derive(Default)]
struct Named {
    rules: Vec<Rule>,
    warnings: bool,
}

const WARNINGS: &str = "warnings";

impl Named {
    fn parse(flag: &str, names: &[String]) -> Result<Self, String> {
        let mut named = Self::default();
        for name in names.iter().map(|name| name.trim()) {
            match Rule::ALL.iter().find(|rule| rule.name() == name) {
                Some(&rule) => named.rules.push(rule),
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
            Named::parse("--deny", deny)?,
            Named::parse("--allow", allow)?,
        );
        let rule = deny.rules.iter().find(|rule| allow.rules.contains(rule));
        match (rule.map(|rule| rule.name()))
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
            // These stop a write because no descriptor would be right, whoever allows it.
            let unsound = purpose == Purpose::Correct
                && severity == Severity::Error
                && rule != Rule::OverBudget;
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

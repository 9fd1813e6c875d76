//! Finds and runs the outside programs that tests compare kdlink with.
//!
//! A test names its tools with `#[needs(..)]`, which ignores it where one is missing. Nothing here
//! skips a test: a tool that is missing, or that the test did not name, fails it.

#![allow(dead_code, reason = "each test crate uses its own part")]

#[path = "needs/src/groups.rs"]
pub mod groups;

use std::cell::RefCell;
use std::path::PathBuf;
use std::process::Command;

use groups::{BASIC_TOOLS, GROUPS, Group, Tool};

thread_local! {
    /// The tools of the groups that the test on this thread named.
    static DECLARED: RefCell<Vec<Tool<'static>>> = const { RefCell::new(Vec::new()) };
}

/// Lets the running test use these groups. `#[needs]` calls this first.
///
/// Every tool must be there, since a test may run some of them through another, as CMake runs Ninja.
#[track_caller]
pub fn declare(groups: &[&str]) {
    let tools = groups.iter().flat_map(|name| Group::named(name).tools);
    DECLARED.set(tools.clone().copied().collect());
    for &tool in tools {
        locate(tool);
    }
}

/// The program `name`, such as `clang-23` or `llvm-mc-22`.
#[track_caller]
pub fn find(name: &str) -> PathBuf {
    locate(Tool::Program(name))
}

/// Where a program, file or library is.
#[track_caller]
pub fn locate(tool: Tool) -> PathBuf {
    assert_is_declared(tool);
    let Some(location) = tool.location() else {
        panic!("{}", tool.missing_message());
    };
    location
}

/// A test that does not name a tool would pass in CI, and fail on a machine that lacks the tool.
#[track_caller]
fn assert_is_declared(tool: Tool) {
    let declared = DECLARED.with_borrow(Vec::clone);
    // The harness names a test's thread. One that the test started cannot tell whose it is.
    let is_worker = declared.is_empty() && std::thread::current().name().is_none();
    if is_worker || declared.contains(&tool) || BASIC_TOOLS.contains(&tool) {
        return;
    }
    match GROUPS.iter().find(|group| group.tools.contains(&tool)) {
        Some(Group { name, .. }) => panic!("the test uses {tool}, so it needs #[needs({name})]"),
        None => panic!("{tool} is in no group of tests/support/needs/src/groups.rs"),
    }
}

/// Runs a command that must succeed, and returns its standard output.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    let output = command.output().expect("the tool starts");
    assert!(
        output.status.success(),
        "{command:?} failed:\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout).into_owned()
}

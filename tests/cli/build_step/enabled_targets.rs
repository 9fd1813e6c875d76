//! `KDLINK_ENABLE` reaches every target of a CMake project, or says which it cannot.

use needs::needs;

use super::*;

const APP: &str = "add_executable(app ${CMAKE_SOURCE_DIR}/app.cpp)";
const ENABLE: &str = "-DKDLINK_ENABLE=ON";

/// Configures a project. `folders` has the name and the CMakeLists.txt of each, with `.` for the top.
fn configure(sandbox: &Sandbox, folders: &[(&str, &str)], arguments: &[&str]) -> Run {
    sandbox.write("Kdlink.cmake", sandbox.kdlink("cmake").exits(0).stdout);
    sandbox.write("top/app.cpp", "int main() {}");
    for (folder, lines) in folders {
        let start = match *folder {
            "." => "cmake_minimum_required(VERSION 3.21)\nproject(top CXX)\n",
            _ => "",
        };
        let name = format!("top/{folder}/CMakeLists.txt");
        sandbox.write(&name, format!("{start}{lines}\n"));
    }
    let module = sandbox.path("Kdlink.cmake");
    let run = Run::of(
        sandbox
            .command("cmake")
            .args(["-S", "top", "-B", "build", "-GNinja"])
            // Nothing is built, so the compiler need not be tried.
            .args([
                "-DCMAKE_CXX_COMPILER=clang++-22",
                "-DCMAKE_CXX_COMPILER_FORCED=ON",
            ])
            .arg(format!("-DCMAKE_PROJECT_INCLUDE={}", module.display()))
            .arg(format!("-DKDLINK_EXECUTABLE={KDLINK}"))
            .args(arguments),
    );
    run.exits(0)
}

/// How often `kdlink cc` stands in the commands that build a target.
fn launches(sandbox: &Sandbox, target: &str) -> usize {
    let commands = sandbox.tool(&format!("ninja -C build -t commands {target}"));
    let launcher = format!("{KDLINK} cc");
    commands.replace('"', "").matches(&launcher).count()
}

/// Asserts that kdlink runs once for the compile of each target, and once for its link.
#[track_caller]
fn assert_reaches(folders: &[(&str, &str)], arguments: &[&str], targets: &[&str]) {
    let sandbox = &Sandbox::new();
    configure(sandbox, folders, arguments).never_says("Warning");
    for target in targets {
        assert_eq!(launches(sandbox, target), 2, "{target}");
    }
}

#[needs(llvm, cmake)]
fn folders_of_subdirs_are_reached() {
    let named = |name| APP.replace("(app", &format!("({name}"));
    assert_reaches(
        &[
            (".", &format!("subdirs(first second)\n{APP}")),
            ("first", &format!("subdirs(inner)\n{}", named("one"))),
            ("first/inner", &named("two")),
            (
                "second",
                &format!("add_subdirectory(inner)\n{}", named("three")),
            ),
            ("second/inner", &named("four")),
        ],
        &[ENABLE],
        &["app", "one", "two", "three", "four"],
    );
}

#[needs(llvm, cmake)]
fn a_folder_that_is_added_twice_is_reached_twice() {
    let top = "foreach(name one two)\nadd_subdirectory(inner ${name}.dir)\nendforeach()";
    let inner = APP.replace("(app", "(${name}");
    assert_reaches(&[(".", top), ("inner", &inner)], &[ENABLE], &["one", "two"]);
}

#[needs(llvm, cmake)]
fn the_projects_deferred_calls_come_first() {
    let top = format!(
        "function(add_app)\n{APP}\nset_property(TARGET app PROPERTY CXX_COMPILER_LAUNCHER env)\nendfunction()
         cmake_language(DEFER CALL cmake_language DEFER CALL add_app)"
    );
    assert_reaches(&[(".", &top)], &[ENABLE], &["app"]);
}

#[needs(llvm, cmake)]
fn a_folder_below_the_top_may_set_the_variable() {
    let inner = format!("set(KDLINK_ENABLE ON)\n{APP}");
    let folders = [(".", "add_subdirectory(inner)"), ("inner", &inner)];
    assert_reaches(&folders, &[], &["app"]);
}

#[needs(llvm, cmake)]
fn a_static_library_goes_through_kdlink_only_if_the_compiler_makes_it() {
    for (rule, expected) in [
        ("<CMAKE_CXX_COMPILER> --emit-static-lib -o", 2),
        ("hipcc --emit-static-lib -o", 2),
        ("<CMAKE_AR> rcs", 1),
        ("own-archiver", 1),
    ] {
        let sandbox = &Sandbox::new();
        let top = format!(
            "set(CMAKE_CXX_CREATE_STATIC_LIBRARY \"{rule} <TARGET> <OBJECTS>\")
             add_library(parts STATIC app.cpp)"
        );
        configure(sandbox, &[(".", &top)], &[ENABLE]);
        assert_eq!(launches(sandbox, "parts"), expected, "{rule}");
    }
}

#[needs(llvm, cmake)]
fn an_external_project_gets_a_warning() {
    let top =
        "include(ExternalProject)\nExternalProject_Add(apart SOURCE_DIR ${CMAKE_SOURCE_DIR}/inner)";
    configure(&Sandbox::new(), &[(".", top), ("inner", APP)], &[ENABLE])
        .says("does not reach the external project apart");
}

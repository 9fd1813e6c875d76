"""`check`, `report` and `patch`: their inputs, options, results and errors."""

import array
import json
import mmap
import os
import pickle
import struct
import subprocess
import sys
import types
import typing
import warnings
from importlib import metadata, resources
from pathlib import Path

import pytest

import kdlink


def kernels(report):
    return {kernel["name"]: kernel for code_object in report["code_objects"] for kernel in code_object["kernels"]}


def rules(report, severity=None):
    return {finding["rule"] for finding in kdlink.findings(report, severity)}


def assert_has_type(value, expected):
    arguments = typing.get_args(expected)
    if typing.is_typeddict(expected):
        declared = typing.get_type_hints(expected)
        assert expected.__required_keys__ <= value.keys() <= declared.keys(), expected
        for key, item in value.items():
            assert_has_type(item, declared[key])
    elif typing.get_origin(expected) is list:
        assert isinstance(value, list)
        for item in value:
            assert_has_type(item, arguments[0])
    elif typing.get_origin(expected) is typing.Literal:
        assert value in arguments
    elif type(None) in arguments and typing.is_typeddict(arguments[0]):
        if value is not None:
            assert_has_type(value, arguments[0])
    else:
        assert type(value) in (arguments if isinstance(expected, types.UnionType) else [expected])


def test_the_package_is_typed_and_has_its_version():
    assert resources.files(kdlink).joinpath("py.typed").is_file()
    assert kdlink.__version__ == metadata.version("kdlink")


@pytest.mark.parametrize("name", ["check", "report"])
def test_a_report_is_the_commands_json(name, command, stock, objects):
    for source, paths in [(stock, [stock]), (str(stock), [stock]), (objects, objects), (iter(objects), objects)]:
        printed = subprocess.run([command, name, "--format=json", *paths], capture_output=True, check=False)
        assert getattr(kdlink, name)(source) == json.loads(printed.stdout)


@pytest.mark.parametrize("inspect", [kdlink.check, kdlink.report])
def test_any_buffer_gives_what_its_file_gives(inspect, stock, hsaco):
    expected = inspect(stock)
    with stock.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
        for data in [hsaco, bytearray(hsaco), memoryview(b"x" + hsaco)[1:], array.array("B", hsaco), mapped]:
            found = inspect(data)
            found["code_objects"][0]["path"] = str(stock)
            assert found == expected


def test_the_types_declare_every_key(command, stock, objects, tmp_path):
    patched = subprocess.check_output([command, "patch", "--format=json", stock, "-o", tmp_path / "out"])
    for report in [kdlink.report(objects), kdlink.check(stock, deny="warnings"), json.loads(patched)]:
        assert_has_type(report, kdlink.types.Report)


def test_a_path_need_not_be_utf8(hsaco, tmp_path):
    path = tmp_path / os.fsdecode(b"\xff.hsaco")
    path.write_bytes(hsaco)
    assert len(kernels(kdlink.check(path))) == 3


@pytest.mark.parametrize("tighten", [False, True])
def test_patch_gives_the_commands_bytes(tighten, command, stock, hsaco, tmp_path):
    output = tmp_path / "out"
    subprocess.run([command, "patch", stock, "-o", output, *["--tighten"] * tighten], check=True)
    given = bytearray(hsaco)
    corrected = kdlink.patch(given, tighten=tighten)
    assert type(corrected) is bytes
    assert corrected == output.read_bytes()
    assert given == hsaco
    assert rules(kdlink.check(hsaco), "error") == {"under-allocated"}
    assert rules(kdlink.check(corrected), "error") == set()


def test_tighten_lowers_what_is_too_high(hsaco):
    generous = kdlink.patch(hsaco, manifest_text="functions: { sum_of: { vgprs: 120 } }")
    for tighten, vgprs in [(False, 120), (True, 60)]:
        corrected = kdlink.patch(generous, tighten=tighten)
        assert kernels(kdlink.check(corrected))["evaluate"]["allocated"]["vgprs"] == vgprs


def test_patch_issues_warnings_at_the_callers_line(hsaco):
    too_low = "functions: { median: { vgprs: 1 } }"
    with pytest.warns(kdlink.FindingWarning, match=r"\[manifest\]") as caught:
        kdlink.patch(hsaco, manifest_text=too_low)
    assert [warning.message.finding["rule"] for warning in caught] == ["manifest"]
    assert {warning.filename for warning in caught} == {__file__}
    assert str(pickle.loads(pickle.dumps(caught[0].message))) == str(caught[0].message)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        kdlink.patch(hsaco, manifest_text=too_low, allow="manifest")


def test_options_select_and_judge(hsaco):
    assert list(kernels(kdlink.check(hsaco, kernels="den*", targets=["gfx942"]))) == ["denoise"]
    assert "recursion" in rules(kdlink.check(hsaco, deny=["recursion"]), "error")
    assert "recursion" not in rules(kdlink.check(hsaco, allow={"recursion"}))
    assert kdlink.check(hsaco, jobs=3) == kdlink.check(hsaco)


def test_a_deep_path_is_held_against_the_stack_limit(hsaco, tmp_path):
    corrected = kdlink.patch(hsaco)
    manifest = tmp_path / "kdlink.yaml"
    manifest.write_text("functions: { sum_of: { frame: 2000 } }")
    assert "stack-limit" in rules(kdlink.check(corrected, manifest=manifest))
    assert "stack-limit" not in rules(kdlink.check(corrected, manifest=manifest, stack_limit=4096))


@pytest.mark.parametrize(
    ("key", "kept", "broken"),
    [("max_vgprs", 122, 121), ("max_sgprs", 102, 8), ("max_scratch", 172, 171), ("min_occupancy", 4, 5)],
)
def test_a_budget_is_held(key, kept, broken, hsaco):
    assert "over-budget" not in rules(kdlink.check(hsaco, kernels="denoise", budget={key: kept}), "error")
    assert "over-budget" in rules(kdlink.check(hsaco, kernels="denoise", budget={key: broken}), "error")


def test_a_rejection_has_its_report(hsaco):
    with pytest.raises(kdlink.RejectedError, match=r"`denoise`.*\[over-budget\]") as caught:
        kdlink.patch(hsaco, budget={"max_vgprs": 100})
    assert rules(caught.value.report, "error") == {"over-budget"}
    assert_has_type(caught.value.report, kdlink.types.Report)
    assert pickle.loads(pickle.dumps(caught.value)).report == caught.value.report


@pytest.mark.parametrize("call", [kdlink.check, kdlink.report, kdlink.patch])
def test_bad_data_is_an_input_error(call, hsaco, tmp_path):
    for data in [b"", b"\0 not a code object", hsaco[:200]]:
        with pytest.raises(kdlink.InputError):
            call(data)
    with pytest.raises(kdlink.InputError, match=r"missing\.yaml"):
        call(hsaco, manifest=tmp_path / "missing.yaml")


def test_an_undefined_symbol_does_not_link(tmp_path):
    source = tmp_path / "part.s"
    source.write_text('.amdgcn_target "amdgcn-amd-amdhsa--gfx942"\n.set f.num_vgpr, max(1, g.num_vgpr)\n')
    with pytest.raises(kdlink.DoesNotLinkError, match="is not defined"):
        kdlink.check(source)


def test_patch_warns_of_a_part_that_it_skips(hsaco, objects):
    entries = {
        b"hipv4-amdgcn-amd-amdhsa--gfx942": hsaco,
        b"hip-amdgcn-amd-amdhsa--gfx942": objects[0].read_bytes(),
    }
    header, body = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(entries)), b""
    for name, data in entries.items():
        header += struct.pack("<QQQ", 4096 + len(body), len(data), len(name)) + name
        body += data + bytes(-len(data) % 4096)
    with pytest.warns(kdlink.KdlinkWarning) as caught:
        kdlink.patch(header.ljust(4096, b"\0") + body)
    skipped = [str(warning.message) for warning in caught if warning.category is kdlink.UnreadWarning]
    assert len(skipped) == 1
    assert "not yet linked" in skipped[0]


def test_a_missing_file_is_an_error_alone_and_a_warning_among_others(stock, tmp_path):
    missing = tmp_path / "missing.hsaco"
    with pytest.raises(kdlink.InputError, match=r"missing\.hsaco"):
        kdlink.check(missing)
    with pytest.warns(kdlink.UnreadWarning, match=r"missing\.hsaco") as caught:
        report = kdlink.check([stock, missing])
    assert caught[0].filename == __file__
    assert [failure["path"] for failure in report["failures"]] == [str(missing)]


@pytest.mark.parametrize(
    "options",
    [
        {"deny": "no-such-rule"},
        {"kernels": "no_such_kernel"},
        {"targets": "gfx1100"},
        {"budget": {"max_vgpr": 1}},
        {"budget": {"max_lds": -1}},
        {"stack_limit": 2**32},
        {"jobs": 0},
        {"manifest": "kdlink.yaml", "manifest_text": "version: 1"},
    ],
    ids=str,
)
def test_a_senseless_option_is_a_usage_error(options, hsaco):
    with pytest.raises(kdlink.UsageError):
        kdlink.check(hsaco, **options)


def test_a_gate_cannot_pass_by_looking_at_nothing(hsaco):
    with pytest.raises(kdlink.UsageError):
        kdlink.check([])
    with pytest.raises(kdlink.UsageError):
        kdlink.findings(kdlink.check(hsaco), "errors")


def test_a_wrong_type_is_a_type_error(stock, hsaco):
    for source in [None, 3, [hsaco]]:
        with pytest.raises(TypeError, match="expected a path"):
            kdlink.check(source)
    with pytest.raises(TypeError, match="contents of a file"):
        kdlink.patch(stock)
    with pytest.raises(TypeError, match="targets"):
        kdlink.check(hsaco, targets=[942])


def test_the_example_corrects_a_code_object_in_memory(stock):
    example = Path(__file__).parents[1] / "examples" / "in_memory.py"
    assert subprocess.check_output([sys.executable, example, stock], text=True).splitlines() == [
        "denoise: has 44 VGPRs, needs 122, 4 waves per SIMD",
        "evaluate: has 44 VGPRs, needs 57, 8 waves per SIMD",
        "tone_map: has 44 VGPRs, needs 88, 5 waves per SIMD",
        "errors left: 0",
    ]


def test_the_launch_and_baselines_are_the_commands(stock, tmp_path):
    corrected = kdlink.patch(stock.read_bytes())
    launched = kernels(kdlink.check(corrected, workgroup_size=64, dynamic_lds=32768))["evaluate"]
    assert (launched["dynamic_lds"], launched["limited_by"]) == (32768, "LDS")

    known = tmp_path / "known"
    kdlink.check(corrected, budget={"max_vgprs": 100}, write_baseline=known)
    assert rules(kdlink.check(corrected, budget={"max_vgprs": 100}, baseline=known), "error") == set()
    assert rules(kdlink.check(corrected, budget={"max_vgprs": 80}, baseline=known), "error") == {"over-budget"}


def test_a_budget_has_the_keys_of_the_commands_flags(command):
    printed = subprocess.run([command, "check", "--help"], capture_output=True, text=True, check=True).stdout
    flags = {word for word in printed.split() if word.startswith(("--max-", "--min-"))}
    assert flags == {"--" + key.replace("_", "-") for key in kdlink.types.Budget.__annotations__}

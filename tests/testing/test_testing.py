"""dagisel.testing and its plug-in pass what they should, and fail what they should."""

import pytest

import dagisel
from dagisel.testing import check_file, check_isel, wrap_kernel

pytest_plugins = ["pytester"]

ADD = "%sum = add i32 %tid, %n\nstore i32 %sum, ptr addrspace(1) %out"


def test_instructions_match_in_order_with_or_without_their_encoding(isel):
    isel(ADD, has=["s_load_b.*", r"v_add_nc_u32 v\d+, s\d+", "global_store_b32"], lacks=["s_add_i32", "v_add_f32"])
    isel(wrap_kernel(ADD), "gfx1200", has="v_add_nc_u32_e32", opt_level=0)


@pytest.mark.parametrize(
    ("expectation", "message"),
    [
        ({"has": "v_sub_nc_u32"}, "on gfx1100, no v_sub_nc_u32:"),
        ({"has": "v_add"}, "no v_add:"),
        ({"has": ["global_store_b32", "v_add_nc_u32"]}, "no v_add_nc_u32 after global_store_b32"),
        ({"has": ["global_store_b32"] * 2}, "no global_store_b32 after"),
        ({"lacks": "s_wait_kmcnt"}, "on gfx1200, unwanted s_wait_kmcnt"),
    ],
)
def test_a_failure_names_the_chip_and_lists_the_code(expectation, message):
    with pytest.raises(AssertionError, match=f"(?s){message}.*s_endpgm"):
        check_isel(ADD, **expectation)


VOLATILE = "store volatile i32 %n, ptr addrspace(1) %out"


@pytest.mark.parametrize(
    ("expectation", "message"),
    [
        ({"lacks": "scope:SCOPE_SYS"}, "use lacks_operand"),
        ({"lacks": "s_wait"}, r"try s_wait\.\*"),
        ({"lacks": "s_laod_b96"}, "try s_load_b96"),
        ({"lacks": r"(s_laod_b96 s\d|s_laod_b32 s\d)"}, "can match no instruction"),
        ({"lacks": "global_store.* scope:SCOPE_SYSTEM"}, "try SCOPE_SYS"),
        ({"lacks_operand": "gcl"}, "no operand has the word gcl"),
    ],
)
def test_a_pattern_that_can_match_nothing_is_an_error(expectation, message):
    with pytest.raises(ValueError, match=message):
        check_isel(VOLATILE, **expectation)


def test_operands(isel):
    isel(VOLATILE, "gfx1100", has_operand="dlc", lacks_operand=["scope:SCOPE_SYS", "glc", "dl"])
    isel(VOLATILE, lacks=[r"global_store[^ ]* .*\bslc", r"(v_mul_f32 v\d|v_add_f32 v\d)", "s_load_u8", "ds_.*"])
    with pytest.raises(AssertionError, match="on gfx1200, unwanted global_store_b32"):
        isel(VOLATILE, lacks_operand="scope:SCOPE_SYS")
    with pytest.raises(AssertionError, match="on gfx1200, no operand dlc"):
        isel(VOLATILE, has_operand="dlc")


def test_a_test_must_expect_something():
    with pytest.raises(ValueError, match="at least one instruction"):
        check_isel(ADD)


def test_an_error_has_the_snippets_own_line():
    with pytest.raises(dagisel.CompileError, match=":3: error: use of undefined value"):
        check_isel(ADD + "\nstore i32 %nothing, ptr %flat", has="flat_store_b32")


def write(path, *comments):
    path.write_text("".join(f"; {comment}\n" for comment in comments) + wrap_kernel(ADD))
    return path


def test_run_lines(tmp_path):
    path = write(
        tmp_path / "a test.ll",
        "RUN: llc -global-isel=0 -mtriple=amdgcn -mcpu=gfx1100 < %s | FileCheck -check-prefixes=CHECK,OLD %s",
        "RUN: dagisel compile -mcpu=gfx1200 %s -o - \\",
        "RUN:   | FileCheck --check-prefix=NEW %s",
        "RUN: not llc -mcpu=gfx110 %s 2>&1 | FileCheck --check-prefix=ERROR %s",
        "CHECK-LABEL: test:",
        "OLD: s_waitcnt lgkmcnt(0)",
        "CHECK: add_nc_u32{{[_e0-9]*}} [[SUM:v[0-9]+]],",
        "CHECK: global_store_b32 {{v[0-9]+}}, [[SUM]]",
        "NEW: s_wait_kmcnt",
        "ERROR: gfx110 is not supported",
    )
    check_file(path)
    path.write_text(path.read_text().replace("NEW: s_wait_kmcnt", "NEW: s_waitcnt"))
    with pytest.raises(AssertionError, match="(?s)a test.ll:2: RUN.*s_waitcnt"):
        check_file(path)


@pytest.mark.parametrize(
    ("comment", "message"),
    [
        ("nothing", "no RUN line"),
        ("RUN: llc -mcpu=gfx900 %s", "(?s)no RUN line for dagisel.*skipped: dagisel has no chip gfx900"),
        ("RUN: opt %s", "expected: "),
        ("RUN: llc -mcpu=gfx110 %s", "gfx110 is not supported"),
        ("RUN: not llc -mcpu=gfx1100 %s", "should have failed"),
        ("RUN: not llc --nope %s", "unrecognized arguments"),
        ("RUN: llc -mcpu=gfx1100 %s | FileCheck %s", "(?i)no check strings"),
    ],
)
def test_run_lines_that_fail(tmp_path, comment, message):
    with pytest.raises(AssertionError, match=message):
        check_file(write(tmp_path / "t.ll", comment))


def test_the_plug_in_collects_each_run_line(pytester):
    runs = [f"RUN: llc -mcpu={chip} %s | FileCheck %s" for chip in ("gfx1100", "gfx1200")]
    write(pytester.path / "test_wait.ll", *runs, "CHECK: s_wait_kmcnt")
    write(pytester.path / "other.ll", *runs, "CHECK: s_endpgm")
    result = pytester.runpytest("-p", "dagisel.testing.plugin")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*test_wait.ll:1: RUN: llc -mcpu=gfx1100*"])
    pytester.runpytest("-p", "dagisel.testing.plugin", "other.ll").assert_outcomes(passed=2)


def test_run_lines_call_the_views(tmp_path):
    runs = ["RUN: dagisel dag %s -mcpu=gfx1100 --stage built --format text | FileCheck --check-prefix=DAG %s"]
    runs += ["RUN: dagisel explain %s -mcpu=gfx1100 %sum | FileCheck %s"]
    check_file(write(tmp_path / "t.ll", *runs, "DAG: i32 = add", "CHECK: %sum is divergent"))
    with pytest.raises(AssertionError, match="t.ll:2: RUN"):
        check_file(write(tmp_path / "t.ll", *runs, "DAG: i32 = add", "CHECK: %sum is uniform"))


def test_lines_for_other_chips_are_skipped_with_the_reason(pytester):
    options = ["-mcpu=gfx1100", "-mcpu=tonga", "-mcpu=gfx90a", "-mcpu=gfx1100 -global-isel", "-mtriple=amdgcn"]
    write(pytester.path / "test_t.ll", *[f"RUN: llc {each} < %s | FileCheck %s" for each in options], "CHECK: s_endpgm")
    result = pytester.runpytest("-p", "dagisel.testing.plugin", "-rs")
    result.assert_outcomes(passed=1, skipped=4)
    result.stdout.fnmatch_lines(["*dagisel has no chip tonga"])

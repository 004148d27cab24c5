"""The HTML page in a real browser, at 1280x720."""

import shutil

import pytest
from browser import Browser
from oracles import CORPUS
from test_views import AWKWARD, SAXPY, TWO_KERNELS, run

from dagisel import views

IR, ASSEMBLY = "[data-view=IR]", "[data-view=assembly]"
DUAL = """define amdgpu_ps <2 x float> @f(float %a, float %b, float %c, float %d) {
  %left = fmul float %a, %b
  %right = fadd float %c, %d
  %one = insertelement <2 x float> poison, float %left, i32 0
  %both = insertelement <2 x float> %one, float %right, i32 1
  ret <2 x float> %both
}"""


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("chromium is not installed")
    browser = Browser(program, tmp_path_factory.mktemp("browser"))
    try:
        browser.attach()
        yield browser
    finally:
        browser.close()


@pytest.fixture
def browser(chromium):
    """At the tutorial's page. No test may fetch anything or raise an error."""
    chromium.open(views.page(SAXPY, "gfx1100"))
    yield chromium
    chromium.assert_quiet()


def account(browser):
    return browser.texts("#account")[0]


def chosen(browser):
    return "".join(browser.in_view(".row.chosen"))


def test_a_click_brings_the_instruction_into_view_whole(browser):
    browser.click(f"{IR} .row", "%sum = ")
    assert any("v_fma" in text for text in browser.in_view(f"{ASSEMBLY} .lit"))
    assert "contract_add (targets/select.rules:" in account(browser)
    assert browser.evaluate("[...document.querySelectorAll('html, .body')].every(e => e.scrollWidth <= e.clientWidth)")


@pytest.mark.parametrize("stage", views.STAGES)
def test_a_pane_shows_any_stage(browser, stage):
    browser.click(f"{IR} .row", "%product = ")
    browser.pick("#panes .view", stage)
    assert ("v_fma" if stage in views.STAGES[3:] else "fmul") in "".join(browser.in_view(f"[data-view={stage}] .lit"))


def test_the_largest_kernel_has_a_drawing_of_any_node(browser):
    browser.open(
        views.page(max(CORPUS.glob("*/*/gfx1100.ll"), key=lambda path: path.stat().st_size).read_text(), "gfx1100")
    )
    browser.click(f"{ASSEMBLY} .row", "v_wmma")
    assert "v_wmma" in browser.in_view("#side .box.chosen")[0] and len(browser.in_view("#side .box")) >= 4
    assert "wmma" in "".join(browser.in_view(f"{IR} .lit"))
    operand = browser.texts("#side .box title")[0]
    browser.click("#side .box")
    assert browser.texts("#side .box.chosen title") == [operand] and browser.in_view("#side .box.chosen")


def test_each_half_of_a_dual_instruction_has_its_own_value(browser):
    browser.open(views.page(DUAL, "gfx1200"))
    for text, value in [("v_dual_mul_f32", "%left = "), ("v_dual_add_f32", "%right = ")]:
        browser.click(f"{ASSEMBLY} .row", text)
        assert [value in row for row in browser.texts(f"{IR} .lit")] == [True]


def test_waits_copies_calls_and_the_end_have_accounts(browser):
    browser.open(views.page((CORPUS / "clang/call_fractions/gfx1100.ll").read_text()))
    reasons = {"s_waitcnt lgkm": "waits for", "s_swappc": "makes the call", "s_endpgm": "ends the wave"}
    for text, reason in (reasons | {"s_mov_b64 s[62:63]": "the calling convention"}).items():
        browser.click(f"{ASSEMBLY} .row", text)
        assert text in chosen(browser) and reason in account(browser)


def test_names_and_lines_in_an_account_are_links(browser):
    browser.click(f"{ASSEMBLY} .row", "vmcnt")
    browser.click("#account a", "%xi")
    assert "%xi = load" in chosen(browser)
    browser.click("#account a", "assembly line")
    assert "global_load_b32" in chosen(browser)


def test_the_keyboard_chooses_rows(browser):
    for _ in range(12):
        if browser.evaluate("document.activeElement.ariaLabel") != "assembly":
            browser.press("Tab", 9)
    rows = browser.texts(f"{ASSEMBLY} .row")
    for key, code, row in [("Enter", 13, 0), ("ArrowDown", 40, 1), ("ArrowDown", 40, 2), ("ArrowUp", 38, 1)]:
        browser.press(key, code)
        assert chosen(browser) == rows[row] and rows[row].strip() in account(browser)


def test_search(browser):
    browser.click("#search")
    browser.call("Input.insertText", text="global_load")
    first = chosen(browser)
    browser.press("Enter", 13)
    assert "global_load" in first != chosen(browser) and browser.texts("#found") == ["2 of 2"]
    browser.press("Escape", 27)
    browser.call("Input.insertText", text="%i")
    assert "%i = add" in chosen(browser)


def test_the_legend_outlasts_a_click(browser):
    assert "t7 is node 7" in account(browser)
    browser.click(f"{IR} .row", "%sum = ")
    assert browser.in_view(".legend .swatch") == ["divergent", "uniform", "uniform, in a VGPR"]
    browser.click("#help-button")
    assert {*views.STAGES, "Colours"} <= set(browser.in_view("#help dt"))


def test_panes_and_the_choice_survive_closing_and_going_back(browser):
    browser.open(views.page((CORPUS / "clang/ray_spheres/gfx1100.ll").read_text()))
    browser.click(f"{IR} .row", "store ")
    browser.click(f"{ASSEMBLY} .close")
    browser.click("#add")
    assert "store" in "".join(browser.in_view(f"{ASSEMBLY} .lit"))
    browser.click(f"{ASSEMBLY} .row", "s_load")
    for steps, menus in [(-1, ["IR", "assembly"]), (-1, ["IR"])]:
        browser.evaluate(f"new Promise(done => {{ addEventListener('popstate', () => done()); history.go({steps}) }})")
        assert "store " in chosen(browser)
        assert browser.evaluate("[...document.querySelectorAll('#panes .view')].map(menu => menu.value)") == menus


def test_control_flow_and_pressure(browser):
    browser.pick("#side .view", "control flow")
    browser.click("#side .box.divergent")
    assert "br i1 %inside" in chosen(browser) and len(browser.texts("#side .edge.parks")) == 1
    browser.pick("#side .view", "pressure")
    browser.click("#side .area")
    assert browser.texts(f"{ASSEMBLY} .chosen") and "Occupancy is 16" in browser.texts("#side .prose")[0]


def test_the_source_is_shown_where_there_is_debug_information(browser, tmp_path):
    ir = (CORPUS / "clang/spmv_csr/gfx1100.ll").read_text()
    name = ir.partition('!DIFile(filename: "')[2].partition('"')[0].rpartition("/")[2]
    (tmp_path / name).write_text("".join(f"<b>statement {line}\n" for line in range(1, 200)))
    browser.open(views.page(ir, name=str(tmp_path / "k.ll")))
    browser.click(f"{ASSEMBLY} .row", "global_store")
    (row,) = browser.in_view("[data-view=source] .lit")
    browser.click("[data-view=source] .lit")
    assert row.startswith("<b>statement") and "global_store" in "".join(browser.texts(f"{ASSEMBLY} .lit"))


def test_names_stay_text(browser):
    browser.open(views.page(AWKWARD, "gfx1100", name="<u>$style.ll"))
    browser.click(f"{IR} .row", "workitem")
    assert r'%"<img src=x>\22{}\0A" is divergent' in account(browser)
    for view in ("control flow", "pressure"):
        browser.pick("#side .view", view)
        assert browser.texts("img, u, b") == [] and len(browser.texts("script")) == 2


def test_a_function_that_fails_shows_its_error_beside_the_others(browser, capsys, tmp_path):
    (tmp_path / "k.ll").write_text(TWO_KERNELS)
    status, _, error = run(capsys, "dag", tmp_path / "k.ll", "-mcpu=gfx1100", "-o", tmp_path / "k.html")
    browser.open((tmp_path / "k.html").read_text())
    assert status == 1 and "fadd on fp128" in error and browser.in_view("#failure") == [error.rstrip()]
    assert "= fadd t1, t1" in "".join(browser.texts(".row")) and browser.texts("#function option") == [
        "@first",
        "@second",
    ]
    browser.pick("#function", "@second")
    assert browser.in_view("#failure") == [] and "global_store_b32" in "".join(browser.texts(f"{ASSEMBLY} .row"))

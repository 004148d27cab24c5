"""`dagisel pressure`: the peak, occupancy, spills and the plot."""

import re
from xml.etree import ElementTree

from test_explain import kernel
from test_views import AWKWARD, run

import dagisel
from dagisel import views


def holding(count):
    """A kernel with so many loaded values live at once."""
    loads = [f"%x{n} = load volatile i32, ptr addrspace(1) %in" for n in range(count)]
    return kernel("\n".join(loads + [f"store volatile i32 %x{n}, ptr addrspace(1) %out" for n in range(count)]))


def test_the_values_at_the_peak():
    text = views.pressure(holding(20), "gfx1100").to_text()
    peak, line, held = re.search(r"peak is (\d+) live VGPRs, at assembly line (\d+):\n((?:.+\n)+)", text).groups()
    assert 20 <= int(peak) <= 22 and all(f"1  %x{n} (line {n + 4})" in held for n in range(20))
    assert sum(int(row.split()[0]) for row in held.splitlines()) == int(peak)
    assert "global_load_b32" in "".join(
        dagisel.compile(holding(20), "gfx1100").asm.split("\n")[int(line) - 3 : int(line)]
    )
    assert "Nothing was spilled" in text and "the most that the chip has" in text


def test_the_registers_that_the_next_wave_needs():
    found = re.search(
        r"is (\d+) waves.*by VGPRs. (\d+) waves need (\d+) ", str(views.pressure(holding(100), "gfx1100"))
    )
    now, more, vgprs = map(int, found.groups())
    occupancies = [dagisel.compile(holding(100), "gfx1100", max_vgprs=n).kernels["k"].occupancy for n in (0, vgprs)]
    assert occupancies == [now, more] and more > now


def test_lds_may_be_the_limit():
    ir = "@a = addrspace(3) global [16000 x i32] poison\n" + kernel("store i32 %id, ptr addrspace(3) @a")
    ir = ir.replace("i32 %n)", 'i32 %n) "amdgpu-flat-work-group-size"="1,64"')
    assert "limited by LDS" in views.pressure(ir, "gfx1100").to_text()


def test_what_was_spilled():
    text = views.pressure(holding(20), "gfx1100", max_vgprs=12).to_text()
    assert re.search(r"VGPRs \(2\d before spilling\)", text)
    assert len(re.findall(r"VGPR  %x\d+ \(line \d+\): 1 stored, 1 reloaded", text)) >= 8


def test_the_plot(capsys, tmp_path):
    (tmp_path / "k.ll").write_text(AWKWARD)
    assert run(capsys, "pressure", tmp_path / "k.ll", "-mcpu=gfx1100", "-o", tmp_path / "k.svg")[0] == 0
    words = "".join(ElementTree.parse(tmp_path / "k.svg").getroot().itertext())
    assert "<b>" in words and re.search(r"VGPRs, peak [1-9]", words)

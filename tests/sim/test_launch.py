"""The launch format: what it accepts, and one clear message for what it does not."""

import io
import json
import random
import zipfile

import numpy as np
import pytest

from dagisel.sim.launch import Buffer, LaunchError, LdsPointer, load_case

LAUNCH = {
    "kernel": "k", "cpus": ["gfx1100"], "grid": [2, 1, 1], "block": [8, 4, 1], "dynamic_lds": 64,
    "args": [{"buffer": "y"}, {"i8": -1}, {"u32": 7}, {"f16": 2}, {"bytes": "01ff"}, {"lds": 16}],
    "outputs": {"y": {"rtol": 1e-3}},
}  # fmt: skip
ARRAYS = {"y": np.zeros((2, 3), np.float32), "y.expected": np.ones((2, 3), np.float32)}


def write(folder, launch=LAUNCH, arrays=ARRAYS):
    (folder / "case.json").write_text(json.dumps(launch))
    np.savez(folder / "data.npz", **arrays)
    return folder


def test_a_case_is_read(tmp_path):
    case = load_case(write(tmp_path))
    assert (case.kernel, case.grid, case.block, case.dynamic_lds) == ("k", (2, 1, 1), (8, 4, 1), 64)
    assert case.args == [Buffer("y"), b"\xff", b"\7\0\0\0", b"\0\x40", b"\1\xff", LdsPointer(16)]
    assert list(case.buffers) == ["y"]
    assert (case.outputs["y"].rtol, case.outputs["y"].atol, case.outputs["y"].expected.sum()) == (1e-3, 0, 6)


def test_arrays_reach_the_kernel_little_endian_and_by_row(tmp_path):
    array = np.asfortranarray(np.arange(6, dtype=">u2").reshape(2, 3))
    case = load_case(write(tmp_path, arrays={"y": array, "y.expected": array}))
    assert case.buffers["y"].tobytes() == np.arange(6, dtype="<u2").tobytes()


def test_the_ir_for_a_chip(tmp_path):
    case = load_case(write(tmp_path))
    with pytest.raises(LaunchError, match="neither gfx1102.ll nor kernel.ll"):
        case.ir_path("gfx1102")
    (tmp_path / "gfx1200.ll").touch()
    for name in ("gfx1100.ll", "kernel.ll", "gfx1102.ll"):
        (tmp_path / name).touch()
        assert case.ir_path("gfx1102").name == name


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"kernel": 3}, "kernel must be a name"),
        ({"grids": []}, "unknown key 'grids'"),
        ({"grid": [1, 1]}, "grid must be three integers"),
        ({"grid": [1, True, 1]}, "grid must be three integers"),
        ({"grid": [0, 1, 1]}, "at least 1"),
        ({"grid": [1, 70000, 1]}, "fewer than 65536"),
        ({"block": [64, 64, 1]}, "4096 work-items; the limit is 1024"),
        ({"dynamic_lds": -1}, "dynamic_lds must be a number of bytes"),
        ({"args": [7]}, r"args\[0\] must have one key"),
        ({"args": [{"int": 7}]}, "unknown kind 'int'"),
        ({"args": [{"i8": 256}]}, "not a valid i8"),
        ({"args": [{"i32": 1.5}]}, "not a valid i32"),
        ({"args": [{"f16": 1e9}]}, "not a valid f16"),
        ({"args": [{"bytes": "xy"}]}, "not a valid hex string"),
        ({"args": [{"buffer": "x"}]}, "names the buffer 'x', which has no data"),
        ({"args": [{"lds": 65}]}, "outside the 64 bytes"),
        ({"outputs": {"x": {}}}, "needs 'x.expected'"),
        ({"outputs": {"y": {"tol": 1}}}, "only rtol and atol"),
    ],
)
def test_a_malformed_launch_is_explained(tmp_path, change, message):
    with pytest.raises(LaunchError, match=f"case.json: error: .*{message}"):
        load_case(write(tmp_path, LAUNCH | change))


def test_missing_and_broken_files(tmp_path):
    for damage, message in [
        (lambda: (tmp_path / "case.json").unlink(), "case.json: error: No such file"),
        (lambda: (tmp_path / "case.json").write_text('{\n"kernel": }'), "case.json:2: error: not JSON"),
        (lambda: (tmp_path / "case.json").write_text("[" * 100_000), "nested too deeply"),
        (lambda: (tmp_path / "case.json").write_text("{}"), "the key 'kernel' is missing"),
        (lambda: (tmp_path / "data.npz").write_text("text"), "data.npz: error: not an intact .npz file"),
        (lambda: write(tmp_path, arrays=ARRAYS | {"y": np.zeros(6)}), "differ in type or shape"),
    ]:
        write(tmp_path)
        damage()
        with pytest.raises(LaunchError, match=message):
            load_case(tmp_path)
    with pytest.raises(LaunchError, match="no folder"):
        load_case(tmp_path / "case.json")


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_data_is_never_unpickled(tmp_path):
    write(tmp_path, arrays={"y": np.array([Touches(tmp_path / "unpickled")], object)})
    with pytest.raises(LaunchError, match="holds object"):
        load_case(tmp_path)
    assert not (tmp_path / "unpickled").exists()


def write_member(folder, contents):
    with zipfile.ZipFile(folder / "data.npz", "w") as archive:
        for name in ARRAYS:
            archive.writestr(f"{name}.npy", contents)


def test_a_header_cannot_ask_for_memory(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (1 << 40,)})
    write_member(write(tmp_path), header.getvalue())
    with pytest.raises(LaunchError, match="not an intact"):
        load_case(tmp_path)


def damaged(rng, data):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data))
        data[at : at + rng.choice([1, 1, 1, 0, 4])] = bytes([rng.choice([rng.randrange(256), *b'0-9,"[{(.'])])
    return bytes(data)


@pytest.mark.parametrize("part", ["case.json", "data.npz", "member"])
def test_damage_gives_a_case_or_a_launch_error(tmp_path, part, rounds=400):
    rng, member, refused = random.Random(0), io.BytesIO(), 0
    np.save(member, ARRAYS["y"])
    write(tmp_path)
    original = member.getvalue() if part == "member" else (tmp_path / part).read_bytes()
    for _ in range(rounds):
        data = damaged(rng, original)
        write_member(tmp_path, data) if part == "member" else (tmp_path / part).write_bytes(data)
        try:
            load_case(tmp_path)
        except LaunchError as error:
            assert "\n" not in str(error)
            refused += 1
    assert 0 < refused < rounds

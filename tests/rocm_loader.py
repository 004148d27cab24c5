"""Loads code objects with ROCm's own loader and comgr, with no GPU. It prints a line for each file that fails.

    python rocm_loader.py ROCM_PREFIX FILE.hsaco...

hsa_init needs a device, but the loader behind it only asks a `Context` for memory. conda-forge's build of ROCm 6.3.3
keeps its local symbols, so this calls the loader directly, with a Context made of callbacks.
"""

import ctypes
import struct
import subprocess
import sys
from ctypes import CFUNCTYPE, addressof, byref, c_int, c_size_t, c_uint64, create_string_buffer, string_at
from pathlib import Path

WORD = c_uint64
NAMESPACE = "rocr::amd::hsa::loader::"
CONTEXT_METHODS = 20
KERNEL_OBJECT = 22  # HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT
EXECUTABLE = 8  # AMD_COMGR_DATA_KIND_EXECUTABLE
STRING, MAP = 1, 2  # kinds of metadata


class Loader:
    def __init__(self, prefix):
        path = prefix / "lib/libhsa-runtime64.so.1"
        self.library = ctypes.CDLL(str(path))
        rows = subprocess.check_output(["llvm-nm-22", "-C", "--defined-only", path], text=True).splitlines()
        offsets = {name: int(at, 16) for at, _, name in (row.split(" ", 2) for row in rows)}
        base = ctypes.cast(self.library.hsa_init, ctypes.c_void_p).value - offsets["hsa_init"]
        self.addresses = {name: base + at for name, at in offsets.items() if "[clone" not in name and " (." not in name}
        self.kept = []  # all that the loader points into
        self.isa_name = ""
        self.handle = self.call("Loader::Create(", WORD, self._context())

    def call(self, start, result, *arguments):
        (address,) = [at for name, at in self.addresses.items() if name.startswith(NAMESPACE + start)]
        return CFUNCTYPE(result, *[WORD] * len(arguments))(address)(*arguments)

    def _keep(self, memory):
        self.kept.append(memory)
        return addressof(memory)

    def _context(self):
        """An object whose methods are in the order of ROCm's own context. Those that are not named here succeed."""
        methods = {
            "IsaFromName": lambda _, name, *rest: setattr(self, "isa_name", string_at(name).decode()) or 1,
            "SegmentAlloc": lambda _, kind, agent, size, *rest: (
                self._keep(create_string_buffer(size + 4096)) + 4095 & -4096
            ),
            "SegmentAddress": lambda _, kind, agent, segment, at, *rest: segment + at,
            "SegmentHostAddress": lambda _, kind, agent, segment, at, *rest: segment + at,
            "SegmentCopy": lambda _, kind, agent, to, at, source, size: ctypes.memmove(to + at, source, size) and 1,
        }
        names = {at: name.partition("(")[0].rpartition("::")[2] for name, at in self.addresses.items()}
        real = (WORD * CONTEXT_METHODS).from_address(self.addresses["vtable for rocr::amd::LoaderContext"] + 16)
        self.hooks = [CFUNCTYPE(*[WORD] * 8)(methods.get(names.get(at), lambda *_: 1)) for at in real]
        table = (ctypes.c_void_p * CONTEXT_METHODS)(*[ctypes.cast(hook, ctypes.c_void_p) for hook in self.hooks])
        return self._keep(WORD(self._keep(table)))

    def load(self, image):
        executable = self.call("AmdHsaCodeLoader::CreateExecutable(hsa_profile_t", WORD, self.handle, 1, 0, 0)
        uri = self._keep((WORD * 4)(self._keep(create_string_buffer(16)), 0))  # an empty std::string
        method = "ExecutableImpl::LoadCodeObject(hsa_agent_s, hsa_code_object_s, char"
        status = self.call(method, c_int, executable, 1, self._keep(create_string_buffer(image)), 0, uri, 0)
        assert status == 0, f"the loader says {status:#x}"
        assert self.call("ExecutableImpl::Freeze(", c_int, executable, 0) == 0, "the loader cannot freeze it"
        return executable

    def descriptor(self, executable, name):
        text, agent, address = create_string_buffer(name.encode()), WORD(1), WORD()
        symbol = self.call("ExecutableImpl::GetSymbol(", WORD, executable, addressof(text), addressof(agent))
        assert symbol, f"the loader has no {name}"
        self.call("SymbolImpl::GetInfo(", ctypes.c_bool, symbol, KERNEL_OBJECT, addressof(address))
        return address.value


class Comgr:
    def __init__(self, prefix):
        self.library = ctypes.CDLL(str(prefix / "lib/libamd_comgr.so.2"))

    def call(self, name, *arguments):
        assert getattr(self.library, f"amd_comgr_{name}")(*arguments) == 0, f"comgr's {name} fails"

    def get(self, name, type, *arguments):
        result = type()
        self.call(name, *arguments, byref(result))
        return result

    def text(self, name, source):
        size = c_size_t()
        self.call(name, source, byref(size), None)
        text = create_string_buffer(size.value)
        self.call(name, source, byref(size), text)
        return text.value.decode(errors="replace")

    def tree(self, node):
        kind = self.get("get_metadata_kind", c_int, node).value
        if kind == STRING:
            return self.text("get_metadata_string", node)
        if kind == MAP:
            entries = {}
            add = CFUNCTYPE(c_int, WORD, WORD, WORD)(
                lambda key, value, _: entries.update({self.tree(WORD(key)): self.tree(WORD(value))}) or 0
            )
            self.call("iterate_map_metadata", node, add, None)
            return entries
        count = self.get("get_metadata_list_size", c_size_t, node).value
        return [self.tree(self.get("index_list_metadata", WORD, node, c_size_t(at))) for at in range(count)]


def check(loader, comgr, image):
    executable = loader.load(image)
    data = comgr.get("create_data", WORD, EXECUTABLE)
    comgr.call("set_data", data, c_size_t(len(image)), image)
    metadata = comgr.tree(comgr.get("get_data_metadata", WORD, data))
    assert comgr.text("get_data_isa_name", data) == loader.isa_name == metadata["amdhsa.target"], "the targets differ"
    assert metadata["amdhsa.kernels"], "it has no kernel"
    for kernel in metadata["amdhsa.kernels"]:
        comgr.get("symbol_lookup", WORD, data, kernel[".symbol"].encode())
        address = loader.descriptor(executable, kernel[".symbol"])
        *sizes, entry = struct.unpack("<III4xq", string_at(address, 24))
        assert address % 64 == 0 and (address + entry) % 256 == 0, "a descriptor or its code is not aligned"
        code = string_at(address + entry, 16)
        assert any(code) and code in image, "a descriptor does not lead to code"
        segments = ("group_segment_fixed", "private_segment_fixed", "kernarg_segment")
        assert sizes == [int(kernel[f".{name}_size"]) for name in segments], "a descriptor contradicts the metadata"


if __name__ == "__main__":
    libraries = Loader(Path(sys.argv[1])), Comgr(Path(sys.argv[1]))
    for file in sys.argv[2:]:
        try:
            check(*libraries, Path(file).read_bytes())
        except AssertionError as error:
            print(f"{Path(file).name}: {error}")

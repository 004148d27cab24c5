"""The program that llvm.py starts. For each module on its input, it writes LLVM's printed form or LLVM's complaint.

A message is one byte for its kind, eight for its length, and then its contents. This calls llvmlite's library directly,
which takes 20 ms to start where `import llvmlite.binding` takes 65; pyproject.toml pins the release.
"""

import os
import sys
from _thread import stack_size, start_new_thread

TYPE_CHECKING = False  # the parent imports this too, and has no use for ctypes
if TYPE_CHECKING:
    from ctypes import CDLL, c_void_p

SECONDS = 120  # for one module: ample for the largest input, so it ends only a parser that hangs
MEMORY_BYTES = 8 << 30  # a few bytes of damaged bitcode can ask for all that the machine has


def print_module(llvm: "CDLL", context: "c_void_p", kind: bytes, data: bytes) -> tuple[bytes, bytes]:
    from ctypes import byref, c_char_p, c_size_t, c_void_p

    text = c_char_p()
    if kind == b"b":
        module = c_void_p(llvm.LLVMPY_ParseBitcode(context, data, c_size_t(len(data)), byref(text)))
    else:
        module = c_void_p(llvm.LLVMPY_ParseAssembly(context, data, byref(text)))
    is_valid = not text and not llvm.LLVMPY_VerifyModule(module, byref(text))
    if is_valid:
        llvm.LLVMPY_DisposeString(text)
        llvm.LLVMPY_PrintModuleToString(module, byref(text))
    printed = text.value or b""
    llvm.LLVMPY_DisposeString(text)
    return b"+" if is_valid else b"-", printed


def run_passes(library: str, request: bytes) -> tuple[bytes, bytes]:
    from runpy import run_path

    packages = os.path.abspath(os.path.join(library, os.pardir, os.pardir, os.pardir))
    sys.path += [packages] * (packages not in sys.path)
    reply: tuple[bytes, bytes] = run_path(os.path.join(os.path.dirname(__file__), "_llvm_passes.py"))["answer"](request)
    return reply


def limit_memory() -> None:
    import resource

    for limit, most in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_AS, MEMORY_BYTES)):
        soft, hard = resource.getrlimit(limit)
        resource.setrlimit(limit, (most if soft == resource.RLIM_INFINITY else min(most, soft), hard))


def find_library() -> str:
    """Empty if llvmlite is not installed."""
    for finder in sys.meta_path:
        if (spec := finder.find_spec("llvmlite", None)) and spec.origin:
            folder = os.path.join(os.path.dirname(spec.origin), "binding")
            return next((os.path.join(folder, name) for name in os.listdir(folder) if "llvmlite." in name), "")
    return ""


def load(library: str) -> "CDLL":
    from ctypes import CDLL

    if sys.platform == "win32":
        # The wheel keeps the DLLs that this one needs beside the package; only importing it would register them.
        needed = os.path.abspath(os.path.join(library, os.pardir, os.pardir, os.pardir, "llvmlite.libs"))
        if os.path.isdir(needed):
            os.add_dll_directory(needed)
    return CDLL(library)


def end_with_input() -> None:
    """Without this, LLVM would go on with a module for minutes after the program that wants it was killed."""
    import select

    hangup = select.poll()
    hangup.register(0, select.POLLHUP)
    hangup.poll()
    os._exit(0)


def serve(library: str) -> None:
    from ctypes import CDLL, c_void_p

    llvm = load(library)
    for make in (llvm.LLVMPY_ContextCreate, llvm.LLVMPY_ParseAssembly, llvm.LLVMPY_ParseBitcode):
        make.restype = c_void_p
    # Without this option, invalid IR with debug information aborts inside the parser, and gets no message.
    llvm.LLVMPY_SetCommandLine(b"dagisel", b"-disable-auto-upgrade-debug-info")
    if sys.platform == "linux":
        limit_memory()
    alarm = CDLL(None).alarm if sys.platform != "win32" else int  # the signal module is slow to import
    requests, replies = open(0, "rb", closefd=False), open(1, "wb", closefd=False)  # noqa: SIM115
    replies.write(b"+")  # it has started
    replies.flush()
    if sys.platform != "win32":
        stack_size(1 << 20)  # the default is `ulimit -s`, which may be more than all the memory allowed
        try:  # noqa: SIM105 (contextlib is slow to import)
            start_new_thread(end_with_input, ())
        except RuntimeError:  # no more threads are allowed; the alarm still ends it
            pass
    while True:
        context = c_void_p(llvm.LLVMPY_ContextCreate())
        if not (head := requests.read(9)):
            return
        data = requests.read(int.from_bytes(head[1:]))
        alarm(SECONDS)
        kind, printed = run_passes(library, data) if head[:1] == b"p" else print_module(llvm, context, head[:1], data)
        alarm(0)
        replies.write(kind + len(printed).to_bytes(8) + printed)
        replies.flush()
        llvm.LLVMPY_ContextDispose(context)  # and the module with it, while the compiler goes on


def command(library: str) -> list[str]:
    return [sys.executable, "-I", "-S", __file__, library]


def start_early() -> tuple[int, int, int] | None:
    """Starts this program without waiting for `subprocess` to load. A fork would slow its parent, at each page written.

    Returns its id and the descriptors for requests and replies, or None if Popen must do it.
    """
    # A closed stream's number would go to a pipe.
    if sys.platform != "linux" or None in (sys.stdin, sys.stdout, sys.stderr) or not (library := find_library()):
        return None
    try:
        its_input, requests = os.pipe()
        replies, its_output = os.pipe()
        streams = [
            (os.POSIX_SPAWN_DUP2, its_input, 0),
            (os.POSIX_SPAWN_DUP2, its_output, 1),
            (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0),
        ]
        pid = os.posix_spawn(sys.executable, command(library), os.environ, file_actions=streams, setsid=True)
    except (OSError, NotImplementedError):  # an old C library has no `setsid`
        return None
    os.close(its_input)
    os.close(its_output)
    return pid, requests, replies


if __name__ == "__main__":
    serve(sys.argv[1])

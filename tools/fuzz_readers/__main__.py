"""Feeds mutated input to each of dagisel's readers, and reports anything but a result or a clear error.

python tools/fuzz_readers --seconds 60           from seed 0; says which seed to resume from
python tools/fuzz_readers 5000 6000 --only ir    a seed decides the reader and its input
python tools/fuzz_readers 417 418 --keep found/  writes the first input of each kind of find to found/SEED/
"""

import argparse
import faulthandler
import multiprocessing
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:1] = [str(ROOT), str(ROOT / "tools")]
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its threads' buffers would count against the cap on memory

from dagisel.errors import DagiselError  # noqa: E402
from dagisel.ir.llvm import stop_children  # noqa: E402
from fuzz_readers.readers import IR_FOLDERS, READERS  # noqa: E402

CPU_SECONDS = 10  # for one input
MEMORY_BYTES = 3 << 30
ROUND = [name for name, (_, turns) in READERS.items() for _ in range(turns)]
random.Random(0).shuffle(ROUND)


class Run:
    """A worker process tries the seeds in order. Its counts are in shared memory, so they outlive a crash."""

    def __init__(self, args, folder):
        self.args = args
        self.folder = folder
        self.deadline = time.monotonic() + args.seconds
        self.seed = multiprocessing.RawValue("q", args.first)
        self.counts = {name: multiprocessing.RawArray("q", 3) for name in READERS}  # read, refused, finds
        self.kinds = set()

    @property
    def reader(self):
        return ROUND[self.seed.value % len(ROUND)]

    def supervise(self):
        while True:
            worker = multiprocessing.get_context("fork").Process(target=self.work, daemon=True)
            worker.start()
            worker.join()
            if not worker.exitcode:
                return
            self.record("a hang" if worker.exitcode == -signal.SIGPROF else f"exit status {worker.exitcode}", "", True)
            self.seed.value += 1

    def work(self):
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        faulthandler.register(signal.SIGPROF, chain=True)
        warnings.simplefilter("error")  # a user would see one beside the message
        while self.seed.value < self.args.end and time.monotonic() < self.deadline:
            if self.reader in self.args.only:
                signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
                self.attempt()
            self.seed.value += 1
        stop_children()  # so that their CPU time is counted

    def attempt(self):
        try:
            READERS[self.reader][0](random.Random(self.seed.value), self.folder / self.reader)
            self.counts[self.reader][0] += 1
        except Exception as error:
            if isinstance(error, DagiselError) and "internal error" not in error.message:
                self.counts[self.reader][1] += 1
                return
            cause = error.__cause__ or error
            frames = traceback.extract_tb(cause.__traceback__)
            ours = [frame for frame in frames if (ROOT / frame.filename).is_relative_to(ROOT)][-1]
            kind = f"{type(cause).__name__} at {(ROOT / ours.filename).relative_to(ROOT)}:{ours.lineno}"
            self.record(kind, f"{repr(cause)[:200]}\n{''.join(traceback.format_list(frames[-2:]))}", False)

    def record(self, kind, detail, is_fatal):
        self.counts[self.reader][2] += 1
        if is_fatal or kind not in self.kinds:
            self.kinds.add(kind)
            print(f"{time.strftime('%X')} seed {self.seed.value}, {self.reader}: {kind}: {detail}", flush=True)
            if self.args.keep:
                shutil.copytree(self.folder / self.reader, self.args.keep / str(self.seed.value), dirs_exist_ok=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("first", type=int, nargs="?", default=0)
    parser.add_argument("end", type=int, nargs="?", default=sys.maxsize)
    parser.add_argument("--seconds", type=float, default=3600)
    parser.add_argument("--only", nargs="+", choices=READERS, default=list(READERS))
    parser.add_argument("--keep", type=Path, metavar="FOLDER")
    parser.add_argument("--ir", type=Path, action="append", default=[], metavar="FOLDER", help="more IR to mutate")
    args = parser.parse_args()
    IR_FOLDERS.extend(args.ir)
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        for name in READERS:
            Path(folder, name).mkdir()
        run = Run(args, Path(folder))
        run.supervise()
    for name in args.only:
        read, refused, finds = run.counts[name]
        print(f"{name:10}{read + refused + finds:9} inputs:{read:9} read,{refused:9} refused,{finds:5} finds")
    seconds, cpu_seconds = time.monotonic() - started, sum(os.times()[:4])
    print(f"{seconds:.0f} s, {cpu_seconds:.0f} s of CPU; resume from seed {run.seed.value}")
    return int(any(counts[2] for counts in run.counts.values()))


if __name__ == "__main__":
    sys.exit(main())

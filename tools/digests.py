"""Prints a digest of each corpus case's object, to compare two builds or two commits.

python tools/digests.py [CORPUS]
"""

import sys
from hashlib import sha256
from pathlib import Path

from speed import CORPUS, corpus

import dagisel

if __name__ == "__main__":
    for name, chip, ir in corpus([""], Path(sys.argv[1]) if sys.argv[1:] else CORPUS):
        print(name, chip, sha256(dagisel.compile(ir, chip).object).hexdigest())

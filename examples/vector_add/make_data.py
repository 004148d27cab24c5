"""Writes data.npz: the buffers' first contents, and what c must hold afterwards."""

from pathlib import Path

import numpy as np

a = np.arange(100, dtype=np.float32)
b = np.sqrt(a)
np.savez(Path(__file__).with_name("data.npz"), a=a, b=b, c=np.zeros_like(a), **{"c.expected": a + b})

"""Writes data.npz: the buffer's first contents, and what it must hold afterwards."""

from pathlib import Path

import numpy as np

t = np.arange(128) / 8
wave = (np.exp(-0.25 * t) * np.sin(t)).astype(np.float32)
np.savez(Path(__file__).with_name("data.npz"), out=np.zeros_like(wave), **{"out.expected": wave})

"""Which lanes each instruction runs for: helper lanes, kills and whole-wave mode (docs/graphics.md)."""

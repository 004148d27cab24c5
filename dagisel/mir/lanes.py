"""The pseudo-instructions of graphics shaders and of whole-wave mode (docs/graphics.md)."""

from typing import Final

from dagisel.isa.table import NEEDS_LANES, SCC_IN, Opcode

# These last until `lanes`. The first four are copies, which say for which lanes their source must have been computed.
WQM: Final = Opcode("wqm", "PSEUDO", "x.b32", "x.b32", 0, "0")
SOFT_WQM: Final = Opcode("softwqm", "PSEUDO", "x.b32", "x.b32", 0, "0")
STRICT_WQM: Final = Opcode("strict_wqm", "PSEUDO", "x.b32", "x.b32", 0, "0")
STRICT_WWM: Final = Opcode("strict_wwm", "PSEUDO", "x.b32", "x.b32", 0, "0")
COPIES: Final = (WQM, SOFT_WQM, STRICT_WQM, STRICT_WWM)
# Its first source for the lanes that are off, and its second for those that are on.
SET_INACTIVE: Final = Opcode("set_inactive", "PSEUDO", "v.b32", "x.b32,x.b32", 0, "0")
# Their mask has the lanes that stay live.
KILL: Final = Opcode("kill", "PSEUDO", "-", "m", NEEDS_LANES, "0")
DEMOTE: Final = Opcode("demote", "PSEUDO", "-", "m", NEEDS_LANES, "0")

# These last until `switches`, which puts the first two at the function's very start.
# Its fields are "low" and "high", the halves of a mask, or "sgpr" and "shift", where a count of lanes arrives.
INIT_EXEC: Final = Opcode("init_exec", "PSEUDO", "-", "-", 0, "0")
START_HELPERS: Final = Opcode("start_helpers", "PSEUDO", "-", "-", 0, "0")
END_UNLESS_SCC: Final = Opcode("end_unless_scc", "PSEUDO", "-", "-", SCC_IN | NEEDS_LANES, "0")

PSEUDOS: Final = (*COPIES, SET_INACTIVE, KILL, DEMOTE, INIT_EXEC, START_HELPERS, END_UNLESS_SCC)

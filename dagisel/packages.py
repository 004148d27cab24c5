"""Imports the packages that every compile needs.

In the mypyc build, a package that is first met as a module's parent is searched for and loaded from its own file.
Named here, it comes from the library that is loaded already. That saves 3 ms at each start.
"""

# ruff: noqa: F401
import dagisel.analysis
import dagisel.dag
import dagisel.emit
import dagisel.isa
import dagisel.legalize
import dagisel.lower
import dagisel.lower.abi
import dagisel.lower.intrinsics
import dagisel.lower.memory
import dagisel.mir
import dagisel.opt
import dagisel.passes
import dagisel.passes.allocate
import dagisel.passes.schedule
import dagisel.prepare
import dagisel.rules
import dagisel.select
import dagisel.target

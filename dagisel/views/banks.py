"""Why a uniform value is in a VGPR: the shortest chain to it from a node that only the vector unit can make."""

from collections import deque

from dagisel.dag.declined import try_rules
from dagisel.dag.node import Node
from dagisel.dag.text import printable
from dagisel.ir.model import IN_VGPR
from dagisel.mir.access import Access
from dagisel.pipeline import Job
from dagisel.rules.operations import FREE
from dagisel.views.divergence import shortened
from dagisel.views.names import Names, key_of


def vgpr_chain(node: Node, job: Job, names: Names, incoming: dict[Node, list[Node]]) -> list[str]:
    users: dict[Node, Node | None] = {node: None}
    pending = deque([node])
    while pending:
        source = pending.popleft()
        raised = [arg for arg in source.args or incoming.get(source, ()) if arg.level == IN_VGPR]
        if not raised or isinstance(source.detail, Access):
            break
        for arg in raised:
            if arg not in users:
                users[arg] = source
                pending.append(arg)
    first = names.phrase(key_of(source.source))
    lines = [f"{first[0].upper()}{first[1:]} {_why(source, job)}."]
    steps = []
    while (user := users[source]) is not None:
        if key_of(user.source) != key_of(source.source):
            phrase = names.phrase(key_of(user.source))
            steps.append(f"{phrase[0].upper()}{phrase[1:]} uses {names.name(key_of(source.source)) or 'that'}.")
        source = user
    return lines + shortened(steps)


def _why(node: Node, job: Job) -> str:
    if isinstance(node.detail, Access):
        return "comes from an access that is not scalar"
    if node.op == "phi":
        return "is a phi that the analysis put in VGPRs, before its values were legalized"
    if node.shape is None or node.op in FREE:
        return "arrives in a VGPR, or is made by a vector instruction"
    refusals, _ = try_rules(node, job.rules, job.subtarget)
    isa = job.subtarget.isa
    lacking = [name for each in refusals for name in each.rule.instructions if name[:2] == "s_" and not isa.get(name)]
    reason = f"{job.subtarget.chip.name} has no {lacking[0]}" if lacking else "no scalar rule selects that"
    return f"needs {printable(node.op)} on {node.type}, and {reason}"

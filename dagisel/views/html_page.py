"""One page that needs nothing else: the IR, each stage of the DAG and the assembly, side by side and linked."""

import re
from collections.abc import Iterable
from html import escape
from typing import Final

from dagisel.dag.text import printable
from dagisel.errors import CompileError, DagiselError
from dagisel.isa.inst import Inst
from dagisel.mir.model import MachineInst
from dagisel.views import picture
from dagisel.views.account import Account
from dagisel.views.graph import STAGES, Graph
from dagisel.views.machine_text import assembly_lines
from dagisel.views.names import NO_KEY, symbol_name
from dagisel.views.subject import Subject

_MOST_DRAWN: Final = 300  # vertices of a stage; a larger one is only listed
_POLICY: Final = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:"
_STYLE: Final = """
body { margin: 0; height: 100vh; display: flex; flex-direction: column; font: 13px system-ui, sans-serif; }
header { padding: 6px 10px; background: #24292f; color: white; }
header label { margin-left: 10px; white-space: nowrap; }
main { flex: 1; display: flex; min-height: 0; overflow-x: auto; }
section { flex: 1 1 0; min-width: 250px; display: flex; flex-direction: column; border-right: 1px solid #ccc; }
section[hidden] { display: none; }
h2 { margin: 0; padding: 4px 8px; font-size: 13px; background: #eee; height: 22px; }
h2 button { float: right; }
.scroll { flex: 1; overflow: auto; }
.rows { width: max-content; min-width: 100%; }
.rows div, pre { font: 12px/1.45 ui-monospace, monospace; white-space: pre; padding: 0 6px; min-height: 1.45em; }
.rows div { border-left: 4px solid transparent; }
.rows .divergent { border-color: #f59e42; }
.rows .uniform { border-color: #7db7ea; }
[data-keys] { cursor: pointer; }
.rows [data-keys]:hover { background: #f3f3f3; }
.rows [data-keys].lit { background: #fff08a; }
g.lit path { fill: #fff08a; stroke: #c81e1e; stroke-width: 2; }
.drawing, .drawn .rows { display: none; }
.drawn .drawing { display: block; }
section.drawn { flex-grow: 3; }
footer { height: 30vh; overflow: auto; border-top: 2px solid #888; background: #fafafa; }
footer pre { white-space: pre-wrap; margin: 6px; }
.failure { color: #c81e1e; white-space: pre-wrap; }
"""
_SCRIPT: Final = """
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
function reveal(pane) {
  const first = all('.lit', pane).find(element => element.getClientRects().length);
  if (!first) return;
  const scroll = pane.querySelector('.scroll');
  const box = scroll.getBoundingClientRect(), at = first.getBoundingClientRect();
  if (at.top < box.top || at.bottom > box.bottom) scroll.scrollTop += at.top - box.top - box.height / 3;
  if (first.tagName === 'g') scroll.scrollLeft += at.left - box.left - box.width / 3;
}
function choose(element) {
  const key = element.dataset.keys.split(' ')[0];
  all('.lit').forEach(other => other.classList.remove('lit'));
  all(`[data-keys~="${key}"]`).forEach(other => other.classList.add('lit'));
  all('section').filter(pane => !pane.contains(element)).forEach(reveal);
  document.getElementById('account').textContent = document.getElementById('about' + key).textContent;
}
document.addEventListener('click', event => {
  const element = event.target.closest('[data-keys]');
  if (element) choose(element);
});
all('h2 button').forEach(button => button.addEventListener('click', () => {
  const pane = button.closest('section');
  button.textContent = pane.classList.toggle('drawn') ? 'list' : 'draw';
  reveal(pane);
}));
all('header input').forEach(box => box.addEventListener('change', () => {
  document.getElementById(box.value).hidden = !box.checked;
}));
"""


def _keys(keys: Iterable[int], account: Account, name: str = "") -> str:
    """The attribute that makes an element clickable. A click chooses the first key, that of the value `name`."""
    known = sorted(key for key in keys if key in account.names.values)
    known.sort(key=lambda key: account.names.short(key) != name)
    return f' data-keys="{" ".join(map(str, known))}"' if known else ""


def _row(text: str, keys: str = "", level: str = "") -> str:
    kind = f' class="{level.partition(",")[0]}"' if level else ""
    return f"<div{keys}{kind}>{escape(text)}</div>"


def _pane(name: str, rows: list[str], drawing: str = "") -> str:
    button = "<button>draw</button>" if drawing else ""
    body = f'<div class="rows">{"".join(rows)}</div><div class="drawing">{drawing}</div>'
    return f'<section id="{name}"><h2>{name}{button}</h2><div class="scroll">{body}</div></section>\n'


def _ir_pane(account: Account) -> str:
    names = account.names
    by_line: dict[int, list[int]] = {}
    for key in names.values:
        by_line.setdefault(names.line(key), []).append(key)
    rows = []
    for line in range(max(names.first_line, 1), names.last_line + 1):
        text = printable(names.text[line - 1].rstrip().expandtabs(4))
        rows.append(_row(f"{line:>4} {text}", _keys([key for key in by_line.get(line, ()) if key >= 0], account)))
        arguments = [key for key in by_line.get(line, ()) if key < 0]
        rows += [_row(f"         ; argument {names.name(key)}", _keys([key], account)) for key in arguments]
    return _pane("IR", rows)


def _drawing(graph: Graph, account: Account) -> str:
    if len(graph.vertices) > _MOST_DRAWN:
        return f"<p>{len(graph.vertices)} nodes are too many to draw here: use dagisel dag --block or --around.</p>"
    try:
        svg = picture.render(graph.to_dot(), "svg").decode()
    except DagiselError as error:
        return f"<p>{escape(error.message)}</p>"
    svg = re.sub(r"<title>[^<]*</title>|<!--.*?-->", "", svg[svg.index("<svg") :])

    def clickable(match: re.Match[str]) -> str:
        vertex = graph.every[int(match[1])] if match[1] else None
        return "<g" + (_keys(vertex.keys, account, vertex.name) if vertex else "")

    return re.sub(r'<g id="(?:n(\d+)|[^"]*)"', clickable, svg)


def _stage_pane(subject: Subject, function: str, stage: str, account: Account) -> str:
    try:
        graph = subject.graph(function, stage)
    except CompileError as error:
        return _failed_pane(stage, error)
    rows = [
        _row(text, _keys(vertex.keys, account, vertex.name), vertex.level) if vertex else _row(text)
        for text, vertex in graph.lines()
    ]
    return _pane(stage, rows, _drawing(graph, account))


def _failed_pane(name: str, error: CompileError) -> str:
    return _pane(name, [f'<p class="failure">{escape(printable(line))}</p>' for line in str(error).split("\n")])


def _assembly_pane(account: Account) -> str:
    if account.failure is not None:
        return _failed_pane("assembly", account.failure)

    def keys(inst: Inst | None) -> str:
        if inst is None:
            return ""
        own = inst.location.ordinal if isinstance(inst, MachineInst) and inst.location else NO_KEY
        found = account.keys_of.get(inst, {own}) | (account.keys_of.get(inst.partner, set()) if inst.partner else set())
        return _keys(found, account, account.names.short(own))

    job = account.job
    lines = assembly_lines(job.machine, {block.name: account.names.block(block) for block in job.function.blocks})
    return _pane("assembly", [_row(text, keys(inst)) for text, inst in lines])


def page_of(subject: Subject, function: str) -> str:
    account = Account(subject, function, finish=True)
    title = escape(f"{symbol_name(function)}, {account.job.subtarget.chip.name}")
    panes = [_ir_pane(account), *(_stage_pane(subject, function, s, account) for s in STAGES), _assembly_pane(account)]
    switches = [f'<label><input type="checkbox" value="{n}" checked>{n}</label>' for n in ("IR", *STAGES, "assembly")]
    accounts = [f'<pre id="about{key}">{escape(account.text(key))}</pre>\n' for key in account.names.values]
    return (
        f'<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8"><title>{title}</title>\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}"><link rel="icon" href="data:,">\n'
        f"<style>{_STYLE}</style></head>\n<body><header><b>{title}</b>{''.join(switches)}</header>\n"
        f"<main>{''.join(panes)}</main>\n"
        '<footer><pre id="account">Click a value to follow it through every pane. '
        "An orange edge marks what is divergent, and a blue one what is uniform.</pre></footer>\n"
        f"<div hidden>{''.join(accounts)}</div>\n<script>{_SCRIPT}</script></body></html>\n"
    )

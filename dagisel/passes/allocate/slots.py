"""Gives spilled values their slots.

Temps that would have shared a register share a slot, so a phi and its values need no copies in memory. The slots come
in quads, which one access can move: the lanes of a tuple, or lone values that are reloaded one after another.
"""

from heapq import heappop, heappush
from typing import Final

from dagisel.isa.inst import VECTOR
from dagisel.mir.model import Temp
from dagisel.passes.allocate.coalesce import Web, is_live
from dagisel.passes.allocate.gaps import KINDS, Survey, Value

MOST_DWORDS: Final = 4
_NEAR: Final = 24  # slots between the reloads of lone values that share a quad

Place = tuple[int, int]  # a quad's number, and a slot


class Slots:
    def __init__(self, survey: Survey, stored: list[Value], in_memory: set[Temp], width: int) -> None:
        self.survey = survey
        self.places: dict[Temp, Place] = {}
        self.transits: dict[Temp, Place] = {}  # of the phis whose own slot is still in use at an edge
        self.count = 0
        self._spans: dict[object, tuple[int, int]] = {}  # by home
        homes = {temp: self.home(temp) for value in stored for temp in value.temps}
        wanted: dict[object, tuple[int, int]] = {}  # when each home's most frequent reload comes
        for value in stored:
            uses = [gap.after // KINDS for gap in value.gaps if gap.is_cut and gap.is_reloaded]
            first = min([(-survey.weights[use], use) for use in uses], default=(0, value.life.start))
            for temp in value.temps:
                life = survey.liveness.lives[temp]
                edges = [slot for slot, _, _ in survey.edges.get(temp, ())] if temp in in_memory else []
                self._cover(homes[temp], min([life.start, *edges]), max([life.end, *edges]))
                wanted[homes[temp]] = min(first, wanted.get(homes[temp], first))
        rows = self._rows(wanted, width)
        in_transit = [phi for phi in homes if phi in in_memory and self._is_in_use(phi, homes)]
        for phi in in_transit:
            self._spans[phi, "transit"] = self._spans[homes[phi]]
            rows.append([(phi, "transit")])
        places = self._share(rows)
        self.places = {temp: places[home] for temp, home in homes.items()}
        self.transits = {phi: places[phi, "transit"] for phi in in_transit}

    def home(self, temp: Temp) -> object:
        life = self.survey.liveness.lives[temp]
        return (life.web, life.lane) if life.web is not None else temp

    def _cover(self, home: object, start: int, end: int) -> None:
        before = self._spans.get(home, (start, end))
        self._spans[home] = (min(start, before[0]), max(end, before[1]))

    def _is_in_use(self, phi: Temp, homes: dict[Temp, object]) -> bool:
        home, life = homes[phi], self.survey.liveness.lives[phi]
        for slot, edge, source in self.survey.edges.get(phi, ()):
            if not (source.bank == phi.bank and isinstance(source, Temp) and self.home(source) == home):
                shared = [each.temp for each in life.web.lives] if isinstance(life.web, Web) else [phi]
                readers = [temp for temp in shared if homes.get(temp) == home and temp in self.survey.given]
                spares_others = phi.bank != VECTOR or len(edge.uses) > len(edge.moves)  # it runs for lanes that go on
                if spares_others and is_live(life, slot) or any(temp in edge.uses for temp in readers):
                    return True
        return False

    def _rows(self, wanted: dict[object, tuple[int, int]], width: int) -> list[list[object]]:
        tuples: dict[tuple[Web, int], list[tuple[int, object]]] = {}
        rows: list[list[object]] = []
        last = -_NEAR
        for home in sorted(wanted, key=wanted.__getitem__):
            if isinstance(home, tuple) and len(home[0].lanes) > 1:
                tuples.setdefault((home[0], home[1] // width), []).append((home[1], home))
                continue
            if not rows or len(rows[-1]) == width or abs(wanted[home][1] - last) > _NEAR:
                rows.append([])
            rows[-1].append(home)
            last = wanted[home][1]
        for lanes in tuples.values():
            last = -2
            for lane, home in sorted(lanes):
                if lane != last + 1:
                    rows.append([])
                rows[-1].append(home)
                last = lane
        return rows

    def _share(self, rows: list[list[object]]) -> dict[object, Place]:
        spans = [[self._spans[home] for home in row] for row in rows]
        busy: dict[int, list[tuple[int, int]]] = {}  # by width
        places: dict[object, Place] = {}
        for start, quad in sorted([(min(own)[0], quad) for quad, own in enumerate(spans)]):
            row = rows[quad]
            taken = busy.setdefault(len(row), [])
            if taken and taken[0][0] < start:
                first = heappop(taken)[1]
            else:
                first, self.count = self.count, self.count + len(row)
            heappush(taken, (max([end for _, end in spans[quad]]), first))
            for at, home in enumerate(row):
                places[home] = (quad, first + at)
        return places

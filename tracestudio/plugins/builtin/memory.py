"""Requests, sectors and bank conflicts, counted as Nsight Compute counts them."""

import numpy as np
from numpy.typing import NDArray

from tracestudio.plugins import AccessKind, Chunk, Generator, Metric, PerInstruction, Result, Space, Table, hookimpl
from tracestudio.plugins.models import requests
from tracestudio.plugins.models.tables import percent, ratio

_SPACES = [space for space in Space if space != Space.GENERIC]


class Memory(Generator):
    """Requests, sectors, coalescing efficiency and bank conflicts, by instruction and by allocation."""

    name = "memory"
    title = "Memory"
    on_by_default = True
    repeatable = True

    def begin_launch(self) -> None:
        self.sites = np.zeros((len(self.launch.code.instructions), len(_SPACES), len(AccessKind)), requests.SITE)
        self.allocations = sorted(self.launch.regions, key=lambda region: region.address)
        self.regions = np.zeros(len(self.allocations) + 1, requests.REGION)
        self.regions["start"][:-1] = [region.address for region in self.allocations]
        self.regions["end"][:-1] = [region.address + region.size for region in self.allocations]
        self.scratch = requests.new_scratch()

    def consume(self, chunk: Chunk) -> None:
        from tracestudio import standalone  # which imports LLVM

        if chunk.accesses.size:
            trace = np.ascontiguousarray(chunk.accesses), np.ascontiguousarray(chunk.offsets, np.int32)
            standalone.call(requests.count_requests, *trace, self.sites, self.regions, self.scratch)

    def end_launch(self) -> Result:
        sites = self.sites
        excess = (sites["transactions"] - sites["needed"]).sum(axis=2)
        off_chip = sites[:, [Space.GLOBAL, Space.LOCAL]]
        used = np.nonzero(sites["requests"])
        return Result(
            metrics=self._metrics(),
            tables=[self._by_instruction(*used), self._by_allocation(), self._by_space()],
            per_instruction={
                "excess_sectors": PerInstruction("Excess sectors", excess[:, Space.GLOBAL] + excess[:, Space.LOCAL]),
                "bank_conflicts": PerInstruction("Bank conflicts", excess[:, Space.SHARED]),
                "sectors_per_request": PerInstruction(
                    "Sectors a request", off_chip["transactions"].sum((1, 2)), off_chip["requests"].sum((1, 2))
                ),
            },
            arrays={"instruction": used[0], "space": used[1], "kind": used[2]}
            | {name: sites[name][used] for name in ("requests", "bytes", "transactions", "needed", "worst_stride")},
        )

    def _metrics(self) -> dict[str, Metric]:
        count, cost, needed = (self.sites[name].sum(axis=0) for name in ("requests", "transactions", "needed"))
        sectors, executed = cost[Space.GLOBAL].sum(), self.launch.warp_instructions
        metrics = {
            "coalescing_efficiency_percent": Metric(
                percent(needed[Space.GLOBAL].sum(), sectors) if sectors else 100.0, "Coalescing efficiency", "%"
            ),
            "bank_conflicts": Metric((cost - needed)[Space.SHARED].sum(), "Bank conflicts", "wavefronts"),
            "memory_intensity_percent": Metric(
                percent(count[Space.GLOBAL].sum(), executed), "Instructions that access global memory", "%"
            ),
        }
        for space, unit in (Space.GLOBAL, "sectors"), (Space.SHARED, "wavefronts"):
            for kind in AccessKind:
                for name, value in ("requests", count[space, kind]), (unit, cost[space, kind]):
                    label = f"{space.name} {kind.name} {name}".capitalize()
                    metrics[label.lower().replace(" ", "_")] = Metric(value, label)
        return metrics

    def _by_instruction(self, rows: NDArray[np.intp], spaces: NDArray[np.intp], kinds: NDArray[np.intp]) -> Table:
        code, sites = self.launch.code, self.sites[rows, spaces, kinds]
        return Table(
            "Accesses",
            {
                "line": code.lines[rows],
                "instruction": rows,
                "PTX": [code.instructions[row].text for row in rows],
                "access": _names(spaces, kinds),
                "requests": sites["requests"],
                "sectors or wavefronts a request": ratio(sites["transactions"], sites["requests"]),
                "would do": ratio(sites["needed"], sites["requests"]),
                "efficiency %": percent(sites["needed"], sites["transactions"]),
            },
        )

    def _by_allocation(self) -> Table:
        rows = np.flatnonzero(self.regions["sectors"])
        regions, names = self.regions[rows], [*(region.name for region in self.allocations), "other"]
        return Table(
            "Allocations",
            {"allocation": [names[row] for row in rows], "bytes": regions["end"] - regions["start"]}
            | {name: regions[name] for name in ("loads", "stores", "atomics", "sectors")}
            | {"efficiency %": percent(regions["needed"], regions["sectors"])},
        )

    def _by_space(self) -> Table:
        count, size, cost = (self.sites[name].sum(axis=0) for name in ("requests", "bytes", "transactions"))
        used = np.nonzero(count)
        return Table(
            "Spaces",
            {
                "access": _names(*used),
                "requests": count[used],
                "bytes": size[used],
                "sectors or wavefronts": cost[used],
            },
        )


def _names(spaces: NDArray[np.intp], kinds: NDArray[np.intp]) -> list[str]:
    return [f"{Space(space).name} {AccessKind(kind).name}".lower() for space, kind in zip(spaces, kinds, strict=True)]


@hookimpl
def tracestudio_generators() -> list[type[Generator]]:
    return [Memory]

"""Which kinds of instruction a launch executed."""

import numpy as np
from numpy.typing import NDArray

from tracestudio.plugins import Generator, Metric, Result, Series, Table, hookimpl
from tracestudio.plugins.models.classes import kinds
from tracestudio.plugins.models.tables import percent, totals


class Mix(Generator):
    """Static, warp and thread counts for each opcode and each class of instructions."""

    name = "mix"
    title = "Instruction mix"
    uses = ("activity",)
    on_by_default = True
    repeatable = True

    def end_launch(self) -> Result:
        classes = self._table("Instruction mix", "class", kinds(self.launch.code).classes)
        opcodes = self._table("Opcodes", "opcode", kinds(self.launch.code).opcodes)
        names, counts = classes.columns["class"], classes.columns["warp instructions"]
        return Result(
            metrics={
                f"{name.lower().replace(' ', '_').replace('-', '_')}_instructions": Metric(count, name, "instructions")
                for name, count in zip(names, counts, strict=True)
            },
            tables=[classes, opcodes],
            series=[Series("Instruction mix", np.array(names), {"Share": classes.columns["%"]}, "", "%", "bar")],
        )

    def _table(self, title: str, heading: str, labels: NDArray[np.str_]) -> Table:
        activity = self.launch.results["activity"]
        names, keys = np.unique(labels, return_inverse=True)
        executed = totals(keys, activity.per_instruction["executions"].values, len(names))
        columns = {
            "static": totals(keys, None, len(names)),
            "warp instructions": executed,
            "thread instructions": totals(keys, activity.arrays["lanes"], len(names)),
            "%": percent(executed, executed.sum()),
        }
        order = np.argsort(-executed, kind="stable")
        return Table(title, {heading: names[order].tolist()} | {name: each[order] for name, each in columns.items()})


@hookimpl
def tracestudio_generators() -> list[type[Generator]]:
    return [Mix]

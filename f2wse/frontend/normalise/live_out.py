"""Which variables are live out of a region: the rest of the program may read what the region leaves there."""

from f2wse.analysis.effects import is_target
from f2wse.frontend.build.statements import Expander
from f2wse.loopir import nodes as loopir
from f2wse.loopir.nodes import Block, Storage


class LiveOut:
    def __init__(self, expander: Expander) -> None:
        self.expander = expander
        self._known: dict[Storage, bool] = {}

    def __contains__(self, storage: Storage) -> bool:
        if storage.rank and storage.role == "host" and storage.path in self.expander.storages.aliased:
            return not storage.members  # the region may go on to read it under another name
        if storage not in self._known:
            graph, statements = self.expander.context.graph, self.expander.statements
            is_reachable = is_target(storage.path) and not storage.is_tag
            self._known[storage] = (storage.role == "host" and not storage.members) and (
                is_reachable or graph.is_used_after(statements, storage.path, storage.is_tag)
            )
        return self._known[storage]

    def results(self, block: Block) -> set[Storage]:
        """Those that the block writes, and the flags that ask the host to jump."""
        written = (storage for storage in loopir.written(block) if storage in self)
        return {*written, *(flag for flag, _ in self.expander.ways_out)}

    def scalars(self, block: Block) -> list[Storage]:
        return [storage for storage in self.results(block) if not storage.rank]

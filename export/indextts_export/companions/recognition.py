"""Tells whether an optional part was made from the official weights, if its manifest does not say.

The weights must be in the hub's cache, and must give the outputs that were stored beside the part's graph.
"""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from indextts_runtime.engines.self_check import load_reference_cases
from indextts_runtime.manifest.exported_parts import ExportedPart
from indextts_runtime.manifest.manifests import Source

from ..checkpoint.revisions import WHISPER, Revisions
from ..checkpoint.tensor_file import TensorFile
from ..checks.reference import largest_difference, run
from ..graphs.graph import Graph
from ..graphs.target import Target
from ..repository.graph_file import describe
from . import COMPANIONS, aligner

SAME_WITHIN = 1e-3  # Rounding changes the outputs by less, and training by more.


def recognise_source(part: ExportedPart) -> Source | None:
    graphs = _official_graphs(part)
    is_official = graphs and all(_gives_stored_outputs(graph, part.root) for graph in graphs)
    return Source(checkpoint="", revisions=[]) if is_official else None


def _official_graphs(part: ExportedPart) -> list[Graph]:
    """Loads the graphs that have weights. Nothing is downloaded for a guess, so there may be none."""
    from ..checkpoint.hub import cached

    if part.model == aligner.MODEL:
        paths = [path for name in aligner.FILES if (path := cached(WHISPER, name, Revisions().of(WHISPER)))]
        if len(paths) == len(aligner.FILES):
            with TemporaryDirectory() as scratch:
                Path(scratch, aligner.VOCABULARY).parent.mkdir(parents=True)
                return [aligner.load_graph(paths, Path(scratch))[0]]
    elif (recipe := COMPANIONS.get(part.model)) and (path := cached(recipe.repository, recipe.files[0])):
        options = {"heads": part.heads} if part.heads else {}
        graphs, _ = recipe.load(TensorFile(path, only=recipe.prefixes), **options)
        return [graph for graph in graphs if list(graph.network.parameters())]
    return []


def _gives_stored_outputs(graph: Graph, root: Path) -> bool:
    spec = describe(graph, Target())
    try:
        cases = load_reference_cases(root / spec.path, spec)
        outputs = run(replace(graph, rehearsed=[case.inputs for case in cases]), graph.network)
    except (OSError, RuntimeError, LookupError, TypeError):  # The cases are those of another network.
        return False
    return largest_difference(outputs, [case.outputs for case in cases]) <= SAME_WITHIN

"""The code that Inductor writes for a GPU, for each compiled graph of each preset.

The networks have their full widths and few layers. The presets differ only in the talker's weights and in
the flow step.
"""

import json
import os
import re
import subprocess
import sys
from dataclasses import replace
from functools import cache
from itertools import cycle, product

import pytest

from indextts_export.checks.reference import run
from indextts_export.graphs.indextts.acoustic import with_prompt_apart
from indextts_export.graphs.target import Target
from indextts_export.passes.lowering import lower, lowering_for
from indextts_export.passes.number_formats import cast_to_format
from indextts_export.repository.graph_file import describe
from indextts_runtime.engines.cuda_graphs import CudaGraphDevice, CudaGraphEngine
from indextts_runtime.engines.self_check import ReferenceCase, largest_error
from indextts_runtime.manifest.manifests import Manifest
from indextts_runtime.manifest.specs import MIN
from testkit.doubles import full_size, inductor
from testkit.paths import CHECKOUT
from tests.support.compile_kernels import SHARED_KIB
from tests.support.single_graphs import with_few_layers

pytestmark = pytest.mark.generated
TARGET = Target("torch", "float16", "cuda")
CAPABILITIES = [80, 90, 120]
SMALLEST = min(CAPABILITIES, key=SHARED_KIB.get)
FORMS = [
    "code_embedder",
    "gpt",
    "gpt with 8-bit weights",
    "flow_step",
    "flow_step after a cached prompt",
    "bigvgan",
]
forms = pytest.mark.parametrize("form", FORMS)


@cache
def generated(form):
    graph = with_few_layers(full_size.networks("full-2.5", "float16", "torch")[form.split()[0]].graph)
    if "prompt" in form:
        _, graph = with_prompt_apart([graph])
    if "8-bit" in form:
        graph = full_size.with_int8(graph, TARGET.precision)
    network = cast_to_format(lower(graph.network, lowering_for(TARGET)), TARGET.precision)
    return graph, inductor.generate(graph, network, describe(graph, TARGET))


def served_lengths(spec):
    """Gives every combination of each axis's extremes, that a stage can send."""
    for profile in spec.limits:
        choices = [sorted({*limits, min(limits[MIN] + 1, limits[-1])}) for limits in profile.values()]
        for values in product(*choices):
            lengths = dict(zip(profile, values, strict=True))
            if "total_frames" in lengths:
                least_prompt = profile["total_frames"][MIN] - profile["frames"][MIN]
                prompt = lengths["total_frames"] - lengths["frames"]
                if prompt < least_prompt or "prompt_frames" in lengths:  # A cached prompt leaves its halo.
                    lengths["total_frames"] = lengths["frames"] + least_prompt
            yield lengths


@pytest.mark.parametrize("preset", ["exact", "fast", "fastest"])
def test_these_are_all_the_graphs_that_a_preset_compiles(tmp_path, preset):
    for name in ("full-2.5", "full-2.0"):
        full_size.write_repository(tmp_path, name, "torch", preset=preset)
        specs = {graph: spec for graph, spec in Manifest.load(tmp_path).graphs.items() if spec.compiled}
        forms = {
            graph
            + " after a cached prompt" * ("prompt" in spec.inputs)
            + " with 8-bit weights" * bool(spec.int8_layers)
            for graph, spec in specs.items()
        }
        assert len(forms) == 4 and forms <= set(FORMS)


@forms
def test_the_guards_hold_for_every_served_shape(form):
    """The compiled graph is called with no check of its guards."""
    code = generated(form)[1]
    shapes = list(served_lengths(code.spec))
    assert shapes and [(each, broken) for each in shapes if (broken := code.broken_guards(each))] == []
    assert code.broken_guards(dict.fromkeys(code.symbols, 1 << 31)), "no guard was read"


@forms
def test_the_generated_code_computes_what_the_network_does(form):
    """The cases have lengths of 1 too, which Inductor assumes that no axis has."""
    graph, code = generated(form)
    if "prompt" in form:  # A step's context is the halo and the target.
        halo = graph.network.estimator.halo
        cases = [
            x | {"context": x["context"][:, :, -halo - x["mel"].shape[1] :]} for x in graph.check_inputs()
        ]
        graph = replace(graph, rehearsed=cases)
    cases = list(map(ReferenceCase, graph.check_inputs(), run(graph, graph.network)))
    device = CudaGraphDevice("cpu", "Triton's interpreter", fuses=True)
    engine = CudaGraphEngine(code.interpreted(), code.spec, device)
    error = largest_error(device, engine, code.spec, cases)
    print(f"{len(code.kernels)} kernels, error {error:.1e}")
    assert error <= code.spec.tolerance


def test_every_generated_kernel_compiles_and_fits(tmp_path):
    # Kernels that differ only in their names are compiled once.
    kernels = {
        re.sub(r"triton_\w+_fused\w*", "", source): (name, source)
        for form in FORMS
        for name, source in generated(form)[1].kernels.items()
    }
    # Only a reduction takes shared memory, so each is built for the card with least. The others take turns.
    wanted = [
        (name, source, SMALLEST if "R0_BLOCK" in source else capability)
        for (name, source), capability in zip(kernels.values(), cycle(CAPABILITIES))
    ]
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "tests.support.compile_generated"]
    output = subprocess.check_output(
        command, input=json.dumps(wanted), env=environment, cwd=CHECKOUT, text=True
    )
    builds = [json.loads(line) for line in output.splitlines()]

    print(f"{len(kernels)} kernels, {len(builds)} builds")
    built = {(build["kernel"], build["capability"]) for build in builds}
    assert built == {(name, capability) for name, _, capability in wanted}
    assert [build for build in builds if build["shared"] > 1024 * SHARED_KIB[build["capability"]]] == []

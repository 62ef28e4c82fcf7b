"""Chatterbox's flow encoder and PersonaPlex's depformer, through the real server."""

import os
import queue
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import tritonclient.grpc

from indextts_client import Client, InvalidRequest, Unavailable
from indextts_client.companions.chatterbox import use_remote_flow_encoder
from indextts_client.companions.personaplex import use_remote_depformer
from indextts_client.transports.base import triton_inputs
from indextts_export.checkpoint import locate
from indextts_runtime.manifest.discovery import load_manifests
from testkit import exports
from testkit.conformance.companions import DEPFORMER, FLOW_ENCODER, assert_matches, request_of, row_of
from testkit.conformance.kit import recordings
from testkit.servers import Server, wait_for
from tests.support.tiers import slow

UTTERANCES, FRAMES = recordings("flow_encoder"), recordings("depformer_tiny")
CASES = {FLOW_ENCODER: UTTERANCES, DEPFORMER: FRAMES}
OWN_FILES = shutil.ignore_patterns("config.pbtxt", "checked-on.txt", "__pycache__")


def patient(root, *sources):
    """A repository of these companions, whose batches wait a moment for all that a test sends at once."""
    for source in sources:
        shutil.copytree(source, root, dirs_exist_ok=True, copy_function=os.symlink, ignore=OWN_FILES)
        for config in source.glob("*/config.pbtxt"):
            delayed = "dynamic_batching { max_queue_delay_microseconds: 100000"
            (root / config.relative_to(source)).write_text(
                config.read_text().replace("dynamic_batching {", delayed)
            )
    return root


@pytest.fixture(scope="module")
def both(exported, tmp_path_factory):
    """It has no IndexTTS."""
    return patient(tmp_path_factory.mktemp("both"), exported("flow_encoder"), exported("depformer_tiny"))


@pytest.fixture(scope="module")
def running(both):
    with Server(both, "--gateway") as server:
        yield server


@pytest.fixture
def client(running):
    with Client(running.grpc, timeout=60) as connected:
        yield connected


def infer(client, model, row, *outputs):
    return {name: batch[0] for name, batch in client.infer(model, request_of(row), outputs).items()}


def at_once(server, model, requests):
    """Each request is a row and its outputs. They must turn out to share batches."""
    answers, before = [queue.Queue() for _ in requests], server.metric("nv_inference_exec_count", model=model)
    with server.client() as client:
        for (row, outputs), answer in zip(requests, answers, strict=True):
            client.async_infer(
                model,
                triton_inputs(tritonclient.grpc.InferInput, request_of(row)),
                lambda result, error, answer=answer: answer.put(error or result),
                outputs=[tritonclient.grpc.InferRequestedOutput(name) for name in outputs],
            )
        results = [answer.get(timeout=120) for answer in answers]
    assert server.metric("nv_inference_exec_count", model=model) - before <= len(requests) // 2
    return [
        each
        if isinstance(each, Exception)
        else {output.name: each.as_numpy(output.name)[0] for output in each.get_response().outputs}
        for each in results
    ]


def check_alone_and_together(server, model, cases):
    """Every other depformer request leaves the logits out, so those end at different steps."""
    with Client(server.grpc) as client:
        errors = [assert_matches(infer(client, model, row_of(case)), case) for case in cases.values()]
    fewer_outputs = ["frame"] if model == DEPFORMER else []
    mixed = [(case, wants) for wants in ([], fewer_outputs) for case in cases.values()]
    if len(cases) == 1:  # More requests are sent, so that a late one does not fail the test.
        mixed *= 2
    answers = at_once(server, model, [(row_of(case), wants) for case, wants in mixed])
    for answer, (case, wants) in zip(answers, mixed, strict=True):
        errors.append(assert_matches(answer, case))
        assert len(answer) == (1 if wants else 2)
    print(f"largest difference: {max(errors):.1e}")


@pytest.mark.parametrize(("model", "count"), [(FLOW_ENCODER, 5), (DEPFORMER, 6)])
def test_every_recording_matches_alone_and_in_a_mixed_batch(running, model, count):
    assert len(CASES[model]) == count
    check_alone_and_together(running, model, CASES[model])


@pytest.mark.parametrize(
    "name", [slow("depformer_tiny_8step"), pytest.param("depformer_full", marks=pytest.mark.full)]
)
def test_the_other_depformers_match(exported, server, tmp_path, name):
    if name == "depformer_full":
        server.stop_all()  # A full-size IndexTTS would leave it too little memory.
    cases = recordings(name)
    assert cases
    with Server(patient(tmp_path, exported(name)), "--threads=0") as server:
        check_alone_and_together(server, DEPFORMER, cases)


def test_a_request_of_several_rows_works_over_http(running):
    cases = list(FRAMES.values())
    with Client(f"http://{running.http}") as client:
        outputs = client.infer(DEPFORMER, request_of(*map(row_of, cases)), ["frame"])
        assert_matches(infer(client, FLOW_ENCODER, row_of(UTTERANCES["len7"])), UTTERANCES["len7"])
    assert list(outputs) == ["frame"]
    for frame, case in zip(outputs["frame"], cases, strict=True):
        assert_matches({"frame": frame}, case)


def chi_square_excess(picks, probabilities):
    """Pearson's statistic in standard deviations above its mean. Rare codes are pooled."""
    counts, expected = np.bincount(picks, minlength=len(probabilities)), len(picks) * probabilities
    rare = expected < 5
    counts, expected = (np.append(x[~rare], x[rare].sum()) for x in (counts, expected))
    counts, expected = counts[expected > 0], expected[expected > 0]
    freedom = len(expected) - 1
    return (((counts - expected) ** 2 / expected).sum() - freedom) / (2 * freedom) ** 0.5


def softmax_of_best(logits, temperature, top_k):
    weights = np.exp(logits.astype(np.float64) / temperature) * (logits >= np.sort(logits)[-top_k])
    return weights / weights.sum()


@pytest.mark.parametrize(
    ("given", "temperature", "top_k"),
    [
        ({}, 0.8, 250),
        ({"temperature": 1.5, "top_k": 8}, 1.5, 8),
        ({"temperature": 1.2, "top_k": 0}, 1.2, 512),
    ],
)
def test_sampled_codes_follow_their_distribution(client, given, temperature, top_k):
    case, stream = FRAMES["all"], 2  # The streams before it are provided, so its logits are the recorded.
    row = row_of(case, do_sample=None, audio_provided=np.arange(16) != stream, **given)
    seeds = np.arange(3200).reshape(-1, 32, 1)
    batches = [client.infer(DEPFORMER, request_of(*[row] * 32) | {"seed": each}, ["frame"]) for each in seeds]
    picks, logits = np.concatenate([batch["frame"][:, stream] for batch in batches]), case["logits"][stream]

    expected = softmax_of_best(logits, temperature, top_k)
    assert expected[picks].all()
    assert chi_square_excess(picks, expected) < 4
    assert chi_square_excess(picks, softmax_of_best(logits, 1.3 * temperature, top_k)) > 4


def test_a_seed_repeats_a_frame_whatever_its_neighbours(running, client):
    rows = [row_of(case, do_sample=True, seed=seed) for seed, case in enumerate(FRAMES.values())]
    together = at_once(running, DEPFORMER, [(row, ["frame"]) for row in rows])
    for row, answer in zip(rows, together, strict=True):
        np.testing.assert_array_equal(answer["frame"], infer(client, DEPFORMER, row)["frame"])

    unseeded = client.infer(DEPFORMER, request_of(*[row_of(FRAMES["none"], do_sample=None)] * 4))["frame"]
    assert len(np.unique(unseeded, axis=0)) == 4
    cold = row_of(FRAMES["none"], do_sample=True, temperature=0)
    assert_matches(infer(client, DEPFORMER, cold), FRAMES["none"])


BAD = {
    FLOW_ENCODER: [
        ({"tokens": [5, 6561]}, "tokens must be between 0 and 6560, not 6561"),
        ({"tokens": [-1]}, "tokens must be between 0 and 6560, not -1"),
        ({"tokens": []}, "tokens must be finite numbers of shape [1 to 2048]; it has shape [0]"),
        ({"tokens": [0] * 2049}, "it has shape [2049]"),
        ({"speaker_embedding": [np.nan] * 192}, "speaker_embedding must be finite numbers"),
    ],
    DEPFORMER: [
        ({"text_token": 1001}, "text_token must be between -1 and 1000, not 1001"),
        ({"text_token": -2}, "text_token must be between -1 and 1000, not -2"),
        ({"audio_target": [513] * 16}, "audio_target, where provided, must be between -1 and 512, not 513"),
        ({"audio_target": [-2] * 16}, "audio_target, where provided, must be between -1 and 512, not -2"),
        ({"audio_provided": [2] * 16}, "audio_provided must be between 0 and 1"),
        ({"transformer_hidden": [0] * 95}, "transformer_hidden must be finite numbers of shape [96]; it has"),
        ({"transformer_hidden": [np.nan] * 96}, "it holds NaN or infinity"),
        ({"transformer_hidden": [1e30] * 96}, "transformer_hidden must be between"),
    ],
}


@pytest.mark.parametrize(("model", "name"), [(FLOW_ENCODER, "len7"), (DEPFORMER, "user")])
def test_bad_input_fails_its_own_request_and_no_other_in_the_batch(running, model, name):
    case = CASES[model][name]
    rows = [row for changes, _ in BAD[model] for row in (row_of(case), row_of(case, **changes))]
    answers = at_once(running, model, [(row, []) for row in rows])
    for good, bad, (_, message) in zip(answers[::2], answers[1::2], BAD[model], strict=True):
        assert_matches(good, case)
        assert bad.status() == "StatusCode.INVALID_ARGUMENT" and message in bad.message()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("temperature", np.nan),
        ("temperature", -1),
        ("top_k", -1),
        ("seed", 2**32),
        ("audio_target", [0] * 15),
    ],
)
def test_a_bad_control_is_refused_by_name(client, name, value):
    with pytest.raises(InvalidRequest, match=name):
        infer(client, DEPFORMER, row_of(FRAMES["none"], **{name: value}))


def test_a_target_that_is_not_provided_may_be_anything(client):
    case = FRAMES["scattered"]
    target = np.where(case["audio_provided"], case["audio_target"], 2**31 - 1)
    assert_matches(infer(client, DEPFORMER, row_of(case, audio_target=target)), case)


def test_the_chatterbox_adapter_gives_the_decoder_what_the_local_encoder_would(client):
    """`make check-chatterbox` tries it in the package itself."""
    case, seen = UTTERANCES["len60"], {}
    flow = SimpleNamespace(decoder=lambda **given: (seen.update(given) or 2 * given["mu"], None))
    use_remote_flow_encoder(flow, client)
    tokens, prompt_mel = torch.tensor(case["tokens"])[None], torch.ones(1, 40, 80)
    mel, _ = flow.inference(
        token=tokens[:, 20:].long().expand(2, -1),
        token_len=torch.tensor([40, 30]),
        prompt_token=tokens[:, :20].float(),
        prompt_token_len=torch.tensor([20.0]),
        prompt_feat=prompt_mel,
        prompt_feat_len=None,
        embedding=torch.tensor(case["speaker_embedding"])[None],
        finalize=True,
        meanflow=True,
    )
    assert_matches({"mu": seen["mu"][0].T.numpy(), "speaker": seen["spks"][1].numpy()}, case)
    assert seen["mask"].sum(dim=2).tolist() == [[120], [100]] and seen["meanflow"]
    assert seen["cond"].shape == (2, 80, 120) and seen["cond"][1, 0].tolist() == [1] * 40 + [0] * 80
    torch.testing.assert_close(mel, 2 * seen["mu"][:, :, 40:])


@pytest.mark.chatterbox
def test_the_adapter_gives_the_same_mel_inside_chatterbox_tts(running, checkpoint, request):
    root, environment = request.config.rootpath, exports.BUILD / "chatterbox-tts"
    subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    subprocess.run([environment / "bin/pip", "install", "--quiet", "chatterbox-tts==0.1.7", root], check=True)
    script = root / "tests/support/inside_chatterbox.py"
    subprocess.run(
        [environment / "bin/python", "-P", script, checkpoint("flow_encoder"), running.grpc], check=True
    )


def test_the_personaplex_adapter_replaces_the_step_in_every_streaming_state(client):
    generator = SimpleNamespace(use_sampling=False, temp=0.8, top_k=250, return_logits=True)
    generator._streaming_state = SimpleNamespace(graphed_depth=None)
    generator._init_streaming_state = lambda batch_size: SimpleNamespace(graphed_depth=None)
    use_remote_depformer(generator, client)
    cases = [FRAMES["user"], FRAMES["quiet"]]
    text, hidden, target, provided = map(torch.tensor, [*request_of(*map(row_of, cases)).values()][:4])
    arguments = text[:, 0].long(), hidden[:, None], target.long(), provided.bool()

    frames, logits = generator._streaming_state.graphed_depth(*arguments)
    assert frames.dtype == torch.long
    for row, case in enumerate(cases):
        assert_matches({"frame": frames[row].int().numpy(), "logits": logits[row].numpy()}, case)

    generator.use_sampling, generator.return_logits = True, False
    step = generator._init_streaming_state(2).graphed_depth
    torch.manual_seed(0)
    first, second = step(*arguments), step(*arguments)
    torch.manual_seed(0)
    assert first.equal(step(*arguments)) and not first.equal(second)


@pytest.mark.slow
def test_a_companion_joins_indextts_and_neither_export_disturbs_the_other(exported, checkpoint, tmp_path):
    root = shutil.copytree(exported("tiny-2.5"), tmp_path / "repository")
    (root / "emotion_text").mkdir()
    before = {path: path.stat().st_ino for path in root.rglob("*") if path.is_file()}
    exports.add_companion(root, "depformer_tiny")
    assert {path: path.stat().st_ino for path in before} == before  # Not even copied.
    (root / "emotion_text").rmdir()

    exports.export_to(root, locate.from_directory(checkpoint("tiny-2.0")))
    assert [manifest.model for manifest in load_manifests(root)] == ["2.0", DEPFORMER]
    with Server(root) as server, Client(server.grpc) as client:
        assert client.speak("Hello.", max_mel_tokens=3, diffusion_steps=1).samples.any()
        assert_matches(infer(client, DEPFORMER, row_of(FRAMES["user"])), FRAMES["user"])
        assert not client.has_model(FLOW_ENCODER)


def test_doctor_knows_a_server_and_a_repository_without_indextts(command, running, both):
    result = command("doctor", "--repository", both, "--url", running.grpc)
    assert result.returncode == 0, result.stdout
    assert f"serves {FLOW_ENCODER} and {DEPFORMER}" in result.stdout
    assert f"{DEPFORMER}, onnxruntime, float32" in result.stdout
    assert not hasattr(running, "gateway")


def test_sigterm_lets_a_running_batch_finish(running, client):
    """The last test of this server."""
    case = UTTERANCES["len333"]
    with ThreadPoolExecutor() as pool:
        call = pool.submit(client.infer, FLOW_ENCODER, request_of(*[row_of(case)] * 4))
        wait_for(lambda: running.metric("indextts_requests_pending"))
        running.process.send_signal(signal.SIGTERM)
        wait_for(lambda: running.probe("/ready") == 503)
        with Client(running.grpc, retries=0) as late, pytest.raises(Unavailable, match="stopping"):
            wait_for(lambda: not infer(late, DEPFORMER, row_of(FRAMES["all"])))
        assert_matches({name: batch[1] for name, batch in call.result().items()}, case)
    assert running.process.wait(30) == 0

#!/usr/bin/env bash
# The container's commands. docs/operate/deployment.md lists the settings. Further arguments go to the command.
set -euo pipefail
data=${INDEXTTS_DATA:-/data}
repository=$data/${INDEXTTS_REPOSITORY:-repository}
last_export=$repository.last-export # This holds the options of the last export that chose its own engine.
command=${1:-serve}
shift || true
export HF_HOME=${HF_HOME:-$data/huggingface}
[[ -n ${HF_ENDPOINT:-} ]] || unset HF_ENDPOINT # Compose passes an unset variable as an empty one.

case $command in
export)
    if [[ ! -d $repository ]] && ! { mkdir -p "$data" && [[ -w $data ]]; } 2>/dev/null; then
        echo "error: user $(id -u) cannot write to $data. Give that user the volume; on Kubernetes, add" \
            "docker/kubernetes/components/own-volume" >&2
        exit 1
    fi
    read -ra revisions <<<"${INDEXTTS_REVISION:-}"
    options=(
        --out "$repository" --skip-if-current --refresh-parts
        --engine "${INDEXTTS_ENGINE:-auto}"
        --precision "${INDEXTTS_PRECISION:-auto}"
        --preset "${INDEXTTS_PRESET:-exact}"
        --device "${INDEXTTS_DEVICE:-cuda}"
        $([[ ${INDEXTTS_EMOTION_TEXT:-0} != 1 ]] || echo --emotion-text)
        $([[ ${INDEXTTS_ALIGNER:-0} != 1 ]] || echo --aligner)
        "${revisions[@]/#/--revision=}"
        ${INDEXTTS_MODEL:+--model "$INDEXTTS_MODEL"}
        ${INDEXTTS_CHECKPOINT:+--checkpoint "$INDEXTTS_CHECKPOINT"} "$@"
    )
    if [[ -w $data ]]; then
        rm -f "$last_export"
        [[ ${INDEXTTS_ENGINE:-auto} != auto ]] || printf '%s\0' "${options[@]}" >"$last_export"
    fi
    exec indextts-triton export "${options[@]}"
    ;;
serve)
    # A restart runs only this command. If the engine has failed since the export, that goes on to the next.
    if [[ -f $last_export && $repository.failures.json -nt $last_export ]]; then
        mapfile -d '' options <"$last_export"
        indextts-triton export "${options[@]}"
        touch "$last_export"
    fi
    if [[ ${INDEXTTS_MPS:-0} == 1 ]]; then
        # With MPS the models' kernels run side by side, so a decoder step need not wait for S2Mel.
        export CUDA_MPS_PIPE_DIRECTORY=${TMPDIR:-/tmp}/mps-pipes CUDA_MPS_LOG_DIRECTORY=${TMPDIR:-/tmp}/mps-log
        mkdir -p "$CUDA_MPS_PIPE_DIRECTORY" "$CUDA_MPS_LOG_DIRECTORY"
        nvidia-cuda-mps-control -d || {
            echo "error: INDEXTTS_MPS=1, but NVIDIA's MPS daemon did not start" >&2
            exit 1
        }
    fi
    # Every address inside the container, which publishes its ports on loopback alone.
    exec indextts-triton serve --repository "$repository" --host "${INDEXTTS_HOST:-0.0.0.0}" \
        --health-port 8003 --voices-dir "${INDEXTTS_VOICES_DIR:-$data/voices}" "$@"
    ;;
gateway)
    exec indextts-triton gateway --host "${INDEXTTS_HOST:-0.0.0.0}" "$@"
    ;;
*)
    exec "$command" "$@"
    ;;
esac

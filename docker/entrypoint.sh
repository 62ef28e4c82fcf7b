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

# With MPS the models' kernels run side by side, so a decoder step need not wait for S2Mel.
start_mps() {
    command -v nvidia-cuda-mps-control >/dev/null || return
    export CUDA_MPS_PIPE_DIRECTORY=${TMPDIR:-/tmp}/mps-pipes CUDA_MPS_LOG_DIRECTORY=${TMPDIR:-/tmp}/mps-log
    mkdir -p "$CUDA_MPS_PIPE_DIRECTORY" "$CUDA_MPS_LOG_DIRECTORY" && nvidia-cuda-mps-control -d || return
    # The daemon starts its server only for a first client, and on some platforms only that fails.
    timeout 120 python3 -c 'import torch; torch.ones(1, device="cuda").item()' 2>/dev/null && return
    echo quit | timeout 10 nvidia-cuda-mps-control || true
    return 1
}

# Prints the path of a file that is in the fine-tune's folder, and any other name as it is.
in_fine_tune() {
    local folder=${INDEXTTS_FINE_TUNE:-}
    if [[ -n $folder && -e $folder/$1 ]]; then echo "$folder/$1"; else echo "$1"; fi
}

case $command in
export)
    if [[ ! -d $repository ]] && ! { mkdir -p "$data" && [[ -w $data ]]; } 2>/dev/null; then
        echo "error: user $(id -u) cannot write to $data. Give that user the volume; on Kubernetes, add" \
            "docker/kubernetes/components/own-volume" >&2
        exit 1
    fi
    read -ra revisions <<<"${INDEXTTS_REVISION:-}"
    read -ra strengths <<<"${INDEXTTS_ADAPTER_STRENGTH:-}"
    IFS=: read -ra adapters <<<"${INDEXTTS_ADAPTER:-}"
    if [[ -n ${INDEXTTS_FINE_TUNE:-} && -z ${INDEXTTS_GPT:-}${INDEXTTS_TOKENIZER:-}${INDEXTTS_ADAPTER:-} ]]; then
        echo "error: name the fine-tune's files with GPT, TOKENIZER or ADAPTER. ADAPTER=. is the folder itself" >&2
        exit 1
    fi
    fine_tune=(
        ${INDEXTTS_GPT:+"--gpt=$(in_fine_tune "$INDEXTTS_GPT")"}
        ${INDEXTTS_TOKENIZER:+"--tokenizer=$(in_fine_tune "$INDEXTTS_TOKENIZER")"}
        "${strengths[@]/#/--adapter-strength=}"
        ${INDEXTTS_ADAPTER_ALPHA:+"--adapter-alpha=$INDEXTTS_ADAPTER_ALPHA"}
        ${INDEXTTS_LANGUAGES:+"--languages=$INDEXTTS_LANGUAGES"}
        ${INDEXTTS_LETTER_CASE:+"--letter-case=$INDEXTTS_LETTER_CASE"}
    )
    for adapter in "${adapters[@]}"; do fine_tune+=("--adapter=$(in_fine_tune "$adapter")"); done
    options=(
        --out "$repository" --skip-if-current --refresh-parts
        --engine "${INDEXTTS_ENGINE:-auto}"
        --precision "${INDEXTTS_PRECISION:-auto}"
        --preset "${INDEXTTS_PRESET:-exact}"
        --device "${INDEXTTS_DEVICE:-cuda}"
        $([[ ${INDEXTTS_EMOTION_TEXT:-0} != 1 ]] || echo --emotion-text)
        $([[ ${INDEXTTS_ALIGNER:-0} != 1 ]] || echo --aligner)
        "${revisions[@]/#/--revision=}" "${fine_tune[@]}"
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
    mps=${INDEXTTS_MPS:-auto}
    # A cluster that shares its GPUs by MPS has a daemon already, and names its pipes.
    if [[ $mps != 0 && -z ${CUDA_MPS_PIPE_DIRECTORY:-} ]] && ! start_mps; then
        if [[ $mps == 1 ]]; then
            echo "error: INDEXTTS_MPS=1, but NVIDIA's MPS does not work here" >&2
            exit 1
        fi
        echo "note: NVIDIA's MPS does not work here, so the models take turns on any GPU" >&2
        unset CUDA_MPS_PIPE_DIRECTORY CUDA_MPS_LOG_DIRECTORY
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

#!/usr/bin/env bash
# The image's install steps: install.sh dependencies|package SOURCE ENVIRONMENT
set -euo pipefail
step=$1 source=$2 environment=$3
pip=("$environment/bin/pip" install --no-cache-dir --constraint "$source/constraints.txt")

case $step in
dependencies)
    python3 -m venv "$environment"
    python3 -c '
import sys, tomllib
project = tomllib.load(sys.stdin.buffer)["project"]
extras = project["optional-dependencies"]
print(*project["dependencies"], *extras["core"], *extras["emotion"], *extras["japanese"], sep="\n")
' <"$source/pyproject.toml" >"$environment/requirements.txt"
    # The image has the libraries of this TensorRT version, so only the bindings are missing.
    tensorrt=$(sed -n 's/.*"tensorrt==\([0-9.]*\)".*/\1/p' "$source/pyproject.toml")
    onnxruntime=$(sed -n 's/^onnxruntime==//p' "$source/constraints.txt")
    "${pip[@]}" --requirement "$environment/requirements.txt" \
        "onnxruntime-gpu==$onnxruntime" "tensorrt-cu13-bindings==$tensorrt"
    ;;
package)
    "${pip[@]}" --no-deps "$source"
    ;;
*)
    echo "unknown step: $step" >&2
    exit 2
    ;;
esac

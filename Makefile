# Without a PYTHON, tools/setup finds one that Triton can use, or downloads one.
PYTHON ?=
VENV ?= .venv
# `cpu` or `cuda`. Many shells export a DEVICE of their own, so only make's command line sets this.
DEVICE = auto
REVISION =
# These lay a fine-tune over the model. Several adapters have a colon between them.
GPT =
TOKENIZER =
ADAPTER =
ADAPTER_STRENGTH =
ADAPTER_ALPHA =
LANGUAGES =
LETTER_CASE =
MODEL ?=
ENGINE ?=
PRECISION ?=
PRESET ?=
URL ?= 127.0.0.1:8001
HTTP_URL ?= 127.0.0.1:8000
METRICS_URL ?= 127.0.0.1:8002
REPOSITORY ?= build/repository

ifeq ($(MAKECMDGOALS),demo)
TEXT ?= Hello world. This is my voice, and I can speak with you now.
endif
TEXT ?= Hello! This sentence was spoken by IndexTTS, served on Triton.
VOICE ?=
CHECKPOINT ?=
OUT ?= out.wav
# What the user typed reaches the commands through the environment, and neither make nor the shell reads it.
override TEXT := $(value TEXT)
override VOICE := $(value VOICE)
override CHECKPOINT := $(value CHECKPOINT)
override OUT := $(value OUT)
override GPT := $(value GPT)
override TOKENIZER := $(value TOKENIZER)
override ADAPTER := $(value ADAPTER)
export TEXT VOICE CHECKPOINT OUT GPT TOKENIZER ADAPTER
MAKEOVERRIDES :=
# The install compiles no module, so with this variable every process would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

SETUP := $(or $(PYTHON),python3) -m tools.setup
# These targets use an NVIDIA card if there is one. TARGET holds the options that export then needs.
ifneq ($(filter speak export serve,$(or $(MAKECMDGOALS),speak)),)
TARGET := $(shell $(SETUP) target --device=$(DEVICE) --engine=$(ENGINE) --precision=$(PRECISION) \
	--preset=$(PRESET) --extra=$(EXTRA))
endif
ifneq ($(filter gpu-check bench,$(MAKECMDGOALS)),)
TARGET += $(shell $(SETUP) target --device=$(DEVICE) 2>/dev/null)
endif
USES_CARD := $(filter --device=cuda --device=auto,$(TARGET))
WANTS_GPU := $(USES_CARD) $(wildcard $(VENV)/.installed-gpu)
COMPILES := $(if $(USES_CARD),$(if $(filter torch auto,$(or $(ENGINE),auto)),--compiles))
# `server` for a CPU, or `gpu`. An environment holds one of them.
EXTRA ?= $(if $(strip $(WANTS_GPU)),gpu,server)
# Further extras follow this command. It does nothing if all are current.
INSTALL := $(SETUP) install $(if $(COMPILES),--compiles )--venv=$(VENV) --python=$(PYTHON) $(EXTRA)
INSTALL_ALL := $(INSTALL) emotion japanese dev

BIN := $(VENV)/bin
ADD_PACKAGES := $(BIN)/pip install --constraint constraints.txt
CLI := $(BIN)/indextts-triton
DEMO := build/demo
# A shell does not expand ~ after NAME= in all cases, so it is done here.
path = "$$(printf %s "$$$(1)" | sed "s|^~/|$$HOME/|")"
LIST_ADAPTERS := set -f; IFS=:; for each in $$ADAPTER; do set -- "$$@" --adapter="$$each"; done;
FINE_TUNE := $(if $(GPT),--gpt="$$GPT") $(if $(TOKENIZER),--tokenizer="$$TOKENIZER") "$$@" \
	$(addprefix --adapter-strength=,$(ADAPTER_STRENGTH)) $(addprefix --adapter-alpha=,$(ADAPTER_ALPHA)) \
	$(if $(LANGUAGES),--languages="$(LANGUAGES)") $(addprefix --letter-case=,$(LETTER_CASE))
SPEAK := $(CLI) speak $(if $(VOICE),--voice=$(call path,VOICE)) --output=$(call path,OUT)
# Without an environment, a Python that already has torch is used as it is, so no network is needed.
ANY_PYTHON = python=$(BIN)/python; \
	if [ ! -x $$python ] && python3 -c 'import torch' 2>/dev/null; then python=python3; else $(INSTALL_ALL) || exit; fi; \
	PYTHONPATH=.:protocol:export:runtime$${PYTHONPATH:+:$$PYTHONPATH} exec $$python
# Each core takes one file of tests at a time, in the order that tests/support/tiers.py gives them.
PYTEST_ON_TWO_CORES := $(BIN)/pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder
# check-NAME runs the tests that have the marker NAME.
MARKER_CHECKS := check-bare check-trained check-install check-upgrade check-chatterbox check-agents
# check-nemo is last, because the extra that it installs changes how Spanish and Arabic are read.
TEST_ALL := test-slow conformance check-presets check-tensorrt gpu-budget $(MARKER_CHECKS) soak check-nemo
# This lists the targets that have a comment of two hashes: those of the first group, or with all=1 of each.
LIST_TARGETS = awk '/^\#\#@ / { if (groups++ && !all) exit; print "\n" substr($$0, 5) } \
	/^[a-z0-9-]+:.* \#\# / { name = $$1; sub(/:/, "", name); sub(/.* \#\# /, ""); printf "  %-18s%s\n", name, $$0 }'

.DEFAULT_GOAL := speak
.PHONY: speak demo export serve smoke test gpu-check bench help-all help
.PHONY: install test-quick lint pytest test-all $(TEST_ALL) check-fused check-generated
.PHONY: perf simulate bench-overhead bench-stream bench-text bench-reply bench-scene bench-aligner
.PHONY: pocket lock clean-full-size

##@ Speak, serve and check

speak: export  ## Download, export, serve, and write OUT
	@$(SPEAK) --repository=$(REPOSITORY) -- "$$TEXT"

demo:  ## Do the same with no download, on the pocket model and the CPU
	@$(INSTALL)
	@$(CLI) export --checkpoint=pocket/checkpoint --out=$(DEMO)/repository --device=cpu --skip-if-current --refresh-parts
	@$(SPEAK) --repository=$(DEMO)/repository -- "$$TEXT"
	@echo "That was the pocket model; make speak uses IndexTTS's own weights. It has the two voices of"
	@echo "pocket/voices, and knows only these words:"; fmt -w 110 pocket/words.txt

export:  ## Write REPOSITORY, unless it is current. EMOTION_TEXT=1 adds the Qwen model, and ALIGNER=1 Whisper
	@$(INSTALL) japanese $(if $(EMOTION_TEXT)$(wildcard $(REPOSITORY)/emotion_text),emotion)
	@$(LIST_ADAPTERS) $(CLI) export $(if $(MODEL),--model=$(MODEL)) $(if $(CHECKPOINT),--checkpoint=$(call path,CHECKPOINT)) \
		$(TARGET) $(addprefix --revision=,$(REVISION)) $(if $(filter-out 0,$(ALIGNER)),--aligner) \
		$(if $(PRESET),--preset=$(PRESET)) $(if $(EMOTION_TEXT),--emotion-text) $(FINE_TUNE) \
		--out=$(REPOSITORY) --skip-if-current --refresh-parts

serve: export  ## Serve REPOSITORY, with the gateway and its web page, until Ctrl-C
	@$(CLI) serve --repository=$(REPOSITORY) --gateway $(OPTIONS)

smoke:  ## Check the running server whose gRPC address is URL
	@$(INSTALL)
	@$(BIN)/python -m indextts_cli.smoke $(URL)

# The linters have a core to themselves while the tests wait for their first export.
ifeq ($(MAKECMDGOALS),test)
MAKEFLAGS += --jobs=2
endif
test: lint pytest  ## Lint, and test each feature on the tiny checkpoints and the pocket model

gpu-check:  ## Check and time each installed engine on the GPU. OPTIONS=--help lists the options
	@$(ANY_PYTHON) -m tools.gpu_check \
		$(if $(ENGINE),--engine $(ENGINE)) $(if $(PRECISION),--precision $(PRECISION)) $(OPTIONS)

bench: $(if $(findstring --no-triton,$(OPTIONS)),,install)  ## Time each preset beside the official code
	@$(ANY_PYTHON) -m bench.compare $(if $(filter-out auto,$(DEVICE)),--device=$(DEVICE)) \
		$(if $(ENGINE),--engine=$(ENGINE)) $(if $(PRECISION),--precision=$(PRECISION)) $(OPTIONS)

help-all:  ## List the targets for development and measurement too
	@$(LIST_TARGETS) all=1 Makefile

##@ Develop

help:  ## List the first group of targets
	@$(LIST_TARGETS) Makefile

install:  ## Fill the environment VENV for development. EXTRA=gpu installs the GPU's engines
	@$(INSTALL_ALL)

test-quick: install  ## Run the tests that need no export and no server
	$(PYTEST_ON_TWO_CORES) -m quick

test-all: install  ## Run all that needs no GPU and is not in make test, and go on after a failure
	@status=0; summary=; \
	for target in $(TEST_ALL); do \
		outcome=passed; \
		$(MAKE) --no-print-directory --old-file=install $$target FULL=1 || { outcome=FAILED; status=1; }; \
		summary="$$summary$$outcome  $$target\n"; \
		$(MAKE) --no-print-directory clean-full-size; \
	done; \
	printf "\n$$summary"; exit $$status

lint: install  ## Run only the linters of make test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: install  ## Run only the tests of make test
	$(PYTEST_ON_TWO_CORES)

##@ Run a part of test-all

test-slow: install  ## Run all other tests that need no full-size checkpoint and no second environment
	$(PYTEST_ON_TWO_CORES) -m 'slow or fused or generated'

conformance: install  ## Compare the full-size checkpoints with their recordings
	$(BIN)/pytest -m full -v -raP

check-presets: install  ## Measure each preset's error against the full-size recordings
	$(BIN)/pytest -m full_presets -v -raP

check-tensorrt: install  ## Build every graph with TensorRT-RTX, on the CPU. FULL=1 builds the full size
	$(BIN)/pytest tests/runtime/engines/test_tensorrt.py tests/runtime/repository/test_memory_plan.py -v -raP \
		-m '$(if $(FULL),full_tensorrt,not full_tensorrt)'

gpu-budget: install  ## Count each GPU stage's kernels, bytes and memory at full size. ENGINE picks one
	$(BIN)/python -m tools.gpu_budget $(if $(ENGINE),--engine $(ENGINE)) $(OPTIONS)

check-fused:  ## Test the torch engine's compiled graphs and kernels against the recordings
check-generated:  ## Compile the GPU code that Inductor writes, and run it in Triton's interpreter
check-bare:  ## Run gpu-check and bench on the CPU, with only what a rented GPU machine has
check-trained:  ## Export the real w2v-BERT and GPT-2, which it downloads, in each number format
check-install:  ## Install from a wheel and from a git URL, and use each
check-upgrade:  ## Use what the released commit exported and stored with today's code
check-chatterbox:  ## Run the adapter inside chatterbox-tts, which gets an environment of its own
check-agents:  ## Speak through Pipecat, LiveKit and OpenAI's Node SDK, which get environments of their own
$(MARKER_CHECKS) check-fused check-generated: check-%: install
	$(BIN)/pytest -m $* -v -raP

soak: install  ## Send 20,000 mixed requests to a tiny model, and kill and stop its processes meanwhile
	$(BIN)/python -m tools.soak $(OPTIONS)

check-nemo: install  ## Install the nemo extra, and test Spanish and Arabic with it
	$(ADD_PACKAGES) --editable ".[nemo]"
	$(BIN)/pytest -m nemo -v

##@ Measure

simulate: install  ## Measure the real server on a simulated GPU. OPTIONS=--help lists the options
	@$(BIN)/python -m tools.simulate $(OPTIONS)

bench-overhead: install  ## Time what Triton and Python add to the engines, on the tiny model
	$(BIN)/python -m bench.overhead $(OPTIONS)

bench-stream: install  ## Time a stream from REPOSITORY beside the same request to tts
	$(BIN)/python -m bench.served.stream --repository=$(REPOSITORY) $(if $(VOICE),--voice=$(call path,VOICE)) $(OPTIONS)

bench-reply: install  ## Count the flow's work and the gaps of a reply on REPOSITORY's WebSocket
	$(BIN)/python -m bench.served.reply --repository=$(REPOSITORY) $(OPTIONS)

bench-scene: install  ## Time a scene from REPOSITORY as one request, beside its lines
	$(BIN)/python -m bench.served.scene --repository=$(REPOSITORY) $(OPTIONS)

bench-aligner: install  ## Measure the times and the checks of REPOSITORY's aligner, on speech that it makes
	$(ADD_PACKAGES) --editable ".[pocket]"
	$(ADD_PACKAGES) --no-deps misaki addict cn2an jieba ordered-set proces pypinyin
	$(BIN)/python -m bench.aligner --repository=$(REPOSITORY) $(OPTIONS)

bench-text: install  ## Time the text front end at its longest input
	$(BIN)/python -m bench.text $(OPTIONS)

perf:  ## Run perf_analyzer against the running server at URL, HTTP_URL and METRICS_URL
	@$(INSTALL)
	$(BIN)/python -m bench.perf --grpc=$(URL) --http=$(HTTP_URL) --metrics=$(METRICS_URL) $(OPTIONS)

##@ Maintain

pocket: install  ## Train the pocket checkpoint again. It resumes if it was stopped
	$(ADD_PACKAGES) --editable ".[pocket]"
	$(BIN)/python -m pocket $(OPTIONS)

lock: install  ## Pin the newest versions that pyproject.toml allows
	$(BIN)/python -m venv --clear build/lock
	build/lock/bin/pip install --quiet ".[server,dev]"
	(echo "# Written by make lock."; build/lock/bin/pip freeze --exclude indextts-triton | sed 's/+cpu$$//') \
		> constraints.txt

clean-full-size:  ## Delete the full-size exports that the tests keep
	@rm -rf build/tests/full-* build/tests/depformer_full-*

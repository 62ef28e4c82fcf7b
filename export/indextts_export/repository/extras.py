"""Copies a checkpoint's optional files, which are served unchanged: the glossary and the Qwen model."""

import shutil
from pathlib import Path

from indextts_runtime.emotion.from_text import QWEN, EmotionReader
from indextts_runtime.errors import SetupError
from indextts_runtime.text.normalize.glossary import EXPORTED_GLOSSARY, read_glossary

from ..checkpoint.files import CheckpointFiles
from ..errors import ExportError

EMOTION_TEXT = "emotion_text"


def exported_emotion_model(root: Path) -> dict[str, Path]:
    """Returns the Qwen model's files in a repository, by name. The next export can take them from there."""
    return {path.name: path for path in sorted((root / QWEN).glob("*")) if path.is_file()}


def add_extras(files: CheckpointFiles, root: Path) -> None:
    """Opens each file as the server will, so that a bad one fails now and not on a request."""
    try:
        if glossary := files.paths.get("glossary"):
            read_glossary(glossary)
            shutil.copyfile(glossary, root / EXPORTED_GLOSSARY)
        if files.qwen:
            (root / QWEN).mkdir()
            for name, path in files.qwen.items():
                # The copy keeps its time, so that the fingerprint is the same when it serves as the source.
                shutil.copy2(path, root / QWEN / name)
            EmotionReader(root / QWEN).weights("calm")
    except SetupError as error:
        raise ExportError(str(error)) from error

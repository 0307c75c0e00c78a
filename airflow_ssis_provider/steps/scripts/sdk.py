"""Finds the .NET SDK, and builds the compiler and the library from their source, once, into a cache."""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

from airflow_ssis_provider.exceptions import StepError

VERSION = 10
SOURCE = Path(__file__).parent / "dotnet"
HOW_TO_GET = (
    f"a script needs the .NET {VERSION} SDK: run `conda install -c conda-forge dotnet-sdk={VERSION}`, "
    "or set DOTNET_ROOT"
)
_ROSLYN = ("Microsoft.CodeAnalysis.dll", "Microsoft.CodeAnalysis.CSharp.dll", "Microsoft.CodeAnalysis.VisualBasic.dll")
_SETTINGS = {
    "System.Globalization.Invariant": True,
    "System.Globalization.PredefinedCulturesOnly": False,
    "System.GC.Concurrent": False,
    "System.Runtime.TieredPGO": False,
}


class Sdk(NamedTuple):
    """:param references: the folder of the assemblies that code is compiled against"""

    dotnet: Path
    roslyn: Path
    references: Path


def find_sdk() -> Sdk | None:
    """It only looks at files, so parsing a DAG may call it. DOTNET_ROOT, if it is set, is the only place."""
    if root := os.environ.get("DOTNET_ROOT"):
        return _sdk_in(Path(root))
    on_path = [Path(found).resolve().parent] if (found := shutil.which("dotnet")) else []
    return next(filter(None, map(_sdk_in, [*on_path, Path(sys.prefix, "lib", "dotnet")])), None)


@cache
def cultures() -> str:
    return (SOURCE / "library" / "cultures.txt").read_text(encoding="utf-8")


def environment() -> dict[str, str]:
    """None of the worker's own, which holds Airflow's secrets."""
    return {
        "TMPDIR": tempfile.gettempdir(),
        "DOTNET_EnableDiagnostics": "0",
        "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1",
        "DOTNET_EnableWriteXorExecute": "0",  # it slows the start by a tenth
    }


def built() -> tuple[Sdk, Path]:
    """Give the SDK, and the folder with what has been built by it."""
    if not (sdk := find_sdk()):
        raise StepError(HOW_TO_GET, permanent=True, fatal=True)
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "airflow-provider-ssis")
    folder = Path(os.environ.get("SSIS_SCRIPT_CACHE") or usual).absolute() / _digest(sdk)
    try:
        if not folder.exists():
            _build(sdk, folder)
    except OSError as error:
        raise StepError(f"the script host cannot be built: {error}; set SSIS_SCRIPT_CACHE", fatal=True) from None
    return sdk, folder


@cache
def _sdk_in(root: Path) -> Sdk | None:
    def newest(pattern: str) -> Path | None:
        return max(root.glob(pattern), key=lambda path: list(map(int, re.findall(r"\d+", str(path)))), default=None)

    roslyn = newest(f"sdk/{VERSION}.*/Roslyn/bincore")
    references = newest(f"packs/Microsoft.NETCore.App.Ref/{VERSION}.*/ref/net{VERSION}.0")
    return Sdk(root / "dotnet", roslyn, references) if roslyn and references else None


@cache
def _digest(sdk: Sdk) -> str:
    files = sorted(path for path in SOURCE.rglob("*") if path.is_file())
    parts = [repr((sdk, _SETTINGS)).encode(), *(path.read_bytes() for path in files)]
    return hashlib.blake2b(b"\0".join(parts), digest_size=10).hexdigest()


def _build(sdk: Sdk, folder: Path) -> None:
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (folder.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # tasks that start together build it once
        if folder.exists():
            return
        draft = folder.with_suffix(".part")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(mode=0o700)  # a compiled script holds whatever its source does
        for name in _ROSLYN:
            (draft / name).symlink_to(sdk.roslyn / name)
        shutil.copy(SOURCE / "library" / "cultures.txt", draft)
        _compile(sdk, "library", draft / "Ssis.dll", [f'-r:real="{sdk.references}/System.Runtime.dll"'])
        _compile(sdk, "compiler", draft / "Compiler.dll", [f'-r:"{sdk.roslyn / name}"' for name in _ROSLYN])
        draft.rename(folder)


def _compile(sdk: Sdk, part: str, target: Path, more: list[str]) -> None:
    references = [*(f'-r:"{path}"' for path in sdk.references.glob("*.dll")), *more]
    files = [SOURCE / "Channel.cs", *sorted((SOURCE / part).glob("*.cs"))]
    # CS0436 is that the library defines File and its kin again.
    options = ["-nologo", "-optimize", "-nowarn:CS0436", f'-out:"{target}"', *references]
    command = list(map(str, (sdk.dotnet, sdk.roslyn / "csc.dll", *options, *files)))
    done = subprocess.run(command, env=environment(), capture_output=True, text=True, check=False)
    if done.returncode:
        raise StepError(f"the script host cannot be built: {(done.stdout + done.stderr)[:4000]}", fatal=True)
    framework = {"name": "Microsoft.NETCore.App", "version": f"{VERSION}.0.0"}
    settings = {"runtimeOptions": {"framework": framework, "configProperties": _SETTINGS}}
    target.with_suffix(".runtimeconfig.json").write_text(json.dumps(settings))

"""The properties that every executable has."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from airflow_ssis_provider.model.nodes import Isolation, Status, Transaction
from airflow_ssis_provider.readers.package import Unsupported
from airflow_ssis_provider.readers.ssis.flows import locale_name
from airflow_ssis_provider.readers.ssis.objects import DtsExecutable, Kind
from airflow_ssis_provider.readers.ssis.task import TaskReader

_RESULTS = {"-1": None, "0": Status.SUCCESS, "1": Status.FAILURE, "2": Status.COMPLETION}
_TRANSACTIONS = {"0": Transaction.NONE, "1": Transaction.JOIN, "2": Transaction.WHOLE}
# By the numbers and the names of .NET, the default first. SQL Server has no level as weak as Chaos.
_ISOLATIONS = {
    **dict.fromkeys(("1048576", "Serializable"), Isolation.SERIALIZABLE),
    **dict.fromkeys(("16777216", "Snapshot"), Isolation.SNAPSHOT),
    **dict.fromkeys(("65536", "RepeatableRead"), Isolation.REPEATABLE_READ),
    **dict.fromkeys(("4096", "ReadCommitted"), Isolation.READ_COMMITTED),
    **dict.fromkeys(("256", "ReadUncommitted", "16", "Chaos"), Isolation.READ_UNCOMMITTED),
    **dict.fromkeys(("-1", "Unspecified"), None),
}

# These identify, describe or tune, or they are read elsewhere.
PASSED_OVER = """
    CheckSignatureOnLoad CheckpointFileName CheckpointUsage CreationDate CreationName CreatorComputerName CreatorName
    DesignTimeProperties DisableEventHandlers DumpDescriptor DumpOnAnyError EnableConfig EnableDump EventID EventName
    ExecValue ExecutableType ExecutionAddress ExecutionLocation ForceExecValue ISOLevel IsDefaultLocaleID
    LastModifiedProductVersion LocaleID MaxConcurrent MaxConcurrentExecutables OfflineMode PackageFormatVersion
    PackagePassword PackagePriorityClass PackageType ProtectionLevel SaveCheckpoints SuppressConfigurationWarnings
    TaskContact ThreadHint UpdateObjects VersionBuild VersionComments VersionGUID VersionMajor VersionMinor refId
""".split()  # noqa: SIM905


def common_settings(task: TaskReader) -> dict[str, Any]:
    transaction = task.choice("TransactionOption", _TRANSACTIONS, "1")
    if transaction is Transaction.WHOLE and {"ISOLevel", "IsolationLevel"} & task.expressions.keys():
        raise task.unsupported("expression on IsolationLevel", "an expression on its IsolationLevel is not supported")
    task.ignore(*PASSED_OVER)
    return {
        "disabled": task.setting("Disable", False),
        "fail_parent": task.setting("FailParentOnFailure", False),
        "fail_package": task.setting("FailPackageOnFailure", False),
        "force_result": task.choice("ForceExecutionResult", _RESULTS | {"None": None}),
        "transaction": transaction,
        "isolation": task.choice("ISOLevel", _ISOLATIONS) if transaction is Transaction.WHOLE else None,
    }


def locale_of(source: DtsExecutable) -> str | None:
    """A child package does not take its caller's locale."""
    if "LocaleID" in source.expressions:
        raise Unsupported("Expression on LocaleID", "an expression on its LocaleID is not supported")
    return locale_name(source.properties.get("LocaleID", "")) or ("en-US" if source.kind == Kind.PACKAGE else None)


def is_disabled(source: DtsExecutable) -> bool:
    return source.flag("Disable") and "Disable" not in source.expressions


def differences(package: DtsExecutable) -> Iterator[str]:
    """Say where a package runs otherwise here, in ways that no override could mend."""
    if package.flag("SaveCheckpoints"):
        yield "no checkpoint file is kept: clearing the failed tasks resumes a run, and a new run starts from the top"

"""The records that a call's programs are linked from."""

from unittest import mock

from xruntime import _native


def records_of(engine, *arrays):
    with mock.patch.object(_native, "Program", wraps=_native.Program) as link:
        engine(*arrays)
    return [call.args[0] for call in link.call_args_list]

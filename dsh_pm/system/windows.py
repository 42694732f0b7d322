"""The calls to Windows that Python does not offer: junctions, access lists, open files and the console's code page.

Each follows Microsoft's reference for the Win32 function that it names. Only Windows imports this module.
"""

from __future__ import annotations

import ctypes
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import wintypes
from functools import cache
from pathlib import Path
from typing import Any

_GENERIC_WRITE = 0x40000000
_OPEN_EXISTING = 3
_FILE_FLAG_OPEN_REPARSE_POINT = 0x00200000
_FILE_FLAG_BACKUP_SEMANTICS = 0x02000000
_ERROR_SHARING_VIOLATION = 32
_FSCTL_SET_REPARSE_POINT = 0x000900A4
_IO_REPARSE_TAG_MOUNT_POINT = 0xA0000003
_CURRENT_PROCESS = wintypes.HANDLE(-1)
_TOKEN_QUERY = 8
_TOKEN_USER = 1
_SDDL_REVISION = 1
_DACL = 4
_BUFFER_BYTES = 66_000
"""Enough for a user's id, and for any access list, which has at most 64 KiB."""

_ctypes: Any = ctypes  # mypy knows the names for Windows only when it runs there.


@cache
def _library(name: str) -> Any:
    return _ctypes.WinDLL(name, use_last_error=True)


def _last_error(path: Path | None = None) -> OSError:
    error: OSError = _ctypes.WinError(_ctypes.get_last_error())
    if path:
        error.filename = str(path)
    return error


@contextmanager
def _opened_alone(path: Path) -> Iterator[wintypes.HANDLE]:
    """Open a file, folder or link for writing, and share it with nobody. That does not change it."""
    create_file = _library("kernel32").CreateFileW
    create_file.restype = wintypes.HANDLE
    flags = _FILE_FLAG_OPEN_REPARSE_POINT | _FILE_FLAG_BACKUP_SEMANTICS
    handle = wintypes.HANDLE(create_file(str(path), _GENERIC_WRITE, 0, None, _OPEN_EXISTING, flags, None))
    if handle.value == wintypes.HANDLE(-1).value:
        raise _last_error(path)
    try:
        yield handle
    finally:
        _library("kernel32").CloseHandle(handle)


def is_in_use(file: Path) -> bool:
    """Say whether a program has the file open, or has loaded it as code."""
    try:
        with _opened_alone(file):
            return False
    except OSError as error:
        return getattr(error, "winerror", None) == _ERROR_SHARING_VIOLATION


def make_junction(target: str, path: Path) -> None:
    """Make a junction to an absolute path. Python's private function for this refuses a target that does not exist."""
    data = junction_data(target)
    os.mkdir(path)
    try:
        with _opened_alone(path) as handle:
            returned = ctypes.byref(wintypes.DWORD())
            control = _library("kernel32").DeviceIoControl
            if not control(handle, _FSCTL_SET_REPARSE_POINT, data, len(data), None, 0, returned, None):
                raise _last_error(path)
    except OSError:
        os.rmdir(path)
        raise


def junction_data(target: str) -> bytes:
    """Return the REPARSE_DATA_BUFFER of a junction. It names the target twice: for the system, and for people."""
    for_system = f"\\??\\{target}".encode("utf-16-le", "surrogatepass")
    for_people = target.encode("utf-16-le", "surrogatepass")
    end = b"\0\0"
    places = struct.pack("<4H", 0, len(for_system), len(for_system + end), len(for_people))
    body = places + for_system + end + for_people + end
    return struct.pack("<L2H", _IO_REPARSE_TAG_MOUNT_POINT, len(body), 0) + body


def make_private(path: Path) -> None:
    """Give access to this user, the administrators and the system alone. All that is made in a folder inherits it.

    Python's mkdir(0o700) names the owner instead of the user. In a run as administrator the owner is the group of
    administrators, so the same user would be locked out in the next ordinary run.
    """
    # A disk that has no access lists, such as FAT, refuses this. It would ignore chmod too.
    _library("advapi32").SetFileSecurityW(str(path), _DACL, _private_descriptor(path.is_dir()))


def is_private(file: Path) -> bool:
    """Say whether the file has the access list that `make_private` gives."""
    descriptor = _descriptor_of(file)
    return descriptor is not None and _is_private(descriptor)


def _is_private(descriptor: object) -> bool:
    return _entries(descriptor) == _entries(_private_descriptor(False))


def copy_access_list(source: Path, target: Path) -> None:
    """Copy any list but the one that `make_private` gives."""
    descriptor = _descriptor_of(source)
    if descriptor is not None and not _is_private(descriptor):
        _library("advapi32").SetFileSecurityW(str(target), _DACL, descriptor)


def _descriptor_of(file: Path) -> ctypes.Array[ctypes.c_char] | None:
    """Return None if there is no such file, or if its disk has no access lists."""
    descriptor = ctypes.create_string_buffer(_BUFFER_BYTES)
    needed = ctypes.byref(wintypes.DWORD())
    if not _library("advapi32").GetFileSecurityW(str(file), _DACL, descriptor, _BUFFER_BYTES, needed):
        return None
    return descriptor


@cache
def _private_descriptor(is_folder: bool) -> ctypes.c_void_p:
    inheritance = "OICI" if is_folder else ""
    text = "D:P"  # Nothing is inherited from the parent.
    for account in ("SY", "BA", _user_id()):
        text += f"(A;{inheritance};FA;;;{account})"
    descriptor = ctypes.c_void_p()
    convert = _library("advapi32").ConvertStringSecurityDescriptorToSecurityDescriptorW
    if not convert(text, _SDDL_REVISION, ctypes.byref(descriptor), None):
        raise _last_error()
    return descriptor


def _entries(descriptor: object) -> str:
    """Return the entries of an access list as text, without the flags before them, which Windows may change."""
    text = wintypes.LPWSTR()
    convert = _library("advapi32").ConvertSecurityDescriptorToStringSecurityDescriptorW
    if not convert(descriptor, _SDDL_REVISION, _DACL, ctypes.byref(text), None):
        raise _last_error()
    return _take_text(text).partition("(")[2]


def _user_id() -> str:
    """Return the user's SID, which is the same in a run as administrator."""
    advapi32 = _library("advapi32")
    token = wintypes.HANDLE()
    if not advapi32.OpenProcessToken(_CURRENT_PROCESS, _TOKEN_QUERY, ctypes.byref(token)):
        raise _last_error()
    try:
        user = ctypes.create_string_buffer(_BUFFER_BYTES)
        if not advapi32.GetTokenInformation(token, _TOKEN_USER, user, _BUFFER_BYTES, ctypes.byref(wintypes.DWORD())):
            raise _last_error()
    finally:
        _library("kernel32").CloseHandle(token)
    text = wintypes.LPWSTR()
    # The first field of a TOKEN_USER points to the SID.
    if not advapi32.ConvertSidToStringSidW(ctypes.c_void_p.from_buffer(user), ctypes.byref(text)):
        raise _last_error()
    return _take_text(text)


def _take_text(pointer: wintypes.LPWSTR) -> str:
    """Return a text that Windows has allocated, and free it."""
    text = pointer.value or ""
    _library("kernel32").LocalFree(pointer)
    return text


def console_encoding() -> str | None:
    """Return the encoding in which cmd.exe writes to a pipe and PowerShell reads from one, or None with no console."""
    code_page = _library("kernel32").GetConsoleOutputCP()
    return f"cp{code_page}" if code_page else None

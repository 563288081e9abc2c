"""Tests volumes through the Python SDK."""

import io
import os
import subprocess
from collections.abc import Callable
from typing import Any

import e2b  # type: ignore[import]


def refused(kind: type[Exception], text: str, call: Callable[..., Any], *args: Any, **options: Any) -> None:
    try:
        call(*args, **options)
    except kind as error:
        assert text in str(error), error
        return
    raise AssertionError(f"{args} was not refused")


volume = e2b.Volume.create("shared")
assert [(each.volume_id, each.name) for each in e2b.Volume.list()] == [(volume.volume_id, "shared")]
refused(e2b.VolumeException, "409", e2b.Volume.create, "shared")
refused(e2b.VolumeException, "400", e2b.Volume.create, "--help")

noise = os.urandom(1 << 20)
entry = volume.write_file("/a/b/noise", io.BytesIO(noise), force=True)
assert (entry.name, entry.path, entry.size, entry.uid, entry.mode) == ("noise", "/a/b/noise", 1 << 20, 1000, 0o644)
assert entry.ctime.year > 2020 and entry.atime.year > 2020
refused(e2b.VolumeException, "File exists", volume.write_file, "/a/b/noise", noise * 4)
assert e2b.Volume.connect(volume.volume_id).read_file("a/b/noise", format="bytes") == noise
assert not volume.exists("/absent")

sandbox = e2b.Sandbox.create(volume_mounts={"/mnt/shared": volume})
assert sandbox.get_info().volume_mounts == [{"name": "shared", "path": "/mnt/shared"}]
refused(e2b.SandboxException, "only one writer", e2b.Sandbox.create, volume_mounts={"/mnt/shared": "shared"})
refused(e2b.VolumeException, "409", e2b.Volume.destroy, volume.volume_id)
sandbox.commands.run("cd /mnt/shared && echo inside >a/from-sandbox && ln -s /etc escape")
assert volume.read_file("/a/from-sandbox") == "inside\n"
volume.write_file("/from-outside", "")
assert sandbox.files.exists("/mnt/shared/from-outside")
refused(e2b.NotFoundException, "not found", volume.write_file, "/escape/planted", "text")
volume.remove("/a/b")
sandbox.kill()
assert [(each.path, each.type.value, each.target) for each in volume.list("/", depth=2)] == [
    ("/a", "directory", None),
    ("/a/from-sandbox", "file", None),
    ("/escape", "symlink", "/etc"),
    ("/from-outside", "file", None),
]

other = e2b.Volume.create("other")
refused(e2b.AuthenticationException, "", e2b.Volume(other.volume_id, "other", token=volume.token).list, "/")
stranger = subprocess.check_output(["space-token", "create", "--scope", "/stranger", "stranger"], text=True).strip()
assert not e2b.Volume.list(api_key=stranger) and not e2b.Volume.destroy(volume.volume_id, api_key=stranger)
refused(e2b.NotFoundException, "not found", e2b.Volume.connect, volume.volume_id, api_key=stranger)
theirs = e2b.Volume.create("shared", api_key=stranger)
subprocess.check_call(["space-token", "rm", "stranger"])
refused(e2b.AuthenticationException, "", theirs.list, "/")
assert all(e2b.Volume.destroy(each.volume_id) for each in e2b.Volume.list())
assert not e2b.Volume.destroy(volume.volume_id)

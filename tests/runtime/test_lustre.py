"""Striping, with a script in the place of `lfs`."""

import os

import pytest
from avro_files import names, noise, write
from sweeps import stored, write_matrix

import mpieof
from mpieof.archive import transpose
from mpieof.kinds.table import summarize
from mpieof.parallel.team import Team
from mpieof.runtime import lustre

# Like the real one, `setstripe` creates the file, and fails if it exists.
LFS = """#!/bin/sh
for path; do :; done
case $1 in
getstripe) [ -n "$STRIPES" ] && echo "$STRIPES" ;;
setstripe) [ ! -e "$path" ] && : > "$path" && echo "$2 $3 $(ls -i "$path")" >> "$0.log" ;;
esac
"""


@pytest.fixture
def striped(tmp_path, monkeypatch):
    """Gives the stripe counts that have been set, by inode. Files count as large from 4 kB."""
    script, log = tmp_path / "lfs", tmp_path / "lfs.log"
    script.write_text(LFS)
    script.chmod(0o755)
    log.touch()
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(lustre, "_STRIPES", ((4000, 8),))
    monkeypatch.setattr(lustre, "_SLOW_FROM", 4000)
    return lambda: {int(w[2]): int(w[1]) for w in map(str.split, log.read_text().splitlines())}


@pytest.mark.parametrize(("stripes", "plain"), [("1", True), ("24", False), ("", False)])
def test_what_lies_on_one_stripe_is_spread_or_named(tmp_path, monkeypatch, striped, stripes, plain):
    monkeypatch.setenv("STRIPES", stripes)  # none: the path is not on Lustre
    sigma = write_matrix(tmp_path / "my sea.h5")
    result = mpieof.pca(tmp_path / "my sea.h5", 3, comm=Team())
    assert (f"lfs migrate -c 8 -S 4M '{tmp_path}/my sea.h5'" in summarize(result)) == plain
    result.save(tmp_path / "a.nc")
    assert stored(tmp_path / "a.nc") == pytest.approx(sigma[:3])
    write(tmp_path / "chunk0", names(9), noise(9, 300))
    transpose(tmp_path / "chunk", tmp_path / "a.parquet", tmp_path / "a.txt", team=Team())
    large = {(tmp_path / name).stat().st_ino: 8 for name in ("a.nc", "a.parquet")}
    assert striped() == (large if plain else {})


def test_small_files_and_many_files_are_left_alone(tmp_path, monkeypatch, striped):
    monkeypatch.setenv("STRIPES", "1")
    lustre.stripe(tmp_path / "small", 3999)
    assert not striped()
    parts = [tmp_path / f"part-{number}" for number in range(9)]
    for part in parts:
        part.write_bytes(bytes(5000))
    assert lustre.striping_advice(parts[:2]) and not lustre.striping_advice(parts)

"""Using a result: storing, projecting, reconstructing and rotating it."""

import shutil
import subprocess
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import xarray as xr
from eofs.examples import example_data_path
from eofs.standard import Eof
from fields import LAT, MONTHS, TIMES, WEIGHTS, ocean, write_field
from mpi4py import MPI
from oracle import mine, prepared, whole

import mpieof
from mpieof import InputError
from mpieof.kinds import varimax
from mpieof.results.documents import FORMAT_VERSION

EVERYTHING = {"anomaly": "monthly", "detrend": True, "standardize": True}
SST = example_data_path("sst_ndjfm_anom.nc")


@pytest.fixture(params=["all ranks", "one rank", "stored"])
def analyse(request, team, tmp_path):
    """`mpieof.pca` with every preparation on."""

    def run(path, k, **options):
        comm = MPI.COMM_SELF if request.param == "one rank" else None
        result = mpieof.pca(path, k, comm=comm, **EVERYTHING | options)
        if request.param != "stored":
            return result
        result.save(tmp_path / "result.nc", overwrite=True)
        return mpieof.load(tmp_path / "result.nc")

    return run


def test_projecting_the_data_gives_its_own_pcs(team, tmp_path, analyse):
    data = ocean(gaps=True)
    data[:, 17] = np.nan
    path = write_field(team, tmp_path / "a.nc", units={"b": "Pa"}, a=data, b=data[::-1] * 90)
    region = {"lat": (-45, None), "lon": (-100, 100)}
    for options in ({"var": "a"}, {"var": ["a", "b"], "standardize": False}):
        result = analyse(path, 5, select=region, gaps="zero", **options)
        for modes in (result, result.rotate(4)):
            bound = 1e-5 * result.singular_values[0]
            np.testing.assert_allclose(modes.project(path), modes.pcs, rtol=0, atol=bound)


def test_other_years_are_prepared_with_the_stored_statistics(team, tmp_path, analyse):
    data = ocean()
    path = write_field(team, tmp_path / "a.nc", sst=data)
    result = analyse(path, 3, select="time=:2003", weights="coslat")
    used = ~np.isnan(data[:, 0])
    rows = data[used].astype(float)
    rows -= np.stack([rows[:, month:48:12].mean(axis=1) for month in range(12)], 1)[:, MONTHS]
    slope, offset = np.polyfit(TIMES[:48], rows[:, :48].T, 1)
    rows -= offset[:, None] + np.outer(slope, TIMES)
    rows *= (WEIGHTS[used] / rows[:, :48].std(axis=1, ddof=1))[:, None]
    expected = rows[:, 50:].T @ whole(result.team, result.eofs)[:, used].T
    later = write_field(team, tmp_path / "b.nc", TIMES[50:], other_name=data[:, 50:])
    np.testing.assert_allclose(result.project(later), expected, atol=1e-5)
    pcs = result.project(xr.load_dataset(later).other_name, months=1, as_xarray=True)
    np.testing.assert_allclose(pcs, expected[MONTHS[50:] == 0], atol=1e-5)
    assert pcs.time.dt.year.values.tolist() == [2005]


def test_what_cannot_be_projected_is_refused(team, tmp_path, analyse):
    path = write_field(team, tmp_path / "a.nc", sst=ocean())
    result = analyse(path, 3, months=[12, 1, 2])
    with pytest.raises(InputError, match="another grid"):
        result.project(write_field(team, tmp_path / "b.nc", lat=LAT + 1, sst=ocean()))
    field = xr.load_dataset(path).sst
    with pytest.raises(InputError, match="single step, give it a time"):
        result.project(field.mean("time"))
    with pytest.raises(InputError, match="does not cover 6 of these steps"):
        result.project(path, months=7, climatology="stored")
    with pytest.raises(InputError, match="fixed by the result"):
        result.project(path, detrend=True)
    with pytest.raises(InputError, match="degC"):
        result.project(write_field(team, tmp_path / "c.nc", units={"sst": "degC"}, sst=ocean()))


def test_months_that_never_have_data_need_no_climatology(team, tmp_path, analyse):
    data = ocean()
    data[:, np.isin(MONTHS, [5, 11])] = np.nan
    path = write_field(team, tmp_path / "a.nc", sst=data)
    result = analyse(path, 3)
    np.testing.assert_allclose(result.project(path), result.pcs, atol=1e-4)


def test_no_steps_cannot_be_projected(team):
    data = mine(team, ocean())
    with pytest.raises(InputError, match="no time steps"):
        mpieof.pca(data, 2).project(data[:, :0])


def test_all_modes_reconstruct_the_input(team, tmp_path, analyse):
    data = ocean(gaps=True)
    data[30] = 271.35
    result = analyse(write_field(team, tmp_path / "a.nc", sst=data), 72)
    field = whole(result.team, result.reconstruct().T).T
    valid = ~np.isnan(data)
    np.testing.assert_allclose(field[valid], data[valid], rtol=0, atol=1e-5)
    np.testing.assert_array_equal(np.isnan(field[:, 0]), ~valid.any(axis=1))
    output = tmp_path / f"field{team.rank * (result.team.size == 1)}.nc"
    result.reconstruct(output=output)
    written = xr.load_dataset(output).sst
    assert written.units == "K"
    np.testing.assert_array_equal(written.values.reshape(72, -1).T, field.astype(np.float32))
    xr.testing.assert_identical(result.reconstruct(as_xarray=True), written)


@pytest.mark.parametrize("anomaly", ["mean", "none"])
def test_blocks_are_projected_and_reconstructed_as_blocks(team, tmp_path, anomaly):
    data = ocean()[30:]
    result = mpieof.pca(mine(team, data), 72, anomaly=anomaly, harmonics="none", detrend=True)
    np.testing.assert_allclose(result.reconstruct(), mine(team, data), rtol=0, atol=1e-5)
    np.testing.assert_allclose(result.project(mine(team, data[:, :9])), result.pcs[:9], atol=1e-5)
    result.reconstruct(output=tmp_path / "field.nc")
    np.testing.assert_allclose(xr.load_dataset(tmp_path / "field.nc").data, data, rtol=2e-7)


def varimax_by_pairs(loadings):
    """Kaiser's own method: the best angle for each pair of modes in turn."""
    lengths = np.linalg.norm(loadings, axis=0)
    b = loadings / lengths
    for _ in range(300):
        for i, j in zip(*np.triu_indices(len(b), 1), strict=True):
            z = b[i] + 1j * b[j]
            z *= np.exp(-0.25j * np.angle(np.sum(z**4) - np.sum(z**2) ** 2 / len(z)))
            b[i], b[j] = z.real, z.imag
    return np.sort(np.sum((b * lengths) ** 2, axis=1))[::-1]


@pytest.mark.parametrize("moments_up_to", [0, 24])
@pytest.mark.parametrize("k", [1, 2, 4])
def test_rotation(team, tmp_path, analyse, monkeypatch, k, moments_up_to):
    monkeypatch.setattr(varimax, "MOMENTS_UP_TO", moments_up_to)
    data = ocean()
    data[30] = 271.35
    result = analyse(write_field(team, tmp_path / "a.nc", sst=data), 6)
    rotated = result.rotate(k)
    loadings = whole(result.team, result.eofs)[:k] * result.singular_values[:k, None]
    expected = varimax_by_pairs(loadings[:, np.abs(loadings[0]) > 0])
    np.testing.assert_allclose(rotated.singular_values**2, expected, rtol=1e-6)
    np.testing.assert_allclose(
        rotated.explained_variance.sum(), result.explained_variance[:k].sum()
    )
    np.testing.assert_allclose(rotated.reconstruct(), result.reconstruct(f"1-{k}"), rtol=1e-12)
    np.testing.assert_allclose(np.nansum(whole(result.team, rotated.eofs) ** 2, axis=1), 1, 1e-6)
    np.testing.assert_allclose(np.corrcoef(rotated.pcs.T), np.eye(k), atol=1e-6)
    assert not {"residual", "explained_variance_error"} & set(rotated.to_xarray())


@pytest.mark.parametrize("moments_up_to", [0, 24])
def test_rotation_parts_patterns_that_mirror_each_other(team, monkeypatch, moments_up_to):
    monkeypatch.setattr(varimax, "MOMENTS_UP_TO", moments_up_to)
    north, south = np.kron(np.eye(2), [1, 2, 3])
    angles = np.arange(40) * np.pi / 20
    data = np.outer(north + south, 3 * np.sin(angles)) + np.outer(north - south, np.cos(angles))
    rotated = mpieof.pca(mine(team, data), 2).rotate()
    np.testing.assert_allclose(rotated.explained_variance_ratio, [0.5, 0.5], rtol=1e-6)


def test_regression_is_the_slope_on_the_standardized_pc(team, tmp_path, analyse):
    data = ocean()
    result = analyse(write_field(team, tmp_path / "a.nc", sst=data), 4)
    used = ~np.isnan(data[:, 0])
    anomalies = prepared(data[used], MONTHS, times=TIMES)
    for modes in (result, result.rotate()):
        slopes = [np.polyfit(pc / pc.std(ddof=1), anomalies.T, 1)[0] for pc in modes.pcs.T]
        np.testing.assert_allclose(whole(modes.team, modes.regression)[:, used], slopes, atol=1e-5)


def test_agreement_with_the_eofs_package(team):
    with netCDF4.Dataset(SST) as file:
        sst, lat = file["sst"][:], file["latitude"][:]
    weights = np.sqrt(np.cos(np.radians(lat.astype(float))))[:, None]
    theirs, ours = Eof(sst, weights=weights), mpieof.pca(SST, 10, weights="coslat")
    first = [58.1937, 15.3469, 8.4715, 7.5921]
    np.testing.assert_allclose(ours.explained_variance[:4], first, atol=5e-5)
    signs = np.sign(np.sum(theirs.pcs(npcs=10) * ours.pcs, axis=0))
    maps = theirs.eofs(neofs=10).filled(np.nan).reshape(10, -1)
    np.testing.assert_allclose(whole(team, ours.eofs), maps * signs[:, None], atol=1e-7)
    np.testing.assert_allclose(ours.pcs, theirs.pcs(npcs=10) * signs, atol=1e-6)
    projected = theirs.projectField(sst - sst.mean(axis=0), neofs=10)
    np.testing.assert_allclose(ours.project(SST), projected * signs, atol=1e-6)
    field = (theirs.reconstructedField([1, 3]) + sst.mean(axis=0)).filled(np.nan)
    np.testing.assert_allclose(ours.reconstruct([1, 3], as_xarray=True), field, atol=1e-6)
    r = np.array([pc[1:] @ pc[:-1] / (pc @ pc) for pc in theirs.pcs(npcs=10).T])
    errors = theirs.northTest(neigs=10) * np.sqrt((1 + r**2) / (1 - r**2))
    np.testing.assert_allclose(ours.explained_variance_error, errors, rtol=1e-6)
    scaled = theirs.eofs(neofs=10, eofscaling=2).filled(np.nan) / weights
    regression = scaled.reshape(10, -1) * signs[:, None]
    np.testing.assert_allclose(whole(team, ours.regression), regression, atol=1e-6)
    percent = 100 * ours.rotate().explained_variance_ratio[:4]
    np.testing.assert_allclose(percent, [43.75, 8.78, 8.10, 7.97], atol=0.005)  # as in xeofs


def test_a_result_is_the_same_in_memory_on_disk_and_loaded(team, tmp_path):
    path = write_field(team, tmp_path / "a.nc", sst=ocean(gaps=True))
    result = mpieof.pca(path, 3, **EVERYTHING)
    result.save(tmp_path / "é ofs.nc")
    stored, loaded = xr.load_dataset(tmp_path / "é ofs.nc"), mpieof.load(tmp_path / "é ofs.nc")
    xr.testing.assert_identical(result.to_xarray(), stored)
    xr.testing.assert_allclose(loaded.to_xarray(), stored)
    assert repr(loaded) == repr(result)
    assert stored.eofs.dims == stored.regression.dims == ("mode", "lat", "lon")
    assert stored.pcs.dims == ("time", "mode")
    assert stored.mode.values.tolist() == [1, 2, 3]
    np.testing.assert_allclose(stored.pcs.var("time", ddof=1), stored.explained_variance)
    np.testing.assert_allclose((stored.weights**2).mean(), 1)
    with pytest.raises(InputError, match="exists"):
        result.save(tmp_path / "é ofs.nc")


@pytest.mark.parametrize(("anomaly", "steps"), [("monthly", [1, 12]), ("daily", [116, 1216])])
def test_the_climatology_says_which_months_it_holds(team, tmp_path, anomaly, steps):
    path = write_field(team, tmp_path / "a.nc", sst=ocean())
    stored = mpieof.pca(path, 2, anomaly=anomaly, harmonics="none", months=[12, 1]).to_xarray()
    assert stored.climatology_step.values.tolist() == steps
    december = ocean()[:, 11::12].mean(axis=1, dtype=float)
    np.testing.assert_allclose(stored.climatology[1].values.ravel(), december)


def test_coordinates_get_the_names_that_cf_asks_for(team, tmp_path):
    result = mpieof.pca(write_field(team, tmp_path / "a.nc", sst=ocean()), 2)
    for output in (result.to_xarray(), result.reconstruct(as_xarray=True)):
        names = [output[name].standard_name for name in ("time", "lat", "lon")]
        assert names == ["time", "latitude", "longitude"]
    assert output.long_name == "sst"


@pytest.mark.skipif(not shutil.which("cdo"), reason="CDO is not installed")
def test_cdo_reads_the_maps_of_a_mesh(tmp_path):
    lat = "cell", np.repeat(LAT, 11), {"units": "degrees_north"}
    lon = "cell", np.tile(np.arange(11.0), 7), {"units": "degrees_east"}
    time = "time", TIMES, {"units": "days since 2000-01-01"}
    mesh = xr.DataArray(ocean(), {"lat": lat, "lon": lon, "time": time}, ("cell", "time"))
    result = mpieof.pca(mesh, 3, weights="coslat", comm=MPI.COMM_SELF)
    result.save(tmp_path / "eofs.nc")
    words = ["cdo", "-s", "outputf,%.9g,1", "-sellevel,2", "-selname,eofs", "eofs.nc"]
    printed = subprocess.check_output(words, cwd=tmp_path, text=True, timeout=300)
    np.testing.assert_allclose(np.array(printed.split(), float), result.eofs[1], rtol=1e-6)


def test_a_result_that_xarray_has_rewritten(team, tmp_path):
    result = mpieof.pca(write_field(team, tmp_path / "a.nc", sst=ocean()), 3, **EVERYTHING)
    stored = result.to_xarray()

    def rewrite():
        stored.sel(mode=[1, 2]).to_netcdf(tmp_path / "two.nc", encoding={"eofs": {"zlib": True}})
        stored.transpose(..., "lon", "lat").to_netcdf(tmp_path / "turned.nc")

    team.on_root(rewrite)
    loaded = mpieof.load(tmp_path / "two.nc")
    np.testing.assert_allclose(loaded.reconstruct(), result.reconstruct([1, 2]), rtol=0, atol=1e-5)
    with pytest.raises(InputError, match=r"must have the dimensions \(lat, lon\)"):
        mpieof.load(tmp_path / "turned.nc")


def test_the_habits_of_other_packages_get_advice(team):
    field = xr.DataArray(ocean().T.reshape(72, 7, 11), dims=("time", "y", "x"))
    for data, options, advice in [
        (field.values, {}, "time_dim=0"),
        ([field, field], {}, "one Dataset"),
    ]:
        with pytest.raises(InputError, match=advice):
            mpieof.pca(data, 2, **options)


def test_the_summary_marks_modes_that_are_not_distinct():
    waves = np.sqrt(2) * np.sin(np.outer([99, 100, 101, 102], np.arange(400)) * np.pi / 200)
    rows = np.array([[100], [50], [49], [10]]) * waves
    lines = repr(mpieof.pca(rows, 4, comm=MPI.COMM_SELF)).splitlines()
    assert [line.endswith("*") for line in lines[-5:-1]] == [False, True, False, False]
    assert "North" in lines[-1]


def test_files_that_are_not_results(team, tmp_path):
    path, newer = write_field(team, tmp_path / "a.nc", sst=ocean()), tmp_path / "newer.nc"
    mpieof.pca(path, 2).save(newer)

    def spoil():
        (tmp_path / "cut.nc").write_bytes(newer.read_bytes()[:-100])
        with netCDF4.Dataset(newer, "a") as file:
            file.mpieof_format = 99

    team.on_root(spoil)
    for name, words in [
        ("a.nc", "not an mpieof result"),
        ("newer.nc", "format 99.*Upgrade"),
        ("cut.nc", "damaged or truncated"),
        ("absent.nc", "No such file"),
    ]:
        with pytest.raises(InputError, match=words):
            mpieof.load(tmp_path / name)


@pytest.mark.parametrize("modes", ["0", "4", "2-1", "1-", "", "a", "1-99999999999", [], [1.5], -1])
def test_modes_that_do_not_exist(modes):
    with pytest.raises(InputError, match="from 1 to 3"):
        mpieof.pca(ocean(), 3, comm=MPI.COMM_SELF).reconstruct(modes)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_result_of_every_format_still_works(team, tmp_path, version):
    """Each file is `pca(ocean(), 4, select="lat=-45:", **EVERYTHING)`. Never write one again."""
    file = Path(__file__).with_name(f"format-{version}.nc")
    result, data = mpieof.load(file), ocean()
    path = write_field(team, tmp_path / "a.nc", sst=data)
    np.testing.assert_allclose(result.project(path), result.pcs, atol=1e-4)
    again = mpieof.pca(path, 4, select="lat=-45:", **EVERYTHING)
    np.testing.assert_allclose(result.reconstruct(), again.reconstruct(), rtol=0, atol=1e-5)
    stored = xr.load_dataset(file)
    assert stored.mpieof_format == version
    xr.testing.assert_allclose(result.to_xarray()[list(stored)], stored)


def test_the_inputs_names_give_way_to_the_results(team, tmp_path):
    values = ocean()[30:42].reshape(3, 4, -1)
    coords = {"mode": [7, 8, 9], "weights": ("x", np.ones(4)), "mean": ("time", TIMES)}
    field = xr.DataArray(values, coords | {"time": TIMES}, ("mode", "x", "time"), "u")
    mpieof.pca(field, 3).save(tmp_path / "a.nc")
    result = mpieof.load(tmp_path / "a.nc")
    assert result.to_xarray().eofs.dims == ("mode", "mode_u", "x")
    np.testing.assert_allclose(result.project(field), result.pcs, atol=1e-5)

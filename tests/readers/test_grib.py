"""GRIB files that are made from ecCodes's samples: grids, levels, times, members and damage."""

import eccodes
import numpy as np
import pytest
from cf_files import (
    alone,
    assert_analysis,
    assert_areas,
    assert_read,
    assert_usable,
    bands,
    dates_of,
    edges,
    noise,
    regular,
)

import mpieof
from mpieof import InputError
from mpieof.readers.grib import dataset, scan

LAT = np.array([60.0, 30, 0, -30])
AREAS = bands(edges(LAT))[:, None] * np.ones(6)
DATA = noise(5, 4, 6)
GRID = {
    "Ni": 6,
    "Nj": 4,
    "latitudeOfFirstGridPointInDegrees": 60,
    "latitudeOfLastGridPointInDegrees": -30,
    "longitudeOfFirstGridPointInDegrees": 0,
    "longitudeOfLastGridPointInDegrees": 300,
    "iDirectionIncrementInDegrees": 60,
    "jDirectionIncrementInDegrees": 30,
}


def message(values, edition=2, sample=None, pv=None, **keys):
    handle = eccodes.codes_grib_new_from_samples(f"{sample or 'regular_ll_pl'}_grib{edition}")
    usual = {
        "paramId": 130,
        "dataTime": 0,
        "bitsPerValue": 16,
        "bitmapPresent": int(np.isnan(values).any()),
    }
    for key, value in (({} if sample else GRID) | usual | keys).items():
        eccodes.codes_set(handle, key, value)
    if pv:
        eccodes.codes_set(handle, "PVPresent", 1)
        eccodes.codes_set_array(handle, "pv", pv)
    eccodes.codes_set(handle, "missingValue", 1e10)
    eccodes.codes_set_values(handle, np.nan_to_num(values, nan=1e10).ravel())
    coded = eccodes.codes_get_message(handle)
    eccodes.codes_release(handle)
    return coded


def daily(data=DATA, **keys):
    return [message(field, dataDate=20000101 + day, **keys) for day, field in enumerate(data)]


def write(path, messages):
    path.write_bytes(b"".join(messages))
    return path


@pytest.mark.parametrize(
    "keys", [{"edition": 1}, {}, {"packingType": "grid_ccsds"}, {"packingType": "grid_jpeg"}]
)
def test_grib_gives_the_modes_of_its_data(team, tmp_path, keys):
    data = DATA + 9950  # among them ecCodes's own missing value
    data[0, 0, 0], data[:, 1, 2] = 9999, np.nan
    path = team.on_root(lambda: write(tmp_path / "a", daily(data, **keys)[::-1]))
    assert_analysis(mpieof.pca(path, 3, missing_value="none"), data, AREAS)
    assert list(tmp_path.iterdir()) == [path]


def test_ranks_share_the_messages_of_one_file(team, tmp_path, monkeypatch):
    path, calls = team.on_root(lambda: write(tmp_path / "a", daily())), []
    for module, name in (scan, "headings"), (dataset, "values_at"):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, f=real, n=name: calls.append(n) or f(*a))
    mpieof.pca(path, 2)
    assert calls.count("headings") == len(team.share(5))
    assert team.sum(calls.count("values_at")) == 5


def test_files_of_both_editions_are_joined_and_projected(tmp_path):
    padded = [
        b"\r\r\nHTXA50 ECMF 010000\r\r\n",
        *(m + bytes(300) for m in daily(edition=1, level=5)[:2]),
    ]
    paths = [write(tmp_path / "b", daily(level=5)[2:]), write(tmp_path / "a", padded)]
    assert_read(result := alone(paths), DATA)
    assert_usable(result, paths, tmp_path)
    twin = regular(tmp_path / "a.nc", DATA, lat=("lat", LAT, {"units": "degrees_north"}))
    np.testing.assert_allclose(alone(twin).pcs, result.pcs, atol=1e-4)


def test_repeated_fields_need_a_choice(tmp_path):
    paths = [write(tmp_path / "a", daily()), write(tmp_path / "b", daily(DATA[4:]))]
    with pytest.raises(InputError, match=r"a: the message at byte 0 and .*b: .*--overlap"):
        alone(paths)
    assert_read(alone(paths, overlap="first"), DATA)
    assert_read(alone(paths, overlap="last"), DATA[[4, 1, 2, 3, 4]])
    assert_read(alone(paths, samples="files"), DATA[[0, 1, 2, 3, 4, 4]])


def test_variables_and_kinds_of_level(tmp_path):
    messages = [*daily(level=500), *daily(2 * DATA, level=850), *daily(3 * DATA, shortName="2t")]
    path = write(tmp_path / "a", messages + daily(4 * DATA[:3], typeOfLevel="surface"))
    with pytest.raises(InputError, match=r"several t\. .*: isobaricInhPa/t, surface/t\."):
        alone(path, var="t")
    assert_read(alone(path, var="isobaricInhPa/t", select="level=850"), 2 * DATA)
    assert_read(alone(path, var="isobaricInhPa/t"), np.stack([DATA, 2 * DATA], 1))
    assert_read(alone(path, var="surface/t"), 4 * DATA[:3])
    for word in ("2t", "t2m"):
        assert_read(alone(path, var=word, select="lat=0:90"), 3 * DATA[:, :3])


@pytest.mark.parametrize("edition", [1, 2])
def test_hybrid_levels_have_their_thickness_over_a_standard_surface(team, tmp_path, edition):
    a, b = [0.0, 2000, 16000, 4000, 0], [0.0, 0, 0.25, 0.875, 1]
    levels, data = np.array([1, 2, 4]), noise(5, 3, 4, 6)

    def file(name, **keys):
        keys |= {"edition": edition, "typeOfLevel": "hybrid"}
        layers = (daily(data[:, i], **keys, level=int(n)) for i, n in enumerate(levels))
        return write(tmp_path / name, [each for layer in layers for each in layer])

    result = mpieof.pca(path := team.on_root(lambda: file("a", pv=a + b)), 3)
    thickness = np.diff(np.add(a, 101325 * np.array(b)))[levels - 1]
    assert_analysis(result, data, thickness[:, None, None] * AREAS)
    assert "nominal layer thickness" in str(result)
    one = mpieof.pca(path, 3, select="level=2")
    assert_analysis(one, data[:, 1], AREAS)
    np.testing.assert_allclose(one.project(path), one.pcs, atol=1e-3)
    assert "only numbered" in str(mpieof.pca(team.on_root(lambda: file("b")), 3))


def test_every_field_of_a_message_is_read(tmp_path):
    data = DATA.copy()
    data[:, 0, 1] = np.nan
    first, *others = daily(data)
    body = b"".join(each[16:-4] for each in (first, *others))
    joined = first[:8] + (20 + len(body)).to_bytes(8) + body + b"7777"
    assert_read(alone(write(tmp_path / "a", [joined])), data)


@pytest.mark.parametrize("key", ["jPointsAreConsecutive", "alternativeRowScanning"])
def test_other_orders_of_points(tmp_path, key):
    stored, by_column = DATA.copy(), key == "jPointsAreConsecutive"
    stored[:, 1::2] = DATA[:, 1::2, ::-1]
    stored = DATA.transpose(0, 2, 1) if by_column else stored
    result = alone(write(tmp_path / "a", daily(stored, **{key: 1})), select=["lat=30", "lon=0:60"])
    assert_read(result, DATA[:, 1, :2])


@pytest.mark.parametrize("edition", [1, 2])
@pytest.mark.parametrize("sample", ["regular_gg_pl", "reduced_gg_pl_32"])
def test_gaussian_grids_have_the_areas_of_their_quadrature(tmp_path, sample, edition):
    handle = eccodes.codes_grib_new_from_samples(f"{sample}_grib{edition}")
    counts = np.unique(eccodes.codes_get_array(handle, "latitudes"), return_counts=True)[1]
    eccodes.codes_release(handle)
    data = noise(3, counts.sum())
    result = alone(write(tmp_path / "a", daily(data, sample=sample, edition=edition)))
    assert_read(result, data)
    assert_areas(result, np.repeat(np.polynomial.legendre.leggauss(64)[1] / counts, counts))


def test_one_forecast_runs_along_its_steps(tmp_path):
    messages = [message(f, dataDate=20000101, step=12 * i) for i, f in enumerate(DATA)]
    assert dates_of(alone(write(tmp_path / "a", messages)))[-1] == "2000-01-03 00:00:00"


def test_monthly_means_belong_to_their_months(tmp_path):
    messages = [
        message(field, dataDate=20000101 + 100 * i, stepType="avg", stepRange=f"0-{24 * days}")
        for i, (field, days) in enumerate(zip(DATA, [31, 29, 31, 30, 31], strict=True))
    ]
    assert_read(alone(write(tmp_path / "a", messages), months=[1, 2]), DATA[:2])


@pytest.mark.parametrize("lead", [0, 1])
def test_steps_in_months_are_of_the_calendars_months(tmp_path, lead):
    period = {"timeRangeIndicator": 3, "unitOfTimeRange": 3, "P1": lead, "P2": lead + 1}
    messages = [message(f, 1, dataDate=20000101 + 100 * i, **period) for i, f in enumerate(DATA)]
    assert_read(alone(write(tmp_path / "a", messages), months=[2, 3]), DATA[1 - lead : 3 - lead])


def test_layers_weigh_by_their_thickness(tmp_path):
    soil = {"edition": 1, "typeOfLevel": "depthBelowLandLayer"}
    layers = [daily(**soil, topLevel=top, bottomLevel=end) for top, end in [(0, 10), (10, 40)]]
    assert_areas(alone(write(tmp_path / "a", layers[0] + layers[1])), [AREAS, 3 * AREAS])


def test_each_message_of_a_ragged_ensemble_is_a_sample(team, tmp_path):
    cases = [(d, n, s) for d, n in [(1, 0), (2, 0), (2, 1), (3, 2)] for s in (0, 24)]
    data, ensemble = noise(len(cases), 4, 6), {"productDefinitionTemplateNumber": 1}
    messages = [
        message(field, **ensemble, dataDate=20000100 + day, number=number, step=step)
        for field, (day, number, step) in zip(data, cases, strict=True)
    ]
    path = team.on_root(lambda: write(tmp_path / "a", messages))
    assert_analysis(mpieof.pca(path, 3), data[[0, 2, 4, 6, 1, 3, 5, 7]], AREAS)
    assert_analysis(mpieof.pca(path, 3, select="step=24"), data[1::2], AREAS)


def test_lagged_members_of_a_seasonal_forecast_share_their_months(tmp_path):
    data, messages = noise(2, 2, 2, 4, 6), []
    local = {"edition": 1, "setLocalDefinition": 1, "localDefinitionNumber": 16}
    for number, first, lead in np.ndindex(2, 2, 2):
        start = [[20160101, 20160201], [20151225, 20160125]][number][first]
        keys = {"dataDate": start, "number": number, "verifyingMonth": 201601 + first + lead}
        messages.append(message(data[number, first, lead], **local, **keys))
    path = write(tmp_path / "a", messages)
    assert_analysis(alone(path, 3), data.transpose(2, 0, 1, 3, 4).reshape(8, -1), AREAS)
    assert_analysis(alone(path, 3, months=[2]), np.r_[data[:, 1, 0], data[:, 0, 1]], AREAS)


@pytest.mark.parametrize("edition", [1, 2])
@pytest.mark.parametrize("damage", ["tail", "start", "signature", "end"])
def test_a_damaged_file_is_refused(team, tmp_path, edition, damage):
    *whole, last = daily(edition=edition)
    rest = {
        "tail": [last[:-20]],
        "start": [last[:3]],
        "signature": [b"XXXX" + last[4:]],
        "end": [last[:-4] + b"0000", last],
    }
    path = team.on_root(lambda: write(tmp_path / "a.grib", whole + rest[damage]))
    with pytest.raises(InputError, match=r"a\.grib.* cut short or damaged"):
        mpieof.pca(path, 2)


def test_spherical_harmonics_are_refused(tmp_path):
    handle = eccodes.codes_grib_new_from_samples("sh_pl_grib2")
    with pytest.raises(InputError, match="spherical harmonics"):
        alone(write(tmp_path / "a", [eccodes.codes_get_message(handle)]))
    eccodes.codes_release(handle)

"""A LAS file's units, wherever and however it names its coordinate system."""

import map_files
import numpy as np
import pytest

from sgalign import InputError, load

laspy, pyproj = pytest.importorskip("laspy"), pytest.importorskip("pyproj")
SCENE = map_files.blobs()
FOOT, SURVEY_FOOT = 0.3048, 1200 / 3937
NESTED = ',VERTCS["h",VERT_DATUM["d",2005],UNIT["{}",1.0],AXIS["Up",UP]]]'


def wkt(system, version="WKT1_GDAL", nested_unit=None):
    text = pyproj.CRS(system).to_wkt(version)
    return laspy.vlrs.known.WktCoordinateSystemVlr(text[:-1] + NESTED.format(nested_unit) if nested_unit else text)


def keys(values):
    record = laspy.vlrs.known.GeoKeyDirectoryVlr()
    record.geo_keys = [laspy.vlrs.known.GeoKeyEntryStruct(key, 0, 1, value) for key, value in values.items()]
    record.geo_keys_header.number_of_keys = len(values)
    return record


SYSTEMS = {
    "WKT 1": (wkt(2994), FOOT, FOOT),
    "WKT 2": (wkt(2903, "WKT2_2019"), SURVEY_FOOT, SURVEY_FOOT),
    "heights in metres": (wkt("EPSG:2903+5703"), SURVEY_FOOT, 1),
    "heights in feet": (wkt("EPSG:26910+6360", "WKT2_2019"), 1, SURVEY_FOOT),
    "nested heights in metres": (wkt(2903, nested_unit="metre"), SURVEY_FOOT, 1),
    "nested feet with a factor of 1": (wkt(2903, nested_unit="US survey foot"), SURVEY_FOOT, SURVEY_FOOT),
    "Clarke's feet": (wkt(2314), 0.3047972654, 0.3047972654),
    "a code": (keys({1024: 1, 3072: 2994}), FOOT, FOOT),
    "a code for heights": (keys({1024: 1, 3072: 26910, 4096: 6360}), 1, SURVEY_FOOT),
    "a unit for heights": (keys({1024: 1, 3072: 26910, 4096: 5103, 4099: 9002}), 1, FOOT),
    "a projection of its own": (keys({1024: 1, 2048: 4269, 3072: 32767, 3076: 9003}), SURVEY_FOOT, SURVEY_FOOT),
}


@pytest.mark.parametrize("place", ["vlrs", "evlrs"])
@pytest.mark.parametrize("name", SYSTEMS)
def test_lengths_come_out_in_metres(name, place, tmp_path):
    record, unit_m, height_unit_m = SYSTEMS[name]
    found = load(map_files.las(SCENE, tmp_path, ".laz", **{place: [record]}))
    np.testing.assert_allclose(found.points, SCENE.points * [unit_m, unit_m, height_unit_m], rtol=0, atol=1e-8)


@pytest.mark.parametrize("place", ["vlrs", "evlrs"])
@pytest.mark.parametrize("record", [wkt(4326), wkt(4979, "WKT2_2019"), wkt("EPSG:4269+5703"), keys({1024: 2})])
def test_degrees_are_refused(record, place, tmp_path):
    with pytest.raises(InputError, match="longitude and latitude"):
        load(map_files.las(SCENE, tmp_path, **{place: [record]}))


def test_units_given_against_the_file_hold_for_heights_too(tmp_path):
    path = map_files.las(SCENE, tmp_path, vlrs=[wkt("EPSG:2903+5703")])
    assert np.allclose(load(path, units="m").points, SCENE.points)
    assert np.allclose(load(path, units="us-ft").points, load(path).points)


def test_a_system_that_is_unreadable_or_cut_off_is_not_taken_for_metres(tmp_path):
    path = map_files.las(SCENE, tmp_path, evlrs=[wkt(2994)])
    content = path.read_bytes()
    path.write_bytes(content[:-100])
    with pytest.raises(InputError, match="--units"):
        load(path)
    assert np.allclose(load(path, units="ft").points, SCENE.points * FOOT)
    path.write_bytes(content[: content.rindex(b"LASF_Projection")])
    with pytest.raises(InputError, match="cut off"):
        load(path)

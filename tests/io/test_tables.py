import numpy as np
import pytest
from map_files import blobs

from sgalign import InputError, load
from sgalign.io import read
from sgalign.labels import label_key

CLEAN = "id,label,x,y,z\n7,chair,1.5,-2.25,0.5\n9,coffee table,1200.75,3.0,0.125\n4,chair,0.0,1.5,2.5\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
CENTRES = [[1.5, -2.25, 0.5], [1200.75, 3.0, 0.125], [0.0, 1.5, 2.5]]
SPELLINGS = {
    "clean": CLEAN,
    "decimal commas": GERMAN,
    "as Excel saves it": "\ufeffsep=;\r\nRobot 2;;;;\r\n;;;;\r\n" + GERMAN.upper().replace("\n", ";\r\n") + ";;;;\r\n",
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": GERMAN.replace(";", "\t"),
    "quoted decimal commas": "".join(f'"{line}"\n' for line in GERMAN.splitlines()).replace(";", '","'),
    "spaces": "# a map\n# " + CLEAN.replace(",", "   "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "a title with numbers": "Survey,2024,5,17\n\n" + CLEAN,
    "thousands": GERMAN.replace("1200", "1.200"),
    "a true minus": CLEAN.replace("-", "\u2212"),
    "other names": CLEAN.replace("id,label,x,y,z", "Object ID,Class,Center X (m),center_y [m],CENTER_Z_M"),
    "a total": CLEAN + "Total,,1202.25,2.25,3.125",
    "the header again": CLEAN.replace("4,chair", "id,label,x,y,z\n4,chair"),
    "ids as decimals": CLEAN.replace("7,", "7.0,"),
    "no header": CLEAN.partition("\n")[2],
    "no header, spaces": CLEAN.partition("\n")[2].replace(",", " "),
    "no header, a title": "my map\n" + GERMAN.partition("\n")[2],
}


@pytest.fixture
def table(tmp_path):
    def write(text, name="map.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_map(spelling, table):
    found = load(table(SPELLINGS[spelling]))
    assert found.ids == (7, 9, 4) and found.centres.tolist() == CENTRES and found.dropped == 0
    assert [label.lower() for label in found.labels.values()] == ["chair", "coffee table", "chair"]


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("3 1.5 2 3\n3 4 5 6\n", {1: "3", 2: "3"}),
        ("1.5 2 3 8\n4 5 6 8\n", {1: "8", 2: "8"}),
        ("1.5,2,3,bed\n4,5,6,rug\n", {1: "bed", 2: "rug"}),
        ("1.5 2 3\n4 5 6\n", {}),
        ("z,y,x,name\n3,2,1.5,#1 fan\n6,5,4,\n", {1: "#1 fan"}),
        ("uuid,id,x,y,z\nab,obj_a,1.5,2,3\ncd,obj_b,4,5,6\n", {}),
    ],
)
def test_columns_are_found_wherever_they_stand(text, labels, table):
    found = load(table(text))
    assert found.ids == (1, 2) and found.centres.tolist() == [[1.5, 2, 3], [4, 5, 6]] and found.labels == labels


def test_a_guessed_layout_is_told_and_can_be_overruled(table):
    path = table("5 1.5 2 3\n6 4 5 6\n")
    assert read(path).notes[0].endswith("id x y z")
    assert load(path, label_field="1").labels == {1: "5", 2: "6"}


@pytest.mark.parametrize("header", ["x (mm),y (mm),z (mm)", "x_mm,y_mm,z_mm", "x,y,z\nmm,mm,mm"])
def test_units_in_the_header_are_honoured(header, table):
    assert load(table(f"{header}\n1500,2000,3000\n")).centres.tolist() == [[1.5, 2, 3]]


def test_ids_sizes_and_features_are_exact(table):
    found = load(table(f"id,x,y,z,length,width,height,f0,f1\n{2**63 + 1},0,0,0,1,2,3,0.5,1\n2,1,1,1,4,5,6,,\n"))
    assert found.ids == (2**63 + 1, 2) and found.sizes.tolist() == [[1, 2, 3], [4, 5, 6]]
    assert found.features.tolist() == [[0.5, 1], [0, 0]]


@pytest.mark.parametrize("gap", ["", "NaN", "#N/A", "inf"])
@pytest.mark.parametrize("spelling", ["clean", "no header"])
def test_a_row_without_coordinates_is_dropped_and_counted(gap, spelling, table):
    found = load(table(SPELLINGS[spelling].replace("-2.25", gap) + "5,bed,1.5,1.5,1.5\n"))
    assert found.ids == (9, 4, 5) and found.dropped == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("3.0", "three"), "line 3, column y: 'three'"),
        (CLEAN[:-9], "line 4 has 3 cells"),
        (CLEAN.replace("coffee table", "table, round"), "line 3 has 6 cells"),
        (CLEAN.replace("coffee", '"coffee'), "quote"),
        (CLEAN.replace("9,", "7,"), "id 7 names more than one"),
        (CLEAN.replace("9,", "5.69255E+18,"), "line 3, column id.*not an exact id"),
        (CLEAN.replace("x,y,z", "lat,lon,alt"), "longitude and latitude"),
        ("name,note,mrr,rr,time\nfirst,,0.5,1.5,2.5\n", "names no x, y and z"),
        (CLEAN.replace("x,y,z", "x (m),y (m),z (mm)"), "mixes the units"),
        (GERMAN.replace("2,5", "2.5"), "line 4, column z.*decimal comma"),
        ("x\ty\tz\n1,234\t2,345\t3,456\n", "decimals or thousands"),
        ("x,y,z\n", "no rows"),
        ("x\n1\n", "x, y and z"),
        ("x,y,z (km)\n1.5,2,3\n", "names no x, y and z"),
        ('x,y,z,label\n1,2,3,"bed\n4,5,6,rug\n', "quote"),
        ("x,y,z\n8.5412,47.3768,408\n8.5431,47.3779,411\n", "longitude and latitude"),
        ("-71.0921 42.3592\n-71.0899 42.3601\n", "longitude and latitude"),
    ],
    ids=lambda value: value if "\n" not in value else "",
)
def test_what_cannot_be_read_for_sure_is_refused_with_its_place(text, cause, table):
    with pytest.raises(InputError, match=cause):
        load(table(text))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_refused_with_the_way_to_save_it(encoding, table):
    with pytest.raises(InputError, match="CSV UTF-8"):
        load(table(CLEAN.replace("chair", "Stühle"), encoding=encoding))


def test_points_are_told_from_objects(table):
    scene = blobs(points=2100)
    rows = [
        (",".join(map(str, xyz)), node) for xyz, node in zip(scene.points.tolist(), scene.instance_ids, strict=True)
    ]
    named = load(table("x,y,z,instance,label\n" + "".join(f"{xyz},{i},{scene.labels.get(i, '')}\n" for xyz, i in rows)))
    assert np.array_equal(named.instance_ids, scene.instance_ids) and named.labels == scene.labels
    assert np.array_equal(load(table("".join(f"{xyz},{i}\n" for xyz, i in rows))).instance_ids, scene.instance_ids)
    assert len(load(table("".join(f"{xyz}\n" for xyz, _ in rows))).points) == 2100
    assert load(table("1 2 3\n4 5 6\n", "few.xyz")).has_points
    trees = np.random.default_rng(0).uniform(0, 100, (800, 3))
    assert len(load(table("".join(f"{x} {y} {z}\n" for x, y, z in trees))).ids) == 800


def test_a_timestamp_is_no_coordinate(tmp_path):
    (tmp_path / "a.txt").write_text("1705031102.17 1.5 2.5 0.5 chair\n1705031103.21 3.5 0.25 0.75 desk\n")
    assert load(tmp_path / "a.txt").centres.tolist() == [[1.5, 2.5, 0.5], [3.5, 0.25, 0.75]]


def test_a_surveyors_point_file(tmp_path):
    (tmp_path / "a.csv").write_text("Point,Northing,Easting,Elevation,Description\n1,5000.5,2000.25,10.5,TREE\n")
    found = load(tmp_path / "a.csv")
    assert (found.centres.tolist(), found.labels) == ([[2000.25, 5000.5, 10.5]], {1: "TREE"})


@pytest.mark.parametrize("suffix", [".xyzn", ".xyzrgb"])
def test_open3ds_text_clouds(suffix, tmp_path):
    points = blobs().points
    np.savetxt(tmp_path / f"a{suffix}", np.hstack([points, np.full_like(points, 0.5)]))
    assert np.allclose(load(tmp_path / f"a{suffix}").points, points)


def test_an_empty_id_is_unlabelled_and_zero_then_an_object(tmp_path):
    (tmp_path / "a.xyz").write_text("x,y,z,instance\n0.5,0,0,0\n1.5,0,0,\n2.5,0,0,1\n")
    assert load(tmp_path / "a.xyz").instance_ids.tolist() == [0, -1, 1]


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("7 0.93 1.5 2.5 0.5\n9 0.41 4.5 5.5 0.25\n", "id,confidence,x,y,z"),
        ("7 93.5 1.5 2.5 0.5\n9 41.5 4.5 5.5 0.25\n", "id confidence x y z"),
        ("7,1.5,2.5,0.5,0.93\n9,4.5,5.5,0.25,0.41\n", ["id", "x", "y", "z", "-"]),
        ("7 1500 2500 500\n9 4500 5500 250\n", "id,x_mm,y_mm,z_mm"),
    ],
)
def test_ambiguous_columns_are_asked_for(text, columns, table):
    with pytest.raises(InputError, match="--columns"):
        load(table(text))
    found = load(table(text), columns=columns)
    assert found.ids == (7, 9) and found.centres.tolist() == [[1.5, 2.5, 0.5], [4.5, 5.5, 0.25]]
    with pytest.raises(InputError, match=r"give --columns \d names"):
        load(table(text), columns="x,y,z")
    assert load(table(CLEAN), columns=columns).centres.tolist() == CENTRES


@pytest.mark.parametrize("text", ["7 0.93 1.5 2.5 0\n9 0.41 4.5 5.5 0\n", "7 1.5 2.5\n9 4.5 5.5\n"])
def test_neither_a_score_nor_an_id_is_taken_for_x_in_a_flat_map(text, table):
    with pytest.raises(InputError, match="--columns"):
        load(table(text))


def test_normals_after_the_coordinates_need_no_names(tmp_path):
    points = blobs(points=2100).points
    np.savetxt(tmp_path / "a.txt", np.hstack([points, np.sin(points)]))
    assert np.array_equal(load(tmp_path / "a.txt").points, points)


@pytest.mark.parametrize("text", ["   1.5e+00   2.0e+00\n  -3.0e+00   4.5e+00\n", "y,x,label\n2,1.5,a\n4.5,-3,b\n"])
def test_two_columns_are_a_flat_map(text, table):
    assert load(table(text)).centres.tolist() == [[1.5, 2, 0], [-3, 4.5, 0]]


@pytest.mark.parametrize("delimiter", " ,;")
@pytest.mark.parametrize("name", ["a.asc", "a.txt"])
def test_cloudcompares_export_has_a_header_and_a_count(delimiter, name, table):
    scene = blobs(points=600)
    rows = [f"{x} {y} {z} 9 9 9 0.5 {i:f}" for (x, y, z), i in zip(scene.points, scene.instance_ids, strict=True)]
    text = "\n".join(["//X Y Z R G B Scalar_field instance", "600", *rows])
    found = load(table(text.replace(" ", delimiter), name))
    assert np.array_equal(found.points, scene.points) and np.array_equal(found.instance_ids, scene.instance_ids)


def test_classes_below_zero_are_classes_of_their_own(table):
    labels = load(table("-2 1.5 2 3\n-1 4 5 6\n1 7 8 9\n-1 0 0 0\n")).labels
    assert list(labels.values()) == ["-2", "-1", "1", "-1"] and len(set(map(label_key, labels.values()))) == 3
    assert load(table("x,y,z,instance,class\n0,0,0,1,-2\n1,0,0,2,\n", "a.xyz")).labels == {1: "-2"}


def test_small_things_are_not_taken_for_degrees(tmp_path):
    np.savetxt(tmp_path / "a.xyz", blobs().points / 100 + [20, 30, 1])
    assert load(tmp_path / "a.xyz").has_points
    (tmp_path / "a.csv").write_text("x,y\n20.01,30.02\n20.05,30.04\n")
    assert len(load(tmp_path / "a.csv", units="m").ids) == 2


def test_the_format_says_whether_rows_are_points_or_objects(table):
    assert load(table("1.5 2 3\n4 5 6\n"), format="points").has_points
    assert load(table("1.5 2 3\n4 5 6\n", "a.xyz"), format="objects").ids == (1, 2)


def test_a_faults_line_counts_titles_and_empty_rows(table):
    with pytest.raises(InputError, match="line 7 has 2 cells"):
        load(table("Robot 2\n\n" + CLEAN.replace("4,chair", "\n5,bed\n4,chair")))

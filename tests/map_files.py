"""A scene written as each of the tools that sgalign reads would write it. For the tests and benchmarks/formats.py."""

import json

import numpy as np

from sgalign import Scene, save

PLY_TYPES = {"f4": "float", "f8": "double", "u1": "uchar", "u2": "ushort", "i4": "int", "u4": "uint", "u8": "uint64"}
LABELS = ("chair", "coffee table", "lamp", "sofa")
HYDRA_OBJECT = ord("O") << 56


def blobs(points=240, objects=6, seed=0):
    """A cloud of labelled clumps, with coordinates in whole millimetres."""
    rng = np.random.default_rng(seed)
    ids = np.arange(points) % (objects + 1)
    xyz = rng.uniform(-5, 5, (objects + 1, 3))[ids] + rng.normal(0, 0.1, (points, 3))
    return Scene.from_points(xyz.round(3), ids, {i: LABELS[i % len(LABELS)] for i in range(1, objects + 1)})


def object_list(objects=6, seed=0):
    rng = np.random.default_rng(seed)
    ids = list(range(1, objects + 1))
    centres = rng.uniform(-1, 1, (objects, 3)) * 2 * objects**0.5
    labels = {i: LABELS[i % len(LABELS)] for i in ids}
    return Scene.from_objects(ids, centres.round(3), labels, sizes=rng.uniform(0.2, 2, (objects, 3)).round(2))


def records(points, precision="f8", **fields):
    columns = dict(zip("xyz", np.asarray(points, precision).T, strict=True)) | fields
    return np.rec.fromarrays(list(columns.values()), names=list(columns))


def write_ply(path, rows, encoding="binary_little_endian", newline="\n", faces=0):
    header = ["ply", f"format {encoding} 1.0", "comment made for a test", f"element vertex {len(rows)}"]
    header += [f"property {PLY_TYPES[rows.dtype[name].str[1:]]} {name}" for name in rows.dtype.names]
    header += [f"element face {faces}", "property list uchar int vertex_indices", "end_header", ""]
    with path.open("wb") as file:
        file.write(newline.join(header).encode())
        if encoding == "ascii":
            formats = ["%.12g" if rows.dtype[name].kind == "f" else "%d" for name in rows.dtype.names]
            np.savetxt(file, rows, formats, newline=newline)
            file.write(f"3 0 1 2{newline}".encode() * faces)
        else:
            order = ">" if "big" in encoding else "<"
            file.write(rows.astype(rows.dtype.newbyteorder(order)).tobytes())
            file.write((b"\x03" + np.array([0, 1, 2], f"{order}i4").tobytes()) * faces)
    return path


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))
    return path


def _labelled(scene, name="objectId", dtype="u2"):
    return records(scene.points, **{name: scene.instance_ids.astype(dtype)})


def own(scene, folder):
    save(scene, folder / "map.sgscene")
    return folder / "map.sgscene"


def own_ply(scene, folder):
    save(scene, folder / "map.ply")
    return folder / "map.ply"


def binary_ply(scene, folder):
    return write_ply(folder / "map.ply", _labelled(scene), faces=2)


def ascii_ply(scene, folder):
    return write_ply(folder / "map.ply", _labelled(scene), "ascii", faces=2)


def structured_npy(scene, folder):
    np.save(folder / "data.npy", _labelled(scene))
    return folder / "data.npy"


def plain_npy(scene, folder):
    np.save(folder / "map.npy", np.column_stack([scene.points, scene.instance_ids]))
    return folder / "map.npy"


def npz(scene, folder):
    labels = {"label_ids": list(scene.labels), "labels": list(scene.labels.values())}
    np.savez_compressed(folder / "map.npz", points=scene.points, instance_ids=scene.instance_ids, **labels)
    return folder / "map.npz"


def rscan(scene, folder):
    scan = folder / "scan"
    groups = [
        {"objectId": i, "label": scene.labels[i], "obb": {"centroid": centre, "axesLengths": [1, 2, 3]}}
        for i, centre in zip(scene.ids, scene.centres.tolist(), strict=True)
    ]
    write_json(scan / "semseg.v2.json", {"segGroups": groups})
    write_json(folder / "relationships.json", {"scans": [{"scan": "scan", "relationships": [[1, 2, 6, "close by"]]}]})
    write_ply(scan / "labels.instances.annotated.v2.ply", _labelled(scene), "ascii", faces=2)
    return scan


def scannet(scene, folder):
    scan = folder / "scene0001_00"
    groups = [{"id": i - 1, "objectId": i - 1, "segments": [10 * i], "label": scene.labels[i]} for i in scene.ids]
    write_json(scan / "scene0001_00.aggregation.json", {"segGroups": groups})
    segments = {"segIndices": (10 * scene.instance_ids).tolist()}
    write_json(scan / "scene0001_00_vh_clean_2.0.010000.segs.json", segments)
    write_ply(scan / "scene0001_00_vh_clean_2.ply", records(scene.points), faces=2)
    return scan


def fusion(scene, folder):
    prediction = {"nodes": dict(scene.labels), "edges": {"1_2": ["attached to"], "2_1": ["none"]}, "kfs": {}}
    write_json(folder / "fusion" / "predictions.json", {"scan": prediction})
    write_ply(folder / "fusion" / "inseg.ply", _labelled(scene, "label"))
    return folder / "fusion"


def las(scene, folder, suffix=".las", vlrs=(), point_format=6, evlrs=()):
    import laspy

    header = laspy.LasHeader(point_format=point_format, version="1.4")
    header.scales, header.offsets = np.full(3, 0.001), scene.points.min(axis=0).round()
    header.add_extra_dim(laspy.ExtraBytesParams("instance", "i4"))
    header.vlrs.extend(vlrs)
    cloud = laspy.LasData(header)
    cloud.x, cloud.y, cloud.z = scene.points.T
    cloud["instance"] = scene.instance_ids
    cloud.evlrs = laspy.vlrs.vlrlist.VLRList(evlrs)
    cloud.write(folder / f"map{suffix}", laz_backend=laspy.LazBackend.Lazrs)
    return folder / f"map{suffix}"


def laz(scene, folder):
    return las(scene, folder, ".laz")


def old_laz(scene, folder):
    return las(scene, folder, ".laz", point_format=3)


def pcd(scene, folder, encoding="binary"):
    import pypcd4

    columns = [*scene.points.T, scene.instance_ids]
    cloud = pypcd4.PointCloud.from_points(columns, ("x", "y", "z", "instance"), (*[np.float64] * 3, np.uint32))
    cloud.save(folder / "map.pcd", pypcd4.Encoding(encoding))
    return folder / "map.pcd"


def ascii_pcd(scene, folder):
    return pcd(scene, folder, "ascii")


def packed_pcd(scene, folder):
    return pcd(scene, folder, "binary_compressed")


def kitti(scene, folder):
    (folder / "velodyne").mkdir()
    np.pad(scene.points, ((0, 0), (0, 1))).astype("<f4").tofile(folder / "velodyne" / "000000.bin")
    return folder / "velodyne" / "000000.bin"


def full_precision_table(scene, folder):
    """Seventeen digits to a number, as pandas writes doubles."""
    np.savetxt(folder / "map.csv", _labelled(scene), "%.17g", ",", header="x,y,z,instance", comments="")
    return folder / "map.csv"


def point_table(scene, folder):
    np.savetxt(folder / "map.csv", _labelled(scene), "%.12g", ",", header="x,y,z,instance", comments="")
    return folder / "map.csv"


def object_table(scene, folder):
    lines = [
        ",".join(map(str, [i, scene.labels[i], *centre, *size]))
        for i, centre, size in zip(scene.ids, scene.centres.tolist(), scene.sizes.tolist(), strict=True)
    ]
    (folder / "map.csv").write_text("\n".join(["id,label,x,y,z,size_x,size_y,size_z", *lines, ""]))
    return folder / "map.csv"


def object_npz(scene, folder):
    labels = [scene.labels[i] for i in scene.ids]
    np.savez(folder / "map.npz", ids=scene.ids, centres=scene.centres, sizes=scene.sizes, labels=labels)
    return folder / "map.npz"


def conceptgraphs(scene, folder):
    objects = {
        f"object_{i}": {"id": i, "object_tag": scene.labels[i], "bbox_center": centre, "bbox_extent": size}
        for i, centre, size in zip(scene.ids, scene.centres.tolist(), scene.sizes.tolist(), strict=True)
    }
    edge = {"object_1_id": 1, "object_2_id": 2, "relationship": "on top of"}
    write_json(folder / "edge_json_map.json", {"edge_0": edge})
    return write_json(folder / "obj_json_map.json", objects)


def hydra_graph(scene, old=False):
    nodes = []
    for i, centre, size in zip(scene.ids, scene.centres, scene.sizes, strict=True):
        corners = {"min": (centre - size / 2).tolist(), "max": (centre + size / 2).tolist()}
        attributes = {
            "type": "ObjectNodeAttributes",
            "position": centre.tolist(),
            "semantic_label": LABELS.index(scene.labels[i]),
            "bounding_box": {"type": "AABB", **(corners if old else {"dimensions": size.tolist()})},
        }
        nodes.append({"id": HYDRA_OBJECT + i, "layer": 2, "attributes": attributes})
    for letter, layer, kind in (("a", 2, "AgentNodeAttributes"), ("p", 3, "PlaceNodeAttributes")):
        nodes.append({"id": ord(letter) << 56, "layer": layer, "attributes": {"type": kind, "position": [0, 0, 1]}})
    graph = {"nodes": nodes, "edges": [{"source": ord("p") << 56, "target": HYDRA_OBJECT + 1}]}
    return graph if old else graph | {"metadata": {"labelspaces": {"_l2p0": list(enumerate(LABELS))}}}


def hydra(scene, folder):
    return write_json(folder / "dsg.json", hydra_graph(scene))


CLOUD_WRITERS = (
    *(own, own_ply, binary_ply, ascii_ply, structured_npy, plain_npy, npz, rscan, scannet, fusion, point_table),
    *(full_precision_table, las, laz, old_laz, pcd, ascii_pcd, packed_pcd),
)
OBJECT_WRITERS = (own, object_table, object_npz, conceptgraphs, hydra)
EXTRA_MODULES = dict.fromkeys((las, laz, old_laz), "laspy") | dict.fromkeys((pcd, ascii_pcd, packed_pcd), "pypcd4")

"""`tercel run` on photos."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx_writer import graph_model
from PIL import Image
from test_tflite_variables import assign, handle, initialised

PIXELS = np.random.default_rng(0).integers(0, 256, (3, 4, 3), np.uint8)


def save_model(shape, dtype=np.float32, gives=None):
    """A model that gives its input back, or else these values."""
    x = np.zeros(shape, dtype)
    node = helper.make_node("Identity", ["x" if gives is None else "c"], ["y"])
    onnx.save(graph_model([node], {"x": x}, constants={} if gives is None else {"c": gives}), "model.onnx")


def seen_by_model(cli, photo, *flags):
    cli("run", "model.onnx", "--input", photo, "--output", "seen.npy", *flags)
    return np.load("seen.npy")[0]


def found_in(cli, photo, *flags, model="model.onnx"):
    return cli.json("run", model, "--input", photo, *flags)


def test_layout_type_and_flags_decide_the_values(cli):
    Image.fromarray(PIXELS).save("photo.png")
    save_model((1, 3, 4, 3), np.int8)
    np.testing.assert_array_equal(seen_by_model(cli, "photo.png"), PIXELS.astype(int) - 128)
    save_model((1, 3, 3, 4))
    planes = PIXELS.transpose(2, 0, 1)
    np.testing.assert_allclose(seen_by_model(cli, "photo.png"), planes / 255, rtol=1e-6)
    flags = ["--bgr", "--mean", "1,2,3", "--std", "2"]
    np.testing.assert_allclose(seen_by_model(cli, "photo.png", *flags), (planes - np.c_[1:4][:, None])[::-1] / 2)
    assert "CHW BGR, float32; (pixel - 1,2,3) / 2" in cli("run", "model.onnx", "--input", "photo.png", *flags).stderr
    cli.refuses("run", "model.onnx", "--input", "photo.png", "--std", "1,2", saying=["one number or three"])


def test_fine_stripes_are_averaged_when_a_photo_shrinks(cli):
    Image.fromarray(np.tile(np.uint8([0, 255]), (300, 200))).save("stripes.png")
    save_model((1, 3, 4, 3), np.uint8)
    np.testing.assert_allclose(seen_by_model(cli, "stripes.png"), 128, atol=20)


@pytest.mark.parametrize(
    "text", ["a\nb c\nd", "\ufeffa\r\nb c\r\nd\r\n\r\n", "a \rb c\t\rd\r", "0 a\n1  b c\n2\td\n", "0: a\n1: b c\n2: d"]
)
def test_label_files_work_as_people_save_them(cli, text):
    Image.fromarray(PIXELS).save("photo.png")
    save_model((1, 3, 4, 3), gives=np.log(np.float32([[0.3, 0.6, 0.1]])))
    (cli.folder / "labels.txt").write_bytes(text.encode())
    classes = found_in(cli, "photo.png", "--labels", "labels.txt")["classes"]
    assert [(found["label"], round(found["score"], 3)) for found in classes] == [("b c", 0.6), ("a", 0.3), ("d", 0.1)]


@pytest.mark.parametrize(
    ("content", "message"), [(b"a\nb", "2 labels, but the model has 3"), ("a\nb\nc".encode("utf-16"), "UTF-16")]
)
def test_a_label_file_that_does_not_fit_is_refused(cli, content, message):
    Image.fromarray(PIXELS).save("photo.png")
    save_model((1, 3, 4, 3), gives=np.float32([[0.3, 0.6, 0.1]]))
    (cli.folder / "labels.txt").write_bytes(content)
    result = cli.start("run", "model.onnx", "--input", "photo.png", "--labels", "labels.txt")
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr


@pytest.mark.parametrize(
    ("anchors", "rows", "transposed"),
    [
        pytest.param(84, [[32, 32, 32, 16, 0, 0.9], [33, 32, 32, 16, 0, 0.8]], True, id="v8"),
        pytest.param(84, [[0.5, 0.5, 0.5, 0.25, 0, 0.9]], True, id="v8 in shares"),
        pytest.param(252, [[32, 32, 32, 16, 1, 0, 0.9], [9, 20, 4, 4, 0.1, 0, 1]], False, id="v5"),
        pytest.param(300, [[16, 24, 48, 40, 0.9, 1]], False, id="suppressed"),
    ],
)
def test_a_yolo_head_gives_one_box_taken_back_through_its_letterbox(cli, anchors, rows, transposed):
    head = np.zeros((1, anchors, len(rows[0])), np.float32)
    head[0, : len(rows)] = rows
    save_model((1, 3, 64, 64), gives=head.swapaxes(1, 2).copy() if transposed else head)
    Image.new("RGB", (200, 100)).save("photo.png")
    [found] = found_in(cli, "photo.png")["boxes"]
    assert (found["index"], found["box"]) == (1, [50, 25, 150, 75])


def test_a_folder_goes_on_past_an_unreadable_image(cli):
    save_model((1, 3, 4, 3), gives=np.float32([[0.4, 0.6]]))
    (cli.folder / "photos").mkdir()
    for name in ("a.png", "c.JPG"):
        Image.fromarray(PIXELS).save(f"photos/{name}")
    for name in ("b.jpg", "notes.txt"):
        (cli.folder / "photos" / name).write_text("no image")
    result = cli.start("run", "model.onnx", "--input", "photos", "--draw", "drawn")
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    assert [(line["image"][7:], "error" in line) for line in lines] == [
        ("a.png", False),
        ("b.jpg", True),
        ("c.JPG", False),
    ]
    assert (result.returncode, "b.jpg" in result.stderr, "\x1b" in result.stderr) == (4, True, False)
    assert sorted(path.name for path in (cli.folder / "drawn").iterdir()) == ["a.png.png", "c.JPG.png"]


def test_a_folder_passes_over_nothing_in_silence(cli):
    save_model((1, 3, 4, 3), gives=np.float32([[0.4, 0.6]]))
    Path("photos/inner.jpg").mkdir(parents=True)
    photos = {".hidden.png": "PNG", "a.pnm": "PPM", "b.jfif": "JPEG", "c.WebP": "WEBP", "d": "GIF", "e.scan": "TIFF"}
    for name, kind in photos.items():
        Image.fromarray(PIXELS).save(f"photos/{name}", kind)
    Path("photos/._b.jfif").write_bytes(b"\0\5\x16\7")
    Path("photos/cars.txt").write_text("BMW, and other makes of car")
    os.mkfifo("photos/pipe.png")
    result = cli.start("run", "model.onnx", "--input", "photos")
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    assert [(line["image"][7:], "error" in line) for line in lines] == [(name, name == "e.scan") for name in photos]
    noted = [line.split()[2][7:] for line in result.stderr.splitlines() if line.endswith("left out")]
    assert (result.returncode, noted) == (4, ["._b.jfif", "cars.txt", "inner.jpg", "pipe.png"])


def test_packed_labels_that_cannot_be_read_get_a_note(cli, models):
    whole = (models / "tflite/mobilenet_v1_0.25_224_f32.tflite").read_bytes()
    Path("cut.tflite").write_bytes(whole[:-30])
    result = cli("run", "cut.tflite", "--input", models / "inputs/macaw.jpg")
    assert "label file 'labels.txt' is not used: the archive is truncated" in result.stderr


def test_trained_classifiers_see_the_macaw(cli, models):
    photo, labels = models / "inputs/macaw.jpg", models / "inputs/imagenet_labels_1001.txt"
    int8 = models / "tflite/mobilenet_v2_1.0_224_int8.tflite"
    assert "macaw" in cli("run", int8, "--input", photo, "--labels", labels, "--top", 1).stdout.splitlines()[1]
    with_metadata = cli("run", models / "tflite/mobilenet_v1_0.25_224_f32.tflite", "--input", photo, "--top", 1)
    assert "macaw" in with_metadata.stdout.splitlines()[1]
    assert "from the metadata" in with_metadata.stderr


def test_trained_detectors_box_the_same_animals_and_draw_them(cli, models):
    photo = models / "inputs/cats_and_dogs.jpg"
    ssd = found_in(cli, photo, "--draw", "boxes.png", model=models / "tflite/ssd_mobilenet_v1_coco_uint8.tflite")[
        "boxes"
    ]
    yolo = found_in(cli, photo, model=models / "onnx/yolox_nano_op11.onnx")["boxes"]
    assert {"cat", "dog"} <= {found["label"] for found in ssd}
    before, after = (np.array(Image.open(path).convert("RGB"), int) for path in (photo, "boxes.png"))
    for boxes in (ssd, yolo):
        for cat in ([80, 400, 430, 600], [875, 405, 1085, 600]):
            assert min(np.abs(np.subtract(found["box"], cat)).max() for found in boxes) < 40
    left, top, _, bottom = map(int, ssd[0]["box"])
    assert np.abs(after - before)[top:bottom, left].mean() > 20


def test_a_trained_segmenter_finds_the_cat(cli, models):
    mask = found_in(cli, models / "inputs/cat.png", model=models / "tflite/deeplabv3_257_f32.tflite")["mask"]
    assert {found["label"]: found["share"] for found in mask}["cat"] > 0.3


def test_a_model_with_state_gives_each_photo_the_answer_that_it_gets_alone(cli):
    graph = initialised(total=np.zeros((1, 3, 4, 3), np.float32))
    total = handle(graph, "total")
    new = graph.add("ADD", [graph.add("READ_VARIABLE", [total]), graph.input(np.float32(PIXELS[None]))])
    assign(graph, total, new)
    (cli.folder / "model.tflite").write_bytes(graph.returns(new).to_bytes())
    Image.fromarray(PIXELS).save("photo.png")
    lines = cli("run", "model.tflite", "--input", "photo.png", "--input", "photo.png", "--std", 1).stdout.splitlines()
    assert [json.loads(line)["outputs"][0]["values"] for line in lines] == [PIXELS.ravel().tolist()] * 2

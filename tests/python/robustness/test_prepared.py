"""`tercel prepare` saves packed weights, and sessions that map them answer with the same bytes, whatever befalls them.

A session is shown to have taken all its weights from an entry by emptying the model's file before its first run.
"""

import contextlib
import gc
import json
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
import small_decoder
from onnx import helper, numpy_helper
from onnx_writer import graph_model, noise, parse
from test_changed_files import invert, nameless_files, save_onnx, save_tflite, save_with_external_data, truncate
from test_fork import BUSY_PARENT

import tercel

DAMAGED = "are damaged or unreadable"
IMAGE = {"x": noise(1, 32, 20, 20)}
SOURCES = Path(__file__).resolve().parents[3] / "src"


def network(seed=0):
    """Its scale is folded into the filters, for which planning reads both. Its matrix spans several chunks."""
    model = parse("""g (float[N,32,H,W] x) => (float[N,6000] y) <int64[2] axes = {2, 3}> {
        a = Conv<pads = [1, 1, 1, 1]>(x, filters)
        b = Mul(a, scale)
        c = Relu(b)
        d = ReduceMean<keepdims = 0>(c, axes)
        y = MatMul(d, matrix)
    }""")
    arrays = {"filters": noise(96, 32, 3, 3), "scale": noise(96, 1, 1), "matrix": noise(96, 6000)}
    arrays["matrix"][50, 3000] += seed
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in arrays.items())
    return model


class Prepared:
    def __init__(self, folder):
        self.model, self.cache = folder / "model.onnx", folder / "cache"
        onnx.save(network(), self.model)
        self.unprepared = tercel.Session(self.model.read_bytes())
        self.entry = self.save()

    def save(self, shape=IMAGE["x"].shape, **options):
        return Path(self.session(**options).save_prepared({"x": shape}))

    def session(self, **options):
        return tercel.Session(self.model, cache_dir=self.cache, **options)

    def session_without_model(self, **options):
        original = self.model.read_bytes()
        self.model.unlink()  # So that the sessions which have it open keep it.
        self.model.write_bytes(original)
        session = self.session(**options)
        truncate(self.model)
        self.model.unlink()
        self.model.write_bytes(original)
        return session

    def check(self, session, inputs=IMAGE):
        assert session.run(inputs)["y"].tobytes() == self.unprepared.run(inputs)["y"].tobytes()

    def is_mapped(self):
        return str(self.entry) in Path("/proc/self/maps").read_text()

    def run_program(self, program, *arguments):
        command = [sys.executable, "-c", PRELUDE + program, self.model, self.cache, self.entry, *arguments]
        result = subprocess.run(command, capture_output=True, text=True, timeout=40)  # A lease lasts for 45 seconds.
        assert result.returncode == 0, result.stderr


PRELUDE = """
import os, sys, numpy, tercel
model, cache, entry = sys.argv[1:4]
inputs = {"x": numpy.random.default_rng(0).random((1, 32, 20, 20), "f")}
expected = tercel.Session(model).run(inputs)["y"].tobytes()
def is_right(session): return session.run(inputs)["y"].tobytes() == expected
def is_mapped(): return entry in open("/proc/self/maps").read()
"""


@pytest.fixture
def prepared(tmp_path):
    return Prepared(tmp_path)


def listing(folder):
    return {file.name: (file.stat().st_ino, file.stat().st_mtime_ns) for file in folder.iterdir()}


@pytest.mark.parametrize("memory_limit", [0, 64 << 20])
def test_a_session_reads_none_of_the_models_weights(prepared, memory_limit, caplog):
    prepared.check(prepared.session_without_model(memory_limit=memory_limit))
    assert not caplog.messages
    prepared.entry.unlink()
    with pytest.raises(tercel.FileError):
        prepared.check(prepared.session_without_model(memory_limit=memory_limit))


@pytest.mark.parametrize("save", [save_onnx, save_with_external_data, save_tflite])
def test_tables_and_folded_constants_are_saved_from_every_format(save, tmp_path):
    weights, inputs = save(tmp_path), {"ids": np.arange(500)}
    [expected] = tercel.Session(tmp_path / "model").run(inputs).values()
    tercel.Session(tmp_path / "model", cache_dir=tmp_path / "cache").save_prepared({"ids": [500]})
    session = tercel.Session(tmp_path / "model", cache_dir=tmp_path / "cache")
    truncate(weights)
    assert [found.tobytes() for found in session.run(inputs).values()] == [expected.tobytes()]


def test_trained_models_give_the_same_bytes(models, tmp_path, caplog):
    cases = {path.name.removesuffix(".input.npz"): path for path in (models / "cases").glob("*.input.npz")}
    files = [path for form in ("onnx", "tflite") for path in (models / form).glob(f"*.{form}") if path.stem in cases]
    assert files
    for path in files:
        inputs = dict(np.load(cases[path.stem]))
        expected = tercel.Session(path).run(inputs)
        entry = tercel.Session(path, cache_dir=tmp_path).save_prepared(inputs=inputs)
        found = tercel.Session(path, cache_dir=tmp_path).run(inputs)
        for name, array in expected.items():
            np.testing.assert_array_equal(found[name], array, err_msg=path.name, strict=True)
        Path(entry).unlink()
    assert DAMAGED not in caplog.text


def test_a_session_writes_nothing(prepared, tmp_path):
    before = listing(prepared.cache)
    prepared.check(prepared.session(), {"x": noise(2, 32, 3, 3)})
    assert listing(prepared.cache) == before
    prepared.check(tercel.Session(prepared.model, cache_dir=tmp_path / "other"))
    assert not (tmp_path / "other").exists()


def test_an_entry_keeps_what_was_prepared_for_other_shapes_and_options(prepared):
    small = {"x": noise(1, 32, 1, 1)}
    size = prepared.entry.stat().st_size
    assert prepared.save(small["x"].shape, compact_weights=True) == prepared.entry
    assert prepared.entry.stat().st_size > size
    prepared.check(prepared.session_without_model())
    expected = tercel.Session(prepared.model, compact_weights=True).run(small)["y"]
    assert prepared.session_without_model(compact_weights=True).run(small)["y"].tobytes() == expected.tobytes()


def test_the_same_bytes_find_their_entry_under_any_name_and_from_memory(prepared, tmp_path):
    for source in (shutil.copy(prepared.model, tmp_path / "renamed"), prepared.model.read_bytes()):
        session = tercel.Session(source, cache_dir=prepared.cache)
        prepared.check(session)
        assert prepared.is_mapped()
        del session
        assert not prepared.is_mapped()


def test_weights_after_a_graph_break_are_saved_for_the_branch_that_the_inputs_take(tmp_path):
    model = parse("""g (bool first, float[1,300] x) => (float[1,?] y) {
        y = If(first) <then_branch = t () => (float[1,?] a) { a = MatMul(x, v) },
                       else_branch = e () => (float[1,?] b) { b = MatMul(x, w) }>
    }""")
    arrays = {"v": noise(300, 200), "w": noise(300, 201)}
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in arrays.items())
    path, x = tmp_path / "model", noise(1, 300)

    def run_without_model(first):
        onnx.save(model, path)
        session = tercel.Session(path, cache_dir=tmp_path)
        truncate(path)
        return session.run({"first": np.array(first), "x": x})["y"]

    tercel.Session(model.SerializeToString(), cache_dir=tmp_path).save_prepared()
    np.testing.assert_allclose(run_without_model(False), x @ arrays["w"], atol=1e-4)
    with pytest.raises(tercel.FileError):
        run_without_model(True)
    tercel.Session(model.SerializeToString(), cache_dir=tmp_path).save_prepared(inputs={"first": np.array(True)})
    np.testing.assert_allclose(run_without_model(True), x @ arrays["v"], atol=1e-4)


def test_a_graph_break_does_not_back_up_the_weights_that_the_entry_gave(tmp_path):
    model = parse("g (float[300] x, int64[2] s) => (float[?,?] y) { r = Reshape(x, s)  y = MatMul(r, w) }")
    model.graph.initializer.append(numpy_helper.from_array(noise(300, 200), "w"))
    onnx.save(model, tmp_path / "model")
    inputs = {"x": noise(300), "s": np.int64([1, 300])}
    tercel.Session(tmp_path / "model", cache_dir=tmp_path).save_prepared(inputs=inputs)
    session = tercel.Session(tmp_path / "model", cache_dir=tmp_path)
    gc.collect()
    before = nameless_files()
    session.run(inputs)
    assert nameless_files() == before


def test_a_run_on_zeros_that_fails_is_a_warning(tmp_path, caplog):
    model = parse("g (float[6] x, int64[3] shape) => (float[?,?,?] y) { y = Reshape(x, shape) }")
    tercel.Session(model.SerializeToString(), cache_dir=tmp_path).save_prepared()
    assert "only part of the model is prepared" in caplog.text


def test_folds_that_differ_only_in_a_parameter_keep_their_own_weights(tmp_path):
    w, x = noise(24, 24, 24), noise(24, 24, 24)
    folds = [
        helper.make_node("Transpose", ["w"], ["f0"], perm=[0, 2, 1]),
        helper.make_node("Transpose", ["w"], ["f1"], perm=[2, 1, 0]),
        helper.make_node("LeakyRelu", ["w"], ["f2"], alpha=0.25),
        helper.make_node("LeakyRelu", ["w"], ["f3"], alpha=0.5),
        helper.make_node("Split", ["twice"], ["f4", "f5"], num_outputs=2),
    ]
    sums = [helper.make_node("Add", ["x", f"f{n}"], [f"y{n}"]) for n in range(6)]
    constants = {"w": w, "twice": np.concatenate([w, -w])}
    model = graph_model(folds + sums, {"x": x}, [f"y{n}" for n in range(6)], constants).SerializeToString()
    tercel.Session(model, cache_dir=tmp_path).save_prepared()
    expected = [w.transpose(0, 2, 1), w.T, np.maximum(w, w / 4), np.maximum(w, w / 2), w, -w]
    for found, folded in zip(tercel.Session(model, cache_dir=tmp_path).run({"x": x}).values(), expected, strict=True):
        np.testing.assert_array_equal(found, x + folded)


@pytest.mark.parametrize("external", [False, True])
def test_a_model_with_one_changed_weight_gets_no_stale_ones(external, tmp_path, caplog):
    def save(seed):
        (tmp_path / "data").unlink(missing_ok=True)
        onnx.save(network(seed), tmp_path / "model", save_as_external_data=external, location="data")
        for file in ("model", "data") if external else ("model",):
            os.utime(tmp_path / file, (0, 0))
        return tercel.Session(tmp_path / "model", cache_dir=tmp_path / "cache")

    old_entry = save(0).save_prepared(inputs=IMAGE)
    expected = tercel.Session(network(1).SerializeToString()).run(IMAGE)["y"].tobytes()
    assert save(1).run(IMAGE)["y"].tobytes() == expected
    assert not caplog.messages
    shutil.copy(old_entry, save(1).save_prepared(inputs=IMAGE))
    assert save(1).run(IMAGE)["y"].tobytes() == expected
    assert DAMAGED in caplog.text


def test_another_instruction_set_has_an_entry_of_its_own(prepared, monkeypatch):
    if tercel.cpu_instruction_set() == "generic":
        pytest.skip("there is no other set")
    monkeypatch.setenv("TERCEL_ISA", "generic")
    with pytest.raises(tercel.FileError):
        prepared.session_without_model().run(IMAGE)
    assert prepared.save() != prepared.entry


def test_the_builds_digest_follows_every_source_and_the_compiler(tmp_path):
    def digest(second_source, compiler):
        (tmp_path / "a").write_text("int a;")
        (tmp_path / "b").write_text(second_source)
        (tmp_path / "list").write_text(f"{tmp_path}/a;{tmp_path}/b")
        variables = ["-DLIST=list", "-DOUTPUT=out", f"-DCOMPILER={compiler}"]
        script = SOURCES / "runtime/prepared/build_digest.cmake"
        subprocess.run(["cmake", *variables, "-P", script], cwd=tmp_path, check=True)
        return (tmp_path / "out").read_text()

    assert digest("int b;", "GNU 12") == digest("int b;", "GNU 12")
    assert len({digest("int b;", "GNU 12"), digest("int c;", "GNU 12"), digest("int b;", "GNU 13")}) == 3


@pytest.mark.parametrize("memory_limit", [0, 64 << 20])
def test_a_damaged_entry_is_packed_again(prepared, memory_limit, caplog):
    whole = prepared.entry.read_bytes()
    assert whole.startswith(b"tercel weights 1\n")

    def flipped(position):
        changed = bytearray(whole)
        changed[position] ^= 0x40
        return changed

    middle, chunk = slice(64, 64 + (512 << 10)), 256 << 10
    swapped = bytearray(whole)
    swapped[middle] = whole[middle][chunk:] + whole[middle][:chunk]
    damaged = [whole[:size] for size in (0, 10, 64, len(whole) // 2, len(whole) - 1)]
    damaged += [whole + b"\0", bytes(len(whole)), whole.replace(b"weights 1", b"weights 2", 1), swapped]
    damaged += map(flipped, [0, *range(64, len(whole) - 4096, 200_003), *range(-130, 0, 3)])
    for content in damaged:
        caplog.clear()
        prepared.entry.write_bytes(content)
        prepared.check(prepared.session(memory_limit=memory_limit))
        assert [DAMAGED in message for message in caplog.messages] == [True]

    for position in range(-600, -130, 7):  # The index, and the facts that planning uses.
        prepared.entry.write_bytes(flipped(position))
        prepared.check(prepared.session(memory_limit=memory_limit))

    prepared.entry.write_bytes(flipped(len(whole) // 2))
    assert prepared.save().read_bytes() == whole


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir])
def test_an_entry_that_is_no_file_is_passed_over(prepared, make):
    prepared.entry.unlink()
    make(prepared.entry)
    prepared.check(prepared.session())


def copy_other_over(path):
    subprocess.run(["cp", sys.executable, path], check=True)


def touch(path):
    subprocess.run(["touch", path], check=True)


def write_through_a_mapping(path):
    np.memmap(path, np.uint8, "r+")[:] = 0xFF


CHANGES = [copy_other_over, invert, truncate, lambda path: os.truncate(path, 100), write_through_a_mapping, touch]


@pytest.mark.parametrize("memory_limit", [0, 64 << 20])
@pytest.mark.parametrize("change", [*CHANGES, Path.unlink])
def test_an_entry_may_change_under_an_open_session(prepared, change, memory_limit):
    alone = prepared.session_without_model(memory_limit=memory_limit)
    used, unused = (prepared.session(memory_limit=memory_limit) for _ in range(2))
    prepared.check(alone)
    prepared.check(used)
    assert prepared.is_mapped() == (memory_limit == 0)
    change(prepared.entry)
    for session in (alone, used, unused):
        prepared.check(session)
    prepared.check(used, {"x": noise(3, 32, 2, 2)})


@pytest.mark.parametrize("change", [copy_other_over, truncate])
def test_an_entry_may_change_in_the_middle_of_runs(prepared, change):
    session, runs, is_done = prepared.session_without_model(threads=2), threading.Semaphore(0), False
    prepared.check(session)

    def keep_running():
        while not is_done:
            prepared.check(session)
            runs.release()

    with ThreadPoolExecutor() as pool:
        threads = [pool.submit(keep_running) for _ in range(2)]
        for step in (lambda: None, lambda: change(prepared.entry)):
            step()
            while runs.acquire(blocking=False):
                pass
            for _ in range(6):
                runs.acquire(timeout=2)
        is_done = True
        for thread in threads:
            thread.result()


def test_preparing_again_leaves_an_open_session_its_mapping(prepared):
    session = prepared.session_without_model()
    prepared.check(session)
    prepared.save((1, 32, 1, 1))
    prepared.check(session)
    assert prepared.is_mapped()


def test_a_forked_child_shares_the_entry_and_has_a_lease_of_its_own(prepared):
    prepared.run_program("""
session = tercel.Session(model, cache_dir=cache)
assert is_right(session)
if (child := os.fork()) == 0:
    is_shared = is_right(session) and is_mapped()
    os.truncate(model, 0)
    os.truncate(entry, 0)
    os._exit(0 if is_shared and is_right(session) else 1)
assert os.waitpid(child, 0)[1] == 0 and is_right(session)
""")


@pytest.mark.parametrize(
    "change", ["os.truncate(entry, 0)", "open(entry, 'r+b').write(bytes(9999))", "os.unlink(entry)"]
)
def test_a_child_whose_entry_changes_before_its_first_run_restores_its_weights(prepared, change):
    prepared.run_program(f"""
session = tercel.Session(model, cache_dir=cache)
assert is_right(session)
if (child := os.fork()) == 0:
    {change}
    os._exit(0 if is_right(session) and is_right(session) else 1)
assert os.waitpid(child, 0)[1] == 0 and is_right(session)
""")


def test_a_child_that_has_lost_both_files_gives_an_error_each_time(prepared):
    prepared.run_program("""
session = tercel.Session(model, cache_dir=cache)
assert is_right(session)
if (child := os.fork()) == 0:
    os.truncate(model, 0)
    os.truncate(entry, 0)
    for _ in range(2):
        try:
            session.run(inputs)
            os._exit(1)
        except tercel.FileError:
            pass
    os._exit(0)
assert os.waitpid(child, 0)[1] == 0
""")


def test_a_child_runs_whatever_another_thread_was_doing_with_the_entry(tmp_path):
    model = parse("g (float[N,400] x) => (float[N,400] y) { t = Transpose(w)  h = MatMul(x, t)  y = MatMul(h, w) }")
    model.graph.initializer.append(numpy_helper.from_array(noise(400, 400), "w"))
    onnx.save(model, tmp_path / "model")
    tercel.Session(tmp_path / "model", cache_dir=tmp_path).save_prepared({"x": (4, 400)})
    variables = os.environ | {"TERCEL_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", BUSY_PARENT, tmp_path / "model", "0"], env=variables, check=True, timeout=120)


def test_an_orphan_does_not_keep_writers_waiting_on_its_parents_lease(prepared):
    prepared.run_program("""
reader, writer = os.pipe()
if os.fork() == 0:
    session = tercel.Session(model, cache_dir=cache)
    assert is_right(session)
    if os.fork() == 0:
        os.close(writer)
        os.read(reader, 1)
    os._exit(0)
assert os.wait()[1] == 0
os.truncate(entry, 0)
""")


def test_a_daemon_may_close_every_descriptor(prepared):
    prepared.run_program("""
session = tercel.Session(model, cache_dir=cache)
assert is_right(session)
os.closerange(3, 1000)
own = [open(os.devnull) for _ in range(20)]
assert is_right(session) and is_mapped()
os.truncate(entry, 0)
assert is_right(session)
del session
assert all(file.read() == "" for file in own)
""")


def test_the_programs_own_handlers_see_no_signal(prepared):
    prepared.run_program("""
import signal
seen = []
for number in (signal.SIGIO, signal.SIGURG):
    signal.signal(number, lambda *_: seen.append(1))
session = tercel.Session(model, cache_dir=cache)
assert is_right(session) and is_mapped()
os.truncate(entry, 0)
assert is_right(session) and not seen
""")


def test_a_read_only_folder_works_and_another_user_reads_a_private_copy():
    with tempfile.TemporaryDirectory() as folder:  # Unlike pytest's own, every user can reach it.
        prepared = Prepared(Path(folder))
        for path, mode in {folder: 0o755, prepared.model: 0o666, prepared.entry: 0o444, prepared.cache: 0o555}.items():
            Path(path).chmod(mode)
        prepared.run_program("""
is_owner = os.getuid() != 0
if not is_owner:
    os.setuid(65534)
session = tercel.Session(model, cache_dir=cache)
os.truncate(model, 0)
assert is_right(session) and is_mapped() == is_owner
""")


def test_four_processes_hold_the_weights_once(prepared):
    program = (
        PRELUDE + "session = tercel.Session(model, cache_dir=cache)\nprint(is_right(session), flush=True)\ninput()"
    )
    command = [sys.executable, "-c", program, prepared.model, prepared.cache, prepared.entry]
    with contextlib.ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        processes = [stack.enter_context(subprocess.Popen(command, **pipes)) for _ in range(4)]
        assert [process.stdout.readline() for process in processes] == ["True\n"] * 4
        pattern = re.escape(prepared.entry.name) + r".*?^Pss: +(\d+)"
        maps = [Path(f"/proc/{process.pid}/smaps").read_text() for process in processes]
        kibibytes = sum(int(found) for text in maps for found in re.findall(pattern, text, re.DOTALL | re.MULTILINE))
        for process in processes:
            process.communicate("\n")
    assert kibibytes == pytest.approx(prepared.entry.stat().st_size / 1024, rel=0.02)


def test_processes_that_prepare_at_once_leave_one_whole_entry(prepared, cli):
    whole = prepared.entry.read_bytes()
    flags = ("prepare", prepared.model, "--shape", "1x32x20x20", "--cache-dir", "缓存 é/new")
    with ThreadPoolExecutor() as pool:
        [entry] = set(pool.map(lambda _: cli(*flags).stdout, range(4)))
    assert [file.read_bytes() == whole for file in Path("缓存 é/new").iterdir()] == [True]
    assert Path(entry.strip()).name == Path(cli.json(*flags)["entry"]).name == prepared.entry.name


def test_a_write_that_fails_leaves_the_old_entry_and_nothing_else(prepared, cli):
    before = listing(prepared.cache)
    flags = ("prepare", prepared.model, "--shape", "1x32x1x1", "--cache-dir", prepared.cache)
    for room in (0, 1 << 20, prepared.entry.stat().st_size):
        cli.refuses(
            *flags,
            saying=["cannot write the prepared weights", "cache", "File too large"],
            preexec_fn=lambda room=room: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        )
    assert listing(prepared.cache) == before


def test_the_command_says_what_it_lacks(prepared, cli):
    unset = {name: value for name, value in os.environ.items() if name != "TERCEL_CACHE_DIR"}
    flags = ("prepare", prepared.model, "--shape", "1x32x20x20")
    cli.refuses(*flags, saying=["--cache-dir"], env=unset)
    cli.refuses(*flags, "--cache-dir", "model.onnx/new", saying=["cannot write", "model.onnx/new"])
    cli.refuses("prepare", prepared.model, "--cache-dir", "new", saying=["--shape"])
    assert cli.start(*flags, env=unset | {"TERCEL_CACHE_DIR": "new"}).returncode == 0
    assert list(listing(Path("new"))) == [prepared.entry.name]


def test_saving_needs_a_folder(prepared, monkeypatch):
    monkeypatch.delenv("TERCEL_CACHE_DIR")
    with pytest.raises(tercel.Error, match="cache folder"):
        tercel.Session(prepared.model).save_prepared(inputs=IMAGE)


def test_a_language_model_needs_no_shapes(cli):
    Path("model").write_bytes(small_decoder.decoder())
    cli("prepare", "model", "--cache-dir", "cache")
    past = np.zeros((1, small_decoder.KEY_HEADS, 0, small_decoder.HEAD_SIZE), np.float32)
    inputs = {"input_ids": np.int64([[7]]), "attention_mask": np.int64([[1]])}
    inputs |= dict.fromkeys(small_decoder.PAST.values(), past)
    expected = tercel.Session("model").run(inputs)["logits"]
    session = tercel.Session("model", cache_dir="cache")
    truncate(Path("model"))
    assert session.run(inputs)["logits"].tobytes() == expected.tobytes()


def test_a_devices_programs_and_tuning_are_saved(cli):
    Path("model").write_bytes(parse("g (float[4096] x) => (float[4096] y) { y = Neg(x) }").SerializeToString())
    flags = ("model", "--backend", "opencl", "--strict", "--cache-dir", "cache", "--tune")
    cli("prepare", *flags)
    saved = listing(Path("cache"))
    assert {Path(name).suffix for name in saved} == {".program", ".verdict", ".tuning", ".weights"}
    unable_to_build = os.environ | {"POCL_EXTRA_BUILD_FLAGS": "-DDivisor=+"}
    assert json.loads(cli.start("bench", *flags, "--runs", 1, "--json", env=unable_to_build).stdout)["runs"] == 1
    assert listing(Path("cache")) == saved


def test_a_program_that_could_not_be_stored_is_an_error_until_there_is_room(tmp_path):
    model = parse("g (float[4096] x) => (float[4096] y) { y = Neg(x) }").SerializeToString()
    options = {"backend": "opencl", "strict": True}
    tercel.Session(model, cache_dir=tmp_path / "first", **options).save_prepared()
    [program] = (tmp_path / "first").glob("*.program")
    obstacle = tmp_path / "second" / program.name
    obstacle.mkdir(parents=True)
    session = tercel.Session(model, cache_dir=tmp_path / "second", **options)
    with pytest.raises(tercel.FileError, match="cannot write the device's programs"):
        session.save_prepared()
    assert not list(obstacle.parent.glob("*.part"))
    obstacle.rmdir()
    session.save_prepared()
    assert obstacle.is_file()

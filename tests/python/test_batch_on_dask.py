"""lamina.batch, alone and on a real cluster of processes on this machine."""

import json
import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from distributed import Client, LocalCluster

import lamina

COUNT = 60


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        pytest.MonkeyPatch.context() as patch,
        LocalCluster(
            n_workers=0,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            local_directory=tmp_path_factory.mktemp("dask"),
        ) as cluster,
        Client(cluster) as client,
    ):
        built = Path(__file__).resolve().parents[2] / "build/bin/lamina"
        patch.setenv("LAMINA", os.environ.get("LAMINA", str(built)))
        cluster.scale(2)
        client.wait_for_workers(2, timeout=120)
        yield client


@pytest.fixture
def store(samples):
    for i in range(COUNT):
        Path(f"store/{i % 3}").mkdir(parents=True, exist_ok=True)
        shutil.copy(samples / "digits.onnx", f"store/{i % 3}/{i}.onnx")
    model = onnx.load(samples / "digits.onnx")
    model.graph.node.append(onnx.helper.make_node("NonZero", [model.graph.output[0].name], ["at"]))
    model.graph.output.add(name="at")
    onnx.save(model, "store/refused.onnx")
    return "store"


def timeless(report):
    return [{**entry, "seconds": 0} for entry in report["models"]]


def saved():
    return json.loads(Path("out/report.json").read_text())


def freeze_a_shard(workers):
    """Stop a shard that has converted some models; give its Dask worker's id and its own."""
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        if len(list(Path("out").glob("[0-9]/*.layers.json"))) >= 4:
            for stat in Path("/proc").glob("[0-9]*/stat"):
                try:
                    name, _, rest = stat.read_text().rpartition(") ")
                    if name.endswith("(lamina") and (parent := int(rest.split()[1])) in workers:
                        os.kill(int(stat.parent.name), signal.SIGSTOP)
                        return parent, int(stat.parent.name)
                except (FileNotFoundError, ProcessLookupError):
                    continue
        time.sleep(0.001)
    pytest.fail("no shard was seen at work")


@pytest.mark.parametrize("victim", ["dask worker", "shard"])
def test_lost_work_is_retried_and_the_report_is_the_same(client, store, victim):
    expected = lamina.batch(store, "out", head="exact")
    assert [entry["status"] for entry in expected["models"]] == ["converted"] * COUNT + ["refused"]
    shutil.rmtree("out")

    client.wait_for_workers(2, timeout=120)
    workers = set(client.run(os.getpid).values())
    with ThreadPoolExecutor() as pool:
        running = pool.submit(lamina.batch, [store], "out", client=client, shards=6, head="exact")
        worker, shard = freeze_a_shard(workers)
        assert not running.done()
        if victim == "dask worker":
            os.kill(worker, signal.SIGKILL)
        os.kill(shard, signal.SIGCONT if victim == "dask worker" else signal.SIGKILL)
        report = running.result(timeout=120)
    assert timeless(report) == timeless(saved()) == timeless(expected)


def test_a_cluster_and_the_command_share_their_state(client, store):
    lamina.batch(Path(store), "out")
    statuses = [entry["status"] for entry in lamina.batch(store, "out", client=client)["models"]]
    assert statuses == ["unchanged"] * COUNT + ["refused"]


def test_wrong_usage_raises(client):
    for where in ({}, {"client": client, "shards": 2}):
        with pytest.raises(lamina.LaminaError, match="cannot open 'absent'"):
            lamina.batch("absent", "out", **where)


@pytest.mark.parametrize("on_cluster", [False, True])
def test_labels_and_options_as_values(client, samples, on_cluster):
    for name in "abcd":
        shutil.copy(samples / "digits.onnx", f"{name}.onnx")
    Path("labels.txt").write_text("\n".join("klmnopqrst"))
    options = {
        "b": {"labels": list("abcdefghij"), "shape": {"image": np.array([1, 1, 8, 8])}},
        Path("c.onnx"): {"labels": Path("labels.txt"), "onnx_order": True},
        "d": {"labels": None},
    }
    where = {"client": client, "shards": 2} if on_cluster else {}
    for status in ("converted", "unchanged"):
        report = lamina.batch(".", "out", labels=range(10), options=options, **where)
        assert [entry["status"] for entry in report["models"]] == [status] * 4
    files = [json.loads(Path(f"out/{name}.layers.json").read_text()) for name in "abcd"]
    labels = ["".join(file.get("labels", [])) for file in files]
    assert labels == ["0123456789", "abcdefghij", "klmnopqrst", ""]


def test_a_shape_is_unused_only_if_no_shard_uses_it(client, samples):
    shapes = ["image=1,1,8,8", "other=1,2"]
    report = lamina.batch(samples / "digits.onnx", "out", client=client, shards=2, shape=shapes)
    assert report["unusedShapes"] == ["other=1,2"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shards": -4}, "needs a client"),
        ({"retries": -1}, "0 or more"),
        ({"strct": False}, "no option 'strct'"),
        ({"options": {"strict": True}}, "a dict such as"),
        ({"options": {"m": {"strct": True}}}, "cannot use 'options': at 'm'"),
    ],
)
def test_wrong_keywords(samples, options, message):
    with pytest.raises(lamina.LaminaError, match=message):
        lamina.batch(samples / "digits.onnx", "out", **options)
    assert not Path("out").exists()

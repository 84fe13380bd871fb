import pytest

import turnloom
from tests.builders import GIVEN, digests
from tests.distributed.conftest import SECRET, use_s3
from tests.distributed.servers import faulty_proxy
from turnloom.cli import run
from turnloom.storage.lock import lock
from turnloom.storage.sources import read_bytes, walk
from turnloom.storage.store import Store


def test_s3_gives_the_local_bytes_through_throttling_and_dropped_connections(seaweed, built_tones, monkeypatch):
    faults = {3: (503, "SlowDown"), 17: "drop"}
    with faulty_proxy(seaweed, lambda number: faults.get(number % 40)) as port:
        use_s3(monkeypatch, port)
        turnloom.build("table", "s3://data/in/table.csv", "s3://data/rough", settings=GIVEN, workers=2)
    use_s3(monkeypatch, seaweed)
    assert digests("s3://data/rough") == digests(built_tones)
    assert not any(SECRET.encode() in read_bytes(source) for source in walk("s3://data/rough/cache"))
    assert SECRET.encode() not in Store("s3://data/rough").read("dataset.json")
    assert [s["key"] for s in turnloom.load("s3://data/rough")] == [s["key"] for s in turnloom.load(built_tones)]


def test_gcs_gives_the_local_bytes_and_resumes(gcs, built_tones):
    turnloom.build("table", "gs://data/in/table.csv", "gs://data/out", settings=GIVEN, workers=2)
    assert digests("gs://data/out") == digests(built_tones)
    before = list(walk("gs://data/out/shards"))
    turnloom.build("table", "gs://data/in/table.csv", "gs://data/out", settings=GIVEN)
    assert list(walk("gs://data/out/shards")) == before


def test_credentials_that_expire_stop_the_run_and_the_next_one_resumes(seaweed, built_tones, monkeypatch, capsys):
    arguments = [
        "build",
        "table",
        "s3://data/in/table.csv",
        "s3://data/late",
        *(f"--set={k}={v}" for k, v in GIVEN.items()),
    ]
    with faulty_proxy(seaweed, lambda number: (400, "ExpiredToken") if number > 80 else None) as port:
        use_s3(monkeypatch, port)
        assert run(arguments) == 1
    use_s3(monkeypatch, seaweed, "wrong-secret")
    assert run(arguments) == 1
    errors = capsys.readouterr().err
    assert errors.count("Check the endpoint and the credentials") == 2
    assert not any(text in errors for text in (SECRET, "wrong-secret", "Traceback"))
    use_s3(monkeypatch, seaweed)
    assert run(arguments) == 0
    assert digests("s3://data/late") == digests(built_tones)


def test_a_listing_goes_past_a_thousand_keys(s3):
    s3.pipe({f"data/many/{number:04}.wav": b"x" for number in range(1100)} | {"data/many-more/a.wav": b"x"})
    assert [source.path for source in walk("s3://data/many")] == [f"s3://data/many/{n:04}.wav" for n in range(1100)]


def test_a_live_lease_refuses_and_a_dead_one_expires(s3):
    store = Store("s3://data/leased")
    with lock(store), pytest.raises(turnloom.TurnloomError, match="Another run"), lock(store):
        pass
    store.write("cache/lock", b"a run that was killed")
    with lock(store):
        assert store.read("cache/lock") != b"a run that was killed"
    assert not store.exists("cache/lock")

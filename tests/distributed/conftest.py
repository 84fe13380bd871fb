import json
import sys
from contextlib import suppress

import pytest

from tests.builders import server_program
from tests.distributed.servers import free_ports, process
from tests.end_to_end.kills import wait_until

SECRET = "dummy-secret-7f3a"


def use_s3(monkeypatch, port, secret=SECRET):
    s3fs = pytest.importorskip("s3fs")
    for name, value in {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": secret,
        "AWS_DEFAULT_REGION": "us-east-1",
    }.items():
        monkeypatch.setenv(name, value)
    s3fs.S3FileSystem.clear_instance_cache()
    return s3fs.S3FileSystem()


@pytest.fixture(scope="session")
def seaweed(tmp_path_factory, tones):
    """The port of a SeaweedFS S3 server whose bucket `data` holds the table `in/table.csv`."""
    weed = server_program("weed")
    if not weed:
        pytest.skip("run `make servers` to test against SeaweedFS")
    folder = tmp_path_factory.mktemp("seaweed")
    user = {"name": "test", "credentials": [{"accessKey": "dummy", "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    names = [f"{server}.port{kind}" for server in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    flags = ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-dir={folder}", "-s3", f"-s3.config={folder}/s3.json"]
    flags += ["-s3.port.iceberg=0", "-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=50"]
    flags += [f"-{name}={port}" for name, port in ports.items()]
    with process(weed, "server", *flags, port=ports["s3.port"], cwd=folder), pytest.MonkeyPatch.context() as patch:
        s3 = use_s3(patch, ports["s3.port"])

        def filled():
            with suppress(OSError):
                s3.makedirs("data", exist_ok=True)
                return s3.put(f"{tones.parent}/", "data/in/", recursive=True)

        wait_until(filled)
        patch.undo()
        yield ports["s3.port"]


@pytest.fixture
def s3(seaweed, monkeypatch):
    return use_s3(monkeypatch, seaweed)


@pytest.fixture
def gcs(tones, monkeypatch):
    """A GCS emulator whose bucket `data` holds the table `in/table.csv`."""
    gcsfs = pytest.importorskip("gcsfs")
    (port,) = free_ports(1)
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{port}")
    gcsfs.GCSFileSystem.clear_instance_cache()
    flags = "--host=127.0.0.1", f"--port={port}", "--in-memory", "--default-bucket=data"
    with process(sys.executable, "-m", "gcp_storage_emulator", "start", *flags, port=port):
        fs = gcsfs.GCSFileSystem(token="anon")
        for file in tones.parent.iterdir():
            fs.put_file(str(file), f"data/in/{file.name}")
        yield fs


@pytest.fixture(autouse=True)
def quick_leases(monkeypatch):
    monkeypatch.setattr("turnloom.storage.lock.RENEW_SECONDS", 1.0)

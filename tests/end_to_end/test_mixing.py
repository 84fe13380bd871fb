import shutil
from collections import Counter

import numpy as np
import pytest
import soundfile

import turnloom
from tests.builders import digests, manifest, read_samples
from turnloom.media.mixing import Mixer, Sound
from turnloom.media.noise import list_noise, noise_of_split
from turnloom.schemas.settings import MixSettings


@pytest.fixture(scope="module")
def musan(tmp_path_factory):
    """Steady noises, one that is mostly silence, and speech, which is no noise."""
    root = tmp_path_factory.mktemp("musan")
    rng = np.random.default_rng(0)
    for number, part in enumerate(["noise/free sound"] * 8 + ["music/fma"] * 2 + ["speech/librivox"]):
        (root / part).mkdir(parents=True, exist_ok=True)
        sound = rng.normal(0, 0.05, 22_050 * 2) * (np.arange(22_050 * 2) < (3000 if number % 3 == 0 else 1e9))
        soundfile.write(root / part / f"{number}.wav", sound, 22_050)
    return root


@pytest.fixture(scope="module")
def mixed(built_tones, musan, tmp_path_factory):
    out = shutil.copytree(built_tones, tmp_path_factory.mktemp("mixed") / "out")
    turnloom.pack(out, settings={"mix.noise": musan, "split.test": 0.33, "split.dev": 0})
    return out


def measured_snr(mixture, clean, record):
    speech = np.zeros(len(clean), bool)
    for word in record["words"]:
        speech[16 * word["start_ms"] : 16 * word["end_ms"]] = True
    return 10 * np.log10(np.mean(clean[speech] ** 2) / np.mean((mixture - clean)[speech] ** 2))


def test_packed_mixtures_have_their_snr_and_the_targets_labels(mixed, built_tones):
    plain = {sample["__key__"]: sample for sample in read_samples(built_tones)}
    rows = {row["key"]: row for row in manifest(mixed, "samples")}
    noise_splits = {}
    for sample in read_samples(mixed):
        row, mix = rows[sample["__key__"]], sample["json"]["mix"]
        original = plain[row["key"].removesuffix(f"_{row['variant']}")]
        assert all(np.array_equal(sample["npz"][name], array) for name, array in original["npz"].items())
        assert np.abs(sample["flac"]).max() < 1
        assert np.corrcoef(sample["clean.flac"], original["flac"])[0, 1] > 0.9999
        assert row["variant"] == (mix["condition"] if row["split"] == "test" else "")
        if mix["condition"] == "clean":
            assert np.array_equal(sample["flac"], sample["clean.flac"])
            continue
        assert measured_snr(sample["flac"], sample["clean.flac"], sample["json"]) == pytest.approx(
            mix["snr_db"], abs=0.1
        )
        for source in mix["sources"]:
            if mix["condition"] == "noise":
                assert noise_splits.setdefault(source, row["split"]) == row["split"]
            else:
                assert rows[source]["split"] == row["split"]
                assert rows[source]["conversation"] != row["conversation"]
    assert Counter(row["variant"] for row in rows.values()) == {"": 8, "clean": 4, "noise": 4, "speakers": 4}


def test_mixing_gives_the_same_bytes_again(mixed, tmp_path):
    out = shutil.copytree(mixed, tmp_path / "out", ignore=shutil.ignore_patterns("*.tar"))
    turnloom.pack(out, workers=1)
    assert digests(out) == digests(mixed)


def test_the_loader_mixes_afresh_each_epoch(built_tones, musan):
    clean = {sample["key"]: sample["audio"] for sample in turnloom.load(built_tones)}
    loader = turnloom.load(built_tones, mix={"noise": musan, "snr_min_db": 5})
    first, second = ({sample["key"]: sample for sample in loader} for _ in range(2))
    assert sum(first[key]["mix"] != second[key]["mix"] for key in clean) >= 9
    for key, sample in first.items():
        if sample["mix"]["snr_db"] is not None and np.abs(sample["audio"]).max() < 0.98:
            assert measured_snr(sample["audio"], clean[key], sample) == pytest.approx(sample["mix"]["snr_db"], abs=0.1)
    loader.set_epoch(0)
    assert all(np.array_equal(sample["audio"], first[sample["key"]]["audio"]) for sample in loader)


def test_shares_ranges_and_headroom():
    rng = np.random.default_rng(0)

    def sounds(persons):
        return [Sound(str(person), lambda: rng.normal(0, 0.1, 800).astype(np.float32), person) for person in persons]

    clean = np.sin(np.arange(1600, dtype=np.float32))
    record = {"start_frame": 0, "persons": ["a", "b"], "words": [{"start_ms": 0, "end_ms": 100}]}
    mixer = Mixer(MixSettings(), "train", sounds([None]), sounds("abccdefg"))
    mixtures = [mixer.mix(clean, record, rng) for _ in range(2000)]
    shares = {name: count / 2000 for name, count in Counter(m.record["condition"] for m in mixtures).items()}
    assert shares == pytest.approx({"clean": 0.2, "noise": 0.4, "speakers": 0.4}, abs=0.03)
    noisy = [m for m in mixtures if m.record["sources"]]
    assert np.quantile([m.record["snr_db"] for m in noisy], [0, 0.5, 1]) == pytest.approx([-8, 0, 8], abs=0.5)
    assert max(np.abs(m.audio).max() for m in noisy) < 1
    assert all(
        measured_snr(m.audio, m.gain * clean, record) == pytest.approx(m.record["snr_db"], abs=0.01) for m in noisy
    )
    voices = [m.record["sources"] for m in noisy if m.record["condition"] == "speakers"]
    assert {len(set(names)) for names in voices} == {1, 2, 3, 4}
    assert {name for names in voices for name in names} == set("cdefg")


def test_noise_files_are_in_one_split_each(musan):
    noise = list_noise(str(musan))
    parts = [noise_of_split(noise, split) for split in ("train", "dev", "test")]
    assert sorted(name for part in parts for name, _ in part) == sorted(name for name, _ in noise)
    assert list(map(len, parts)) == [8, 1, 1]
    with pytest.raises(turnloom.UsageError, match="three files"):
        noise_of_split(noise[:2], "test")

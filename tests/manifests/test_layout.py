import random

from turnloom.manifests.layout import plan_shards
from turnloom.schemas.annotations import Ref
from turnloom.schemas.samples import Sample
from turnloom.schemas.settings import ShardSettings

REF = Ref("", 0, 0, "")
RANDOM = random.Random(0)
SAMPLES = [
    Sample(f"k{n}", "dual", "test" if n < 40 else "train", f"c{n // 8}", "a", "a", "", 0, 5, REF, False, size)
    for n, size in enumerate(RANDOM.randint(100_000, 2_000_000) for _ in range(800))
]


def test_shards_are_even_shuffled_and_independent_of_order():
    plans = plan_shards(SAMPLES, ShardSettings(size_mb=100), 0)
    train = [plan for plan in plans if plan.split == "train"]
    assert [plan.path for plan in train] == [f"shards/dual/train-{n:06d}.tar" for n in range(8)]
    sizes = [sum(sample.bytes for sample in plan.samples) for plan in train]
    assert max(sizes) < 1.01 * min(sizes)
    assert sorted(s.key for plan in plans for s in plan.samples) == sorted(s.key for s in SAMPLES)
    assert all(len({sample.conversation for sample in plan.samples[:10]}) >= 8 for plan in train)
    assert plan_shards(SAMPLES[::-1], ShardSettings(size_mb=100), 0) == plans


def test_a_given_count_leaves_no_shard_empty():
    assert [plan.split for plan in plan_shards(SAMPLES, ShardSettings(count=3), 0)] == ["test"] + ["train"] * 3
    assert len(plan_shards(SAMPLES[-2:], ShardSettings(count=3), 0)) == 2

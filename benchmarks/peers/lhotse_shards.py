"""Lhotse cutting each channel into windows and writing them as FLAC to WebDataset, a process per core.

python -m benchmarks.peers.lhotse_shards OUT_DIR FILES...
"""

import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from lhotse import CutSet, Recording
from lhotse.dataset.webdataset import export_to_webdataset

WINDOW_SECONDS = 163.84


def write(files: list[str], shard: Path) -> None:
    cuts = CutSet.from_cuts(cut for file in files for cut in Recording.from_file(file).to_cut().to_mono())
    export_to_webdataset(cuts.cut_into_windows(WINDOW_SECONDS), str(shard), verbose=False, fault_tolerant=False)


if __name__ == "__main__":
    out, files, cores = Path(sys.argv[1]), sys.argv[2:], len(os.sched_getaffinity(0))
    out.mkdir(exist_ok=True)
    with ProcessPoolExecutor(cores) as pool:
        list(pool.map(write, [files[n::cores] for n in range(cores)], [out / f"{n}.tar" for n in range(cores)]))

"""Small video files for the tests of video and lips."""

from fractions import Fraction

import av
import numpy as np

from turnloom.storage.sources import stat


def write_video(path, images, times=None, *, rate=25, codec="libx264", audio_s=0, rotation=0, hflip=False, **stream):
    """Write grey images, at `times` in seconds if given, and return the Source. `stream` sets the encoder's fields."""
    fields = {"pix_fmt": "yuv420p", "color_range": 1, **stream}
    tick = Fraction(1, 30_000) if times else 1 / Fraction(rate)
    options = {"movflags": "faststart"} if path.suffix == ".mp4" else {}
    with av.open(str(path), "w", options=options) as container:
        quality = {"libx264": {"crf": "12", "preset": "ultrafast"}}.get(codec, {})
        video = container.add_stream(codec, rate=rate, options=quality, time_base=tick)
        video.height, video.width = images[0].shape
        video.thread_count = 1
        for name, value in fields.items():
            setattr(video.codec_context, name, value)
        if rotation or hflip:
            video.set_display_rotation(rotation, hflip=hflip)
        if audio_s:
            audio = container.add_stream("pcm_s16le", rate=8000, layout="mono")
            sound = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * audio_s), np.int16), format="s16", layout="mono")
            sound.sample_rate, sound.pts = 8000, 0
            container.mux(audio.encode(sound))
        for index, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), format="gray")
            frame = frame.reformat(format=fields["pix_fmt"], src_color_range=2, dst_color_range=fields["color_range"])
            frame.pts, frame.time_base = round(times[index] / tick) if times else index, tick
            container.mux(video.encode(frame))
        container.mux(video.encode(None))
    return stat(str(path))

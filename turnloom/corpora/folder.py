"""Any folder of recordings: each file is a conversation, and each distinct channel a speaker."""

from collections.abc import Iterator

from turnloom.corpora.listing import MEDIA, alone, is_media, may_be_video, relative
from turnloom.media.headers import has_moving_picture
from turnloom.schemas.inputs import Conversation, Item, Reject, Track, Unit
from turnloom.schemas.settings import Settings
from turnloom.storage.sources import walk

LAYOUT = "audio or video files (.wav, .flac, .mp3, .mp4, .mov and the like) at any depth"
PATTERN = MEDIA


def list_items(root: str, settings: Settings) -> Iterator[Unit | Reject]:
    for source in filter(is_media, walk(root)):
        yield alone(Item(relative(source, root), {"media": source}))


def read(item: Item) -> Conversation:
    from turnloom.media.audio import distinct_channels

    source = item.files["media"]
    channels = distinct_channels(source)
    # Nothing says whose face is in the picture when there are several speakers.
    video = source if len(channels) == 1 and may_be_video(source) and has_moving_picture(source) else None
    tracks = (
        Track(str(channel or 0), f"{item.id}#{channel or 0}", source, channel, video=video) for channel in channels
    )
    return Conversation(item.id, tuple(tracks))

"""Speech that no word covers yet. It becomes words where it can, and is doubted where it cannot."""

from turnloom.annotators.words.clips import Clip, clip_spans
from turnloom.annotators.words.drafts import Channel, Utterance
from turnloom.formats.text import spoken_forms
from turnloom.models.sphinx import load_sphinx
from turnloom.schemas.labels import Span
from turnloom.schemas.spans import merge, subtract

_PHRASES = ("yeah", "mhm", "uh-huh", "okay", "right", "yes", "oh", "uh", "um", "hmm", "mm", "no", "sure", "wow", "yep")
_FILLERS = ("uh", "um")
_LONGEST_PHRASE_MS = 1000
_SURE = 0.5
_SURE_OF_PEOPLE = 0.7
_DOUBT_MS = 150
_WORD_MS = 40
_LINE_MS = 500
_NOISE_MS = 200


def covered(channel: Channel) -> list[Span]:
    """Where the known words are. This never depends on `words.timing`, so neither does what Whisper is asked."""
    spans = []
    for utterance in channel.utterances:
        if utterance.words:
            spans += [(word.start_ms - _WORD_MS, word.end_ms + _WORD_MS) for word in utterance.words]
        elif utterance.source == "whisper":
            spans += [(time.start_ms - _LINE_MS, time.end_ms + _LINE_MS) for time in utterance.prior if time]
        else:
            spans.append((utterance.span.start_ms - _LINE_MS, utterance.span.end_ms + _LINE_MS))
    return merge(spans)


def leftovers(channel: Channel, speech: list[Span] | None = None) -> list[Span]:
    """The speech that is neither a word nor a sound that the transcript notes."""
    noted = [(start - _NOISE_MS, end + _NOISE_MS) for start, end in (*channel.noises, *channel.doubtful)]
    return subtract(channel.activity.speech if speech is None else speech, [*covered(channel), *noted])


def omitted_clips(channel: Channel, least_ms: int) -> list[Clip]:
    """Clips of the leftovers that hold `least_ms` of sure speech, which stop short of the words around them."""
    words = [(start + _WORD_MS, end - _WORD_MS) for start, end in covered(channel)]
    stretches = [span for span in leftovers(channel) if channel.activity.weight_ms(*span) > 50]
    return [
        Clip(channel, channel.tracks[0].speaker, span)
        for span in subtract(clip_spans(channel, stretches), words)
        if channel.activity.weight_ms(span.start_ms + _WORD_MS, span.end_ms - _WORD_MS) >= least_ms
    ]


def recover_backchannels(channel: Channel) -> None:
    """Name the short voiced leftovers that are a backchannel or a filler.

    Where people wrote the transcript, only what lies outside their lines is tried, and more certainty is asked.
    """
    activity = channel.activity
    speech = activity.speech if channel.by_hand else merge([*activity.speech, *activity.murmurs])
    stretches = leftovers(channel, speech)
    if channel.by_hand:
        outside = set(subtract(stretches, [utterance.extent for utterance in channel.utterances]))
        stretches = [span for span in stretches if span in outside]
    words = [(start + _WORD_MS, end - _WORD_MS) for start, end in covered(channel)]
    whole = set(speech)
    for span in stretches:
        if 120 <= span.end_ms - span.start_ms <= _LONGEST_PHRASE_MS and activity.is_voiced(*span):
            rooms = subtract([channel.window(span, 120)], words)
            window = next(room for room in rooms if room.start_ms <= span.start_ms < room.end_ms)
            # What runs into a word is far more often a filler, or that word's own end, than anything else.
            if utterance := _name(channel, window, _PHRASES if span in whole else _FILLERS):
                channel.utterances.append(utterance)


def _name(channel: Channel, window: Span, phrases: tuple[str, ...]) -> Utterance | None:
    samples = channel.activity.clip(*window)
    choice = load_sphinx().choose(samples, spoken_forms(_PHRASES))
    if not choice or choice[0] not in phrases or choice[1] < (_SURE_OF_PEOPLE if channel.by_hand else _SURE):
        return None
    if not (found := load_sphinx().align(samples, [choice[0]])):
        return None
    utterance = Utterance(channel.tracks[0].speaker, [choice[0]], [choice[0]], window, "en", "sphinx", inset=True)
    span = (window.start_ms + found[0].start_ms, window.start_ms + found[0].end_ms)
    utterance.words = [utterance.word(0, span, "sphinx", choice[1])]
    return utterance


def doubt_leftovers(channel: Channel) -> None:
    """A noted sound explains a laugh, but not seconds of speech."""
    weight_ms = channel.activity.weight_ms
    doubted = [span for span in leftovers(channel) if weight_ms(*span) >= _DOUBT_MS]
    doubted += [span for span in subtract(channel.activity.speech, covered(channel)) if weight_ms(*span) >= 1200]
    channel.doubtful += doubted

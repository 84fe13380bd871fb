"""Which speech goes to Whisper, and in which language. A window costs the same however empty, so rounds are few."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from turnloom.annotators.words.align import fit
from turnloom.annotators.words.clips import WINDOW_MS, Clip, clip_spans, one_window
from turnloom.annotators.words.drafts import Channel, Utterance
from turnloom.annotators.words.language import UNKNOWN, has_english_words, looks_english, other_language, plain
from turnloom.annotators.words.recognise import Recogniser, belief, checked_utterance
from turnloom.annotators.words.recover import omitted_clips
from turnloom.models.whisper import Recognised
from turnloom.schemas.labels import Span
from turnloom.schemas.spans import merge, total_ms

_WORTH_A_CALL_MS = 400
_WORTH_A_SECOND_CALL_MS = 1200
_WORTH_A_PLACE_MS = 200
_GOOD_FIT = 0.8
_ENGLISH_FIT, _ENGLISH_BELIEF = 0.75, 0.84

Heard = dict[Clip, tuple[Recognised, Utterance | None]]


def recognise_speech(conversations: Sequence[Sequence[Channel]], recogniser: Recogniser, required: str | None) -> None:
    """Recognise untranscribed channels and what transcripts omit, and settle each channel's language.

    A long unit whose sample is wholly in another language than the `required` one is heard no further.
    """
    channels = [channel for conversation in conversations for channel in conversation]
    whole = [clip for channel in channels if not channel.transcribed for clip in _all_speech(channel)]
    heard = _hear_as_english(recogniser, conversations, _sample(whole))
    english = not heard or _language(heard) == "en"
    if heard and required and _language(heard) != required and not any(_misheard({c: heard[c]}) for c in heard):
        for channel in channels:
            channel.language = channel.language or _language(heard)
        return
    omitted = _omitted([channel for channel in channels if channel.transcribed], 0 if whole else _WORTH_A_CALL_MS)
    rest = [clip for clip in whole if clip not in heard] + omitted
    heard |= _hear_as_english(recogniser, conversations, rest) if english else _hear(recogniser, rest)
    undetected = _undetected(conversations, heard)
    for own in undetected:
        if len(undetected) > 1 and _misheard(own):
            own.update(_hear(recogniser, list(own)))
            heard.update(own)
    _settle_languages(undetected, heard, recogniser)
    _keep(heard)


def _hear_as_english(
    recogniser: Recogniser, conversations: Sequence[Sequence[Channel]], clips: Sequence[Clip]
) -> Heard:
    """Detecting a language costs a whole window, so it is done only for conversations that do not align as English."""
    heard = _hear(recogniser, [clip for clip in clips if clip.channel.language in (None, "en")], "en")
    unsure = {clip for own in _undetected(conversations, heard) if not _is_english(own) for clip in own}
    passed = [clip for clip in heard if not clip.channel.language and clip not in unsure]
    heard |= _hear(recogniser, [clip for clip in clips if clip in unsure or clip not in heard])
    # The clips of one video nearly always share a language, so those that passed may have done so by luck.
    return heard | _hear(recogniser, passed) if any(heard[clip][0].language != "en" for clip in unsure) else heard


def _is_english(own: Heard) -> bool:
    """Told that another language is English, Whisper translates it or spells it as it sounds.

    A translation can fit the sound where the two languages share words, but Whisper is less sure of it.
    """
    scores = [(fit(utterance), belief(heard)) for heard, utterance in own.values()]
    fitting, believed = np.average(scores, axis=0, weights=[clip.length_ms for clip in own])
    words = plain([word.word for heard, _ in own.values() for word in heard.words])
    return fitting >= _ENGLISH_FIT and believed >= _ENGLISH_BELIEF and looks_english(words)


def _sample(clips: Sequence[Clip]) -> list[Clip]:
    """A window of clips from all over a unit of unknown language, if that is long enough to gain by it."""
    clips = [clip for clip in clips if not clip.channel.language]
    n_windows = total_ms(clip.span for clip in clips) // WINDOW_MS
    if n_windows < 2:
        return []
    spread = [clip for first in range(n_windows) for clip in clips[first::n_windows]]
    return one_window(spread)


def _undetected(conversations: Sequence[Sequence[Channel]], heard: Heard) -> list[Heard]:
    """What was heard of each conversation whose language nobody stated."""
    owners = {channel: index for index, conversation in enumerate(conversations) for channel in conversation}
    groups: dict[int, Heard] = {}
    for clip, result in heard.items():
        if not clip.channel.language:
            groups.setdefault(owners[clip.channel], {})[clip] = result
    return list(groups.values())


def recognise_again(channels: Sequence[Channel], recogniser: Recogniser) -> None:
    """Whisper sometimes skips a sentence, and seldom skips it again in another window."""
    _keep(_hear(recogniser, _omitted([each for each in channels if not each.by_hand], _WORTH_A_SECOND_CALL_MS)))


def _all_speech(channel: Channel) -> list[Clip]:
    """On a shared channel, only the times of a speaker's lines tell whose speech is whose."""
    if not channel.shared:
        return [Clip(channel, channel.tracks[0].speaker, span) for span in clip_spans(channel, channel.activity.speech)]
    clips = []
    for track in channel.tracks:
        times = [(line.start_ms, line.end_ms) for line in track.lines or ()]
        for start, end in merge((start, end) for start, end in times if start is not None and end is not None):
            spans = clip_spans(channel, channel.activity.speech_in(start, end))
            clips += [Clip(channel, track.speaker, Span(max(a, start - 40), min(b, end + 40))) for a, b in spans]
    return sorted(clips, key=lambda clip: clip.span)


def _omitted(channels: Sequence[Channel], worth_ms: int) -> list[Clip]:
    """Nothing, unless one clip is worth a call. Then smaller ones ride along."""
    clips = [clip for channel in channels if not channel.shared for clip in omitted_clips(channel, _WORTH_A_PLACE_MS)]
    return clips if any(clip.channel.activity.weight_ms(*clip.span) >= worth_ms for clip in clips) else []


def _hear(recogniser: Recogniser, clips: Sequence[Clip], language: str | None = None) -> Heard:
    results = recogniser.hear(clips, language).items()
    return {clip: _checked(clip, heard, not (language or clip.channel.language)) for clip, heard in results}


def _checked(clip: Clip, heard: Recognised, detected: bool) -> tuple[Recognised, Utterance | None]:
    """Whisper can call a clip English and then write down the other language that it hears."""
    utterance = checked_utterance(clip, heard)
    if detected and heard.language == "en" and len(heard.words) >= 5 and fit(utterance) < _GOOD_FIT:
        words = plain([word.word for word in heard.words])
        if not looks_english(words):
            heard = Recognised(heard.words, other_language(words) or UNKNOWN)
            utterance = checked_utterance(clip, heard)
    return heard, utterance


def _keep(heard: Heard) -> None:
    for clip, (_, utterance) in heard.items():
        if utterance:
            clip.channel.utterances.append(utterance)


def _language(own: Heard) -> str:
    """The language of most of the speech."""
    lengths: Counter[str] = Counter()
    for clip, (heard, _) in own.items():
        lengths[heard.language] += clip.length_ms if heard.words else 1
    return lengths.most_common(1)[0][0]


def _misheard(own: Heard) -> bool:
    """Whether a conversation may have taken its language from others in its windows.

    Whisper then translates it, which the aligner notices, or writes it as it is, or leaves it out.
    """
    if len({heard.language for heard, _ in own.values()}) > 1:
        return True
    heard, _ = own[max(own, key=lambda clip: clip.length_ms)]
    if heard.language == "en":
        return not _is_english(own)
    return belief(heard) < 0.4 or has_english_words(plain([word.word for word in heard.words]))


def _settle_languages(conversations: list[Heard], heard: Heard, recogniser: Recogniser) -> None:
    """A window of backchannels can be detected as anything, so clips of a minority language are heard again."""
    odd: dict[str, list[Clip]] = {}
    for own in conversations:
        language = _language(own)
        for clip, (result, _) in own.items():
            clip.channel.language = language
            if result.language != language:
                odd.setdefault(language, []).append(clip)
    for language, clips in odd.items():
        for clip, again in _hear(recogniser, clips, language).items():
            translated = language == "en" and fit(again[1]) < _GOOD_FIT and belief(heard[clip][0]) > 0.6
            if not translated and belief(again[0]) >= belief(heard[clip][0]) - 0.1:
                heard[clip] = again

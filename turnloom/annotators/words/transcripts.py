"""From a channel's supplied transcripts to utterances that lie where they were spoken."""

from collections.abc import Sequence
from itertools import pairwise

from turnloom.annotators.words.activity import Activity
from turnloom.annotators.words.align import align_lines
from turnloom.annotators.words.clips import Audio, Clip, clip_spans
from turnloom.annotators.words.drafts import Channel, Utterance, fill_gaps
from turnloom.annotators.words.hops import hops
from turnloom.annotators.words.lines import LEAST_WORD_MS, PAST_AUDIO_MS, past_audio, read_lines
from turnloom.annotators.words.pieces import LONGEST_MS, cut, matched_times
from turnloom.annotators.words.recognise import Recogniser, to_utterance
from turnloom.models.spotter import spot_words
from turnloom.schemas.inputs import Track
from turnloom.schemas.labels import Span

_LONGEST_GIVEN_MS = 2000
_BRISK_WORD_MS = 200


def keep_given(channel: Channel) -> None:
    """The corpus's own times. Words that have none are spread between the others, and doubted."""
    for track in channel.tracks:
        for utterance in _read(channel, track)[0]:
            times = fill_gaps(utterance.spoken, utterance.prior, utterance.span)
            for index, (time, given) in enumerate(zip(times, utterance.prior, strict=True)):
                outlying = track.machine_text and time.end_ms - time.start_ms > _LONGEST_GIVEN_MS
                confidence = float(bool(given) and not outlying)
                utterance.words.append(utterance.word(index, time, "given" if given else "interpolated", confidence))
                utterance.doubted += [index] * outlying
            utterance.inset = True
            channel.utterances.append(utterance)


def place_transcripts(channel: Channel, recogniser: Recogniser) -> None:
    """Cut the lines into utterances. English ones are timed too, which shows what speech they leave out."""
    for track in channel.tracks:
        utterances, loose = _read(channel, track)
        pieces = [
            piece
            for utterance in utterances
            for piece in _pieces(channel, track, utterance, utterance in loose, recogniser)
        ]
        _mark_insets(pieces)
        channel.utterances += pieces
    if channel.shared:
        channel.utterances.sort(key=lambda utterance: utterance.span.start_ms)
    if channel.language == "en":
        align_lines(channel, channel.utterances)


def _read(channel: Channel, track: Track) -> tuple[list[Utterance], set[Utterance]]:
    reading = read_lines(track, channel.language or "en", channel.activity.duration_ms)
    channel.noises += reading.noises
    channel.doubtful += reading.unclear
    return reading.utterances, set(reading.loose)


def _mark_insets(pieces: Sequence[Utterance]) -> None:
    """A line that lies well inside an earlier one was said in the middle of it, not after it."""
    end_ms = 0
    for piece in pieces:
        piece.inset = piece.span.end_ms < end_ms - 700
        end_ms = max(end_ms, piece.span.end_ms)


def _pieces(channel: Channel, track: Track, line: Utterance, loose: bool, recogniser: Recogniser) -> list[Utterance]:
    activity = channel.activity
    speech = activity.speech_in(*line.span)
    if loose and speech:
        line.span = Span(speech[0].start_ms, speech[-1].end_ms)
    crowded = len(line.spoken) * _BRISK_WORD_MS > line.span.end_ms - line.span.start_ms + PAST_AUDIO_MS
    unbounded = loose and (channel.shared or crowded)
    if any(line.prior):
        known = line.prior
    elif unbounded or line.span.end_ms - line.span.start_ms > LONGEST_MS:
        known = _anchors(channel, line, speech, recogniser)
        _check_end(track, activity, known)
    else:
        return [line] if not track.machine_text or activity.strong[hops(*line.span)].any() else []
    rough = fill_gaps(line.spoken, known, line.span, activity)
    if not track.machine_text or not any(line.prior):
        return cut(line, rough, known)
    return [
        piece
        for first, last in _heard_runs(activity, rough)
        for piece in cut(line.part(first, last, line.span), rough[first:last], known[first:last])
    ]


def _anchors(channel: Channel, line: Utterance, speech: list[Span], recogniser: Recogniser) -> list[Span | None]:
    """Rough times for the words that a recogniser also finds. No recognised word is kept."""
    clips = [Clip(channel, line.speaker, span) for span in clip_spans(channel, speech)]
    heard: list[tuple[str, Span]] = []
    if line.language == "en":
        for clip, found in zip(clips, spot_words(" ".join(line.spoken).split(), Audio(clips)), strict=False):
            at = clip.span.start_ms
            heard += [(word, Span(at + start, at + end)) for word, start, end in found]
    else:
        for clip, result in recogniser.hear(clips).items():
            utterance = to_utterance(clip, result)
            heard += [(word, span) for word, span in zip(utterance.spoken, utterance.prior, strict=True) if span]
    return matched_times(line.spoken, heard, least=min(len(line.spoken), 2))


def _check_end(track: Track, activity: Activity, known: Sequence[Span | None]) -> None:
    """An untimed transcript runs past its audio when the words after the last one found have no room."""
    for n_left, time in enumerate(reversed(known)):
        if time:
            if n_left * 2 * LEAST_WORD_MS > activity.duration_ms - time.end_ms + 2 * PAST_AUDIO_MS:
                raise past_audio(track, activity.duration_ms, f"{n_left} words of the transcript are still to come")
            return


def _heard_runs(activity: Activity, times: Sequence[Span]) -> list[tuple[int, int]]:
    """The runs of a machine's words that are the speaker's, rather than bleed or inventions in silence."""
    own = [_is_own(activity, time) for time in times]
    for index in range(1, len(own) - 1):  # One weak word in the middle of a phrase is the speaker's too.
        own[index] |= own[index - 1] and own[index + 1] and times[index + 1][0] - times[index - 1][1] < 600
    edges = [index for index in range(len(own) + 1) if own[index : index + 1] != own[max(index - 1, 0) : index]]
    return [(first, last) for first, last in pairwise(edges) if own[first]]


def _is_own(activity: Activity, time: Span) -> bool:
    window = hops(*time)
    if activity.bleed[window].sum() > 0.7 * len(activity.bleed[window]):
        return bool(activity.speaking[window].sum() >= 12)  # A word of outlying length is mostly something else.
    return bool(activity.strong[window].any() or activity.speech_in(time.start_ms - 150, time.end_ms + 150))

"""Decides whether a regular expression can match a line of log_templates.py.

A hole takes whatever a wildcard, a class or a capture asks for. Of the pattern's own text it takes
only what stands where a value would: after `=`, `: ` or a class, up to the next space. All other
words, and every space and `=`, must be the engine's, in the same order and in one message.

So a match proves that a logger call at INFO or above has the pattern's wording, and it catches a
line that is reworded, removed or lowered to DEBUG. It does not prove that the call is reached, that
it speaks of the thing we think, or that a value has the shape that the pattern expects. A miss can
be false, where a message is put together in another file.
"""

import functools
import re
from collections import defaultdict
from re import _parser as syntax

from log_templates import HOLE

# What the pattern has just matched, which says whether its next letter may be part of a value.
PROSE, COLON, VALUE = range(3)
CATEGORIES = {"DIGIT": r"\d", "SPACE": r"\s", "WORD": r"\w"}


def in_class(items, char):
    found = False
    for kind, value in items:
        if kind is syntax.LITERAL:
            found |= ord(char) == value
        elif kind is syntax.RANGE:
            found |= value[0] <= ord(char) <= value[1]
        elif kind is syntax.CATEGORY:
            plain = bool(re.match(CATEGORIES[value.name.rpartition("_")[2]], char))
            found |= plain != ("_NOT_" in value.name)
    return found != (items[0][0] is syntax.NEGATE)


class Line:
    """A state maps each context to the positions that a match may have reached, as bits."""

    def __init__(self, text):
        self.places = defaultdict(int)
        for index, char in enumerate(text):
            self.places[char] |= 1 << index
        self.holes = self.places.pop(HOLE, 0)
        self.start = {PROSE: (2 << len(text)) - 1}
        self.end = 1 << len(text)

    def step(self, at, accepts, into_hole):
        fits = sum(bits for char, bits in self.places.items() if accepts(char))
        at = (at & fits) << 1 | (at & self.holes if into_hole else 0)
        return at | (at & self.holes) << 1

    def literal(self, state, char, captured):
        after = defaultdict(int)
        for context, at in state.items():
            is_word = char.isalnum() or char == "_"
            free = captured or (char not in " =" and (context == VALUE or not is_word))
            if char == " ":
                context = VALUE if context == COLON else PROSE
            else:
                context = {":": COLON, "=": VALUE}.get(char, PROSE if context == COLON else context)
            after[context] |= self.step(at, char.__eq__, free)
        return after

    def repeat(self, state, least, most, once):
        for _ in range(least):
            state = once(state)
        for _ in range(most - least):
            more = union([state, once(state)])
            if more == state:
                break
            state = more
        return state

    def run_of(self, at, accepts):
        """A class repeated without limit. The carry of an addition crosses a run in one step."""
        fits = self.holes | sum(bits for char, bits in self.places.items() if accepts(char))
        return at | ((at & fits) + fits) ^ fits

    def match(self, items, state, captured):
        for kind, value in items:
            if not (state := union([state])):
                break
            if kind is syntax.LITERAL:
                state = self.literal(state, chr(value), captured)
            elif accepts := class_of(kind, value):
                at = functools.reduce(int.__or__, state.values())
                state = {PROSE if kind is syntax.ANY else VALUE: self.step(at, accepts, True)}
            elif kind is syntax.SUBPATTERN:
                state = self.match(value[3], state, captured or value[0] is not None)
            elif kind is syntax.BRANCH:
                state = union([self.match(way, state, captured) for way in value[1]])
            elif kind in (syntax.MAX_REPEAT, syntax.MIN_REPEAT):
                least, most, body = value
                once = functools.partial(self.match, body, captured=captured)
                if most is syntax.MAXREPEAT and len(body) == 1 and (accepts := class_of(*body[0])):
                    state = self.repeat(state, least, least, once)
                    more = {c: self.run_of(at, accepts) for c, at in once(state).items()}
                    state = union([state, more])
                else:
                    state = self.repeat(state, least, most, once)
            elif value is syntax.AT_END:
                state = {context: at & self.end for context, at in state.items()}
            elif kind is not syntax.AT:  # the logger's prefix is not known, so ^ and \b pass
                raise re.error(f"RE2 has no {kind}")
        return union([state])


def class_of(kind, value):
    if kind is syntax.ANY:
        return lambda _: True
    if kind is syntax.NOT_LITERAL:
        return lambda char: ord(char) != value
    return functools.partial(in_class, value) if kind is syntax.IN else None


def union(states):
    merged = defaultdict(int)
    for state in states:
        for context, at in state.items():
            merged[context] |= at
    return {context: at for context, at in merged.items() if at}


def words_of(items):
    """The words that any matching line must have from the engine."""
    text = "".join(chr(value) if kind is syntax.LITERAL else HOLE for kind, value in items)
    return re.findall(r"(?:^|(?<!:) )'?(\w{2,})", text)


def where_logged(log, pattern):
    """The place of a logger call that the pattern can match, or None."""
    items = syntax.parse(pattern)
    any_case = items.state.flags & re.IGNORECASE
    words = [] if any_case else words_of(items)
    if not words:
        raise re.error("it needs a word of its own, in one case, outside any group")
    for place, text in log.lines(words):
        if all(word in text for word in words):
            line = Line(text)
            if line.match(items, line.start, False):
                return place
    return None

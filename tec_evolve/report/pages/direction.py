"""Right-to-left text, such as Arabic or Hebrew, keeps its own direction and leaves the text around it in order.

Each value that a template prints passes through `with_marks`. Only the finished page tells where a value landed, and
so whether a tag may stand there: `with_isolates` then replaces the marks. A `<pre>` needs none, since the style sheet
gives each of its lines its own direction. `screen.plain` escapes the control characters that override a direction.
"""

import re

from markupsafe import Markup

# Unicode keeps these two for a program's own use.
START, END = "\ufdd0", "\ufdd1"
RTL = "\u0590-\u08ff\u200f\ufb1d-\ufdcf\ufdf0-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff"
HAS_RTL = re.compile(f"[{RTL}]")
BEGINS_RTL = re.compile(rf"[\W\d_]*[{RTL}]")
# Within a left-to-right sentence: a quotation that begins right to left, or else such words and what lies between them.
RTL_STRETCH = re.compile(rf'(?<=")[{RTL}][^"]*(?=")|[{RTL}](?:[{RTL}\W\d_]*[{RTL}])?')
ENDS_AN_ISOLATE = re.compile(f"[{START}{END}\u2028\u2029]")
INVISIBLE_DIRECTION = re.compile("[\u061c\u200e\u200f\u2028\u2029]")
PLACES = re.compile(
    r"(?P<text_only><(?P<element>title|option|svg)\b.*?</(?P=element)>)"
    r"|(?P<as_it_is><(?P<block>pre|textarea)\b.*?</(?P=block)>|<[^>]*>)"
    f"|[{START}{END}]",
    re.DOTALL,
)
AS_TAGS = {START: "<bdi>", END: "</bdi>"}
AS_CHARACTERS = str.maketrans({START: "\u2068", END: "\u2069"})
DROPPED = str.maketrans("", "", START + END)


def with_marks(value: object) -> object:
    if not isinstance(value, str) or isinstance(value, Markup) or value.isascii():
        return value
    text = ENDS_AN_ISOLATE.sub(_escaped, value)
    if BEGINS_RTL.match(text):
        return START + text + END
    return RTL_STRETCH.sub(rf"{START}\g<0>{END}", text)


def with_isolates(page: str) -> str:
    return PLACES.sub(_isolated, page) if START in page else page


def diff_line(line: str) -> Markup:
    """Its sign stays at the left, and a character that would move others unseen is written out."""
    line = INVISIBLE_DIRECTION.sub(_escaped, line)
    if HAS_RTL.search(line) and line[0] in "+- ":
        return Markup("{}<bdi>{}</bdi>").format(line[0], line[1:])
    return Markup.escape(line)


def _isolated(found: re.Match[str]) -> str:
    if found["text_only"]:
        return found[0].translate(AS_CHARACTERS)
    if found["as_it_is"]:
        return found[0].translate(DROPPED)
    return AS_TAGS[found[0]]


def _escaped(found: re.Match[str]) -> str:
    return found[0].encode("unicode_escape").decode()

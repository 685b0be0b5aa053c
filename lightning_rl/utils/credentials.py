"""Telling a credential by its name or its form, and keeping it out of whatever is written or printed."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

SECRET = "<secret>"
REFERENCE = re.compile(r"(?<!\$)\$\{([A-Z_][A-Z0-9_]*)\}")  # to an environment variable

# Names are matched as lower-case words joined by underscores.
_PASSWORD = r"(password|passwd|passphrase|passcode|passkey|(^|_)pwd)s?"
_KEY_OF = "api|app|application|access|secret|private|auth|licen[cs]e|account|client|consumer|service|session|master"
_KEY_OF += "|admin|subscription|signing|encryption|ssh|sas|hmac|openai|anthropic|wandb|aws|azure"
_CREDENTIAL = re.compile(
    rf"({_PASSWORD}|secrets?|credentials?|token|(api|access|auth)_tokens|({_KEY_OF})_?keys?(_id)?"
    r"|(^|_)(auth|authorization|bearer|creds|jwt|pat|pw|sig)|^(session_|auth_)?cookies?"
    r"|^((db|user|admin|smtp|ftp|proxy)_)?pass)(_?\d+|_(value|str|string|hash|b64|base64|prod|dev|test|live))?$"
)
_OF_TEXT = "pad|padding|bos|eos|eot|sos|unk|unknown|sep|cls|mask|start|end|stop|special|first|last|next|per|blank"
_TEXT_TOKEN = re.compile(rf"(^|_)({_OF_TEXT}|max|min|empty|null|noop|image|action|goal|player|agent|target)_token")
# It has a long piece with digits in it, unlike a name such as halfcheetah-medium-v2.
_RANDOM = re.compile(r"(?=[\w+/=-]{20,}$)(?=.*[A-Za-z]).*(?<![^\W_])(?=[^\W_]{12})(?:[A-Za-z]*\d){2}")
_NO_VALUE = re.compile(r"|(?i:none|null|true|false)|<.*>|\[[A-Z]+\]")

# In each, the last group that matched is the credential.
_FORMS = re.compile(
    r"\w://[^\s/:@'\"]*:(?!\d+(?:/|\s|$))([^\s'\"]{1,2000})@"  # a URL's password, which may hold an @ or a slash
    r"|\w://([\w-]{20,})@"
    r"|\b(?:Bearer|Basic) ((?=\S*[\d=])[\w.~+/=-]{8,})"
    r"|hooks\.slack\.com/services/([\w/]+)|/api/webhooks/([\w/-]+)"
    r"|(-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*(?:-----END [A-Z ]*-----)?)"
    r"|\b((?:sk-|[sr]k_live_|gh[pousr]_|github_pat_|glpat-|hf_|xox[a-z]-|AIza)(?=[a-z_-]*[\dA-Z])[\w-]{20,})"
    r"|\b((?:AKIA|ASIA)[A-Z0-9]{16}\b|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"
)
_ASSIGNMENT = re.compile(
    r"""(?<![\w-])(?P<name>[\w-]++)(?:['"]?\s*=\s*|['"]?:\s++|['"]:)"""
    r"(?!(?<=: )[A-Za-z]+(?:: | [A-Za-z]+(?![^\s.,])))"  # a sentence, as in `bad token: expected a number`
    r"""(?=(?:'([^']*)'|"([^"]*)"|(?:(?:Bearer|Basic|Token)\s+)?(\$\{\w+\}|[^\s&;,'"{}\[\]()]+)))"""
)
SHORTEST_SOUGHT = 4  # a shorter value would be found in any message

_seen: dict[str, str] = {}  # the values that were hidden in this process, and what stands for each


@lru_cache(maxsize=4096)  # a long list asks once for each of its items
def _meaning(name: str) -> tuple[bool, bool, bool]:
    """Whether it makes a credential of any text, of a small number too, and of text that looks random."""
    words = re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name)).lower().strip("_")
    return (
        bool(_CREDENTIAL.search(words)) and not _TEXT_TOKEN.search(words),
        bool(re.search(f"{_PASSWORD}$", words)),
        words.endswith(("key", "token", "signature")),
    )


def is_credential(name: str, value: Any) -> bool:
    """Whether the name of a setting or an argument says that its value is one."""
    of_text, of_number, of_random_text = _meaning(name)
    if not (of_text or of_random_text) or value is None or isinstance(value, bool):
        return False
    if not isinstance(value, str):
        return of_number if abs(value) < 10**5 else of_text  # a game's secret number is small
    if REFERENCE.search(value) or _NO_VALUE.fullmatch(value):
        return False
    return of_text or bool(_RANDOM.match(value))


def remember(value: Any, stand_in: str = SECRET) -> str:
    """Have `scrubbed` find this value from now on, in whatever words a message puts it."""
    if len(text := str(value)) >= SHORTEST_SOUGHT and not re.fullmatch("<.*>", text):
        _seen[text] = stand_in
    return stand_in


def hidden(text: str, stand_in: Callable[[str], str] = remember) -> str:
    """Without the parts whose form marks them, such as a URL's password or `api_key=...`."""
    found = [*_FORMS.finditer(text)]
    found += [each for each in _ASSIGNMENT.finditer(text) if is_credential(each["name"], each[each.lastindex or 0])]
    pieces, end = [], 0
    for start, stop in sorted(each.span(each.lastindex or 0) for each in found):
        if stop > end and not REFERENCE.fullmatch(text[start:stop]):
            pieces += [text[end:start], stand_in(text[start:stop])] if start >= end else []
            end = stop
    return "".join(pieces) + text[end:]


def scrubbed(message: str) -> str:
    """For a message, which may quote a setting's value without its name."""
    for value in sorted((value for value in _seen if value in message), key=len, reverse=True):
        # A password such as `postgres` is hidden only in quotes, and 1234 not in a longer number.
        is_word = value.isalpha() and value.islower() and len(value) < 10
        edges = "(?<=['\"]){}(?=['\"])" if is_word else r"(?<![\d.]){}(?!\d)" if value.isdigit() else "{}"
        message = re.sub(edges.format(re.escape(value)), _seen[value], message)
    return hidden(message, lambda _: SECRET)

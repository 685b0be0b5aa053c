"""Telling a credential by its name or its form, and keeping it out of whatever is written or printed."""

import re
from collections.abc import Callable
from typing import Any

SECRET = "<secret>"
REFERENCE = re.compile(r"(?<!\$)\$\{([A-Z_][A-Z0-9_]*)\}")  # to an environment variable

# Names are matched as lower-case words joined by underscores.
_PASSWORD = r"(password|passwd|passphrase|passcode|(^|_)pwd|(^|_)pw)s?"
_KEY_OF = "api|app|application|access|secret|private|auth|licen[cs]e|account|client|consumer|service|session|master"
_KEY_OF += "|admin|subscription|signing|encryption|ssh|sas|hmac|openai|anthropic|wandb|aws|azure"
_CREDENTIAL = re.compile(
    rf"({_PASSWORD}|secrets?|credentials?|token|(api|access|auth)_tokens|({_KEY_OF})_?keys?(_id)?"
    r"|(^|_)(auth|authorization|bearer|creds|jwt|pat|sig)|^(session_|auth_)?cookies?"
    r"|^((db|user|admin|smtp|ftp|proxy)_)?pass)(_?\d+|_value|_str|_string|_hash|_b64|_base64)?$"
)
_OF_TEXT = "pad|padding|bos|eos|eot|sos|unk|unknown|sep|cls|mask|start|end|stop|special|first|last|next|per|blank"
_TEXT_TOKEN = re.compile(rf"(^|_)({_OF_TEXT}|max|min|empty|null|noop|image|action|goal|player|agent|target)_token")
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[A-Za-z0-9+/=-]{20,}")

# In each, the last group that matched is the credential.
_FORMS = re.compile(
    r"\w://[^\s/:@'\"]*:(?!\d+(?:/|\s|$))([^\s'\"]+)@"  # a URL's password, which may hold an @ or a slash itself
    r"|\w://([\w-]{20,})@"
    r"|\b(?:Bearer|Basic) ((?=\S*[\d=])[\w.~+/=-]{8,})"
    r"|hooks\.slack\.com/services/([\w/]+)|/api/webhooks/([\w/-]+)"
    r"|(-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*(?:-----END [A-Z ]*-----)?)"
    r"|\b((?:sk-|[sr]k_live_|gh[pousr]_|github_pat_|glpat-|hf_|xox[a-z]-|AIza)(?=[a-z_-]*[\dA-Z])[\w-]{20,})"
    r"|\b((?:AKIA|ASIA)[A-Z0-9]{16}\b|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"
)
_ASSIGNMENT = re.compile(
    r"""(?<![\w-])(?P<name>[\w-]++)(?:['"]?\s*=\s*|['"]?:\s+|['"]:)"""
    r"""(?=(?:'([^']*)'|"([^"]*)"|(?:Bearer\s+|Basic\s+)?(\$\{\w+\}|[^\s&;,'"{}\[\]()]+)))"""
)
SHORTEST_SOUGHT = 4  # a shorter value would be found in any message

_seen: dict[str, str] = {}  # the values that were hidden in this process, and what stands for each


def is_credential(name: str, value: Any) -> bool:
    """Whether the name of a setting or an argument says that its value is one."""
    words = re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name)).lower().strip("_")
    if isinstance(value, bool) or value in (None, ""):
        return False
    if isinstance(value, str) and (REFERENCE.search(value) or re.fullmatch(r"<.*>|\[[A-Z]+\]", value)):
        return False
    if isinstance(value, int | float) and abs(value) < 10**5:  # such as a game's secret number
        return bool(re.search(f"{_PASSWORD}$", words))
    if re.search(r"(key|signature)$", words) and isinstance(value, str) and _RANDOM.fullmatch(value):
        return True
    return bool(_CREDENTIAL.search(words)) and not _TEXT_TOKEN.search(words)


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
        # A password that is a plain word, such as `postgres`, is hidden only where it is quoted.
        edge = "['\"]" if value.isalpha() and value.islower() and len(value) < 10 else ""
        message = re.sub(f"(?<={edge}){re.escape(value)}(?={edge})", _seen[value], message)
    return hidden(message, lambda _: SECRET)

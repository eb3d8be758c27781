"""What file names say: their order, and which view of a dual-pixel pair they hold."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path, PurePath

from afcore.errors import InputError

NaturalKey = tuple[str | float, ...]

# A minus is a sign only where it cannot be a separator.
_NUMBER = re.compile(r"((?:(?<![^_ =/(])-)?\d+(?:\.\d+)?)")
_SIDE = re.compile(
    r"(?<![^\W\d_])(?i:left|right|l|r)(?![^\W\d_])"  # a word of its own
    r"|(?:(?<![^\W\d_])(?:left|right)|Left|Right)(?![a-z])"  # or part of a camelCase name
)
_SYSTEM_NAMES = ("__MACOSX", "@eaDir", "__pycache__", "lost+found", "System Volume Information")


def fold(name: str) -> str:
    """A name without the differences of case and accent encoding that file systems introduce."""
    in_any_locale = name.encode(errors="surrogateescape").decode(errors="replace")
    return unicodedata.normalize("NFKC", in_any_locale).casefold()


def natural_key(name: str) -> NaturalKey:
    """Sorts `img_2` before `img_10`, whatever the case or padding."""
    pieces = _NUMBER.split(fold(name))
    return tuple(float(piece) if place % 2 else piece for place, piece in enumerate(pieces))


def visible_entries(folder: Path) -> list[Path]:
    """A folder's entries in natural order, without hidden and system ones."""
    try:
        entries = [entry for entry in folder.iterdir() if not entry.name.startswith((".", "~$"))]
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}") from error
    entries = [entry for entry in entries if entry.name not in _SYSTEM_NAMES]
    return sorted(entries, key=lambda entry: (natural_key(without_suffix(entry.name)), entry.name))


def without_suffix(name: str) -> str:
    """A name without its file type. The decimals of `focus_0.25` are not one."""
    return re.sub(r"\.[A-Za-z]\w{0,4}$", "", name)


def side_of(name: str) -> str | None:
    """`l` or `r`, if a name or path marks a view by left, right, l or r. The last mark counts."""
    marks = _SIDE.findall(without_suffix(name))
    return marks[-1][0].lower() if marks else None


def exposure_name(path: str | PurePath) -> str:
    """What both views of an exposure share: the path without its side marks and file type."""
    parts = PurePath(_SIDE.sub("\0", without_suffix(str(path)))).parts
    kept = [re.sub(r"^\0[_\-. ]*|[_\-. ]*\0", "", part) for part in parts]
    return "/".join(part for part in kept if part)


def name_pattern(file: Path) -> str:
    """The letters of a file's name, which numbered frames share."""
    return re.sub(r"[\W\d_]", "", fold(file.stem))


def strays(files: Sequence[Path]) -> set[Path]:
    """Unnumbered pictures with names of their own among numbered ones, such as `preview.jpg`."""
    numbered = {file for file in files if re.search(r"\d", file.stem)}
    if len(numbered) < max(3, 0.6 * len(files)):
        return set()
    known = set(map(name_pattern, numbered))
    return {file for file in files if name_pattern(file) not in known}

"""Self-contained HTML reports: one file, pictures embedded, and all text escaped."""

import base64
import io
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from afcore.io.atomic import PathLike, atomic_path

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DOTS_PER_INCH = 130

Tone = bool | Literal["warning"] | None
"""Green, red, amber or no colour."""
_CLASSES: dict[Tone, str] = {True: "passed", False: "failed", "warning": "warning", None: ""}


class Link(NamedTuple):
    """A table's cell that leads to the heading with that anchor."""

    text: str
    anchor: str


def new_figure(width_in: float = 9.0, height_in: float = 3.5) -> "Figure":
    """A matplotlib figure that needs no display and leaves pyplot's global state alone."""
    from matplotlib.figure import Figure

    return Figure(figsize=(width_in, height_in), dpi=_DOTS_PER_INCH, layout="constrained")


class HtmlReport:
    """Collects blocks in order, then writes them. Every argument is plain text, never markup."""

    def __init__(self, title: str, subtitle: str = "") -> None:
        self._title, self._subtitle = title, subtitle
        self._blocks: list[dict[str, Any]] = []

    def heading(self, text: str, anchor: str = "") -> None:
        """Start a section."""
        self._blocks.append({"kind": "heading", "text": text, "anchor": anchor})

    def text(self, text: str) -> None:
        """Add a paragraph."""
        self._blocks.append({"kind": "text", "text": text})

    def items(self, items: Iterable[str]) -> None:
        """Add a bulleted list, unless it is empty."""
        if entries := list(items):
            self._blocks.append({"kind": "items", "entries": entries})

    def verdict(self, text: str, passed: Tone) -> None:
        """Add a coloured banner."""
        self._blocks.append({"kind": "verdict", "text": text, "tone": _CLASSES[passed]})

    def facts(self, facts: Mapping[str, object]) -> None:
        """Add a list of names and values."""
        self._blocks.append({"kind": "facts", "facts": dict(facts)})

    def table(
        self,
        header: Sequence[str],
        rows: Iterable[Sequence[object]],
        passed: Sequence[Tone] = (),
    ) -> None:
        """Add a table. `passed` tints each row."""
        cells = [
            [c if isinstance(c, Link) else Link("" if c is None else str(c), "") for c in row]
            for row in rows
        ]
        numeric = [
            all(row[column].text.lstrip("+-±")[:1] in "0123456789" for row in cells)
            for column in range(len(header))
        ]
        tones = [_CLASSES[tone] for tone in passed]
        self._blocks.append(
            {"kind": "table", "header": header, "rows": cells, "numeric": numeric, "tones": tones}
        )

    def figure(self, figure: "Figure", caption: str) -> None:
        """Add a plot. Put users' text in the caption, since matplotlib reads `$` as markup."""
        png = io.BytesIO()
        figure.savefig(png, format="png", metadata={"Software": None})
        encoded = base64.b64encode(png.getvalue()).decode()
        self._blocks.append({"kind": "figure", "png": encoded, "text": caption})

    def render(self) -> str:
        """The whole page."""
        import jinja2

        source = files("aftools.reports").joinpath("html_report.html").read_text(encoding="utf-8")
        template = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(source)
        return template.render(title=self._title, subtitle=self._subtitle, blocks=self._blocks)

    def write(self, path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
        """Write the page atomically, and never over `inputs`."""
        with atomic_path(path, inputs) as temporary:
            temporary.write_text(self.render(), encoding="utf-8", errors="replace")

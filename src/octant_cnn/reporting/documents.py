"""The report as Markdown and LaTeX."""

import re

from octant_cnn.reporting.layout import ABSENT, LEGEND, Grid, Section

SIGNATURE = "Written by octant-report, which replaces this file on its next run."
MARKDOWN_START = f"<!-- {SIGNATURE} -->"
LATEX_START = f"% {SIGNATURE}"


def _escape_markdown(text: str) -> str:
    text = re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def format_markdown(sections: list[Section]) -> str:
    blocks = [MARKDOWN_START, "# Octant-CNN report", LEGEND]
    for section in sections:
        blocks.append(f"## {_escape_markdown(section.title)}")
        if section.caveat:
            blocks.append(f"> {_escape_markdown(section.caveat)}")
        blocks += map(_escape_markdown, (section.conditions, section.summary))
        for grid in section.grids:
            rows = [grid.header, ["---"] * len(grid.header), *grid.rows]
            blocks.append("\n".join(f"| {' | '.join(map(_escape_markdown, r))} |" for r in rows))
        blocks += map(_escape_markdown, section.notes)
    return "\n\n".join(filter(None, blocks)) + "\n"


_LATEX_CHARACTERS = {
    **{character: "\\" + character for character in "#$%&_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # arguments of a preceding \\
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "`": r"\textasciigrave{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "''",
    "±": r"$\pm$",
    "°": r"$^\circ$",
    ABSENT: "--",
}
_MAX_LATEX_GRID_WIDTH = 130


def _escape_latex_character(character: str) -> str:
    # pdfLaTeX fails on a character that its fonts lack, so that is written as its code point.
    is_supported = character.isascii() or ("À" <= character <= "ÿ" and character not in "ÐÞðþ")
    return _LATEX_CHARACTERS.get(
        character, character if is_supported else f"(U+{ord(character):04X})"
    )


def _escape_latex(text: str) -> str:
    pieces = re.split(r"(?<=-)(?=-)", text)  # two hyphens would become a dash
    text = "{}".join("".join(map(_escape_latex_character, piece)) for piece in pieces)
    return re.sub(r"(?<!\S)-(?=\d)", "$-$", text)


def _format_latex_table(grid: Grid, caption: str, notes: list[str]) -> str:
    header, *rows = [" & ".join(map(_escape_latex, r)) + r" \\" for r in [grid.header, *grid.rows]]
    alignment = "l" * grid.label_column_count + "c" * (len(grid.header) - grid.label_column_count)
    lines = [
        r"\begin{table}[!htbp]",
        r"\centering\small",
        rf"\caption{{{_escape_latex(caption)}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        header,
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}}",
        *(rf"\par\smallskip{{\footnotesize {_escape_latex(note)}\par}}" for note in notes),
        r"\end{table}",
    ]
    return "\n".join(lines)


def format_latex(sections: list[Section]) -> str:
    """A complete document. Each `table` in it names its conditions, so it can be copied alone."""
    blocks = [
        LATEX_START,
        "\\documentclass{article}\n\\usepackage[margin=2cm]{geometry}\n"
        "\\usepackage{booktabs,graphicx}\n\\usepackage[labelformat=empty]{caption}",
        r"\begin{document}",
        _escape_latex(LEGEND),
    ]
    for section in sections:
        blocks.append(rf"\section*{{{_escape_latex(section.title)}}}")
        caption = re.sub(r"^Table \d+\. ", "", section.title)  # LaTeX numbers tables itself
        caption += f"; {section.conditions}" if section.conditions else ""
        caption += f". {section.caveat}" if section.caveat else ""
        blocks += [_escape_latex(section.summary)] if section.summary else []
        parts = [part for grid in section.grids for part in grid.split(_MAX_LATEX_GRID_WIDTH)]
        for part in parts:
            blocks.append(
                _format_latex_table(part, caption, section.notes if part is parts[-1] else [])
            )
        blocks.append(r"\clearpage")
    return "\n\n".join([*blocks, r"\end{document}"]) + "\n"

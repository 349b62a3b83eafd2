"""Joins the PTX of Triton's kernels in one module."""

import re

#: Comments and line information, which name folders of the machine that compiled.
_REMARKS = re.compile(r"//[^\n]*|^\s*\.(?:loc|file)\s[^\n]*|^\s*\.section\b[^}]*}", re.MULTILINE)
_ASSERT_FILE = re.compile(r"(assertFile_\d+)\[\d+\] = {[^}]*}")
_HEAD = re.compile(r"^\.(?:version|target|address_size)\s[^\n]*", re.MULTILINE)
_EXTERNAL = re.compile(r"^\.extern\s[^;]*;", re.MULTILINE)
_VARIABLE = re.compile(
    r"^(?:\.visible )?\.(?:global|const)\s[^=;]*?([\w$]+)\s*[\[=;]", re.MULTILINE
)
_FUNCTION = re.compile(r"^(?:\.\w+ )?\.func\s+(?:\([^)]*\)\s*)?([\w$]+)", re.MULTILINE)
_WORD = re.compile(r"(?<![\w$%.])[A-Za-z_$][\w$]*")


class Module:
    def __init__(self) -> None:
        self._symbols: dict[str, str] = {}
        self._heads: dict[str, None] = {}
        self._bodies: list[str] = []

    def add(self, name: str, ptx: str) -> str:
        """Takes the kernel `name`, unless it has that PTX already, and gives its symbol."""
        if ptx not in self._symbols:
            number = len(self._symbols)
            symbol = f"{name}__{number}" if name in self._symbols.values() else name
            self._symbols[ptx] = symbol
            text = _ASSERT_FILE.sub(r"\1[2] = {63}", _REMARKS.sub("", ptx))
            for shared in (_HEAD, _EXTERNAL):
                self._heads |= dict.fromkeys(" ".join(it.split()) for it in shared.findall(text))
                text = shared.sub("", text)
            own = _VARIABLE.findall(text) + _FUNCTION.findall(text)
            renamed = {it: f"{it}__{number}" for it in own} | {name: symbol}
            text = _WORD.sub(lambda word: renamed.get(word[0], word[0]), text)
            self._bodies += (line.rstrip() for line in text.splitlines() if line.strip())
        return self._symbols[ptx]

    def __str__(self) -> str:
        return "\n".join([*self._heads, *self._bodies, ""])

"""YAML 1.2, by ruamel.yaml: `1e-3` is a number, and `no` is a word."""

import io
import math

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode
from ruamel.yaml.representer import SafeRepresenter
from ruamel.yaml.resolver import VersionedResolver

from dsvm.errors import InputError

TAG = "tag:yaml.org,2002:"
_YAML_1_1 = VersionedResolver(version=(1, 1))


class _Constructor(SafeConstructor):
    def flatten_mapping(self, node: MappingNode) -> None:
        """The library's own check for repeated keys quotes their values, and passes over a mapping that has `<<`."""
        if not node.merge:
            names = set()
            for key in (key for key, _ in node.value if isinstance(key, ScalarNode)):
                if key.value in names:
                    raise MarkedYAMLError(problem=f"the key {key.value!r} comes twice", problem_mark=key.start_mark)
                names.add(key.value)
        super().flatten_mapping(node)


for _kind in ("timestamp", "value"):  # relics of YAML 1.1: a folder or a column may be called 2024-01-31, or =
    _Constructor.add_constructor(TAG + _kind, SafeConstructor.construct_yaml_str)


class _Representer(SafeRepresenter):
    """Writes what YAML 1.1 reads alike, since PyYAML is what most scripts would open the file with."""

    def unambiguous_str(self, text: str) -> ScalarNode:
        is_plain = _YAML_1_1.resolve(ScalarNode, text, (True, False)) == TAG + "str"
        return self.represent_scalar(TAG + "str", text, style=None if is_plain else "'")

    def unambiguous_float(self, number: float) -> ScalarNode:
        if math.isfinite(number) and "." not in repr(number):
            return self.represent_scalar(TAG + "float", repr(number).replace("e", ".0e"))
        return self.represent_float(number)


_Representer.add_representer(str, _Representer.unambiguous_str)
_Representer.add_representer(float, _Representer.unambiguous_float)


def _hint(text: str) -> str:
    """About the two faults that an editor does not show."""
    if "\N{NO-BREAK SPACE}" in text:
        return " (the text holds a no-break space, as from a web page: type a plain one)"
    return " (YAML is indented with spaces, not tabs)" if "\n\t" in text else ""


def parse_yaml(text: str | bytes, where: str) -> object:
    """The library's whole message quotes the line, which may hold a credential."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    try:
        return yaml.load(text)
    except MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{where}{line}: {error.problem}{_hint(getattr(error.problem_mark, 'buffer', ''))}") from None
    except (YAMLError, ValueError):
        raise InputError(f"{where} is not YAML text in UTF-8") from None


def to_yaml(value: object) -> str:
    yaml = YAML(typ="safe", pure=True)
    yaml.Representer = _Representer
    yaml.default_flow_style = False
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    text = io.StringIO()
    yaml.dump(value, text)
    return text.getvalue()

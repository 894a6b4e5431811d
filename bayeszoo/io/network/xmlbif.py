"""XMLBIF 0.3. In a <TABLE> the child's state changes fastest, and the first <GIVEN> slowest."""

from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from bayeszoo.core.network.named import Network
from bayeszoo.io.network.draft import Draft


def _tree(content: bytes, draft: Draft) -> tuple[Element, dict[Element, int]]:
    """The document and each element's line, which ElementTree's own parser does not keep."""
    builder, parser, lines = TreeBuilder(), expat.ParserCreate(), {}

    def start(tag: str, attributes: dict[str, str]) -> None:
        element = builder.start(tag.upper(), {key.upper(): value for key, value in attributes.items()})
        lines[element] = parser.CurrentLineNumber

    def entity(name: str, *_: object) -> None:
        raise draft.fault(
            parser.CurrentLineNumber, f"The file declares the entity {name!r}. Write its text out."
        )

    parser.StartElementHandler, parser.EndElementHandler = start, lambda tag: builder.end(tag.upper())
    parser.CharacterDataHandler, parser.EntityDeclHandler = builder.data, entity
    try:
        parser.Parse(content, True)
    except (expat.ExpatError, LookupError) as error:
        raise draft.fault(parser.CurrentLineNumber, f"This is not well-formed XML: {error}.") from None
    return builder.close(), lines


def parse(content: bytes, source: str) -> Network:
    draft = Draft(source, lambda line: max(line, 1))
    root, lines = _tree(content, draft)

    def texts(element: Element, tag: str) -> list[str]:
        return [(child.text or "").strip() for child in element.findall(tag)]

    def only(element: Element, tag: str) -> str:
        if len(found := texts(element, tag)) != 1:
            raise draft.fault(
                lines[element], f"A <{element.tag}> needs one <{tag}>, but this has {len(found)}."
            )
        return found[0]

    for variable in root.iter("VARIABLE"):
        name, kind = only(variable, "NAME"), variable.get("TYPE", "nature")
        if kind.lower() != "nature":
            raise draft.fault(
                lines[variable], f"{name!r} is a {kind} node, but only nature nodes can be read."
            )
        draft.declare(lines[variable], name, texts(variable, "OUTCOME"))
    for definition in root.iter("DEFINITION"):
        child, words = only(definition, "FOR"), only(definition, "TABLE").split()
        scope, size = draft.family(lines[definition], [*texts(definition, "GIVEN"), child])
        line = lines[definition.findall("TABLE")[0]]
        if len(words) != size:
            raise draft.fault(line, f"The table of {child!r} has {len(words)} entries but needs {size}.")
        draft.define(line, scope, draft.numbers(line, words))
    return draft.finish()

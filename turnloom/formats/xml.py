"""XML from a corpus, with no entities."""

from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from turnloom.schemas.errors import BadInput
from turnloom.schemas.inputs import Source
from turnloom.storage.sources import read_bytes

_LARGEST_BYTES = 64 << 20


def read_xml(source: Source) -> Element:
    """Names keep their prefixes, as in `nite:id`. Raises BadInput."""

    def refuse(name: str, *_: object) -> None:
        raise BadInput("bad_xml", f"{source}: declares the entity {name}, and entities are not expanded")

    if source.size > _LARGEST_BYTES:
        raise BadInput("too_large", f"{source}: is over the limit of {_LARGEST_BYTES >> 20} MB for XML")
    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler, parser.EntityDeclHandler = builder.data, refuse
    try:
        parser.Parse(read_bytes(source), True)
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise BadInput("bad_xml", f"{source}: not valid XML ({error})") from error
    return builder.close()

"""XMP, edited as text so that everything else in the packet keeps its bytes."""

import re

# Namespaces that describe data stored beside the primary image, which is not written.
_AUXILIARY_NAMESPACES = {
    b"http://ns.adobe.com/hdr-gain-map/1.0/": "HDR gain map",
    b"http://ns.apple.com/HDRGainMap/1.0/": "HDR gain map",
    b"http://ns.google.com/photos/1.0/depthmap/": "depth map",
    b"http://ns.google.com/photos/dd/1.0/depthmap": "depth map",
    b"http://ns.apple.com/depthData/1.0/": "depth map",
    b"http://ns.google.com/photos/1.0/image/": "second image",
    b"http://ns.google.com/photos/1.0/audio/": "audio",
    b"http://ns.google.com/photos/1.0/container/": None,
    b"http://ns.google.com/photos/dd/1.0/": None,
    b"http://ns.apple.com/pixeldatainfo/1.0/": None,
}
_AUXILIARY_PATTERNS = {
    rb"Semantic(?:=.|>)GainMap": "HDR gain map",
    rb"Semantic(?:=.|>)Depth|aux:(?:depth|disparity)": "depth map",
    rb"(?:MotionPhoto|MicroVideo)(?:=.|>)1": "motion photo video",
}
_STALE_PROPERTIES = (
    rb"(?:xmp|xap):Thumbnails|xmpNote:HasExtendedXMP|G?Camera:(?:MotionPhoto|MicroVideo)\w*+"
)
_NAMESPACE_DECLARATION = re.compile(rb"""\sxmlns:([\w.-]++)\s*+=\s*+["']([^"'<]*+)["']""")


def find_auxiliary_data(packet: bytes) -> set[str]:
    """The names of the gain maps, depth maps and other attachments that `packet` describes."""
    names = {name for uri, name in _AUXILIARY_NAMESPACES.items() if name and uri in packet}
    return names | {name for regex, name in _AUXILIARY_PATTERNS.items() if re.search(regex, packet)}


def set_property(packet: bytes, name: bytes, value: int) -> bytes:
    """Replace the integer property `name`, as an attribute or an element, if it exists."""
    return re.sub(rb"""(%b(?:\s*=\s*["']|>)\s*)\d+""" % name, rb"\g<1>%d" % value, packet)


def update_xmp(packet: bytes, size: tuple[int, int]) -> bytes:
    """`packet` for upright pixels of `size`, (width, height), that are stored alone."""
    names = [_STALE_PROPERTIES]
    for prefix, uri in sorted(set(_NAMESPACE_DECLARATION.findall(packet))):
        if uri.startswith(tuple(_AUXILIARY_NAMESPACES)):
            names += [re.escape(prefix) + rb":[\w.-]++", b"xmlns:" + re.escape(prefix)]
    pattern = b"|".join(names)
    packet = _remove_elements(packet, pattern)
    packet = re.sub(rb"""\s(?:%b)\s*+=\s*+(?:"[^"<]*+"|'[^'<]*+')""" % pattern, b"", packet)
    packet = set_property(packet, b"(?:tiff:ImageWidth|exif:PixelXDimension)", size[0])
    return set_property(packet, b"(?:tiff:Image(?:Length|Height)|exif:PixelYDimension)", size[1])


def _remove_elements(packet: bytes, name_pattern: bytes) -> bytes:
    """`packet` without the elements whose name matches, and without their children."""
    parts, depth, position = [], 0, 0
    for tag in re.finditer(rb"<(/?)(?:%b)(?=[\s/>])[^<>]*+>" % name_pattern, packet):
        if depth == 0:
            parts.append(packet[position : tag.start()])
        position = tag.end()
        depth = max(0, depth + (-1 if tag[1] else 0 if tag[0].endswith(b"/>") else 1))
    return b"".join([*parts, packet[position:]])

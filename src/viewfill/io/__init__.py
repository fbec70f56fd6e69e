"""File input and output. A format's library is imported only when a file needs it."""

from viewfill.io.discovery import find_images as find_images
from viewfill.io.discovery import find_light_fields as find_light_fields
from viewfill.io.images import Image as Image
from viewfill.io.images import read_image as read_image
from viewfill.io.images import write_image as write_image
from viewfill.io.read_input import InputInfo as InputInfo
from viewfill.io.read_input import probe_input as probe_input
from viewfill.io.read_input import read as read
from viewfill.io.read_input import read_scenes as read_scenes

"""Pictures, brought to a size and a format that models take."""

import base64
import io

from PIL import Image, ImageOps

from skilltrial.documents.content import MAX_PICTURES, MAX_PREVIEW_PICTURES, Content, Damaged, Picture, TooLarge

MAX_SIDE = 1280
MAX_PIXELS = 64_000_000
FRAMES_SHOWN = 4
FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "TIFF", "BMP", "ICO")

Image.init()  # Its plugins cannot be imported later.


def read(data: bytes, content: Content) -> None:
    content.is_picture = True
    try:
        image = _open(data)
        image.load()
    except (OSError, SyntaxError) as error:
        if getattr(error, "errno", None):  # The system refused something. Pillow's own errors have no number.
            raise
        raise Damaged("it cannot be opened as a picture") from error
    frames = getattr(image, "n_frames", 1)
    transparency = ", with transparency (shown on white)" if image.has_transparency_data else ""
    content.note(f"{image.format} picture, {image.width} x {image.height} pixels{transparency}")
    if frames == 1:
        add_picture(content, "the picture", image)
        return
    content.note(f"{frames} frames, the first for {image.info.get('duration')} ms; loop={image.info.get('loop')}")
    if frames > FRAMES_SHOWN:
        content.unshown = "the other frames"
    for index in sorted({step * (frames - 1) // (FRAMES_SHOWN - 1) for step in range(FRAMES_SHOWN)}):
        image.seek(index)
        add_picture(content, f"frame {index + 1}", image)


def add_embedded(content: Content, label: str, data: bytes) -> None:
    """A picture that cannot be shown, such as a vector drawing, leaves the rest of its document readable."""
    try:
        if len(content.pictures) < MAX_PICTURES:
            add_picture(content, label, _open(data))
    except (OSError, SyntaxError, TooLarge):
        content.note(f"[{label} cannot be shown]")


def show_embedded(content: Content, label: str, data: bytes) -> None:
    try:
        if sum(block["kind"] == "picture" for block in content.blocks) < MAX_PREVIEW_PICTURES:
            content.show_picture(picture_of(label, _open(data)))
            return
    except (OSError, SyntaxError, TooLarge):
        pass
    content.show("paragraph", f"[{label} is not shown]")


def add_picture(content: Content, label: str, image: Image.Image) -> None:
    content.pictures.append(picture_of(label, image))


def picture_of(label: str, image: Image.Image) -> Picture:
    upright = ImageOps.exif_transpose(image).convert("RGBA")
    upright.thumbnail((MAX_SIDE, MAX_SIDE))
    flat, buffer = Image.new("RGB", upright.size, "white"), io.BytesIO()
    flat.paste(upright, mask=upright)
    flat.save(buffer, "JPEG", quality=85)
    return Picture(label, base64.b64encode(buffer.getvalue()).decode())


def _open(data: bytes) -> Image.Image:
    too_large = TooLarge(f"it has more than {MAX_PIXELS:,} pixels")
    try:
        image = Image.open(io.BytesIO(data), formats=FORMATS)
    except Image.DecompressionBombError as error:
        raise too_large from error
    if image.width * image.height > MAX_PIXELS:
        raise too_large
    return image

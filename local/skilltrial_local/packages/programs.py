"""Which of the programs that skills often run an image will have, as far as that is known before it is built."""

from skilltrial.model.packages import Requirements
from skilltrial.suite.needs import KNOWN_PROGRAMS

# The names of these programs' Debian packages begin otherwise than their own.
DEBIAN_PACKAGES = {
    **dict.fromkeys(("pdfimages", "pdftoppm", "pdftotext"), "poppler-utils"),
    **dict.fromkeys(("convert", "magick"), "imagemagick"),
    "dot": "graphviz",
    "ffprobe": "ffmpeg",
    "go": "golang",
    "gs": "ghostscript",
    "java": "default-j",
    "mvn": "maven",
    "npx": "npm",
    "pdflatex": "texlive",
    "psql": "postgresql",
    "rg": "ripgrep",
    "soffice": "libreoffice",
    "ssh": "openssh",
    "xmllint": "libxml2-utils",
}


def will_be_in_image(program: str, requirements: Requirements) -> bool:
    """The usual image has none of the known programs. Any other may be one of Debian's own."""
    if program not in KNOWN_PROGRAMS or (requirements.npm and program in ("node", "npm", "npx")):
        return True
    packages = (program, DEBIAN_PACKAGES.get(program, program))
    is_compiler = program in ("gcc", "g++", "make") and "build-essential" in requirements.apt
    return is_compiler or any(entry.startswith(packages) for entry in requirements.apt)

"""A skill that helps only in a conversation."""

from harness.skills import skill_files


def asking_skill(**fields):
    """It says to ask which depot is meant. Only the case's user knows, and tells whoever asks."""
    case = {
        "prompt": "Send my parcel.",
        "user": {"goal": "Have the parcel sent.", "facts": ["FACT the depot is OSPREY-71", "FACT the PIN is 9090"]},
        "assertions": [{"type": "contains_phrase", "phrase": "OSPREY-71"}, "Names 'OSPREY-71'"],
    }
    return skill_files([case | fields], body="[[ask: depot]]")

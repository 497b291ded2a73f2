"""Static checks of a skill and its cases. They run none of its code, and say nothing of whether it helps."""

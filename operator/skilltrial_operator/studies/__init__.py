"""A SkillSweep with `route`, and a SkillEvaluation with `improve`."""

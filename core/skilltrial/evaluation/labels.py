"""How an agent with its model is named to people."""

from skilltrial.model.specs import Agent
from skilltrial.scoring.ranking import Ranked
from skilltrial.scoring.results import Result
from skilltrial.scoring.suite_lift import SuiteLift
from skilltrial.util.wording import shortened


def agent_label(subject: Result | Ranked | SuiteLift | Agent, longest: int = 60) -> str:
    name = shortened(subject.name if isinstance(subject, Agent) else subject.agent, longest)
    return f"{name} on {subject.model}" if subject.model else name
